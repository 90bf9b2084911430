//! What azbind decides, as pure functions: no I/O and no clock.

pub mod arm;
pub mod azure;
pub mod marks;
pub mod profile;
pub mod restart;
pub mod usage;
