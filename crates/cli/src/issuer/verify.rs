//! `azbind issuer verify`: reads the published documents as Entra would, with no credentials.

use std::time::Duration;

use anyhow::{Context as _, ensure};
use azbind_core::azure_profile::Profile;
use reqwest::{Client, redirect};
use serde::{Deserialize, de::DeserializeOwned};

use super::{
    keys::KeySet,
    source::{DISCOVERY, Issuer, MAX_KEYS, Source, cluster_keys, unreachable},
};
use crate::{
    args::Global,
    cluster::Cluster,
    exit::{Outcome, describe},
    findings::{Finding, Report, Section},
};

const DEADLINE: Duration = Duration::from_secs(20);
const MAX_DOCUMENT_BYTES: usize = 1 << 20;
const PUBLISH: &str =
    "run `azbind issuer export`, and serve both files to anybody at the issuer's URL";

#[derive(Deserialize)]
struct Discovery {
    issuer: String,
    jwks_uri: String,
}

pub(super) async fn run(global: &Global, source: Source) -> Outcome {
    let issuer = source.read(global).await?;
    let findings = match unreachable(&issuer.url)? {
        Some(why) => {
            let fix = "give the API server a public https --service-account-issuer";
            vec![Finding::broken(
                format!("Entra cannot reach it: it {why}"),
                fix,
            )]
        }
        None => (published(&issuer).await).map_or_else(not_published, |set| compare(&issuer, &set)),
    };
    let mut section = Section::about(format!("issuer {}", issuer.url));
    section.add("keys", Ok(findings));
    Report::new(vec![section]).print(global.output)
}

/// For `azbind doctor`, which reports an issuer that is wrong in itself under another check.
pub(crate) async fn check(cluster: &Cluster, profile: &Profile) -> anyhow::Result<Vec<Finding>> {
    let url = cluster.issuer().await?;
    let reachable = azbind_core::issuer::check(&url, &profile.endpoints.authority_host).is_ok();
    if url != profile.issuer || !reachable {
        return Ok(Vec::new());
    }
    let keys = cluster_keys(cluster).await?;
    let issuer = Issuer { url, keys };
    match published(&issuer).await {
        Ok(set) => Ok(compare(&issuer, &set)),
        // This machine may be the one that is cut off.
        Err(error) if error.is::<reqwest::Error>() => Err(error),
        Err(error) => Ok(not_published(error)),
    }
}

fn not_published(error: anyhow::Error) -> Vec<Finding> {
    vec![Finding::broken(describe(&error), PUBLISH)]
}

async fn published(issuer: &Issuer) -> anyhow::Result<KeySet> {
    let client = Client::builder()
        .https_only(true)
        .redirect(redirect::Policy::none())
        .timeout(DEADLINE)
        .build()?;
    fetch(&client, &key_set_url(&client, issuer).await?).await
}

async fn key_set_url(client: &Client, issuer: &Issuer) -> anyhow::Result<String> {
    let url = issuer.url_of(DISCOVERY);
    let discovery: Discovery = fetch(client, &url).await?;
    ensure!(
        discovery.issuer == issuer.url,
        "{url} names the issuer {:?}, but tokens say {:?}, and every byte counts",
        discovery.issuer,
        issuer.url
    );
    // Whoever can reach a private issuer can reach a private jwks_uri too.
    if let Err(why) = azbind_core::issuer::check(&discovery.jwks_uri, &issuer.url) {
        anyhow::bail!(
            "Entra cannot reach the jwks_uri {}, which {why}",
            discovery.jwks_uri
        );
    }
    Ok(discovery.jwks_uri)
}

async fn fetch<T: DeserializeOwned>(client: &Client, url: &str) -> anyhow::Result<T> {
    let mut response = client.get(url).send().await?;
    ensure!(
        response.status().is_success(),
        "{url} answers {}",
        response.status()
    );
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        body.extend_from_slice(&chunk);
        ensure!(
            body.len() <= MAX_DOCUMENT_BYTES,
            "{url} is larger than 1 MiB"
        );
    }
    serde_json::from_slice(&body).with_context(|| format!("{url} is not the expected document"))
}

/// Any of the cluster's keys may have signed a token that is still in use.
fn compare(issuer: &Issuer, published: &KeySet) -> Vec<Finding> {
    let published = || published.keys.iter().take(MAX_KEYS);
    let needed = issuer.keys.iter().map(|key| {
        let problem = match published().find(|other| other.kid == key.kid) {
            Some(other) if other.verifies(key) => {
                return Finding::ok(format!("{} is published", key.kid));
            }
            Some(_) => "is published with other content",
            None => "is not published",
        };
        let message = format!(
            "{} {problem}, so Entra refuses the tokens that it signs",
            key.kid
        );
        Finding::broken(message, PUBLISH)
    });
    let spare = published().filter(|key| issuer.keys.iter().all(|own| own.kid != key.kid));
    let spare = spare.map(|key| {
        Finding::warning(
            format!(
                "{} is published but not in use; whoever holds it can sign as any account",
                key.kid
            ),
            "unless a rotation is under way, export and publish again without it",
        )
    });
    needed.chain(spare).collect()
}
