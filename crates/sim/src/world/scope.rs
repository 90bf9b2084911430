//! ARM ids of things that can hold role assignments.

/// The root, a management group, a subscription, a resource group or a resource.
#[derive(Clone, Default)]
pub struct Scope {
    /// As the caller spelled it. Empty for the root.
    pub id: String,
    /// The id in lower case.
    pub key: String,
    /// In lower case.
    pub management_group: Option<String>,
    /// In lower case.
    pub subscription: Option<String>,
    pub group: Option<String>,
    /// What follows `providers`: a namespace, then pairs of type and name.
    pub resource: Vec<String>,
}

impl Scope {
    pub fn parse(id: &str) -> Option<Self> {
        let segments: Vec<&str> = id
            .strip_prefix('/')?
            .split('/')
            .filter(|segment| !segment.is_empty())
            .collect();
        Self::from_segments(&segments)
    }

    pub fn from_segments(segments: &[&str]) -> Option<Self> {
        let id: String = segments.iter().flat_map(|segment| ["/", segment]).collect();
        let mut scope = Self {
            key: id.to_lowercase(),
            id,
            ..Self::default()
        };
        let mut rest = segments;
        if rest.is_empty() {
            return Some(scope);
        }
        if let Some(namespace) = take(&mut rest, "providers") {
            scope.management_group = Some(take(&mut rest, "managementGroups")?.to_lowercase());
            return (namespace.eq_ignore_ascii_case("Microsoft.Management") && rest.is_empty())
                .then_some(scope);
        }
        scope.subscription = Some(take(&mut rest, "subscriptions")?.to_lowercase());
        scope.group = take(&mut rest, "resourceGroups").map(String::from);
        if let Some(namespace) = take(&mut rest, "providers") {
            scope.resource = [&[namespace], rest]
                .concat()
                .into_iter()
                .map(String::from)
                .collect();
            return (!rest.is_empty() && rest.len().is_multiple_of(2)).then_some(scope);
        }
        rest.is_empty().then_some(scope)
    }

    /// The id, with the root as `/`.
    pub fn display(&self) -> &str {
        if self.id.is_empty() { "/" } else { &self.id }
    }

    /// The key of the resource group that this is or lies in.
    pub fn group_key(&self) -> Option<String> {
        Some(format!(
            "/subscriptions/{}/resourcegroups/{}",
            self.subscription.as_ref()?,
            self.group.as_ref()?.to_lowercase()
        ))
    }

    /// The key of the top-level resource that this is or lies in.
    pub fn top_resource_key(&self) -> Option<String> {
        Some(format!(
            "{}/providers/{}",
            self.group_key()?,
            self.resource.get(..3)?.join("/").to_lowercase()
        ))
    }

    /// Such as `Microsoft.Network/virtualNetworks/subnets`; empty unless this is a resource.
    pub fn resource_type(&self) -> String {
        let types = self.resource.iter().skip(1).step_by(2);
        self.resource
            .first()
            .into_iter()
            .chain(types)
            .map(String::as_str)
            .collect::<Vec<_>>()
            .join("/")
    }

    /// The subscription or management group whose quota an assignment here uses.
    pub(super) fn quota_holder(&self) -> &str {
        self.subscription.as_deref().unwrap_or(&self.key)
    }
}

/// Takes `keyword` and the segment after it off the front of `rest`.
fn take<'a>(rest: &mut &[&'a str], keyword: &str) -> Option<&'a str> {
    match **rest {
        [first, value, ..] if first.eq_ignore_ascii_case(keyword) => {
            *rest = &rest[2..];
            Some(value)
        }
        _ => None,
    }
}

/// Whether the key `inner` is `outer` or a path below it.
pub fn is_within(inner: &str, outer: &str) -> bool {
    inner
        .strip_prefix(outer)
        .is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

pub fn is_guid(text: &str) -> bool {
    text.len() == 36 && uuid::Uuid::try_parse(text).is_ok()
}

pub fn new_guid() -> String {
    uuid::Uuid::new_v4().to_string()
}
