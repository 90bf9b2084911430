//! Long-running operations, and the two URLs at which a client polls one.

use std::iter;

use serde_json::json;

use super::bad_request;
use crate::{
    arm::{
        call::Call,
        error::{ArmError, Outcome},
    },
    settings::Switch,
    wire::Reply,
    world::{
        Moment, Resource, World,
        cosmos::{Cosmos, Operation},
        new_guid,
    },
};

/// Accepts the call. `change` is given the moment at which it is to show.
pub fn begin(
    world: &mut World,
    call: &Call,
    account: &Resource,
    change: impl FnOnce(&mut Cosmos, Moment) -> Result<(), String>,
) -> Outcome {
    let ends_at = call.moment.now + call.settings.operation_seconds;
    let mut query = format!("api-version={}", call.route.api_version);
    if !call.settings.is_on(Switch::PollingUrlsUnsigned) {
        query += &signature();
    }
    let operation = Operation {
        target: call.key().into(),
        began_at: call.moment.now,
        ends_at,
        failure: change(
            &mut world.cosmos,
            Moment {
                now: ends_at,
                ..call.moment
            },
        )
        .err(),
        query,
    };
    if call.settings.operation_seconds == 0.0 {
        return outcome(&world.cosmos, &operation);
    }
    let id = new_guid();
    let reply = accepted(call, account, &format!("{id}?{}", operation.query));
    world.cosmos.operations.insert(id, operation);
    Ok(reply)
}

/// `operation` is its id and query.
fn accepted(call: &Call, account: &Resource, operation: &str) -> Reply {
    let origin = call.request.origin();
    let status_url = format!(
        "{origin}/subscriptions/{}/providers/Microsoft.DocumentDB/locations/{}/operationsStatus/{operation}",
        call.route.scope.subscription.as_deref().unwrap_or_default(),
        account.location.as_deref().unwrap_or_default(),
    );
    let result_url = format!(
        "{origin}{}/operationResults/{operation}",
        call.request.uri.path()
    );
    let reply = Reply::json(202, &json!({"status": "Enqueued"}))
        .header("azure-asyncoperation", status_url)
        .header("location", result_url);
    if call.settings.is_on(Switch::CosmosSendsRetryAfter) {
        reply.header("retry-after", 1)
    } else {
        reply
    }
}

/// As long as ARM's, and with escapes that do not survive being decoded and encoded again.
fn signature() -> String {
    let random = |length| String::from_iter(iter::repeat_with(fastrand::alphanumeric).take(length));
    let (t, c, s, h) = (fastrand::u64(..), random(2700), random(340), random(43));
    format!("&t={t}&c={c}&s={s}%20%2B&h={h}")
}

pub fn status(world: &World, call: &Call) -> Outcome {
    let (operation, now) = (find(world, call)?, call.moment.now);
    let body = match &operation.failure {
        _ if now < operation.began_at.midpoint(operation.ends_at) => json!({"status": "Enqueued"}),
        _ if now < operation.ends_at => json!({"status": "Dequeued"}),
        None => json!({"status": "Succeeded"}),
        Some(message) => {
            json!({"status": "Failed", "error": {"code": "BadRequest", "message": message}})
        }
    };
    Ok(Reply::json(200, &body))
}

/// No reply was recorded here, so these follow ARM's rules for `Location`.
pub fn result(world: &World, call: &Call) -> Outcome {
    let operation = find(world, call)?;
    if call.moment.now < operation.ends_at {
        let url = format!("{}{}", call.request.origin(), call.request.uri);
        return Ok(Reply::empty(202).header("location", url));
    }
    outcome(&world.cosmos, operation)
}

fn outcome(cosmos: &Cosmos, operation: &Operation) -> Outcome {
    if let Some(message) = &operation.failure {
        return Err(bad_request(message));
    }
    let key = &operation.target;
    let assignment = cosmos.assignments.get(key).map(|row| &row.json);
    let json = assignment.or(cosmos.roles.get(key).map(|row| &row.json));
    Ok(json.map_or(Reply::empty(200), |json| Reply::json_text(200, json)))
}

fn find<'a>(world: &'a World, call: &Call) -> Result<&'a Operation, ArmError> {
    let id = call.route.name.to_lowercase();
    let Some(operation) = world.cosmos.operations.get(&id) else {
        return Err(ArmError::new(
            404,
            "NotFound",
            format!("There is no operation [{id}]."),
        ));
    };
    if call.request.raw_query() != operation.query {
        let message = "The polling URL is not the one that was handed out.";
        return Err(ArmError::invalid("InvalidAsyncOperationUrl", message).by_gateway());
    }
    Ok(operation)
}
