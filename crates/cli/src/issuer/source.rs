//! An issuer and its keys, from the flags or from the cluster.

use std::path::PathBuf;

use anyhow::Context as _;
use azbind_api::v1alpha1::Cloud;
use azbind_core::{azure_profile::Endpoints, issuer::Unreachable};

use super::keys::{self, Key, KeySet};
use crate::{args::Global, cloud, cluster::Cluster, exit::BadInput};

/// Below the issuer's URL, and on the API server.
pub(super) const DISCOVERY: &str = ".well-known/openid-configuration";
pub(super) const KEY_SET: &str = "openid/v1/jwks";
/// Entra keeps no more of an issuer's keys.
pub(super) const MAX_KEYS: usize = 100;

/// Where the issuer and its keys come from. With both --issuer and --key, no cluster is needed.
#[derive(clap::Args)]
pub(crate) struct Source {
    /// The URL in --service-account-issuer, byte for byte [default: the cluster's]
    #[arg(long, value_name = "URL")]
    issuer: Option<String>,

    /// A PEM file of RSA keys, public or private; may be repeated [default: the cluster's keys]
    #[arg(long = "key", value_name = "FILE")]
    keys: Vec<PathBuf>,

    /// Take the cluster's keys as well as those of --key
    #[arg(long, requires = "keys")]
    with_cluster_keys: bool,
}

pub(super) struct Issuer {
    pub url: String,
    pub keys: Vec<Key>,
}

impl Source {
    pub(super) async fn read(self, global: &Global) -> anyhow::Result<Issuer> {
        let mut keys = Vec::new();
        for file in &self.keys {
            keys.extend(keys::read(file)?);
        }
        if keys.is_empty() || self.with_cluster_keys {
            keys.extend(cluster_keys(&Cluster::connect(global).await?).await?);
        }
        // Sorted, so that the same keys always give the same file.
        keys.sort();
        keys.dedup();
        if keys.len() > MAX_KEYS {
            let message = format!(
                "Entra reads only {MAX_KEYS} keys, and there are {}",
                keys.len()
            );
            return Err(BadInput(message).into());
        }
        let url = match self.issuer {
            Some(url) => url,
            None => {
                let asked = async { Cluster::connect(global).await?.issuer().await };
                (asked.await).context("without --issuer, the cluster must tell its issuer")?
            }
        };
        if url.contains(|c: char| c.is_whitespace() || "?#".contains(c)) {
            let message = format!("the issuer {url:?} must have no space, query or fragment");
            return Err(BadInput(message).into());
        }
        Ok(Issuer { url, keys })
    }
}

impl Issuer {
    pub fn url_of(&self, document: &str) -> String {
        format!("{}/{document}", self.url.trim_end_matches('/'))
    }
}

/// Why Entra could never fetch this URL.
pub(super) fn unreachable(url: &str) -> anyhow::Result<Option<Unreachable>> {
    let entra = cloud::overridden(&Endpoints::of_cloud(Cloud::AzurePublic))?.authority_host;
    Ok(azbind_core::issuer::check(url, &entra).err())
}

pub(super) async fn cluster_keys(cluster: &Cluster) -> anyhow::Result<Vec<Key>> {
    let text = cluster.raw(&format!("/{KEY_SET}")).await?;
    let KeySet { keys } =
        serde_json::from_str(&text).context("the cluster's key set is malformed")?;
    let keys: Vec<_> = keys.into_iter().filter(Key::is_rs256).collect();
    anyhow::ensure!(
        !keys.is_empty(),
        "the cluster has no RSA key, and Entra accepts only RS256; give the API server an RSA \
         --service-account-signing-key-file"
    );
    Ok(keys)
}
