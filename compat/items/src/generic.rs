//! Generic methods, and implementations of generic traits.

use azbind_api::{Duration, WorkloadIdentityBinding};
use azbind_azure::{Held, Locks, Secret};
use azbind_core::{
    arm::{IdentityId, Scope},
    azure::{Failure, FailureKind},
    marks::{Claim, Claims},
    policy::Allowance,
    profile::Profile,
    restart::{Case, Published},
    usage::Usage,
};

implements!(Duration: TryFrom<String>);
implements!(IdentityId: TryFrom<Scope>);
implements!(Claims: FromIterator<Claim>);

async fn calls(binding: &WorkloadIdentityBinding, profile: &Profile, published: &Published<'_>) {
    let _: Failure = Failure::new(FailureKind::Rejected, "");
    let _: Claims = Claims::default().without(|_: &Claim| true);
    let _: Allowance = Allowance::new([], profile, "", &Default::default());
    let _: Vec<Case<'_>> = published.cases([]);
    let _: Usage = Usage::of(binding, [], []);
    let _: Held = Locks::default().lock([1]).await;
    let _: Secret = Secret::from_fn(|| async { Ok(String::new()) });
}
