//! A preview's writes and restarts, in users' words.

use std::{collections::BTreeMap, fmt, time::Duration};

use anstyle::Style;
use azbind_api::{WorkloadIdentityBinding, binding::RestartPolicy};
use azbind_core::{
    azure::{self, Assignment, Credential},
    cluster::{self, Field, Fields, ObjectKey, OutputKind},
    marks::Account,
    plan::Action,
    preview::{Before, World, Write},
    restart::{PodSummary, Published, WorkloadKind},
};
use serde::Serialize;

use super::scene::Scene;
use crate::{
    cloud::relative,
    ui::{BAD, DIM, GOOD, Line, WARN, count},
};

const UNKNOWN: &str = "(known after apply)";

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Verb {
    Create,
    Update,
    Delete,
    Restart,
    /// Pods go out of date, and azbind will not restart them.
    Leave,
}

impl Verb {
    pub const ALL: [Self; 5] = [
        Self::Create,
        Self::Update,
        Self::Delete,
        Self::Restart,
        Self::Leave,
    ];

    fn look(self) -> (&'static str, &'static str, Style) {
        match self {
            Self::Create => ("+", "create", GOOD),
            Self::Update => ("~", "update", WARN),
            Self::Delete => ("-", "delete", BAD),
            Self::Restart => ("↻", "restart", WARN),
            Self::Leave => ("!", "leave", WARN),
        }
    }

    fn of_put(before: &Before) -> Self {
        if matches!(before, Before::Nothing) {
            Self::Create
        } else {
            Self::Update
        }
    }
}

impl fmt::Display for Verb {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.look().1)
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Change {
    pub action: Verb,
    kind: &'static str,
    /// An ARM id, or a name in the binding's namespace.
    id: String,
    summary: String,
    /// The values that are set. `None` is one that is removed.
    values: BTreeMap<String, Option<String>>,
    after_seconds: u64,
}

impl Change {
    fn new(action: Verb, kind: &'static str, id: impl ToString, summary: impl ToString) -> Self {
        Self {
            action,
            kind,
            id: id.to_string(),
            summary: summary.to_string(),
            values: BTreeMap::new(),
            after_seconds: 0,
        }
    }

    fn with<'a>(mut self, values: impl IntoIterator<Item = (&'a str, Option<&'a str>)>) -> Self {
        let shown = |value: &str| {
            if World::is_placeholder(value) {
                UNKNOWN
            } else {
                value
            }
            .to_owned()
        };
        (self.values).extend(
            values
                .into_iter()
                .map(|(key, value)| (key.into(), value.map(shown))),
        );
        self
    }
}

pub(super) async fn describe(
    scene: &mut Scene<'_>,
    world: &World,
    binding: &WorkloadIdentityBinding,
    writes: &[Write],
) -> anyhow::Result<Vec<Change>> {
    let mut changes = Vec::new();
    let mut published = None;
    for write in writes {
        let change = match &write.action {
            Action::Azure { profile, call } => {
                in_azure(scene, world, binding, profile, call, &write.before).await?
            }
            Action::Cluster(call) => {
                published = Some(write.after);
                in_cluster(binding, call, &write.before)
            }
        };
        changes.extend(change.map(|change| Change {
            after_seconds: whole_seconds(write.after),
            ..change
        }));
    }
    if !binding.is_deleting() && !binding.spec.suspend {
        let pods = scene.pods(binding.namespace()).await?;
        let pods: Vec<_> = pods.iter().filter_map(PodSummary::of).collect();
        changes.extend(restarts(binding, &pods).map(|change| Change {
            after_seconds: published.map_or(0, whole_seconds),
            ..change
        }));
    }
    changes.sort_by_key(|change| change.after_seconds);
    Ok(changes)
}

fn whole_seconds(delay: Duration) -> u64 {
    delay.saturating_add(Duration::from_millis(500)).as_secs()
}

