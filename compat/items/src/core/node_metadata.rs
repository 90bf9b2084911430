use azbind_core::node_metadata::{
    ADDRESS, Egress, Families, NAME, Step, Wish, exposures, host_network_owner, network_policy,
    step,
};
// A type alias would not allow this.
use azbind_core::node_metadata::Wish::*;

use crate::traits::*;

shape!(Step::Apply | Step::Remove);
implements!(Step: Copy + Debug + Eq);
shape!(Wish::Allow | Wish::Block | Wish::SpareOperator | Wish::Unclear);
implements!(Wish: Copy + Debug + Eq);
shape! {
    Egress::Ours { intact }
    | Egress::Theirs { name, all_pods, allows_address }
    | Egress::Namesake
}
implements!(Egress: Clone + Debug + Eq);
members!(Egress: of);
shape!(Families::Both | Families::Ipv4);
implements!(Families: Copy + Debug + Eq);
