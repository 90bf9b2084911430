//! Removes what bears the marks of quarantined bindings: grants first, since only that stops a
//! token that has been issued, and then credentials. A failure holds nothing else back.

use std::{
    collections::BTreeSet,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use futures::future::{join, join_all};
use jiff::Timestamp;

use super::{
    audit::{Audit, Examined},
    executor::Executor,
    hold::Hold,
    leads::{self, Lead, Leads, report_gaps},
    marks::{Holder, Marks},
    remaining::{Remaining, Removal},
    round::Round,
};
use crate::{
    arm::{AssignmentId, IdentityId, PrincipalId, Scope},
    azure::{Credential, Failure, FailureKind, Identity, Response, Write},
    azure_profile::Profile,
    discover::{self, ledger_of, require_ended},
    grants::{GrantId, GrantKey, Held, Kind, LedgerGrant, Maker, Place, Release, release},
    marks::Claims,
    observed::after,
};

/// One round under one profile.
pub async fn cut(round: &Round, profile: &Profile, azure: &impl Executor) {
    let marks = Marks { round, profile };
    let known = leads::known(marks);
    let scopes = &leads::scopes(marks, &known);
    let searched = async {
        let found = leads::search(marks, azure, scopes, &known).await;
        follow(marks, azure, scopes, &found).await
    };
    let (known, found) = join(follow(marks, azure, scopes, &known), searched).await;
    let examined = Vec::from_iter(known.into_iter().chain(found));
    Audit { marks, azure }.run(&examined, scopes).await;
}

/// Gives the identities that are, or were, the bindings'.
async fn follow(
    marks: Marks<'_>,
    azure: &impl Executor,
    scopes: &BTreeSet<Scope>,
    leads: &Leads,
) -> Vec<Examined> {
    let mut cuts = Vec::new();
    for (id, lead) in leads {
        let id = id.as_ref();
        cuts.push(
            Cutter {
                marks,
                azure,
                scopes,
                id,
                lead,
            }
            .run(),
        );
    }
    join_all(cuts).await.into_iter().flatten().collect()
}

/// Follows one lead.
struct Cutter<'a, E> {
    marks: Marks<'a>,
    azure: &'a E,
    scopes: &'a BTreeSet<Scope>,
    id: Option<&'a IdentityId>,
    lead: &'a Lead,
}

