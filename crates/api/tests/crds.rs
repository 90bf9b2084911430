use std::{fs, path::Path};

#[test]
fn the_committed_crds_are_not_stale() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../crds");
    for (name, generated) in azbind_api::definition_files().unwrap() {
        let committed = fs::read_to_string(folder.join(&name)).unwrap();
        assert!(
            committed == generated,
            "crds/{name} is stale: run `make crds`"
        );
    }
}
