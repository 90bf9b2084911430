//! YAML and JSON, read within limits and with the line of every field.

use std::{collections::HashSet, fmt};

use serde::{
    Deserialize, Deserializer,
    de::{MapAccess, SeqAccess, Visitor},
};
use serde_json::{Map, Value};
use serde_saphyr::{
    Error, Spanned,
    budget::BudgetBreach,
    options::{DuplicateKeyPolicy, NonFiniteFloatPolicy},
};

/// Deep enough for the CRDs of other projects, which lie in the same folders.
const MAX_DEPTH: usize = 100;
const MAX_ALIASED_NODES: usize = 100_000;
const MAX_ALIASED_BYTES: usize = 64 << 20;

/// Where a value starts, and where its fields or items do. Line 0 is unknown.
#[derive(Clone, Debug, Default)]
pub(super) struct Lines {
    pub line: u64,
    pub below: Vec<(String, Lines)>,
}

#[derive(Default)]
pub(super) struct Node {
    pub value: Value,
    pub lines: Lines,
}

/// Why a text cannot be read.
pub(super) struct ParseError {
    pub line: Option<u64>,
    pub message: String,
    /// It has `{{ }}` outside quotes, as the source of a Helm chart does.
    pub is_template: bool,
}

/// The documents that are not empty.
pub(super) fn parse(text: &str) -> Result<Vec<Node>, ParseError> {
    // Files that were joined with `cat` keep their byte-order marks.
    let text = text.replace("\n\u{feff}", "\n");
    // The file's size bounds what is written out, so only nesting and aliases need limits. Each
    // of the parser's other limits would refuse some valid file.
    let aliased_nodes = text.len().max(MAX_ALIASED_NODES);
    let options = serde_saphyr::options! {
        with_snippet: false,
        emit_comments: false,
        null_as_string: true,
        duplicate_keys: DuplicateKeyPolicy::PassThrough,
        non_finite_float_policy: NonFiniteFloatPolicy::AsString,
        ignore_binary_tag_for_string: true,
        alias_limits: serde_saphyr::alias_limits! {
            max_total_replayed_events: aliased_nodes,
            max_replay_stack_depth: MAX_DEPTH,
        },
        budget: serde_saphyr::budget! {
            max_depth: MAX_DEPTH,
            max_total_scalar_bytes: text.len() + MAX_ALIASED_BYTES,
            max_recorded_anchor_bytes: text.len() + MAX_ALIASED_BYTES,
            max_recorded_anchor_events: 10 * aliased_nodes,
            max_events: usize::MAX,
            max_nodes: usize::MAX,
            max_documents: usize::MAX,
            max_aliases: usize::MAX,
            max_anchors: usize::MAX,
            max_merge_keys: usize::MAX,
            enforce_alias_anchor_ratio: false,
        },
    };
    match serde_saphyr::from_str_multiple_with_options::<Spanned<Node>, Vec<_>>(&text, options) {
        Ok(roots) => Ok(roots.into_iter().map(located).collect()),
        Err(error) => parse_json(&text).ok_or_else(|| explain(&error, &text)),
    }
}

/// Not all JSON is YAML: `jq` prints objects one after another, for one.
fn parse_json(text: &str) -> Option<Vec<Node>> {
    let values = serde_json::Deserializer::from_str(text).into_iter::<Map<_, _>>();
    values.map(|value| value.ok().map(Node::of)).collect()
}

fn explain(error: &Error, text: &str) -> ParseError {
    let line = error
        .location()
        .map(|at| at.line())
        .filter(|&line| line > 0);
    let words = error.to_string();
    let too_deep = format!("it is nested more than {MAX_DEPTH} levels deep, which no manifest is");
    let mut cause = error.without_snippet();
    while let Error::AliasError { error, .. } = cause {
        cause = error;
    }
    let mut is_template = false;
    let message = match cause {
        Error::Budget {
            breach: BudgetBreach::Depth { .. },
            ..
        } => too_deep,
        // The scanner reads ahead through brackets, and so meets its own limit first.
        _ if words.starts_with("recursion limit") => too_deep,
        Error::Budget { .. } | Error::AliasReplayLimitExceeded { .. } => {
            "its aliases expand to far more than any manifest holds; write the values out".into()
        }
        _ if has_template_action(text) => {
            is_template = true;
            "it is a template, so render it first: helm template CHART | azbind ... -f -".into()
        }
        _ => match likely_cause(text) {
            Some(cause) => format!("{words}; {cause}"),
            None => words,
        },
    };
    ParseError {
        line,
        message,
        is_template,
    }
}

