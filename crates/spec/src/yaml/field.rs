//! Typed access to a document. A method that returns `None` has reported why, so readers carry on.

use std::fmt::Display;
use std::ops::{Range, RangeInclusive};
use std::str::FromStr;

use serde_json::Value;

use super::{Data, Entry, Node};
use crate::diagnostic::{Report, Reported, Span, one_of};
use crate::json::is_rounded;
use crate::suggest::closest;

/// A value, the key that it stands under, and where to report its mistakes.
#[derive(Clone, Copy)]
pub struct Field<'a> {
    report: &'a Report<'a>,
    node: &'a Node,
    name: Name<'a>,
}

#[derive(Clone, Copy)]
enum Name<'a> {
    Document,
    Key(&'a str, Span),
    ItemOf(&'a str),
}

/// The entries of a map.
pub struct Fields<'a> {
    pub field: Field<'a>,
    entries: &'a [Entry],
    /// Keys that were offered for a misspelt one, and so need no second error for being absent.
    offered: Vec<&'static str>,
}

impl<'a> Field<'a> {
    pub(super) fn root(report: &'a Report<'a>, node: &'a Node) -> Self {
        Self { report, node, name: Name::Document }
    }

    pub fn report(self) -> &'a Report<'a> {
        self.report
    }

    /// The same value, which messages call the document.
    pub(crate) fn as_document(self) -> Self {
        Self { name: Name::Document, ..self }
    }

