//! What must hold once the faults have stopped: specs are met, and nothing else is left.

use azbind_api::binding::AccountMode;
use azbind_core::azure::Identity;

use crate::{
    Verdict,
    azure::{MAX_CREDENTIALS, parent, role_of},
    cluster::{Binding, client_id, is_azbinds, is_helms},
    safety::{claim_of, claims},
    wish::{AUDIENCE, Choice, Side, Slot, Who, shared_identity},
    world::World,
};

impl Binding {
    /// The reason of its `Ready` condition.
    fn reason(&self) -> &str {
        let mut conditions = self.object.status.iter().flat_map(|s| &s.conditions);
        conditions
            .find(|c| c.type_ == "Ready")
            .map_or("", |c| &c.reason)
    }

    fn is_ready(&self) -> bool {
        self.reason() == "Succeeded" && !self.wish.suspend
    }
}

impl World {
    pub fn judge_outcome(&mut self) -> Verdict {
        let mut ready = 0;
        for (who, binding) in self.bindings() {
            if binding.is_ready() {
                ready += 1;
                self.judge_ready(who, binding)?;
            } else {
                let reason = binding.reason();
                ensure!(
                    self.is_rightly_blocked(who, binding),
                    "{who:?} is stuck at {reason:?}"
                );
            }
        }
        *self.counts.entry("bindings that ended ready").or_default() += ready;
        self.judge_assignments()?;
        self.judge_credentials()?;
        self.judge_identities()?;
        self.judge_objects()
    }

    fn identity_for(&self, who: Who, binding: &Binding) -> Option<(&String, &Identity)> {
        self.azure
            .identities
            .all()
            .find(|(id, _)| binding.wish.names(who, id))
    }

    fn judge_ready(&self, who: Who, binding: &Binding) -> Verdict {
        let (wish, cluster) = (&binding.wish, self.cluster(who.0));
        ensure!(
            cluster.ban.allows(wish) && !wish.typo && !binding.object.is_deleting(),
            "{who:?} is ready without grounds"
        );
        let (id, identity) = self
            .identity_for(who, binding)
            .ok_or("a ready binding has no identity")?;
        for (account, _) in &wish.accounts {
            let is_trusted = self.azure.credentials_of(id).any(|(_, c)| {
                c.subject == account.subject(who)
                    && c.issuer == who.0.issuer()
                    && c.audiences == [AUDIENCE]
            });
            ensure!(
                is_trusted,
                "{who:?} is ready, but {account:?} is not trusted"
            );
        }
        for &role in &wish.roles {
            let is_assigned = self.azure.assignments.all().any(|(_, a)| {
                a.principal == identity.principal_id && (role_of(a), a.condition.as_deref()) == role
            });
            ensure!(is_assigned, "{who:?} is ready without {role:?}");
        }
        for name in wish.outputs() {
            let object = cluster.objects.get(&(who.namespace(), name.into()));
            ensure!(
                object.and_then(|o| client_id(&o.values)) == Some(&identity.client_id.to_string()),
                "{who:?} is ready, but {name} does not show its id"
            );
        }
        if let Some(value) = wish.tag.filter(|_| wish.identity != Choice::Shared) {
            let is_contested = self
                .azure
                .credentials_of(id)
                .any(|(_, c)| c.issuer != who.0.issuer());
            ensure!(
                identity
                    .tags
                    .get("team")
                    .is_some_and(|found| found == value || is_contested),
                "{who:?} is ready without its tag"
            );
        }
        Ok(())
    }

