//! Public keys in the form, and under the ids, that the API server gives them.

use std::{fs::File, io::Read, path::Path};

use anyhow::{anyhow, bail, ensure};
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use pkcs1::{RsaPrivateKey, RsaPublicKey};
use pkcs8::{
    AlgorithmIdentifierRef, ObjectIdentifier, PrivateKeyInfo, SubjectPublicKeyInfoRef,
    der::{
        Decode, Encode,
        asn1::{AnyRef, BitStringRef},
    },
};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::exit::BadInput;

pub(super) const ALGORITHM: &str = "RS256";
const RSA: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.2.840.113549.1.1.1");
const MAX_FILE_BYTES: u64 = 1 << 20;
const NOT_RSA: &str = "it holds a key that is not RSA, and Entra accepts only RS256";

#[derive(Serialize, Deserialize)]
pub(super) struct KeySet {
    pub keys: Vec<Key>,
}

/// A JSON Web Key. It has no field that could hold a private part.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Key {
    pub kid: String,
    #[serde(rename = "use")]
    usage: String,
    kty: String,
    alg: String,
    n: String,
    e: String,
}

impl Key {
    pub fn is_rs256(&self) -> bool {
        self.kty == "RSA"
            && ["", ALGORITHM].contains(&&*self.alg)
            && ["", "sig"].contains(&&*self.usage)
    }

    /// Whether this checks what `other` signs.
    pub fn verifies(&self, other: &Self) -> bool {
        self.is_rs256() && (&self.kid, &self.n, &self.e) == (&other.kid, &other.n, &other.e)
    }

    fn new(key: RsaPublicKey<'_>) -> anyhow::Result<Self> {
        let der = key.to_der().map_err(damaged)?;
        let info = SubjectPublicKeyInfoRef {
            algorithm: AlgorithmIdentifierRef {
                oid: RSA,
                parameters: Some(AnyRef::NULL),
            },
            subject_public_key: BitStringRef::from_bytes(&der).map_err(damaged)?,
        };
        Ok(Self {
            kid: BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(info.to_der().map_err(damaged)?)),
            usage: "sig".into(),
            kty: "RSA".into(),
            alg: ALGORITHM.into(),
            n: BASE64_URL_SAFE_NO_PAD.encode(key.modulus.as_bytes()),
            e: BASE64_URL_SAFE_NO_PAD.encode(key.public_exponent.as_bytes()),
        })
    }

    fn from_pem(block: &pem::Pem) -> anyhow::Result<Self> {
        let public = |der| RsaPublicKey::from_der(der).map_err(damaged);
        let private = |der| {
            RsaPrivateKey::from_der(der)
                .map(|key| key.public_key())
                .map_err(damaged)
        };
        let der = block.contents();
        let encrypted =
            block.tag().starts_with("ENCRYPTED") || block.headers().get("DEK-Info").is_some();
        ensure!(
            !encrypted,
            "it is encrypted; pass the output of `openssl pkey -pubout`"
        );
        Self::new(match block.tag() {
            "RSA PUBLIC KEY" => public(der)?,
            "RSA PRIVATE KEY" => private(der)?,
            "PUBLIC KEY" => {
                let info = SubjectPublicKeyInfoRef::from_der(der).map_err(damaged)?;
                ensure!(info.algorithm.oid == RSA, NOT_RSA);
                public(info.subject_public_key.raw_bytes())?
            }
            "PRIVATE KEY" => {
                let info = PrivateKeyInfo::from_der(der).map_err(damaged)?;
                ensure!(info.algorithm.oid == RSA, NOT_RSA);
                private(info.private_key)?
            }
            "EC PRIVATE KEY" | "EC PARAMETERS" => bail!(NOT_RSA),
            "CERTIFICATE" => {
                bail!("it holds a certificate; pass the output of `openssl x509 -pubkey -noout`")
            }
            other => bail!("it holds a block {other:?}, which is not an RSA key"),
        })
    }
}

/// Every key of a PEM file.
pub(super) fn read(path: &Path) -> Result<Vec<Key>, BadInput> {
    let keys = || {
        let mut text = Vec::new();
        File::open(path)?
            .take(MAX_FILE_BYTES + 1)
            .read_to_end(&mut text)?;
        ensure!(
            text.len() as u64 <= MAX_FILE_BYTES,
            "it is too large for a key file"
        );
        // The parser's own message could quote a private key.
        let blocks = pem::parse_many(text).map_err(|_| anyhow!("its PEM is damaged"))?;
        ensure!(
            !blocks.is_empty(),
            "it holds no PEM key, such as -----BEGIN PUBLIC KEY-----"
        );
        blocks
            .iter()
            .map(Key::from_pem)
            .collect::<anyhow::Result<_>>()
    };
    keys().map_err(|cause| BadInput(format!("cannot use --key {}: {cause}", path.display())))
}

fn damaged(cause: pkcs8::der::Error) -> anyhow::Error {
    anyhow!("it holds a damaged key: {cause}")
}
