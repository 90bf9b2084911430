//! Kustomize's patch files, which are parts of objects.

use azbind_api::v1alpha1::WorkloadIdentityBinding;

use super::{
    field::FieldPath, kustomize::Kustomizations, lints, manifests::Manifests, policies,
    problem::Problem, schema::Schemas, source::Source,
};
use crate::input::Document;

pub(super) fn check(
    patch: &Document,
    kustomizations: &Kustomizations,
    manifests: &Manifests,
    schemas: &Schemas,
) -> Vec<Problem> {
    let mut problems = Source::new(patch, None).check_patch(schemas);
    let spec = patch.value["spec"].as_object();
    let Some(spec) = spec.filter(|_| patch.is::<WorkloadIdentityBinding>()) else {
        return problems;
    };
    // What the patch asks for is held against policy as a part of each binding that it may patch.
    let is_set = |problem: &Problem| {
        let field = FieldPath::new(&problem.field);
        let mut patched = spec
            .keys()
            .map(|key| FieldPath::new(&format!("spec.{key}")));
        spec.contains_key("profile") || patched.any(|patched| patched.contains(&field))
    };
    let bases = manifests.bindings.iter().map(|binding| &binding.source);
    for base in bases.filter(|base| base.is_patched_by(patch)) {
        let mut merged = patch.clone();
        merged.value = schemas.as_stored(base.document);
        if let Some(fields) = merged.value["spec"].as_object_mut() {
            fields.extend(spec.clone());
            fields.retain(|key, _| !key.starts_with('$'));
        }
        let source = Source::new(&merged, base.namespace.as_deref());
        let patched = Manifests::new(source.kustomized(kustomizations.usage(&merged)), schemas);
        let denials = (patched.bindings.iter()).flat_map(|one| policies::check(one, manifests));
        problems.extend(denials.chain(lints::check(&patched)).filter(is_set));
    }
    problems
}
