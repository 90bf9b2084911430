use azbind_core::sweep::{Sweep, places};

use crate::traits::*;

implements!(Sweep: Clone + Debug + Eq);
members!(Sweep: new, issuers, distrust, release);
