//! The API server's checks, made from the very CRDs that it is given.

use kube::core::cel::{self, CompiledSchema, Validator};
use serde_json::{Map, Value, json};

use super::problem::Problem;
use crate::{input::Document, ui::nearest};

const GROUP: &str = "azbind.dev";

pub(crate) struct Schemas {
    kinds: Vec<KindSchema>,
    validator: Validator,
}

struct KindSchema {
    kind: String,
    api_version: String,
    schema: Value,
    rules: CompiledSchema,
}

impl Schemas {
    pub fn load() -> Self {
        let kinds = azbind_api::all_definitions().into_iter().map(|definition| {
            let spec = json!(definition.spec);
            let version = &spec["versions"][0];
            let mut schema = version["schema"]["openAPIV3Schema"].clone();
            for implied in ["apiVersion", "kind"] {
                schema["properties"][implied] = json!({"type": "string"});
            }
            schema["properties"]["metadata"] = metadata();
            KindSchema {
                kind: definition.spec.names.kind,
                api_version: format!("{GROUP}/{}", version["name"].as_str().unwrap_or_default()),
                rules: cel::compile_schema(&schema),
                schema,
            }
        });
        Self {
            kinds: kinds.collect(),
            validator: Validator::new(),
        }
    }

    /// Finds nothing in a document of somebody else's kind.
    pub fn check(&self, document: &Document) -> Vec<Problem> {
        let Some(known) = self.kind_of(document) else {
            return self.misnamed(document).into_iter().collect();
        };
        let mut walk = Walk {
            document,
            problems: Vec::new(),
            has_shape: true,
            is_patch: false,
        };
        let stored = self.as_stored(document);
        walk.value(&known.schema, &stored, "");
        if stored["metadata"].is_null() {
            walk.misshapen("metadata.name", "is required".into());
        }
        // Rules take the types for granted.
        if walk.has_shape {
            walk.problems.extend(self.broken_rules(document, None));
        }
        walk.problems
    }

    /// The fields and types of a kustomize patch, which may leave out anything.
    pub fn check_patch(&self, document: &Document) -> Vec<Problem> {
        let Some(known) = self.kind_of(document) else {
            return Vec::new();
        };
        let mut walk = Walk {
            document,
            problems: Vec::new(),
            has_shape: true,
            is_patch: true,
        };
        walk.value(&known.schema, &self.as_stored(document), "");
        walk.problems
    }

    /// Whether the document is of one of azbind's kinds.
    pub fn knows(&self, document: &Document) -> bool {
        self.kind_of(document).is_some()
    }

    /// With `old`, also the rules about what may change.
    pub fn broken_rules(&self, document: &Document, old: Option<&Value>) -> Vec<Problem> {
        let verdict = self.kind_of(document).and_then(|known| {
            (self
                .validator
                .validate_compiled(&known.rules, &self.as_stored(document), old))
            .err()
        });
        (verdict
            .into_iter()
            .flat_map(cel::ValidationErrors::into_vec))
        .map(|error| {
            Problem::error(
                document,
                error.field_path.trim_start_matches('.'),
                error.message,
            )
        })
        .collect()
    }

    /// The document without nulls and status, and with its defaults.
    pub fn as_stored(&self, document: &Document) -> Value {
        let mut value = document.value.clone();
        drop_nulls(&mut value);
        if let Some(known) = self.kind_of(document) {
            value = cel::apply_defaults(&known.schema, &value);
        }
        value.as_object_mut().map(|fields| fields.remove("status"));
        value
    }

    fn kind_of(&self, document: &Document) -> Option<&KindSchema> {
        let named = (document.kind(), document.api_version());
        self.kinds
            .iter()
            .find(|known| (&*known.kind, &*known.api_version) == named)
    }

    /// A typo in either field must not pass a document off as unrelated.
    fn misnamed(&self, document: &Document) -> Option<Problem> {
        let (kind, api_version) = (document.kind(), document.api_version());
        let group = api_version.split('/').next().unwrap_or_default();
        let distance = strsim::osa_distance(group, GROUP);
        if let Some(known) = self.kinds.iter().find(|known| known.kind == kind) {
            let message = format!("must be {}", known.api_version);
            return (distance <= 3 || !group.contains('.'))
                .then(|| Problem::error(document, "apiVersion", message));
        }
        // Other projects have groups such as `kind.dev`.
        let resembles_ours = self
            .kinds
            .iter()
            .any(|known| strsim::osa_distance(&known.kind, kind) <= 3);
        if distance <= 2 || (distance == 3 && resembles_ours) {
            let kinds = self.kinds.iter().map(|known| known.kind.as_str());
            let message = match kind {
                "" => format!("is required; {}", suggest(kind, kinds)),
                _ => format!("{kind:?} is no kind of azbind's; {}", suggest(kind, kinds)),
            };
            return Some(Problem::error(document, "kind", message));
        }
        let skipped = |cause| {
            Some(Problem::warning(
                document,
                "",
                format!("{cause}, so it was skipped"),
            ))
        };
        if kind.starts_with("ENC[") {
            return skipped("is encrypted with SOPS, its kind included");
        }
        // Files hold other tools' settings too, but a pipe should hold only manifests.
        let value = &document.value;
        let is_suspect = match value.as_object() {
            Some(_) if !kind.is_empty() || value["metadata"].is_null() => false,
            Some(fields) => document.is_piped() || fields.contains_key("spec"),
            None => document.is_piped() || value.as_str().is_some_and(|text| text.contains(GROUP)),
        };
        skipped("is not a Kubernetes object").filter(|_| is_suspect)
    }
}