impl<E: Executor> Cutter<'_, E> {
    async fn run(self) -> Option<Examined> {
        let known = self.release_roles(&self.lead.role_assignments);
        let (mut claimants, found) = join(known, self.release_unknown()).await;
        let (identity, roles) = found?;
        let principal = identity.principal_id;
        claimants.extend(roles.iter().flat_map(|held| self.marks.claimants(held)));

        let mut examined = Examined {
            places: self.lead.places.clone(),
            identity,
            roles,
            credentials: Vec::new(),
        };
        let has_cut = self.delete_credentials(&mut examined, &claimants).await;

        let owner = self.marks.owner_of(&examined.identity);
        let is_held = (self.marks.round.own_holds()).any(|hold| hold.principal == principal);
        // With nothing left to remove, tokens may have been issued all the same.
        if owner.is_some() && !is_held {
            self.azure.hold(self.hold(principal, owner.clone())).await;
        }
        let has_claims = (examined.roles.iter()).any(|held| !self.marks.claimants(held).is_empty());
        (has_cut || has_claims || is_held || owner.is_some()).then_some(examined)
    }

    /// Removes the grants that only Azure knows of. Gives the identity and its role assignments.
    async fn release_unknown(&self) -> Option<(Identity, Vec<Held>)> {
        let (id, lead) = (self.id?, self.lead);
        let unread = |failure| self.azure.remains(Remaining::unsearched(id, &failure));
        let read = discover::read_identity(self.azure, id).await;
        let identity = read.map_err(unread).ok()??;

        let roles = async {
            let mut places = Vec::from_iter(self.scopes.iter().cloned().map(Place::ArmRole));
            places.extend(
                lead.places
                    .iter()
                    .filter(|p| matches!(p, Place::ArmRole(_)))
                    .cloned(),
            );
            let listed = discover::grants_of(self.azure, identity.principal_id, &places).await;
            report_gaps(self.azure, listed.gaps);
            let mut unknown = BTreeSet::new();
            for held in &listed.items {
                if let GrantId::ArmRole(id) = held.id()
                    && !self.marks.claimants(held).is_empty()
                    && !lead.role_assignments.contains(&id)
                {
                    unknown.insert(id);
                }
            }
            self.release_roles(&unknown).await;
            listed.items
        };
        let ((), roles) = join(self.release_ledger(&identity), roles).await;
        Some((identity, roles))
    }

    /// Gives the quarantined bindings that claimed any of them.
    async fn release_roles(&self, ids: &BTreeSet<AssignmentId>) -> BTreeSet<String> {
        let mut releases = Vec::new();
        for id in ids {
            releases.push(self.release_role(id));
        }
        join_all(releases).await.into_iter().flatten().collect()
    }

    async fn release_role(&self, id: &AssignmentId) -> BTreeSet<String> {
        let held = match discover::read_grant(self.azure, &GrantId::ArmRole(id.clone())).await {
            Ok(Some(held)) => held,
            Ok(None) => return BTreeSet::new(),
            Err(failure) => {
                self.azure.remains(Remaining::unsearched(id, &failure));
                return BTreeSet::new();
            }
        };
        let write = match release(&held, |claim| self.marks.is_cut(claim)) {
            Some(Release::Delete) => Write::DeleteGrant(held.id()),
            Some(Release::Keep(shared)) => Write::PutGrant(shared),
            None => return BTreeSet::new(),
        };
        let claimants = self.marks.claimants(&held);
        let mut hold = self.hold(held.principal(), claimants.clone());
        hold.role_assignments.insert(id.clone());
        self.azure.hold(hold).await;
        let removal = Removal::of_grant(&held, self.marks.profile);
        let is_deletion = write.is_deletion();
        match self.azure.write(write).await {
            Ok(_) if is_deletion => self.azure.removed(removal.access),
            Ok(_) => {}
            Err(failure) => self.azure.remains(removal.failed(&failure)),
        }
        claimants
    }

    async fn release_ledger(&self, identity: &Identity) {
        let (ledger, owner) = (ledger_of(identity), self.marks.owner_of(identity));
        let is_cut = |claims: &Claims| claims.iter().any(|claim| self.marks.is_cut(claim));
        let entered = ledger.iter().filter(|(_, claims)| is_cut(claims));
        let entered = Vec::from_iter(entered.map(|(key, _)| key.clone()));
        // The tags may have been stripped. As in a pass, a confirmed grant in status then counts,
        // on an identity that azbind created.
        let is_own = leads::has_derived_name(self.marks, identity);
        let mut unentered = self.lead.grants.clone();
        unentered
            .retain(|key, is_confirmed| is_own && *is_confirmed && ledger.claims(key).is_empty());
        if entered.is_empty() && unentered.is_empty() {
            return;
        }
        let mut hold = self.hold(identity.principal_id, owner);
        hold.grants.extend(entered.iter().cloned());
        self.azure.hold(hold).await;

        let is_reported = AtomicBool::new(false);
        let write = |write| self.write_for_ledger(write, &is_reported);
        let mut removals = Vec::new();
        for key in unentered.into_keys() {
            removals.push(write(Write::DeleteGrant(
                GrantKey::Ledger(key).id(identity.principal_id),
            )));
        }
        let released =
            discover::release_ledger(self.azure, write, &identity.id, |_, c| self.marks.is_cut(c));
        if let (Err(failure), _) = join(released, join_all(removals)).await
            && !is_reported.load(Relaxed)
        {
            self.azure
                .remains(Removal::of_identity(identity).failed(&failure));
        }
    }

    async fn write_for_ledger(
        &self,
        write: Write,
        is_reported: &AtomicBool,
    ) -> Result<Response, Failure> {
        let Some(GrantId::Ledger(id)) = write.deleted_grant() else {
            return self.azure.write(write).await;
        };
        let is_operation = id.key.place().kind() == Kind::CosmosRole;
        let mut held = LedgerGrant::new(id.principal, id.key);
        if let Write::DeleteAdoptedCosmosRole { name, .. } = write {
            held.maker = Maker::SomebodyElse(name);
        }
        let removal = Removal::of_grant(&Held::Ledger(held), self.marks.profile);
        let result = match self.azure.write(write).await {
            // Its entry must stay, or a grant that was made a moment ago would be nobody's.
            Ok(Response::Absent { may_lag: true }) if self.marks.round.may_lag => Err(
                Failure::new(FailureKind::NotYet, "Azure may not show it yet"),
            ),
            // That is how an operation ends.
            Ok(Response::Absent { may_lag: false }) if is_operation => Ok(()),
            Ok(absent @ Response::Absent { .. }) => return Ok(absent),
            written => written.and_then(require_ended),
        };
        match &result {
            Ok(()) => self.azure.removed(removal.access),
            Err(failure) => {
                is_reported.store(true, Relaxed);
                self.azure.remains(removal.failed(failure));
            }
        }
        result.map(|()| Response::Done)
    }

    /// Leaves the others in `examined`, and says whether there were any to delete.
    async fn delete_credentials(
        &self,
        examined: &mut Examined,
        claimants: &BTreeSet<String>,
    ) -> bool {
        let identity = &examined.identity;
        let credentials = match discover::credentials(self.azure, &identity.id).await {
            Ok(credentials) => credentials,
            Err(gap) => {
                (self.azure).remains(Remaining::unsearched(&gap.listing, &gap.failure));
                return false;
            }
        };
        let mut has_cut = false;
        // Azure refuses two writes to the credentials of one identity at a time.
        for credential in credentials {
            match (self.marks).holder_of_credential(&credential, identity, claimants) {
                Holder::Quarantined(binding) => {
                    has_cut = true;
                    self.delete_credential(identity, &credential, binding).await;
                }
                other => examined.credentials.push((credential, other)),
            }
        }
        has_cut
    }

    async fn delete_credential(&self, on: &Identity, credential: &Credential, of: Option<String>) {
        let hold = || self.hold(on.principal_id, of.clone());
        self.azure.hold(hold()).await;
        let removal = Removal::of_credential(on, credential);
        let write = Write::DeleteCredential {
            identity: on.id.clone(),
            name: credential.name.clone(),
        };
        match self.azure.write(write).await {
            Ok(_) => self.azure.removed(removal.access),
            Err(failure) => self.azure.remains(removal.failed(&failure)),
        }
        // Tokens were issued for as long as the deletion had to wait.
        self.azure.hold(hold()).await;
    }

    /// One that begins now.
    fn hold(&self, principal: PrincipalId, bindings: impl IntoIterator<Item = String>) -> Hold {
        let Marks { round, profile } = self.marks;
        let until = after(self.azure.now(), round.hold_for);
        let sharers = round.sharers(principal).into_iter();
        Hold {
            quarantine: round.quarantine.name().into(),
            namespace: round.namespace().into(),
            principal,
            until: Timestamp::from_second(until.as_second() + 1).unwrap_or(until),
            bindings: bindings.into_iter().collect(),
            spared: (sharers.map(|b| format!("{}/{}", b.namespace(), b.name()))).collect(),
            profile: profile.name.clone(),
            identity: self.id.cloned(),
            // The binding forgets these once there is a hold.
            grants: self.lead.grants.keys().cloned().collect(),
            role_assignments: self.lead.role_assignments.clone(),
        }
    }
}
