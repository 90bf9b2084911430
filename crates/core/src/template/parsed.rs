//! A template as it reads in one namespace, under one profile.

use std::{collections::BTreeMap, sync::Arc};

use azbind_api::v1alpha1::WorkloadAccessTemplate;
use uuid::Uuid;

use super::{
    matching::{self, StandIn},
    parameter::Parameter,
};
use crate::{
    arm::{Condition, ScopePattern, Variables},
    grants::{Entry, Offer, Part, Rules, SpecEntry, arm_role::RoleRule},
    marks::digest,
    request::{References, SpecError},
};

/// Why a template gives no grants.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TemplateError {
    #[error("the WorkloadAccessTemplate does not exist")]
    NotFound,
    #[error("the WorkloadAccessTemplate is invalid: its {0}")]
    Invalid(SpecError),
    /// In words that name the label.
    #[error("{0}")]
    LacksLabel(String),
    /// The template is sound, but not with these values.
    #[error("the template's {0}")]
    Unusable(SpecError),
    #[error("with.{name} {problem}")]
    Argument { name: String, problem: String },
    #[error("with.{name} {problem}")]
    NotAllowed { name: String, problem: String },
}

#[derive(Clone, Debug)]
pub struct Template {
    pub object: Arc<WorkloadAccessTemplate>,
    variables: Variables,
    parameters: Vec<StandIn>,
    /// Its entries, with each parameter's stand-in for a value.
    shapes: Vec<Entry>,
    /// Set if an entry needs a label that the namespace lacks.
    unusable: Option<SpecError>,
}

impl Template {
    pub fn find(
        name: &str,
        references: &References,
        variables: &Variables,
    ) -> Result<Self, TemplateError> {
        let object = references.templates.get(name);
        let object = object.ok_or(TemplateError::NotFound)?;
        Self::new(object, variables).map_err(TemplateError::Invalid)
    }

    pub(super) fn new(
        object: &Arc<WorkloadAccessTemplate>,
        variables: &Variables,
    ) -> Result<Self, SpecError> {
        let context = variables.context();
        let mut parameters = Vec::new();
        for (index, spec) in object.spec.parameters.iter().enumerate() {
            let field = format!("spec.parameters[{index}]");
            parameters.push(StandIn {
                parameter: Parameter::new(spec, &field, &context)?,
                text: stand_in(&spec.name, variables),
            });
        }
        let mut template = Self {
            object: object.clone(),
            variables: variables.clone(),
            parameters,
            shapes: Vec::new(),
            unusable: None,
        };
        for (index, entry) in template
            .entries(template.stand_ins())
            .into_iter()
            .enumerate()
        {
            if entry.label.name.contains("$(") {
                let problem = "has a variable in its role; write a template for each role";
                return Err(SpecError::new(entry.field, problem));
            }
            match entry.parsed {
                Ok(shape) => template.shapes.push(shape),
                Err(error) if template.lacks_only_labels(index) => template.unusable = Some(error),
                Err(error) => return Err(error),
            }
        }
        Ok(template)
    }

    pub fn parameters(&self) -> impl Iterator<Item = &Parameter> {
        self.parameters.iter().map(|stand_in| &stand_in.parameter)
    }

    /// Why it gives less, or nothing, in this namespace.
    pub fn missing_label(&self) -> Option<String> {
        let mut parameters = self.parameters();
        let by_parameter = parameters.find_map(|parameter| parameter.missing_label.as_ref());
        (self.unusable.as_ref().map(ToString::to_string)).or(by_parameter.map(ToString::to_string))
    }

    /// Its grants for a binding's values: all of them, or none.
    pub fn expand(
        &self,
        given: &BTreeMap<String, String>,
    ) -> Result<Vec<SpecEntry<Entry>>, TemplateError> {
        let names = Vec::from_iter(self.parameters().map(|parameter| &*parameter.name));
        if let Some(name) = given.keys().find(|name| !names.contains(&name.as_str())) {
            let problem = match names.is_empty() {
                true => "is unknown; the template has no parameters".into(),
                false => format!("is unknown; the parameters are {}", names.join(", ")),
            };
            let name = name.clone();
            return Err(TemplateError::Argument { name, problem });
        }
        if let Some(error) = &self.unusable {
            return Err(TemplateError::LacksLabel(format!("the template's {error}")));
        }
        let parts = Vec::from_iter(self.shapes.iter().flat_map(|shape| parts(shape, true)));
        let values = self.parameters.iter().map(|StandIn { parameter, text }| {
            let case_counts = parts.iter().any(|p| p.case_counts && p.text.contains(text));
            parameter.value(given.get(&parameter.name).map(String::as_str), case_counts)
        });
        let entries = self.entries(values.collect::<Result<_, _>>()?);
        match entries.iter().find_map(|entry| entry.parsed.as_ref().err()) {
            Some(error) => Err(TemplateError::Unusable(error.clone())),
            None => Ok(entries),
        }
    }

