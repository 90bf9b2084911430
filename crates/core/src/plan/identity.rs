//! The identity itself: whose it is, its creation, its tags and its deletion.

use azbind_api::conditions::{kind, reason};

use super::{
    Notice,
    holding::{Holding, insert},
    knowledge::after,
    observe::Need,
    obstacle::{Obstacle, Progress},
    planner::Planner,
};
use crate::{
    azure::{Assignment, Call, Identity, Tags},
    marks::{self, ISSUER_TAG, Owner, Tagged},
    request::Request,
};

const MAX_TAGS: usize = 50;

impl<'a> Planner<'a> {
    pub fn ensure_identity(
        &mut self,
        target: &Holding,
        request: &Request,
    ) -> Progress<&'a Identity> {
        let id = &target.id;
        let identity = match self.identity(target, Need::Remembered)? {
            Some(identity) => identity,
            None if target.existing => {
                let message = format!("identity {id} does not exist; azbind waits for it");
                return Err(Obstacle::passing(reason::IDENTITY_NOT_FOUND, message).in_azure());
            }
            None => {
                self.create_identity(target, &request.tags)?;
                return Err(Obstacle::mismatch());
            }
        };
        if !target.existing && !self.owns(target, identity)? {
            let whose = Owner::from_tags(&identity.tags)
                .map_or("does not carry this binding's tags".into(), |o| {
                    format!("belongs to {o}")
                });
            let message = format!("identity {id} {whose}; choose another spec.identity.name");
            return Err(Obstacle::stalled(reason::IDENTITY_CONFLICT, message).in_azure());
        }
        self.record_identity(target, identity);
        self.record_mut(target).retiring_since = None;
        Ok(identity)
    }

    fn create_identity(&mut self, target: &Holding, extra: &Tags) -> Progress {
        let location = self.location(target.profile)?;
        let name = target.id.name();
        let notice = if self.recorded_principal(target).is_some() {
            Notice::repair("identity", format!("identity {name} was deleted in Azure"))
        } else {
            Notice::new("IdentityCreated", format!("created identity {name}"))
        };
        let record = self.record_mut(target);
        record.complete_since = None;
        record.tag_keys = extra.keys().cloned().collect();
        let tags = in_use(extra.clone(), target);
        self.write(
            target.profile,
            Call::CreateIdentity {
                id: target.id.clone(),
                location,
                tags,
            },
            Some(notice),
        )
    }

    /// Tags decide. Where they have all been stripped, a credential's name does.
    pub fn owns(&mut self, holding: &Holding, identity: &Identity) -> Progress<bool> {
        let owner = holding.owner();
        Ok(match owner.judge(&identity.tags) {
            Tagged::Ours => true,
            Tagged::Theirs => false,
            Tagged::Unclear if !owner.named_identity(identity.id.name()) => false,
            Tagged::Unclear => {
                owner
                    .tags()
                    .iter()
                    .any(|(key, _)| marks::tag(&identity.tags, key).is_some())
                    || (self.credentials(holding, Need::Remembered)?.iter())
                        .any(|credential| owner.made_credential(&credential.name))
            }
        })
    }

    pub fn ensure_tags(
        &mut self,
        target: &Holding,
        identity: &Identity,
        wanted: &Tags,
    ) -> Progress {
        if target.existing {
            return Ok(());
        }
        // Another cluster may want other values. Only an edit of this spec overrules it, once.
        let shared = self
            .credentials(target, Need::Remembered)?
            .iter()
            .any(|c| target.made_elsewhere(c));
        let overrule = !shared || !self.binding.is_observed();

        let placed = self
            .record_before(target)
            .map_or(&[][..], |record| &record.tag_keys);
        let was_placed = |key: &str| placed.iter().any(|placed| placed.eq_ignore_ascii_case(key));
        let mut tags = identity.tags.clone();
        tags.retain(|key, _| !was_placed(key) || marks::tag(wanted, key).is_some());
        for (key, value) in wanted {
            if marks::tag(&tags, key).is_none_or(|found| found != value && overrule) {
                set_tag(&mut tags, key, value);
            }
        }
        let tags = in_use(tags, target);

        if tags == identity.tags {
            self.record_mut(target).tag_keys = wanted.keys().cloned().collect();
            return Ok(());
        }
        for key in wanted.keys() {
            insert(&mut self.record_mut(target).tag_keys, key.clone());
        }
        let changed = tags
            .iter()
            .filter(|&(key, value)| identity.tags.get(key) != Some(value));
        let drifted: Vec<_> = (changed.map(|(key, _)| key.as_str()))
            .filter(|key| was_placed(key) || marks::is_reserved_tag(key))
            // That one also goes missing when another cluster leaves.
            .filter(|key| *key != ISSUER_TAG)
            .collect();
        let name = target.id.name();
        let notice = if self.held_before(kind::IDENTITY_READY) && !drifted.is_empty() {
            Notice::repair(
                "tag",
                format!(
                    "identity {name} had a missing or different tag: {}",
                    drifted.join(", ")
                ),
            )
        } else {
            Notice::new(
                "IdentityTagged",
                format!("updated the tags of identity {name}"),
            )
        };
        self.set_tags(target, tags, Some(notice))
    }

    /// Puts stripped tags back while a credential still shows whose the identity is.
    pub fn secure_ownership(&mut self, holding: &Holding, identity: &Identity) -> Progress {
        if holding.owner().judge(&identity.tags) == Tagged::Unclear
            && self.owns(holding, identity)?
        {
            self.set_tags(
                holding,
                with_marks(identity.tags.clone(), holding.owner()),
                None,
            )?;
        }
        Ok(())
    }

    /// Shows that an identity which stays is not one that a lost status has forgotten.
    pub fn let_go(&mut self, holding: &Holding, identity: &Identity) -> Progress {
        if !holding.keeps(identity) {
            return Ok(());
        }
        let mut tags = identity.tags.clone();
        remove_tag(&mut tags, ISSUER_TAG);
        self.set_tags(holding, tags, None)
    }

    fn set_tags(&mut self, holding: &Holding, tags: Tags, notice: Option<Notice>) -> Progress {
        self.identity(holding, Need::Fresh)?;
        self.write(
            holding.profile,
            Call::SetTags {
                id: holding.id.clone(),
                tags,
            },
            notice,
        )
    }

    /// Deletes the identity if it is the binding's and no other cluster or binding uses it.
    pub fn delete_identity(&mut self, holding: &Holding, identity: Option<&Identity>) -> Progress {
        let Some(identity) = identity else {
            return self.delete_unseen_identity(holding);
        };
        if holding.owner().judge(&identity.tags) != Tagged::Ours {
            return Ok(());
        }

        // Two clusters that leave together each look after removing their own credential,
        // so the later one sees none.
        let last_look = self.known.azure_history().find(|(call, _)| match call {
            Call::ListCredentials(id) | Call::DeleteCredential { identity: id, .. } => {
                *id == holding.id
            }
            _ => false,
        });
        if !matches!(last_look, Some((Call::ListCredentials(_), _))) {
            return Err(self.repeat(
                holding.profile,
                Call::ListCredentials(holding.id.clone()),
                None,
            ));
        }
        let trusted = self.credentials(holding, Need::Fresh)?;
        if trusted.iter().any(|c| marks::is_azbind_credential(&c.name)) {
            return Ok(());
        }
        // That listing can lag, so another cluster's claim on a role counts as well.
        let is_claimed =
            |a: &Assignment| a.principal == identity.principal_id && !a.claims.is_empty();
        for listed in self.known_assignments().filter(|a| is_claimed(a)) {
            if self
                .assignment(holding.profile, &listed.id, Need::Fresh)?
                .is_some_and(is_claimed)
            {
                return Ok(());
            }
        }
        let notice = Notice::new(
            "IdentityDeleted",
            format!("deleted identity {}", holding.id.name()),
        );
        let delete = Call::DeleteIdentity(holding.id.clone());
        self.write(holding.profile, delete, Some(notice))
    }

    /// An identity that was created a moment ago may not be visible yet.
    fn may_be_unseen(&self, holding: &Holding) -> bool {
        let lag = self.at.patience.lag;
        let may_be_new = self.record_before(holding).is_some_and(|record| {
            (record.complete_since.as_ref()).is_none_or(|since| self.now < after(since.0, lag))
        });
        may_be_new && holding.owner().named_identity(holding.id.name())
    }

    /// One that is to stay cannot be deleted blindly, with whatever credentials it has.
    pub fn outwait_unseen_identity(&mut self, holding: &Holding) -> Progress {
        if !self.may_be_unseen(holding) {
            return Ok(());
        }
        self.outwait(format!("identity {} is gone", holding.id.name()))
    }

    fn delete_unseen_identity(&mut self, holding: &Holding) -> Progress {
        if !self.may_be_unseen(holding) {
            return Ok(());
        }
        let delete = Call::DeleteIdentity(holding.id.clone());
        match self.write(holding.profile, delete, None) {
            Err(obstacle) if obstacle.is_refusal() => self.outwait_unseen_identity(holding),
            deleted => deleted,
        }
    }
}

