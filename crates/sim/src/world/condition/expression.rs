//! A parsed condition, and its evaluation.

use std::cmp::Ordering;

use jiff::Timestamp;

use crate::world::roles::wildcard_match;

/// What a condition is judged on.
pub struct Attempt<'a> {
    pub action: &'a str,
    /// Values by attribute, named in full: `@Request[Microsoft.Authorization/…:PrincipalId]`.
    pub attributes: Vec<(String, String)>,
}

#[derive(Clone)]
pub enum Expression {
    All(Vec<Self>),
    Any(Vec<Self>),
    Not(Box<Self>),
    ActionMatches(String),
    /// Only data-plane calls have sub-operations.
    SubOperationMatches,
    Exists(Operand),
    Compare(Operand, Operator, Operand),
}

#[derive(Clone)]
pub enum Operand {
    Attribute(String),
    Values(Vec<String>),
}

#[derive(Clone)]
pub struct Operator {
    /// How many values on each side must pass, for the `ForAnyOfAllValues:` family.
    pub quantifiers: [Quantifier; 2],
    pub domain: Domain,
    pub test: Test,
    pub negated: bool,
    pub ignore_case: bool,
}

#[derive(Clone, Copy)]
pub enum Quantifier {
    Any,
    All,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Domain {
    String,
    Guid,
    Bool,
    Numeric,
    DateTime,
}

#[derive(Clone, Copy)]
pub enum Test {
    Order(fn(Ordering) -> bool),
    StartsWith,
    Like,
}

impl Expression {
    pub fn holds(&self, attempt: &Attempt) -> bool {
        match self {
            Self::All(terms) => terms.iter().all(|term| term.holds(attempt)),
            Self::Any(terms) => terms.iter().any(|term| term.holds(attempt)),
            Self::Not(term) => !term.holds(attempt),
            Self::ActionMatches(pattern) => {
                wildcard_match(&pattern.to_lowercase(), &attempt.action.to_lowercase())
            }
            Self::SubOperationMatches => false,
            Self::Exists(operand) => !operand.values(attempt).is_empty(),
            Self::Compare(left, operator, right) => {
                let [each_left, each_right] = operator.quantifiers;
                let right = right.values(attempt);
                each_left.holds(&left.values(attempt), |a| {
                    each_right.holds(&right, |b| operator.passes(a, b))
                })
            }
        }
    }
}

impl Operand {
    fn values<'a>(&'a self, attempt: &'a Attempt) -> Vec<&'a str> {
        match self {
            Self::Values(values) => values.iter().map(String::as_str).collect(),
            Self::Attribute(wanted) => {
                let found = attempt
                    .attributes
                    .iter()
                    .filter(|(name, _)| name.eq_ignore_ascii_case(wanted));
                found.map(|(_, value)| value.as_str()).collect()
            }
        }
    }
}

impl Quantifier {
    /// An attribute that the call lacks fails every comparison, the negated ones too.
    fn holds(self, values: &[&str], passes: impl Fn(&str) -> bool) -> bool {
        match self {
            Self::Any => values.iter().any(|value| passes(value)),
            Self::All => !values.is_empty() && values.iter().all(|value| passes(value)),
        }
    }
}

impl Operator {
    fn passes(&self, left: &str, right: &str) -> bool {
        let fold = |text: &str| {
            if self.ignore_case {
                text.to_lowercase()
            } else {
                text.to_owned()
            }
        };
        let (left, right) = (fold(left), fold(right));
        let outcome = match self.test {
            Test::Order(accepts) => self.domain.compare(&left, &right).map(accepts),
            Test::StartsWith => Some(left.starts_with(&right)),
            Test::Like => Some(wildcard_match(&right, &left)),
        };
        outcome.is_some_and(|passed| passed != self.negated)
    }
}

impl Domain {
    /// `None` unless both are values of this domain.
    pub fn compare(self, left: &str, right: &str) -> Option<Ordering> {
        fn parsed<T: std::str::FromStr + Ord>(left: &str, right: &str) -> Option<Ordering> {
            Some(left.parse::<T>().ok()?.cmp(&right.parse().ok()?))
        }
        match self {
            Self::String => Some(left.cmp(right)),
            Self::Guid => parsed::<uuid::Uuid>(left, right),
            Self::Bool => parsed::<bool>(&left.to_lowercase(), &right.to_lowercase()),
            Self::Numeric => parsed::<i64>(left, right),
            Self::DateTime => parsed::<Timestamp>(left, right),
        }
    }
}
