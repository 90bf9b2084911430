//! What an identity holds that no binding asks for.

use azbind_api::{conditions::kind, v1alpha1::BindingStatus};

use super::{fixture::Fixture, ledger::secrets};
use crate::reconcile::{Step, Write, new_unmanaged_grants};

impl Fixture {
    fn status(&self) -> BindingStatus {
        self.binding().status.clone().unwrap()
    }

    /// After a drift check, which must write nothing to Azure and leave the binding ready.
    fn unmanaged(&mut self) -> Vec<String> {
        self.log.clear();
        let steps = (self.check_drift().log.iter()).flat_map(|pass| pass.rounds.iter().flatten());
        for logged in steps {
            let is_write = matches!(logged.step, Step::Write(Write::Azure { .. }, _));
            assert!(!is_write, "{}", logged.text);
        }
        assert!(self.binding().holds(kind::READY));
        let listed = self.status().unmanaged_grants.into_iter().map(|grant| {
            let role = grant.role.unwrap_or_default();
            self.abbreviate(&format!("{} {role} {}", grant.kind, grant.target))
        });
        listed.collect()
    }

    fn give_roles(&mut self, groups: std::ops::Range<usize>) -> &mut Self {
        self.in_azure(|azure| {
            groups.for_each(|n| azure.assign("blue", &format!("Owner at g{n:02}")))
        })
    }
}

#[test]
fn a_role_from_the_portal_is_listed_until_it_is_asked_for_or_removed() {
    let mut fixture = Fixture::settled();
    assert_eq!(fixture.unmanaged(), [""; 0]);
    fixture.in_azure(|azure| {
        azure.assign("blue", "Reader at data");
        azure.assign("blue", "Owner at dns");
    });
    assert_eq!(
        fixture.unmanaged(),
        ["ArmRole Reader data", "ArmRole Owner dns"]
    );
    fixture.want(&["Reader at dns", "Reader at data"]).settle();
    assert_eq!(fixture.unmanaged(), ["ArmRole Owner dns"]);
    fixture.in_azure(|azure| _ = azure.grants.pop());
    assert_eq!(fixture.unmanaged(), [""; 0]);
}

#[test]
fn a_credential_that_trusts_somebody_else_is_listed() {
    let mut fixture = Fixture::settled();
    fixture.in_azure(|azure| azure.add_credential("blue", "ci").issuer = "https://ci/".into());
    let listed = "FederatedCredential  system:serviceaccount:shop:ci of https://ci/";
    assert_eq!(fixture.unmanaged(), [listed]);
}

#[test]
fn a_vault_that_the_spec_names_shows_its_other_permissions() {
    let mut fixture = Fixture::settled();
    fixture.allow_every_kind().want_secrets("get").settle();
    fixture.in_azure(|azure| azure.give("blue", secrets("purge")));
    assert_eq!(
        fixture.unmanaged(),
        ["KeyVaultPolicy secrets/purge data/secrets"]
    );
}

#[test]
fn what_another_binding_or_cluster_asks_for_is_managed() {
    let mut fixture = Fixture::sharing();
    fixture.want(&[]).settle();
    assert_eq!(fixture.unmanaged(), [""; 0]);

    let mut fixture = Fixture::settled();
    fixture.also_in_standby().want(&[]).settle();
    assert_eq!(fixture.unmanaged(), [""; 0]);
}

#[test]
fn only_a_new_one_is_news_even_beyond_the_fifty_that_are_listed() {
    let mut fixture = Fixture::settled();
    let mut news = |change: fn(&mut Fixture) -> &mut Fixture| {
        let before = fixture.status();
        let after = change(&mut fixture).settle().status();
        let news = new_unmanaged_grants(&before, &after).map(|text| fixture.abbreviate(&text));
        (
            after.unmanaged_grants.len(),
            after.more_unmanaged_grants,
            news,
        )
    };
    let text = |what: &str| {
        Some(format!(
            "the identity has {what}, which no binding asks for; see `azbind access`"
        ))
    };
    assert_eq!(
        news(|f| f.give_roles(0..1)),
        (1, None, text("ArmRole Owner at g00"))
    );
    assert_eq!(news(Fixture::restart_operator), (1, None, None));
    let many = text("ArmRole Owner at g01 and 50 more");
    assert_eq!(news(|f| f.give_roles(1..52)), (50, Some(2), many));
    assert_eq!(
        news(|f| f.give_roles(52..53)),
        (50, Some(3), text("1 more grant(s)"))
    );
    assert_eq!(
        news(|f| f.in_azure(|azure| _ = azure.grants.remove(1))),
        (50, Some(2), None)
    );
}