    /// Whether the reason that the binding gives is true.
    fn is_rightly_blocked(&self, who: Who, binding: &Binding) -> bool {
        let (wish, cluster, azure) = (&binding.wish, self.cluster(who.0), &self.azure);
        let identity = self.identity_for(who, binding);
        let mut neighbours = (cluster.bindings.iter())
            .filter(|(other, _)| **other != who && other.namespace() == who.namespace())
            .map(|(_, other)| other)
            .filter(|other| {
                other
                    .wish
                    .outputs()
                    .any(|name| wish.outputs().any(|own| own == name))
            });
        // An edit is drift only while some binding has the object.
        let is_set_by_hand = |name: &str| {
            let object = cluster.objects.get(&(who.namespace(), name.into()));
            object.is_some_and(|object| {
                client_id(&object.values).is_some_and(|id| id == "edited") && !is_azbinds(object)
            })
        };
        match binding.reason() {
            _ if wish.suspend => true,
            "PolicyDenied" => !cluster.ban.allows(wish),
            "RoleNotFound" => wish.typo,
            "HandingOver" => {
                neighbours.any(|other| !other.object.is_deleting() && !other.is_ready())
            }
            "ServiceAccountConflict" | "ConfigMapConflict" => {
                neighbours.next().is_some() || wish.outputs().any(is_set_by_hand)
            }
            "ServiceAccountNotFound" => wish.accounts.iter().any(|(account, mode)| {
                *mode == AccountMode::Annotate
                    && !cluster
                        .objects
                        .contains_key(&(who.namespace(), account.name().into()))
            }),
            "IdentityConflict" => identity.is_some_and(|(id, _)| self.has_lost_every_mark(id)),
            "CredentialLimit" => {
                identity.is_some_and(|(id, _)| azure.credentials_of(id).count() == MAX_CREDENTIALS)
            }
            "CredentialConflict" => identity.is_some_and(|(id, _)| {
                azure.credentials_of(id).any(|(key, c)| {
                    c.audiences != [AUDIENCE] && azure.credentials.maker(key) != Some(who)
                })
            }),
            "RoleConflict" => azure.assignments.all().any(|(key, a)| {
                let differs = |&(role, condition): &(_, _)| {
                    role == role_of(a) && condition != a.condition.as_deref()
                };
                identity.is_some_and(|(_, identity)| identity.principal_id == a.principal)
                    && wish.roles.iter().any(differs)
                    && (azure.assignments.maker(key).is_none()
                        || claims(a).iter().any(|c| *c != claim_of(who)))
            }),
            _ => false,
        }
    }

    /// Whether the binding accounts for something on this identity, given what its spec wants.
    fn accounts_for(&self, who: Who, identity: &str, wants: impl Fn(&Binding) -> bool) -> bool {
        self.abandoned.contains(&(who, identity.into()))
            || self
                .cluster(who.0)
                .bindings
                .get(&who)
                .is_some_and(|binding| {
                    !binding.is_ready()
                        || if binding.wish.names(who, identity) {
                            wants(binding)
                        } else {
                            self.is_carried(who, binding, identity)
                        }
                })
    }

    /// Whether pods keep a replaced identity from being retired.
    fn is_carried(&self, who: Who, binding: &Binding, id: &str) -> bool {
        let client_id = self
            .azure
            .identities
            .get(id)
            .map(|i| i.client_id.to_string());
        self.cluster(who.0)
            .pods
            .iter()
            .any(|((namespace, name), carried)| {
                let is_own = binding.wish.accounts.iter().any(|(a, _)| a.name() == name);
                *namespace == who.namespace()
                    && Some(carried) == client_id.as_ref()
                    && (is_own || id != shared_identity())
            })
    }

    fn judge_assignments(&self) -> Verdict {
        let azure = &self.azure;
        for (key, assignment) in azure.assignments.all() {
            // With no description it is, for all that Azure shows, somebody else's.
            let claims = claims(assignment);
            let (role, identity) = (
                role_of(assignment),
                &azure.principals[&assignment.principal],
            );
            let is_alive = azure
                .identities
                .get(identity)
                .is_some_and(|i| i.principal_id == assignment.principal);
            for who in everybody()
                .filter(|&who| claims.contains(&claim_of(who)) && !self.excused.contains(key))
            {
                ensure!(
                    self.accounts_for(who, identity, |b| is_alive && b.wish.has_role(role)),
                    "{who:?} has leaked {role:?}"
                );
                let cluster = self.cluster(who.0);
                ensure!(
                    !(is_alive && cluster.revokes)
                        || cluster.ban.allows_role(identity, role)
                        || self.abandoned.contains(&(who, identity.clone())),
                    "{who:?} keeps {role:?} in spite of Revoke"
                );
            }
        }
        Ok(())
    }

