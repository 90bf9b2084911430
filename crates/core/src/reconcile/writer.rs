//! The only way for a stage to plan a write.
//!
//! A write takes its object from a fresh observation, so one that rests on a cache or a listing
//! does not compile. Each method succeeds once this pass has made the write, and otherwise plans
//! it or gives its failure.

use std::{collections::BTreeMap, fmt::Display};

use crate::{
    arm::IdentityId,
    azure::{self, Credential, Response, Tags},
    azure_profile::Profile,
    blocked::{Access, Blocked, Progress},
    cluster::{self, Fields},
    grants::{GrantId, Held, Label, LedgerId},
    observed::{FreshCredentials, FreshGrant, FreshIdentity, FreshObject, History},
    step::{Event, Write},
};

pub(super) struct Writer<'a> {
    history: &'a History,
    planned: Vec<(Write, Option<Event>)>,
    /// Each identity's tags with this round's changes to its ledger.
    ledgers: BTreeMap<IdentityId, (String, Tags, Option<Event>)>,
}

impl<'a> Writer<'a> {
    pub fn new(history: &'a History) -> Self {
        Self {
            history,
            planned: Vec::new(),
            ledgers: BTreeMap::new(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.planned.is_empty() && self.ledgers.is_empty()
    }

    /// Azure allows an identity few writes, so a ledger waits for the reads that may add to it.
    /// It also waits for any other write of the same tags, which it would undo.
    pub fn into_planned(mut self, has_reads: bool) -> Vec<(Write, Option<Event>)> {
        for (id, (profile, tags, event)) in self.ledgers {
            let sets_tags = |(write, _): &(Write, _)| matches!(write, Write::Azure { write: azure::Write::SetTags { id: other, .. }, .. } if *other == id);
            if !has_reads && !self.planned.iter().any(sets_tags) {
                let write = azure::Write::SetTags { id, tags };
                self.planned.push((Write::Azure { profile, write }, event));
            }
        }
        self.planned
    }

    pub fn create_identity(
        &mut self,
        profile: &Profile,
        absent: &FreshIdentity,
        location: String,
        tags: Tags,
        event: Event,
    ) -> Progress {
        let id = absent.key().clone();
        let write = azure::Write::CreateIdentity { id, location, tags };
        self.azure(profile, write, Some(event))
    }

    pub fn set_tags(
        &mut self,
        profile: &Profile,
        seen: &FreshIdentity,
        tags: Tags,
        event: Option<Event>,
    ) -> Progress {
        let id = seen.key().clone();
        self.azure(profile, azure::Write::SetTags { id, tags }, event)
    }

    /// The identity's tags with the changes to its ledger that this round has planned so far.
    pub fn planned_ledger(&self, id: &IdentityId) -> Option<&Tags> {
        self.ledgers.get(id).map(|(_, tags, _)| tags)
    }

    /// Replaces the planned tags, so that all changes to a ledger go in one write. Its success
    /// shows in the identity.
    pub fn plan_ledger(
        &mut self,
        profile: &Profile,
        seen: &FreshIdentity,
        tags: Tags,
        event: Option<Event>,
    ) -> Blocked {
        let id = seen.key();
        let event = (self.ledgers.remove(id))
            .and_then(|(_, _, earlier)| earlier)
            .or(event);
        self.ledgers
            .insert(id.clone(), (profile.name.clone(), tags, event));
        Blocked::planned(Access::Write, format_args!("tag identity {}", id.name()))
    }

    pub fn delete_identity(
        &mut self,
        profile: &Profile,
        seen: &FreshIdentity,
        event: Option<Event>,
    ) -> Progress {
        let write = azure::Write::DeleteIdentity(seen.key().clone());
        self.azure(profile, write, event)
    }

    pub fn put_credential(
        &mut self,
        profile: &Profile,
        seen: &FreshCredentials,
        credential: Credential,
        event: Event,
    ) -> Progress {
        let write = azure::Write::PutCredential {
            identity: seen.key().clone(),
            credential,
        };
        self.azure(profile, write, Some(event))
    }

    /// This one needs no observation: a name that azbind derived is the mark of ownership, and
    /// cannot change. For an adopted one, the caller reads the identity's tags.
    pub fn delete_credential(
        &mut self,
        profile: &Profile,
        identity: &IdentityId,
        name: &str,
        event: Option<Event>,
    ) -> Progress {
        let write = azure::Write::DeleteCredential {
            identity: identity.clone(),
            name: name.into(),
        };
        self.azure(profile, write, event)
    }

    /// `label` names the grant in messages, where the write itself knows only GUIDs.
    pub fn put_grant(
        &mut self,
        profile: &Profile,
        seen: &FreshGrant,
        held: Held,
        label: &Label,
        event: Event,
    ) -> Progress<&'a Response> {
        debug_assert_eq!(*seen.key(), held.id());
        let call = format_args!("assign {label}");
        self.azure_as(profile, azure::Write::PutGrant(held), call, Some(event))
    }

    pub fn delete_grant(
        &mut self,
        profile: &Profile,
        seen: &FreshGrant,
        event: Option<Event>,
    ) -> Progress {
        let write = azure::Write::DeleteGrant(seen.key().clone());
        self.azure(profile, write, event)
    }

    /// The proof that it is azbind's is in the identity, so that is what must have been read.
    pub fn delete_ledger_grant(
        &mut self,
        profile: &Profile,
        _ledger: &FreshIdentity,
        id: LedgerId,
        label: &Label,
        event: Event,
    ) -> Progress<&'a Response> {
        let write = azure::Write::DeleteGrant(GrantId::Ledger(id));
        self.azure_as(profile, write, format_args!("remove {label}"), Some(event))
    }

