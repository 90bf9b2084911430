use std::{
    cmp::Ordering,
    fmt,
    hash::{Hash, Hasher},
    str::FromStr,
    sync::Arc,
};

use super::{
    error::ParseError,
    guid::SubscriptionId,
    path::{self, Context},
};

/// A management group, subscription, resource group or resource.
///
/// Scopes compare without regard to ASCII case. Other letters must match exactly: Unicode
/// folding would let a look-alike (the Kelvin sign for `k`) pass a policy.
#[derive(Clone)]
pub struct Scope(Arc<str>);

impl Scope {
    /// Parses a scope from a binding, which may be relative and use variables.
    pub fn resolve(text: &str, context: &Context<'_>) -> Result<Self, ParseError> {
        context.absolute(text)?.parse()
    }

    pub fn of_subscription(subscription: SubscriptionId) -> Self {
        Self(format!("/subscriptions/{subscription}").into())
    }

    pub fn of_group(subscription: SubscriptionId, name: &str) -> Result<Self, ParseError> {
        if name.contains('/') {
            return Err(ParseError::Character('/'));
        }
        format!("/subscriptions/{subscription}/resourceGroups/{name}").parse()
    }

    /// The id with a leading slash and no trailing one.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn segments(&self) -> impl DoubleEndedIterator<Item = &str> + Clone {
        self.0[1..].split('/')
    }

    /// `None` for a management group.
    pub fn subscription(&self) -> Option<SubscriptionId> {
        self.after(0, "subscriptions")?.parse().ok()
    }

    pub fn group_name(&self) -> Option<&str> {
        self.after(2, "resourceGroups")
    }

    /// The resource group that this scope is, or lies in.
    pub fn group(&self) -> Option<Self> {
        Self::of_group(self.subscription()?, self.group_name()?).ok()
    }

    /// Whether this is, or lies below, a resource of this type in a resource group.
    pub fn is_within(&self, provider: &str, resource_type: &str) -> bool {
        self.after(4, "providers")
            .is_some_and(|found| found.eq_ignore_ascii_case(provider))
            && self.after(6, resource_type).is_some()
    }

    /// Whether `other` is this scope or lies below it.
    pub fn contains(&self, other: &Self) -> bool {
        let mut theirs = other.segments();
        self.segments()
            .all(|ours| theirs.next().is_some_and(|s| s.eq_ignore_ascii_case(ours)))
    }

    fn after(&self, index: usize, keyword: &str) -> Option<&str> {
        let mut segments = self.segments().skip(index);
        segments
            .next()
            .filter(|found| found.eq_ignore_ascii_case(keyword))?;
        segments.next()
    }

    fn folded(&self) -> impl Iterator<Item = u8> {
        self.0.bytes().map(|byte| byte.to_ascii_lowercase())
    }
}

impl FromStr for Scope {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let is = |segment: &str, keyword: &str| segment.eq_ignore_ascii_case(keyword);
        let segments = path::segments(text, "")?;
        let (mut id, mut rest) = match segments.as_slice() {
            [providers, management, groups, name]
                if is(providers, "providers")
                    && is(management, "Microsoft.Management")
                    && is(groups, "managementGroups") =>
            {
                let id = format!("/providers/Microsoft.Management/managementGroups/{name}");
                return Ok(Self(id.into()));
            }
            [keyword, subscription, rest @ ..] if is(keyword, "subscriptions") => (
                format!("/subscriptions/{}", subscription.parse::<SubscriptionId>()?),
                rest,
            ),
            _ => return Err(ParseError::Shape),
        };
        if let [keyword, group, below @ ..] = rest
            && is(keyword, "resourceGroups")
        {
            id.extend(["/resourceGroups/", group]);
            rest = below;
        }
        match rest {
            [] => {}
            [keyword, resource @ ..]
                if is(keyword, "providers") && resource.len() >= 3 && resource.len() % 2 == 1 =>
            {
                id.extend(["/providers/", &resource.join("/")]);
            }
            _ => return Err(ParseError::Shape),
        }
        Ok(Self(id.into()))
    }
}

impl fmt::Display for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl fmt::Debug for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl PartialEq for Scope {
    fn eq(&self, other: &Self) -> bool {
        self.0.eq_ignore_ascii_case(&other.0)
    }
}

impl Eq for Scope {}

impl Ord for Scope {
    fn cmp(&self, other: &Self) -> Ordering {
        self.folded().cmp(other.folded())
    }
}

impl PartialOrd for Scope {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Hash for Scope {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.to_ascii_lowercase().hash(state);
    }
}
