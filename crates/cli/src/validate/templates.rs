//! What the files show, and what they leave open, about a binding's templates.

use azbind_core::{policy::EffectivePolicy, request::Unexpanded, template::TemplateError};

use super::{environment::Environment, manifests::Manifests, problem::Problem, source::Source};
use crate::ui;

pub(super) struct TemplateCheck<'a> {
    pub manifests: &'a Manifests<'a>,
    pub environment: &'a Environment<'a>,
    /// The binding's.
    pub source: &'a Source<'a>,
    pub profile_doubt: Option<&'a str>,
}

impl TemplateCheck<'_> {
    /// A tenant's repository rightly has no templates, so only one among others is missed.
    pub fn unexpanded(&self, access: &Unexpanded) -> Option<Problem> {
        let (document, name) = (self.source.document, &access.template);
        let field = match &access.cause {
            TemplateError::Argument { name, .. } | TemplateError::NotAllowed { name, .. } => {
                format!("{}.with.{name}", access.field)
            }
            _ => format!("{}.template", access.field),
        };
        if self.source.has_placeholder(&field) {
            return None;
        }
        if access.cause == TemplateError::NotFound {
            let others = self.manifests.templates.iter().map(|t| t.object.name());
            let hint = match ui::nearest(name, others) {
                Some(near) => format!("did you mean {near}?"),
                None => "give it too, to check what it grants".into(),
            };
            let is_expected =
                !self.manifests.templates.is_empty() || !self.manifests.policies.is_empty();
            let message = format!("the files have no WorkloadAccessTemplate {name}; {hint}");
            return is_expected.then(|| Problem::warning(document, &field, message));
        }
        let error = Problem::error(
            document,
            &field,
            format!("template {name}: {}", access.cause),
        );
        let doubt = self.template_doubt(name, &access.cause);
        Some(match doubt.or_else(|| self.source.doubt(&field)) {
            Some(doubt) => error.into_warning(format_args!("; but {doubt}")),
            None => error,
        })
    }

    /// Why the policy's templates may allow more in the cluster than they seem to.
    pub fn doubt(&self, policy: &EffectivePolicy) -> Option<String> {
        let mut templates = policy.allowed_templates().iter();
        templates.find_map(|(name, allowed)| match &allowed.parsed {
            Err(TemplateError::NotFound) => Some(format!("give WorkloadAccessTemplate {name} too")),
            Err(cause) => self.template_doubt(name, cause),
            Ok(template) => (template.missing_label()).and(self.environment.labels_doubt()),
        })
    }

    fn template_doubt(&self, name: &str, cause: &TemplateError) -> Option<String> {
        let mut templates = self.environment.templates.iter();
        let template = templates.find(|template| template.object.name() == name)?;
        let by_variables = match cause {
            TemplateError::Invalid(_) => self.profile_doubt.map(Into::into),
            TemplateError::LacksLabel(_) => self.environment.labels_doubt(),
            _ => None,
        };
        by_variables.or_else(|| template.source.doubt("spec"))
    }
}
