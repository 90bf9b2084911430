//! One file's documents, and the parts of it that cannot be read.

use std::{
    fmt,
    fs::File,
    io::{self, Read},
    path::Path,
};

use k8s_openapi::api::core::v1::Namespace;

use super::{
    document::{Document, STDIN},
    yaml,
};

const MAX_BYTES: u64 = 64 << 20;
/// Every `apiVersion` of azbind's starts so.
const API_VERSION: &str = "azbind.dev/v";

/// A file, or one document of it, that was left out.
#[derive(Debug)]
pub(crate) struct Unreadable {
    pub file: String,
    pub line: Option<u64>,
    /// `None` for the whole file.
    pub document: Option<usize>,
    pub cause: String,
    /// It seems to hold an object that azbind acts on, so a result without it is incomplete.
    pub is_relevant: bool,
    /// It is not meant to be YAML before it is rendered.
    pub is_template: bool,
}

impl fmt::Display for Unreadable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let line = self.line.map(|line| format!(":{line}")).unwrap_or_default();
        write!(f, "{}{line}: {}", self.file, self.cause)
    }
}

/// Reads a file, or standard input for `-`.
pub(super) fn read(path: &Path) -> io::Result<Vec<Result<Document, Unreadable>>> {
    let (name, source): (_, Box<dyn Read>) = if path == "-" {
        (STDIN.into(), Box::new(io::stdin()))
    } else {
        (path.display().to_string(), Box::new(File::open(path)?))
    };
    let mut bytes = Vec::new();
    source.take(MAX_BYTES + 1).read_to_end(&mut bytes)?;
    Ok(parse(&name, &bytes))
}

pub(super) fn parse(name: &str, bytes: &[u8]) -> Vec<Result<Document, Unreadable>> {
    // It follows a byte-order mark, as on the UTF-16 that Windows PowerShell writes.
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    let mentions_azbind = text.replace('\0', "").contains(API_VERSION);
    let refuse = |line, cause: &str, is_template| {
        vec![Err(Unreadable {
            file: name.into(),
            line,
            document: None,
            cause: cause.into(),
            is_relevant: name == STDIN || mentions_azbind,
            is_template,
        })]
    };
    if bytes.len() as u64 > MAX_BYTES {
        return refuse(None, "it is larger than 64 MiB; split it", false);
    }
    if is_malformed || text.contains('\0') {
        return refuse(None, "it is not Unicode text; save it as UTF-8", false);
    }
    match yaml::parse(&text) {
        Ok(roots) => (Document::all(name, roots).into_iter())
            .map(|document| refuse_duplicate_keys(document, mentions_azbind))
            .collect(),
        Err(error) => refuse(error.line, &error.message, error.is_template),
    }
}

/// Tools disagree on which of two values counts. The file's other documents are still good.
fn refuse_duplicate_keys(
    document: Document,
    file_mentions_azbind: bool,
) -> Result<Document, Unreadable> {
    let Some((key, line)) = document.duplicate_key() else {
        return Ok(document);
    };
    Err(Unreadable {
        file: document.file.to_string(),
        line: Some(line),
        document: Some(document.number),
        cause: format!(
            "the key {key:?} is a duplicate; remove one, or put --- between the objects"
        ),
        // Objects that were joined without `---` may have hidden each other's `apiVersion`.
        is_relevant: (key == "apiVersion" && file_mentions_azbind)
            || document.api_version().starts_with(API_VERSION)
            || document.is::<Namespace>(),
        is_template: false,
    })
}
