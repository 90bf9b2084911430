//! What Entra ID's error codes mean to somebody who runs workload identity.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Explanation {
    pub code: u32,
    pub cause: &'static str,
    pub remedy: &'static str,
}

const fn row(code: u32, cause: &'static str, remedy: &'static str) -> Explanation {
    Explanation {
        code,
        cause,
        remedy,
    }
}

/// Entra has three codes for this.
const fn issuer_unreachable(code: u32) -> Explanation {
    row(
        code,
        "Entra cannot fetch the issuer's discovery document or keys",
        "publish them at the issuer's URL over public HTTPS (azbind issuer export)",
    )
}

pub const ALL: &[Explanation] = &[
    issuer_unreachable(50166),
    row(
        70011,
        "the token was requested for an audience that this cloud does not have",
        "correct the profile's cloud or endpoints.resourceManagerAudience",
    ),
    row(
        70021,
        "no federated credential matches the token's issuer, subject and audience",
        "compare the three with the identity's credentials; a new one can take minutes to work",
    ),
    row(
        70025,
        "the identity has no federated credential",
        "add one for the ServiceAccount; a new one can take minutes to work",
    ),
    row(
        90002,
        "the tenant does not exist in this cloud",
        "correct the tenant id or the cloud",
    ),
    issuer_unreachable(90061),
    row(
        500011,
        "the tenant does not know the resource that the token was requested for",
        "correct the profile's cloud or endpoints.resourceManagerAudience",
    ),
    issuer_unreachable(501661),
    row(
        700016,
        "the tenant has no identity with this client id",
        "correct the client id or the tenant id; the identity may have been deleted",
    ),
    row(
        700024,
        "the ServiceAccount token has expired or is not valid yet",
        "check that the token file is renewed and read anew, and the cluster's clock",
    ),
    row(
        700027,
        "the token's signature matches none of the issuer's published keys",
        "publish the cluster's current keys (azbind issuer export)",
    ),
    row(
        700211,
        "no federated credential names the token's issuer",
        "make the credential's issuer equal the cluster's, trailing slash included",
    ),
    row(
        700212,
        "no federated credential names the token's audience",
        "make the credential's audience equal the projected token's",
    ),
    row(
        700213,
        "no federated credential names the token's subject",
        "add one for system:serviceaccount:NAMESPACE:NAME; a new one can take minutes to work",
    ),
    row(
        7000215,
        "the client secret is wrong",
        "use the secret's value, not its id",
    ),
    row(
        7000222,
        "the client secret has expired",
        "create a new secret and store it",
    ),
    row(
        7000272,
        "the key that signed the token is not among the issuer's published keys",
        "publish the cluster's current keys (azbind issuer export), then wait for caches to expire",
    ),
    row(
        7002138,
        "a federated credential's subject differs from the token's only in case",
        "write the subject in lower case",
    ),
];

pub fn explain(code: u32) -> Option<&'static Explanation> {
    ALL.iter().find(|explanation| explanation.code == code)
}

/// The first code in a text, such as a failure's detail or a pod's log.
pub fn code_in(text: &str) -> Option<u32> {
    let (_, rest) = text.split_once("AADSTS")?;
    rest.split(|c: char| !c.is_ascii_digit())
        .next()?
        .parse()
        .ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_code_is_read_whole_and_explained() {
        for (text, cause) in [
            ("AADSTS50166: Request failed.", Some("cannot fetch")),
            ("error: AADSTS501661: Request failed.", Some("cannot fetch")),
            ("AADSTS7000272: The certificate", Some("not among")),
            ("AADSTS700027: Client assertion", Some("signature")),
            ("AADSTS5016: unheard of", None),
            ("no code", None),
        ] {
            let found = code_in(text).and_then(explain);
            let fits = found.map(|known| cause.is_some_and(|cause| known.cause.contains(cause)));
            assert_eq!(fits, cause.map(|_| true), "{text}");
        }
    }
}
