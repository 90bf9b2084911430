//! Findings that rest on the operator's conditions. The message is shown whole, and the reason
//! chooses the advice.

use std::collections::BTreeMap;

use azbind_api::conditions::{Condition, READY_PARTS, is_under_way, kind, reason};

use crate::{
    doctor::observed::Binding,
    findings::Finding,
    grant_names::{title, unmanaged_title},
    ui::and_more,
};

/// For a reason from a newer operator.
const FALLBACK: &str = "correct what the message names; the operator tries again by itself";

/// Whether the operator is looking after the binding. `None` if it is.
pub(super) fn reconciled(binding: &Binding) -> Option<Finding> {
    if !binding.is_observed() {
        Some(Finding::broken(
            "the operator has not looked at the present spec",
            "check that the operator runs, and read its log",
        ))
    } else if binding.is_deleting() {
        let deleting = Finding::warning(
            "the binding is being deleted",
            "apply it again once it is gone",
        );
        Some(unmet(binding, kind::READY).map_or(deleting, broken))
    } else if binding.spec.suspend {
        Some(Finding::warning(
            "the binding is suspended, so nothing is repaired",
            "clear spec.suspend",
        ))
    } else {
        let unsynced =
            unmet(binding, kind::SYNCED).filter(|_| unmet(binding, kind::READY).is_none())?;
        Some(Finding::warning(
            format!("its last check against Azure failed: {}", unsynced.message),
            advice(&unsynced.reason),
        ))
    }
}

/// While this is found, the other links are broken on purpose.
pub(super) fn quarantine(binding: &Binding) -> Option<Finding> {
    let ready = unmet(binding, kind::READY)?;
    (ready.reason == reason::QUARANTINED).then(|| broken(ready))
}

/// Status has these beside the conditions, since they do not affect `Ready`.
pub(super) fn unmanaged_grants(binding: &Binding) -> Option<Finding> {
    let status = binding.status.as_ref()?;
    let first = unmanaged_title(status.unmanaged_grants.first()?, None);
    let more = and_more(status.unmanaged_count() - 1);
    Some(Finding::warning(
        format!("no binding asks for the identity's {first}{more}"),
        "add it to the spec, or remove it in Azure; `azbind access` lists them all",
    ))
}

/// Which template each grant came from.
pub(super) fn templates(binding: &Binding) -> Vec<Finding> {
    let mut grants = BTreeMap::<_, Vec<_>>::new();
    for status in binding.status.iter() {
        let roles = (status.role_assignments.iter())
            .map(|role| (&role.template, format!("{} at {}", role.role, role.scope)));
        let others = (status.grants.iter()).map(|grant| (&grant.template, title(grant, None)));
        for (template, grant) in roles.chain(others) {
            if let Some(template) = template {
                grants.entry(template).or_default().push(grant);
            }
        }
    }
    let finding = |(template, grants): (_, Vec<_>)| {
        Finding::ok(format!(
            "template {template} stands for {}",
            grants.join(", ")
        ))
    };
    grants.into_iter().map(finding).collect()
}

/// One of the conditions that `Ready` sums up. Silent while it waits for an earlier one.
pub(super) fn part(binding: &Binding, kind: &str) -> Vec<Finding> {
    let Some(condition) = binding.condition(kind) else {
        return Vec::new();
    };
    let mut earlier = READY_PARTS.into_iter().take_while(|part| *part != kind);
    if condition.status == "True" {
        vec![Finding::ok(&condition.message)]
    } else if condition.reason == reason::PROGRESSING
        && earlier.any(|part| unmet(binding, part).is_some())
    {
        Vec::new()
    } else if is_under_way(condition) && has_fault(binding) {
        // Parts come about side by side, and waiting for this one would not mend the other.
        vec![Finding::skipped(format!(
            "not ready yet: {}",
            condition.message
        ))]
    } else {
        vec![broken(condition)]
    }
}

pub(super) fn broken(condition: &Condition) -> Finding {
    let prefix = if is_under_way(condition) {
        "not ready yet: "
    } else {
        ""
    };
    Finding::broken(
        format!("{prefix}{}", condition.message),
        advice(&condition.reason),
    )
}

fn unmet<'a>(binding: &'a Binding, kind: &str) -> Option<&'a Condition> {
    binding.condition(kind).filter(|c| c.status != "True")
}

