//! As whom azbind acts: the operator's own credential, or a profile's.

use std::{path::PathBuf, str::FromStr};

use azbind_api::v1alpha1::CredentialSpec;
use azbind_azure::SignIn;
use azbind_core::{
    arm::{ClientId, ParseError, TenantId},
    azure::{Failure, FailureKind},
};
use k8s_openapi::api::core::v1::Secret;
use kube::Api;

/// A flag would show the secret to everybody who can list processes.
const CLIENT_SECRET: &str = "AZURE_CLIENT_SECRET";

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Azure")]
pub(crate) struct AzureArgs {
    /// How the operator signs in for profiles that name no credential
    #[arg(long, env = "AZBIND_CREDENTIAL", default_value = "workload-identity")]
    credential: Method,

    /// The client id of the operator's identity
    #[arg(long, env = "AZURE_CLIENT_ID")]
    pub(super) client_id: Option<ClientId>,

    /// The tenant of the operator's identity [default: that of each profile's subscription]
    #[arg(long, env = "AZURE_TENANT_ID")]
    tenant_id: Option<TenantId>,

    /// The operator's projected ServiceAccount token, for workload identity
    #[arg(long, env = "AZURE_FEDERATED_TOKEN_FILE")]
    federated_token_file: Option<PathBuf>,

    /// A file with the client secret [default: the value of AZURE_CLIENT_SECRET]
    #[arg(long, env = "AZBIND_CLIENT_SECRET_FILE")]
    client_secret_file: Option<PathBuf>,

    /// PEM certificates to trust for Azure's endpoints, beside the system's
    #[arg(long, env = "AZBIND_CA_BUNDLE")]
    pub(super) ca_bundle: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Method {
    WorkloadIdentity,
    ManagedIdentity,
    ClientSecret,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Credential {
    Node(Option<ClientId>),
    Entra {
        client: ClientId,
        tenant: Option<TenantId>,
        proof: Proof,
    },
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Proof {
    TokenFile(PathBuf),
    SecretFile(PathBuf),
    SecretVariable,
    SecretKey { name: String, key: String },
}

impl Credential {
    pub fn new(spec: Option<&CredentialSpec>, args: &AzureArgs) -> Result<Self, Failure> {
        let Some(spec) = spec else {
            return Self::own(args);
        };
        let entra = |client: &str, tenant: &Option<String>, proof| {
            Ok(Self::Entra {
                client: guid(client)?,
                tenant: tenant.as_deref().map(guid).transpose()?.or(args.tenant_id),
                proof,
            })
        };
        match (
            &spec.workload_identity,
            &spec.managed_identity,
            &spec.client_secret,
        ) {
            (Some(own), None, None) => entra(&own.client_id, &own.tenant_id, token_file(args)?),
            (None, Some(node), None) => {
                Ok(Self::Node(node.client_id.as_deref().map(guid).transpose()?))
            }
            (None, None, Some(app)) => {
                let (name, key) = (app.secret_ref.name.clone(), app.secret_ref.key.clone());
                entra(
                    &app.client_id,
                    &app.tenant_id,
                    Proof::SecretKey { name, key },
                )
            }
            _ => Err(missing(
                "spec.credential must name exactly one way to sign in",
            )),
        }
    }

    fn own(args: &AzureArgs) -> Result<Self, Failure> {
        let proof = match (args.credential, &args.client_secret_file) {
            (Method::ManagedIdentity, _) => return Ok(Self::Node(args.client_id)),
            (Method::WorkloadIdentity, _) => token_file(args),
            (Method::ClientSecret, Some(file)) => Ok(Proof::SecretFile(file.clone())),
            (Method::ClientSecret, None) => Ok(Proof::SecretVariable),
        };
        Ok(Self::Entra {
            client: args.client_id.ok_or_else(|| {
                missing("the operator has no AZURE_CLIENT_ID, and the profile no spec.credential")
            })?,
            tenant: args.tenant_id,
            proof: proof?,
        })
    }

    pub fn client_id(&self) -> Option<ClientId> {
        match *self {
            Self::Node(client) => client,
            Self::Entra { client, .. } => Some(client),
        }
    }

    pub async fn sign_in(
        &self,
        secrets: &Api<Secret>,
        default_tenant: impl Future<Output = Result<TenantId, Failure>>,
    ) -> Result<SignIn, Failure> {
        let (client, tenant, proof) = match self.clone() {
            Self::Node(client) => return Ok(SignIn::ManagedIdentity { client }),
            Self::Entra {
                client,
                tenant: Some(tenant),
                proof,
            } => (client, tenant, proof),
            Self::Entra { client, proof, .. } => (client, default_tenant.await?, proof),
        };
        let secret = match proof {
            Proof::TokenFile(path) => {
                let token = azbind_azure::Secret::file(path);
                return Ok(SignIn::WorkloadIdentity { tenant, client, token });
            }
            Proof::SecretFile(path) => azbind_azure::Secret::file(path),
            Proof::SecretVariable => azbind_azure::Secret::fixed(std::env::var(CLIENT_SECRET).map_err(|_| {
                missing("the operator has neither AZBIND_CLIENT_SECRET_FILE nor AZURE_CLIENT_SECRET")
            })?),
            Proof::SecretKey { name, key } => {
                let secrets = secrets.clone();
                azbind_azure::Secret::from_fn(move || read_key(secrets.clone(), name.clone(), key.clone()))
            }
        };
        Ok(SignIn::ClientSecret {
            tenant,
            client,
            secret,
        })
    }
}

async fn read_key(secrets: Api<Secret>, name: String, key: String) -> Result<String, Failure> {
    let secret = secrets.get_opt(&name).await.map_err(|error| match error {
        kube::Error::Api(status) if status.code == 403 => missing(format!(
            "the operator may not read Secret {name}; check its Role"
        )),
        // Other errors can quote what they failed to parse.
        _ => Failure::new(
            FailureKind::Unavailable,
            format!("the API server did not hand over Secret {name}"),
        ),
    })?;
    let secret =
        secret.ok_or_else(|| missing(format!("the operator's namespace has no Secret {name}")))?;
    let value = (secret.data.unwrap_or_default().remove(&key))
        .ok_or_else(|| missing(format!("Secret {name} has no key {key}")))?;
    String::from_utf8(value.0)
        .map_err(|_| missing(format!("key {key} of Secret {name} is not text")))
}

fn token_file(args: &AzureArgs) -> Result<Proof, Failure> {
    let file = args.federated_token_file.clone().map(Proof::TokenFile);
    file.ok_or_else(|| missing("workload identity needs the operator's AZURE_FEDERATED_TOKEN_FILE"))
}

fn guid<T: FromStr<Err = ParseError>>(text: &str) -> Result<T, Failure> {
    (text.parse()).map_err(|error| missing(format!("spec.credential is wrong: {error}")))
}

fn missing(detail: impl Into<String>) -> Failure {
    Failure::new(FailureKind::SignIn, detail)
}
