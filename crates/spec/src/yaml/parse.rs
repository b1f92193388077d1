//! Builds trees from the parser's events: YAML 1.2 scalars, anchors, merge keys and the limits.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use serde_json::Number;
use serde_saphyr::granit_parser::{self, ErrorKind, Event, Parser, ScalarStyle, ScanError, StrInput, Tag};

use super::{Data, Document, Entry, Node};
use crate::diagnostic::{Diagnostic, Report, Severity, SourceFile, Span};

pub const MAX_FILE_BYTES: usize = 8 << 20;
/// Levels of maps and lists. Room for the deepest steps, and a job still fits a JSON parser's 128.
pub const MAX_DEPTH: usize = 112;
/// How much all the aliases of a file may stand for.
const MAX_ALIAS_BYTES: usize = 32 << 20;
/// The most documents in a file. Each one that is not a definition costs a report of its own.
const MAX_DOCUMENTS: usize = 1000;
/// What a value weighs besides its text.
const NODE_BYTES: usize = 32;
const QUOTE_TEMPLATE: &str = "a value that starts with `{{` needs quotes around it";

/// The documents of a file, without the empty ones. A syntax error spoils only its own.
pub fn parse(file: &SourceFile) -> Vec<Document> {
    if file.text().len() > MAX_FILE_BYTES {
        let span = Span { start: 0, end: file.text().len() };
        return vec![Document { span, root: None, written: None, faults: vec![too_large(file.path())] }];
    }
    let mut aliased = 0;
    let mut documents = Vec::new();
    for span in parts(file.text()) {
        let mut parser = Parser::new_from_str(file.slice(span));
        loop {
            let report = Report::new(file);
            let (parser, aliased, anchors) = (&mut parser, &mut aliased, HashMap::new());
            let root = match (Builder { parser, base: span.start, report: &report, anchors, aliased }).document() {
                Ok(None) => break,
                Ok(Some(Node { data: Data::Null, .. })) => continue,
                Ok(root) => root,
                Err(Stop) => None,
            };
            let faults = report.finish(|at| root.as_ref()?.path_to(at));
            if documents.len() == MAX_DOCUMENTS {
                let fault =
                    Diagnostic::new(Severity::Error, file, span, "the file is over the limit of 1,000 documents");
                let span = Span { start: 0, end: file.text().len() };
                return vec![Document {
                    span,
                    root: None,
                    written: None,
                    faults: vec![fault.with_hint("split it into several")],
                }];
            }
            let stopped = root.is_none();
            documents.push(Document { span, root, written: None, faults });
            if stopped {
                break;
            }
        }
    }
    documents
}

pub(crate) fn too_large(path: &str) -> Diagnostic {
    let message = format!("the file is over the limit of {} MiB", MAX_FILE_BYTES >> 20);
    Diagnostic::about(Severity::Error, path, &message).with_hint("split it into several, or move large data out of it")
}

/// Cuts the text before each `---` line, or before the directives that lead up to one.
fn parts(text: &str) -> Vec<Span> {
    let (mut starts, mut offset, mut in_directives) = (vec![0], 0, false);
    for line in text.split_inclusive('\n') {
        let marker = line.strip_prefix("---").is_some_and(|rest| rest.chars().next().is_none_or(char::is_whitespace));
        let directive = line.starts_with("%YAML ") || line.starts_with("%TAG ");
        if marker || directive {
            if !in_directives {
                starts.push(offset);
            }
            in_directives = directive;
        }
        offset += line.len();
    }
    starts.push(text.len());
    starts.windows(2).map(|pair| Span { start: pair[0], end: pair[1] }).collect()
}

/// The rest of the document cannot be read, and the reason has been reported.
struct Stop;

/// A node, with its size and depth once every alias in it is written out.
#[derive(Clone)]
struct Built {
    node: Node,
    bytes: usize,
    height: usize,
}

struct Builder<'a, 'text> {
    parser: &'a mut Parser<'text, StrInput<'text>>,
    /// Where the parser's text starts in the file.
    base: usize,
    report: &'a Report<'a>,
    anchors: HashMap<usize, Built>,
    aliased: &'a mut usize,
}

