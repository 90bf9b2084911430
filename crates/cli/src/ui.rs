//! Everything that reaches the terminal.
//!
//! Text is built from [`Line`]s, which escape control characters, so a name from Azure or the
//! cluster cannot move the cursor or forge a line. Colour is dropped when the stream is not a
//! terminal.

use std::{
    fmt::{self, Display, Write as _},
    io::{self, Write as _},
    time::Duration,
};

use anstyle::{AnsiColor, Style};
use indicatif::{ProgressBar, ProgressFinish};
use serde::Serialize;

use crate::exit::BadInput;

pub(crate) const GOOD: Style = AnsiColor::Green.on_default();
pub(crate) const WARN: Style = AnsiColor::Yellow.on_default();
pub(crate) const BAD: Style = AnsiColor::Red.on_default();
pub(crate) const BOLD: Style = Style::new().bold();
pub(crate) const DIM: Style = Style::new().dimmed();

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Format {
    Json,
    Yaml,
    /// Only for `access`
    Csv,
    /// Only for `access`
    Mermaid,
}

pub(crate) fn only_for_access() -> anyhow::Error {
    BadInput("only `azbind access` prints csv and mermaid; use -o json or -o yaml".into()).into()
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Line(String);

impl Line {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn plain(self, text: impl Display) -> Self {
        self.styled(Style::new(), text)
    }

    pub fn styled(mut self, style: Style, text: impl Display) -> Self {
        let text = escape(&text.to_string(), is_unprintable);
        _ = write!(self.0, "{style}{text}{style:#}");
        self
    }

    pub fn then(mut self, rest: &Self) -> Self {
        self.0.push_str(&rest.0);
        self
    }
}

impl Display for Line {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// Prints a command's result: `value` as data if `-o` asks for it, and otherwise as text.
pub(crate) fn show<T: Serialize>(
    format: Option<Format>,
    value: &T,
    text: impl FnOnce(&T) -> Vec<Line>,
) -> anyhow::Result<()> {
    match format {
        Some(format) => data(format, value),
        None => Ok(print(&text(value))?),
    }
}

pub(crate) fn print(lines: &[Line]) -> io::Result<()> {
    let mut out = anstream::stdout().lock();
    lines.iter().try_for_each(|line| writeln!(out, "{line}"))
}

/// What [`print`] would send down a pipe.
#[cfg(test)]
pub(crate) fn unstyled(lines: &[Line]) -> String {
    let plain = |line: &Line| format!("{}\n", anstream::adapter::strip_str(&line.0));
    lines.iter().map(plain).collect()
}

/// Replaces what a terminal shows.
pub(crate) fn redraw(lines: &[Line]) -> io::Result<()> {
    write!(io::stdout(), "\x1b[H\x1b[2J")?;
    print(lines)
}

pub(crate) fn data(format: Format, value: &impl Serialize) -> anyhow::Result<()> {
    let text = match format {
        Format::Json => serde_json::to_string_pretty(value)? + "\n",
        Format::Yaml => serde_saphyr::to_string(value)?,
        Format::Csv | Format::Mermaid => return Err(only_for_access()),
    };
    Ok(verbatim(&text)?)
}

/// Prints text of several lines, such as a manifest.
pub(crate) fn verbatim(text: &str) -> io::Result<()> {
    let text = escape(text, |c| is_unprintable(c) && !matches!(c, '\n' | '\t'));
    io::stdout().lock().write_all(text.as_bytes())
}

/// Tells the person something on standard error, which keeps standard output fit for a pipe.
pub(crate) fn note(line: &Line) {
    // There is nowhere left to report a failure.
    _ = writeln!(anstream::stderr(), "{line}");
}

/// Whether the person answers the question with just this word.
pub(crate) fn confirm(question: impl Display, word: &str) -> io::Result<bool> {
    note(&Line::new().styled(BOLD, question));
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    Ok(answer.trim() == word)
}

pub(crate) fn warning(text: impl Display) {
    note(&Line::new().styled(WARN.bold(), "warning: ").plain(text));
}

pub(crate) fn error(text: impl Display) {
    note(&Line::new().styled(BAD.bold(), "error: ").plain(text));
}

/// A spinner on standard error, if that is a terminal. Dropping it clears it.
pub(crate) struct Progress(ProgressBar);

impl Progress {
    pub fn start(doing: impl Display) -> Self {
        let progress = Self(ProgressBar::new_spinner().with_finish(ProgressFinish::AndClear));
        progress.set(doing);
        progress.0.enable_steady_tick(Duration::from_millis(120));
        progress
    }

    /// Leaves a line above the spinner.
    pub fn note(&self, line: &Line) {
        self.0.suspend(|| note(line));
    }

    pub fn set(&self, doing: impl Display) {
        self.0.set_message(Line::new().plain(doing).0);
    }
}

/// How something is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Health {
    Ok,
    Pending,
    Warning,
    Broken,
}

impl Health {
    pub fn style(self) -> Style {
        match self {
            Self::Ok => GOOD,
            Self::Pending | Self::Warning => WARN,
            Self::Broken => BAD,
        }
    }

    /// A sign that needs no colour, and a space.
    pub fn mark(self) -> Line {
        let sign = match self {
            Self::Ok => "✓ ",
            Self::Pending => "… ",
            Self::Warning => "! ",
            Self::Broken => "✗ ",
        };
        Line::new().styled(self.style(), sign)
    }
}

/// Prints one of several values, so that the whole can be read as a stream.
pub(crate) fn document(format: Format, value: &impl Serialize) -> anyhow::Result<()> {
    if format == Format::Yaml {
        verbatim("---\n")?;
    }
    data(format, value)
}

/// "1 binding", "2 bindings".
pub(crate) fn count(number: usize, noun: &str) -> String {
    match (number, noun.strip_suffix('y')) {
        (1, _) => format!("1 {noun}"),
        (_, Some(stem)) if !stem.ends_with('e') => format!("{number} {stem}ies"),
        _ => format!("{number} {noun}s"),
    }
}

/// " (and 2 more)", or nothing.
pub(crate) fn and_more(number: usize) -> String {
    match number {
        0 => String::new(),
        _ => format!(" (and {number} more)"),
    }
}

/// The candidate that `word` is most likely a typo for.
pub(crate) fn nearest<'a>(word: &str, among: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = word.to_lowercase();
    let likeness = |candidate: &str| strsim::jaro_winkler(&word, &candidate.to_lowercase());
    let scored = among
        .into_iter()
        .map(|candidate| (likeness(candidate), candidate));
    let (score, best) = scored.max_by(|a, b| a.0.total_cmp(&b.0))?;
    (score > 0.8).then_some(best)
}

/// Control characters, and those that reorder the text around them.
fn is_unprintable(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// JSON and YAML read this form back as the same character.
fn escape(text: &str, unfit: impl Fn(char) -> bool) -> String {
    let mut escaped = String::with_capacity(text.len());
    for c in text.chars() {
        if unfit(c) {
            _ = write!(escaped, "\\u{:04x}", u32::from(c));
        } else {
            escaped.push(c);
        }
    }
    escaped
}
