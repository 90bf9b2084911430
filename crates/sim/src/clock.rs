//! Simulated time, which throttling, lag and latency follow.

use std::time::{Duration, Instant};

use jiff::Timestamp;
use parking_lot::Mutex;

/// A span of simulated time, or a point in it counted from the start.
pub type Seconds = f64;

pub struct Clock(Mutex<Pace>);

/// The speed since it was last changed.
struct Pace {
    since: Instant,
    reading: Seconds,
    speed: f64,
}

impl Pace {
    fn now(&self) -> Seconds {
        self.reading + self.since.elapsed().as_secs_f64() * self.speed
    }
}

impl Clock {
    pub fn new(speed: f64) -> Self {
        Self(Mutex::new(Pace {
            since: Instant::now(),
            reading: 0.0,
            speed,
        }))
    }

    pub fn now(&self) -> Seconds {
        self.0.lock().now()
    }

    pub fn set_speed(&self, speed: f64) {
        let mut pace = self.0.lock();
        *pace = Pace {
            reading: pace.now(),
            since: Instant::now(),
            speed,
        };
    }

    /// How long a simulated span lasts for a client.
    pub fn real(&self, span: Seconds) -> Duration {
        Duration::try_from_secs_f64(span / self.0.lock().speed).unwrap_or_default()
    }

    /// A wait as `Retry-After` gives it: whole real seconds, at least one.
    pub fn retry_after(&self, span: Seconds) -> u64 {
        (self.real(span).as_secs_f64().ceil() as u64).max(1)
    }
}

/// Real time in seconds since the Unix epoch.
pub fn unix_now() -> f64 {
    Timestamp::now().as_duration().as_secs_f64()
}

/// A real time as Azure prints it, with seven fractional digits.
pub fn azure_time(time: Timestamp) -> String {
    format!("{time:.7}")
}
