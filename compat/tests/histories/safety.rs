//! What must hold of every write, judged just before it takes effect.

use azbind_api::binding::{BindingStatus, DeletionPolicy};
use azbind_core::{
    azure::{Assignment, Call, Credential, Identity, Tags},
    cluster,
    plan::Action,
};
use sha2::{Digest, Sha256};

use crate::{
    Verdict,
    azure::{parent, role_of, target},
    cluster::{client_id, is_helms},
    pass::Pass,
    table::Revision,
    wish::{Side, Who, shared_identity},
    world::World,
};

/// The words by which an assignment's description names those who hold it.
pub fn claims(assignment: &Assignment) -> Vec<String> {
    let description = assignment.claims.to_string();
    let words = description.split(' ').filter(|word| word.contains('@'));
    words.map(Into::into).collect()
}

pub fn issuer_mark(side: Side) -> String {
    hex::encode(&Sha256::digest(format!("{}\0", side.issuer()))[..6])
}

pub fn claim_of(who: Who) -> String {
    let issuer = issuer_mark(who.0);
    format!("prod/{}/{}@{issuer}", who.namespace(), who.name())
}

impl Pass {
    fn is_deleting(&self) -> bool {
        self.situation.binding.metadata.deletion_timestamp.is_some()
    }

    /// Bindings take turns on the identities that their spec or status names as a pass begins.
    fn has_turn_on(&self, identity: &str) -> bool {
        let mut recorded = self.situation.binding.inventory().iter();
        self.wish.names(self.who, identity) || recorded.any(|record| record.id == identity)
    }

    fn may_grant(&self, identity: &str) -> bool {
        self.ban.allows(&self.wish)
            && self.wish.names(self.who, identity)
            && !self.wish.suspend
            && !self.is_deleting()
    }

    /// Whether the binding may take something away, given whether its spec asks for that.
    fn may_take(&self, identity: &str, is_wanted: bool) -> bool {
        let is_free =
            self.ban.allows(&self.wish) && !(is_wanted && self.wish.names(self.who, identity));
        !self.wish.suspend && (self.is_deleting() || is_free)
    }
}

impl World {
    pub fn judge_write(&mut self, pass: &Pass, action: &Action) -> Verdict {
        let call = match action {
            Action::Azure { call, .. } => call,
            Action::Cluster(call) => return self.judge_cluster_write(pass, call),
        };
        let key = target(call).unwrap();
        if self.is_race(pass, &key) {
            self.count("writes in a race");
            self.excused.insert(key);
            return Ok(());
        }
        match call {
            Call::CreateIdentity { tags, .. } => {
                ensure!(
                    pass.may_grant(&key),
                    "an identity is created without grounds"
                );
                self.judge_tags(pass, &key, tags)
            }
            Call::SetTags { tags, .. } => self.judge_tags(pass, &key, tags),
            Call::DeleteIdentity(_) => self.judge_deletion(pass, &key),
            Call::PutCredential { credential, .. } => {
                let Credential {
                    issuer, subject, ..
                } = credential;
                ensure!(
                    pass.may_grant(parent(&key))
                        && pass.wish.trusts(pass.who, subject)
                        && issuer == pass.who.0.issuer(),
                    "{subject} is trusted without grounds"
                );
                Ok(())
            }
            Call::DeleteCredential { .. } => {
                ensure!(
                    parent(&key) != shared_identity() || pass.has_turn_on(parent(&key)),
                    "a shared identity is changed out of turn"
                );
                self.judge_distrust(pass, &key)
            }
            Call::PutAssignment(new) => self.judge_assignment(pass, &key, Some(new)),
            _ => self.judge_assignment(pass, &key, None),
        }
    }

    /// The pass did read the thing, but somebody else has changed it since the moment that the
    /// read showed. With no ETags, nothing can prevent that.
    fn is_race(&self, pass: &Pass, key: &str) -> bool {
        let (azure, who) = (&self.azure, pass.who);
        (pass.created_at).is_some_and(|since| azure.assignments.changed_behind(key, who, since))
            || pass.read.iter().any(|(read, &since)| {
                let has_changed = || {
                    azure.assignments.changed_behind(key, who, since)
                        || azure.identities.changed_behind(key, who, since)
                };
                (read == key && has_changed())
                    || (read.strip_suffix('/') == Some(key)
                        && azure.credentials.changed_behind(read, who, since))
            })
    }

