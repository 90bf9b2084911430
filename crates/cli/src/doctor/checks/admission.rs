//! What a new pod would be given, and whether Entra ID would take it.

use azbind_azure::aadsts;
use azbind_core::{
    azure::{Failure, FailureKind},
    marks::Account,
};

use crate::{
    doctor::{
        environment::{Injected, is_same_authority},
        observed::{DryRun, ObservedBinding},
    },
    findings::{Checked, Finding, Unreadable},
};

const CHECK_WEBHOOK: &str = "check that the azure-workload-identity webhook runs and covers this \
    namespace; if it does, restart it, since its cache of accounts may be stale";

pub(super) fn injection(observed: &ObservedBinding) -> Option<Finding> {
    let injected = match &observed.dry_run {
        DryRun::NotTried => return None,
        DryRun::Refused(words) => return Some(refused(words)),
        DryRun::Admitted(spec) => Injected::into_pod(spec),
    };
    let status = observed.binding.status.as_ref()?;
    let would_get =
        |what: String, fix| Some(Finding::broken(format!("a new pod would get {what}"), fix));
    let Some(client_id) = injected.client_id else {
        return would_get("no client id".into(), CHECK_WEBHOOK);
    };
    if !client_id.eq_ignore_ascii_case(status.client_id.as_ref()?) {
        return would_get(format!("client id {client_id}"), CHECK_WEBHOOK);
    }
    if let Some((given, tenant)) = injected.tenant_id.zip(status.tenant_id.as_ref())
        && !given.eq_ignore_ascii_case(tenant)
    {
        return would_get(
            format!("tenant {given}, but the identity is in {tenant}"),
            CHECK_WEBHOOK,
        );
    }
    if let Some(profile) = &observed.profile {
        let (host, audience) = (&profile.endpoints.authority_host, &profile.spec.audience);
        if let Some(given) =
            (injected.authority_host).filter(|given| !is_same_authority(given, host))
        {
            return would_get(
                format!("the authority host {given}, but the profile's is {host}"),
                "make the profile's cloud the same as the webhook's azureEnvironment",
            );
        }
        if let Some(given) = injected.audience.filter(|given| given != audience) {
            return would_get(
                format!("a token for the audience {given}, but the profile's is {audience}"),
                "make the profile's spec.audience the same as the webhook's",
            );
        }
    }
    Some(Finding::ok("a new pod would get the client id"))
}

/// The API server names the webhook or the admission policy that refused.
fn refused(words: &str) -> Finding {
    if words.contains("azure-workload-identity.io") {
        Finding::broken(
            format!("the webhook fails, so no labelled pod can be created: {words}"),
            "look at the pods and the log of the azure-workload-identity webhook",
        )
    } else if words.contains("ValidatingAdmissionPolicy 'azbind-guard-") {
        Finding::broken(
            format!("a new pod would get no client id, or a replaced one: {words}"),
            CHECK_WEBHOOK,
        )
    } else {
        Finding::skipped(format!("cannot try a pod as a dry run: {words}"))
    }
}

pub(super) fn exchanges(observed: &ObservedBinding) -> Checked {
    let exchanges = observed.exchanges.as_ref()?.iter();
    let findings = exchanges.map(|(account, exchange)| match exchange {
        Ok(Ok(())) => Finding::ok(format!("Entra ID exchanges a token of {account}")),
        Ok(Err(failure)) => explain(account, failure),
        Err(Unreadable(why)) => Finding::skipped(why),
    });
    Ok(findings.collect())
}

fn explain(account: &Account, failure: &Failure) -> Finding {
    if failure.kind != FailureKind::SignIn {
        return Finding::skipped(format!("Entra ID cannot be asked from here: {failure}"));
    }
    let refused = format!("Entra ID refuses a token of {account}");
    let code = aadsts::code_in(&failure.detail);
    match (code.and_then(aadsts::explain), code) {
        (Some(known), _) => Finding::broken(
            format!("{refused} with AADSTS{}: {}", known.code, known.cause),
            known.remedy,
        ),
        (None, Some(code)) => Finding::broken(
            format!("{refused}: {failure}"),
            format!("see https://login.microsoftonline.com/error?code={code}"),
        ),
        (None, None) => Finding::broken(
            format!("{refused}: {failure}"),
            "check the profile's cloud and endpoints",
        ),
    }
}
