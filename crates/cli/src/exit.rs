//! How a command ends.

use std::{io, process::ExitCode};

use crate::ui;

pub(crate) const HELP: &str = "\
Exit codes:
  0  Success
  1  The command ran and found a problem
  2  The command line or an input file cannot be used
  3  The cluster or Azure cannot be reached, or refuses
  4  There are changes (plan --exit-code)";

pub(crate) type Outcome = anyhow::Result<Exit>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Exit {
    Success = 0,
    Problem = 1,
    BadInput = 2,
    Failure = 3,
    Changes = 4,
}

/// An error that lies in the command line or in a file.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct BadInput(pub String);

impl Exit {
    pub fn problem_if(found: bool) -> Self {
        if found { Self::Problem } else { Self::Success }
    }

    /// Prints the error, and says what it ends the process with.
    pub fn report(error: &anyhow::Error) -> Self {
        let cut_off = |error: &io::Error| error.kind() == io::ErrorKind::BrokenPipe;
        if !error.downcast_ref().is_some_and(cut_off) {
            ui::error(describe(error));
        }
        if error.is::<BadInput>() {
            Self::BadInput
        } else {
            Self::Failure
        }
    }
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(exit as u8)
    }
}

/// The chain of causes, each said once: many errors repeat their source.
pub(crate) fn describe(error: &anyhow::Error) -> String {
    let mut text = String::new();
    for cause in error.chain() {
        let (words, last) = match cause.downcast_ref() {
            Some(kube::Error::Api(status)) => (status.message.trim().to_owned(), true),
            Some(kube::Error::Service(_)) => ("the API server cannot be reached".into(), false),
            _ => (cause.to_string(), false),
        };
        if !text.contains(&words) {
            text.extend([if text.is_empty() { "" } else { ": " }, &words]);
        }
        if last {
            break;
        }
    }
    text
}
