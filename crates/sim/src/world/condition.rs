//! Conditions on role assignments (Azure ABAC, version 2.0).

mod expression;
mod parser;

pub use self::expression::Attempt;
use self::expression::Expression;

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
