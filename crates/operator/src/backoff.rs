//! The delays between retries.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};

/// Far past the point at which any delay has reached its limit.
const MAX_DOUBLINGS: usize = 32;

/// The delay after `failures` earlier failures in a row: `first`, doubling up to `longest`.
pub(crate) fn exponential(first: Duration, longest: Duration, failures: usize) -> Duration {
    let builder = ExponentialBuilder::new()
        .with_min_delay(first)
        .with_max_delay(longest)
        .without_max_times();
    (builder.build().nth(failures.min(MAX_DOUBLINGS))).unwrap_or(longest)
}

/// Within a tenth either way, so that objects made together drift apart.
pub(crate) fn jitter(delay: Duration) -> Duration {
    delay.mul_f64(0.9 + 0.2 * fastrand::f64())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_delay_doubles_up_to_its_limit() {
        let (first, longest) = (Duration::from_secs(5), Duration::from_secs(30));
        let delays = [0, 1, 2, 3, usize::MAX].map(|n| exponential(first, longest, n).as_secs());
        assert_eq!(delays, [5, 10, 20, 30, 30]);
    }
}
