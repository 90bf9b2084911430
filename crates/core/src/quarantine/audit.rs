//! Lists what the identities still hold once azbind has removed its own.

use std::collections::BTreeSet;

use futures::future::join_all;

use super::{
    executor::Executor,
    leads::report_gaps,
    marks::{Holder, Marks},
    remaining::{Remaining, Removal},
};
use crate::{
    arm::Scope,
    azure::{Credential, Failure, FailureKind, Identity},
    discover::{self, ledger_of},
    grants::{Held, Kind, LedgerGrant, LedgerKey, Place},
};

/// An identity of a quarantined binding, as the round found it.
pub(super) struct Examined {
    pub identity: Identity,
    pub roles: Vec<Held>,
    /// Those that are not the quarantined bindings'.
    pub credentials: Vec<(Credential, Holder)>,
    /// Where it is known to have had grants.
    pub places: BTreeSet<Place>,
}

pub(super) struct Audit<'a, E> {
    pub marks: Marks<'a>,
    pub azure: &'a E,
}

impl<E: Executor> Audit<'_, E> {
    pub async fn run(&self, examined: &[Examined], scopes: &BTreeSet<Scope>) {
        self.report_issued_tokens();
        if examined.is_empty() {
            return;
        }
        let subscriptions = scopes.iter().filter_map(Scope::subscription);
        let subscriptions = BTreeSet::from_iter(subscriptions.map(Scope::of_subscription));
        let mut in_resources = Vec::new();
        for kind in [Kind::VaultPolicy, Kind::CosmosRole] {
            let found = discover::resource_grants(self.azure, kind, &subscriptions).await;
            report_gaps(self.azure, found.gaps);
            in_resources.extend(found.items);
        }
        let mut audits = Vec::new();
        for one in examined {
            audits.push(self.identity(one, &in_resources));
        }
        join_all(audits).await;
    }

    async fn identity(&self, examined: &Examined, in_resources: &[Held]) {
        let Marks { round, profile } = self.marks;
        let (identity, principal) = (&examined.identity, examined.identity.principal_id);
        for (credential, holder) in &examined.credentials {
            self.report(Removal::of_credential(identity, credential), holder);
        }
        for sharer in round.sharers(principal) {
            let owner = profile.owner(sharer.namespace(), sharer.name());
            self.report(Removal::of_identity(identity), &Holder::OtherBinding(owner));
        }

        let mut places = examined.places.clone();
        places.extend(ledger_of(identity).iter().map(|(key, _)| key.place()));
        places.retain(|place| matches!(place, Place::CosmosRole(_) | Place::VaultPolicy(_)));
        if profile.graph.is_some() {
            places.extend([Place::Group, Place::AppRole]);
        }
        let mut found = discover::grants_of(self.azure, principal, &Vec::from_iter(places)).await;
        report_gaps(self.azure, found.gaps);
        for held in in_resources {
            if held.principal() == principal && !found.items.contains(held) {
                found.items.push(held.clone());
            }
        }
        let mut checks = Vec::new();
        for held in examined.roles.iter().chain(&found.items) {
            checks.push(self.grant(identity, held));
        }
        join_all(checks).await;
    }

    async fn grant(&self, identity: &Identity, listed: &Held) {
        let holder = |held: &Held| match held.as_ledger() {
            Some(held) => (self.marks).holder_of_grant(&ledger_of(identity).claims(&held.id.key)),
            None => self.marks.holder_of_grant(held.claims()),
        };
        let is_ignored = listed.as_ledger().is_some_and(|held| held.is_ignored);
        if is_ignored || matches!(holder(listed), Holder::Quarantined(_)) {
            return;
        }
        // A listing can be minutes old. If this read fails, the listing stands.
        let read = discover::read_grant(self.azure, &listed.id()).await;
        let Some(held) = read.unwrap_or_else(|_| Some(listed.clone())) else {
            return;
        };
        let removal = Removal::of_grant(&held, self.marks.profile);
        match (holder(&held), held.as_ledger()) {
            (Holder::Nobody, Some(held)) if self.may_be_lagging(held) => {
                let lag = Failure::new(FailureKind::NotYet, "Azure still shows it");
                self.azure.remains(removal.failed(&lag));
            }
            (holder, _) => self.report(removal, &holder),
        }
    }

    fn may_be_lagging(&self, held: &LedgerGrant) -> bool {
        let round = self.marks.round;
        let mut holds = round.own_holds();
        round.may_lag
            && holds.any(|hold| {
                hold.principal == held.id.principal && hold.grants.contains(&held.id.key)
            })
    }

    fn report(&self, removal: Removal, holder: &Holder) {
        if let Some(remaining) = removal.kept_by(holder) {
            self.azure.remains(remaining);
        }
    }

    fn report_issued_tokens(&self) {
        let is_in_token = |key: &&LedgerKey| key.place().kind().names().is_in_token;
        let holds = self.marks.round.own_holds();
        for hold in holds.filter(|hold| hold.until > self.azure.now()) {
            for key in hold.grants.iter().filter(is_in_token) {
                let held = Held::Ledger(LedgerGrant::new(hold.principal, key.clone()));
                let removal = Removal::of_grant(&held, self.marks.profile);
                self.azure
                    .remains(Remaining::in_token(removal.access, hold.until));
            }
        }
    }
}