    /// The key that it, or its list, stands under.
    pub fn key(self) -> &'a str {
        match self.name {
            Name::Document => "",
            Name::Key(key, _) | Name::ItemOf(key) => key,
        }
    }

    /// The place of a scalar; for a map or list, that of its key.
    pub fn span(self) -> Span {
        match self.node.data {
            Data::Map(_) | Data::List(_) | Data::Null => self.key_span(),
            _ => self.node.span,
        }
    }

    pub fn key_span(self) -> Span {
        match self.name {
            Name::Key(_, span) => span,
            _ => self.node.span,
        }
    }

    /// Where a part of this text was written. Quotes, escapes and folding shift it, so it is looked
    /// for by its content; failing that, this is the whole value.
    pub fn span_of(self, part: Range<usize>) -> Span {
        let find = || {
            if self.report.is_full() {
                return None;
            }
            let text = self.as_text()?;
            let needle = text.get(part.clone())?.lines().next().filter(|needle| !needle.is_empty())?;
            let earlier = text.match_indices(needle).take_while(|(at, _)| *at < part.start).count();
            let (at, _) = self.report.file().slice(self.node.span).match_indices(needle).nth(earlier)?;
            Some(Span { start: self.node.span.start + at, end: self.node.span.start + at + needle.len() })
        };
        find().unwrap_or(self.span())
    }

    pub fn error(self, message: impl AsRef<str>) -> Reported<'a> {
        self.report.error(self.span(), message)
    }

    pub fn warn(self, message: impl AsRef<str>) -> Reported<'a> {
        self.report.warn(self.span(), message)
    }

    /// An error about the key being there at all.
    pub fn refuse(self, message: impl AsRef<str>) -> Reported<'a> {
        self.report.error(self.key_span(), message)
    }

    /// Warns that the key is accepted and does nothing.
    pub fn ignore(self, hint: &str) {
        self.report.warn(self.key_span(), format!("`{}` has no effect", self.key())).hint(hint);
    }

    /// Reports that the value should be `what`, such as "a list".
    pub fn expected<T>(self, what: impl Display) -> Option<T> {
        let found = match &self.node.data {
            Data::Invalid => return None,
            Data::Null => "empty".to_owned(),
            Data::Text(_) => "text".to_owned(),
            Data::List(_) => "a list".to_owned(),
            Data::Map(_) => "a map".to_owned(),
            Data::Bool(_) | Data::Number(_) => format!("`{}`", self.report.file().slice(self.node.span)),
        };
        let what = what.to_string();
        let reported = self.error(format!("{self} must be {what}, but is {found}"));
        match &self.node.data {
            Data::Bool(_) | Data::Number(_) if what == "text" => reported.hint("put it in quotes"),
            Data::Text(text) if text.contains("{{") => reported.hint("this field takes no template"),
            _ => reported,
        };
        None
    }

    pub fn json(self) -> Value {
        self.node.to_json()
    }

    /// The value as data for steps to read. Reports each number that they would get with other digits than it has here.
    pub fn data(self) -> Value {
        let mut pending = vec![self];
        while let Some(field) = pending.pop() {
            pending.extend(field.children());
            let (Data::Number(number), Some(written)) = (&field.node.data, field.spelling()) else { continue };
            let digits = written.trim_start_matches(['+', '-']);
            let is_decimal = digits.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.');
            let has_leading_zero = digits.starts_with('0') && digits[1..].starts_with(|c: char| c.is_ascii_digit());
            let has_trailing_zero = digits.contains('.') && digits.ends_with('0') && !digits.ends_with(".0");
            let bare = |digits: &str| digits.trim_matches(['0', '.']).to_owned();
            // Rust prints a fraction without an exponent, and with the fewest digits that give the same value.
            let is_cut = digits.contains('.')
                && number.as_f64().is_some_and(|read| bare(&read.abs().to_string()) != bare(digits));
            if !is_decimal || has_leading_zero || has_trailing_zero || is_cut || is_rounded(written) {
                field
                    .error(format!("`{written}` would be read as the number {number}"))
                    .hint(format!("write `\"{written}\"` to keep it as it is, or `{number}` if that is meant"));
            }
        }
        self.json()
    }

    /// A number or flag as it is written, where that differs from how its value is printed: `3.10`, `0755`, `True`.
    pub fn spelling(self) -> Option<&'a str> {
        let written = self.report.file().slice(self.node.span);
        match &self.node.data {
            Data::Number(_) | Data::Bool(_) if written != self.json().to_string().as_str() => Some(written),
            _ => None,
        }
    }

    /// The text, if it is text. Reports nothing.
    pub fn as_text(self) -> Option<&'a str> {
        match &self.node.data {
            Data::Text(text) => Some(text),
            _ => None,
        }
    }

    pub fn is_map(self) -> bool {
        matches!(self.node.data, Data::Map(_))
    }

    pub fn is_list(self) -> bool {
        matches!(self.node.data, Data::List(_))
    }

    pub fn text(self) -> Option<&'a str> {
        self.as_text().or_else(|| self.expected("text"))
    }

    /// Text that is not blank.
    pub fn filled(self) -> Option<&'a str> {
        let text = self.text()?;
        if text.trim().is_empty() {
            self.error(format!("{self} must not be empty"));
            return None;
        }
        Some(text)
    }

    /// Text, as a type whose own error is the message.
    pub fn parse<T: FromStr<Err: Display>>(self) -> Option<T> {
        self.text()?.parse().map_err(|error: T::Err| self.error(error.to_string())).ok()
    }

    pub fn flag(self) -> Option<bool> {
        match self.node.data {
            Data::Bool(value) => Some(value),
            _ => self.expected("`true` or `false`"),
        }
    }

    pub fn whole<T: TryFrom<u64> + PartialOrd + Display>(self, range: RangeInclusive<T>) -> Option<T> {
        let Data::Number(number) = &self.node.data else { return self.expected("a whole number") };
        match number.as_u64().map(T::try_from) {
            Some(Ok(value)) if range.contains(&value) => Some(value),
            Some(Ok(value)) if value > *range.end() => self.expected(format_args!("at most {}", range.end())),
            Some(Err(_)) => self.expected(format_args!("at most {}", range.end())),
            _ => self.expected(format_args!("a whole number of at least {}", range.start())),
        }
    }

    pub fn number(self, range: RangeInclusive<f64>) -> Option<f64> {
        let Data::Number(number) = &self.node.data else { return self.expected("a number") };
        let value = number.as_f64().filter(|value| range.contains(value));
        value.or_else(|| self.expected(format_args!("a number from {} to {}", range.start(), range.end())))
    }

    /// The value that goes with the word that was written.
    pub fn choice<T: Copy>(self, choices: &[(&str, T)]) -> Option<T> {
        let words = || choices.iter().map(|(word, _)| *word);
        let Some(text) = self.as_text() else { return self.expected(one_of(words())) };
        let chosen = choices.iter().find(|(word, _)| *word == text);
        if chosen.is_none() {
            self.error(format!("{self} must be {}, but is `{text}`", one_of(words()))).suggest(text, words());
        }
        chosen.map(|(_, value)| *value)
    }

    pub fn list(self) -> Option<Vec<Self>> {
        if self.is_list() { Some(self.children()) } else { self.expected("a list") }
    }

    /// Itself, unless it is a list with nothing in it.
    pub fn non_empty(self) -> Option<Self> {
        if matches!(&self.node.data, Data::List(items) if items.is_empty()) {
            self.error(format!("{self} needs at least one entry"));
            return None;
        }
        Some(self)
    }

    /// Reads every item of a list, also after one has failed.
    pub fn each<T>(self, read: impl FnMut(Self) -> Option<T>) -> Option<Vec<T>> {
        let items: Vec<_> = self.list()?.into_iter().map(read).collect();
        items.into_iter().collect()
    }

    /// The items of a list or the values of a map; nothing for a scalar.
    pub fn children(self) -> Vec<Self> {
        match &self.node.data {
            Data::List(items) => {
                items.iter().map(|node| Self { node, name: Name::ItemOf(self.key()), ..self }).collect()
            }
            Data::Map(entries) => entries.iter().map(|entry| self.entry(entry)).collect(),
            _ => Vec::new(),
        }
    }

    /// The value that a JSON Pointer leads to, or the last one on the way there.
    pub fn at(self, pointer: &str) -> Self {
        pointer.split('/').skip(1).fold(self, |field, part| {
            let key = part.replace("~1", "/").replace("~0", "~");
            let mut children = field.children().into_iter();
            let child = match key.parse() {
                Ok(index) if field.is_list() => children.nth(index),
                _ => children.find(|child| child.key() == key),
            };
            child.unwrap_or(field)
        })
    }

    /// A map with any keys.
    pub fn map(self) -> Option<Fields<'a>> {
        match &self.node.data {
            Data::Map(entries) => Some(Fields { field: self, entries, offered: Vec::new() }),
            _ => self.expected("a map"),
        }
    }

    /// A map in which any key but the `known` ones is an error.
    pub fn fields(self, known: &[&'static str]) -> Option<Fields<'a>> {
        if !self.is_map() && !known.is_empty() {
            return self.expected(format_args!("a map with keys such as `{}`", known[0]));
        }
        Some(self.map()?.only(known, &[]))
    }

    fn entry(self, entry: &'a Entry) -> Self {
        Self { report: self.report, node: &entry.value, name: Name::Key(&entry.key, entry.key_span) }
    }
}

/// What messages call it.
impl Display for Field<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.name {
            Name::Document => f.write_str("the document"),
            Name::Key(key, _) => write!(f, "`{key}`"),
            Name::ItemOf(key) => write!(f, "an entry of `{key}`"),
        }
    }
}

