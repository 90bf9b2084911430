//! What each live container would itself send to Entra ID: which client, tenant, host and token.

use std::collections::BTreeMap;

use azbind_api::v1alpha1::Cloud;
use azbind_core::{
    arm::TenantId,
    azure_profile::Endpoints,
    restart::{
        PodSummary, Published, Verdict, WorkloadKind, WorkloadRef,
        pod_spec::{self, CLIENT_ID, DirectSignIn, TOKEN_FILE},
    },
};
use k8s_openapi::api::core::v1::{Container, Pod, PodSpec};
use kube::ResourceExt;

use super::restart;
use crate::{
    doctor::{
        environment::{
            self, AUTHORITY_HOST, Injected, TENANT_ID, TokenFile, Variable, is_same_authority,
        },
        observed::{Binding, DryRun, ObservedBinding, Pods},
    },
    findings::Finding,
    ui::{and_more, count},
};

const IDENTITY_BINDING_AUDIENCE: &str = "api://AKSIdentityBinding";
const USE_IDENTITY_BINDING: &str = "azure.workload.identity/use-identity-binding";

/// What a container must send. For a user who may not read the profile, the webhook stands in.
struct Expected<'a> {
    client_id: &'a str,
    tenant_id: &'a str,
    authority_host: Option<&'a str>,
    audience: Option<&'a str>,
}

/// One container under examination.
struct Subject<'a> {
    binding: &'a Binding,
    pods: &'a Pods,
    pod: &'a Pod,
    spec: &'a PodSpec,
    container: &'a Container,
    workload: &'a WorkloadRef,
}

pub(super) fn check(observed: &ObservedBinding) -> Vec<Finding> {
    let binding = &observed.binding;
    let (Ok(pods), Some(published), Some(expected)) =
        (&observed.pods, Published::new(binding), expected(observed))
    else {
        return Vec::new();
    };
    // Replicas share their faults, so the first faulty pod speaks for its workload.
    let mut faulty = BTreeMap::<_, Vec<_>>::new();
    let mut sound = 0;
    for (pod, spec) in pods.trusted_by(binding) {
        let summary = PodSummary::of(pod);
        let verdict = summary
            .as_ref()
            .and_then(|summary| published.judge(summary));
        let workload = summary.map_or_else(
            || WorkloadRef::new(WorkloadKind::Pod, &pod.name_any()),
            |s| s.workload,
        );
        let subjects = pod_spec::containers(spec).map(|container| Subject {
            binding,
            pods,
            pod,
            spec,
            container,
            workload: &workload,
        });
        let subjects: Vec<_> = subjects.filter(|s| s.uses(&expected)).collect();
        // An injected fault is in every container, and once is enough.
        let worst = (subjects
            .iter()
            .rev()
            .map(|subject| subject.findings(&expected)))
        .max_by_key(|findings| findings.iter().map(|finding| finding.verdict).max());
        let findings = worst.unwrap_or_else(|| Vec::from_iter(unnamed_token(pod, spec, &expected)));
        if !findings.is_empty() {
            faulty
                .entry(workload.clone())
                .or_default()
                .push((pod, findings));
        } else if !subjects.is_empty() && verdict.is_none_or(|v| v == Verdict::Current) {
            sound += 1;
        }
    }
    let mut all = Vec::new();
    for pods in faulty.into_values() {
        let more = and_more(pods.len() - 1);
        for (pod, findings) in pods.into_iter().take(1) {
            all.extend(findings.into_iter().map(|finding| Finding {
                message: format!("pod {}{more}: {}", pod.name_any(), finding.message),
                ..finding
            }));
        }
    }
    if sound > 0 {
        all.push(Finding::ok(format!(
            "every container of {} has the published identity",
            count(sound, "pod")
        )));
    }
    all
}

fn expected(observed: &ObservedBinding) -> Option<Expected<'_>> {
    let status = observed.binding.status.as_ref()?;
    let (authority_host, audience) = match (&observed.profile, &observed.dry_run) {
        (Some(profile), _) => (
            Some(&*profile.endpoints.authority_host),
            Some(&*profile.spec.audience),
        ),
        (None, DryRun::Admitted(spec)) => {
            let injected = Injected::into_pod(spec);
            (injected.authority_host, injected.audience)
        }
        (None, _) => (None, None),
    };
    Some(Expected {
        client_id: status.client_id.as_ref()?,
        tenant_id: status.tenant_id.as_ref()?,
        authority_host,
        audience,
    })
}

