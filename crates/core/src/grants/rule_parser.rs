//! Parses the parts of a policy's rules. One that does not parse allows nothing, and is noted.

use std::str::FromStr;

use crate::arm::{Condition, Context, ParseError, RoleRef, ScopePattern};

pub struct RuleParser<'a> {
    context: Context<'a>,
    pub ignored: Vec<Ignored>,
    /// The patterns that parsed, each with its field and text.
    pub patterns: Vec<(String, String, ScopePattern)>,
}

#[derive(Clone, Debug)]
pub struct Ignored {
    /// Such as `spec.grants[0].scopes[1]`.
    pub field: String,
    pub text: String,
    pub cause: ParseError,
}

/// `field` is the path below `spec.` in each of these.
impl<'a> RuleParser<'a> {
    pub fn new(context: Context<'a>) -> Self {
        Self {
            context,
            ignored: Vec::new(),
            patterns: Vec::new(),
        }
    }

    pub fn patterns(&mut self, field: &str, texts: &[String]) -> Vec<ScopePattern> {
        let parse = |(field, text): (String, &String)| {
            let pattern = self.note(&field, text, ScopePattern::resolve(text, &self.context))?;
            (self.patterns).push((format!("spec.{field}"), text.clone(), pattern.clone()));
            Some(pattern)
        };
        items(field, texts).filter_map(parse).collect()
    }

    pub fn roles(&mut self, field: &str, texts: &[String]) -> Vec<RoleRef> {
        self.list(field, texts, str::parse)
    }

    pub fn condition(&mut self, field: &str, text: &str) -> Option<Condition> {
        self.note(field, text, self.context.condition(text))
    }

    /// A value that may be a variable.
    pub fn value<T: FromStr<Err = ParseError>>(&mut self, field: &str, text: &str) -> Option<T> {
        self.note(field, text, self.context.parse(text))
    }

    pub fn values<T: FromStr<Err = ParseError>>(
        &mut self,
        field: &str,
        texts: &[String],
    ) -> Vec<T> {
        let context = self.context;
        self.list(field, texts, |text| context.parse(text))
    }

    pub fn list<T>(
        &mut self,
        field: &str,
        texts: &[String],
        parse: impl Fn(&str) -> Result<T, ParseError>,
    ) -> Vec<T> {
        let parse = |(field, text): (String, &String)| self.note(&field, text, parse(text));
        items(field, texts).filter_map(parse).collect()
    }

    fn note<T>(&mut self, field: &str, text: &str, parsed: Result<T, ParseError>) -> Option<T> {
        let ignore = |cause| {
            let (field, text) = (format!("spec.{field}"), text.into());
            self.ignored.push(Ignored { field, text, cause });
        };
        parsed.map_err(ignore).ok()
    }
}

fn items<'t>(field: &str, texts: &'t [String]) -> impl Iterator<Item = (String, &'t String)> {
    (texts.iter().enumerate()).map(move |(index, text)| (format!("{field}[{index}]"), text))
}
