//! A template's parameter, and the values that it takes in one namespace.

use azbind_api::v1alpha1::ParameterSpec;

use super::parsed::TemplateError;
use crate::{
    arm::{Context, ParseError, is_name, matches},
    request::SpecError,
};

#[derive(Clone, Debug)]
pub struct Parameter {
    pub name: String,
    /// Globs, less those whose label the namespace lacks.
    pub allowed: Vec<String>,
    pub default: Option<String>,
    /// A label that the namespace lacks, and that would allow more or give a default.
    pub(super) missing_label: Option<ParseError>,
}

impl Parameter {
    pub(super) fn new(
        spec: &ParameterSpec,
        field: &str,
        context: &Context<'_>,
    ) -> Result<Self, SpecError> {
        let mut missing_label = None;
        let mut expand = |field: String, text: &str, wildcard: &str| {
            let expanded = match context.expand(text.trim()) {
                Err(missing @ ParseError::MissingLabel(_)) => {
                    missing_label = Some(missing);
                    return Ok(None);
                }
                expanded => expanded.map_err(SpecError::unparsed(&field, text))?,
            };
            if !is_name(&expanded.replace('*', wildcard)) {
                return Err(SpecError::new(field, format!("is {text:?}, {NOT_A_NAME}")));
            }
            Ok(Some(expanded))
        };
        let mut allowed = Vec::new();
        for (index, glob) in spec.allowed.iter().enumerate() {
            allowed.extend(expand(format!("{field}.allowed[{index}]"), glob, "x")?);
        }
        let default =
            (spec.default.as_ref()).map(|text| expand(format!("{field}.default"), text, "*"));
        Ok(Self {
            name: spec.name.clone(),
            default: default.transpose()?.flatten(),
            allowed,
            missing_label,
        })
    }

    pub(super) fn allows(&self, value: &str, case_counts: bool) -> bool {
        let fold = |text: &str| match case_counts {
            true => text.to_owned(),
            false => text.to_ascii_lowercase(),
        };
        is_name(value) && (self.allowed.iter()).any(|glob| matches(&fold(glob), &fold(value)))
    }

    /// The binding's value, or else the default.
    pub(super) fn value(
        &self,
        given: Option<&str>,
        case_counts: bool,
    ) -> Result<String, TemplateError> {
        let name = self.name.clone();
        let Some(value) = given.map(str::trim).or(self.default.as_deref()) else {
            let problem = format!("is missing; {}", self.choices());
            return Err(self.or_missing_label(TemplateError::Argument { name, problem }));
        };
        if !is_name(value) {
            let problem = format!("is {value:?}, {NOT_A_NAME}");
            return Err(TemplateError::Argument { name, problem });
        }
        if !self.allows(value, case_counts) {
            let problem = format!("is {value:?}, which is not allowed; {}", self.choices());
            return Err(self.or_missing_label(TemplateError::NotAllowed { name, problem }));
        }
        Ok(value.into())
    }

    fn choices(&self) -> String {
        match self.allowed.is_empty() {
            true => "nothing is allowed here".into(),
            false => format!("the template allows {}", self.allowed.join(" or ")),
        }
    }

    /// With the label, the value might have been right.
    fn or_missing_label(&self, error: TemplateError) -> TemplateError {
        match &self.missing_label {
            Some(missing) => TemplateError::LacksLabel(format!("{error}, and {missing}")),
            None => error,
        }
    }
}

const NOT_A_NAME: &str = "which is not one name; use only letters, digits, '-', '_' and '.'";
