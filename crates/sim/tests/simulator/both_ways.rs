//! Runs a test with the simulator's unconfirmed behaviour as it is, and flipped.

use serde_json::json;

use crate::process::Sim;

/// Each probe's outcome: by default, and with every switch flipped.
pub struct Probes {
    flipped: bool,
}

impl Probes {
    #[track_caller]
    pub fn check(&self, got: impl ToString, likely: &str, other: &str) {
        assert_eq!(got.to_string(), if self.flipped { other } else { likely });
    }
}

pub async fn both_ways(test: impl AsyncFn(&Sim, Probes)) {
    for flipped in [false, true] {
        let sim = Sim::start().await;
        sim.set(json!({"flipUnconfirmed": flipped})).await;
        test(&sim, Probes { flipped }).await;
    }
}