/// The issuer tag stays with the first cluster until that leaves, and yields to users' tags.
fn in_use(tags: Tags, holding: &Holding) -> Tags {
    let profile = holding.profile;
    let mut tags = with_marks(tags, holding.owner());
    let is_retired = |found| (profile.retired_issuers()).any(|i| marks::issuer_digest(i) == found);
    if marks::tag(&tags, ISSUER_TAG).is_none_or(is_retired) {
        let issuer = marks::issuer_digest(&profile.issuer);
        set_tag(&mut tags, ISSUER_TAG, &issuer);
    }
    if tags.len() > MAX_TAGS {
        remove_tag(&mut tags, ISSUER_TAG);
    }
    tags
}

fn with_marks(mut tags: Tags, owner: &Owner) -> Tags {
    for (key, value) in owner.tags() {
        set_tag(&mut tags, key, value);
    }
    tags
}

/// Keeps the spelling of a key that is there already.
fn set_tag(tags: &mut Tags, key: &str, value: &str) {
    let spelled = tags.keys().find(|found| found.eq_ignore_ascii_case(key));
    tags.insert(spelled.map_or(key, String::as_str).to_owned(), value.into());
}

fn remove_tag(tags: &mut Tags, key: &str) {
    tags.retain(|found, _| !found.eq_ignore_ascii_case(key));
}
