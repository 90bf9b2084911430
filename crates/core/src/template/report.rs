//! A template's status.

use std::{sync::Arc, time::Duration};

use azbind_api::{
    Reconciled,
    conditions::reason,
    v1alpha1::{TemplateStatus, WorkloadAccessTemplate},
};
use jiff::Timestamp;

use super::parsed::Template;
use crate::{
    azure_profile::Profile,
    conditions::{Conditions, Stall},
    request::SpecError,
};

/// A template is valid if it works with one of the profiles, in some namespace. With no profile
/// there is nothing to hold it against.
pub fn check(object: &Arc<WorkloadAccessTemplate>, profiles: &[Profile]) -> Result<(), SpecError> {
    let results = profiles.iter().map(|profile| {
        let template = Template::new(object, &profile.in_any_namespace())?;
        let parameters = template.parameters().zip(&object.spec.parameters);
        for (index, (parameter, spec)) in parameters.enumerate() {
            // Otherwise it depends on the namespace.
            let is_fixed = !spec
                .allowed
                .iter()
                .chain(&spec.default)
                .any(|t| t.contains("$("));
            if let Some(default) = &parameter.default
                && is_fixed
                && !parameter.allows(default, false)
            {
                let problem = format!("is {default:?}, which is not allowed; add it to allowed");
                return Err(SpecError::new(
                    format!("spec.parameters[{index}].default"),
                    problem,
                ));
            }
        }
        Ok(())
    });
    results
        .reduce(|first, next| next.or(first))
        .unwrap_or(Ok(()))
}

/// The status, and how soon it changes by itself. A mistake is `Stalled` only after `grace`, since
/// a profile's new variable may be on its way in the same apply.
pub fn status(
    object: &Arc<WorkloadAccessTemplate>,
    profiles: &[Profile],
    bindings: usize,
    now: Timestamp,
    grace: Duration,
) -> (TemplateStatus, Option<Duration>) {
    let mut conditions = Conditions::new(object.conditions(), object.metadata.generation, now);
    let stalls_in = match check(object, profiles) {
        Ok(()) => {
            conditions.ready("the template is valid");
            None
        }
        Err(error) => {
            let message = format!("{error}. Until then its bindings keep what they have");
            conditions.not_ready(reason::INVALID_SPEC, &message, Stall::After(grace))
        }
    };
    let status = TemplateStatus {
        observed_generation: object.metadata.generation.unwrap_or_default(),
        conditions: conditions.build(),
        bindings: Some(bindings.try_into().unwrap_or(i32::MAX)),
    };
    (status, stalls_in)
}
