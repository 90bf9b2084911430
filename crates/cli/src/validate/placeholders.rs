//! Values that another tool fills in on the way to the cluster.

use serde_json::Value;

use crate::input::Document;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Tool {
    /// Flux's `postBuild.substitute`, or `envsubst`.
    Substitution,
    Template,
    Sops,
}

#[derive(Clone, Debug)]
pub(super) struct Placeholder {
    pub field: String,
    pub tool: Tool,
    text: String,
}

impl Placeholder {
    /// The cause and the remedy.
    pub fn message(&self) -> String {
        let text = &self.text;
        match self.tool {
            Tool::Substitution => format!(
                "{text} has not been substituted, so the value was not checked; substitute it \
                 first (kustomize build DIR | flux envsubst | azbind ... -f -), or write $(NAME) \
                 for a variable of the profile"
            ),
            Tool::Template => format!(
                "{text} has not been rendered, so the value was not checked; render it first: \
                 helm template CHART | azbind ... -f -"
            ),
            Tool::Sops => "the file is encrypted with SOPS, so its encrypted values were not \
                           checked; decrypt it first: sops decrypt FILE | azbind ... -f -"
                .into(),
        }
    }
}

/// The document's placeholders. SOPS's own `sops` key counts as one, and comes first.
pub(super) fn find(document: &Document) -> Vec<Placeholder> {
    let mut found = Vec::new();
    if document.value["sops"]["mac"].is_string() {
        found.push(Placeholder {
            field: "sops".into(),
            tool: Tool::Sops,
            text: String::new(),
        });
    }
    for pointer in [
        "metadata/name",
        "metadata/namespace",
        "metadata/labels",
        "spec",
    ] {
        if let Some(value) = document.value.pointer(&format!("/{pointer}")) {
            collect(value, &pointer.replace('/', "."), &mut found);
        }
    }
    found
}

fn collect(value: &Value, field: &str, found: &mut Vec<Placeholder>) {
    match value {
        Value::Object(fields) => {
            for (key, value) in fields {
                collect(value, &format!("{field}.{key}"), found);
            }
        }
        Value::Array(items) => {
            for (index, item) in items.iter().enumerate() {
                collect(item, &format!("{field}[{index}]"), found);
            }
        }
        Value::String(text) => found.extend(recognize(text).map(|(tool, text)| Placeholder {
            field: field.into(),
            tool,
            text: text.into(),
        })),
        _ => {}
    }
}

fn recognize(text: &str) -> Option<(Tool, &str)> {
    const DELIMITERS: [(Tool, &str, &str); 3] = [
        (Tool::Sops, "ENC[AES256_GCM,", "]"),
        (Tool::Substitution, "${", "}"),
        (Tool::Template, "{{", "}}"),
    ];
    DELIMITERS.into_iter().find_map(|(tool, open, close)| {
        let rest = &text[text.find(open)?..];
        Some((tool, &rest[..rest.find(close)? + close.len()]))
    })
}