/// For a pod that projects a token, and tells its program of it other than by a variable.
fn unnamed_token(pod: &Pod, spec: &PodSpec, expected: &Expected) -> Option<Finding> {
    let audience = expected.audience?;
    let mut tokens = (spec.volumes.iter().flatten()).flat_map(environment::projected_tokens);
    let is_wrong = pod_spec::direct_sign_in(&pod.metadata, spec)
        == Some(DirectSignIn::ProjectedToken)
        && tokens.all(|token| token.audience.as_deref() != Some(audience));
    is_wrong.then(|| {
        Finding::broken(
            format!("none of its projected tokens has the audience {audience}"),
            "declare the volume that `azbind pod-spec` prints",
        )
    })
}

impl Subject<'_> {
    fn variable(&self, name: &str) -> Variable<'_> {
        environment::variable(self.container, name, &self.pods.config_maps)
    }

    /// Whether the container signs in as this binding's identity, or is meant to.
    fn uses(&self, expected: &Expected) -> bool {
        let account = pod_spec::account(self.spec);
        matches!(self.variable(TOKEN_FILE), Variable::Set { .. })
            && match self.variable(CLIENT_ID) {
                Variable::Set { value, .. } if value.eq_ignore_ascii_case(expected.client_id) => {
                    true
                }
                Variable::Set { value, .. } if self.pods.is_published_for(account, value) => false,
                _ => self.binding.annotates(account),
            }
    }

    fn findings(&self, expected: &Expected) -> Vec<Finding> {
        let findings = [
            self.client_id(expected),
            self.tenant(expected),
            self.authority_host(expected),
            self.token(expected),
            self.client_secret(),
        ];
        let named = findings.into_iter().flatten().map(|finding| Finding {
            message: format!("container {} {}", self.container.name, finding.message),
            ..finding
        });
        named.collect()
    }

    /// A literal id is checked with the operator's own rule, which cannot see into ConfigMaps.
    fn client_id(&self, expected: &Expected) -> Option<Finding> {
        match self.variable(CLIENT_ID) {
            Variable::Set {
                value,
                config_map: Some(_),
            } if !value.eq_ignore_ascii_case(expected.client_id) => Some(Finding::broken(
                format!("has client id {value}"),
                self.correct(CLIENT_ID, expected.client_id),
            )),
            Variable::Unknown => Some(unknown(CLIENT_ID)),
            _ => None,
        }
    }

    /// A program without the variable may have the tenant in its own settings.
    fn tenant(&self, expected: &Expected) -> Option<Finding> {
        let tenant = expected.tenant_id;
        match self.variable(TENANT_ID) {
            Variable::Unset => None,
            Variable::Unknown => Some(unknown(TENANT_ID)),
            Variable::Set { value, .. } if value.eq_ignore_ascii_case(tenant) => None,
            Variable::Set { value, .. }
                if value.contains('.') && value.parse::<TenantId>().is_err() =>
            {
                Some(Finding::skipped(format!(
                    "names its tenant {value}, which only Entra ID can compare with {tenant}"
                )))
            }
            Variable::Set { value, .. } => Some(Finding::broken(
                format!("has {TENANT_ID} {value}, but the identity is in tenant {tenant}"),
                self.correct(TENANT_ID, tenant),
            )),
        }
    }

    fn authority_host(&self, expected: &Expected) -> Option<Finding> {
        let default = Endpoints::of_cloud(Cloud::AzurePublic).authority_host;
        match (self.variable(AUTHORITY_HOST), expected.authority_host) {
            (Variable::Unknown, _) => Some(unknown(AUTHORITY_HOST)),
            (Variable::Set { value, .. }, None) => Some(Finding::skipped(format!(
                "signs in at {value}, and neither the profile nor a dry run tells whether that is right"
            ))),
            (Variable::Set { value, .. }, Some(host)) if !is_same_authority(value, host) => {
                Some(Finding::broken(
                    format!("has {AUTHORITY_HOST} {value}, but the identity signs in at {host}"),
                    self.correct(AUTHORITY_HOST, host),
                ))
            }
            (Variable::Unset, Some(host)) if !is_same_authority(&default, host) => {
                Some(Finding::warning(
                    format!("has no {AUTHORITY_HOST}, so an SDK signs in at {default}"),
                    format!("set it to {host} in the spec of {}", self.workload),
                ))
            }
            _ => None,
        }
    }

    fn token(&self, expected: &Expected) -> Option<Finding> {
        let Variable::Set { value: path, .. } = self.variable(TOKEN_FILE) else {
            return None;
        };
        let workload = self.workload;
        let (audience, is_renewed) = match environment::token_file(self.spec, self.container, path)
        {
            TokenFile::Projected {
                audience,
                is_renewed,
            } => (audience, is_renewed),
            TokenFile::Unknown => {
                return Some(Finding::skipped(format!(
                    "reads its token from {path}, which is no projected volume"
                )));
            }
            TokenFile::Missing => {
                return Some(Finding::broken(
                    format!("has {TOKEN_FILE} {path}, where no token is mounted"),
                    format!(
                        "leave that variable to the webhook in the spec of {workload}, or mount the token there"
                    ),
                ));
            }
        };
        let is_trusted = match expected.audience {
            Some(trusted) => audience == Some(trusted),
            None => audience.is_some_and(|audience| audience != IDENTITY_BINDING_AUDIENCE),
        };
        let trusted = expected.audience.unwrap_or("the profile's audience");
        if !is_trusted {
            let fix = if self.pod.annotations().contains_key(USE_IDENTITY_BINDING)
                && audience == Some(IDENTITY_BINDING_AUDIENCE)
            {
                format!(
                    "remove the annotation {USE_IDENTITY_BINDING} from the pods of {workload}; azbind makes no AKS identity binding"
                )
            } else {
                format!("project the token with {trusted} in the spec of {workload}")
            };
            let audience = audience.unwrap_or("the API server");
            return Some(Finding::broken(
                format!("has a token for {audience}, but the credential trusts {trusted}"),
                fix,
            ));
        }
        (!is_renewed).then(|| {
            Finding::warning(
                "mounts its token by subPath, so the token is never renewed",
                format!("mount the whole volume in the spec of {workload}"),
            )
        })
    }

    fn client_secret(&self) -> Option<Finding> {
        let entry = pod_spec::env_entry(self.container, "AZURE_CLIENT_SECRET")?;
        (self.variable(&entry.name) != Variable::Unset).then(|| {
            Finding::warning(
                "also has AZURE_CLIENT_SECRET, which DefaultAzureCredential tries before the token",
                format!("remove it from the spec of {}", self.workload),
            )
        })
    }

    /// Advice for a wrong value, by where the value came from.
    fn correct(&self, name: &str, value: &str) -> String {
        let strategy = self.pods.update_strategies.get(self.workload).copied();
        let restart = restart::by_hand(self.binding.namespace(), self.workload, strategy);
        match self.variable(name) {
            Variable::Set {
                config_map: Some(config_map),
                ..
            } => format!("make it {value} in ConfigMap {config_map}, then {restart}"),
            _ if self.is_injected(name) => {
                format!("the webhook set it; once a new pod would get {value}, {restart}")
            }
            _ => format!(
                "remove {name} from the spec of {}, or make it {value}",
                self.workload
            ),
        }
    }

    /// The API server records who set each field before it calls webhooks, so theirs have no manager.
    fn is_injected(&self, name: &str) -> bool {
        let item = |name: &str| format!("k:{}", serde_json::json!({"name": name}));
        let (container, entry) = (item(&self.container.name), item(name));
        let mut managed = (self.pod.managed_fields().iter()).filter_map(|m| m.fields_v1.as_ref());
        pod_spec::is_labelled(&self.pod.metadata)
            && managed.all(|fields| {
                ["f:containers", "f:initContainers"]
                    .iter()
                    .all(|list| fields.0["f:spec"][list][&container]["f:env"][&entry].is_null())
            })
    }
}

fn unknown(name: &str) -> Finding {
    Finding::skipped(format!(
        "may take {name} from a Secret, or another source that doctor does not read"
    ))
}
