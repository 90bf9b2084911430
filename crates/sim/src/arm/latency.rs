//! How long calls take.

use std::time::Duration;

use super::{
    call::Call,
    route::{Kind, Verb},
};
use crate::{clock::Clock, settings::Latency};

/// Credential writes that arrive together must overlap even without latency, or a client that
/// does not serialise them would pass here and fail in Azure.
const LEAST_CREDENTIAL_WRITE: Duration = Duration::from_millis(20);

/// In real time. The three PUTs follow recorded traffic; the rest are estimates.
pub fn of(call: &Call, clock: &Clock) -> Duration {
    let (least, most) = match (call.route.kind, call.route.verb) {
        _ if call.settings.latency == Latency::None => (0.0, 0.0),
        (_, Verb::Get | Verb::List) => (0.1, 0.3),
        (Kind::Identity, _) => (2.0, 4.0),
        (Kind::Assignment, Verb::Put) => (3.0, 5.0),
        _ => (0.5, 1.5),
    };
    let latency = clock.real(least + (most - least) * fastrand::f64());
    if call.route.kind == Kind::Credential && call.route.verb.is_change() {
        latency.max(LEAST_CREDENTIAL_WRITE)
    } else {
        latency
    }
}

/// Sleeps, without the timer's millisecond of rounding when there is nothing to wait for.
pub async fn wait(span: Duration) {
    if !span.is_zero() {
        tokio::time::sleep(span).await;
    }
}
