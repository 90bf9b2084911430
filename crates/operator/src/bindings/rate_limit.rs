//! Limits how often a namespace can force checks, which spend everybody's budget in Azure.

use std::{collections::HashMap, time::Duration};

use parking_lot::Mutex;
use tokio::time::Instant;

const BURST: u32 = 20;
const INTERVAL: Duration = Duration::from_secs(6);

pub(super) struct RateLimit {
    interval: Duration,
    /// By namespace, when it will have its whole burst again.
    rested_at: Mutex<HashMap<String, Instant>>,
}

impl RateLimit {
    pub fn new(clock_speed: f64) -> Self {
        Self {
            interval: INTERVAL.div_f64(clock_speed),
            rested_at: Mutex::default(),
        }
    }

    /// How long the namespace has to wait, if it has.
    pub fn wait(&self, namespace: &str, now: Instant) -> Option<Duration> {
        self.wait_until(*self.rested_at.lock().get(namespace)?, now)
    }

    /// Takes a turn, or says how long there is to wait for one.
    pub fn take(&self, namespace: &str, now: Instant) -> Result<(), Duration> {
        let mut all = self.rested_at.lock();
        all.retain(|_, rested_at| *rested_at > now);
        let rested_at = all.entry(namespace.into()).or_insert(now);
        self.wait_until(*rested_at, now).map_or(Ok(()), Err)?;
        *rested_at += self.interval;
        Ok(())
    }

    fn wait_until(&self, rested_at: Instant, now: Instant) -> Option<Duration> {
        let wait = (rested_at - now).saturating_sub(self.interval * (BURST - 1));
        (!wait.is_zero()).then_some(wait)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_namespace_gets_a_burst_and_then_a_steady_rate_whatever_the_others_do() {
        let (limit, now) = (RateLimit::new(1.0), Instant::now());
        let turns = |namespace, at| {
            (0..100)
                .filter(|_| limit.take(namespace, at).is_ok())
                .count()
        };
        assert_eq!([turns("shop", now), turns("blog", now)], [20, 20]);
        assert_eq!(limit.wait("shop", now), Some(INTERVAL));
        assert_eq!(turns("shop", now + Duration::from_mins(1)), 10);
        assert_eq!(turns("shop", now + Duration::from_hours(1)), 20);
    }
}