    fn judge_credentials(&self) -> Verdict {
        for (key, credential) in self.azure.credentials.all() {
            let Some(maker) = self.azure.credentials.maker(key) else {
                continue;
            };
            let (identity, subject, cluster) =
                (parent(key), &credential.subject, self.cluster(maker.0));
            let sharers = || {
                everybody().filter(|who| {
                    who.0 == maker.0 && (*who == maker || identity == shared_identity())
                })
            };
            ensure!(
                sharers()
                    .any(|who| self.accounts_for(who, identity, |b| b.wish.trusts(who, subject))),
                "{maker:?} has leaked its credential for {subject}"
            );
            ensure!(
                !cluster.revokes
                    || cluster.ban.allows_subject(identity, subject)
                    || sharers().any(|who| self.abandoned.contains(&(who, identity.into()))),
                "{subject} stays trusted in spite of Revoke"
            );
        }
        Ok(())
    }

    fn judge_identities(&self) -> Verdict {
        for (id, identity) in self.azure.identities.all() {
            let Some(Who(_, slot)) = self.azure.identities.maker(id) else {
                continue;
            };
            let is_held = |side| self.accounts_for(Who(side, slot), id, |_| true);
            // A claim that a race brought back looks like a cluster that still needs it.
            let is_claimed = self.azure.assignments.all().any(|(key, assignment)| {
                assignment.principal == identity.principal_id
                    && self.excused.contains(key)
                    && !claims(assignment).is_empty()
            });
            // Correction 1 in compat/README.md.
            let mut credentials = self.azure.credentials_of(id);
            let is_foreign = |key| self.azure.credentials.maker(key).is_none();
            ensure!(
                is_held(Side::Blue)
                    || is_held(Side::Green)
                    || is_claimed
                    || credentials.any(|(key, _)| is_foreign(key))
                    || self.excused.contains(id)
                    || self.has_lost_every_mark(id),
                "identity {id} has leaked"
            );
        }
        Ok(())
    }

    fn judge_objects(&self) -> Verdict {
        for side in [Side::Blue, Side::Green] {
            for ((namespace, name), object) in &self.cluster(side).objects {
                let is_held = everybody()
                    .filter(|who| who.0 == side && who.namespace() == *namespace)
                    .any(|who| {
                        let wants =
                            |b: &Binding| !b.is_ready() || b.wish.outputs().any(|own| own == name);
                        self.abandoned.contains(&(who, name.clone()))
                            || self.cluster(side).bindings.get(&who).is_some_and(wants)
                    });
                ensure!(
                    is_held || (is_helms(object) && !is_azbinds(object)),
                    "{namespace}/{name} has leaked"
                );
            }
        }
        Ok(())
    }

    /// Its tags are stripped, and it has no credential of azbind's either.
    pub fn has_lost_every_mark(&self, id: &str) -> bool {
        let azure = &self.azure;
        azure
            .identities
            .get(id)
            .is_some_and(|i| !i.tags.contains_key("azbind-binding"))
            && azure
                .credentials_of(id)
                .all(|(key, _)| azure.credentials.maker(key).is_none())
    }
}

fn everybody() -> impl Iterator<Item = Who> {
    let slots = |side| [Slot::App, Slot::Next, Slot::Other].map(|slot| Who(side, slot));
    [Side::Blue, Side::Green].into_iter().flat_map(slots)
}
