//! Holds the spec against policy, and looks up the names in it.

use super::{context::Context, lookup::Lookup};
use crate::{
    blocked::{Blocked, Progress, Reason, all},
    bound::BoundIdentity,
    grants::{Entry, Grant, GrantKey, Label, SpecEntry},
    inventory::Record,
    policy::{Denial, EffectivePolicy, Verdict, nearest_grant, nearest_template},
    request::{Desired, Unexpanded},
    template::TemplateError,
};

const MAX_SUGGESTIONS: usize = 3;
const SEE_ALLOWED: &str = "`azbind allowed` shows what the namespace may have";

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
    /// The template that it came from, or that alone allows it.
    pub template: Option<String>,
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
    let unexpanded = desired.unexpanded.iter();
    let unexpanded = unexpanded.map(|access| Err(not_expanded(&policy, access)));
    let verdict = match conclude(&policy, verdicts) {
        denied @ Err(_) if !policy.applies() => denied,
        verdict => all(unexpanded.chain([verdict])),
    };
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
        (Ok(entry), Verdict::Denied(denial)) if !policy.covers(entry) => Reviewed::Denied(denial),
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
        (Ok(entry), Reviewed::Allowed(_)) => policy.allowed_by(entry, lookup),
        _ => None,
    };
    Review {
        label: &entry.label,
        result,
        allowed_by: allowed_by.map(|by| by.policy.into()),
        template: (entry.template.clone()).or_else(|| Some(allowed_by?.template?.into())),
        warning,
    }
}

/// A template, like a policy, may be on its way in the same apply.
fn not_expanded(policy: &EffectivePolicy, access: &Unexpanded) -> Blocked {
    let Unexpanded {
        field,
        template,
        cause,
    } = access;
    let (reason, remedy) = match cause {
        TemplateError::NotFound => {
            let nearest = nearest_template(policy, template);
            let nearest = nearest.map(|name| format!(" (the nearest that is allowed is {name})"));
            let remedy = format!(
                "Create it, or correct the name{}",
                nearest.unwrap_or_default()
            );
            (Reason::TemplateNotFound, remedy)
        }
        TemplateError::Invalid(_) => {
            let remedy = "Ask a cluster administrator to correct it";
            (Reason::TemplateInvalid, remedy.into())
        }
        TemplateError::NotAllowed { .. } | TemplateError::LacksLabel(_) => {
            (Reason::PolicyDenied, SEE_ALLOWED.into())
        }
        TemplateError::Unusable(_) | TemplateError::Argument { .. } => {
            (Reason::InvalidSpec, SEE_ALLOWED.into())
        }
    };
    Blocked::stalled_after_grace(reason, format!("{field}, template {template}: {cause}")).remedy(
        format!("{remedy}; until then nothing is granted, and what the template gave stays"),
    )
}

fn conclude(
    policy: &EffectivePolicy,
    verdicts: impl Iterator<Item = Verdict<Blocked>>,
) -> Progress {
    let denied = |cause| Blocked::stalled_after_grace(Reason::PolicyDenied, cause);
    let (mut denials, mut unknown, mut nearest) = (Vec::new(), Vec::new(), Vec::new());
    for verdict in verdicts {
        match verdict {
            Verdict::Allowed => {}
            Verdict::Denied(denial @ Denial::NoPolicy { .. }) => {
                return Err(
                    denied(denial.to_string()).remedy("a cluster administrator must add one")
                );
            }
            Verdict::Denied(denial) => {
                if let Denial::Grant(label) = &denial
                    && denials.len() < MAX_SUGGESTIONS
                {
                    nearest.extend(nearest_grant(policy, label));
                }
                denials.push(denial.to_string());
            }
            Verdict::Unknown(blocked) => unknown.push(Err(blocked)),
        }
    }
    if denials.is_empty() {
        return all(unknown);
    }
    denials.extend_from_slice(policy.mistakes());
    let mut cause = denials.join("; ");
    nearest.dedup();
    if !nearest.is_empty() {
        cause = format!("{cause}. Nearest allowed: {}", nearest.join("; "));
    }
    Err(denied(cause).remedy(
        "Correct the binding, or ask a cluster administrator to extend a WorkloadIdentityPolicy; \
         until then nothing is granted, and no role is pruned in favour of a new entry",
    ))
}
