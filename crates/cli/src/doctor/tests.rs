use azbind_core::{
    azure::{Credential, Failure, FailureKind, Identity},
    azure_profile::Profile,
};
use insta::assert_snapshot;
use serde_json::{Value, json};

use super::{checks::diagnose, environment::DRY_RUN_CONTAINER, observed::*};
use crate::{
    findings::Unreadable,
    fixtures::{
        self, AUDIENCE, CLIENT, NOW, OTHER, SUBSCRIPTION, TENANT, parse, set_condition, set_env,
    },
    ui,
};

const ISSUER: &str = "https://issuer.example.com/";
const US_GOVERNMENT: &str = "https://login.microsoftonline.us/";

/// The parts of a healthy cluster that are easiest to edit as JSON.
struct Objects {
    binding: Value,
    pod: Value,
    dry_run: Value,
    config_maps: Value,
    /// The spec of the SecretProviderClass `vault`.
    class: Value,
    issuer: &'static str,
}

fn observe(edit: impl FnOnce(&mut Objects)) -> Observed {
    let mut objects = Objects {
        binding: fixtures::binding(),
        pod: fixtures::pod(),
        dry_run: fixtures::pod(),
        config_maps: json!({}),
        class: json!({"provider": "azure", "parameters": {"clientID": CLIENT, "tenantId": TENANT}}),
        issuer: ISSUER,
    };
    objects.dry_run["spec"]["containers"][0]["name"] = json!(DRY_RUN_CONTAINER);
    edit(&mut objects);
    let object = parse(&json!({
        "metadata": {"name": "default", "generation": 1},
        "spec": {"clusterName": "prod", "subscriptionId": SUBSCRIPTION, "resourceGroup": "ids"},
        "status": {"observedGeneration": 1, "conditions": [fixtures::condition("Ready", "Succeeded", "")]},
    }));
    let profile = Profile::new(&object, Some(objects.issuer)).unwrap();
    Observed {
        installation: installation(),
        bindings: vec![observe_binding(&objects, profile.clone())],
        profiles: vec![ObservedProfile {
            name: "default".into(),
            object: Ok(Some(object)),
            parsed: Some(profile),
            cluster_issuer: Some(objects.issuer.into()),
            issuer_keys: Ok(Vec::new()),
        }],
        now: NOW.parse().unwrap(),
    }
}

fn installation() -> Installation {
    let guards = ["azbind-guard-bound", "azbind-guard-strict"];
    let enforce =
        |name| parse(&json!({"spec": {"policyName": name, "validationActions": ["Deny"]}}));
    Installation {
        operator: Ok(operator(Some(2), Some(true))),
        webhooks: Ok(["mutation.azure-workload-identity.io".into()].into()),
        admission_policies: Ok(AdmissionPolicies {
            names: guards.map(String::from).into(),
            bindings: guards.map(enforce).into(),
        }),
        node_metadata: Ok(NodeMetadata {
            policies: Vec::new(),
            namespaces: Vec::new(),
            only: None,
        }),
    }
}

fn operator(replicas: Option<u8>, lease_is_live: Option<bool>) -> Operator {
    let metadata = json!({"name": "azbind", "namespace": "azbind-system"});
    Operator {
        deployment: replicas
            .map(|n| parse(&json!({"metadata": metadata, "status": {"availableReplicas": n}}))),
        lease: Ok(lease_is_live.map(|is_live| Lease {
            namespace: "azbind-system".into(),
            renewed_at: NOW.parse().ok(),
            is_live,
        })),
    }
}

