use azbind_core::issuer::{Unreachable, check};

use crate::traits::*;

shape!(Unreachable::NotHttps | Unreachable::InternalName | Unreachable::PrivateAddress | _);
implements!(Unreachable: Copy + Eq + Error);
