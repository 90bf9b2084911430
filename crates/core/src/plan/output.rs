//! One ServiceAccount or ConfigMap: whose values it holds, and what may be done about them.

use std::time::Duration;

use azbind_api::{
    WorkloadIdentityBinding,
    binding::{OutputState, OutputStatus},
    conditions::{kind, reason},
    keys,
};
use jiff::Timestamp;

use super::{
    Notice,
    desired::{self, Output, client_id_field},
    knowledge::EDITED,
    obstacle::{Obstacle, Progress, Severity},
    planner::Planner,
};
use crate::{
    arm::ClientId,
    cluster::{Call, Field, Manager, Object, ObjectKey, OutputKind},
};

/// An uninstall deletes the account a moment before the binding; bringing it back would only
/// be in the way of the next install.
const UNINSTALL_GRACE: Duration = Duration::from_secs(3);

/// After this many repairs in a short time, whoever edits the object is a program.
const MAX_OVERWRITES: usize = 5;

/// What it takes to make an object as the binding wants it.
pub(super) struct Change {
    pub call: Call,
    pub notice: Notice,
    /// It replaces a client id that another binding or tool put there, and which may be in use.
    pub displaces: bool,
}

/// On what grounds a different value may be replaced.
#[derive(PartialEq)]
enum Grounds {
    Own,
    Drift,
    HandOver,
    TakeOver,
}

impl<'a> Planner<'a> {
    /// `None` when the object is as wanted.
    pub fn compare(&mut self, output: &Output) -> Progress<Option<Change>> {
        let key = &output.key;
        let mut fields = output.fields.clone();
        let mut mark = |key: &str, value: &str| fields.insert(Field::annotation(key), value.into());
        mark(keys::BOUND, "true");

        let object = self.object(key)?;
        if key.kind == OutputKind::ConfigMap {
            mark(keys::CHANGED_AT, &self.changed_at(output, object));
        }
        let was_published = self
            .output_before(key)
            .is_some_and(|s| s.state == OutputState::Published);
        let Some(object) = object else {
            let was_missing = self
                .output_before(key)
                .is_some_and(|s| s.state == OutputState::Missing);
            self.await_creation(output, was_published || was_missing)?;
            mark(keys::CREATED, "true");
            let notice = if was_published || was_missing && self.binding.is_observed() {
                Notice::repair("object", format!("{key} was deleted"))
            } else {
                Notice::new("Published", format!("created {key}"))
            };
            let call = Call::Apply {
                key: key.clone(),
                fields,
                version: None,
            };
            return Ok(Some(Change {
                call,
                notice,
                displaces: false,
            }));
        };
        if object.deleting {
            return Err(Obstacle::passing(
                reason::PROGRESSING,
                format!("{key} is being deleted"),
            ));
        }

        let own_manager = object.manager(&key.manager(self.binding.name()));
        let is_created = object.annotation(keys::CREATED).is_some();
        if key.kind == OutputKind::ConfigMap && !is_created {
            let problem = "is somebody else's; choose another spec.configMap.name, or delete it";
            return Err(conflict(key, problem));
        }
        if is_created {
            // Co-owned, so that the mark outlives the binding that set it.
            mark(keys::CREATED, "true");
        }

        let id_field = client_id_field(key.kind);
        let (mut drifted, mut edited, mut displaces, mut takes_over) =
            (Vec::new(), false, false, false);
        for (field, wanted) in &output.fields {
            match object.values.get(field) {
                Some(found) if found == wanted => {}
                Some(found) => {
                    let grounds = self.grounds(output, object, field, found)?;
                    takes_over |= grounds == Grounds::TakeOver;
                    displaces |= *field == id_field
                        && matches!(grounds, Grounds::HandOver | Grounds::TakeOver)
                        && found.parse::<ClientId>().is_ok();
                    if grounds == Grounds::Drift {
                        edited = true;
                        drifted.push(format!("{} changed to {:?}", field.key(), shorten(found)));
                    }
                }
                None if self.held_before(kind::SERVICE_ACCOUNT_READY) => {
                    drifted.push(format!("{} removed", field.key()));
                }
                None => {}
            }
        }
        if let Some(client_id) = output.fields.get(&id_field)
            && (takes_over || object.annotation(keys::TOOK_OVER) == Some(client_id))
        {
            mark(keys::TOOK_OVER, client_id);
        }

        let shows_all = fields
            .iter()
            .all(|(field, wanted)| object.values.get(field) == Some(wanted));
        if shows_all && own_manager.is_some_and(|manager| manager.fields.iter().eq(fields.keys())) {
            return Ok(None);
        }
        let notice = if was_published && !drifted.is_empty() {
            let kind = if edited { EDITED } else { "object" };
            Notice::repair(kind, format!("{key} had {}", drifted.join(", ")))
        } else {
            Notice::new("Published", format!("updated {key}"))
        };
        let call = Call::Apply {
            key: key.clone(),
            fields,
            version: Some(object.version.clone()),
        };
        Ok(Some(Change {
            call,
            notice,
            displaces,
        }))
    }

    fn await_creation(&mut self, output: &Output, vanished: bool) -> Progress {
        let key = &output.key;
        let message = if !output.may_create {
            format!("{key} does not exist; create it, or use mode: Manage")
        } else if vanished
            && key.kind == OutputKind::ServiceAccount
            && !self.has_lasted(format!("{key} is gone"), UNINSTALL_GRACE)
        {
            format!("{key} was deleted; azbind will create it again")
        } else {
            return Ok(());
        };
        Err(Obstacle::passing(
            reason::SERVICE_ACCOUNT_NOT_FOUND,
            message,
        ))
    }

