use super::{
    fixture::Fixture,
    table::{given, row},
};

const READER: &str = "parameters: [{name: group, allowed: [$(LABEL:team), data]}],
    roleAssignments: [{role: Reader, scope: resourceGroups/$(group)}]";
const BROKEN: &str = "roleAssignments: [{role: Reader, scope: resourceGroups/$(typo)}]";
const ACCESS: &str = "access: [{template: reader, with: {group: dns}}]";
const DENIED: &str = "Stalled: PolicyDenied";
const MISSING: &str = "Stalled: TemplateNotFound";

/// Reader at `dns` comes from a template, and policy allows Contributor at `data` besides.
fn templated() -> Fixture {
    let mut fixture = Fixture::applied();
    let policy =
        "templates: [reader], grants: [{roles: [Contributor], scopes: [resourceGroups/data]}]";
    (fixture.label("team: dns").set_template("reader", READER))
        .edit_policy(policy)
        .edit_profile("onPolicyViolation: Revoke")
        .want(&[])
        .edit(ACCESS)
        .settle();
    fixture
}

#[test]
fn an_edit_of_a_template_or_a_value_reaches_azure() {
    given(templated).check([
        row("at rest", |f| f.check_drift()),
        row("another value", |f| {
            f.edit("access: [{template: reader, with: {group: data}}]")
        })
        .writes(&[
            "revoke Reader at dns from blue",
            "assign Reader at data to blue",
        ]),
        row("another role", |f| {
            f.set_template("reader", &READER.replace("Reader", "Owner"))
        })
        .writes(&[
            "revoke Reader at dns from blue",
            "assign Owner at dns to blue",
        ]),
        row("it leaves the spec", |f| f.edit("access: []"))
            .writes(&["revoke Reader at dns from blue"]),
        row("its role is written out", |f| {
            f.edit("access: []").want(&["Reader at dns"])
        }),
        row("a role beyond it is denied", |f| f.want(&["Owner at dns"]))
            .ends(DENIED)
            .says("Nearest allowed: role Reader at $(group), by template reader"),
    ]);
}

#[test]
fn a_missing_or_broken_template_takes_nothing_away() {
    given(templated).check([
        row("deleted", |f| f.delete_template("reader"))
            .ends(MISSING)
            .says("stays as it was until its template can be expanded"),
        row("broken", |f| f.set_template("reader", BROKEN))
            .ends("Stalled: TemplateInvalid")
            .says("no variable $(typo)"),
        row("deleted while status is lost", |f| {
            f.delete_template("reader").lose_status()
        })
        .ends(MISSING),
        row("back again", |f| {
            f.delete_template("reader")
                .settle()
                .set_template("reader", READER)
        }),
        row("misspelt", |f| {
            f.edit("access: [{template: raeder, with: {group: dns}}]")
        })
        .ends(MISSING)
        .says("the nearest that is allowed is reader"),
        row("a misspelt value", |f| {
            f.edit("access: [{template: reader, with: {group: dsn}}]")
        })
        .ends(DENIED)
        .says("the template allows dns or data"),
        row("deleted under a role that is written out", |f| {
            f.edit("access: []")
                .want(&["Reader at dns"])
                .settle()
                .delete_template("reader")
        })
        .ends(DENIED),
        row("not there yet, as it takes over a role", |f| {
            f.want(&["Contributor at data"])
                .settle()
                .want(&[])
                .edit("access: [{template: next}]")
        })
        .ends(MISSING),
    ]);
}

#[test]
fn policy_still_can() {
    const REVOKED: &[&str] = &["5m: revoke Reader at dns from blue"];
    given(templated).check([
        row("it drops the template", |f| f.edit_policy("templates: []"))
            .writes(REVOKED)
            .ends(DENIED),
        row("it drops the missing template", |f| {
            f.delete_template("reader")
                .settle()
                .edit_policy("templates: []")
        })
        .writes(REVOKED)
        .ends(MISSING),
        row("the label changes", |f| f.label("team: web"))
            .writes(REVOKED)
            .ends(DENIED),
        row("the label goes", |f| f.label(""))
            .writes(REVOKED)
            .ends(DENIED)
            .says("the namespace has no label team"),
        row(
            "a missing template shields no other role from Revoke",
            |f| {
                f.want(&["Contributor at data"]).settle();
                f.delete_template("reader").edit_policy("grants: []")
            },
        )
        .writes(&["5m: revoke Contributor at data from blue"])
        .ends(MISSING),
        row("nor from pruning", |f| {
            f.want(&["Contributor at data"])
                .settle()
                .delete_template("reader")
                .want(&[])
        })
        .writes(&["revoke Contributor at data from blue"])
        .ends(MISSING),
    ]);
}

#[test]
fn revoke_holds_an_assignment_to_the_templates_condition() {
    fn narrowed(allowed: &str) -> String {
        format!(
            "parameters: [{{name: box, allowed: [{allowed}]}}], roleAssignments: [{{role: Reader, \
             scope: resourceGroups/dns, condition: \"@Resource[name] StringEquals '$(box)'\"}}]"
        )
    }
    fn conditional() -> Fixture {
        let mut fixture = templated();
        (fixture.set_template("reader", &narrowed("a, b")))
            .edit("access: [{template: reader, with: {box: a}}]")
            .settle();
        fixture
    }
    given(conditional).check([
        row("its value is allowed", |f| f.check_drift()),
        row("no longer", |f| f.set_template("reader", &narrowed("A, b")))
            .writes(&["5m: revoke Reader at dns from blue"])
            .ends(DENIED),
    ]);
}
