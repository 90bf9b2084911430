//! Federated credentials: which accounts an identity trusts.

use azbind_api::{
    WorkloadIdentityBinding,
    binding::OtherCredential,
    conditions::{kind, reason},
};

use super::{
    Notice,
    holding::{Holding, insert},
    observe::Need,
    obstacle::{Obstacle, Progress, all, unless_refused},
    planner::Planner,
};
use crate::{
    azure::{Call, Credential},
    cluster,
    marks::{self, Account},
    request::Request,
};

const MAX_CREDENTIALS: usize = 20;

impl Planner<'_> {
    pub fn ensure_credentials(&mut self, target: &Holding, request: &Request) -> Progress<String> {
        let present = self.credentials(target, Need::Remembered)?;
        let mut others: Vec<_> = (present.iter().filter(|c| target.made_elsewhere(c)))
            .map(|c| OtherCredential {
                name: c.name.clone(),
                issuer: c.issuer.clone(),
                subject: c.subject.clone(),
            })
            .collect();
        others.sort_by(|a, b| a.name.cmp(&b.name));
        let summary = match others.len() {
            0 => String::new(),
            n => format!(", and holds {n} for other issuers (see status.otherCredentials)"),
        };
        self.status.other_credentials = others;

        // Removals come first, since they may make room.
        let pruned = self.distrust(target, |account| request.accounts.contains(account));
        let mut room = MAX_CREDENTIALS.saturating_sub(present.len());
        if pruned.as_ref().is_err_and(Obstacle::is_step) {
            return pruned.map(|()| summary);
        }
        let trusted = all(request
            .accounts
            .iter()
            .map(|a| self.trust(target, a, &present, &mut room)));
        all([trusted, pruned])?;
        Ok(format!(
            "the identity trusts {} account(s){summary}",
            request.accounts.len()
        ))
    }

    fn trust(
        &mut self,
        target: &Holding,
        account: &Account,
        present: &[&Credential],
        room: &mut usize,
    ) -> Progress {
        let (profile, subject) = (target.profile, account.subject());
        let wanted = Credential {
            name: target.owner().credential_name(&profile.issuer, &subject),
            issuer: profile.issuer.clone(),
            subject,
            audiences: vec![profile.spec.audience.clone()],
        };
        let was_trusted = self
            .record_before(target)
            .is_some_and(|r| r.accounts.contains(&account.to_string()));
        insert(&mut self.record_mut(target).accounts, account.to_string());

        // Azure allows one credential for an issuer and subject, whatever its name.
        let equivalent = present
            .iter()
            .find(|c| (&c.issuer, &c.subject) == (&wanted.issuer, &wanted.subject));
        let edited = present.iter().any(|found| found.name == wanted.name);
        if edited && equivalent.is_some_and(|found| found.name != wanted.name) {
            // It cannot be repaired beside the other, and must not go on trusting a stranger.
            self.delete_credential(target, &wanted.name)?;
        }
        if equivalent.is_some_and(|found| found.audiences == wanted.audiences) {
            return Ok(());
        }
        self.identity(target, Need::Fresh)?;
        self.credentials(target, Need::Fresh)?;

        if let Some(found) = equivalent.filter(|found| found.name != wanted.name) {
            let message = format!(
                "credential {} already trusts {account}, but for audience {}; correct or delete it",
                found.name,
                found.audiences.join(", ")
            );
            return Err(Obstacle::stalled(reason::CREDENTIAL_CONFLICT, message).in_azure());
        }
        if !edited {
            *room = room
                .checked_sub(1)
                .ok_or_else(|| no_room(target, account))?;
        }
        let notice = if was_trusted
            && self.held_before(kind::FEDERATION_READY)
            && self.is_same_principal(target)
        {
            let found = if edited { "changed" } else { "deleted" };
            Notice::repair(
                "credential",
                format!("the credential for {account} was {found} in Azure"),
            )
        } else {
            Notice::new(
                "CredentialCreated",
                format!("identity {} now trusts {account}", target.id.name()),
            )
        };
        self.record_mut(target).complete_since = None;
        self.write(
            profile,
            Call::PutCredential {
                identity: target.id.clone(),
                credential: wanted,
            },
            Some(notice),
        )
    }

    /// Whether the identity is still the one that it was when the pass began.
    pub fn is_same_principal(&self, holding: &Holding) -> bool {
        self.record_before(holding).map(|r| &r.principal_id)
            == self.record(holding).map(|r| &r.principal_id)
    }

    /// Removes this cluster's trust in every account that is not to be kept.
    pub fn distrust(&mut self, holding: &Holding, keep: impl Fn(&Account) -> bool) -> Progress {
        let issuer = &holding.profile.issuer;
        let name_for =
            |account: &Account| holding.owner().credential_name(issuer, &account.subject());
        let present = self.credentials(holding, Need::Remembered)?;
        let (kept, mut dropped): (Vec<_>, Vec<_>) =
            self.recorded_accounts(holding).into_iter().partition(&keep);

        let mut results = Vec::new();
        for credential in present.iter().filter(|c| holding.surely_made(c)) {
            match Account::from_subject(&credential.subject)
                .filter(|a| name_for(a) == credential.name)
            {
                Some(account) if keep(&account) => {}
                Some(account) => insert(&mut dropped, account),
                // Edited, so that only its name is left to go by.
                None if kept
                    .iter()
                    .chain(&dropped)
                    .any(|a| name_for(a) == credential.name) => {}
                None => results.push(self.delete_credential(holding, &credential.name)),
            }
        }
        for account in dropped {
            let result = self.drop_account(holding, &account, &name_for(&account), &present);
            if result.is_ok() {
                self.amend_record(holding, |record| {
                    record.accounts.retain(|a| *a != account.to_string())
                });
            }
            results.push(result);
        }
        all(results)
    }

    fn drop_account(
        &mut self,
        holding: &Holding,
        account: &Account,
        own_name: &str,
        present: &[&Credential],
    ) -> Progress {
        let (profile, subject) = (holding.profile, account.subject());
        let own = present.iter().find(|c| c.name == own_name);
        let trusting = present
            .iter()
            .find(|c| c.issuer == profile.issuer && c.subject == subject);
        // One that somebody has edited is of no use to another binding.
        let is_spoilt = own.is_some() && own != trusting;
        if !is_spoilt && self.another_binding_trusts(holding, account)? {
            return Ok(());
        }
        if own.is_some() {
            return self.delete_credential(holding, own_name);
        }
        match trusting {
            Some(shared) if self.is_left_behind(holding, shared)? => {
                self.delete_credential(holding, &shared.name)
            }
            Some(_) => Ok(()),
            None if self
                .known
                .credentials
                .current(&(holding.id.clone(), own_name.into()))
                .is_some() =>
            {
                Ok(())
            }
            // The listing may lag behind a write from before a crash.
            None => {
                let delete = Call::DeleteCredential {
                    identity: holding.id.clone(),
                    name: own_name.into(),
                };
                unless_refused(self.write(profile, delete, None))
            }
        }
    }

    /// Whether a binding of this cluster made the credential, and no longer wants it. Policy has
    /// no say, or sharing a credential would be a way to keep it in spite of `Revoke`.
    fn is_left_behind(&mut self, holding: &Holding, credential: &Credential) -> Progress<bool> {
        let profile = holding.profile;
        // Its maker may have lost the status that would show that it does.
        let wants_it = |other: &WorkloadIdentityBinding| {
            let owner = profile.owner(other.namespace(), other.name());
            let trusts = |request: Request| {
                request.identity == holding.id
                    && (request.accounts.iter()).any(|a| a.subject() == credential.subject)
            };
            owner.made_credential(&credential.name)
                && Request::new(other, profile).is_ok_and(trusts)
        };
        let bindings = self.live_bindings(cluster::Call::ListBindings)?;
        Ok(
            marks::cluster_made_credential(&profile.spec.cluster_name, &credential.name)
                && !bindings.into_iter().any(wants_it),
        )
    }

    pub fn another_binding_trusts(
        &mut self,
        holding: &Holding,
        account: &Account,
    ) -> Progress<bool> {
        let (id, account) = (holding.id.scope().as_str(), account.to_string());
        let others = self.live_bindings(cluster::Call::ListBindings)?;
        let mut records = others
            .into_iter()
            .filter(|b| !self.is_self(b))
            .flat_map(|b| b.inventory());
        Ok(records
            .any(|record| record.id.eq_ignore_ascii_case(id) && record.accounts.contains(&account)))
    }

    /// Removes the credentials that this binding made in clusters that are gone.
    pub fn distrust_retired_issuers(&mut self, holding: &Holding) -> Progress {
        let is_retired = |c: &Credential| {
            holding.made_elsewhere(c)
                && holding
                    .profile
                    .retired_issuers()
                    .any(|issuer| issuer == c.issuer)
        };
        let retired = self
            .credentials(holding, Need::Remembered)?
            .into_iter()
            .filter(|c| is_retired(c));
        all(retired.map(|credential| self.delete_credential(holding, &credential.name)))
    }

    /// The name is the mark of ownership and cannot change, so no fresh read is needed.
    fn delete_credential(&mut self, holding: &Holding, name: &str) -> Progress {
        let key = (holding.id.clone(), name.to_owned());
        let subject = self
            .known
            .credentials
            .last(&key)
            .map_or(name, |c| &c.subject);
        let message = format!("identity {} no longer trusts {subject}", holding.id.name());
        let delete = Call::DeleteCredential {
            identity: key.0,
            name: key.1,
        };
        self.write(
            holding.profile,
            delete,
            Some(Notice::new("CredentialDeleted", message)),
        )
    }
}

fn no_room(target: &Holding, account: &Account) -> Obstacle {
    let message = format!(
        "identity {} has Azure's limit of {MAX_CREDENTIALS} federated credentials, so it cannot \
         trust {account}; delete one, list dead clusters in the profile's retiredIssuers, or use \
         another identity",
        target.id.name()
    );
    Obstacle::stalled(reason::CREDENTIAL_LIMIT, message).in_azure()
}
