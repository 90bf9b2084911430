use super::{
    fixture::Fixture,
    table::{given, row},
};
use crate::cluster::ObjectKind::{SecretProviderClass, TriggerAuthentication};

const CLASS: &str = "publishTo: [{kind: SecretProviderClass, name: vault}]";
const TRIGGER: &str = "publishTo: [{kind: TriggerAuthentication, name: queue}]";
const OTHER_ID: [&str; 2] = ["clientID", "00000000-0000-4000-8000-00000000dead"];
const CONFLICT: &str = "Stalled: ServiceAccountConflict";

fn published() -> Fixture {
    let mut fixture = Fixture::settled();
    fixture.cluster.declare(SecretProviderClass, "vault");
    fixture.edit(CLASS).settle();
    fixture
}

#[test]
fn an_object_is_awaited_and_never_created() {
    given(Fixture::settled).check([
        row("absent", |f| f.edit(CLASS))
            .ends("Reconciling: ServiceAccountNotFound")
            .says("SecretProviderClass vault does not exist"),
        row("there", |f| {
            f.cluster.declare(SecretProviderClass, "vault");
            f.edit(CLASS)
        })
        .writes(&["update SecretProviderClass vault with blue"]),
        row("with an id from Git", |f| {
            f.cluster
                .set_data(SecretProviderClass, "vault", "flux", OTHER_ID);
            f.edit(CLASS)
        })
        .ends(CONFLICT)
        .says("by flux"),
        row("a trigger with another provider", |f| {
            f.cluster
                .set_data(TriggerAuthentication, "queue", "flux", ["provider", "gcp"]);
            f.edit(TRIGGER)
        })
        .ends(CONFLICT)
        .says("set spec.podIdentity.provider: azure-workload"),
    ]);
}

#[test]
fn it_is_repaired_and_released_as_an_account_is() {
    given(published).check([
        row("at rest", |f| f.check_drift()),
        row("after a restore", |f| f.lose_status()),
        row("edited by hand", |f| {
            f.cluster
                .set_data(SecretProviderClass, "vault", "kubectl-edit", OTHER_ID);
            f
        })
        .writes(&["update SecretProviderClass vault with blue (repair)"]),
        row("dropped", |f| f.edit("publishTo: []")).writes(&["release SecretProviderClass vault"]),
        row("dropped while status is lost", |f| {
            f.lose_status().edit("publishTo: []")
        })
        .writes(&["release SecretProviderClass vault"]),
    ]);
}

#[test]
fn only_a_replacement_is_a_change_to_the_pods_that_mount_it() {
    let has_changed = |fixture: &mut Fixture| {
        let status = fixture.settle().input.binding.status.as_ref().unwrap();
        status.publish_to[0].output.changed_at.is_some()
    };
    let mut fixture = published();
    assert!(!has_changed(&mut fixture));
    assert!(!has_changed(fixture.lose_status()));
    (fixture.cluster).set_data(SecretProviderClass, "vault", "kubectl-edit", OTHER_ID);
    assert!(!has_changed(&mut fixture));
    assert!(has_changed(fixture.edit("identity: {name: green}")));
}
