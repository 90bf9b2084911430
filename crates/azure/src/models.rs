//! Between the SDK's models, where everything is optional text, and azbind's types.

use azbind_core::{
    arm::{AssignmentId, PrincipalId, RoleId},
    azure::{Assignment, Credential, Identity, Tags},
    marks::Claims,
};
use azure_mgmt_authorization::models::{
    self as authorization, RoleAssignment, RoleAssignmentCreateParameters,
    RoleAssignmentProperties, role_assignment_properties::PrincipalType,
};
use azure_mgmt_msi::models as msi;
use serde::Deserialize;
use serde_json::Value;

use crate::role_definition::{Permission, RoleDefinition};

#[doc(hidden)]
#[derive(Clone, Debug, Deserialize)]
pub struct ResourceGroup {
    pub location: String,
    pub tags: Option<Tags>,
}

/// Whether a subscription may use a resource provider.
#[doc(hidden)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
pub enum Registration {
    Registered,
    Registering,
    #[serde(alias = "Unregistered", alias = "Unregistering")]
    NotRegistered,
    #[serde(other)]
    Unknown,
}

pub(crate) fn identity(model: msi::Identity) -> Option<Identity> {
    let (resource, properties) = (model.tracked_resource, model.properties?);
    let tags = match resource.tags {
        Some(Value::Object(tags)) => tags,
        _ => serde_json::Map::new(),
    };
    Some(Identity {
        id: resource.resource.id?.parse().ok()?,
        client_id: properties.client_id?.parse().ok()?,
        principal_id: properties.principal_id?.parse().ok()?,
        tenant_id: properties.tenant_id?.parse().ok()?,
        tags: (tags.into_iter())
            .map(|(key, value)| (key, value.as_str().unwrap_or_default().into()))
            .collect(),
    })
}

pub(crate) fn tags(tags: &Tags) -> Value {
    tags.iter().map(|(key, value)| (key, &**value)).collect()
}

pub(crate) fn credential(model: msi::FederatedIdentityCredential) -> Option<Credential> {
    let properties = model.properties?;
    Some(Credential {
        name: model.proxy_resource.resource.name?,
        issuer: properties.issuer,
        subject: properties.subject,
        audiences: properties.audiences,
    })
}

pub(crate) fn credential_body(credential: &Credential) -> msi::FederatedIdentityCredential {
    msi::FederatedIdentityCredential {
        proxy_resource: msi::ProxyResource::default(),
        properties: Some(msi::FederatedIdentityCredentialProperties {
            issuer: credential.issuer.clone(),
            subject: credential.subject.clone(),
            audiences: credential.audiences.clone(),
        }),
    }
}

pub(crate) fn assignment(model: RoleAssignment) -> Option<Assignment> {
    let properties = model.properties?;
    Some(Assignment {
        id: model.id?.parse().ok()?,
        role: properties
            .role_definition_id
            .rsplit('/')
            .next()?
            .parse()
            .ok()?,
        principal: properties.principal_id.parse().ok()?,
        condition: properties
            .condition
            .filter(|condition| !condition.is_empty()),
        claims: Claims::parse(&properties.description.unwrap_or_default()),
    })
}

pub(crate) fn assignment_body(
    id: &AssignmentId,
    role: RoleId,
    principal: PrincipalId,
    condition: Option<&str>,
    description: &str,
) -> RoleAssignmentCreateParameters {
    let home =
        (id.scope.subscription()).map_or_else(String::new, |id| format!("/subscriptions/{id}"));
    let definition = format!("{home}/providers/Microsoft.Authorization/roleDefinitions/{role}");
    RoleAssignmentCreateParameters::new(RoleAssignmentProperties {
        // Spares the wait for a new principal, and a constrained administrator needs it.
        principal_type: Some(PrincipalType::ServicePrincipal),
        description: Some(description.into()),
        condition: condition.map(Into::into),
        condition_version: condition.map(|_| "2.0".into()),
        ..RoleAssignmentProperties::new(definition, principal.to_string())
    })
}

pub(crate) fn role(model: authorization::RoleDefinition) -> Option<RoleDefinition> {
    let properties = model.properties?;
    let permissions = properties.permissions.into_iter().map(|block| Permission {
        actions: block.actions,
        not_actions: block.not_actions,
    });
    Some(RoleDefinition {
        id: model.name?.parse().ok()?,
        name: properties.role_name?,
        permissions: permissions.collect(),
    })
}