/// The API server checks metadata by itself, so the CRDs say nothing of it.
fn metadata() -> Value {
    let texts = json!({"type": "object", "additionalProperties": {"type": "string"}});
    let label = "[a-z0-9]([-a-z0-9]*[a-z0-9])?";
    let name = |longest: usize, pattern: String, message: &str| {
        let rule = json!({"rule": format!("self.matches(r'^{pattern}$')"), "message": message});
        json!({"type": "string", "maxLength": longest, "x-kubernetes-validations": [rule]})
    };
    json!({"type": "object", "required": ["name"], "properties": {
        "name": name(253, format!(r"{label}(\.{label})*"), "must be lower-case letters, digits, '-' and '.'"),
        "namespace": name(63, format!("({label})?"), "must be lower-case letters, digits and '-'"),
        "labels": texts, "annotations": texts,
        "creationTimestamp": {}, "deletionGracePeriodSeconds": {}, "deletionTimestamp": {},
        "finalizers": {}, "generateName": {}, "generation": {}, "managedFields": {},
        "ownerReferences": {}, "resourceVersion": {}, "selfLink": {}, "uid": {},
    }})
}

fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            fields.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}

fn suggest<'a>(word: &str, among: impl Iterator<Item = &'a str> + Clone) -> String {
    match nearest(word, among.clone()) {
        Some(near) => format!("did you mean {near}?"),
        None => format!("use one of {}", among.collect::<Vec<_>>().join(", ")),
    }
}

struct Walk<'a> {
    document: &'a Document,
    problems: Vec<Problem>,
    /// Every value has its type and size, and no required field is missing.
    has_shape: bool,
    is_patch: bool,
}

impl Walk<'_> {
    fn value(&mut self, schema: &Value, value: &Value, path: &str) {
        match (schema["type"].as_str(), value) {
            (None, _) | (Some("boolean"), Value::Bool(_)) => {}
            (Some("object"), Value::Object(fields)) => self.object(schema, fields, path),
            (Some("array"), Value::Array(items)) => {
                self.bound(
                    schema,
                    ["minItems", "maxItems"],
                    items.len() as f64,
                    "items",
                    path,
                );
                for (index, item) in items.iter().enumerate() {
                    self.value(&schema["items"], item, &format!("{path}[{index}]"));
                }
            }
            (Some("string"), Value::String(text)) => {
                let length = text.chars().count() as f64;
                self.bound(
                    schema,
                    ["minLength", "maxLength"],
                    length,
                    "characters",
                    path,
                );
                if let Some(allowed) = schema["enum"].as_array().filter(|all| !all.contains(value))
                {
                    let hint = suggest(text, allowed.iter().filter_map(Value::as_str));
                    self.misshapen(path, format!("cannot be {text:?}; {hint}"));
                }
            }
            (Some("integer"), Value::Number(number)) if !number.is_f64() => {
                let number = number.as_f64().unwrap_or_default();
                self.bound(schema, ["minimum", "maximum"], number, "", path);
            }
            (Some(wanted), found) => self.misshapen(path, mistyped(wanted, found)),
        }
    }

    fn object(&mut self, schema: &Value, fields: &Map<String, Value>, path: &str) {
        let below = |key: &str| format!("{path}{}{key}", if path.is_empty() { "" } else { "." });
        let size = fields.len() as f64;
        self.bound(
            schema,
            ["minProperties", "maxProperties"],
            size,
            "entries",
            path,
        );
        let known = schema["properties"]
            .as_object()
            .into_iter()
            .flat_map(Map::keys);
        let known: Vec<_> = known.map(String::as_str).collect();
        let mut misspelled = Vec::new();
        for (key, value) in fields {
            match schema["properties"]
                .get(key)
                .or(schema.get("additionalProperties"))
            {
                Some(schema) => self.value(schema, value, &below(key)),
                None if self.is_patch && key.starts_with('$') => {}
                None => {
                    misspelled.extend(nearest(key, known.iter().copied()));
                    let message = format!("unknown field; {}", suggest(key, known.iter().copied()));
                    self.problems
                        .push(Problem::error(self.document, &below(key), message));
                }
            }
        }
        if self.is_patch {
            return;
        }
        let required = schema["required"].as_array().into_iter().flatten();
        for key in required
            .filter_map(Value::as_str)
            .filter(|key| !fields.contains_key(*key))
        {
            self.has_shape = false;
            if !misspelled.contains(&key) {
                self.misshapen(&below(key), "is required".into());
            }
        }
    }

    fn bound(&mut self, schema: &Value, [min, max]: [&str; 2], found: f64, unit: &str, path: &str) {
        let below = schema[min]
            .as_f64()
            .filter(|min| found < *min)
            .map(|min| ("least", min));
        let above = schema[max]
            .as_f64()
            .filter(|max| found > *max)
            .map(|max| ("most", max));
        if let Some((side, limit)) = below.or(above) {
            let message = match unit {
                "" => format!("is {found}, but must be at {side} {limit}"),
                unit => format!("has {found} {unit}, but must have at {side} {limit}"),
            };
            self.misshapen(path, message);
        }
    }

    fn misshapen(&mut self, path: &str, message: String) {
        self.has_shape = false;
        self.problems
            .push(Problem::error(self.document, path, message));
    }
}

fn mistyped(wanted: &str, found: &Value) -> String {
    let wanted = match wanted {
        "object" => "a mapping",
        "array" => "a list",
        "boolean" => "true or false",
        "integer" => "a whole number",
        _ => "text",
    };
    match found {
        Value::Bool(_) | Value::Number(_) if wanted == "text" => {
            format!("must be text, but reads as {found}; put it in quotes")
        }
        Value::Array(_) => format!("must be {wanted}, not a list"),
        Value::Object(_) => format!("must be {wanted}, not a mapping"),
        Value::Null => format!("must be {wanted}, not empty"),
        _ => format!("must be {wanted}, not {found}"),
    }
}
