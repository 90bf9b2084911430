//! The scopes that a policy allows.

use std::fmt;

use super::{
    error::ParseError,
    guid::SubscriptionId,
    path::{self, Context},
    scope::Scope,
};

/// A policy's scope: it covers itself and what lies below, and `*` matches within one segment.
#[derive(Clone, Debug)]
pub struct ScopePattern {
    absolute: String,
    /// In lower case.
    segments: Vec<String>,
}

impl ScopePattern {
    pub fn resolve(text: &str, context: &Context<'_>) -> Result<Self, ParseError> {
        let absolute = context.absolute(text)?;
        let folded = absolute.to_ascii_lowercase();
        let segments = path::segments(&folded, "*")?;
        // A pattern that stopped at `subscriptions` or `resourceGroups` would cover them all,
        // which nobody should get by leaving something out.
        match segments.as_slice() {
            ["subscriptions", _, "resourcegroups"] => Err(ParseError::Shape),
            ["subscriptions", _, ..] | ["providers", _, _, _] => Ok(Self {
                absolute,
                segments: segments.into_iter().map(Into::into).collect(),
            }),
            _ => Err(ParseError::Shape),
        }
    }

    /// The pattern for this scope, with `*` in place of each of the `wild` texts.
    pub(crate) fn of(scope: &Scope, wild: &[String]) -> Self {
        let absolute = (wild.iter()).fold(scope.to_string(), |text, w| text.replace(w, "*"));
        let segments = absolute.split('/').skip(1).map(str::to_ascii_lowercase);
        Self {
            segments: segments.collect(),
            absolute,
        }
    }

    pub fn covers(&self, scope: &Scope) -> bool {
        let mut theirs = scope.segments();
        self.segments.iter().all(|glob| {
            theirs
                .next()
                .is_some_and(|s| matches(glob, &s.to_ascii_lowercase()))
        })
    }

    /// Whether the pattern spells out this very scope.
    pub fn names(&self, scope: &Scope) -> bool {
        scope
            .segments()
            .map(str::to_ascii_lowercase)
            .eq(self.segments.iter().cloned())
    }

    /// The narrowest scope that holds all that the pattern covers.
    pub fn root(&self) -> Option<Scope> {
        let text = &self.absolute;
        let ends = text.match_indices('/').map(|(at, _)| at);
        (ends.chain([text.len()]).rev()).find_map(|end| text[..end].parse().ok())
    }

    /// The last segment, if the pattern stops short of a resource's name and has no `*` there to
    /// show that it means to. A template with an empty value leaves such a pattern.
    #[doc(hidden)]
    pub fn open_end(&self) -> Option<&str> {
        let is_in_group = (self.segments.get(2)).is_some_and(|s| s == "resourcegroups");
        let below = self.segments.get(if is_in_group { 4 } else { 2 }..)?;
        let is_open = self.segments.first()? == "subscriptions"
            && below.first()? == "providers"
            // `providers` and a namespace, then types and names in turn.
            && (below.len() < 4 || below.len() % 2 == 1 || below[below.len() - 2] == "providers");
        let last = self.absolute.rsplit('/').find(|s| !s.is_empty())?;
        (is_open && !last.contains('*')).then_some(last)
    }

    /// The subscription, where the pattern names one.
    pub fn subscription(&self) -> Option<SubscriptionId> {
        self.segments.get(1)?.parse().ok()
    }
}

impl fmt::Display for ScopePattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.absolute)
    }
}

impl PartialEq for ScopePattern {
    fn eq(&self, other: &Self) -> bool {
        self.segments == other.segments
    }
}

impl Eq for ScopePattern {}

/// Whether the text fits the glob, in which `*` matches any text.
pub(crate) fn matches(glob: &str, text: &str) -> bool {
    let Some((head, tail)) = glob.split_once('*') else {
        return glob == text;
    };
    let (middle, last) = tail.rsplit_once('*').unwrap_or(("", tail));
    let between = text
        .strip_prefix(head)
        .and_then(|rest| rest.strip_suffix(last));
    between
        .and_then(|rest| {
            middle
                .split('*')
                .try_fold(rest, |rest, part| Some(rest.split_once(part)?.1))
        })
        .is_some()
}