fn observe_binding(objects: &Objects, profile: Profile) -> ObservedBinding {
    let binding: Binding = parse(&objects.binding);
    let account = trusted_accounts(&binding).remove(0);
    let annotations = json!({"azure.workload.identity/client-id": CLIENT});
    let assignment = parse(&objects.binding["status"]["roleAssignments"][0]["id"]);
    ObservedBinding {
        profile: Some(profile),
        azure: Ok(Azure {
            identity: Ok(Some(Identity {
                id: fixtures::identity_id().parse().unwrap(),
                client_id: CLIENT.parse().unwrap(),
                principal_id: OTHER.parse().unwrap(),
                tenant_id: TENANT.parse().unwrap(),
                tags: [].into(),
            })),
            credentials: Ok(vec![Credential {
                name: "app".into(),
                issuer: objects.issuer.into(),
                subject: account.subject(),
                audiences: vec![AUDIENCE.into()],
            }]),
            assignments: Ok([assignment].into()),
            grants: Default::default(),
        }),
        accounts: Ok(parse(
            &json!({"app": {"metadata": {"annotations": annotations}}}),
        )),
        pods: Ok(Pods {
            live: vec![parse(&objects.pod)],
            config_maps: parse(&objects.config_maps),
            provider_classes: [("vault".into(), Ok(parse(&objects.class)))].into(),
            bindings: vec![binding.clone()],
            ..Pods::default()
        }),
        dry_run: DryRun::Admitted(parse(&objects.dry_run["spec"])),
        recreated: Ok(Vec::new()),
        exchanges: Ok(vec![(account, Ok(Ok(())))]),
        binding,
    }
}

fn text(observed: &Observed) -> String {
    ui::unstyled(&diagnose(observed).lines())
}

/// Every finding that is not ok, as `verdict check: message => fix`.
fn faults(observed: &Observed) -> Vec<String> {
    let report = json!(diagnose(observed));
    let sections = report["sections"].as_array().unwrap().iter();
    let rows = sections.flat_map(|section| section["findings"].as_array().unwrap());
    let describe = |row: &Value| {
        let [verdict, check, message, fix] =
            ["verdict", "check", "message", "fix"].map(|key| row[key].as_str().unwrap_or_default());
        (verdict != "ok").then(|| format!("{verdict} {check}: {message} => {fix}"))
    };
    rows.filter_map(describe).collect()
}

