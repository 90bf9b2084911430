use serde_json::json;

use super::{in_group, lists};
use crate::client::{Answer, NONE, eventually};

#[tokio::test]
async fn public_record_sets_honour_etags() {
    in_group(|arm, group| async move {
        let zones = format!("{group}/providers/Microsoft.Network/dnszones");
        let zone = format!("{zones}/conformance.azbind.dev");
        arm.expect("PUT", &zone, json!({"location": "global"}), "201")
            .await;
        lists(&arm, &zones, &[&zone]).await;

        let path = format!("{zone}/A/www");
        let body = json!({"properties": {"TTL": 60, "ARecords": [{"ipv4Address": "192.0.2.1"}]}});
        let created = arm.expect("PUT", &path, body.clone(), "201").await;
        assert_eq!(
            created.text("/properties/fqdn"),
            "www.conformance.azbind.dev."
        );
        let etag = created.text("/etag");
        for (header, value, status) in [
            ("if-none-match", "*", 412),
            ("if-match", &etag, 200),
            ("if-match", &etag, 412),
        ] {
            let answer = Answer::to(arm.request("PUT", &path, &body).header(header, value))
                .await
                .unwrap();
            assert_eq!(answer.status, status, "{header}: {value}");
        }
        lists(&arm, &format!("{zone}/all"), &["@", "@", "www"]).await;
        lists(&arm, &format!("{zone}/A"), &["www"]).await;

        arm.expect("DELETE", &path, NONE, "200").await;
        arm.expect("DELETE", &path, NONE, "204").await;
    })
    .await;
}

#[tokio::test]
async fn private_record_sets_have_their_own_spelling() {
    in_group(|arm, group| async move {
        let zone =
            format!("{group}/providers/Microsoft.Network/privateDnsZones/conformance.internal");
        // Azure may finish this in the background.
        assert!(
            arm.send("PUT", &zone, json!({"location": "global"}))
                .await
                .status
                < 300
        );
        eventually("the zone is ready", async || {
            arm.get(&zone).await.body["properties"]["provisioningState"] == "Succeeded"
        })
        .await;

        let records = json!([{"value": ["hello"]}]);
        let body = json!({"properties": {"ttl": 60, "txtRecords": records}});
        let created = arm
            .expect("PUT", &format!("{zone}/TXT/note"), body, "201")
            .await;
        assert_eq!(created.body["properties"]["txtRecords"], records);
        lists(&arm, &format!("{zone}/aLL"), &["@", "note"]).await;
    })
    .await;
}
