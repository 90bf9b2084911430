//! The server's certificate.

use std::{
    fs,
    net::{IpAddr, SocketAddr},
    path::Path,
    sync::Arc,
};

use anyhow::Context;
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose,
};
use rustls::{
    ServerConfig,
    crypto::CryptoProvider,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};
use tokio_rustls::TlsAcceptor;

#[expect(deprecated, reason = "ring lacks only post-quantum key exchange")]
fn provider() -> CryptoProvider {
    rustls::crypto::ring::default_provider()
}

/// Sets the provider that reqwest uses.
pub fn install_provider() -> anyhow::Result<()> {
    provider()
        .install_default()
        .map_err(|_| anyhow::anyhow!("a TLS provider is already installed"))
}

/// The URL at which a local client reaches a listener.
pub fn url(address: SocketAddr) -> String {
    if address.ip().is_unspecified() {
        format!("https://127.0.0.1:{}", address.port())
    } else {
        format!("https://{address}")
    }
}

pub fn from_files(cert: &Path, key: &Path) -> anyhow::Result<TlsAcceptor> {
    let chain = CertificateDer::pem_file_iter(cert)
        .and_then(Iterator::collect)
        .with_context(|| format!("--tls-cert {}", cert.display()))?;
    let key = PrivateKeyDer::from_pem_file(key)
        .with_context(|| format!("--tls-key {}", key.display()))?;
    acceptor(chain, key)
}

/// Serves a certificate for loopback and `ip` from a new CA, which is written to `ca_file`.
pub fn from_new_ca(ip: IpAddr, ca_file: &Path) -> anyhow::Result<TlsAcceptor> {
    let ca_key = KeyPair::generate()?;
    let mut ca = CertificateParams::default();
    ca.distinguished_name
        .push(DnType::CommonName, "azbind-sim CA");
    ca.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    ca.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
    fs::write(ca_file, ca.self_signed(&ca_key)?.pem())?;

    let key = KeyPair::generate()?;
    let mut leaf = CertificateParams::new(
        ["localhost", "127.0.0.1", "::1", &ip.to_string()].map(String::from),
    )?;
    leaf.distinguished_name
        .push(DnType::CommonName, "azbind-sim");
    leaf.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
    // Python's strict verification demands it.
    leaf.use_authority_key_identifier_extension = true;
    let cert = leaf.signed_by(&key, &Issuer::new(ca, ca_key))?;
    acceptor(
        vec![cert.der().clone()],
        PrivateKeyDer::Pkcs8(key.serialize_der().into()),
    )
}

fn acceptor(
    chain: Vec<CertificateDer<'static>>,
    key: PrivateKeyDer<'static>,
) -> anyhow::Result<TlsAcceptor> {
    let config = ServerConfig::builder_with_provider(provider().into())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(chain, key)
        .context("the TLS certificate and key cannot be used together")?;
    Ok(Arc::new(config).into())
}
