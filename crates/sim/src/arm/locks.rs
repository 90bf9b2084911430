//! Management locks, and what they forbid.

use serde::Deserialize;

use super::{
    call::{Call, deleted, put_status, stored},
    error::{ArmError, Outcome},
    route::{Kind, Verb},
};
use crate::{
    settings::Switch,
    wire::Reply,
    world::{Lock, LockLevel, View, World, is_within},
};

#[derive(Deserialize)]
struct Properties {
    level: LockLevel,
    notes: Option<String>,
}

pub fn handle(world: &mut World, call: &Call) -> Outcome {
    let route = call.route;
    let existing = world.locks.get(call.key());
    match (route.verb, existing) {
        (Verb::List, _) => {
            let related = |lock: &Lock| {
                is_within(&lock.scope.key, call.key()) || is_within(call.key(), &lock.scope.key)
            };
            call.page(
                world
                    .locks
                    .all(call.view())
                    .filter(|(_, lock)| related(lock)),
                stored,
            )
        }
        (Verb::Get, Some(lock)) => Ok(Reply::json_text(200, &lock.json)),
        (Verb::Get, None) => Err(ArmError::new(
            404,
            "LockNotFound",
            format!("The lock '{}' could not be found.", route.name),
        )),
        (Verb::Put, _) => {
            let status = put_status(existing.is_some());
            let Properties { level, notes } = call.properties()?;
            let lock = Lock {
                id: route.target.id.clone(),
                scope: route.scope.clone(),
                level,
                notes,
            };
            Ok(Reply::json_text(
                status,
                &world.locks.put(call.key(), lock, call.moment).json,
            ))
        }
        (Verb::Delete, _) => Ok(deleted(
            world.locks.remove(call.key(), call.moment).is_some(),
        )),
        (Verb::Patch, _) => Err(call.unsupported()),
    }
}

pub fn enforce(world: &World, call: &Call) -> Result<(), ArmError> {
    let route = call.route;
    if route.kind == Kind::Lock || !route.verb.is_change() {
        return Ok(());
    }
    let exempt = route.kind == Kind::Assignment
        && call.settings.is_on(Switch::ReadOnlyLockAllowsAssignments);
    let forbids = |lock: &Lock| {
        let above = is_within(call.key(), &lock.scope.key);
        match route.verb {
            Verb::Delete => above || is_within(&lock.scope.key, call.key()),
            _ => above && lock.level == LockLevel::ReadOnly && !exempt,
        }
    };
    let locks = world
        .locks
        .all(View::Latest)
        .filter(|(_, lock)| forbids(lock));
    let locked: Vec<&str> = locks.map(|(_, lock)| lock.scope.display()).collect();
    if locked.is_empty() {
        return Ok(());
    }
    let message = format!(
        "The scope '{}' cannot perform {} operation because following scope(s) are locked: '{}'. Please remove the lock and try again.",
        route.target.id,
        route.verb.action(),
        locked.join(","),
    );
    Err(ArmError::new(409, "ScopeLocked", message))
}