impl<'a> Fields<'a> {
    /// Reports each key that is not `known`. `misplaced` pairs keys that people try with what to do instead.
    pub fn only(mut self, known: &[&'static str], misplaced: &[(&str, &str)]) -> Self {
        for entry in self.entries.iter().filter(|entry| !known.contains(&&*entry.key)) {
            let (field, key) = (self.field.entry(entry), &*entry.key);
            if field.report.is_full() {
                break;
            }
            if let Some((_, hint)) = misplaced.iter().find(|(other, _)| *other == key) {
                field.refuse(format!("`{key}` is not allowed in {}", self.field)).hint(hint);
                continue;
            }
            // `timeout` for `timeout_seconds` is as common a slip as a wrong letter.
            let longer =
                || known.iter().copied().find(|full| full.strip_prefix(key).is_some_and(|rest| rest.starts_with('_')));
            let meant = closest(key, known.iter().copied()).or_else(longer);
            self.offered.extend(meant.filter(|meant| !self.offered.contains(meant)));
            field.refuse(format!("unknown key `{key}` in {}", self.field)).hint(match meant {
                Some(meant) => format!("did you mean `{meant}`?"),
                None if known.is_empty() => format!("{} takes no keys here", self.field),
                None => format!("use {}", one_of(known.iter().copied())),
            });
        }
        self
    }

    /// The value of a key, even when that is null.
    pub fn written(&self, key: &str) -> Option<Field<'a>> {
        self.entries.iter().find(|entry| *entry.key == *key).map(|entry| self.field.entry(entry))
    }

    /// The value of a key. Null counts as absent.
    pub fn get(&self, key: &str) -> Option<Field<'a>> {
        self.written(key).filter(|field| !matches!(field.node.data, Data::Null))
    }

    pub fn require(&self, key: &str) -> Option<Field<'a>> {
        let field = self.written(key);
        if field.is_none() && !self.misspelt(key) {
            self.field.error(format!("{} needs `{key}`", self.field));
        }
        field
    }

    /// Whether an unknown key was taken for a misspelling of this one.
    pub fn misspelt(&self, key: &str) -> bool {
        self.offered.contains(&key)
    }

    /// The text of an optional key.
    pub fn string(&self, key: &str) -> Option<String> {
        self.get(key)?.text().map(str::to_owned)
    }

    /// The whole number of an optional key.
    pub fn whole<T: TryFrom<u64> + PartialOrd + Display>(&self, key: &str, range: RangeInclusive<T>) -> Option<T> {
        self.get(key)?.whole(range)
    }

    /// The choice of an optional key.
    pub fn choice<T: Copy>(&self, key: &str, choices: &[(&str, T)]) -> Option<T> {
        self.get(key)?.choice(choices)
    }

    /// Whether an optional key is `true`.
    pub fn flag(&self, key: &str) -> bool {
        self.get(key).and_then(Field::flag).unwrap_or(false)
    }
}
