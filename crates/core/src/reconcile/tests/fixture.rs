//! A namespace's bindings, with an Azure and a cluster in memory and a clock that jumps.

mod azure;
mod cluster;
mod describe;

use std::{collections::BTreeMap, mem, sync::Arc, time::Duration};

use azbind_api::v1alpha1::{AzureProfile, WorkloadIdentityBinding, WorkloadIdentityPolicy};
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use self::{azure::Azure, cluster::Cluster};
use crate::{
    azure::{Failure, FailureKind},
    azure_profile::Profile,
    fixtures::{self, patched},
    reconcile::{
        Check, GracePeriods, Input, Observed, Outcome, Pass, ProfileState, Read, RecentWrites,
        Requeue, Step, Write,
    },
};

/// Longer than all the delays of a replacement together.
const SETTLING: Duration = Duration::from_secs(2 * 3600);

pub struct Fixture {
    /// Its binding is the one that passes are run for.
    pub input: Input,
    pub cluster: Cluster,
    /// Every pass since this was last cleared.
    pub log: Vec<LoggedPass>,
    pub now: Timestamp,
    azure: Azure,
    /// What reads show in place of `azure`, and until when.
    lagging: Option<(Azure, Timestamp)>,
    /// Calls to Azure whose description starts like this fail.
    faults: Vec<(String, FailureKind)>,
    /// What the last pass of each binding left.
    observed: BTreeMap<String, Observed>,
    recent_writes: RecentWrites,
    check: Check,
}

pub struct LoggedPass {
    pub at: Timestamp,
    pub check: Check,
    pub rounds: Vec<Vec<LoggedStep>>,
    pub requeue: Requeue,
}

pub struct LoggedStep {
    pub step: Step,
    pub text: String,
}

/// Where a test starts.
impl Fixture {
    /// The binding `app` has just been applied. It wants the identity `blue`, with Reader at `dns`.
    pub fn applied() -> Self {
        let profile = ProfileState {
            parsed: Ok(fixtures::profile("retireAfter: 1h")),
            protected: false,
            frozen: false,
            synced: true,
        };
        let mut fixture = Self {
            input: Input {
                binding: fixtures::binding("identity: {name: blue}"),
                profiles: [("default".into(), profile)].into(),
                policies: vec![Arc::new(fixtures::policy(""))],
                references: Arc::default(),
                own_client_ids: Default::default(),
                quarantine: None,
                holds: Vec::new(),
                is_reconcile_limited: false,
                grace: GracePeriods::default(),
            },
            cluster: Cluster::default(),
            log: Vec::new(),
            now: Timestamp::UNIX_EPOCH,
            azure: Azure::default(),
            lagging: None,
            recent_writes: RecentWrites::default(),
            faults: Vec::new(),
            observed: BTreeMap::new(),
            check: Check::Due,
        };
        fixture
            .want(&["Reader at dns"])
            .input
            .binding
            .metadata
            .generation = Some(1);
        fixture
    }

    /// That binding, long after it became ready.
    pub fn settled() -> Self {
        let mut fixture = Self::applied();
        fixture.settle().check_drift().log.clear();
        fixture
    }

    /// `app` and `job` both hold Reader at `dns` on the existing identity `legacy`. Passes are run
    /// for `job`.
    pub fn sharing() -> Self {
        let mut fixture = Self::applied();
        fixture.in_azure(|azure| azure.add_identity("legacy"));
        fixture.borrow("legacy").settle().switch_to("job");
        fixture.borrow("legacy").want(&["Reader at dns"]).settle();
        fixture
    }
}

/// What users and administrators do.
impl Fixture {
    /// Patches the binding's spec.
    pub fn edit(&mut self, changes: &str) -> &mut Self {
        let binding = &mut self.input.binding;
        let was_suspended = binding.spec.suspend;
        binding.spec = patched(&binding.spec, changes);
        binding.metadata.generation = binding.metadata.generation.map(|n| n + 1);
        if binding.spec.suspend != was_suspended {
            self.check = Check::Due;
        }
        self
    }

    /// Sets the spec's roles, each as `ROLE at GROUP` or `ROLE at GROUP if CONDITION`.
    pub fn want(&mut self, roles: &[&str]) -> &mut Self {
        let entry = |text: &&str| {
            let (role, group, condition) = azure::split_role(text);
            let scope = format!("resourceGroups/{group}");
            serde_json::json!({"role": role, "scope": scope, "condition": condition})
        };
        let entries: serde_json::Value = roles.iter().map(entry).collect();
        self.edit(&format!("roleAssignments: {entries}"))
    }

