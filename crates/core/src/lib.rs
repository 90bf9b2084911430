//! Names, policy and planning for azbind, as pure functions.