async fn in_azure(
    scene: &Scene<'_>,
    world: &World,
    binding: &WorkloadIdentityBinding,
    profile: &str,
    call: &azure::Call,
    before: &Before,
) -> anyhow::Result<Option<Change>> {
    use azure::Call;
    let current = binding.status.as_ref().and_then(|s| s.identity_id.as_ref());
    // Only a replacement puts two identities in one plan.
    let on = |identity: &azbind_core::arm::IdentityId| match current {
        Some(current) if !current.eq_ignore_ascii_case(&identity.to_string()) => {
            format!(", on {}", identity.name())
        }
        _ => String::new(),
    };
    let trust = |verb, identity: &azbind_core::arm::IdentityId, credential: &Credential| {
        let Credential {
            name,
            subject,
            issuer,
            ..
        } = credential;
        let who =
            Account::from_subject(subject).map_or(subject.clone(), |account| account.to_string());
        let id = format!("{identity}/federatedIdentityCredentials/{name}");
        let change = Change::new(
            verb,
            "credential",
            id,
            format!("for account {who}{}", on(identity)),
        );
        change.with((verb != Verb::Delete).then_some(("issuer", Some(issuer.as_str()))))
    };
    let role = async |verb, assignment: &Assignment| -> anyhow::Result<Change> {
        let scope = &assignment.id.scope;
        let name = scene
            .cloud(profile)?
            .role_name(assignment.role, scope)
            .await;
        let holder = world
            .identity_of(assignment.principal)
            .map(on)
            .unwrap_or_default();
        let summary = format!(
            "{name} at {}{holder}",
            relative(scope, scene.profile(profile)?.subscription)
        );
        // Its GUID is derived from the principal.
        let id = match World::is_placeholder(&assignment.principal.to_string()) {
            true => format!("{scope}/providers/Microsoft.Authorization/roleAssignments/{UNKNOWN}"),
            false => assignment.id.to_string(),
        };
        Ok(Change::new(verb, "role", id, summary))
    };
    Ok(Some(match (call, before) {
        (Call::CreateIdentity { id, location, .. }, _) => {
            let summary = format!("{} in {} ({location})", id.name(), id.group_name());
            Change::new(Verb::Create, "identity", id, summary)
        }
        (Call::SetTags { id, tags }, Before::Identity(old)) => {
            let change = Change::new(
                Verb::Update,
                "identity",
                id,
                format!("{}, its tags", id.name()),
            );
            change.with(difference(&old.tags, tags).map(|(key, value)| (key.as_str(), value)))
        }
        (Call::DeleteIdentity(id), _) => Change::new(Verb::Delete, "identity", id, id.name()),
        (
            Call::PutCredential {
                identity,
                credential,
            },
            _,
        ) => trust(Verb::of_put(before), identity, credential),
        (Call::DeleteCredential { identity, .. }, Before::Credential(old)) => {
            trust(Verb::Delete, identity, old)
        }
        (Call::PutAssignment(new), Before::Assignment(old)) => {
            let claims = new.claims.to_string();
            let values = [
                (old.condition != new.condition).then_some(("condition", new.condition.as_deref())),
                (old.claims != new.claims).then_some(("description", Some(claims.as_str()))),
            ];
            role(Verb::Update, new)
                .await?
                .with(values.into_iter().flatten())
        }
        (Call::PutAssignment(new), _) => {
            let condition = new
                .condition
                .as_deref()
                .map(|condition| ("condition", Some(condition)));
            role(Verb::Create, new).await?.with(condition)
        }
        (Call::DeleteAssignment(_), Before::Assignment(old)) => role(Verb::Delete, old).await?,
        // Deleting what is not there, as a precaution.
        _ => return Ok(None),
    }))
}

