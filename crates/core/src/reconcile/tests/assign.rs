use super::{
    fixture::Fixture,
    table::{given, row},
};
use crate::azure::FailureKind;

const CONFLICT: &str = "Stalled: RoleConflict";
const TWO: &[&str] = &["Reader at dns", "Contributor at data"];

#[test]
fn the_identity_gets_the_roles_in_the_spec() {
    given(Fixture::settled).check([
        row("a new role is assigned", |f| f.want(TWO))
            .writes(&["assign Contributor at data to blue"]),
        row("a new condition is written in place", |f| {
            f.want(&["Reader at dns if a"])
        })
        .writes(&["assign Reader at dns to blue if a"]),
        row("another spelling is the same role", |f| {
            f.want(&["reader at DNS"])
        }),
        row("another layout is the same condition", |f| {
            f.want(&["Reader at dns if a AND b"])
                .settle()
                .want(&["Reader at dns if a\n  AND b"])
        }),
        row("so is another spelling of a keyword", |f| {
            f.want(&["Reader at dns if a AND b"])
                .settle()
                .want(&["Reader at dns if a && b"])
        }),
        row("a role that is listed twice counts once", |f| {
            f.want(&[
                "Reader at dns",
                "acdd72a7-3385-48ef-bd42-f606fba81ae7 at dns",
            ])
        })
        .says("1 role(s) assigned"),
        row("but not with two conditions", |f| {
            f.want(&["Reader at dns", "Reader at dns if a"])
        })
        .ends(CONFLICT)
        .says("is listed twice"),
        row("a role that does not exist holds up no other", |f| {
            f.want(&["Reader at dns", "Raeder at dns", "Contributor at data"])
        })
        .writes(&["assign Contributor at data to blue"])
        .ends("Stalled: RoleNotFound"),
        row("a scope that does not exist is waited for", |f| {
            f.want(TWO).fail("assign", FailureKind::ScopeMissing)
        })
        .writes(&["assign Contributor at data to blue: ScopeMissing"])
        .ends("Reconciling: ScopeNotFound"),
    ]);
}

#[test]
fn drift_is_repaired() {
    given(Fixture::settled).check([
        row("a deleted assignment comes back", |f| {
            f.in_azure(|azure| azure.grants.clear())
        })
        .writes(&["assign Reader at dns to blue (repair)"]),
        row("an added condition goes", |f| {
            f.in_azure(|azure| azure.assignment().condition = Some("a".into()))
        })
        .writes(&["assign Reader at dns to blue (repair)"]),
        row("a wiped claim comes back", |f| {
            f.in_azure(|azure| azure.assignment().claims = Default::default())
        })
        .writes(&["assign Reader at dns to blue (repair)"]),
    ]);
}

#[test]
fn somebody_elses_assignment_is_never_changed() {
    given(Fixture::settled).check([
        row("an equal one serves", |f| {
            f.want(TWO)
                .in_azure(|azure| azure.assign("blue", "Contributor at data"))
        })
        .says("Contributor is External"),
        row("one with another condition is a conflict", |f| {
            f.want(TWO)
                .in_azure(|azure| azure.assign("blue", "Contributor at data if a"))
        })
        .ends(CONFLICT)
        .says("already assigned by somebody else"),
        row("azbind makes its own once theirs is gone", |f| {
            f.want(TWO)
                .in_azure(|azure| azure.assign("blue", "Contributor at data"))
                .settle()
                .in_azure(|azure| _ = azure.grants.pop())
        })
        .writes(&["assign Contributor at data to blue"]),
    ]);
}

#[test]
fn bindings_that_share_an_identity_share_its_assignments() {
    fn second_binding() -> Fixture {
        let mut fixture = Fixture::applied();
        fixture
            .in_azure(|azure| azure.add_identity("legacy"))
            .borrow("legacy")
            .settle();
        fixture.switch_to("job").borrow("legacy").settle();
        fixture
    }
    given(second_binding).check([
        row("the second one adds its claim", |f| {
            f.want(&["Reader at dns"])
        })
        .writes(&["assign Reader at dns to legacy for app and job"])
        .says("also held by prod/shop/app"),
        row("it cannot change the first one's condition", |f| {
            f.want(&["Reader at dns if a"])
        })
        .ends(CONFLICT)
        .says("is also held by prod/shop/app"),
    ]);
}

#[test]
fn a_shared_condition_changes_when_all_holders_agree() {
    given(Fixture::sharing).check([
        row("one alone cannot change it", |f| {
            f.want(&["Reader at dns if a"])
        })
        .ends(CONFLICT),
        row("nor can two that differ", |f| {
            f.want(&["Reader at dns if a"])
                .switch_to("app")
                .want(&["Reader at dns if b"])
        })
        .ends(CONFLICT),
        row("two that agree can", |f| {
            f.want(&["Reader at dns if a"])
                .switch_to("app")
                .want(&["Reader at dns if a"])
        })
        .writes(&["assign Reader at dns to legacy if a for app and job"]),
        row("and the second then finds it in place", |f| {
            f.want(&["Reader at dns if a"])
                .switch_to("app")
                .want(&["Reader at dns if a"])
                .settle()
                .switch_to("job")
        }),
    ]);
}

#[test]
fn a_role_that_azure_renames_keeps_working() {
    fn renamed() -> Fixture {
        let mut fixture = Fixture::settled();
        fixture.in_azure(|azure| azure.rename_role("Reader", "Viewer"));
        fixture
    }
    given(renamed).check([
        row("it stays ready, with a warning", |f| f).says("Azure has no role named \"Reader\""),
        row("also after a restart", |f| f.settle().restart_operator()),
        row("also under Revoke", |f| {
            f.edit_profile("onPolicyViolation: Revoke")
        }),
        row("the old name grants nothing new", |f| {
            f.want(&["Reader at dns", "Reader at data"])
        })
        .ends("Stalled: RoleNotFound"),
        row("it can still be dropped", |f| f.settle().want(&[]))
            .writes(&["revoke Reader at dns from blue"]),
    ]);
}
