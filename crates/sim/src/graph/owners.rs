//! The owners of groups and service principals.

use super::{
    access::{self, require},
    call::{Call, typed},
    error::{GraphError, Outcome},
    groups::{self, Reference},
    principals,
};
use crate::{
    wire::Reply,
    world::directory::{Directory, Link, Object, link},
};

#[derive(Clone, Copy)]
pub enum Owned {
    Group,
    Principal,
}

pub fn handle(
    directory: &mut Directory,
    call: &Call,
    owned: Owned,
    key: &str,
    rest: &[&str],
) -> Outcome {
    let (id, may_manage) = match owned {
        Owned::Group => {
            let may_manage = access::may_manage_group(directory, call, key);
            require(may_manage || access::may_read_groups(call))?;
            (groups::find(directory, call, key)?.id.clone(), may_manage)
        }
        Owned::Principal => {
            let id = principals::find_readable(directory, call, key)?.id.clone();
            let may_manage = access::may_manage_principal(directory, call, &id);
            (id, may_manage)
        }
    };
    match (call.request.method.as_str(), rest) {
        ("GET", []) => {
            let owners = directory.owners_of(&id, call.view);
            let found = owners.filter_map(|owner| call.object(directory, owner).ok());
            let is_readable = access::may_read_principals(call);
            call.page(
                "directoryObjects",
                found.map(|owner| typed(owner, is_readable)),
            )
        }
        ("POST", ["$ref"]) => {
            require(may_manage)?;
            add(directory, call, &id)
        }
        ("DELETE", [owner, "$ref"]) => {
            require(may_manage)?;
            let removed = directory.ownerships.remove(&link(&id, owner), call.moment);
            removed
                .map(|_| Reply::empty(204))
                .ok_or_else(|| call.not_found(owner))
        }
        _ => Err(call.unsupported()),
    }
}

fn add(directory: &mut Directory, call: &Call, id: &str) -> Outcome {
    let owner = call.referenced(&call.body::<Reference>()?.url)?;
    if let Object::Group(_) = call.object(directory, &owner)? {
        return Err(GraphError::bad_request("A group cannot be an owner."));
    }
    let key = link(id, &owner);
    if directory.ownerships.get(&key).is_some() {
        return Err(GraphError::bad_request(
            "One or more added object references already exist for the following modified properties: 'owners'.",
        ));
    }
    directory.ownerships.put(&key, Link, call.moment);
    Ok(Reply::empty(204))
}
