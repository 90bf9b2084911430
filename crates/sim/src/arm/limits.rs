//! Throttling, by the gateway and by providers.

use std::collections::{HashMap, VecDeque};

use super::{
    call::Call,
    error::ArmError,
    route::{Kind, Verb},
    zone_kind::Zone,
};
use crate::{
    clock::{Clock, Seconds},
    settings::Switch,
};

/// All callers of a subscription together get this many times one caller's budget.
const GLOBAL_FACTOR: f64 = 15.0;

#[derive(Default)]
pub struct Limits {
    buckets: HashMap<String, Bucket>,
    windows: HashMap<String, Window>,
}

struct Bucket {
    tokens: f64,
    filled_at: Seconds,
}

#[derive(Default)]
struct Window {
    calls: VecDeque<Seconds>,
    closed_until: Seconds,
}

/// A provider's limit on one kind of call.
struct Rule {
    /// Whose budget it is.
    holder: String,
    calls: usize,
    span: Seconds,
    /// The wait for a caller who goes over.
    penalty: Seconds,
    code: &'static str,
}

impl Limits {
    /// Takes a token from ARM's buckets, and returns the headers that say what is left.
    pub(super) fn charge_gateway(
        &mut self,
        call: &Call,
        clock: &Clock,
    ) -> Result<Vec<(String, u64)>, ArmError> {
        let operation = call.route.verb.action();
        let (size, refill) = if call.route.verb.is_change() {
            (200.0, 10.0)
        } else {
            (250.0, 25.0)
        };
        let principal = call.caller.oid.as_str();
        let (holder, code, levels): (_, _, &[_]) = match &call.route.target.subscription {
            Some(id) => (
                id,
                "SubscriptionRequestsThrottled",
                &[
                    ("subscription", principal, 1.0),
                    ("subscription-global", "", GLOBAL_FACTOR),
                ],
            ),
            None => (
                &call.caller.tid,
                "TenantRequestsThrottled",
                &[("tenant", principal, 1.0)],
            ),
        };
        let now = clock.now();
        let mut headers = Vec::new();
        for (level, caller, factor) in levels {
            let (size, refill) = (size * factor, refill * factor);
            let bucket = self
                .buckets
                .entry(format!("{holder} {caller} {operation}"))
                .or_insert(Bucket {
                    tokens: size,
                    filled_at: now,
                });
            bucket.tokens = f64::min(size, bucket.tokens + (now - bucket.filled_at) * refill);
            bucket.filled_at = now;
            if bucket.tokens < 1.0 {
                let wait = clock.retry_after((1.0 - bucket.tokens) / refill);
                let message = format!(
                    "Number of '{operation}' requests for {level} '{holder}' actor '{principal}' exceeded. Please try again after '{wait}' seconds after additional tokens are available."
                );
                return Err(ArmError::new(429, code, message).with_header("retry-after", wait));
            }
            bucket.tokens -= 1.0;
            headers.push((
                format!("x-ms-ratelimit-remaining-{level}-{operation}s"),
                bucket.tokens as u64,
            ));
        }
        Ok(headers)
    }

    pub(super) fn charge_provider(&mut self, call: &Call, clock: &Clock) -> Result<(), ArmError> {
        let now = clock.now();
        let operation = match call.route.verb {
            Verb::List => "list",
            verb => verb.action(),
        };
        let rules = provider_rules(call);
        let key = |rule: &Rule| format!("{} {} {operation}", rule.code, rule.holder);
        for rule in &rules {
            let window = self.windows.entry(key(rule)).or_default();
            while window
                .calls
                .pop_front_if(|time| *time <= now - rule.span)
                .is_some()
            {}
            if window.closed_until <= now && window.calls.len() >= rule.calls {
                window.closed_until = now + rule.penalty;
            }
            if window.closed_until > now {
                let wait = clock.retry_after(window.closed_until - now - 1e-6);
                let message = format!(
                    "Too many {operation} requests for '{}'. Please retry after {wait} seconds.",
                    rule.holder
                );
                return Err(ArmError::new(429, rule.code, message).with_header("retry-after", wait));
            }
        }
        for rule in &rules {
            self.windows
                .entry(key(rule))
                .or_default()
                .calls
                .push_back(now);
        }
        Ok(())
    }
}

fn provider_rules(call: &Call) -> Vec<Rule> {
    let route = call.route;
    let per_minute = |holder: String, calls, code| {
        vec![Rule {
            holder,
            calls,
            span: 60.0,
            penalty: 5.0,
            code,
        }]
    };
    match route.kind {
        Kind::Identity | Kind::Credential => identity_rules(call),
        Kind::Assignment
            if route.verb.is_change() && call.settings.is_on(Switch::AssignmentWritesThrottled) =>
        {
            let holder = route
                .scope
                .subscription
                .as_ref()
                .unwrap_or(&call.caller.tid);
            per_minute(holder.clone(), 120, "ResourceRequestsThrottled")
        }
        Kind::RecordSet(zone) => {
            let calls = match (zone, route.verb) {
                (Zone::Public, Verb::Get) => 2000,
                (Zone::Public, Verb::List) => 60,
                (Zone::Public, _) | (Zone::Private, Verb::Get) => 200,
                (Zone::Private, Verb::List) => 100,
                (Zone::Private, _) => 60,
            };
            per_minute(route.scope.key.clone(), calls, "TooManyRequests")
        }
        _ => Vec::new(),
    }
}

/// The limits on creation per region (80 a subscription and 400 a tenant in 20 s) need no rule,
/// since these are stricter.
fn identity_rules(call: &Call) -> Vec<Rule> {
    let route = call.route;
    let [tenant, subscription, resource] = match route.verb {
        Verb::Get => [30.0, 10.0, 0.5],
        Verb::List => [15.0, 5.0, 0.25],
        Verb::Put | Verb::Patch | Verb::Delete => [10.0, 2.0, 0.25],
    };
    let one_resource = match route.kind {
        Kind::Credential => Some(call.settings.either(
            Switch::CredentialsHaveOwnBudget,
            &route.scope.key,
            &route.target.key,
        )),
        _ => (route.verb != Verb::List).then_some(&route.target.key),
    };
    // The short window still passes the three writes in a row that were recorded.
    let span = call
        .settings
        .either(Switch::ShortProviderWindow, 20.0, 12.0);
    [
        (one_resource, resource),
        (route.scope.subscription.as_ref(), subscription),
        (Some(&call.caller.tid), tenant),
    ]
    .into_iter()
    .filter_map(|(holder, rate)| {
        Some(Rule {
            holder: holder?.clone(),
            calls: (rate * span) as usize,
            span,
            penalty: 20.0,
            code: "429",
        })
    })
    .collect()
}
