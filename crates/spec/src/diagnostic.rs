//! Mistakes in files: where they are, what to do about them, and how they are shown.

use std::cell::{Cell, RefCell};
use std::fmt;
use std::ops::Range;
use std::sync::OnceLock;

use codespan_reporting::diagnostic as report;
use codespan_reporting::files::{self, Files};
use codespan_reporting::term::{self, DisplayStyle, termcolor::Buffer};
use serde::Serialize;

use crate::suggest::did_you_mean;

/// The most errors, and the most warnings, reported for one document.
pub const MAX_REPORTED: usize = 200;
/// How many characters of a line are shown on each side of a mistake.
const CONTEXT: usize = 120;
const MAX_MESSAGE: usize = 600;

/// A range of bytes in a [`SourceFile`].
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Span {
    pub start: usize,
    pub end: usize,
}

/// A file's text, with the path that the user knows it by.
#[derive(Debug)]
pub struct SourceFile {
    path: String,
    text: String,
    line_starts: OnceLock<Vec<usize>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Severity {
    Error,
    Warning,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Diagnostic {
    pub severity: Severity,
    pub message: String,
    pub file: String,
    /// From 1.
    pub line: usize,
    /// From 1, in characters.
    pub column: usize,
    /// The place in the document, such as `spec.steps[2].when`.
    pub field: Option<String>,
    pub hint: Option<String>,
    #[serde(skip)]
    excerpt: String,
    #[serde(skip)]
    marked: Range<usize>,
}

/// Collects the diagnostics of one document.
pub struct Report<'a> {
    file: &'a SourceFile,
    found: RefCell<Vec<(Span, Diagnostic)>>,
    errors: Cell<usize>,
    warnings: Cell<usize>,
}

/// A diagnostic just reported, to which a hint can be added.
pub struct Reported<'a> {
    report: &'a Report<'a>,
    /// Unset when it was left out, so that no work is spent on its hint.
    index: Option<usize>,
}

impl Span {
    pub fn contains(self, other: Self) -> bool {
        self.start <= other.start && other.end <= self.end
    }
}

impl SourceFile {
    /// A file with this text, less any byte-order mark.
    pub fn new(path: impl Into<String>, mut text: String) -> Self {
        if text.starts_with('\u{feff}') {
            text.remove(0);
        }
        Self { path: path.into(), text, line_starts: OnceLock::new() }
    }

    pub fn path(&self) -> &str {
        &self.path
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn slice(&self, span: Span) -> &str {
        self.text.get(span.start..span.end).unwrap_or_default()
    }

    /// The line, from 1, that holds a byte.
    pub fn line_of(&self, offset: usize) -> usize {
        self.line_starts().partition_point(|start| *start <= offset)
    }

    /// The text of the line that holds a byte.
    pub fn line_at(&self, offset: usize) -> &str {
        let (starts, line) = (self.line_starts(), self.line_of(offset));
        self.text[starts[line - 1]..starts.get(line).copied().unwrap_or(self.text.len())].trim_end_matches(['\r', '\n'])
    }

    fn line_starts(&self) -> &[usize] {
        self.line_starts
            .get_or_init(|| [0].into_iter().chain(self.text.match_indices('\n').map(|(at, _)| at + 1)).collect())
    }
}

impl Diagnostic {
    pub fn new(severity: Severity, file: &SourceFile, span: Span, message: &str) -> Self {
        // The end of the file is shown on its last line, not on the empty one after it.
        let start = span.start.min(file.text.trim_end().len());
        let line = file.line_of(start);
        let text = file.line_at(start);
        let (before, rest) = text.split_at(text.floor_char_boundary(start - file.line_starts()[line - 1]));
        let (marked, after) = rest.split_at(rest.floor_char_boundary(span.end.saturating_sub(start)));
        let from = before.char_indices().nth_back(CONTEXT).map_or(0, |(at, _)| at);
        let (lead, marked) = (printable(&before[from..], usize::MAX), printable(marked, CONTEXT));
        Self {
            severity,
            message: printable(message, MAX_MESSAGE),
            file: file.path.clone(),
            line,
            column: before.chars().count() + 1,
            field: None,
            hint: None,
            excerpt: format!("{lead}{marked}{}", printable(after, CONTEXT)),
            marked: lead.len()..lead.len() + marked.len(),
        }
    }

    /// A diagnostic about a file as a whole.
    pub fn about(severity: Severity, path: &str, message: &str) -> Self {
        Self::new(severity, &SourceFile::new(path, String::new()), Span::default(), message)
    }

    pub fn with_hint(mut self, hint: impl AsRef<str>) -> Self {
        self.hint = Some(printable(hint.as_ref(), MAX_MESSAGE));
        self
    }

    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }

    /// The message, the line with the mistake underlined, and the hint; a blank line ends it.
    pub fn render(&self, colour: bool) -> String {
        let severity = if self.is_error() { report::Severity::Error } else { report::Severity::Warning };
        let diagnostic = report::Diagnostic::new(severity)
            .with_message(&self.message)
            .with_label(report::Label::primary((), self.marked.clone()))
            .with_notes(self.hint.iter().cloned().collect());
        let display_style = if self.excerpt.is_empty() { DisplayStyle::Medium } else { DisplayStyle::Rich };
        let config = term::Config { display_style, ..Default::default() };
        let mut out = if colour { Buffer::ansi() } else { Buffer::no_color() };
        match term::emit_to_write_style(&mut out, &config, self, &diagnostic) {
            Ok(()) => format!("{}\n\n", String::from_utf8_lossy(out.as_slice()).trim_end()),
            Err(_) => format!("{self}\n\n"),
        }
    }
}

