//! From the text that people paste to checked path segments.

use std::{collections::BTreeMap, str::FromStr};

use super::{
    condition::Condition,
    error::ParseError,
    guid::SubscriptionId,
    variables::{ANY_LABEL, LABEL, substitute},
};

/// What a scope in a binding or a policy is relative to.
#[derive(Clone, Copy, Debug)]
pub struct Context<'a> {
    pub subscription: SubscriptionId,
    pub namespace: &'a str,
    pub variables: &'a BTreeMap<String, String>,
}

impl Context<'_> {
    /// Expands variables, and puts `resourceGroups/...` into the subscription.
    pub(super) fn absolute(&self, text: &str) -> Result<String, ParseError> {
        const GROUPS: &str = "resourcegroups";
        let expanded = self.expand(text.trim())?;
        let path = without_outer_slashes(&expanded);
        let relative = path
            .split('/')
            .next()
            .is_some_and(|s| s.eq_ignore_ascii_case(GROUPS));
        Ok(if relative {
            format!("/subscriptions/{}/{path}", self.subscription)
        } else {
            expanded
        })
    }

    /// Parses a value that is not a scope, such as a GUID, which may be a variable.
    pub(crate) fn parse<T: FromStr<Err = ParseError>>(&self, text: &str) -> Result<T, ParseError> {
        self.expand(text.trim())?.parse()
    }

    /// Expands the variables of an ABAC condition. No value can end a quoted text, or be a wildcard.
    pub(crate) fn condition(&self, text: &str) -> Result<Condition, ParseError> {
        let is_plain = |c: char| c.is_alphanumeric() || "-_./".contains(c);
        let expanded = self.expand_with(text.trim(), |name, value| match value.trim() {
            value if !value.is_empty() && value.chars().all(is_plain) => Ok(value),
            _ => Err(ParseError::NotPlain(name.into())),
        })?;
        match expanded.is_empty() {
            true => Err(ParseError::BlankCondition),
            false => Ok(Condition(Some(expanded))),
        }
    }

    pub(crate) fn expand(&self, text: &str) -> Result<String, ParseError> {
        self.expand_with(text, |_, value| Ok(without_outer_slashes(value)))
    }

    /// `insert` gets the name and value of each variable, and says what takes its place.
    fn expand_with(
        &self,
        text: &str,
        insert: impl for<'v> Fn(&str, &'v str) -> Result<&'v str, ParseError>,
    ) -> Result<String, ParseError> {
        let expanded = substitute(text, |name| {
            let value = match self.namespace_value(name)? {
                Some(value) => value,
                None => {
                    let unknown = || ParseError::UnknownVariable(name.into());
                    self.expand_namespace(self.variables.get(name).ok_or_else(unknown)?)?
                }
            };
            Ok(Some(insert(name, &value)?.into()))
        })?;
        match text.rsplit_once("$(") {
            Some((_, rest)) if !rest.contains(')') => Err(ParseError::Character('$')),
            _ => Ok(expanded),
        }
    }

    /// Expands `$(NAMESPACE)` and `$(LABEL:key)`, and leaves all else as it is.
    pub(crate) fn expand_namespace(&self, text: &str) -> Result<String, ParseError> {
        substitute(text, |name| self.namespace_value(name))
    }

    fn namespace_value(&self, name: &str) -> Result<Option<String>, ParseError> {
        let Some(key) = name.strip_prefix(LABEL) else {
            return Ok((name == "NAMESPACE").then(|| self.namespace.into()));
        };
        let value = (self.variables.get(name)).or_else(|| self.variables.get(ANY_LABEL));
        let value = value.ok_or_else(|| ParseError::MissingLabel(key.into()))?;
        Ok(Some(value.clone()))
    }
}

fn without_outer_slashes(text: &str) -> &str {
    let text = text.trim();
    let text = text.strip_prefix('/').unwrap_or(text);
    text.strip_suffix('/').unwrap_or(text)
}

