//! Manifests from `-f`: files, folders and standard input.

mod document;
mod file;
mod yaml;

use std::{
    collections::HashSet,
    fs, io,
    path::{Path, PathBuf},
};

pub(crate) use self::{document::Document, file::Unreadable};
use crate::{exit::BadInput, ui};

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

/// What the files hold.
pub(crate) struct Input {
    /// In order, with each `List` unpacked. There is at least one.
    pub documents: Vec<Document>,
    pub unreadable: Vec<Unreadable>,
}

impl Files {
    /// Every object. Another tool's file that cannot be read is skipped with a warning.
    pub fn read(&self) -> Result<Vec<Document>, BadInput> {
        let input = self.scan(&[])?;
        for unreadable in &input.unreadable {
            if unreadable.is_relevant {
                return Err(BadInput(unreadable.to_string()));
            }
            ui::warning(format_args!("skipped {unreadable}"));
        }
        Ok(input.documents)
    }

    /// Reads what can be read, except the `excluded` files and folders.
    pub fn scan(&self, excluded: &[PathBuf]) -> Result<Input, BadInput> {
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
        let excluded: Vec<_> = excluded.iter().map(|path| canonical(path)).collect();
        let mut seen = HashSet::new();
        let mut parts = Vec::new();
        for path in &files {
            let real = canonical(path);
            if !excluded.iter().any(|out| real.starts_with(out)) && seen.insert(real) {
                parts.extend(file::read(path).map_err(|error| cannot_read(path, &error))?);
            }
        }
        Input::new(parts)
    }

    fn collect(&self, path: &Path, files: &mut Vec<PathBuf>) -> Result<(), BadInput> {
        if path == "-" || !path.is_dir() {
            files.push(path.into());
            return Ok(());
        }
        let entries = fs::read_dir(path).and_then(Iterator::collect::<io::Result<Vec<_>>>);
        let mut entries = entries.map_err(|error| cannot_read(path, &error))?;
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

impl Input {
    fn new(parts: Vec<Result<Document, Unreadable>>) -> Result<Self, BadInput> {
        let (mut documents, mut unreadable) = (Vec::new(), Vec::new());
        for part in parts {
            match part {
                Ok(document) => documents.push(document),
                Err(error) => unreadable.push(error),
            }
        }
        // A `helm template` that failed leaves its pipe empty, which must not pass a check.
        if documents.is_empty() {
            let empty = "the input holds no object; check what wrote it".into();
            let cause = unreadable.iter().min_by_key(|error| !error.is_relevant);
            return Err(BadInput(cause.map_or(empty, ToString::to_string)));
        }
        unreadable.retain_mut(|error| {
            let is_in_chart = is_chart_template(Path::new(&error.file));
            error.is_template |= is_in_chart;
            error.is_relevant || !is_in_chart
        });
        Ok(Self {
            documents,
            unreadable,
        })
    }

    /// As if the bytes had come through standard input.
    #[cfg(test)]
    pub fn piped(bytes: impl AsRef<[u8]>) -> Result<Self, BadInput> {
        Self::new(file::parse(document::STDIN, bytes.as_ref()))
    }
}

/// The one name of a file that several paths may lead to.
pub(crate) fn canonical(path: &Path) -> PathBuf {
    fs::canonicalize(path).unwrap_or_else(|_| path.into())
}

/// Nobody expects these to be YAML, so they deserve no warning.
fn is_chart_template(path: &Path) -> bool {
    let mut folders = path.ancestors();
    folders.any(|at| at.ends_with("templates") && at.with_file_name("Chart.yaml").is_file())
}

fn cannot_read(path: &Path, error: &io::Error) -> BadInput {
    BadInput(format!("cannot read {}: {error}", path.display()))
}