/// Each row has an edit, and the parts of the one fault that it causes. With no parts there is none.
type Row<'a> = (fn(&mut Objects), &'a [&'a str]);

#[track_caller]
fn assert_faults(table: &[Row]) {
    for (index, (edit, parts)) in table.iter().enumerate() {
        let faults = faults(&observe(edit));
        assert_eq!(faults.len(), parts.len().min(1), "row {index}: {faults:#?}");
        for part in *parts {
            assert!(
                faults[0].contains(part),
                "row {index} lacks {part:?}: {faults:#?}"
            );
        }
    }
}

/// Sets a variable as the pod's author does, so that `managedFields` lists it.
fn declare(pod: &mut Value, name: &str, value: &str) {
    set_env(pod, name, value);
    let env = json!({"f:env": {format!(r#"k:{{"name":"{name}"}}"#): {}}});
    let fields = json!({"f:spec": {"f:containers": {r#"k:{"name":"main"}"#: env}}});
    pod["metadata"]["managedFields"] = json!([{"fieldsV1": fields}]);
}

fn take_from_config_map(objects: &mut Objects, name: &str, value: &str) {
    set_env(&mut objects.pod, name, "");
    objects.pod["spec"]["containers"][0]["envFrom"] =
        json!([{"configMapRef": {"name": "settings"}}]);
    objects.config_maps = json!({"settings": {name: value}});
}

fn set_audience(pod: &mut Value, audience: &str) {
    pod["spec"]["volumes"][0]["projected"]["sources"][0]["serviceAccountToken"]["audience"] =
        json!(audience);
}

fn unlabel(pod: &mut Value) {
    pod["metadata"]["labels"]["azure.workload.identity/use"] = json!("false");
}

/// Leaves the pod with nothing from the webhook, and with one CSI volume.
fn csi_only(pod: &mut Value, driver: &str, attributes: Value) {
    unlabel(pod);
    pod["spec"]["containers"] = json!([{"name": "main"}]);
    pod["spec"]["volumes"] =
        json!([{"name": "data", "csi": {"driver": driver, "volumeAttributes": attributes}}]);
}

fn secrets_store_only(pod: &mut Value) {
    csi_only(
        pod,
        "secrets-store.csi.k8s.io",
        json!({"secretProviderClass": "vault"}),
    );
}

#[test]
fn healthy() {
    assert_snapshot!(text(&observe(|_| {})));
}

#[test]
fn several_faults() {
    let mut observed = observe(|objects| {
        let message =
            "cannot assign Reader: Denied; however; a deny assignment overrides every role";
        set_condition(&mut objects.binding, "Ready", "AzureForbidden", message);
        set_condition(
            &mut objects.binding,
            "RolesAssigned",
            "AzureForbidden",
            message,
        );
        objects.binding["spec"]["restart"] = json!({"policy": "Never"});
        objects.binding["status"]["outdatedWorkloads"] = json!([{
            "kind": "Deployment", "name": "app", "pods": 1, "reason": "PolicyNever", "message": "It is yours to restart",
        }]);
        declare(&mut objects.pod, "AZURE_TENANT_ID", OTHER);
        set_env(&mut objects.pod, "AZURE_CLIENT_ID", OTHER);
    });
    let refusal = Failure::new(
        FailureKind::SignIn,
        "AADSTS7000272: The certificate could not be found",
    );
    observed.bindings[0].exchanges.as_mut().unwrap()[0].1 = Ok(Err(refusal));
    assert_snapshot!(text(&observed));
}

#[test]
fn as_a_tenant_without_access_to_azure() {
    let refused = |what: &str| Unreadable(format!("cannot list {what}: you lack the right"));
    let mut observed = observe(|_| {});
    observed.installation.operator = Err(refused("deployments"));
    observed.installation.admission_policies = Err(refused("validatingadmissionpolicies"));
    observed.profiles[0].object = Err(refused("azureprofiles"));
    observed.profiles[0].parsed = None;
    observed.bindings[0].profile = None;
    observed.bindings[0].azure = Err(Unreadable("the profile cannot be read".into()));
    assert_snapshot!(text(&observed));
}

#[test]
fn nothing_is_broken_only_if_the_operator_is_seen_to_run() {
    for (replicas, lease_is_live, verdict) in [
        (Some(2), Some(true), "Nothing is broken"),
        (Some(1), None, "Nothing is broken"),
        (Some(0), Some(false), "broken link is \"operator\""),
        (Some(2), Some(false), "broken link is \"operator\""),
        (None, Some(true), "Nothing is broken"),
        (None, Some(false), "broken link is \"operator\""),
        (None, None, "cannot tell whether the operator runs"),
    ] {
        let mut observed = observe(|_| {});
        observed.installation.operator = Ok(operator(replicas, lease_is_live));
        let text = text(&observed);
        assert!(text.lines().last().unwrap().contains(verdict), "{text}");
    }
}

#[test]
#[rustfmt::skip]
fn a_pod_is_judged_by_what_it_would_send() {
    assert_faults(&[
        (|o| declare(&mut o.pod, "AZURE_TENANT_ID", &TENANT.to_uppercase()), &[]),
        (|o| declare(&mut o.pod, "AZURE_TENANT_ID", OTHER), &["broken containers", OTHER, "=> remove AZURE_TENANT_ID from the spec of Deployment app"]),
        (|o| set_env(&mut o.pod, "AZURE_TENANT_ID", OTHER), &["broken containers", "=> the webhook set it", "rollout restart deployment/app"]),
        (|o| declare(&mut o.pod, "AZURE_TENANT_ID", "example.onmicrosoft.com"), &["skipped containers"]),
        (|o| take_from_config_map(o, "AZURE_TENANT_ID", OTHER), &["broken containers", "in ConfigMap settings"]),
        (|o| declare(&mut o.pod, "AZURE_AUTHORITY_HOST", "login.microsoftonline.com"), &[]),
        (|o| declare(&mut o.pod, "AZURE_AUTHORITY_HOST", US_GOVERNMENT), &["broken containers", US_GOVERNMENT]),
        (|o| declare(&mut o.pod, "AZURE_FEDERATED_TOKEN_FILE", "/old/token"), &["broken containers", "no token is mounted"]),
        (|o| declare(&mut o.pod, "AZURE_CLIENT_SECRET", "x"), &["warning containers", "tries before the token"]),
        (|o| declare(&mut o.pod, "AZURE_CLIENT_ID", OTHER), &["broken containers", "=> remove AZURE_CLIENT_ID"]),
        (|o| { unlabel(&mut o.pod); take_from_config_map(o, "AZURE_CLIENT_ID", CLIENT) }, &[]),
        (|o| { unlabel(&mut o.pod); take_from_config_map(o, "AZURE_CLIENT_ID", OTHER) }, &["broken containers", "in ConfigMap settings"]),
        (|o| set_audience(&mut o.pod, ""), &["broken containers", "a token for the API server"]),
        (|o| {
            set_audience(&mut o.pod, "api://AKSIdentityBinding");
            o.pod["metadata"]["annotations"] = json!({"azure.workload.identity/use-identity-binding": "true"});
        }, &["broken containers", "api://AKSIdentityBinding", "=> remove the annotation"]),
        (|o| {
            unlabel(&mut o.pod);
            o.pod["spec"]["containers"] = json!([{"name": "main"}]);
            set_audience(&mut o.pod, "api://AzureADTokenExchangeChina");
        }, &["broken containers", "none of its projected tokens"]),
    ]);
}

#[test]
#[rustfmt::skip]
fn a_pod_that_signs_in_through_a_driver_needs_no_label_but_the_right_id() {
    assert_faults(&[
        (|o| secrets_store_only(&mut o.pod), &[]),
        (|o| { secrets_store_only(&mut o.pod); o.class["parameters"]["clientID"] = json!(OTHER) }, &["broken volumes", "SecretProviderClass vault", CLIENT]),
        (|o| { secrets_store_only(&mut o.pod); o.class["parameters"]["tenantId"] = json!(OTHER) }, &["broken volumes", TENANT]),
        (|o| { secrets_store_only(&mut o.pod); o.class = json!({"provider": "vault"}) }, &["warning volumes", "names no Azure clientID"]),
        (|o| csi_only(&mut o.pod, "blob.csi.azure.com", json!({"clientid": CLIENT})), &[]),
        (|o| csi_only(&mut o.pod, "file.csi.azure.com", json!({"clientID": OTHER})), &["broken volumes", "volume data"]),
        (|o| csi_only(&mut o.pod, "file.csi.azure.com", json!({"secretName": "key"})), &["broken pod label", "lacks the label"]),
    ]);
}

#[test]
#[rustfmt::skip]
fn the_webhook_and_the_issuer_are_held_against_the_profile() {
    assert_faults(&[
        (|o| set_env(&mut o.dry_run, "AZURE_CLIENT_ID", ""), &["broken azwi", "no client id"]),
        (|o| set_env(&mut o.dry_run, "AZURE_TENANT_ID", OTHER), &["broken azwi", OTHER]),
        (|o| set_env(&mut o.dry_run, "AZURE_AUTHORITY_HOST", US_GOVERNMENT), &["broken azwi", "azureEnvironment"]),
        (|o| set_audience(&mut o.dry_run, "api://other"), &["broken azwi", "spec.audience"]),
        (|o| o.issuer = "https://prod.hcp.westeurope.azmk8s.io", &["broken issuer", "--enable-oidc-issuer"]),
    ]);
}

#[test]
#[rustfmt::skip]
fn a_condition_is_shown_whole_and_its_reason_chooses_the_advice() {
    assert_faults(&[
        (|o| set_condition(&mut o.binding, "RolesAssigned", "AzureLocked", "a; b. C; d"), &["broken roles: a; b. C; d => remove the lock"]),
        (|o| set_condition(&mut o.binding, "Synced", "AzureThrottled", "a; b"), &["warning operator", "a; b => wait"]),
        (|o| set_condition(&mut o.binding, "Authorized", "Unheard", "a; b"), &["broken policy: a; b => correct what"]),
        (|o| {
            set_condition(&mut o.binding, "IdentityReady", "Progressing", "first");
            set_condition(&mut o.binding, "RolesAssigned", "Progressing", "second");
        }, &["broken identity: not ready yet: first => wait"]),
    ]);
}