/// `Ready` has the reason of its worst part, unless the binding is suspended.
fn has_fault(binding: &Binding) -> bool {
    unmet(binding, kind::READY)
        .is_some_and(|ready| !is_under_way(ready) && ready.reason != reason::SUSPENDED)
}

fn advice(reason: &str) -> &'static str {
    use reason::*;
    match reason {
        PROGRESSING | PROPAGATING | DELETING | HANDING_OVER | RESTARTING | RATE_LIMITED => {
            "wait; `azbind status --watch` follows it"
        }
        SUSPENDED => "clear spec.suspend",
        PROFILE_NOT_FOUND => "create the AzureProfile, or correct the binding's spec.profile",
        PROFILE_INVALID => "correct the AzureProfile",
        IN_USE => "delete the bindings that use the profile, or move them to another",
        INVALID_SPEC => "correct that field; `azbind validate -f` checks a manifest offline",
        POLICY_DENIED => {
            "ask for less, or ask a cluster administrator for a WorkloadIdentityPolicy that allows it"
        }
        TEMPLATE_NOT_FOUND => "create the template, or use one that `azbind allowed` lists",
        TEMPLATE_INVALID => "ask a cluster administrator; `kubectl get wat -o wide` says why",
        QUARANTINED => "ask a cluster administrator; `kubectl get wiq` shows the quarantines",
        IDENTITY_NOT_FOUND => "create the identity, or correct identity.existing",
        IDENTITY_CONFLICT => {
            "choose another identity, restore its tags, or have its owner hand it back"
        }
        ADOPTION_CONTESTED => "have the former manager let go, then run `azbind reconcile`",
        REPLACEMENT_LIMIT => "restart the pods that use an old identity, or delete an orphaned one",
        TAG_CONFLICT => "make the binding or profile agree with whatever else sets the tag",
        CREDENTIAL_LIMIT => {
            "delete a credential, list dead clusters in retiredIssuers, or use another identity"
        }
        CREDENTIAL_CONFLICT => "correct or delete the other credential",
        ROLE_NOT_FOUND => "check its spelling, and a custom role's assignableScopes",
        ROLE_CONFLICT => "use the same condition, or delete the other assignment",
        GRANT_UNSUPPORTED => "ask for what the message names instead, or drop the grant",
        LEDGER_FULL => "remove tags from the identity, or spread the grants over two bindings",
        SCOPE_NOT_FOUND => "create the resource, or correct the scope",
        RESOURCE_GROUP_NOT_FOUND => "create the resource group, or correct the profile",
        SERVICE_ACCOUNT_NOT_FOUND => "create the account, or set its mode to Manage",
        SERVICE_ACCOUNT_CONFLICT => "remove the other value at its source, or set takeOver",
        CONFIG_MAP_CONFLICT => "choose another configMap.name, or delete that ConfigMap",
        KUBERNETES_ERROR => {
            "if it lasts, look at the admission policy or quota that the message names"
        }
        SIGN_IN_FAILED => "correct the credential of the profile or the operator",
        // A missing role is only one of the causes, and the message tells which it is.
        AZURE_FORBIDDEN | AZURE_REJECTED => "do what the message says, then run `azbind reconcile`",
        AZURE_LOCKED => "remove the lock, then run `azbind reconcile`",
        AZURE_QUOTA_EXCEEDED => {
            "raise the quota, or free some; `azbind orphans` lists what is unused"
        }
        AZURE_THROTTLED => "wait; if it lasts, look for other busy clients of the subscription",
        AZURE_UNAVAILABLE => {
            "wait; if it lasts, check the operator's endpoints, proxy and CA bundle"
        }
        ISSUER_UNKNOWN => "set the profile's spec.issuer",
        ISSUER_UNREACHABLE => {
            "give the cluster a public issuer, and publish `azbind issuer export` there"
        }
        _ => FALLBACK,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_reason_of_a_failed_link_has_its_own_advice() {
        let elsewhere = [
            reason::SUCCEEDED,
            reason::OUT_OF_DATE,
            reason::EXPOSED,
            reason::ACCESS_REMAINS,
            reason::BINDING_NOT_FOUND,
            reason::NAMESPACE_NOT_FOUND,
        ];
        for reason in reason::ALL.iter().filter(|r| !elsewhere.contains(r)) {
            assert_ne!(advice(reason), FALLBACK, "{reason}");
        }
    }
}
