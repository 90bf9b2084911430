//! The issuer of an AKS cluster whose OIDC issuer is off.

pub(crate) const REMEDY: &str =
    "run `az aks update --enable-oidc-issuer --enable-workload-identity`";

/// Says what is wrong, if the issuer is the address of an AKS API server.
pub(crate) fn diagnose(issuer: &str) -> Option<String> {
    // AKS has also given the bare host name, in quotes.
    let address = issuer.trim_matches('"').trim_start_matches("https://");
    let host = address.split([':', '/']).next()?.to_ascii_lowercase();
    host.ends_with(".azmk8s.io").then(|| {
        format!(
            "the issuer {issuer} is the address of an AKS API server, so the cluster's OIDC issuer \
             is off and Entra ID cannot fetch its keys"
        )
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_the_host_of_an_aks_api_server_counts() {
        for (issuer, expected) in [
            ("https://prod-1a2b.hcp.westeurope.azmk8s.io", true),
            ("https://prod-1a2b.hcp.westeurope.AZMK8S.io:443/", true),
            ("\"prod-1a2b.hcp.westeurope.azmk8s.io\"", true),
            ("https://westeurope.oic.prod-aks.azure.com/a/b/", false),
            ("https://example.com/prod.azmk8s.io", false),
            ("https://prod.azmk8s.io.example.com", false),
        ] {
            assert_eq!(super::diagnose(issuer).is_some(), expected, "{issuer}");
        }
    }
}
