use serde_json::json;

use super::{in_group, lists};
use crate::client::{NONE, credential, identities, identity, located, trust, with};

#[tokio::test]
async fn an_identity_keeps_its_ids_until_it_is_recreated() {
    in_group(|arm, group| async move {
        let path = identity(&group, "app");
        let absent = arm.expect("GET", &path, NONE, "404 ResourceNotFound").await;
        assert_eq!(absent.header("x-ms-failure-cause"), Some("gateway"));

        let created = arm.expect("PUT", &path, located(), "201").await;
        assert_eq!(
            created.text("/id"),
            path.replace("resourceGroups", "resourcegroups")
        );
        assert_eq!(created.body["tags"], json!({}));
        assert!(created.header("location").unwrap().starts_with('/'));
        let again = arm
            .expect("PUT", &path, json!({"location": "West Europe"}), "200")
            .await;
        assert_eq!(again.body["properties"], created.body["properties"]);
        arm.expect("GET", &identity(&group, "APP"), NONE, "200")
            .await;
        lists(&arm, &identities(&group), &["app"]).await;
        lists(&arm, &format!("{group}/resources"), &["app"]).await;

        arm.expect("DELETE", &path, NONE, "200").await;
        arm.expect("DELETE", &path, NONE, "204").await;
        let recreated = arm.expect("PUT", &path, located(), "201").await;
        for id in ["/properties/principalId", "/properties/clientId"] {
            assert_ne!(recreated.text(id), created.text(id));
        }
    })
    .await;
}

#[tokio::test]
async fn patch_replaces_the_whole_tag_set() {
    in_group(|arm, group| async move {
        let path = identity(&group, "app");
        arm.expect(
            "PUT",
            &path,
            json!({"location": "westeurope", "tags": {"a": "1"}}),
            "201",
        )
        .await;
        let patched = arm
            .expect("PATCH", &path, json!({"tags": {"b": "2"}}), "200")
            .await;
        assert_eq!(patched.body["tags"], json!({"b": "2"}));
    })
    .await;
}

#[tokio::test]
async fn bad_identities_are_refused() {
    in_group(|arm, group| async move {
        let path = identity(&group, "app");
        arm.expect(
            "PUT",
            &path,
            json!({"location": "atlantis"}),
            "400 LocationNotAvailableForResourceType",
        )
        .await;
        let tagged = json!({"location": "westeurope", "tags": {"example.io/owner": "me"}});
        arm.expect("PUT", &path, tagged, "400 InvalidTagNameCharacters")
            .await;
        arm.expect(
            "PUT",
            &identity(&group, "has.dot"),
            located(),
            "400 BadRequest",
        )
        .await
        .says("name");
        arm.expect(
            "DELETE",
            &identity(&format!("{group}-absent"), "app"),
            NONE,
            "404 ResourceGroupNotFound",
        )
        .await;
        arm.expect("PUT", &path, located(), "201").await;
        arm.expect(
            "PUT",
            &path,
            json!({"location": "eastus"}),
            "409 InvalidResourceLocation",
        )
        .await;
    })
    .await;
}

#[tokio::test]
async fn credentials_live_and_die_with_their_identity() {
    in_group(|arm, group| async move {
        let (identity, _) = arm.add_identity(&group, "app").await;
        let (first, second) = (
            credential(&identity, "first"),
            credential(&identity, "second"),
        );
        arm.expect("PUT", &first, trust("a"), "201").await;
        let changed = arm.expect("PUT", &first, trust("b"), "200").await;
        assert_eq!(changed.body["properties"], trust("b")["properties"]);
        arm.expect("PUT", &second, trust("c"), "201").await;

        let paged = format!("{identity}/federatedIdentityCredentials?$top=1");
        lists(&arm, &paged, &["first", "second"]).await;
        assert_eq!(
            arm.expect("GET", &paged, NONE, "200").await.body["value"]
                .as_array()
                .unwrap()
                .len(),
            1
        );

        arm.expect("DELETE", &second, NONE, "200").await;
        arm.expect("DELETE", &second, NONE, "204").await;
        arm.expect("DELETE", &identity, NONE, "200").await;
        arm.expect("DELETE", &first, NONE, "404 ParentResourceNotFound")
            .await;
    })
    .await;
}

#[tokio::test]
async fn bad_credentials_are_refused() {
    in_group(|arm, group| async move {
        let (identity, _) = arm.add_identity(&group, "app").await;
        arm.expect("PUT", &credential(&identity, "first"), trust("a"), "201")
            .await;
        for (name, body, reason) in [
            ("twin", trust("a"), "already exists"),
            ("empty", trust(""), "empty"),
            (
                "two",
                with(trust("b"), "audiences", json!(["x", "y"])),
                "one audience",
            ),
            ("has.dot", trust("b"), "name"),
        ] {
            arm.expect("PUT", &credential(&identity, name), body, "400 BadRequest")
                .await
                .says(reason);
        }
    })
    .await;
}
