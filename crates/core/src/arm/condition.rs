//! The ABAC condition of a role assignment.

use std::{borrow::Cow, iter};

/// A condition, or none. Two are equal if they differ only in layout, or in how keywords and
/// operators are spelled. Quoted values and attribute names must match exactly.
#[derive(Clone, Debug, Default, Eq)]
pub struct Condition(pub Option<String>);

impl PartialEq for Condition {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0 || self.tokens().eq(other.tokens())
    }
}

impl Condition {
    pub(crate) fn tokens(&self) -> impl Iterator<Item = Cow<'_, str>> {
        let mut rest = self.0.as_deref().unwrap_or_default();
        iter::from_fn(move || {
            let text = rest.trim_start();
            let token;
            (token, rest) = text.split_at(token_length(text)?);
            Some(match token {
                "&&" => "and".into(),
                "||" => "or".into(),
                "!" => "not".into(),
                word if word.starts_with(is_in_word) => word.to_ascii_lowercase().into(),
                other => other.into(),
            })
        })
    }
}

/// `None` at the end of the text.
fn token_length(text: &str) -> Option<usize> {
    let through = |closing| text[1..].find(closing).map_or(text.len(), |end| end + 2);
    Some(match text.chars().next()? {
        '\'' => through('\''),
        '[' => through(']'),
        _ if text.starts_with("&&") || text.starts_with("||") => 2,
        first if is_in_word(first) => text.find(|c| !is_in_word(c)).unwrap_or(text.len()),
        first => first.len_utf8(),
    })
}

fn is_in_word(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, ':' | '-' | '.')
}

#[cfg(test)]
mod tests {
    use super::*;

    const TEXT: &str = "(!(ActionMatches{'a/read'})) OR (@Resource[c:name] StringEquals 'Or b')";

    fn edited(from: &str, to: &str) -> Condition {
        assert!(TEXT.contains(from));
        Condition(Some(TEXT.replace(from, to)))
    }

    #[test]
    fn layout_and_the_spelling_of_keywords_do_not_count() {
        for (from, to) in [
            ("(", "(\r\n\t"),
            (") OR (", ")OR("),
            (" OR ", " or "),
            (" OR ", "||"),
            ("!", "NOT "),
            ("StringEquals ", "stringequals"),
            ("@Resource", "@resource"),
        ] {
            assert_eq!(edited(from, to), Condition(Some(TEXT.into())), "{to:?}");
        }
    }

    #[test]
    fn everything_else_counts() {
        for (from, to) in [
            ("'Or b'", "'or b'"),
            ("'Or b'", "'Or  b'"),
            ("'Or b')", "'Or b\u{e9}"),
            ("c:name", "c:Name"),
            (" OR ", " AND "),
            ("!", ""),
            ("StringEquals", "String Equals"),
            (TEXT, ""),
        ] {
            assert_ne!(edited(from, to), Condition(Some(TEXT.into())), "{to:?}");
        }
    }
}