fn in_cluster(
    binding: &WorkloadIdentityBinding,
    call: &cluster::Call,
    before: &Before,
) -> Option<Change> {
    let change = |verb, key: &ObjectKey| {
        let kind = match key.kind {
            OutputKind::ServiceAccount => "account",
            OutputKind::ConfigMap => "configMap",
        };
        Change::new(verb, kind, &key.name, &key.name)
    };
    let (key, fields) = match call {
        cluster::Call::Apply { key, fields, .. } => (key, fields),
        cluster::Call::Delete { key, .. } => return Some(change(Verb::Delete, key)),
        _ => return None,
    };
    let mut old = Fields::new();
    if let Before::Object(object) = before {
        let own = key.manager(binding.name());
        let is_only_ours = |field: &Field| {
            let mut managers = object
                .managers
                .iter()
                .filter(|m| m.fields.contains(field))
                .peekable();
            managers.peek().is_some() && managers.all(|manager| manager.name == own)
        };
        old = object.values.clone();
        old.retain(|field, _| fields.contains_key(field) || is_only_ours(field));
    }
    let values = difference(&old, fields).map(|(field, value)| (field.key(), value));
    Some(
        change(Verb::of_put(before), key)
            .with(values.filter(|(key, _)| !key.starts_with("azbind.dev/"))),
    )
}

fn difference<'a, K: Ord>(
    old: &'a BTreeMap<K, String>,
    new: &'a BTreeMap<K, String>,
) -> impl Iterator<Item = (&'a K, Option<&'a str>)> {
    let set = new
        .iter()
        .filter(|(key, value)| old.get(key) != Some(value));
    let removed = old.keys().filter(|key| !new.contains_key(key));
    (set.map(|(key, value)| (key, Some(value.as_str())))).chain(removed.map(|key| (key, None)))
}

fn restarts(
    binding: &WorkloadIdentityBinding,
    pods: &[PodSummary],
) -> impl Iterator<Item = Change> {
    let mut outdated = BTreeMap::<_, usize>::new();
    let published = Published::of(binding);
    for pod in pods.iter().filter(|pod| !pod.terminating) {
        if published
            .and_then(|p| p.judge(pod))
            .is_some_and(|verdict| verdict.is_outdated())
        {
            *outdated.entry(&pod.workload).or_default() += 1;
        }
    }
    outdated.into_iter().map(|(workload, pods)| {
        let (verb, how) = match (binding.restart_policy(), &workload.kind) {
            (RestartPolicy::Never, _) => {
                (Verb::Leave, " out of date, since restart.policy is Never")
            }
            (_, WorkloadKind::Pod | WorkloadKind::Job) => {
                (Verb::Leave, " out of date, for you to replace")
            }
            _ => (Verb::Restart, ""),
        };
        let id = format!("{}/{}", workload.kind.as_str(), workload.name);
        Change::new(
            verb,
            "workload",
            id,
            format!("{workload}: {}{how}", count(pods, "pod")),
        )
    })
}

pub(super) fn lines(changes: &[Change]) -> Vec<Line> {
    let mut lines = Vec::new();
    let mut reached = 0;
    for change in changes {
        if change.after_seconds > reached {
            let wait =
                humantime::format_duration(Duration::from_secs(change.after_seconds - reached));
            reached = change.after_seconds;
            let later = changes
                .iter()
                .filter(|later| later.after_seconds == reached);
            let retires = later
                .into_iter()
                .any(|c| c.action == Verb::Delete && c.summary.contains(", on "));
            let once = if retires {
                ", once no pod needs the old identity"
            } else {
                ""
            };
            lines.push(Line::new().styled(DIM, format_args!("  {wait} later{once}:")));
        }
        let (sign, _, style) = change.action.look();
        let head = Line::new().styled(style, format_args!("  {sign} {:<11}", change.kind));
        lines.push(head.plain(&change.summary));
        for (key, value) in &change.values {
            let value = value.as_deref().unwrap_or("(removed)");
            let value = value.split_whitespace().collect::<Vec<_>>().join(" ");
            lines.push(Line::new().styled(DIM, format_args!("{:17}{key}: {value}", "")));
        }
    }
    lines
}
