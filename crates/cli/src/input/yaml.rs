//! YAML and JSON, read within limits and with the line of every field.

use std::fmt;

use serde::{
    Deserialize, Deserializer,
    de::{MapAccess, SeqAccess, Visitor},
};
use serde_json::{Map, Value};
use serde_saphyr::{Error, Spanned, budget::BudgetBreach};

/// Deep enough for the CRDs of other projects, which lie in the same folders.
const MAX_DEPTH: usize = 100;
const MAX_ALIASED_NODES: usize = 100_000;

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

/// The documents that are not empty.
pub(super) fn parse(text: &str) -> Result<Vec<Node>, String> {
    // Files that were joined with `cat` keep their byte-order marks.
    let text = text
        .trim_start_matches('\u{feff}')
        .replace("\n\u{feff}", "\n");
    // The file's size bounds what is written out; these bound what aliases add to it.
    let events = text.len() + MAX_ALIASED_NODES;
    let options = serde_saphyr::options! {
        with_snippet: false,
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: MAX_ALIASED_NODES },
        budget: serde_saphyr::budget! {
            max_depth: MAX_DEPTH,
            max_events: events,
            max_nodes: events,
            max_documents: usize::MAX,
            enforce_alias_anchor_ratio: false,
        },
    };
    match serde_saphyr::from_str_multiple_with_options::<Spanned<Node>, Vec<_>>(&text, options) {
        Ok(roots) => Ok(roots.into_iter().map(located).collect()),
        Err(error) => json_stream(&text).ok_or_else(|| explain(&error, &text)),
    }
}

/// JSON objects one after another, as `jq` prints them, are no YAML.
fn json_stream(text: &str) -> Option<Vec<Node>> {
    let values = serde_json::Deserializer::from_str(text).into_iter::<Map<_, _>>();
    let nodes = values.map(|value| value.ok().map(Node::of));
    nodes
        .collect::<Option<Vec<_>>>()
        .filter(|all| all.len() > 1)
}

fn explain(error: &Error, text: &str) -> String {
    let words = error.to_string();
    let line = error.location().map_or(0, |at| at.line());
    let too_deep =
        format!("line {line} is nested more than {MAX_DEPTH} levels deep; no manifest is");
    let mut cause = error.without_snippet();
    while let Error::AliasError { error, .. } = cause {
        cause = error;
    }
    match cause {
        Error::Budget {
            breach: BudgetBreach::Depth { .. },
            ..
        } => too_deep,
        // The scanner reads ahead through brackets, and so meets its own limit first.
        _ if words.starts_with("recursion limit") => too_deep,
        Error::Budget { .. } | Error::AliasReplayLimitExceeded { .. } => {
            "its aliases expand to far more than any manifest holds; write the values out".into()
        }
        _ if text.contains("{{") => {
            format!(
                "{words}; if this is a template, render it first: helm template | azbind ... -f -"
            )
        }
        _ => match text.lines().position(|line| line.contains('\u{a0}')) {
            Some(index) => format!(
                "{words}; line {} has a non-breaking space, as text from a web page may",
                index + 1
            ),
            None => words,
        },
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
