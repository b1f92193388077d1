//! Text and values. Nothing here drops a character, or lets one become markup.

use std::ops::Range;

use maud::{Markup, html};
use pulldown_cmark::{Event, Parser, Tag};
use serde_json::Value;

use super::ansi;

/// How much of a text is shown, so that a page stays quick whatever a step printed.
const SHOWN_BYTES: usize = 200_000;
/// How deep, and how many entries wide, a value is laid out. Beyond that it is shown as JSON.
const LAID_OUT: (usize, usize) = (3, 50);

/// What somebody wrote. Where it reads as Markdown's code, headings or bold, it is styled so, and keeps its signs.
pub fn prose(source: &str) -> Markup {
    let (shown, rest) = bounded(source);
    html! { div.prose { (inline(shown.trim_end())) } (rest) }
}

/// The same within a line.
pub fn inline(source: &str) -> Markup {
    let (mut pieces, mut end) = (Vec::<(&str, Range<usize>)>::new(), 0);
    for (event, range) in Parser::new(source).into_offset_iter() {
        let style = match event {
            Event::Code(_) | Event::Start(Tag::CodeBlock(_)) => "code",
            Event::Start(Tag::Heading { .. }) => "strong",
            // `__init__` is more often a name.
            Event::Start(Tag::Strong) if source[range.clone()].starts_with('*') => "strong",
            _ => continue,
        };
        if range.start >= end {
            pieces.extend([("", end..range.start), (style, range.clone())]);
            end = range.end;
        }
    }
    pieces.push(("", end..source.len()));
    html! { @for (style, range) in pieces { @match style {
        "code" => code { (&source[range]) },
        "strong" => strong { (&source[range]) },
        _ => (&source[range]),
    } } }
}

/// Text in which spaces matter. The span keeps a first newline, which HTML drops right after `pre`.
pub fn plain(text: &str) -> Markup {
    let (shown, rest) = bounded(text);
    html! { pre tabindex="0" { span { (shown) } } (rest) }
}

/// What a program printed, in its colours.
pub fn output(text: &str) -> Markup {
    let (shown, rest) = bounded(text);
    html! { pre.output tabindex="0" { span { (ansi::coloured(shown.trim_end())) } } (rest) }
}

/// One of Rondo's own messages, which begin in lower case and have no full stop, as a sentence.
pub fn sentence(message: &str) -> String {
    let mut letters = message.chars();
    let first = letters.next().into_iter().flat_map(char::to_uppercase);
    let stop = if message.ends_with(['.', '?', '!']) { "" } else { "." };
    first.chain(letters).chain(stop.chars()).collect()
}

/// A hint, unless it advises an option of the command line without the command, which no page has a place for.
pub fn hint(hint: Option<&str>) -> Option<&str> {
    hint.filter(|hint| !hint.contains("`--") || hint.contains("`rondo "))
}

/// A value of any shape, laid out so that long text in it can be read.
pub fn value(value: &Value) -> Markup {
    nested(value, 0)
}

fn nested(value: &Value, depth: usize) -> Markup {
    let fits = |entries: usize| depth < LAID_OUT.0 && (1..=LAID_OUT.1).contains(&entries);
    match value {
        Value::Object(fields) if fits(fields.len()) => html! {
            dl.values { @for (key, field) in fields { dt { (key) } dd { (nested(field, depth + 1)) } } }
        },
        Value::Array(items) if fits(items.len()) => html! {
            ul.values { @for item in items { li { (nested(item, depth + 1)) } } }
        },
        Value::String(text) if text.contains('\u{1b}') => output(text),
        Value::String(text) if text.lines().nth(12).is_some() || text.len() > 2000 => plain(text),
        Value::String(text) if !text.is_empty() => prose(text),
        other if other.to_string().len() > 80 => plain(&format!("{other:#}")),
        other => html! { code { (other) } },
    }
}

/// A link to another site, if `url` is the address of one.
pub fn link(url: &str, label: &str) -> Markup {
    html! { @if url.starts_with("https://") || url.starts_with("http://") { a href=(url) rel="noreferrer" { (label) } } @else { (label) } }
}

/// The part of `text` that is shown, and a note about the rest.
fn bounded(text: &str) -> (&str, Markup) {
    let (shown, rest) = text.split_at(text.floor_char_boundary(SHOWN_BYTES));
    let note = html! {
        @if !rest.is_empty() { p.notice.caution { (rest.len()) " more bytes are not shown here. The command line has them all." } }
    };
    (shown, note)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn prose_keeps_every_character_and_makes_no_markup_of_it() {
        let source =
            "# Plan\n**Edit** __init__.py, src/*.rs and `a_b` \\* <script> ![x](http://example.com/x.png)\n```\n*\n```";
        let shown = inline(source).into_string();
        assert!(shown.contains("<strong>**Edit**</strong>") && shown.contains("<code>`a_b`</code>"), "{shown}");
        let bare = ["<strong>", "</strong>", "<code>", "</code>"].iter().fold(shown, |text, tag| text.replace(tag, ""));
        assert_eq!(bare, html! { (source) }.into_string());
    }
}
