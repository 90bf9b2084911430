//! What `$(NAME)` stands for in one namespace.

use std::collections::BTreeMap;

use super::{guid::SubscriptionId, path::Context};

/// Labels are kept among the variables, under names that a profile cannot have.
pub(super) const LABEL: &str = "LABEL:";
pub(super) const ANY_LABEL: &str = "LABEL:*";

/// A profile's variables, a namespace's labels, and a template's parameters.
#[derive(Clone, Debug)]
pub struct Variables {
    subscription: SubscriptionId,
    namespace: String,
    values: BTreeMap<String, String>,
}

impl Variables {
    /// A label that is not one name counts as missing, and so does an empty one.
    pub fn new(context: &Context<'_>, labels: &BTreeMap<String, String>) -> Self {
        let labels = labels
            .iter()
            .filter(|(_, value)| is_name(value) && !value.starts_with('$'));
        let labels = labels.map(|(key, value)| (format!("{LABEL}{key}"), value.clone()));
        Self {
            subscription: context.subscription,
            namespace: context.namespace.into(),
            values: context
                .variables
                .clone()
                .into_iter()
                .chain(labels)
                .collect(),
        }
    }

    /// For where the labels are not known: each one has this value.
    pub fn with_any_label(mut self, value: &str) -> Self {
        self.values.retain(|name, _| !name.starts_with(LABEL));
        self.with([(ANY_LABEL.into(), value.into())])
    }

    /// For finding mistakes: each label has a value that parses anywhere.
    pub fn in_any_namespace(self) -> Self {
        self.with_any_label(&uuid::Uuid::max().to_string())
    }

    pub(crate) fn with(mut self, values: impl IntoIterator<Item = (String, String)>) -> Self {
        self.values.extend(values);
        self
    }

    pub fn context(&self) -> Context<'_> {
        Context {
            subscription: self.subscription,
            namespace: &self.namespace,
            variables: &self.values,
        }
    }
}

/// Whether the text can be put into an id, a pattern or a condition without changing its form.
/// Azure's own names for some things start with a dollar, as in `$web`.
pub fn is_name(text: &str) -> bool {
    let text = text.strip_prefix('$').unwrap_or(text);
    text.starts_with(|c: char| c.is_alphanumeric() || c == '_')
        && !text.ends_with('.')
        && text
            .chars()
            .all(|c| c.is_alphanumeric() || "-_.".contains(c))
}

/// Replaces each `$(NAME)` for which `value_of` has a value. Values are not searched in turn.
pub fn substitute<E>(
    mut text: &str,
    mut value_of: impl FnMut(&str) -> Result<Option<String>, E>,
) -> Result<String, E> {
    let mut result = String::new();
    while let Some((before, rest)) = text.split_once("$(")
        && let Some((name, after)) = rest.split_once(')')
    {
        let value = value_of(name)?;
        result.extend([before, value.as_deref().unwrap_or("$(")]);
        text = if value.is_some() { after } else { rest };
    }
    Ok(result + text)
}
