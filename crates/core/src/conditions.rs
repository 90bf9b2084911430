//! Builds the kstatus conditions of every kind.
//!
//! An object that is not `Ready` is also either `Reconciling` or `Stalled`. GitOps tools wait on
//! the first and fail on the second.

use std::time::Duration;

use azbind_api::conditions::{self, Condition, Stamper, kind, reason};
use jiff::Timestamp;

/// `lastTransitionTime` is rounded down by up to this, which must not shorten a grace period.
const ROUNDING: Duration = Duration::from_secs(1);

/// When an object that is not ready turns from `Reconciling` to `Stalled`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stall {
    /// Time alone may mend it.
    Never,
    /// Once `Ready` has had the same reason for this long. What is missing may be on its way,
    /// in the same apply.
    After(Duration),
    /// A person must act.
    Now,
}

/// The next conditions of one object. Those that are neither set nor kept are dropped.
///
/// An unchanged state gives conditions that equal the previous ones, and so needs no write.
pub struct Conditions<'a> {
    stamper: Stamper<'a>,
    next: Vec<Condition>,
}

impl<'a> Conditions<'a> {
    pub fn new(previous: &'a [Condition], generation: Option<i64>, now: Timestamp) -> Self {
        Self {
            stamper: Stamper {
                previous,
                generation,
                now,
            },
            next: Vec::new(),
        }
    }

    pub fn previous(&self, kind: &str) -> Option<&'a Condition> {
        conditions::find(self.stamper.previous, kind)
    }

    /// The previous condition, if it was true of the present generation.
    pub fn previously_true(&self, kind: &str) -> Option<&'a Condition> {
        let generation = self.stamper.generation;
        (self.previous(kind)).filter(|c| c.status == "True" && c.observed_generation == generation)
    }

    /// For how long a condition that has been set or kept has had its status and reason.
    pub fn age(&self, kind: &str) -> Option<Duration> {
        let since = conditions::find(&self.next, kind)?.last_transition_time.0;
        let age = self.stamper.now.duration_since(since);
        Some(age.try_into().unwrap_or_default())
    }

    pub fn set(&mut self, kind: &str, is_true: bool, reason: &str, message: &str) {
        self.put(self.stamper.condition(kind, is_true, reason, message));
    }

    pub fn set_true(&mut self, kind: &str, message: &str) {
        self.set(kind, true, reason::SUCCEEDED, message);
    }

    pub fn set_false(&mut self, kind: &str, reason: &str, message: &str) {
        self.set(kind, false, reason, message);
    }

    /// Carries the previous condition over as it is, with its generation.
    pub fn keep(&mut self, kind: &str) {
        if let Some(previous) = self.previous(kind) {
            self.put(previous.clone());
        }
    }

    pub fn ready(&mut self, message: &str) {
        self.set_true(kind::READY, message);
    }

    /// Sets `Ready` to false, with `Reconciling` or `Stalled` beside it. Returns how long it is
    /// until `Stalled`, while a grace period runs.
    pub fn not_ready(&mut self, reason: &str, message: &str, stall: Stall) -> Option<Duration> {
        self.set_false(kind::READY, reason, message);
        let age = self.age(kind::READY).unwrap_or_default();
        let left = match stall {
            Stall::Never => None,
            Stall::After(grace) => Some(grace.saturating_add(ROUNDING).saturating_sub(age)),
            Stall::Now => Some(Duration::ZERO),
        };
        let abnormal = match left {
            Some(Duration::ZERO) => kind::STALLED,
            _ => kind::RECONCILING,
        };
        self.set(abnormal, true, reason, message);
        left.filter(|left| !left.is_zero())
    }

    /// In the order that the API server stores after an apply: the previous conditions keep
    /// their places, and new ones follow, `Ready` first.
    pub fn build(mut self) -> Vec<Condition> {
        let previous = self.stamper.previous;
        self.next.sort_by_key(|condition| {
            let place = previous.iter().position(|p| p.type_ == condition.type_);
            (place.unwrap_or(usize::MAX), condition.type_ != kind::READY)
        });
        self.next
    }

    fn put(&mut self, condition: Condition) {
        self.next.retain(|other| other.type_ != condition.type_);
        self.next.push(condition);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const GRACE: Stall = Stall::After(Duration::from_secs(30));

    fn at(millis: i64) -> Timestamp {
        Timestamp::from_millisecond(millis).unwrap()
    }

    fn not_ready(
        previous: &[Condition],
        millis: i64,
        reason: &str,
        stall: Stall,
    ) -> (Vec<Condition>, Option<Duration>) {
        let mut conditions = Conditions::new(previous, Some(1), at(millis));
        let left = conditions.not_ready(reason, "why", stall);
        (conditions.build(), left)
    }

    fn kinds(conditions: &[Condition]) -> Vec<&str> {
        conditions.iter().map(|c| c.type_.as_str()).collect()
    }

    #[test]
    fn an_unready_object_is_reconciling_or_stalled() {
        let (before, _) = not_ready(&[], 900, "Missing", GRACE);
        for (millis, reason, stall, abnormal, left) in [
            (30_500, "Missing", GRACE, "Reconciling", Some(500)),
            (31_000, "Missing", GRACE, "Stalled", None),
            (31_000, "Other", GRACE, "Reconciling", Some(31_000)),
            (999_000, "Missing", Stall::Never, "Reconciling", None),
            (900, "Missing", Stall::Now, "Stalled", None),
        ] {
            let (after, stalls_in) = not_ready(&before, millis, reason, stall);
            assert_eq!(kinds(&after), ["Ready", abnormal], "{millis} {stall:?}");
            assert_eq!(stalls_in, left.map(Duration::from_millis));
        }
    }

    #[test]
    fn an_unchanged_state_gives_equal_conditions() {
        let (before, _) = not_ready(&[], 900, "Missing", GRACE);
        assert_eq!(not_ready(&before, 5_000, "Missing", GRACE).0, before);
    }

    #[test]
    fn conditions_keep_their_places_and_those_not_kept_go() {
        let mut first = Conditions::new(&[], Some(1), at(0));
        first.set_true("Kept", "");
        first.not_ready("Missing", "", Stall::Now);
        let first = first.build();
        assert_eq!(kinds(&first), ["Ready", "Kept", "Stalled"]);

        let mut second = Conditions::new(&first, Some(2), at(9_000));
        assert_eq!(second.previously_true("Kept"), None);
        second.set_true("New", "");
        second.keep("Kept");
        second.ready("");
        let second = second.build();
        assert_eq!(kinds(&second), ["Ready", "Kept", "New"]);
        assert_eq!(second[1], first[1]);
    }
}
