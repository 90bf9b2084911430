use std::time::Duration;

use azbind_api::WorkloadIdentityBinding;
use jiff::Timestamp;

use super::{
    azure::Assignment,
    plan::{Action, Outcome, Situation},
};
use crate::{
    azure::{Credential, Identity},
    cluster::Object,
    preview::{Change, DryRun, Overlay, Replaced},
};

pub type World = Overlay;

pub struct Preview(DryRun);

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Write {
    pub action: Action,
    pub before: Before,
    pub after: Duration,
}

#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Before {
    Nothing,
    Identity(Identity),
    Credential(Credential),
    Assignment(Assignment),
    Object(Object),
}

impl Preview {
    pub fn new(situation: Situation, now: Timestamp) -> Self {
        Self(DryRun::new(situation.into(), now))
    }

    pub fn reads(&mut self, world: &mut World) -> Vec<Action> {
        self.0
            .next_reads(world)
            .into_iter()
            .filter_map(Action::of_read)
            .collect()
    }

    pub fn learn(&mut self, world: &mut World, action: Action, outcome: Outcome) {
        if let Ok(read) = action.into_read() {
            self.0.record(world, read, outcome.into());
        }
    }

    pub fn finish(self) -> (WorkloadIdentityBinding, Vec<Write>) {
        let (binding, changes) = self.0.finish();
        (
            binding.into(),
            changes.into_iter().filter_map(Write::of).collect(),
        )
    }
}

impl Write {
    fn of(change: Change) -> Option<Self> {
        Some(Self {
            action: Action::of_write(change.write)?,
            before: match change.replaced {
                Replaced::Nothing => Before::Nothing,
                Replaced::Identity(identity) => Before::Identity(identity),
                Replaced::Credential(credential) => Before::Credential(credential),
                Replaced::Grant(held) => Before::Assignment(Assignment::of(held)?),
                Replaced::Object(object) => Before::Object(object),
            },
            after: change.after,
        })
    }
}