    fn judge_tags(&self, pass: &Pass, id: &str, tags: &Tags) -> Verdict {
        let Some(identity) = self.azure.identities.get(id) else {
            return Ok(());
        };
        self.judge_ownership(pass, id)?;
        ensure!(
            tags.get("cost-centre") == identity.tags.get("cost-centre"),
            "somebody else's tag is changed"
        );
        Ok(())
    }

    fn judge_ownership(&self, pass: &Pass, id: &str) -> Verdict {
        let maker = self.azure.identities.maker(id);
        ensure!(
            maker.is_some_and(|m| m.1 == pass.who.1),
            "somebody else's identity is changed"
        );
        Ok(())
    }

    fn judge_deletion(&self, pass: &Pass, id: &str) -> Verdict {
        let Some(identity) = self.azure.identities.get(id) else {
            return Ok(());
        };
        self.judge_ownership(pass, id)?;
        ensure!(
            pass.may_take(id, true) && pass.wish.deletion == DeletionPolicy::Delete,
            "an identity is deleted without grounds"
        );
        let mut pods = self.cluster(pass.who.0).pods.values();
        ensure!(
            pass.is_deleting() || !pods.any(|carried| *carried == identity.client_id.to_string()),
            "an identity is deleted while a pod carries it"
        );
        let mut makers = (self.azure.credentials_of(id))
            .filter_map(|(key, _)| self.azure.credentials.maker(key));
        ensure!(
            makers.all(|maker| maker == pass.who),
            "an identity is deleted while another cluster uses it"
        );
        Ok(())
    }

    fn judge_distrust(&self, pass: &Pass, key: &str) -> Verdict {
        let Some(Credential { subject, .. }) = self.azure.credentials.get(key) else {
            return Ok(());
        };
        let (who, identity) = (pass.who, parent(key));
        let side: Option<Side> = self.azure.credentials.maker(key).map(|maker| maker.0);
        ensure!(side == Some(who.0), "somebody else's credential is deleted");
        // An edited one trusts nobody who is wanted.
        let is_revoked =
            pass.revokes && (subject == "edited" || !pass.ban.allows_subject(identity, subject));
        ensure!(
            is_revoked || pass.may_take(identity, pass.wish.trusts(who, subject)),
            "{subject} loses its credential without grounds"
        );
        Ok(())
    }

    fn judge_assignment(&self, pass: &Pass, key: &str, new: Option<&Assignment>) -> Verdict {
        let old = self.azure.assignments.get(key);
        let Some(either) = old.or(new) else {
            return Ok(());
        };
        let (role, identity) = (role_of(either), &self.azure.principals[&either.principal]);
        let own = claim_of(pass.who);
        let [before, after] = [old, new].map(|a| a.map(claims).unwrap_or_default());
        let others =
            |claims: &[String]| Vec::from_iter(claims.iter().filter(|c| **c != own).cloned());
        ensure!(
            old.is_none() || self.azure.assignments.maker(key).is_some(),
            "somebody else's assignment is changed"
        );
        // A lagging read may still show a claim that was lost in a race, and so bring it back.
        let restores =
            self.excused.contains(key) && others(&before).iter().all(|c| after.contains(c));
        ensure!(
            others(&before) == others(&after) || restores,
            "another binding's claim on {role:?} is changed"
        );

        if let Some(new) = new.filter(|_| after.contains(&own)) {
            let wanted = (role, new.condition.as_deref());
            ensure!(
                pass.may_grant(identity) && pass.wish.roles.contains(&wanted),
                "{role:?} is granted without grounds"
            );
            return Ok(());
        }
        let is_dead = self
            .azure
            .identities
            .get(identity)
            .is_none_or(|i| i.principal_id != either.principal);
        // With no mark it is somebody else's identity, which no policy here lends.
        let is_unmarked = *identity != shared_identity() && self.has_lost_every_mark(identity);
        let is_revoked = pass.revokes && (is_unmarked || !pass.ban.allows_role(identity, role));
        let is_held_by_typo =
            pass.wish.typo && !pass.is_deleting() && pass.wish.names(pass.who, identity);
        ensure!(
            is_dead
                || is_revoked
                || (pass.may_take(identity, pass.wish.has_role(role)) && !is_held_by_typo),
            "{role:?} is revoked without grounds"
        );
        Ok(())
    }

