//! What specs refer to in the cluster, besides their profile.

use std::{collections::BTreeMap, sync::Arc};

use azbind_api::v1alpha1::WorkloadAccessTemplate;

use crate::{arm::Variables, azure_profile::Profile};

type Labels = BTreeMap<String, String>;

/// Bindings that share an identity read each other's specs, so this covers the whole cluster.
#[derive(Clone, Debug, Default)]
pub struct References {
    pub templates: BTreeMap<String, Arc<WorkloadAccessTemplate>>,
    /// By namespace.
    pub labels: BTreeMap<String, Labels>,
}

impl References {
    /// One namespace, and no templates.
    pub fn of_namespace(namespace: &str, labels: Labels) -> Self {
        Self {
            labels: [(namespace.into(), labels)].into(),
            ..Self::default()
        }
    }

    pub fn labels_of(&self, namespace: &str) -> &Labels {
        static NONE: Labels = Labels::new();
        self.labels.get(namespace).unwrap_or(&NONE)
    }

    pub fn variables(&self, profile: &Profile, namespace: &str) -> Variables {
        Variables::new(&profile.context(namespace), self.labels_of(namespace))
    }
}
