//! Follows what a binding may leave behind: what it orphans or retains, and what only a lost
//! status knew about.

use azbind_api::binding::{BindingStatus, DeletionPolicy};
use azbind_core::{cluster::Call, plan::Action};

use crate::{
    Verdict,
    pass::Pass,
    safety::issuer_mark,
    wish::{Ban, Who, shared_identity},
    world::{READ_LAG, World},
};

impl World {
    /// Status is about to be lost. Its identities are abandoned until they can be found again.
    pub fn lose_hints(&mut self, who: Who) {
        let identities = self.hints(who).into_iter().filter(|h| h.starts_with('/'));
        self.abandoned.extend(identities.map(|id| (who, id)));
    }

    pub fn note_hints(&mut self, pass: &Pass, action: &Action) -> Verdict {
        let after = match action {
            Action::Cluster(Call::WriteStatus(status)) => hints(status),
            Action::Cluster(Call::RemoveFinalizer) => Vec::new(),
            _ => return Ok(()),
        };
        let (who, wish) = (pass.who, &pass.wish);
        for hint in &after {
            let retained = self.retained.remove(&(who, hint.clone()));
            ensure!(
                retained.is_none_or(|at| self.now < at + READ_LAG * 2) || wish.names(who, hint),
                "{who:?} takes up {hint}, which it had retained"
            );
        }

        let mut dropped = self.hints(who);
        dropped.retain(|hint| !after.contains(hint));
        match wish.deletion {
            DeletionPolicy::Orphan => {
                // Correction 2 in compat/README.md.
                let is_replaced = |hint: &&String| hint.starts_with('/') && !wish.names(who, hint);
                dropped.extend(after.iter().filter(is_replaced).cloned());
                // A lost status may have named more of them.
                let objects = self.cluster(who.0).objects.keys();
                let objects = objects.filter(|(namespace, _)| *namespace == who.namespace());
                dropped.extend(objects.map(|(_, name)| name.clone()));
                self.abandoned
                    .extend(dropped.into_iter().map(|hint| (who, hint)));
            }
            DeletionPolicy::RetainIdentity => {
                let own = dropped
                    .iter()
                    .filter(|id| self.azure.identities.maker(id).is_some());
                self.retained
                    .extend(own.map(|id| ((who, id.clone()), self.now)));
                let is_leaving = *action == Action::Cluster(Call::RemoveFinalizer);
                // What status has forgotten is retained as well.
                let retained = self
                    .azure
                    .identities
                    .all()
                    .map(|(id, _)| id.clone())
                    .filter(|id| {
                        wish.names(who, id)
                            || is_leaving && self.abandoned.contains(&(who, id.clone()))
                    });
                self.excused
                    .extend(retained.chain(dropped).collect::<Vec<_>>());
            }
            DeletionPolicy::Delete => {}
        }
        if *action == Action::Cluster(Call::RemoveFinalizer) {
            self.expect_recovery(pass);
        }
        Ok(())
    }

    /// The pass was a deletion or a full check, so it must have found whatever can be found.
    pub fn expect_recovery(&mut self, pass: &Pass) {
        let (who, wish, azure) = (pass.who, &pass.wish, &self.azure);
        if wish.deletion == DeletionPolicy::Orphan || wish.suspend {
            return;
        }
        let can_be_found = |id: &str| {
            let mut credentials = azure.credentials_of(id);
            let is_trusted = credentials.any(|(key, _)| azure.credentials.maker(key) == Some(who));
            let tag = |key| {
                azure
                    .identities
                    .get(id)
                    .and_then(|found| found.tags.get(key))
            };
            let is_adopted =
                (azure.credentials_of(id)).any(|(key, _)| azure.credentials.maker(key).is_none());
            if id == shared_identity() {
                return is_trusted && pass.ban.allows_identity(id);
            }
            (pass.ban != Ban::Everything || id.contains(&format!("Groups/{}/", wish.profile)))
                && tag("azbind-binding").is_some()
                && (is_trusted || tag("azbind-issuer") == Some(&issuer_mark(who.0)) && !is_adopted)
        };
        self.abandoned.retain(|(other, hint)| {
            let is_named = wish.names(who, hint) || wish.outputs().any(|name| name == hint);
            !(*other == who && (is_named || can_be_found(hint)))
        });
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
