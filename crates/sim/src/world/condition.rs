//! Conditions on role assignments (Azure ABAC, version 2.0).

mod parser;

use std::cmp::Ordering;

use jiff::Timestamp;

use super::roles::wildcard_match;

#[derive(Clone)]
pub struct Condition {
    pub text: String,
    expression: Expression,
}

impl PartialEq for Condition {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

/// What a condition is judged on.
pub struct Attempt<'a> {
    pub action: &'a str,
    /// Values by attribute, named in full: `@Request[Microsoft.Authorization/…:PrincipalId]`.
    pub attributes: Vec<(String, String)>,
}

impl Condition {
    pub fn parse(text: String) -> Result<Self, String> {
        Ok(Self {
            expression: parser::parse(&text)?,
            text,
        })
    }

    pub fn allows(&self, attempt: &Attempt) -> bool {
        self.expression.holds(attempt)
    }
}

#[derive(Clone)]
enum Expression {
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
enum Operand {
    Attribute(String),
    Values(Vec<String>),
}

#[derive(Clone)]
struct Operator {
    /// How many values on each side must pass, for the `ForAnyOfAllValues:` family.
    quantifiers: [Quantifier; 2],
    domain: Domain,
    test: Test,
    negated: bool,
    ignore_case: bool,
}

#[derive(Clone, Copy)]
enum Quantifier {
    Any,
    All,
}

#[derive(Clone, Copy, PartialEq)]
enum Domain {
    String,
    Guid,
    Bool,
    Numeric,
    DateTime,
}

#[derive(Clone, Copy)]
enum Test {
    Order(fn(Ordering) -> bool),
    StartsWith,
    Like,
}

impl Expression {
    fn holds(&self, attempt: &Attempt) -> bool {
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
    fn compare(self, left: &str, right: &str) -> Option<Ordering> {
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

#[cfg(test)]
mod tests {
    use super::*;

    fn judge(text: &str) -> Result<bool, String> {
        let attributes = [
            ("name", "Alpha"),
            ("size", "10"),
            ("id", "acdd72a7-3385-48ef-bd42-f606fba81ae7"),
        ];
        let attributes = attributes
            .map(|(name, value)| (format!("@Request[{name}]"), value.to_owned()))
            .into();
        Ok(Condition::parse(text.into())?.allows(&Attempt {
            action: "A.B/things/write",
            attributes,
        }))
    }

    #[test]
    fn conditions_are_evaluated() {
        for (text, expected) in [
            ("ActionMatches{'a.b/things/*'}", true),
            (
                "!(ActionMatches{'A.B/things/write'} AND NOT SubOperationMatches{'Blob.List'})",
                false,
            ),
            ("@Request[name] StringEquals 'alpha'", false),
            ("@Request[name] StringEqualsIgnoreCase 'alpha'", true),
            (
                "@Request[name] StringNotStartsWith 'Al' || @Request[name] StringLike 'A*a'",
                true,
            ),
            ("@Resource[name] StringNotEquals 'x'", false),
            (
                "@Resource[name] ForAllOfAllValues:StringNotEquals {'x'}",
                false,
            ),
            ("Exists @Request[name] && NotExists @Resource[name]", true),
            ("@Request[size] NumericGreaterThan 9", true),
            (
                "@Request[id] ForAnyOfAnyValues:GuidEquals {ACDD72A7338548EFBD42F606FBA81AE7}",
                true,
            ),
            (
                "@Request[name] ForAnyOfAllValues:StringNotEquals {'Beta', 'Alpha'}",
                false,
            ),
            (
                "@Request[name] ForAnyOfAnyValues:StringNotEquals {'Beta', 'Alpha'}",
                true,
            ),
        ] {
            assert_eq!(judge(text), Ok(expected), "{text}");
        }
    }

    #[test]
    fn malformed_conditions_are_refused_with_the_reason() {
        for (text, reason) in [
            ("(ActionMatches{'a'}", "expected )"),
            ("ActionMatches{'a'})", "expected the end"),
            ("ActionMatches{'a}", "no closing '"),
            (
                "Exists @Request[a] AND Exists @Request[b] OR Exists @Request[c]",
                "parentheses",
            ),
            ("@Request[a] StringIs 'b'", "not an operator"),
            ("@Request[a] GuidLike 'b'", "not an operator"),
            ("@Caller[a] StringEquals 'b'", "attribute source"),
            ("@Request[a] StringEquals b", "quotes"),
            ("@Request[a] StringEquals {'b', 'c'}", "several values"),
            (
                "@Request[a] ForAnyOfAnyValues:GuidEquals {}",
                "expected a value",
            ),
            (
                "@Request[a] ForAnyOfAnyValues:GuidEquals {Reader}",
                "does not suit",
            ),
            (&"(".repeat(8000), "nested"),
        ] {
            let error = judge(text).unwrap_err();
            assert!(error.contains(reason), "{text}: {error}");
        }
    }
}
