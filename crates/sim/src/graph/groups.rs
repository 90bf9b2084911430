//! Groups and their members.

use serde::Deserialize;
use serde_json::json;

use super::{
    access::{self, require},
    call::{Call, typed},
    error::{GraphError, Outcome},
};
use crate::{
    settings::Switch,
    wire::Reply,
    world::{
        Render, Row, View, World,
        directory::{Directory, Group, GroupKind, Link, Object, link},
    },
};

const MAX_AT_ONCE: usize = 20;

#[derive(Deserialize)]
pub struct Reference {
    #[serde(rename = "@odata.id")]
    pub url: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Update {
    #[serde(rename = "members@odata.bind")]
    members: Vec<String>,
    #[serde(rename = "@odata.type")]
    _type: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Check {
    group_ids: Vec<String>,
}

pub fn find<'a>(
    directory: &'a Directory,
    call: &Call,
    id: &str,
) -> Result<&'a Row<Group>, GraphError> {
    match call.object(directory, id)? {
        Object::Group(group) => Ok(group),
        Object::Principal(_) => Err(call.not_found(id)),
    }
}

pub fn list(directory: &Directory, call: &Call) -> Outcome {
    require(access::may_read_groups(call))?;
    let filter = call.filter(&["displayName", "id"])?;
    let groups = directory.groups.all(call.view).map(|(_, group)| group);
    let own = groups.filter(|group| group.tenant_id == call.caller.tid);
    call.page(
        "groups",
        own.map(|group| group.render())
            .filter(|group| filter.admits(group)),
    )
}

pub fn get(directory: &Directory, call: &Call, id: &str) -> Outcome {
    require(access::may_read_group(directory, call, id))?;
    call.entity(200, "groups", find(directory, call, id)?.render())
}

pub fn delete(directory: &mut Directory, call: &Call, id: &str) -> Outcome {
    require(access::may_manage_group(directory, call, id))?;
    find(directory, call, id)?;
    directory.groups.remove(id, call.moment);
    Ok(Reply::empty(204))
}

/// `v1.0` leaves out service principals. Owning the group is not enough to list it.
pub fn list_members(directory: &Directory, call: &Call, id: &str) -> Outcome {
    require(access::may_read_groups(call))?;
    find(directory, call, id)?;
    let (filter, is_beta) = (call.filter(&["id"])?, call.version == "beta");
    let keeps_deleted = is_beta && call.settings.is_on(Switch::DeletedPrincipalKeepsGrants);
    let render = |member| match directory.object(&call.caller.tid, member, call.view) {
        Some(group @ Object::Group(_)) => Some(typed(group, true)),
        Some(principal) => is_beta.then(|| typed(principal, access::may_read_principals(call))),
        None => keeps_deleted
            .then(|| json!({"@odata.type": "#microsoft.graph.directoryObject", "id": member})),
    };
    let members = directory.members_of(id, call.view).filter_map(render);
    call.page(
        "directoryObjects",
        members.filter(|member| filter.admits(member)),
    )
}

pub fn add_member(directory: &mut Directory, call: &Call, id: &str) -> Outcome {
    add(directory, call, id, &[call.body::<Reference>()?.url])
}

pub fn add_members(directory: &mut Directory, call: &Call, id: &str) -> Outcome {
    add(directory, call, id, &call.body::<Update>()?.members)
}

/// All or none.
fn add(directory: &mut Directory, call: &Call, id: &str, urls: &[String]) -> Outcome {
    let group = changeable(directory, call, id)?;
    if urls.len() > MAX_AT_ONCE {
        return Err(GraphError::bad_request(format!(
            "A call can add at most {MAX_AT_ONCE} members."
        )));
    }
    let mut keys = Vec::new();
    for url in urls {
        let member = call.referenced(url)?;
        if let Object::Principal(_) = call.object(directory, &member)? {
            require(access::may_add_principal(directory, call, id))?;
        }
        if group.kind == GroupKind::Microsoft365 {
            return Err(GraphError::bad_request(
                "A Microsoft 365 group takes only users as members.",
            ));
        }
        let key = link(&member, id);
        if directory.memberships.get(&key).is_some() {
            return Err(GraphError::bad_request(
                "One or more added object references already exist for the following modified properties: 'members'.",
            ));
        }
        keys.push(key);
    }
    for key in keys {
        directory.memberships.put(&key, Link, call.moment);
    }
    Ok(Reply::empty(204))
}

pub fn remove_member(directory: &mut Directory, call: &Call, id: &str, member: &str) -> Outcome {
    changeable(directory, call, id)?;
    if !call.settings.is_on(Switch::DeletedPrincipalKeepsGrants) {
        call.object(directory, member)?;
    }
    let key = link(member, id);
    match (
        directory.memberships.seen(&key, call.view),
        directory.memberships.get(&key),
    ) {
        // That includes a member who was added a moment ago, and who stays.
        (None, _) => Err(call.not_found(member)),
        (Some(_), None) => Err(GraphError::bad_request(
            "One or more removed object references do not exist for the following modified properties: 'members'.",
        )),
        (Some(_), Some(_)) => {
            directory.memberships.remove(&key, call.moment);
            Ok(Reply::empty(204))
        }
    }
}

/// Without `/$ref`, the call deletes the member itself.
pub fn delete_member(world: &mut World, call: &Call, id: &str, member: &str) -> Outcome {
    let directory = &mut world.directory;
    let object = call.object(directory, member)?;
    require(access::may_manage(directory, call, object))?;
    if directory
        .memberships
        .seen(&link(member, id), call.view)
        .is_none()
    {
        return Err(call.not_found(member));
    }
    directory.groups.remove(member, call.moment);
    if let Some(principal) = directory.principals.remove(member, call.moment) {
        world.applications.remove(&principal.app_id);
    }
    Ok(Reply::empty(204))
}

/// It is transitive, so it does not prove a direct membership.
pub fn check_membership(directory: &Directory, call: &Call, id: &str) -> Outcome {
    require(access::may_read_groups(call))?;
    if let Object::Principal(_) = call.object(directory, id)? {
        require(access::may_read_principals(call))?;
    }
    let mut asked = call.body::<Check>()?.group_ids;
    let groups = directory.transitive_groups_of(id, call.view);
    asked.retain(|group| groups.contains(&group.to_lowercase()));
    let body = json!({"@odata.context": call.context("Collection(Edm.String)"), "value": asked});
    Ok(Reply::json(200, &body))
}

/// The group, if the caller can change its members.
fn changeable<'a>(
    directory: &'a Directory,
    call: &Call,
    id: &str,
) -> Result<&'a Row<Group>, GraphError> {
    require(access::may_change_members(directory, call, id))?;
    let is_new = directory.groups.seen(id, call.view).is_none()
        && directory
            .object(&call.caller.tid, id, View::Latest)
            .is_some();
    if is_new {
        return Err(call.not_found_or_bad_request(
            id,
            "The source object or one that it refers to does not exist.",
        ));
    }
    let group = find(directory, call, id)?;
    require(access::may_change_members_of_kind(call, group))?;
    let problem = match group.kind {
        GroupKind::Dynamic => "The members of a dynamic group follow its rule.",
        GroupKind::MailEnabled => "A mail-enabled security group cannot be updated.",
        GroupKind::OnPremises => "A group that is synchronised from on premises cannot be updated.",
        GroupKind::Security | GroupKind::RoleAssignable | GroupKind::Microsoft365 => {
            return Ok(group);
        }
    };
    Err(call.settings.either(
        Switch::OtherErrorStatuses,
        GraphError::bad_request(problem),
        GraphError::denied(),
    ))
}