    /// Has the binding use an identity of the group `shared`, and lets policy allow that.
    pub fn borrow(&mut self, name: &str) -> &mut Self {
        let id = fixtures::shared_identity(name);
        self.edit(&format!("identity: {{name: null, existing: {{id: {id}}}}}"))
            .edit_policy("existingIdentities: [resourceGroups/shared]")
    }

    /// The same, but the binding takes it over.
    pub fn adopt(&mut self, name: &str) -> &mut Self {
        let id = fixtures::shared_identity(name);
        self.edit(&format!(
            "identity: {{name: null, existing: {{id: {id}, adopt: true}}}}"
        ))
        .edit_policy("adoptableIdentities: [resourceGroups/shared]")
    }

    pub fn hand_back(&mut self) -> &mut Self {
        self.edit("identity: {existing: {adopt: false}}")
    }

    pub fn edit_policy(&mut self, changes: &str) -> &mut Self {
        let policy = &mut self.input.policies[0];
        *policy = WorkloadIdentityPolicy::new("shop", patched(&policy.spec, changes)).into();
        self
    }

    /// Creates or replaces a template.
    pub fn set_template(&mut self, name: &str, spec: &str) -> &mut Self {
        let templates = &mut Arc::make_mut(&mut self.input.references).templates;
        templates.insert(name.into(), fixtures::template(name, spec));
        self
    }

    pub fn delete_template(&mut self, name: &str) -> &mut Self {
        Arc::make_mut(&mut self.input.references)
            .templates
            .remove(name);
        self
    }

    /// Replaces the namespace's labels.
    pub fn label(&mut self, labels: &str) -> &mut Self {
        let all = &mut Arc::make_mut(&mut self.input.references).labels;
        all.insert("shop".into(), fixtures::yaml(&format!("{{{labels}}}")));
        self
    }

    pub fn delete_policy(&mut self) -> &mut Self {
        self.input.policies.clear();
        self
    }

    pub fn edit_profile(&mut self, changes: &str) -> &mut Self {
        let state = self.input.profiles.get_mut("default").unwrap();
        let spec = patched(&state.parsed.as_ref().unwrap().spec, changes);
        let object = AzureProfile::new("default", spec);
        state.parsed = Profile::new(&object, Some(fixtures::ISSUER));
        self.check = Check::Due;
        self
    }

    pub fn delete(&mut self) -> &mut Self {
        self.input.binding.metadata.deletion_timestamp = Some(Time(self.now));
        self.check = Check::Due;
        self.edit("")
    }

    /// As after a restore from a backup.
    pub fn lose_status(&mut self) -> &mut Self {
        self.input.binding.status = None;
        self.restart_operator()
    }

    pub fn restart_operator(&mut self) -> &mut Self {
        self.observed.clear();
        self.check = Check::Due;
        self
    }

    /// Turns to another binding of the namespace. A new one asks for nothing but an identity.
    pub fn switch_to(&mut self, name: &str) -> &mut Self {
        let neighbours = &mut self.cluster.neighbours;
        let known = neighbours.extract_if(.., |b| b.name() == name).next();
        let next = known.unwrap_or_else(|| {
            let mut new = fixtures::binding(&format!("identity: {{name: {name}}}"));
            new.metadata.name = Some(name.into());
            new.metadata.uid = Some(name.into());
            new.metadata.creation_timestamp = Some(Time(self.now));
            new
        });
        neighbours.push(mem::replace(&mut self.input.binding, next));
        self.check = Check::Due;
        self
    }

    /// Settles the same spec in the cluster `https://standby.example.com/`, which has the same
    /// name and the same Azure.
    pub fn also_in_standby(&mut self) -> &mut Self {
        let mut standby = Self::applied();
        standby.input.binding.spec = self.input.binding.spec.clone();
        standby.input.profiles = self.input.profiles.clone();
        standby.input.policies = self.input.policies.clone();
        standby.edit_profile("issuer: 'https://standby.example.com/'");
        mem::swap(&mut standby.azure, &mut self.azure);
        mem::swap(&mut standby.settle().azure, &mut self.azure);
        self.check = Check::Due;
        self
    }

    /// Changes Azure behind azbind's back, for the next drift check to find.
    pub fn in_azure(&mut self, change: impl FnOnce(&mut Azure)) -> &mut Self {
        change(&mut self.azure);
        self.check = Check::Due;
        self
    }