impl<'text> Builder<'_, 'text> {
    fn document(&mut self) -> Result<Option<Node>, Stop> {
        let mut root = None;
        loop {
            match self.next()? {
                (Event::StreamStart { .. } | Event::DocumentStart { .. }, _) => {}
                (Event::DocumentEnd { .. } | Event::StreamEnd { .. }, _) => return Ok(root),
                (event, span) => root = Some(self.node(event, span, 0)?.node),
            }
        }
    }

    fn next(&mut self) -> Result<(Event<'text>, Span), Stop> {
        match self.parser.next_event() {
            Some(Ok((event, span))) => Ok((event, self.span(span))),
            Some(Err(error)) => Err(self.syntax(&error)),
            None => Err(self.stop(Span { start: self.base, end: self.base }, "the document ends too early", None)),
        }
    }

    fn span(&self, span: granit_parser::Span) -> Span {
        let range = span.byte_range().unwrap_or_default();
        Span { start: self.base + range.start, end: self.base + range.end }
    }

    fn node(&mut self, event: Event<'text>, span: Span, depth: usize) -> Result<Built, Stop> {
        let anchor = event.anchor_id();
        if event.tag().is_some_and(|tag| tag.core_suffix().is_none()) {
            self.report.error(span, "YAML tags are not supported").hint("text that starts with `!` needs quotes");
        }
        let built = match event {
            Event::Scalar { value, style, tag, .. } => {
                let data = self.scalar(&value, style, tag.as_deref(), span);
                Built { node: Node { span, data }, bytes: NODE_BYTES + value.len(), height: 0 }
            }
            Event::Alias { anchor_id, .. } => self.alias(anchor_id, span, depth)?,
            _ if depth >= MAX_DEPTH => return Err(self.too_deep(span)),
            Event::SequenceStart { .. } => self.list(span, depth + 1)?,
            Event::MappingStart { .. } => self.map(span, depth + 1)?,
            _ => return Err(self.stop(span, "a value is missing here", None)),
        };
        if let Some(anchor) = anchor {
            self.anchors.insert(anchor, built.clone());
        }
        Ok(built)
    }

    fn scalar(&self, text: &str, style: ScalarStyle, tag: Option<&Tag>, span: Span) -> Data {
        let typed = match tag.and_then(Tag::core_suffix) {
            Some(suffix) => suffix != "str",
            None => matches!(style, ScalarStyle::Plain { .. }),
        };
        let data = if typed { plain(text) } else { Data::Text(text.into()) };
        if matches!(data, Data::Invalid) {
            self.report.error(span, format!("`{text}` is not a finite number")).hint("put it in quotes if it is text");
        }
        data
    }

    fn alias(&mut self, anchor: usize, span: Span, depth: usize) -> Result<Built, Stop> {
        let Some(built) = self.anchors.get(&anchor).cloned() else {
            return Err(self.stop(span, "this alias is inside the value that it names", None));
        };
        *self.aliased += built.bytes;
        if *self.aliased > MAX_ALIAS_BYTES {
            let message = format!("the aliases of this file expand past the limit of {} MiB", MAX_ALIAS_BYTES >> 20);
            return Err(self.stop(span, &message, Some("use fewer aliases of values that hold aliases")));
        }
        if depth + built.height > MAX_DEPTH {
            return Err(self.too_deep(span));
        }
        Ok(built)
    }

    fn list(&mut self, start: Span, depth: usize) -> Result<Built, Stop> {
        let (mut items, mut bytes, mut height) = (Vec::new(), NODE_BYTES, 0);
        loop {
            let (event, span) = self.next()?;
            if matches!(event, Event::SequenceEnd { .. }) {
                let node = Node { span: Span { start: start.start, end: span.end }, data: Data::List(items.into()) };
                return Ok(Built { node, bytes, height: height + 1 });
            }
            let item = self.node(event, span, depth)?;
            (bytes, height) = (bytes + item.bytes, height.max(item.height));
            items.push(item.node);
        }
    }

    fn map(&mut self, start: Span, depth: usize) -> Result<Built, Stop> {
        let (mut entries, mut merged, mut bytes, mut height) = (Vec::new(), Vec::new(), NODE_BYTES, 0);
        let mut seen: HashMap<Arc<str>, Span> = HashMap::new();
        let mut valid = true;
        let end = loop {
            let (event, key_span) = self.next()?;
            if matches!(event, Event::MappingEnd { .. }) {
                break key_span.end;
            }
            let merges = matches!(event.scalar(), Some(("<<", ScalarStyle::Plain { .. })));
            let key = self.key(event, key_span, depth)?;
            let (event, span) = self.next()?;
            let value = self.node(event, span, depth)?;
            (bytes, height) = (bytes + value.bytes + key.as_deref().map_or(0, str::len), height.max(value.height));
            match key {
                None => valid = false,
                Some(key) if seen.contains_key(&key) => {
                    let line = self.report.file().line_of(seen[&key].start);
                    let hint = format!("it is first given on line {line}; keep one");
                    self.report.error(key_span, format!("duplicate key `{key}`")).hint(hint);
                }
                Some(key) => {
                    seen.insert(key.clone(), key_span);
                    if merges {
                        self.merge(&value.node, key_span, &mut merged);
                    } else {
                        entries.push(Entry { key, key_span, value: value.node });
                    }
                }
            }
        };
        // A key written in the map wins over a merged one, and an earlier merged map over a later.
        let mut taken: HashSet<_> = HashSet::new();
        entries
            .extend(merged.into_iter().filter(|e: &Entry| !seen.contains_key(&e.key) && taken.insert(e.key.clone())));
        let data = if valid { Data::Map(entries.into()) } else { Data::Invalid };
        Ok(Built { node: Node { span: Span { start: start.start, end }, data }, bytes, height: height + 1 })
    }

    /// Reads a key. It is the text as written, so `1:` and `true:` are keys too.
    fn key(&mut self, event: Event<'text>, span: Span, depth: usize) -> Result<Option<Arc<str>>, Stop> {
        let written = event.scalar().map(|(text, _)| Arc::from(text));
        if written.is_some() && event.anchor_id().is_none() {
            return Ok(written);
        }
        Ok(match self.node(event, span, depth)?.node.data {
            Data::Text(text) => Some(text),
            _ if written.is_some() => written,
            _ => {
                self.report.error(span, "a key must be text").hint(QUOTE_TEMPLATE);
                None
            }
        })
    }

    fn merge(&self, from: &Node, at: Span, into: &mut Vec<Entry>) {
        let maps = match &from.data {
            Data::List(items) => items,
            _ => std::slice::from_ref(from),
        };
        for map in maps {
            match &map.data {
                Data::Map(entries) => into.extend(entries.iter().cloned()),
                _ => _ = self.report.error(at, "`<<` takes a map or a list of maps"),
            }
        }
    }

    fn syntax(&self, error: &ScanError) -> Stop {
        let start = self.base + error.marker().byte_offset().unwrap_or_default();
        let span = Span { start, end: start };
        if matches!(error.kind(), ErrorKind::RecursionLimitExceeded) {
            return self.too_deep(span);
        }
        let line = self.report.file().line_at(start);
        let hint = if line.contains(": {{") || line.contains("- {{") {
            QUOTE_TEMPLATE
        } else if line.trim_start_matches(' ').starts_with('\t') {
            "indent with spaces, not tabs"
        } else if line.starts_with("```") {
            "remove the Markdown fence around the YAML"
        } else if self.report.file().text().get(self.base..start).is_some_and(|above| above.contains('\u{a0}')) {
            "here or above is a no-break space, as in text copied from a web page; type a plain space"
        } else {
            "check the indentation here and above, and put quotes around text that holds `: `"
        };
        self.stop(span, &format!("invalid YAML: {}", error.info()), Some(hint))
    }

    fn too_deep(&self, span: Span) -> Stop {
        let steps = crate::limits::MAX_NESTING;
        let message =
            format!("nested too deeply: the limit is {MAX_DEPTH} levels of maps and lists, and {steps} of steps");
        self.stop(span, &message, None)
    }

    fn stop(&self, span: Span, message: &str, hint: Option<&str>) -> Stop {
        self.report.error(span, message).maybe_hint(hint);
        Stop
    }
}