    /// For a grant that the ledger claims, but that is stored under somebody else's name for it.
    /// `None` if `seen` shows no such grant.
    pub fn delete_adopted_grant(
        &mut self,
        profile: &Profile,
        _ledger: &FreshIdentity,
        seen: &FreshGrant,
        label: &Label,
        event: Event,
    ) -> Progress<Option<&'a Response>> {
        let write = seen.value().and_then(azure::Write::delete_adopted);
        let call = format!("remove {label}");
        (write.map(|write| self.azure_as(profile, write, call, Some(event)))).transpose()
    }

    /// Makes these the binding's fields on the object. It fails if the object has changed.
    pub fn apply(&mut self, seen: &FreshObject, fields: Fields, event: Event) -> Progress {
        let write = cluster::Write::Apply {
            key: seen.key().clone(),
            fields,
            version: seen.value().map(|object| object.version.clone()),
        };
        self.cluster(write, Some(event))
    }

    pub fn delete_object(&mut self, seen: &FreshObject, event: Event) -> Progress {
        let Some(object) = seen.value() else {
            return Ok(());
        };
        let write = cluster::Write::Delete {
            key: seen.key().clone(),
            version: object.version.clone(),
        };
        self.cluster(write, Some(event))
    }

    pub fn add_finalizer(&mut self) -> Progress {
        self.cluster(cluster::Write::AddFinalizer, None)
    }

    pub fn remove_finalizer(&mut self, event: Option<Event>) -> Progress {
        self.cluster(cluster::Write::RemoveFinalizer, event)
    }

    pub fn protect_profile(&mut self, profile: &Profile) -> Progress {
        self.cluster(cluster::Write::ProtectProfile(profile.name.clone()), None)
    }

    pub fn freeze_profile(&mut self, profile: &Profile) -> Progress {
        self.cluster(cluster::Write::FreezeProfile(profile.name.clone()), None)
    }

    fn azure(&mut self, profile: &Profile, write: azure::Write, event: Option<Event>) -> Progress {
        let call = write.to_string();
        self.azure_as(profile, write, call, event).map(drop)
    }

    fn azure_as(
        &mut self,
        profile: &Profile,
        write: azure::Write,
        call: impl Display,
        event: Option<Event>,
    ) -> Progress<&'a Response> {
        if let Some(result) = self.history.azure_write(&write) {
            let role = write.needed_role();
            let failed = |failure| Blocked::azure_failed(Access::Write, call, role, failure);
            return result.as_ref().map_err(failed);
        }
        let profile = profile.name.clone();
        self.plan(Write::Azure { profile, write }, event);
        Err(Blocked::planned(Access::Write, call))
    }

    fn cluster(&mut self, write: cluster::Write, event: Option<Event>) -> Progress {
        if let Some(result) = self.history.cluster_write(&write) {
            let failed = |failure| Blocked::cluster_failed(Access::Write, &write, failure);
            return result.as_ref().map(drop).map_err(failed);
        }
        let blocked = Blocked::planned(Access::Write, &write);
        self.plan(Write::Cluster(write), event);
        Err(blocked)
    }

    fn plan(&mut self, write: Write, event: Option<Event>) {
        if self.planned.iter().all(|(other, _)| *other != write) {
            self.planned.push((write, event));
        }
    }
}
