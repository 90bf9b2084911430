use super::{
    fixture::Fixture,
    table::{given, row},
};
use crate::azure::FailureKind;

/// A settled binding whose spec has the tag `team: shop`.
fn tagged() -> Fixture {
    let mut fixture = Fixture::settled();
    fixture.edit("identity: {tags: {team: shop}}").settle();
    fixture
}

#[test]
fn tags_follow_the_spec_and_the_profile() {
    given(tagged).check([
        row("a new tag is added", |f| {
            f.edit("identity: {tags: {tier: web}}")
        })
        .writes(&["tag blue +tier=web"]),
        row("a tag that leaves the spec is removed", |f| {
            f.edit("identity: {tags: {team: null}}")
        })
        .writes(&["tag blue -team"]),
        row("the profile's value wins", |f| {
            f.edit_profile("tags: {team: platform}")
        })
        .writes(&["tag blue +team=platform (repair)"]),
        row("an edited value is put back", |f| {
            f.in_azure(|azure| azure.tag("blue", "team", "other"))
        })
        .writes(&["tag blue +team=shop (repair)"]),
        row("somebody else's tag stays", |f| {
            f.in_azure(|azure| azure.tag("blue", "audit", "yes"))
                .edit("identity: {tags: {team: null}}")
        })
        .writes(&["tag blue -team"]),
        row("a key in another case is the same key", |f| {
            f.in_azure(|azure| {
                azure.identity("blue").tags.remove("team");
                azure.tag("blue", "TEAM", "shop");
            })
        }),
        row("two clusters do not fight over a value", |f| {
            f.also_in_standby()
                .in_azure(|azure| azure.tag("blue", "team", "standby"))
        }),
        row("the issuer tag gives way at Azure's limit of 50", |f| {
            f.in_azure(|azure| (0..45).for_each(|n| azure.tag("blue", &n.to_string(), "")))
                .edit("identity: {tags: {tier: web}}")
        })
        .writes(&["tag blue +tier=web -azbind-issuer"]),
    ]);
}

#[test]
fn tags_never_make_a_working_binding_unready() {
    /// Changes the tag after each of five repairs, as an Azure Policy would.
    fn fight(fixture: &mut Fixture) -> &mut Fixture {
        for _ in 0..5 {
            fixture
                .in_azure(|azure| azure.tag("blue", "team", "other"))
                .settle();
        }
        fixture.in_azure(|azure| azure.tag("blue", "team", "other"))
    }
    given(tagged).check([
        row("not while one is being written", |f| {
            f.edit_profile("tags: {tier: web}")
                .fail("tag", FailureKind::Throttled)
        })
        .writes(&["tag blue +tier=web: Throttled"])
        .ends("Ready, not synced: AzureThrottled"),
        row("a tag that keeps changing is left alone", fight)
            .ends("Ready, not synced: TagConflict")
            .says("leaves them alone: team"),
        row("the others are still kept", |f| {
            fight(f).edit("identity: {tags: {tier: web}}")
        })
        .writes(&["tag blue +tier=web"])
        .ends("Ready, not synced: TagConflict"),
        row("a new value is tried again", |f| {
            fight(f).edit("identity: {tags: {team: web}}")
        })
        .writes(&["tag blue +team=web"]),
    ]);
}