    /// The plain rules that it amounts to at the entry's target.
    pub fn rules_for(&self, entry: &Entry) -> Rules {
        let mut rules = Rules::default();
        for shape in self.shapes_like(entry, true) {
            rules.add_for(shape, entry);
        }
        rules
    }

    /// Like [`Self::rules_for`], but for the roles that it gives there only with a condition.
    pub fn conditional_rules_for(&self, entry: &Entry) -> Vec<RoleRule> {
        let roles = self.shapes_like(entry, false).filter_map(Entry::as_role);
        let rules = roles.filter_map(|shape| {
            let condition = self.with_names(shape.condition.0.as_ref()?);
            Some(RoleRule {
                roles: vec![shape.role.clone()],
                scopes: vec![ScopePattern::of(&entry.as_role()?.scope, &[])],
                condition: Some(Condition(Some(condition))),
            })
        });
        rules.collect()
    }

    /// Rules that cover every role that it could give, for searches.
    pub fn reach(&self) -> impl Iterator<Item = RoleRule> {
        let stand_ins = self.stand_ins();
        let roles = self.shapes.iter().filter_map(Entry::as_role);
        roles.map(move |shape| RoleRule {
            roles: vec![shape.role.clone()],
            scopes: vec![ScopePattern::of(&shape.scope, &stand_ins)],
            condition: None,
        })
    }

    /// Its entries in words, with `$(NAME)` for each parameter.
    pub fn offers(&self) -> impl Iterator<Item = Offer> {
        self.shapes.iter().map(|shape| {
            let label = shape.label();
            let role = Some(label.name).filter(|name| !name.is_empty());
            let condition = shape.as_role().and_then(|role| role.condition.0.as_ref());
            Offer {
                condition: condition.map(|text| self.with_names(text)),
                ..label.names.offer(role, [self.with_names(&label.target)])
            }
        })
    }

    /// The shapes that some allowed values turn into the entry's target, and its condition too if
    /// that is asked for. A shape without a condition allows any, as a policy's rule does.
    fn shapes_like(&self, entry: &Entry, with_condition: bool) -> impl Iterator<Item = &Entry> {
        let kind = entry.label().kind();
        self.shapes.iter().filter(move |shape| {
            let has_condition = shape.as_role().is_some_and(|r| r.condition.0.is_some());
            let [pattern, text] = [shape, entry].map(|e| parts(e, with_condition && has_condition));
            shape.label().kind() == kind && matching::is_match(&pattern, &text, &self.parameters)
        })
    }

    /// `values` has one for each parameter.
    fn entries(&self, values: Vec<String>) -> Vec<SpecEntry<Entry>> {
        let names = self.parameters().map(|parameter| parameter.name.clone());
        let variables = self.variables.clone().with(names.zip(values));
        let context = variables.context();
        let mut entries = Entry::parse_all(self.object.spec.grants(), &context);
        for entry in &mut entries {
            entry.template = Some(self.object.name().into());
            // A binding's own condition is taken literally, so the parser has left it alone.
            if let Ok(Entry::ArmRole(role)) = &mut entry.parsed
                && let Some(text) = role.condition.0.take()
            {
                let unparsed = SpecError::unparsed(format!("{}.condition", entry.field), &text);
                match context.condition(&text) {
                    Ok(condition) => role.condition = condition,
                    Err(cause) => entry.parsed = Err(unparsed(cause)),
                }
            }
        }
        entries
    }

    /// Whether an entry that does not parse would, in a namespace with the right labels.
    fn lacks_only_labels(&self, index: usize) -> bool {
        let labelled = Self {
            variables: self.variables.clone().in_any_namespace(),
            ..self.clone()
        };
        let entries = labelled.entries(self.stand_ins());
        entries.get(index).is_some_and(|entry| entry.parsed.is_ok())
    }

    fn stand_ins(&self) -> Vec<String> {
        self.parameters.iter().map(|p| p.text.clone()).collect()
    }

    fn with_names(&self, text: &str) -> String {
        (self.parameters.iter()).fold(text.into(), |text, stand_in| {
            text.replace(&stand_in.text, &format!("$({})", stand_in.parameter.name))
        })
    }
}

/// A GUID, since that parses wherever a name does. It is a hash of all that is expanded beside it,
/// so no namespace can be named or labelled like it.
fn stand_in(parameter: &str, variables: &Variables) -> String {
    let context = variables.context();
    let values = context.variables.values().map(String::as_str);
    let hash = digest(values.chain([context.namespace, parameter]), 32);
    Uuid::try_parse(&hash).unwrap_or_default().to_string()
}

fn parts(entry: &Entry, with_condition: bool) -> Vec<Part> {
    let role = entry.as_role().filter(|_| with_condition);
    let tokens = role.into_iter().flat_map(|role| role.condition.tokens());
    let condition = tokens.map(|token| match token.starts_with(['\'', '[']) {
        true => Part::exact(token),
        false => Part::any_case(token),
    });
    entry.target_parts().into_iter().chain(condition).collect()
}
