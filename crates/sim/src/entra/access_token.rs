//! What an access token is for, what it carries and how long it lasts.

use serde_json::json;

use super::{error::EntraError, signer::Access};
use crate::{
    settings::{Cloud, Replica, Settings},
    simulator::Simulator,
    wire::Request,
    world::{Application, View, directory::GRAPH_APP_ID},
};

pub struct AccessToken {
    pub text: String,
    /// In real seconds.
    pub lifetime: u32,
}

pub fn issue(
    simulator: &Simulator,
    request: &Request,
    application: &Application,
    resource: &str,
) -> Result<AccessToken, EntraError> {
    let settings = simulator.settings();
    require_resource(&settings, resource)?;
    let usual = if application.identity.is_some() {
        86_399
    } else {
        3_599
    };
    let lifetime = settings.token_lifetime_seconds.unwrap_or(usual);
    let app_id = if is_graph(&settings, request, resource) {
        GRAPH_APP_ID.into()
    } else {
        resource.trim_start_matches("api://").to_lowercase()
    };
    let access = access(simulator, &application.principal_id, &app_id);
    let text = simulator
        .signer
        .issue(application, resource, access, lifetime)?;
    Ok(AccessToken { text, lifetime })
}

/// Whether a token for this resource is one for Graph. As in Azure, the endpoint's URL is one.
pub fn is_graph(settings: &Settings, request: &Request, resource: &str) -> bool {
    let resource = resource.trim_end_matches('/');
    settings.cloud.graph_audiences().contains(&resource)
        || [GRAPH_APP_ID, &request.origin()].contains(&resource)
}

/// One cloud's Entra knows neither the ARM nor the Graph of another.
fn require_resource(settings: &Settings, resource: &str) -> Result<(), EntraError> {
    let is_in = |cloud: Cloud| {
        let resource = resource.trim_end_matches('/');
        cloud.arm_audiences().contains(&resource) || cloud.graph_audiences().contains(&resource)
    };
    if Cloud::ALL
        .into_iter()
        .any(|cloud| cloud != settings.cloud && is_in(cloud))
    {
        let message =
            format!("The resource principal named {resource} was not found in the tenant.");
        return Err(EntraError::new(400, "invalid_resource", 500_011, message));
    }
    Ok(())
}

fn access(simulator: &Simulator, principal: &str, app_id: &str) -> Access {
    let view = View::Replica(Replica::Directory, simulator.moment());
    let limit = simulator.settings().quotas.groups_per_token;
    let directory = &simulator.world.lock().directory;
    let groups = directory.transitive_groups_of(principal, view);
    let fits = groups.len() <= limit;
    Access {
        groups: if fits { groups } else { [].into() },
        omitted: (!fits).then(|| json!({"groups": "src1"})),
        roles: directory.app_roles_of(principal, app_id, view),
    }
}
