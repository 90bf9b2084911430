//! Holds the spec against policy, and looks up the names in it.

use super::{context::Context, lookup::Lookup};
use crate::{
    blocked::{Blocked, Progress, Reason, all},
    bound::BoundIdentity,
    grants::{Entry, Grant, GrantKey, Label, SpecEntry},
    inventory::Record,
    policy::{Denial, EffectivePolicy, Verdict},
    request::Desired,
};

/// A spec that policy allows. Stages that grant anything take one of these.
pub(super) struct Authorized<'a> {
    pub target: BoundIdentity<'a>,
    pub desired: &'a Desired,
    pub reviews: Vec<Review<'a>>,
}

impl Authorized<'_> {
    /// The spec's grants, or `None` while one of them is unresolved.
    pub fn wanted_keys(&self) -> Option<Vec<GrantKey>> {
        let keys = self
            .reviews
            .iter()
            .map(|review| Some(review.grant()?.key()));
        keys.collect()
    }
}

/// What became of one grant in the spec.
pub(super) struct Review<'a> {
    pub label: &'a Label,
    pub result: Reviewed,
    /// The policy that allows it.
    pub allowed_by: Option<String>,
    /// What users should know of a grant that works.
    pub warning: Option<String>,
}

pub(super) enum Reviewed {
    Allowed(Grant),
    Denied(Denial),
    /// It names nothing that could be granted, so the other entries may go ahead.
    Unresolved(Blocked),
    /// It may yet turn out to be denied, so the others wait.
    Undecided(Blocked),
}

impl Review<'_> {
    pub fn grant(&self) -> Option<&Grant> {
        match &self.result {
            Reviewed::Allowed(grant) => Some(grant),
            _ => None,
        }
    }
}

/// A review of each grant, and whether the binding as a whole may go ahead.
pub(super) fn review<'a>(
    cx: &Context,
    target: &BoundIdentity,
    record: Option<&Record>,
    desired: &'a Desired,
) -> (Vec<Review<'a>>, Progress) {
    let policy = cx.policy(target.profile);
    let lookup = Lookup::new(cx, target, record.and_then(|record| record.principal));
    let evaluation = policy.evaluate(desired, &lookup);
    let grants = desired.grants.iter().zip(evaluation.grants);
    let reviews: Vec<_> = grants
        .map(|(entry, verdict)| review_grant(&policy, &lookup, entry, verdict))
        .collect();

    let of_grants = reviews.iter().map(|review| match &review.result {
        Reviewed::Denied(denial) => Verdict::Denied(denial.clone()),
        Reviewed::Undecided(blocked) => Verdict::Unknown(blocked.clone()),
        Reviewed::Allowed(_) | Reviewed::Unresolved(_) => Verdict::Allowed,
    });
    let verdicts = ([
        evaluation.binding,
        evaluation.identity,
        evaluation.deletion_policy,
    ]
    .into_iter())
    .chain(evaluation.accounts)
    .chain(of_grants);
    let verdict = conclude(&policy, verdicts);
    (reviews, verdict)
}

fn review_grant<'a>(
    policy: &EffectivePolicy,
    lookup: &Lookup,
    entry: &'a SpecEntry<Entry>,
    verdict: Verdict<Blocked>,
) -> Review<'a> {
    let result = match (&entry.parsed, verdict) {
        (Err(error), _) => Reviewed::Unresolved(error.clone().into()),
        // Azure is not asked about a target that policy does not reach.
        (Ok(entry), Verdict::Denied(denial)) if !policy.rules().cover(entry) => {
            Reviewed::Denied(denial)
        }
        (Ok(entry), verdict) => match (Grant::resolve(entry, lookup), verdict) {
            (Ok(Err(missing)), _) => {
                let blocked = Blocked::stalled(Reason::RoleNotFound, missing.cause);
                Reviewed::Unresolved(blocked.remedy(missing.remedy).polled())
            }
            (Err(blocked), Verdict::Allowed) if !blocked.is_planned() => {
                Reviewed::Unresolved(blocked)
            }
            (Err(blocked), _) | (_, Verdict::Unknown(blocked)) => Reviewed::Undecided(blocked),
            (Ok(Ok(grant)), Verdict::Allowed) => Reviewed::Allowed(grant),
            (Ok(Ok(_)), Verdict::Denied(denial)) => Reviewed::Denied(denial),
        },
    };
    let warning = match &result {
        Reviewed::Allowed(grant) => lookup.rename_warning(&grant.key()),
        _ => None,
    };
    let allowed_by = match (&entry.parsed, &result) {
        (Ok(entry), Reviewed::Allowed(_)) => policy.allowed_by(entry, lookup).map(Into::into),
        _ => None,
    };
    Review {
        label: &entry.label,
        result,
        allowed_by,
        warning,
    }
}

fn conclude(
    policy: &EffectivePolicy,
    verdicts: impl Iterator<Item = Verdict<Blocked>>,
) -> Progress {
    let denied = |cause| Blocked::stalled_after_grace(Reason::PolicyDenied, cause);
    let (mut denials, mut unknown) = (Vec::new(), Vec::new());
    for verdict in verdicts {
        match verdict {
            Verdict::Allowed => {}
            Verdict::Denied(denial @ Denial::NoPolicy { .. }) => {
                return Err(
                    denied(denial.to_string()).remedy("a cluster administrator must add one")
                );
            }
            Verdict::Denied(denial) => denials.push(denial.to_string()),
            Verdict::Unknown(blocked) => unknown.push(Err(blocked)),
        }
    }
    if denials.is_empty() {
        return all(unknown);
    }
    denials.extend_from_slice(policy.mistakes());
    Err(denied(denials.join("; ")).remedy(
        "Correct the binding, or ask a cluster administrator to extend a WorkloadIdentityPolicy; \
         until then nothing is granted, and no role is pruned in favour of a new entry",
    ))
}
