//! From the text that people paste to checked path segments.

use std::collections::BTreeMap;

use super::SubscriptionId;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ParseError {
    #[error("it is a URL; use the Resource ID from the resource's Properties page in the portal")]
    Url,
    #[error("the profile has no variable $({0}); add it to the profile's spec.variables")]
    UnknownVariable(String),
    #[error("it holds {0:?}, which an ARM id cannot; write the id plainly, with no escapes")]
    Character(char),
    #[error("it has an empty segment, or one that ends in a dot; remove any '//' and '..'")]
    Segment,
    #[error("{0:?} is not a GUID")]
    Guid(String),
    #[error(
        "it is not a whole ARM id; use /subscriptions/GUID, resourceGroups/NAME or \
         resourceGroups/NAME/providers/NAMESPACE/TYPE/NAME"
    )]
    Shape,
    #[error("it does not end in /providers/Microsoft.ManagedIdentity/userAssignedIdentities/NAME")]
    NotAnIdentity,
    #[error("it does not end in /providers/Microsoft.Authorization/roleAssignments/GUID")]
    NotAnAssignment,
    #[error("it is not a role's name, GUID or definition id")]
    NotARole,
}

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

    fn expand(&self, mut text: &str) -> Result<String, ParseError> {
        let mut expanded = String::new();
        while let Some((before, rest)) = text.split_once("$(") {
            let (name, after) = rest.split_once(')').ok_or(ParseError::Character('$'))?;
            let value = match self.variables.get(name) {
                _ if name == "NAMESPACE" => self.namespace.to_owned(),
                Some(value) => without_outer_slashes(value).replace("$(NAMESPACE)", self.namespace),
                None => return Err(ParseError::UnknownVariable(name.into())),
            };
            expanded.extend([before, &value]);
            text = after;
        }
        Ok(expanded + text)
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
    let allowed = |c: char| c.is_alphanumeric() || "/-_.()@~=,".contains(c) || extra.contains(c);
    let path = without_outer_slashes(text);
    if let Some(refused) = path.chars().find(|&c| !allowed(c)) {
        return Err(ParseError::Character(refused));
    }
    let segments: Vec<_> = path.split('/').collect();
    // Web servers drop a trailing dot, so `dns.` could be judged as one group and mean another.
    if segments
        .iter()
        .any(|segment| segment.is_empty() || segment.ends_with('.'))
    {
        return Err(ParseError::Segment);
    }
    Ok(segments)
}
