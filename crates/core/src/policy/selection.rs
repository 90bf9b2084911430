//! Which namespaces a policy applies to.

use std::collections::BTreeMap;

use azbind_api::v1alpha1::NamespaceSelection;
use kube::core::{Selector, SelectorExt};

/// Whether a policy's `namespaces` include this one. A malformed selector selects nothing.
pub fn selects(
    selection: &NamespaceSelection,
    namespace: &str,
    labels: &BTreeMap<String, String>,
) -> bool {
    let selector = selection
        .selector
        .clone()
        .and_then(|s| Selector::try_from(s).ok());
    selection.names.iter().any(|name| name == namespace)
        || selector.is_some_and(|selector| selector.matches(labels))
}