    /// Has Azure fail every call whose description starts like this.
    pub fn fail(&mut self, call: &str, kind: FailureKind) -> &mut Self {
        self.faults.push((call.into(), kind));
        self
    }

    /// For five seconds, reads show Azure as it is now.
    pub fn lag_reads(&mut self) -> &mut Self {
        self.lagging = Some((self.azure.clone(), self.now + Duration::from_secs(5)));
        self
    }

    pub fn clear_faults(&mut self) -> &mut Self {
        self.faults.clear();
        self
    }

    /// Starts a pod on the account `app`, with the client id of this identity.
    pub fn start_pod(&mut self, identity: &str) -> &mut Self {
        let client_id = self.azure.identity(identity).client_id;
        (self.cluster.usage).add_pod(&self.input.binding, "app", client_id);
        self
    }

    pub fn stop_pods(&mut self) -> &mut Self {
        self.cluster.usage = Default::default();
        self
    }

    /// Has somebody put this client id on the account `app`, which is made if need be.
    pub fn annotate_account(&mut self, manager: &str, client_id: &str) -> &mut Self {
        self.cluster.annotate("app", manager, client_id);
        self
    }
}

/// Running the operator.
impl Fixture {
    /// Runs a pass now, and one whenever a delay ends. Failed calls are not tried again.
    pub fn run_for(&mut self, duration: Duration) -> &mut Self {
        let end = self.now + duration;
        while let Some(next) = self.pass().wake_at.filter(|next| *next <= end) {
            assert!(next > self.now, "a pass asked to be woken in the past");
            self.now = next;
        }
        self.now = end;
        self
    }

    pub fn settle(&mut self) -> &mut Self {
        self.run_for(SETTLING)
    }

    pub fn check_drift(&mut self) -> &mut Self {
        self.check = Check::Due;
        self.settle()
    }

    pub fn has_faults(&self) -> bool {
        !self.faults.is_empty()
    }

    pub fn binding(&self) -> &WorkloadIdentityBinding {
        &self.input.binding
    }

    fn pass(&mut self) -> Requeue {
        let (name, check) = (self.binding().name().to_owned(), mem::take(&mut self.check));
        let observed = self.observed.remove(&name).unwrap_or_default();
        let mut pass = Pass::begin(self.input.clone(), observed, check, self.now);
        pass.follow(&self.recent_writes, self.now);
        let mut rounds = Vec::new();
        while let Some(steps) = pass.next_steps(self.now) {
            let perform = |step: Step| {
                let (text, outcome) = self.perform(&step);
                pass.record(step.clone(), outcome, self.now);
                LoggedStep { step, text }
            };
            rounds.push(steps.into_iter().map(perform).collect());
        }
        assert!(!pass.is_endless(), "the pass did not come to an end");
        self.recent_writes.extend(pass.take_writes(), self.now);
        let (_, observed, requeue) = pass.finish();
        self.observed.insert(name, observed);
        self.log.push(LoggedPass {
            at: self.now,
            check,
            rounds,
            requeue,
        });
        requeue
    }

    fn perform(&mut self, step: &Step) -> (String, Outcome) {
        let text = describe::step(&self.azure, self.binding(), step);
        if let Some((_, kind)) = self.faults.iter().find(|(call, _)| text.starts_with(call)) {
            let failure = Failure::new(*kind, "Azure said no");
            return (format!("{text}: {kind:?}"), Outcome::Azure(Err(failure)));
        }
        let outcome = match step {
            Step::Read(Read::Azure { read, .. }) => {
                let lagging = self.lagging.as_ref().filter(|(_, end)| self.now < *end);
                let shown = lagging.map_or(&self.azure, |(earlier, _)| earlier);
                Outcome::Azure(Ok(shown.read(read)))
            }
            Step::Write(Write::Azure { write, .. }, _) => Outcome::Azure(self.azure.write(write)),
            Step::Read(Read::Cluster(read)) => {
                Outcome::Cluster(Ok(self.cluster.read(&self.input.binding, read)))
            }
            Step::Write(Write::Cluster(write), _) => {
                Outcome::Cluster(Ok(self.cluster.write(&mut self.input, write)))
            }
        };
        match &outcome {
            Outcome::Azure(Err(failure)) => (format!("{text}: {:?}", failure.kind), outcome),
            _ => (text, outcome),
        }
    }

    /// The text with names in place of GUIDs and hashes.
    pub fn abbreviate(&self, text: &str) -> String {
        describe::abbreviate(&self.azure, text)
    }
}
