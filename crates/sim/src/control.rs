//! The API under `/_sim`, through which tests arrange and inspect the simulator.

mod directory;
mod state;

use anyhow::{Context, bail, ensure};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Map, Value, json};

use crate::{
    arm::{error::ArmError, vaults},
    faults::Rule,
    simulator::Simulator,
    wire::{Reply, Request},
    world::{
        Moment, NAMESPACES, Placement, RegistrationState, Resource, Scope, World, is_guid, new_guid,
    },
};

pub fn handle(simulator: &Simulator, request: &Request, path: &[&str]) -> Reply {
    route(simulator, request, path)
        .unwrap_or_else(|error| ArmError::invalid("BadControlRequest", format!("{error:#}")).into())
}

fn route(simulator: &Simulator, request: &Request, path: &[&str]) -> anyhow::Result<Reply> {
    let world = || simulator.world.lock();
    Ok(match (request.method.as_str(), path) {
        ("GET", ["settings"]) => Reply::json(200, &simulator.settings()),
        ("PATCH", ["settings"]) => Reply::json(200, &simulator.patch_settings(body(request)?)?),
        ("GET", ["requests"]) => Reply::json(200, &simulator.call_log.since(since(request)?)),
        ("GET", ["tokens"]) => Reply::json(200, &simulator.token_log.since(since(request)?)),
        ("GET", ["state"]) => Reply::json_text(200, state::dump(&world(), simulator.clock.now())),
        ("POST", ["tenants"]) => add_tenant(&mut world(), body(request)?)?,
        ("POST", ["managementGroups"]) => add_management_group(&mut world(), body(request)?)?,
        ("POST", ["subscriptions"]) => add_subscription(&mut world(), body(request)?)?,
        ("PUT", ["subscriptions", id, "providers", namespace]) => {
            set_registration(&mut world(), id, namespace, body(request)?)?
        }
        ("POST", ["servicePrincipals"]) => add_service_principal(&mut world(), body(request)?)?,
        ("POST", ["servicePrincipals", client_id, "secrets"]) => {
            rotate_secret(&mut world(), client_id, body(request)?)?
        }
        ("POST", ["directoryGroups"]) => {
            directory::add_group(&mut world(), body(request)?, simulator.moment())?
        }
        ("POST", ["apis"]) => directory::add_api(&mut world(), body(request)?, simulator.moment())?,
        ("POST", ["resources"]) => add_resource(&mut world(), body(request)?)?,
        ("PUT", ["nodeIdentities"]) => set_node_identities(&mut world(), body(request)?)?,
        ("POST", ["faults"]) => {
            Reply::json(201, &simulator.faults.install(Rule::parse(body(request)?)?))
        }
        ("GET", ["faults"]) => Reply::json(200, &simulator.faults.rules()),
        ("DELETE", ["faults", id @ ..]) => remove(id, |id| simulator.faults.remove(id))?,
        ("GET", ["holds"]) => Reply::json(200, &simulator.faults.parked()),
        ("DELETE", ["holds", id @ ..]) => remove(id, |id| simulator.faults.release(id))?,
        (method, _) => {
            let message = format!(
                "there is no {method} /_sim/{}; docs/simulator.md lists the control API",
                path.join("/")
            );
            ArmError::new(404, "UnknownControlRequest", message).into()
        }
    })
}

/// No body stands for an empty object.
fn body<T: DeserializeOwned>(request: &Request) -> anyhow::Result<T> {
    Ok(serde_json::from_slice(if request.body.is_empty() {
        b"{}"
    } else {
        &request.body
    })?)
}

fn since(request: &Request) -> anyhow::Result<usize> {
    request.query("since").map_or(Ok(0), |seq| {
        seq.parse().context("since must be a sequence number")
    })
}

/// Removes the one thing that the rest of the path numbers, or all of them.
fn remove(path: &[&str], remove: impl FnOnce(Option<u64>) -> bool) -> anyhow::Result<Reply> {
    let id = path.join("/");
    let number = (!id.is_empty())
        .then(|| id.parse())
        .transpose()
        .context("the id must be a number")?;
    ensure!(remove(number), "nothing has the id {id}");
    Ok(Reply::empty(204))
}

fn guid_or_new(field: &str, given: Option<String>) -> anyhow::Result<String> {
    let guid = given.map_or_else(new_guid, |guid| guid.to_lowercase());
    ensure!(is_guid(&guid), "{field} must be a GUID");
    Ok(guid)
}

fn tenant_or_first(world: &World, given: Option<String>) -> anyhow::Result<String> {
    let tenant = given.map_or_else(
        || world.first_tenant.clone(),
        |tenant| tenant.to_lowercase(),
    );
    ensure!(
        world.tenants.contains_key(&tenant),
        "tenant {tenant} does not exist; add it with POST /_sim/tenants"
    );
    Ok(tenant)
}

