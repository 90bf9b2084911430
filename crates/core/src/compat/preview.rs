use std::time::Duration;

use azbind_api::WorkloadIdentityBinding;
use jiff::Timestamp;

use super::plan::{Action, Outcome, Situation};
use crate::{
    azure::{Assignment, Credential, Identity},
    cluster::Object,
    grants::Held,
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
            .map(Into::into)
            .collect()
    }

    pub fn learn(&mut self, world: &mut World, action: Action, outcome: Outcome) {
        if let Ok(read) = action.into_read() {
            self.0.record(world, read, outcome.into());
        }
    }

    pub fn finish(self) -> (WorkloadIdentityBinding, Vec<Write>) {
        let (binding, changes) = self.0.finish();
        (binding, changes.into_iter().map(Into::into).collect())
    }
}

impl From<Change> for Write {
    fn from(change: Change) -> Self {
        Self {
            action: change.write.into(),
            before: match change.replaced {
                Replaced::Nothing => Before::Nothing,
                Replaced::Identity(identity) => Before::Identity(identity),
                Replaced::Credential(credential) => Before::Credential(credential),
                Replaced::Grant(Held::ArmRole(assignment)) => Before::Assignment(assignment),
                Replaced::Object(object) => Before::Object(object),
            },
            after: change.after,
        }
    }
}
