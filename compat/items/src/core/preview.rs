use azbind_core::preview::{Before, Preview, World, Write};

use crate::traits::*;

shape!(Write {
    action,
    before,
    after,
    ..
});
implements!(Write: Clone + Debug);
members!(Preview: new, reads, learn, finish);
shape! {
    Before::Nothing
    | Before::Identity(_)
    | Before::Credential(_)
    | Before::Assignment(_)
    | Before::Object(_)
    | _
}
implements!(Before: Clone + Debug);
implements!(World: Default);
members!(World: is_placeholder, declare, identity_of);
