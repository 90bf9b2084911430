//! Issuers from which Entra ID could never fetch the cluster's keys.

use std::net::IpAddr;

use url::{Host, Url};

/// Endings of names that no public DNS resolves.
const INTERNAL_NAMES: [&str; 4] = [".svc", ".local", ".internal", ".home.arpa"];

/// Completes "the issuer ...".
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Unreachable {
    #[error("is not an https URL")]
    NotHttps,
    #[error("has a name that only this cluster or its network can resolve")]
    InternalName,
    #[error("has a private address")]
    PrivateAddress,
}

/// Judges by the URL alone. An authority with a private address can reach private issuers.
pub fn check(issuer: &str, authority_host: &str) -> Result<(), Unreachable> {
    let url = Url::parse(issuer)
        .ok()
        .filter(|url| url.scheme() == "https");
    let url = url.ok_or(Unreachable::NotHttps)?;
    if is_private(&url) {
        let is_near = Url::parse(authority_host).is_ok_and(|authority| is_private(&authority));
        return is_near.then_some(()).ok_or(Unreachable::PrivateAddress);
    }
    match url.domain().map(|name| name.trim_end_matches('.')) {
        Some(name)
            if !name.contains('.')
                || name == "kubernetes.default"
                || INTERNAL_NAMES.iter().any(|ending| name.ends_with(ending)) =>
        {
            Err(Unreachable::InternalName)
        }
        _ => Ok(()),
    }
}

fn is_private(url: &Url) -> bool {
    let address = match url.host() {
        Some(Host::Ipv4(address)) => IpAddr::V4(address),
        Some(Host::Ipv6(address)) => address.to_canonical(),
        name => return name == Some(Host::Domain("localhost")),
    };
    address.is_loopback()
        || address.is_unspecified()
        || match address {
            IpAddr::V4(v4) => {
                v4.is_private() || v4.is_link_local() || matches!(v4.octets(), [100, 64..128, ..])
            }
            IpAddr::V6(v6) => v6.is_unique_local() || v6.is_unicast_link_local(),
        }
}

#[cfg(test)]
mod tests {
    use super::{Unreachable::*, *};

    #[test]
    fn entra_reaches_only_public_https() {
        for (issuer, expected) in [
            ("https://westeurope.oic.prod-aks.azure.com/a/b/", Ok(())),
            ("https://20.1.2.3", Ok(())),
            ("http://issuer.example.com", Err(NotHttps)),
            ("kubernetes/serviceaccount", Err(NotHttps)),
            ("https://kubernetes.default.svc", Err(InternalName)),
            (
                "https://kubernetes.default.svc.cluster.local",
                Err(InternalName),
            ),
            ("https://control-plane:6443", Err(InternalName)),
            ("https://10.0.0.1:6443", Err(PrivateAddress)),
            ("https://100.64.0.1", Err(PrivateAddress)),
            ("https://[fd00::1]", Err(PrivateAddress)),
            ("https://localhost:6443", Err(PrivateAddress)),
        ] {
            assert_eq!(
                check(issuer, "https://login.microsoftonline.com/"),
                expected,
                "{issuer}"
            );
        }
    }

    #[test]
    fn a_local_authority_reaches_local_addresses_but_no_cluster_names() {
        let authority = "https://127.0.0.1:8443/";
        assert_eq!(check("https://127.0.0.1:6443", authority), Ok(()));
        assert_eq!(
            check("https://kubernetes.default.svc", authority),
            Err(InternalName)
        );
    }
}
