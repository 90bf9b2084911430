//! What a command is about: one binding, or a whole namespace.

use std::fmt;

use azbind_api::v1alpha1::WorkloadIdentityQuarantine;
use azbind_core::marks::digest;

use crate::exit::BadInput;

const MAX_NAME: usize = 253;

pub(crate) struct Target {
    pub namespace: String,
    pub binding: Option<String>,
}

impl Target {
    pub fn new(namespace: &str, binding: Option<String>) -> Result<Self, BadInput> {
        let is_allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || "-.".contains(c);
        if let Some(name) = &binding
            && (name.is_empty() || !name.chars().all(is_allowed))
        {
            return Err(BadInput(format!(
                "{name:?} is not the name of a binding; give the namespace with -n"
            )));
        }
        let namespace = namespace.into();
        Ok(Self { namespace, binding })
    }

    /// The name of its quarantine. A namespace has no dot, so no two targets share one.
    pub fn object_name(&self) -> String {
        let namespace = &self.namespace;
        match &self.binding {
            None => namespace.clone(),
            Some(name) if namespace.len() + name.len() < MAX_NAME => format!("{namespace}.{name}"),
            Some(name) => format!("{namespace}.{}", digest([&**name], 32)),
        }
    }

    pub fn includes(&self, binding: &str) -> bool {
        self.binding.as_ref().is_none_or(|name| name == binding)
    }

    /// Whether the quarantine covers any of it.
    pub fn is_in(&self, quarantine: &WorkloadIdentityQuarantine) -> bool {
        match &self.binding {
            Some(name) => quarantine.covers(&self.namespace, name),
            None => quarantine.spec.namespace == self.namespace,
        }
    }

    /// Whether the quarantine covers just this, as one that the command made does.
    pub fn is_all_of(&self, quarantine: &WorkloadIdentityQuarantine) -> bool {
        quarantine.spec.namespace == self.namespace
            && quarantine.spec.bindings == self.binding.as_slice()
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.binding {
            Some(name) => write!(f, "{}/{name}", self.namespace),
            None => write!(f, "namespace {}", self.namespace),
        }
    }
}