    fn judge_cluster_write(&self, pass: &Pass, call: &cluster::Call) -> Verdict {
        if let cluster::Call::WriteStatus(status) = call
            && let Some(client_id) = &status.client_id
            && is_ready(status)
            && !pass.wish.suspend
            && !(pass.situation.binding.status.as_ref()).is_some_and(|old| {
                is_ready(old) && old.observed_generation == status.observed_generation
            })
        {
            return self.judge_publication(pass, client_id);
        }
        let (cluster::Call::Apply { key, .. } | cluster::Call::Delete { key, .. }) = call else {
            return Ok(());
        };
        ensure!(!pass.wish.suspend, "a suspended binding changes {key}");
        let object = self
            .cluster(pass.who.0)
            .objects
            .get(&(pass.who.namespace(), key.name.clone()));
        match call {
            cluster::Call::Apply { fields, .. } => {
                let published = pass
                    .situation
                    .binding
                    .status
                    .as_ref()
                    .and_then(|s| s.client_id.as_ref());
                let shown = object.and_then(|object| client_id(&object.values));
                match client_id(fields) {
                    id @ Some(new) if id != published && id != shown => {
                        self.judge_publication(pass, new)
                    }
                    _ => Ok(()),
                }
            }
            cluster::Call::Delete { version, .. } => {
                let doomed = object.filter(|object| object.version == *version);
                ensure!(!doomed.is_some_and(is_helms), "Helm's {key} is deleted");
                Ok(())
            }
            _ => Ok(()),
        }
    }

    /// Also asked when a binding first calls itself ready for a spec.
    fn judge_publication(&self, pass: &Pass, client_id: &str) -> Verdict {
        let (azure, who) = (&self.azure, pass.who);
        let mut ever = azure
            .identities
            .pasts("")
            .flatten()
            .filter_map(|r| r.value.as_ref());
        let Some(Identity {
            id, principal_id, ..
        }) = ever.find(|i| i.client_id.to_string() == client_id)
        else {
            return Err(format!("{client_id} is published, but is no identity's"));
        };
        ensure!(
            pass.may_grant(&id.to_string()) && !pass.wish.typo,
            "an id is published without grounds"
        );
        for (account, _) in &pass.wish.accounts {
            let is_it =
                |c: &Credential| c.subject == account.subject(who) && c.issuer == who.0.issuer();
            ensure!(
                azure
                    .credentials
                    .pasts(&format!("{id}/"))
                    .any(|past| self.was_put_in_place(past, who, is_it)),
                "an id is published before it trusts {account:?}"
            );
        }
        for &(role, _) in &pass.wish.roles {
            let is_it = |a: &Assignment| a.principal == *principal_id && role_of(a) == role;
            ensure!(
                azure
                    .assignments
                    .pasts("")
                    .any(|past| self.was_put_in_place(past, who, is_it)),
                "an id is published before it has {role:?}"
            );
        }
        Ok(())
    }

    /// It is there, or was until it went unseen by the binding, whose next drift check finds that.
    fn was_put_in_place<T>(
        &self,
        past: &[Revision<T>],
        who: Who,
        is_it: impl Fn(&T) -> bool,
    ) -> bool {
        let last = past
            .iter()
            .rposition(|r| r.value.as_ref().is_some_and(&is_it));
        let went_unseen =
            |end: &Revision<T>| end.by != Some(who) || self.was_forgotten(who, end.at);
        last.is_some_and(|last| past.get(last + 1).is_none_or(went_unseen))
    }
}

fn is_ready(status: &BindingStatus) -> bool {
    (status.conditions.iter()).any(|c| c.type_ == "Ready" && c.status == "True")
}
