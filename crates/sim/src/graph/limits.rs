//! Graph's throttling, which counts resource units and writes.

use std::collections::{HashMap, HashSet, VecDeque};

use http::Method;

use super::error::GraphError;
use crate::{
    clock::{Clock, Seconds},
    entra::signer::Claims,
};

#[derive(Default)]
pub struct GraphLimits {
    /// For each budget, when something was spent and how much.
    spent: HashMap<String, VecDeque<(Seconds, u64)>>,
    /// The callers whose last read went to the replica that is up to date.
    served_current: HashSet<String>,
}

struct Budget {
    name: String,
    size: u64,
    span: Seconds,
    cost: u64,
}

/// What a call costs.
pub fn units(method: &Method, path: &[&str]) -> u64 {
    match (method, path.last()) {
        (_, Some(&"checkmembergroups")) => 4,
        (&Method::GET, Some(&"members")) => 3,
        (&Method::GET, Some(&("approleassignments" | "memberof"))) => 2,
        _ => 1,
    }
}

impl GraphLimits {
    /// The limit on units is that of the smallest tenants.
    pub(super) fn charge(
        &mut self,
        caller: &Claims,
        units: u64,
        is_write: bool,
        clock: &Clock,
    ) -> Result<(), GraphError> {
        let (now, Claims { appid, tid, .. }) = (clock.now(), caller);
        let budget = |name, size, span, cost| Budget {
            name,
            size,
            span,
            cost,
        };
        let mut budgets = vec![budget(format!("units {appid}"), 3500, 10.0, units)];
        if is_write {
            budgets.push(budget(format!("writes {appid}"), 3000, 150.0, 1));
            budgets.push(budget(format!("writes {tid}"), 18_000, 300.0, 1));
        }
        for Budget {
            name,
            size,
            span,
            cost,
        } in &budgets
        {
            let spent = self.spent.entry(name.clone()).or_default();
            while spent
                .pop_front_if(|(time, _)| *time <= now - span)
                .is_some()
            {}
            if let Some((oldest, _)) = spent.front()
                && spent.iter().map(|(_, cost)| cost).sum::<u64>() + cost > *size
            {
                let wait = clock.real(oldest + span - now).as_secs_f64();
                return Err(GraphError::throttled(wait.max(0.001)));
            }
        }
        for Budget { name, cost, .. } in budgets {
            self.spent.entry(name).or_default().push_back((now, cost));
        }
        Ok(())
    }

    /// True and false in turn, for each caller.
    pub(super) fn alternate(&mut self, caller: &Claims) -> bool {
        !self.served_current.remove(&caller.appid)
            && self.served_current.insert(caller.appid.clone())
    }
}
