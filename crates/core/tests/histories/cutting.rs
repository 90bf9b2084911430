//! The operator's rounds of a quarantine, against the model.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use azbind_api::v1alpha1::{Access, WorkloadIdentityQuarantine};
use azbind_core::{
    arm::{PrincipalId, Scope},
    azure::{Concern, Failure, FailureKind, Freshness, Read, Response, Write},
    discover::Reader,
    grants::{Held, Kind, Place},
    marks::Owner,
    quarantine::{self, Executor, Findings, Hold, Remaining, Round, Stage},
    reconcile::GracePeriods,
};
use futures::FutureExt;
use jiff::Timestamp;

use crate::{
    history::Fault,
    model::Model,
    quarantine::{TOKEN_LIFE, judge_removal},
    spec::{BindingKey, BindingName, ClusterId},
    verdict::Verdict,
};

/// One round under each profile, in which the fault strikes after so many calls.
pub fn cut(model: &mut Model, fault: Fault, after: usize) -> Verdict {
    let (cluster, now) = (model.cluster(ClusterId::Blue), model.now);
    let Some(quarantine) = cluster.quarantine.clone() else {
        return Ok(());
    };
    let lag = GracePeriods::default().lag;
    let quiet_since = cluster.quiet_since.unwrap_or(now);
    let round = Round {
        quarantines: vec![quarantine.clone()],
        bindings: cluster
            .bindings
            .values()
            .map(|b| b.object.clone())
            .collect(),
        policies: cluster.policies.clone(),
        references: Default::default(),
        holds: cluster.holds.clone(),
        namespace_exists: true,
        hold_for: TOKEN_LIFE,
        may_lag: now < quiet_since + lag * 4,
        quarantine,
    };
    let profiles = round.possible_profiles().into_iter();
    let profiles =
        Vec::from_iter(profiles.map(|name| cluster.profiles[name].parsed.clone().unwrap()));
    model.count("rounds of a quarantine");
    let operator = Operator(Mutex::new(State {
        model,
        fault,
        after,
        has_crashed: false,
        findings: Findings::default(),
        verdict: Ok(()),
    }));
    for profile in &profiles {
        quarantine::cut(&round, profile, &operator)
            .now_or_never()
            .unwrap();
    }
    let state = operator.0.into_inner().unwrap();
    let (ended, cluster) = (state.model.now, state.model.cluster_mut(ClusterId::Blue));
    if state.has_crashed {
        cluster.restart_operator(ended);
        return state.verdict;
    }
    let has_removed = !state.findings.removed.is_empty();
    cluster.quiet_since = Some(if has_removed { ended } else { quiet_since });
    let stage = if now >= quiet_since + lag {
        Stage::Confirmed
    } else {
        Stage::Ended
    };
    let previous = round.quarantine.status.clone().unwrap_or_default();
    cluster.quarantine = Some(Arc::new(WorkloadIdentityQuarantine {
        status: Some(quarantine::status(
            &round,
            &previous,
            &state.findings,
            stage,
            ended,
        )),
        ..(*round.quarantine).clone()
    }));
    state.verdict
}

struct Operator<'a>(Mutex<State<'a>>);

struct State<'a> {
    model: &'a mut Model,
    fault: Fault,
    after: usize,
    has_crashed: bool,
    findings: Findings,
    verdict: Verdict,
}

impl State<'_> {
    fn next_fault(&mut self, is_write: bool) -> Fault {
        self.model.tick();
        if self.has_crashed {
            return Fault::Crash;
        }
        if is_write == (self.fault == Fault::ReadFails) {
            return Fault::Undisturbed;
        }
        if self.after > 0 {
            self.after -= 1;
            return Fault::Undisturbed;
        }
        self.has_crashed = self.fault == Fault::Crash;
        std::mem::replace(&mut self.fault, Fault::Undisturbed)
    }
}

fn failure(kind: FailureKind) -> Failure {
    Failure::new(kind, format!("{kind:?}"))
}

impl Executor for Operator<'_> {
    fn now(&self) -> Timestamp {
        self.0.lock().unwrap().model.now
    }

    async fn write(&self, write: Write) -> Result<Response, Failure> {
        let mut state = self.0.lock().unwrap();
        let fault = state.next_fault(true);
        if !matches!(fault, Fault::Undisturbed | Fault::ReplyLost) {
            return Err(failure(FailureKind::Unavailable));
        }
        state.verdict = state
            .verdict
            .clone()
            .and(judge_removal(state.model, &write));
        let model = &mut *state.model;
        model.count("writes");
        model.note(|| format!("    quarantine: {write}"));
        let by = Some(BindingKey(ClusterId::Blue, BindingName::App));
        let result = model.azure.write(&write, by, model.now);
        match fault {
            Fault::ReplyLost => Err(failure(FailureKind::Unavailable)),
            _ => result.map_err(failure),
        }
    }

    async fn hold(&self, hold: Hold) {
        let mut state = self.0.lock().unwrap();
        if state.has_crashed {
            return;
        }
        state.findings.holds.push(hold.clone());
        let holds = &mut state.model.cluster_mut(ClusterId::Blue).holds;
        let merged = match holds.iter().position(|known| known.name() == hold.name()) {
            Some(index) => Arc::unwrap_or_clone(holds.remove(index)).merged(hold),
            None => hold,
        };
        holds.push(Arc::new(
            Hold::from_config_map(&merged.to_config_map()).unwrap(),
        ));
    }

    fn removed(&self, access: Access) {
        self.0.lock().unwrap().findings.removed.push(access);
    }

    fn remains(&self, remaining: Remaining) {
        self.0.lock().unwrap().findings.remaining.insert(remaining);
    }
}

impl Reader for Operator<'_> {
    async fn read(&self, read: &Read) -> Result<Response, Failure> {
        let mut state = self.0.lock().unwrap();
        match state.next_fault(false) {
            Fault::Undisturbed => (state.model.azure.read(read, state.model.now)).map_err(failure),
            _ => Err(failure(FailureKind::Unavailable)),
        }
    }

    async fn grants_of(&self, principal: PrincipalId, place: &Place) -> Result<Vec<Held>, Failure> {
        let [cluster, namespace, binding] = ["nobody"; 3].map(String::from);
        let read = Read::Grants {
            place: place.clone(),
            concern: Concern::Binding {
                owner: Owner {
                    cluster,
                    namespace,
                    binding,
                },
                principals: vec![principal],
            },
            freshness: Freshness(Duration::ZERO),
        };
        match self.read(&read).await? {
            Response::Grants(held) => Ok(held),
            other => panic!("{read} gave {other:?}"),
        }
    }

    // With the rights that `azbind bootstrap` gives, the operator may list none of these.
    async fn places(&self, _: Kind, _: &Scope) -> Result<Vec<Place>, Failure> {
        Err(failure(FailureKind::Forbidden))
    }

    async fn subscriptions(&self) -> Result<Vec<Scope>, Failure> {
        Err(failure(FailureKind::Forbidden))
    }

    async fn management_groups(&self) -> Result<Vec<Scope>, Failure> {
        Err(failure(FailureKind::Forbidden))
    }
}