    fn grounds(
        &mut self,
        output: &Output,
        object: &Object,
        field: &Field,
        found: &str,
    ) -> Progress<Grounds> {
        let key = &output.key;
        let own_name = key.manager(self.binding.name());
        let (own, others): (Vec<&Manager>, Vec<_>) = (object.managers.iter())
            .filter(|manager| manager.fields.contains(field))
            .partition(|manager| manager.name == own_name);
        let (bindings, others): (Vec<&Manager>, Vec<_>) =
            others.into_iter().partition(|m| m.is_binding());

        if !bindings.is_empty() {
            let neighbours = self.live_bindings(Call::ListNeighbours)?;
            let rival = neighbours.into_iter().find(|other| {
                bindings
                    .iter()
                    .any(|manager| manager.name == key.manager(other.name()))
                    && desired::output_keys(other).contains(key)
                    && !(*field == client_id_field(key.kind) && self.moves_with(other))
            });
            if let Some(rival) = rival {
                let problem = format!(
                    "has a different {} from binding {}; remove it from one of the two",
                    field.key(),
                    rival.name()
                );
                // In a rename, the old binding is about to be pruned.
                return Err(Obstacle {
                    severity: Severity::Suspect,
                    ..conflict(key, &problem)
                });
            }
        }
        if others.is_empty() && !bindings.is_empty() {
            return Ok(Grounds::HandOver);
        }
        if others.is_empty() && !own.is_empty() {
            return Ok(Grounds::Own);
        }

        let is_bound = object.annotation(keys::BOUND).is_some();
        let overwrites = self
            .known
            .overwrites
            .iter()
            .filter(|(edited, _)| edited == key)
            .count();
        if is_bound && overwrites < MAX_OVERWRITES && !others.iter().any(|m| m.is_declarative()) {
            // Somebody who wrote the same id by hand has not drifted when azbind moves on.
            return Ok(if own.is_empty() {
                Grounds::Drift
            } else {
                Grounds::Own
            });
        }
        let spent = object.annotation(keys::TOOK_OVER)
            == output
                .fields
                .get(&client_id_field(key.kind))
                .map(String::as_str);
        if output.take_over && !spent {
            return Ok(Grounds::TakeOver);
        }
        let who = others
            .first()
            .map_or("somebody else", |manager| &manager.name);
        let remedy = match key.kind {
            OutputKind::ServiceAccount if !output.take_over => ", or set takeOver: true",
            _ => ", since azbind will not fight over it",
        };
        let problem = format!(
            "has {} set to {:?} by {who}; remove it there{remedy}",
            field.key(),
            shorten(found)
        );
        Err(conflict(key, &problem))
    }

    /// Whether the other binding names the same existing identity, and so will want the same id.
    fn moves_with(&self, other: &WorkloadIdentityBinding) -> bool {
        let existing = |b: &WorkloadIdentityBinding| {
            Some((b.spec.profile.clone(), b.spec.identity.clone()?.existing?))
        };
        existing(other).is_some() && existing(other) == existing(self.binding)
    }

    /// Repairing a ConfigMap is no change to the pods that read it before the drift.
    fn changed_at(&self, output: &Output, object: Option<&Object>) -> String {
        let digest = output
            .fields
            .get(&Field::annotation(keys::DIGEST))
            .map(String::as_str);
        let on_object = (object.filter(|object| object.annotation(keys::DIGEST) == digest))
            .and_then(|object| object.annotation(keys::CHANGED_AT)?.parse().ok());
        let in_status = (self
            .output_before(&output.key)
            .filter(|s| s.digest.as_deref() == digest))
        .and_then(|status| Some(status.changed_at.as_ref()?.0));
        // Containers' start times are whole seconds, and one that waited for a new ConfigMap
        // must not seem older than it.
        let now = match object {
            Some(_) => self.micro_time().0,
            None => Timestamp::from_second(self.now.as_second()).unwrap_or(self.now),
        };
        on_object.or(in_status).unwrap_or(now).to_string()
    }

    pub fn output_before(&self, key: &ObjectKey) -> Option<&'a OutputStatus> {
        let before = self.binding.status.as_ref()?;
        let statuses = match key.kind {
            OutputKind::ServiceAccount => &before.service_accounts,
            OutputKind::ConfigMap => &before.config_maps,
        };
        statuses.iter().find(|status| status.name == key.name)
    }

    /// Takes the binding's values off an object, and deletes one that nobody else declares.
    pub fn release(&mut self, key: &ObjectKey) -> Progress {
        let own_name = key.manager(self.binding.name());
        let Some(object) = self
            .object(key)?
            .filter(|object| object.manager(&own_name).is_some())
        else {
            return Ok(());
        };
        let adopted = object
            .managers
            .iter()
            .any(|m| m.name != own_name && m.is_declarative());
        let (key, version) = (key.clone(), object.version.clone());
        let (notice, call) = if object.annotation(keys::CREATED).is_some() && !adopted {
            (format!("deleted {key}"), Call::Delete { key, version })
        } else {
            (
                format!("took azbind's values off {key}"),
                Call::Apply {
                    key,
                    fields: [].into(),
                    version: Some(version),
                },
            )
        };
        self.cluster(call, Some(Notice::new("Released", notice)))
            .map(drop)
    }
}

fn conflict(key: &ObjectKey, problem: &str) -> Obstacle {
    let reason = match key.kind {
        OutputKind::ServiceAccount => reason::SERVICE_ACCOUNT_CONFLICT,
        OutputKind::ConfigMap => reason::CONFIG_MAP_CONFLICT,
    };
    Obstacle::stalled(reason, format!("{key} {problem}"))
}

fn shorten(value: &str) -> &str {
    &value[..value.floor_char_boundary(64)]
}
