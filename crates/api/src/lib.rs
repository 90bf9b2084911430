//! The azbind.dev custom resources.
