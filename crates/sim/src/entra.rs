//! Entra ID: the token endpoint, and the documents that lead clients to it.

pub mod access_token;
mod assertion;
pub mod error;
pub mod issuers;
pub mod signer;

use http::Method;
use serde_json::json;

use self::error::EntraError;
use crate::{
    clock::unix_now,
    faults::{Fault, Service},
    journal::TokenEntry,
    settings::{Settings, Switch},
    simulator::Simulator,
    wire::{Reply, Request},
};

#[derive(Clone, Copy)]
pub enum Endpoint<'a> {
    Token {
        tenant: &'a str,
    },
    OpenIdConfiguration {
        tenant: &'a str,
    },
    /// Where MSAL asks whether an authority is Entra's.
    InstanceDiscovery,
    /// The App Service form of the managed-identity protocol.
    ManagedIdentity,
    /// The cloud's description. ARM serves it in Azure, but without a token and only for signing in.
    Metadata,
}

impl<'a> Endpoint<'a> {
    pub fn at(segments: &[&'a str]) -> Option<Self> {
        match *segments {
            [tenant, "oauth2", "v2.0", "token"] => Some(Self::Token { tenant }),
            [tenant, "v2.0", ".well-known", "openid-configuration"] => {
                Some(Self::OpenIdConfiguration { tenant })
            }
            ["common", "discovery", "instance"] => Some(Self::InstanceDiscovery),
            ["msi", "token"] => Some(Self::ManagedIdentity),
            ["metadata", "endpoints"] => Some(Self::Metadata),
            _ => None,
        }
    }
}

pub async fn handle(simulator: &Simulator, request: &Request, endpoint: Endpoint<'_>) -> Reply {
    let client_id = request
        .form("client_id")
        .or_else(|| request.query("client_id"))
        .unwrap_or_default();
    let fault = Fault::select(&simulator.faults, Service::Entra, request, &client_id);
    let (reply, real_status) = fault.apply(answer(simulator, request, endpoint)).await;
    record(simulator, request, endpoint, &reply);
    fault.stall(real_status).await;
    reply
}

async fn answer(simulator: &Simulator, request: &Request, endpoint: Endpoint<'_>) -> Reply {
    let reply = match endpoint {
        Endpoint::Token { tenant } => token(simulator, request, &tenant.to_lowercase()).await,
        Endpoint::OpenIdConfiguration { tenant } => {
            openid_configuration(simulator, request, &tenant.to_lowercase())
        }
        Endpoint::InstanceDiscovery => discover_instance(request),
        Endpoint::ManagedIdentity => Ok(managed_identity_token(simulator, request)),
        Endpoint::Metadata => Ok(metadata(&simulator.settings(), request)),
    };
    reply.unwrap_or_else(Reply::from)
}

fn record(simulator: &Simulator, request: &Request, endpoint: Endpoint<'_>, reply: &Reply) {
    let (tenant, credential, client_id, scope) = match endpoint {
        Endpoint::Token { tenant } => {
            let credential = if request.form("client_assertion").is_some() {
                "assertion"
            } else {
                "secret"
            };
            (
                tenant,
                credential,
                request.form("client_id"),
                request.form("scope"),
            )
        }
        Endpoint::ManagedIdentity => (
            "",
            "managedIdentity",
            request.query("client_id"),
            request.query("resource"),
        ),
        Endpoint::OpenIdConfiguration { .. } | Endpoint::InstanceDiscovery | Endpoint::Metadata => {
            return;
        }
    };
    simulator.token_log.record(TokenEntry {
        tenant_id: tenant.into(),
        client_id: client_id.unwrap_or_default(),
        credential,
        scope: scope.unwrap_or_default(),
        status: reply.status,
        error_code: reply.error_code.clone(),
        at: unix_now(),
    });
}

async fn token(
    simulator: &Simulator,
    request: &Request,
    tenant: &str,
) -> Result<Reply, EntraError> {
    if request.method != Method::POST {
        return Err(EntraError::request(
            900_561,
            "The endpoint only accepts POST requests.",
        ));
    }
    require_tenant(simulator, tenant)?;
    let settings = simulator.settings();
    if required(request, "grant_type")? != "client_credentials" {
        return Err(EntraError::new(
            400,
            "unsupported_grant_type",
            70_003,
            "The app requested an unsupported grant type.",
        ));
    }
    let client_id = required(request, "client_id")?.to_lowercase();
    let scope = required(request, "scope")?;
    let application = simulator.world.lock().applications.get(&client_id).cloned();
    let application = application.filter(|application| application.tenant_id == tenant).ok_or_else(|| {
        let status = settings.either(Switch::OtherErrorStatuses, 400, 401);
        let message = format!("Application with identifier '{client_id}' was not found in the directory '{tenant}'.");
        EntraError::new(status, "unauthorized_client", 700_016, message)
    })?;

    match (
        request.form("client_assertion"),
        request.form("client_secret"),
    ) {
        (Some(assertion), _) => {
            if required(request, "client_assertion_type")? != assertion::TYPE {
                return Err(EntraError::request(
                    90_023,
                    "The client_assertion_type is not supported.",
                ));
            }
            assertion::verify(simulator, &application, &assertion).await?;
        }
        (None, Some(secret)) if application.secrets.contains(&secret) => {}
        (None, Some(_)) => {
            return Err(EntraError::client(
                7_000_215,
                format!("Invalid client secret provided for app '{client_id}'."),
            ));
        }
        (None, None) => {
            let message = "The request body must contain the following parameter: 'client_assertion' or 'client_secret'.";
            return Err(EntraError::client(7_000_218, message));
        }
    }

    let token = access_token::issue(simulator, request, &application, resource_of(&scope)?)?;
    let body = json!({
        "token_type": "Bearer",
        "expires_in": token.lifetime,
        "ext_expires_in": token.lifetime,
        "access_token": token.text,
    });
    Ok(Reply::json(200, &body))
}

fn required(request: &Request, name: &str) -> Result<String, EntraError> {
    request
        .form(name)
        .filter(|value| !value.is_empty())
        .ok_or_else(|| {
            EntraError::request(
                900_144,
                format!("The request body must contain the following parameter: '{name}'."),
            )
        })
}

fn require_tenant(simulator: &Simulator, tenant: &str) -> Result<(), EntraError> {
    if simulator.world.lock().tenants.contains_key(tenant) {
        Ok(())
    } else {
        Err(EntraError::request(
            90_002,
            format!("Tenant '{tenant}' not found."),
        ))
    }
}

/// The one resource that a scope names. MSAL adds the OpenID scopes, which mean nothing here.
fn resource_of(scope: &str) -> Result<&str, EntraError> {
    let mut scopes = scope
        .split_whitespace()
        .filter(|scope| !["openid", "offline_access", "profile"].contains(scope));
    match (
        scopes
            .next()
            .and_then(|scope| scope.strip_suffix("/.default")),
        scopes.next(),
    ) {
        (Some(resource), None) if !resource.is_empty() => Ok(resource),
        _ => {
            let message = format!(
                "The provided value for the input parameter 'scope' is not valid: '{scope}'."
            );
            Err(EntraError::new(400, "invalid_scope", 70_011, message))
        }
    }
}

fn managed_identity_token(simulator: &Simulator, request: &Request) -> Reply {
    let refuse = |status: u16, message: &str| {
        Reply::json(status, &json!({"statusCode": status, "message": message}))
    };
    if request.header("x-identity-header") != Some(&simulator.identity_header) {
        return refuse(401, "The X-IDENTITY-HEADER header is missing or wrong.");
    }
    let (Some(resource), Some(_)) = (request.query("resource"), request.query("api-version"))
    else {
        return refuse(400, "The parameters resource and api-version are required.");
    };
    let wanted = [
        "client_id",
        "object_id",
        "principal_id",
        "mi_res_id",
        "msi_res_id",
    ]
    .iter()
    .find_map(|name| request.query(name))
    .map(|id| id.to_lowercase());
    let Some(application) = simulator
        .world
        .lock()
        .node_identity(wanted.as_deref())
        .cloned()
    else {
        return refuse(400, "Unable to load the proper Managed Identity.");
    };
    match access_token::issue(simulator, request, &application, &resource) {
        Ok(token) => {
            let body = json!({
                "access_token": token.text,
                "expires_on": (unix_now() as u64 + u64::from(token.lifetime)).to_string(),
                "resource": resource,
                "token_type": "Bearer",
                "client_id": application.client_id,
            });
            Reply::json(200, &body)
        }
        Err(error) => error.into(),
    }
}

fn openid_configuration(
    simulator: &Simulator,
    request: &Request,
    tenant: &str,
) -> Result<Reply, EntraError> {
    require_tenant(simulator, tenant)?;
    let base = format!("{}/{tenant}", request.origin());
    let body = json!({
        "issuer": format!("{base}/v2.0"),
        "authorization_endpoint": format!("{base}/oauth2/v2.0/authorize"),
        "token_endpoint": format!("{base}/oauth2/v2.0/token"),
        "token_endpoint_auth_methods_supported": ["client_secret_post", "private_key_jwt"],
    });
    Ok(Reply::json(200, &body))
}

/// The simulator vouches only for itself, under the name by which the client knows it.
fn discover_instance(request: &Request) -> Result<Reply, EntraError> {
    let origin = request.origin();
    let endpoint = request.query("authorization_endpoint").unwrap_or_default();
    let (tenant, _) = endpoint
        .strip_prefix(&format!("{origin}/"))
        .and_then(|path| path.split_once('/'))
        .ok_or_else(|| {
            EntraError::new(
                400,
                "invalid_instance",
                50_049,
                "Unknown or invalid instance.",
            )
        })?;
    let host = origin.trim_start_matches("https://");
    let body = json!({
        "tenant_discovery_endpoint": format!("{origin}/{tenant}/v2.0/.well-known/openid-configuration"),
        "api-version": "1.1",
        "metadata": [{"preferred_network": host, "preferred_cache": host, "aliases": [host]}],
    });
    Ok(Reply::json(200, &body))
}

fn metadata(settings: &Settings, request: &Request) -> Reply {
    let origin = request.origin();
    let body = json!({
        "name": settings.cloud,
        "resourceManager": format!("{origin}/"),
        "microsoftGraphResourceId": format!("{origin}/"),
        "graph": format!("{origin}/"),
        "graphAudience": format!("{origin}/"),
        "suffixes": {"keyVaultDns": "vault.invalid", "storage": "storage.invalid"},
        "authentication": {
            "loginEndpoint": origin,
            "audiences": settings.cloud.arm_audiences().map(|audience| format!("{audience}/")),
            "tenant": "common",
            "identityProvider": "AAD",
        },
    });
    Reply::json(200, &body)
}
