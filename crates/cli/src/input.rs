//! Manifests from `-f`: files, folders and standard input.

mod document;
mod yaml;

use std::{
    fs::{self, File},
    io::{self, Read},
    path::{Path, PathBuf},
};

pub(crate) use self::document::Document;
use crate::exit::BadInput;

const MAX_BYTES: u64 = 64 << 20;
const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];

#[derive(clap::Args)]
pub(crate) struct Files {
    /// A manifest, a folder of them, or - for standard input
    #[arg(short = 'f', long = "filename", value_name = "PATH", required = true, num_args = 1..)]
    pub paths: Vec<PathBuf>,

    /// Read the folders within folders too
    #[arg(short = 'R', long)]
    pub recursive: bool,
}

impl Files {
    /// Every object, in order, with each `List` unpacked.
    pub fn read(&self) -> Result<Vec<Document>, BadInput> {
        let mut files = Vec::new();
        for path in &self.paths {
            let before = files.len();
            self.collect(path, &mut files)?;
            if files.len() == before {
                return Err(BadInput(format!(
                    "{} holds no .yaml, .yml or .json file; -R reads the folders within it",
                    path.display()
                )));
            }
        }
        let mut seen = std::collections::HashSet::new();
        files.retain(|file| seen.insert(fs::canonicalize(file).unwrap_or(file.clone())));
        let mut documents = Vec::new();
        for file in &files {
            documents.extend(read_file(file)?);
        }
        // A `helm template` that failed leaves its pipe empty, which must not pass a check.
        if documents.is_empty() {
            return Err(BadInput(
                "the input holds no object; check what wrote it".into(),
            ));
        }
        Ok(documents)
    }

    fn collect(&self, path: &Path, files: &mut Vec<PathBuf>) -> Result<(), BadInput> {
        if path == "-" || !path.is_dir() {
            files.push(path.into());
            return Ok(());
        }
        let entries = fs::read_dir(path).and_then(Iterator::collect::<io::Result<Vec<_>>>);
        let mut entries = entries.map_err(|error| unreadable(path, &error))?;
        entries.sort_by_key(fs::DirEntry::file_name);
        for entry in entries {
            let path = entry.path();
            let extension = path.extension().unwrap_or_default();
            if entry.file_name().as_encoded_bytes().starts_with(b".") {
                continue;
            }
            // A link to a folder is not followed, since it may lead in a circle.
            if self.recursive && entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                self.collect(&path, files)?;
            } else if path.is_file() && EXTENSIONS.iter().any(|e| extension.eq_ignore_ascii_case(e))
            {
                files.push(path);
            }
        }
        Ok(())
    }
}

fn read_file(path: &Path) -> Result<Vec<Document>, BadInput> {
    let mut bytes = Vec::new();
    let mut fill = |source: &mut dyn Read| source.take(MAX_BYTES + 1).read_to_end(&mut bytes);
    let (name, read) = if path == "-" {
        ("<stdin>".into(), fill(&mut io::stdin()))
    } else {
        let read = File::open(path).and_then(|mut file| fill(&mut file));
        (path.display().to_string(), read)
    };
    if read.map_err(|error| unreadable(path, &error))? as u64 > MAX_BYTES {
        return Err(BadInput(format!("{name} is larger than 64 MiB; split it")));
    }
    let text = decode(bytes)
        .ok_or_else(|| BadInput(format!("{name} is not Unicode text; save it as UTF-8")))?;
    let roots = yaml::parse(&text).map_err(|cause| BadInput(format!("{name}: {cause}")))?;
    Ok(Document::all(&name, roots))
}

/// Windows PowerShell redirects output as UTF-16.
fn decode(bytes: Vec<u8>) -> Option<String> {
    let unit = match bytes.as_slice() {
        [0xff, 0xfe, ..] => u16::from_le_bytes,
        [0xfe, 0xff, ..] => u16::from_be_bytes,
        _ => return String::from_utf8(bytes).ok(),
    };
    let (pairs, []) = bytes.as_chunks() else {
        return None;
    };
    (char::decode_utf16(pairs.iter().copied().map(unit)))
        .collect::<Result<_, _>>()
        .ok()
}

fn unreadable(path: &Path, error: &io::Error) -> BadInput {
    BadInput(format!("cannot read {}: {error}", path.display()))
}
