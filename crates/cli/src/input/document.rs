//! One object of a file, which knows where it came from.

use std::{fmt, sync::Arc};

use kube::Resource;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::yaml::{Lines, Node};
use crate::exit::BadInput;

pub(super) const STDIN: &str = "<stdin>";

#[derive(Clone, Debug)]
pub(crate) struct Document {
    pub file: Arc<str>,
    /// Counted from 1, without the empty documents. The items of a `List` share one.
    pub number: usize,
    pub value: Value,
    lines: Lines,
}

impl Document {
    pub(super) fn all(file: &str, roots: Vec<Node>) -> Vec<Self> {
        let file = Arc::from(file);
        let mut documents = Vec::new();
        for (number, Node { value, lines }) in (1..).zip(roots) {
            let document = Self {
                file: Arc::clone(&file),
                number,
                value,
                lines,
            };
            document.unpack(&mut documents);
        }
        documents
    }

    fn unpack(mut self, into: &mut Vec<Self>) {
        // As for kubectl, `items` makes a list, whatever `kind` says.
        let is_list = self.kind().ends_with("List");
        let items = self.value.get_mut("items");
        if let Some(items) = items.filter(|items| is_list || items.is_array()) {
            self.value = items.take();
            self.lines = self.lines.at("items").cloned().unwrap_or_default();
        }
        match self.value {
            Value::Null => {}
            Value::Array(items) => {
                let mut lines = self.lines.below.into_iter().map(|(_, lines)| lines);
                for value in items {
                    let item = Self {
                        file: self.file.clone(),
                        number: self.number,
                        value,
                        lines: lines.next().unwrap_or_default(),
                    };
                    item.unpack(into);
                }
            }
            _ => into.push(self),
        }
    }

    pub fn api_version(&self) -> &str {
        self.text("/apiVersion").unwrap_or_default()
    }

    pub fn kind(&self) -> &str {
        self.text("/kind").unwrap_or_default()
    }

    pub fn name(&self) -> &str {
        self.text("/metadata/name").unwrap_or_default()
    }

    pub fn namespace(&self) -> Option<&str> {
        self.text("/metadata/namespace").filter(|ns| !ns.is_empty())
    }

    /// The string at a JSON pointer.
    pub fn text(&self, pointer: &str) -> Option<&str> {
        self.value.pointer(pointer)?.as_str()
    }

    pub fn is<K: Resource<DynamicType = ()>>(&self) -> bool {
        self.kind() == K::kind(&()) && self.api_version() == K::api_version(&())
    }

    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, BadInput> {
        T::deserialize(&self.value).map_err(|error| BadInput(format!("{self}: {error}")))
    }

    pub fn is_piped(&self) -> bool {
        *self.file == *STDIN
    }

    pub(super) fn duplicate_key(&self) -> Option<(&str, u64)> {
        self.lines.duplicate_key()
    }

    /// The line of a field such as `spec.grants[0].roles`, or of the nearest one above it.
    pub fn line_of(&self, field: &str) -> Option<u64> {
        let steps = field.split(['.', '[', ']']).filter(|step| !step.is_empty());
        let found = steps.scan(&self.lines, |lines, step| {
            *lines = lines.at(step)?;
            Some(lines.line)
        });
        Some(found.last().unwrap_or(self.lines.line)).filter(|&line| line > 0)
    }
}

impl fmt::Display for Document {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, document {}", self.file, self.number)?;
        if self.kind().is_empty() {
            return Ok(());
        }
        write!(f, " ({} {})", self.kind(), self.name())
    }
}
