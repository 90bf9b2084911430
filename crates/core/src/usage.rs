//! What live pods say about a binding's identities.

use std::collections::BTreeSet;

use crate::arm::ClientId;

/// The workload side's answer to "may a replaced identity go?".
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    /// Every client id that a live pod in the binding's namespace carries.
    pub carried: BTreeSet<ClientId>,
    /// A live pod read the binding's ConfigMap before that last changed.
    pub reads_old_config: bool,
    /// A pod of the binding is not ready yet, or one of its workloads is short of pods.
    pub starting: bool,
}
