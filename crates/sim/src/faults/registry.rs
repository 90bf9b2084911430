//! The installed rules, and the calls that they have parked.

use std::collections::BTreeMap;

use parking_lot::Mutex;
use serde::Serialize;
use tokio::sync::oneshot;

use super::rule::{Rule, Service};
use crate::wire::Request;

#[derive(Default)]
pub struct Faults(Mutex<State>);

#[derive(Default)]
struct State {
    last_id: u64,
    rules: BTreeMap<u64, Installed>,
    parked: BTreeMap<u64, (Parked, oneshot::Sender<()>)>,
}

#[derive(Clone, Serialize)]
pub struct Installed {
    id: u64,
    #[serde(flatten)]
    rule: Rule,
    matched: u64,
    fired: u64,
}

/// A call that waits for a test to release it.
#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Parked {
    id: u64,
    rule: u64,
    method: String,
    path: String,
    client_id: String,
    /// What the call came to, if it has taken effect.
    status: Option<u16>,
}

impl Faults {
    pub fn install(&self, rule: Rule) -> Installed {
        let mut state = self.0.lock();
        state.last_id += 1;
        let installed = Installed {
            id: state.last_id,
            rule,
            matched: 0,
            fired: 0,
        };
        state.rules.insert(installed.id, installed.clone());
        installed
    }

    pub fn rules(&self) -> Vec<Installed> {
        self.0.lock().rules.values().cloned().collect()
    }

    pub fn parked(&self) -> Vec<Parked> {
        self.0
            .lock()
            .parked
            .values()
            .map(|(call, _)| call.clone())
            .collect()
    }

    /// Removes one rule, or all, and releases the calls that they parked. False if `id` is unknown.
    pub fn remove(&self, id: Option<u64>) -> bool {
        let mut state = self.0.lock();
        let known = id.is_none_or(|id| state.rules.contains_key(&id));
        let stays = |rule: u64| id.is_some_and(|id| id != rule);
        state.rules.retain(|rule, _| stays(*rule));
        state.parked.retain(|_, (call, _)| stays(call.rule));
        known
    }

    /// Releases one parked call, or all. False if `id` is unknown.
    pub fn release(&self, id: Option<u64>) -> bool {
        let mut state = self.0.lock();
        match id {
            Some(id) => state.parked.remove(&id).is_some(),
            None => {
                state.parked.clear();
                true
            }
        }
    }

    /// Every matching rule counts the request, and the oldest that is due fires. Returns that one.
    pub fn fire(
        &self,
        service: Service,
        request: &Request,
        client_id: &str,
    ) -> Option<(u64, Rule)> {
        let mut fired = None;
        for installed in self.0.lock().rules.values_mut() {
            if installed.rule.matches(service, request, client_id) {
                installed.matched += 1;
                if fired.is_none() && installed.rule.is_due(installed.matched, installed.fired) {
                    installed.fired += 1;
                    fired = Some((installed.id, installed.rule.clone()));
                }
            }
        }
        fired
    }

    pub async fn park(&self, rule: u64, request: &Request, client_id: &str, status: Option<u16>) {
        let (release, released) = oneshot::channel();
        {
            let mut state = self.0.lock();
            // The rule may have gone while the call was on its way here.
            if !state.rules.contains_key(&rule) {
                return;
            }
            state.last_id += 1;
            let call = Parked {
                id: state.last_id,
                rule,
                method: request.method.to_string(),
                path: request.uri.path().into(),
                client_id: client_id.into(),
                status,
            };
            state.parked.insert(call.id, (call, release));
        }
        // Dropping the sender is the signal.
        released.await.ok();
    }
}