/// The value of an unquoted scalar by the core schema of YAML 1.2, in which `no`, `on` and dates are text.
fn plain(text: &str) -> Data {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let in_radix = |prefix: &str, radix: u32| {
        let digits = text.strip_prefix(prefix).filter(|digits| !digits.starts_with('+'))?;
        u64::from_str_radix(digits, radix).ok().map(Number::from)
    };
    match text {
        "" | "~" | "null" | "Null" | "NULL" => Data::Null,
        "true" | "True" | "TRUE" => Data::Bool(true),
        "false" | "False" | "FALSE" => Data::Bool(false),
        _ if matches!(unsigned, ".inf" | ".Inf" | ".INF" | ".nan" | ".NaN" | ".NAN") => Data::Invalid,
        // Rust would also take `inf` and `nan` for numbers.
        _ if !unsigned.starts_with(|c: char| c.is_ascii_digit() || c == '.') => Data::Text(text.into()),
        _ => {
            let whole = text.parse::<u64>().map(Number::from).or_else(|_| text.parse::<i64>().map(Number::from));
            match (whole.ok().or_else(|| in_radix("0x", 16)).or_else(|| in_radix("0o", 8)), text.parse::<f64>()) {
                (Some(number), _) => Data::Number(number),
                (None, Ok(fraction)) => Number::from_f64(fraction).map_or(Data::Invalid, Data::Number),
                (None, Err(_)) => Data::Text(text.into()),
            }
        }
    }
}
