use azbind_core::marks::{
    Account, Claim, Claims, ISSUER_TAG, NotAClaim, Owner, TAG_PREFIX, Tagged, assignment_id,
    cluster_made_credential, digest, is_azbind_credential, is_reserved_tag, issuer_digest, tag,
};

use crate::traits::*;

shape!(Owner {
    cluster,
    namespace,
    binding
});
implements!(Owner: Clone + Debug + Ord + Hash + Display);
members! {
    Owner: from_tags, tags, judge, identity_name, named_identity, credential_name,
        made_credential, made_credential_for
}
shape!(Tagged::Ours | Tagged::Unclear | Tagged::Theirs);
implements!(Tagged: Copy + Debug + Eq);
shape!(Claim { owner, .. });
implements!(Claim: Clone + Debug + Ord + Display + FromStr);
members!(Claim: new, is_from);
implements!(NotAClaim: Error);
implements!(Claims: Clone + Debug + Default + Eq + Display);
members!(Claims: parse, iter, is_empty, contains, with, fits_in_a_description);
shape!(Account { namespace, name });
implements!(Account: Clone + Debug + Ord + Display);
members!(Account: parse, from_subject, subject);
