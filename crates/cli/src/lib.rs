//! The azbind command line.