/// One line: the place, the message and the hint.
impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}:{}: {}: {}", self.file, self.line, self.column, self.severity, self.message)?;
        if let Some(hint) = &self.hint {
            write!(f, " ({hint})")?;
        }
        Ok(())
    }
}

/// A diagnostic carries its own excerpt, so it can be shown without the file.
impl<'a> Files<'a> for Diagnostic {
    type FileId = ();
    type Name = &'a str;
    type Source = &'a str;

    fn name(&'a self, (): ()) -> Result<&'a str, files::Error> {
        Ok(&self.file)
    }

    fn source(&'a self, (): ()) -> Result<&'a str, files::Error> {
        Ok(&self.excerpt)
    }

    fn line_index(&'a self, (): (), _: usize) -> Result<usize, files::Error> {
        Ok(0)
    }

    fn line_number(&'a self, (): (), _: usize) -> Result<usize, files::Error> {
        Ok(self.line)
    }

    fn column_number(&'a self, (): (), _: usize, _: usize) -> Result<usize, files::Error> {
        Ok(self.column)
    }

    fn line_range(&'a self, (): (), line: usize) -> Result<Range<usize>, files::Error> {
        match line {
            0 => Ok(0..self.excerpt.len()),
            given => Err(files::Error::LineTooLarge { given, max: 0 }),
        }
    }
}

impl<'a> Report<'a> {
    pub fn new(file: &'a SourceFile) -> Self {
        Self { file, found: RefCell::default(), errors: Cell::new(0), warnings: Cell::new(0) }
    }

    pub fn file(&self) -> &'a SourceFile {
        self.file
    }

    pub fn error(&self, span: Span, message: impl AsRef<str>) -> Reported<'_> {
        self.add(Severity::Error, span, message.as_ref())
    }

    pub fn warn(&self, span: Span, message: impl AsRef<str>) -> Reported<'_> {
        self.add(Severity::Warning, span, message.as_ref())
    }

    pub fn add(&self, severity: Severity, span: Span, message: &str) -> Reported<'_> {
        let mut found = self.found.borrow_mut();
        let counter = if severity == Severity::Error { &self.errors } else { &self.warnings };
        let count = counter.get();
        // An alias brings the same mistake back each time it is used.
        if count > MAX_REPORTED || found.iter().any(|(at, other)| *at == span && other.message == message) {
            return Reported { report: self, index: None };
        }
        counter.set(count + 1);
        let last = format!("there are more than {MAX_REPORTED} like these in this document; the rest are not shown");
        let message = if count == MAX_REPORTED { &last } else { message };
        found.push((span, Diagnostic::new(severity, self.file, span, message)));
        let index = if count < MAX_REPORTED { Some(found.len() - 1) } else { None };
        Reported { report: self, index }
    }

    /// Whether further errors would be left out.
    pub fn is_full(&self) -> bool {
        self.errors.get() > MAX_REPORTED
    }

    /// What was found, in the order of the file. `field` names the place of each.
    pub fn finish(self, field: impl Fn(Span) -> Option<String>) -> Vec<Diagnostic> {
        let mut found = self.found.into_inner();
        found.sort_by_key(|(span, _)| span.start);
        // A short form may put what is written once in two steps.
        found.dedup_by(|later, first| later.0 == first.0 && later.1.message == first.1.message);
        found.into_iter().map(|(span, diagnostic)| Diagnostic { field: field(span), ..diagnostic }).collect()
    }
}

impl Reported<'_> {
    /// Adds a hint when there is one.
    pub fn maybe_hint(self, hint: Option<impl AsRef<str>>) -> Self {
        match hint {
            Some(hint) => self.hint(hint),
            None => self,
        }
    }

    /// Says what to do, unless an earlier hint already does.
    pub fn hint(self, hint: impl AsRef<str>) -> Self {
        if let Some(index) = self.index {
            self.report.found.borrow_mut()[index].1.hint.get_or_insert_with(|| printable(hint.as_ref(), MAX_MESSAGE));
        }
        self
    }

    /// Hints at the candidate that `word` is probably a misspelling of, if there is one.
    pub fn suggest<'c>(self, word: &str, candidates: impl IntoIterator<Item = &'c str>) -> Self {
        if self.index.is_none() {
            return self;
        }
        self.maybe_hint(did_you_mean(word, candidates))
    }
}

/// Words as a choice for a message: `` `a`, `b` or `c` ``.
pub fn one_of<'c>(words: impl IntoIterator<Item = &'c str>) -> String {
    let mut words: Vec<_> = words.into_iter().map(|word| format!("`{word}`")).collect();
    match words.pop() {
        Some(last) if !words.is_empty() => format!("{} or {last}", words.join(", ")),
        last => last.unwrap_or_default(),
    }
}

/// At most `most` characters of `text`, with nothing in them that a terminal would obey.
fn printable(text: &str, most: usize) -> String {
    let mut chars = text.chars().map(|c| if c.is_control() && c != '\t' { '\u{fffd}' } else { c });
    let mut shown: String = chars.by_ref().take(most).collect();
    if chars.next().is_some() {
        shown.push('…');
    }
    shown
}
