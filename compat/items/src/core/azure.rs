use azbind_core::azure::{
    Assignment, Call, Concern, Credential, Failure, FailureKind, Freshness, Grant, Identity, Reply,
    Tags,
};

use crate::traits::*;

shape!(Identity {
    id,
    client_id,
    principal_id,
    tenant_id,
    tags
});
implements!(Identity: Clone + Debug + Eq);
shape!(Credential {
    name,
    issuer,
    subject,
    audiences
});
implements!(Credential: Clone + Debug + Eq);
shape!(Grant { role, scope });
implements!(Grant: Clone + Debug + Ord);
shape!(Assignment {
    id,
    role,
    principal,
    condition,
    claims
});
implements!(Assignment: Clone + Debug + Eq);
members!(Assignment: grant);
shape! {
    Call::GetGroup { group, freshness }
    | Call::FindRole { name, scope, freshness }
    | Call::GetIdentity(_)
    | Call::ListIdentities { scope, concern, freshness }
    | Call::CreateIdentity { id, location, tags }
    | Call::SetTags { id, tags }
    | Call::DeleteIdentity(_)
    | Call::ListCredentials(_)
    | Call::FindCredentials { among, owner, freshness }
    | Call::PutCredential { identity, credential }
    | Call::DeleteCredential { identity, name }
    | Call::GetAssignment(_)
    | Call::ListAssignments { scope, concern, freshness }
    | Call::FindClaims { scopes, owner, freshness }
    | Call::PutAssignment(_)
    | Call::DeleteAssignment(_)
}
implements!(Call: Clone + Debug + Eq + Display);
members!(Call: is_write, needed_role, operation);
shape!(Concern::Everything | Concern::Foreign | Concern::Binding { owner, principals });
implements!(Concern: Clone + Debug + Eq);
shape!(Freshness(_));
implements!(Freshness: Copy + Debug + Eq);
members!(Freshness: NOW);
shape! {
    Reply::Done
    | Reply::Location(_)
    | Reply::Role(_)
    | Reply::Identity(_)
    | Reply::Created(_)
    | Reply::Identities(_)
    | Reply::Credentials(_)
    | Reply::Found(_)
    | Reply::Assignment(_)
    | Reply::Assignments(_)
}
implements!(Reply: Clone + Debug + Eq);
shape!(Failure {
    kind,
    detail,
    retry_after
});
implements!(Failure: Clone + Eq + Error);
shape! {
    FailureKind::Throttled
    | FailureKind::Unavailable
    | FailureKind::NotYet
    | FailureKind::SignIn
    | FailureKind::Forbidden
    | FailureKind::Locked
    | FailureKind::GroupMissing
    | FailureKind::ScopeMissing
    | FailureKind::RoleMissing
    | FailureKind::Duplicate
    | FailureKind::Quota
    | FailureKind::Rejected
    | _
}
implements!(FailureKind: Copy + Debug + Eq + Hash);
members!(FailureKind: is_transient, reason, remedy);