/// What people often leave in a file, and the parser's own words do not point to.
fn likely_cause(text: &str) -> Option<String> {
    (1..).zip(text.lines()).find_map(|(number, line)| {
        let cause = if line.contains('\u{a0}') {
            "has a non-breaking space, as text from a web page may"
        } else if line.starts_with("```") {
            "is a Markdown fence; remove it"
        } else if line.trim_start().starts_with("//") {
            "is a // comment, which neither JSON nor YAML allows"
        } else if line.contains("${") && line.replace("${", "").contains(['{', '[']) {
            "has a ${...} within brackets, which needs quotes until it is substituted"
        } else {
            return None;
        };
        Some(format!("line {number} {cause}"))
    })
}

/// Whether a `{{` stands where YAML would take it for syntax. Within quotes or a comment it does
/// no harm, and must not make a file with a real syntax error pass for a template.
fn has_template_action(text: &str) -> bool {
    let mut starts = text.lines().filter_map(|line| line.split_once("{{"));
    starts.any(|(before, _)| !before.contains(['"', '\'', '#']))
}

impl Lines {
    /// A key that one mapping has twice, with the line of the second.
    pub fn duplicate_key(&self) -> Option<(&str, u64)> {
        let mut seen = HashSet::new();
        self.below.iter().find_map(|(key, lines)| {
            let repeated = (!seen.insert(key)).then_some((key.as_str(), lines.line));
            repeated.or_else(|| lines.duplicate_key())
        })
    }

    pub fn at(&self, step: &str) -> Option<&Self> {
        let found = self.below.iter().find(|(key, _)| key == step);
        found.map(|(_, lines)| lines)
    }
}

fn located(node: Spanned<Node>) -> Node {
    let line = node.referenced.line();
    let mut node = node.value;
    node.lines.line = line;
    node
}

impl Node {
    fn of(value: impl Into<Value>) -> Self {
        Self {
            value: value.into(),
            lines: Lines::default(),
        }
    }
}

impl<'de> Deserialize<'de> for Node {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(NodeVisitor)
    }
}

struct NodeVisitor;

macro_rules! scalars {
    ($($visit:ident: $type:ty),*) => {$(
        fn $visit<E>(self, value: $type) -> Result<Node, E> {
            Ok(Node::of(value))
        }
    )*};
}

impl<'de> Visitor<'de> for NodeVisitor {
    type Value = Node;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a value that JSON can hold")
    }

    scalars!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64, visit_str: &str);

    fn visit_unit<E>(self) -> Result<Node, E> {
        Ok(Node::default())
    }

    fn visit_none<E>(self) -> Result<Node, E> {
        Ok(Node::default())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Node, A::Error> {
        let (mut values, mut below) = (Vec::new(), Vec::new());
        while let Some(item) = items.next_element()?.map(located) {
            below.push((values.len().to_string(), item.lines));
            values.push(item.value);
        }
        Ok(Node {
            value: values.into(),
            lines: Lines { line: 0, below },
        })
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<Node, A::Error> {
        let (mut values, mut below) = (Map::new(), Vec::new());
        while let Some((key, mut field)) = fields.next_entry::<Spanned<String>, Node>()? {
            field.lines.line = key.referenced.line();
            below.push((key.value.clone(), field.lines));
            values.insert(key.value, field.value);
        }
        Ok(Node {
            value: values.into(),
            lines: Lines { line: 0, below },
        })
    }
}
