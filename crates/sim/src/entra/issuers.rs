//! Fetches the signing keys that external issuers publish.

use std::{collections::HashMap, fs, path::PathBuf, time::Duration};

use anyhow::{Context, ensure};
use jsonwebtoken::DecodingKey;
use parking_lot::Mutex;
use reqwest::{Certificate, Client};
use serde::{Deserialize, de::DeserializeOwned};

/// Entra ignores the keys after these.
const MAX_KEYS: usize = 100;

pub struct Issuers {
    client: Client,
    /// By issuer, then by key id.
    keys: Mutex<HashMap<String, HashMap<String, DecodingKey>>>,
}

#[derive(Deserialize)]
struct Discovery {
    issuer: String,
    jwks_uri: String,
}

#[derive(Deserialize)]
struct KeySet {
    keys: Vec<Key>,
}

#[derive(Deserialize)]
struct Key {
    kid: Option<String>,
    n: Option<String>,
    e: Option<String>,
}

impl Issuers {
    pub fn new(ca_files: &[PathBuf]) -> anyhow::Result<Self> {
        let mut roots = Vec::new();
        for path in ca_files {
            let context = || format!("--issuer-ca {}", path.display());
            let bundle = Certificate::from_pem_bundle(&fs::read(path).with_context(context)?)
                .with_context(context)?;
            ensure!(!bundle.is_empty(), "{} holds no PEM certificate", context());
            roots.extend(bundle);
        }
        let client = Client::builder()
            .tls_certs_only(roots)
            .https_only(true)
            .no_proxy()
            .pool_max_idle_per_host(0)
            .timeout(Duration::from_secs(10))
            .build()?;
        Ok(Self {
            client,
            keys: Mutex::default(),
        })
    }

    /// The issuer's key with this id. One that is not remembered makes it read the documents again.
    pub(super) async fn key(
        &self,
        issuer: &str,
        kid: &str,
        cached: bool,
    ) -> anyhow::Result<Option<DecodingKey>> {
        let known = self
            .keys
            .lock()
            .get(issuer)
            .and_then(|keys| keys.get(kid))
            .cloned();
        if cached && known.is_some() {
            return Ok(known);
        }
        let keys = self.fetch_keys(issuer).await?;
        let key = keys.get(kid).cloned();
        self.keys.lock().insert(issuer.into(), keys);
        Ok(key)
    }

    async fn fetch_keys(&self, issuer: &str) -> anyhow::Result<HashMap<String, DecodingKey>> {
        let url = format!(
            "{}/.well-known/openid-configuration",
            issuer.trim_end_matches('/')
        );
        let discovery: Discovery = self.fetch(&url).await?;
        ensure!(
            discovery.issuer == issuer,
            "{url} names the issuer '{}'",
            discovery.issuer
        );
        let set: KeySet = self.fetch(&discovery.jwks_uri).await?;
        let usable = |key: Key| {
            Some((
                key.kid?,
                DecodingKey::from_rsa_components(&key.n?, &key.e?).ok()?,
            ))
        };
        Ok(set
            .keys
            .into_iter()
            .take(MAX_KEYS)
            .filter_map(usable)
            .collect())
    }

    async fn fetch<T: DeserializeOwned>(&self, url: &str) -> anyhow::Result<T> {
        Ok(self
            .client
            .get(url)
            .send()
            .await?
            .error_for_status()?
            .json()
            .await?)
    }
}