/// Splits a path, allowing only what Azure's names hold and the characters in `extra`.
pub(super) fn segments<'a>(text: &'a str, extra: &str) -> Result<Vec<&'a str>, ParseError> {
    if text.contains("://") || text.to_ascii_lowercase().contains("portal.azure.com/#") {
        return Err(ParseError::Url);
    }
    // A placeholder that nothing has filled in is far likelier than such a name.
    if text.contains("${") || text.contains("$(") {
        return Err(ParseError::Character('$'));
    }
    let segments: Vec<_> = without_outer_slashes(text).split('/').collect();
    let first_free = first_free_form_segment(&segments);
    for (index, segment) in segments.iter().enumerate() {
        let is_free = first_free.is_some_and(|first| index >= first) && segment.trim() == *segment;
        let allowed = |c: char| is_plain(c) || extra.contains(c) || is_free && is_in_any_name(c);
        if let Some(refused) = segment.chars().find(|&c| !allowed(c)) {
            return Err(ParseError::Character(refused));
        }
    }
    // Web servers drop a trailing dot, so `dns.` could be judged as one group and mean another.
    if segments
        .iter()
        .any(|segment| segment.is_empty() || segment.ends_with('.'))
    {
        return Err(ParseError::Segment);
    }
    Ok(segments)
}

/// Where the names begin that a resource provider may spell as it likes. Groups, management
/// groups and everything in Microsoft.Network have plain names, so an odd one there is a typo.
fn first_free_form_segment(segments: &[&str]) -> Option<usize> {
    let is = |index: usize, word| {
        segments
            .get(index)
            .is_some_and(|s| s.eq_ignore_ascii_case(word))
    };
    let providers = [2, 4].into_iter().find(|&index| is(index, "providers"))?;
    (!is(providers + 1, "Microsoft.Network")).then_some(providers + 3)
}

fn is_plain(c: char) -> bool {
    c.is_alphanumeric() || "-_.()@~=,".contains(c)
}

/// Resource Manager forbids `<>%&:\?` and control characters in every name, and leaves the rest to
/// the provider. `*` is azbind's wildcard, and an invisible character comes from pasting.
fn is_in_any_name(c: char) -> bool {
    let is_invisible = c.is_whitespace() && c != ' '
        || matches!(c, '\u{ad}' | '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}')
        || matches!(c, '\u{2060}'..='\u{206f}' | '\u{feff}');
    !(c.is_control() || is_invisible || "<>%&:\\?*".contains(c))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_resource_has_any_name_that_resource_manager_allows() {
        let sql = "providers/Microsoft.Sql/servers/main/databases";
        let character = |c| Some(ParseError::Character(c));
        for (below_subscription, refusal) in [
            (format!("resourceGroups/g/{sql}/$web"), None),
            (
                format!("resourceGroups/g/{sql}/O'Brien; C# + [old] {{1}} €!"),
                None,
            ),
            (format!("{sql}/$Default"), None),
            (format!("resourceGroups/g/{sql}/a%2Fb"), character('%')),
            (format!("resourceGroups/g/{sql}/a?b"), character('?')),
            (format!("resourceGroups/g/{sql}/a\\b"), character('\\')),
            (format!("resourceGroups/g/{sql}/a\nb"), character('\n')),
            (
                format!("resourceGroups/g/{sql}/a\u{200b}"),
                character('\u{200b}'),
            ),
            (
                format!("resourceGroups/g/{sql}/a /tables/b"),
                character(' '),
            ),
            (format!("resourceGroups/g/{sql}/${{NAME}}"), character('$')),
            (format!("resourceGroups/g/{sql}/*"), character('*')),
            (
                format!("resourceGroups/g/{sql}/.."),
                Some(ParseError::Segment),
            ),
            (format!("resourceGroups/g$/{sql}/a"), character('$')),
            (
                "resourceGroups/g/providers/microsoft.network/dnszones/a;".into(),
                character(';'),
            ),
        ] {
            let path = format!("/subscriptions/s/{below_subscription}");
            assert_eq!(segments(&path, "").err(), refusal, "{path}");
        }
    }
}
