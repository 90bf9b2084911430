use azbind_core::usage::Usage;

use crate::traits::*;

shape!(Usage {
    carried,
    reads_old_config,
    starting
});
implements!(Usage: Clone + Debug + Default + Eq);
members!(Usage: carry);