fn management_group_or_root(
    world: &World,
    tenant: &str,
    given: Option<String>,
) -> anyhow::Result<String> {
    let name = given.map_or_else(|| tenant.to_owned(), |name| name.to_lowercase());
    ensure!(
        world
            .management_groups
            .get(&name)
            .is_some_and(|group| group.tenant == tenant),
        "tenant {tenant} has no management group {name}; add it with POST /_sim/managementGroups"
    );
    Ok(name)
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct InTenant {
    tenant_id: Option<String>,
}

fn add_tenant(world: &mut World, new: InTenant) -> anyhow::Result<Reply> {
    let tenant = guid_or_new("tenantId", new.tenant_id)?;
    ensure!(
        !world.management_groups.contains_key(&tenant),
        "tenant {tenant} exists already"
    );
    Ok(Reply::json(
        201,
        &json!({"tenantId": tenant, "owner": world.add_tenant(&tenant)}),
    ))
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct NewManagementGroup {
    name: String,
    tenant_id: Option<String>,
    parent: Option<String>,
}

fn add_management_group(world: &mut World, new: NewManagementGroup) -> anyhow::Result<Reply> {
    let tenant = tenant_or_first(world, new.tenant_id)?;
    let parent = management_group_or_root(world, &tenant, new.parent)?;
    let name = new.name.to_lowercase();
    ensure!(
        !name.is_empty() && !name.contains('/'),
        "name must be one path segment"
    );
    ensure!(
        !world.management_groups.contains_key(&name),
        "management group {name} exists already"
    );
    world.management_groups.insert(
        name,
        Placement {
            tenant,
            parent: Some(parent),
        },
    );
    Ok(Reply::json(
        201,
        &json!({"id": format!("/providers/Microsoft.Management/managementGroups/{}", new.name)}),
    ))
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct NewSubscription {
    subscription_id: Option<String>,
    tenant_id: Option<String>,
    management_group: Option<String>,
}

fn add_subscription(world: &mut World, new: NewSubscription) -> anyhow::Result<Reply> {
    let id = guid_or_new("subscriptionId", new.subscription_id)?;
    let tenant = tenant_or_first(world, new.tenant_id)?;
    let parent = management_group_or_root(world, &tenant, new.management_group)?;
    ensure!(
        world
            .subscriptions
            .get(&id)
            .is_none_or(|old| old.tenant == tenant),
        "subscription {id} belongs to another tenant"
    );
    world.add_subscription(&id, &tenant, &parent);
    Ok(Reply::json(
        201,
        &json!({"subscriptionId": id, "tenantId": tenant}),
    ))
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Registration {
    registration_state: RegistrationState,
}

fn set_registration(
    world: &mut World,
    subscription: &str,
    namespace: &str,
    Registration { registration_state }: Registration,
) -> anyhow::Result<Reply> {
    ensure!(
        world
            .subscriptions
            .contains_key(&subscription.to_lowercase()),
        "subscription {subscription} does not exist; add it with POST /_sim/subscriptions"
    );
    ensure!(
        NAMESPACES
            .iter()
            .any(|known| known.eq_ignore_ascii_case(namespace)),
        "{namespace} is not one of {}",
        NAMESPACES.join(", ")
    );
    world
        .registrations
        .set(subscription, namespace, registration_state);
    Ok(Reply::json(
        200,
        &json!({"registrationState": registration_state}),
    ))
}

fn add_service_principal(world: &mut World, new: InTenant) -> anyhow::Result<Reply> {
    let tenant = tenant_or_first(world, new.tenant_id)?;
    Ok(Reply::json(
        201,
        &world
            .add_application(&tenant, None, Moment::ORIGIN)
            .add_secret(),
    ))
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Rotation {
    #[serde(default)]
    keep_old: bool,
}

fn rotate_secret(world: &mut World, client_id: &str, rotation: Rotation) -> anyhow::Result<Reply> {
    let application = world
        .applications
        .get_mut(&client_id.to_lowercase())
        .filter(|found| found.identity.is_none());
    let application = application
        .with_context(|| format!("no service principal has the client id {client_id}"))?;
    if !rotation.keep_old {
        application.secrets.clear();
    }
    Ok(Reply::json(201, &application.add_secret()))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct NewResource {
    id: String,
    #[serde(default)]
    properties: Map<String, Value>,
}

fn add_resource(
    world: &mut World,
    NewResource { id, mut properties }: NewResource,
) -> anyhow::Result<Reply> {
    let Some(scope) = Scope::parse(&id).filter(|scope| !scope.resource.is_empty()) else {
        bail!("{id} is not the id of a resource");
    };
    let resource_type = scope.resource_type();
    ensure!(
        !resource_type
            .to_lowercase()
            .starts_with("microsoft.managedidentity/"),
        "create identities through ARM"
    );
    let group = scope.group_key().and_then(|key| world.groups.get(&key));
    let location = group
        .with_context(|| format!("the group of {id} does not exist; create it through ARM"))?
        .location
        .clone();
    if resource_type.eq_ignore_ascii_case("Microsoft.KeyVault/vaults") {
        vaults::fill_in(&mut properties, world.tenant_of(&scope).unwrap_or_default());
    }
    let resource = Resource {
        id: scope.id,
        resource_type,
        location,
        tags: [].into(),
        properties,
    };
    Ok(Reply::json_text(
        201,
        &world
            .resources
            .put(&scope.key, resource, Moment::ORIGIN)
            .json,
    ))
}

fn set_node_identities(world: &mut World, client_ids: Vec<String>) -> anyhow::Result<Reply> {
    if let Some(unknown) = client_ids
        .iter()
        .find(|id| !world.applications.contains_key(*id))
    {
        bail!("no identity has the client id {unknown}");
    }
    world.node_identities = client_ids;
    Ok(Reply::json(200, &world.node_identities))
}
