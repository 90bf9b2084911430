//! Likely mistakes that the API server accepts.

use azbind_api::v1alpha1::WorkloadAccessTemplate;
use azbind_core::{arm::RoleRef, azure_profile::Profile, policy, request::SpecError, template};

use super::{
    manifests::{Manifest, Manifests},
    policies::{ISSUER, made_up_profile},
    problem::Problem,
    source::Source,
};
use crate::roles;

pub(super) fn check(manifests: &Manifests) -> Vec<Problem> {
    let mut problems = Vec::new();
    let bindings = (manifests.bindings.iter()).map(|m| (&m.source, m.object.spec.grants()));
    let templates = (manifests.templates.iter()).map(|m| (&m.source, m.object.spec.grants()));
    for (source, grants) in bindings.chain(templates) {
        for (index, entry) in grants.role_assignments.iter().enumerate() {
            let field = format!("spec.roleAssignments[{index}].role");
            problems.extend(misspelt_role(source, &field, &entry.role));
        }
    }
    // A variable counts as unknown only if the one definition of the profile surely lacks it.
    let is_certain = |source: &Source| {
        let is_namesake =
            |other: &&Manifest<_>| other.source.document.name() == source.document.name();
        source.doubt("spec.variables").is_none()
            && manifests.profiles.iter().filter(is_namesake).count() == 1
    };
    let profiles: Vec<_> = (manifests.profiles.iter())
        .filter(|profile| is_certain(&profile.source))
        .filter_map(|profile| Profile::new(&profile.object, ISSUER).ok())
        .collect();
    for template in &manifests.templates {
        problems.extend(invalid_template(template, manifests, &profiles));
    }
    for Manifest { source, object } in &manifests.policies {
        let lints = policy::lint(&object.spec, &profiles).into_iter();
        let lints = lints.filter(|lint| !source.has_placeholder(&lint.field));
        problems
            .extend(lints.map(|lint| Problem::warning(source.document, &lint.field, lint.message)));
        for (number, grant) in object.spec.grants.iter().enumerate() {
            for (index, role) in grant.roles.iter().enumerate() {
                let field = format!("spec.grants[{number}].roles[{index}]");
                problems.extend(misspelt_role(source, &field, role));
            }
        }
    }
    problems
}

/// Without all the profiles, an unknown variable may only be one that the files do not show.
fn invalid_template(
    Manifest { source, object }: &Manifest<WorkloadAccessTemplate>,
    manifests: &Manifests,
    certain: &[Profile],
) -> Option<Problem> {
    let made_up = Vec::from_iter(made_up_profile("default"));
    let profiles = if certain.is_empty() {
        &made_up
    } else {
        certain
    };
    let SpecError { field, problem } = template::check(&object.clone().into(), profiles).err()?;
    let error = Problem::error(source.document, &field, problem);
    let lacks_profiles = certain.is_empty() || certain.len() < manifests.profiles.len();
    let doubt = (source.doubt(&field))
        .or(lacks_profiles.then(|| "the files may lack its AzureProfile".into()));
    (!source.has_placeholder(&field)).then(|| match doubt {
        Some(doubt) => error.into_warning(format_args!("; but {doubt}")),
        None => error,
    })
}

fn misspelt_role(source: &Source, field: &str, role: &str) -> Option<Problem> {
    let Ok(RoleRef::Name(name)) = role.parse() else {
        return None;
    };
    let correct = roles::correct_spelling(&name).filter(|_| !source.has_placeholder(field))?;
    let message = format!(
        "{name:?} looks like a typo; did you mean {correct}? If it is a custom role, write its GUID"
    );
    Some(Problem::warning(source.document, field, message))
}
