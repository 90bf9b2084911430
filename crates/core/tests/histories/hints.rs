//! Follows what a binding may leave behind: what it orphans or retains, and what only a lost
//! status knew about.

use azbind_api::binding::{BindingStatus, DeletionPolicy};
use azbind_core::{cluster::Call, plan::Action};

use crate::{pass::Pass, wish::Who, world::World};

impl World {
    /// Status is about to be lost. What it names is abandoned until it can be found again.
    pub fn lose_hints(&mut self, who: Who) {
        let lost = self.hints(who).into_iter().map(|hint| (who, hint));
        self.abandoned.extend(lost);
    }

    pub fn note_hints(&mut self, pass: &Pass, action: &Action) {
        let (after, has_looked) = match action {
            Action::Cluster(Call::WriteStatus(status)) => {
                let holds = |kind| {
                    status
                        .conditions
                        .iter()
                        .any(|c| c.type_ == kind && c.status == "True")
                };
                (
                    hints(status),
                    holds("Ready") && holds("Synced") && !pass.wish.suspend,
                )
            }
            Action::Cluster(Call::RemoveFinalizer) => (Vec::new(), true),
            _ => return,
        };
        let (who, wish) = (pass.who, &pass.wish);
        let mut dropped = self.hints(who);
        dropped.retain(|hint| !after.contains(hint));
        match wish.deletion {
            DeletionPolicy::Orphan => {
                return self
                    .abandoned
                    .extend(dropped.into_iter().map(|hint| (who, hint)));
            }
            DeletionPolicy::RetainIdentity => {
                let retained = self.azure.identities.all().map(|(id, _)| id.clone());
                self.excused
                    .extend(retained.filter(|id| wish.names(who, id)).chain(dropped));
            }
            DeletionPolicy::Delete => {}
        }

        let azure = &self.azure;
        let can_be_found = |hint: &str| {
            let mut credentials = azure.credentials_of(hint);
            wish.names(who, hint)
                || wish.outputs().any(|name| name == hint)
                || (hint.contains(&format!("/resourceGroups/{}/", wish.profile))
                    && azure
                        .identities
                        .get(hint)
                        .is_some_and(|i| i.tags.contains_key("azbind-binding"))
                    && credentials.any(|(key, _)| azure.credentials.maker(key) == Some(who)))
        };
        self.abandoned
            .retain(|(other, hint)| !(has_looked && *other == who && can_be_found(hint)));
    }

    fn hints(&self, who: Who) -> Vec<String> {
        let binding = self.cluster(who.0).bindings.get(&who);
        binding
            .and_then(|b| b.object.status.as_ref())
            .map(hints)
            .unwrap_or_default()
    }
}

/// The ids of the identities and the names of the objects that status knows.
fn hints(status: &BindingStatus) -> Vec<String> {
    let outputs = status.service_accounts.iter().chain(&status.config_maps);
    let identities = status.inventory.iter().map(|record| record.id.clone());
    identities
        .chain(outputs.map(|output| output.name.clone()))
        .collect()
}
