//! Other people's and agents' text, shown as text: Markdown, diffs, logs and values.

use maud::{Markup, PreEscaped, html};
use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};
use rondo_runtime::runs::{DiffLimit, abridge_diff};
use serde_json::Value;

/// How much of a text is shown, so that a page stays quick whatever a step printed.
const SHOWN_BYTES: usize = 200_000;

/// Renders Markdown. HTML in the source is shown as it was written, and an image becomes a link to it.
pub fn markdown(source: &str) -> Markup {
    let (shown, rest) = bounded(source);
    let events =
        Parser::new_ext(shown, Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH).map(|event| match event {
            Event::Html(text) | Event::InlineHtml(text) => Event::Text(text),
            Event::Start(Tag::Image { link_type, dest_url, title, id }) => {
                Event::Start(Tag::Link { link_type, dest_url, title, id })
            }
            Event::End(TagEnd::Image) => Event::End(TagEnd::Link),
            other => other,
        });
    let mut rendered = String::new();
    pulldown_cmark::html::push_html(&mut rendered, events);
    let clean = ammonia::Builder::default().rm_tags(["img"]).clean(&rendered).to_string();
    html! { div.prose { (PreEscaped(clean)) } (rest) }
}

pub fn plain(text: &str) -> Markup {
    let (shown, rest) = bounded(text);
    html! { pre tabindex="0" { (shown) } (rest) }
}

pub fn diff(diff: &str) -> Markup {
    let shown = abridge_diff(diff, DiffLimit::Bytes(SHOWN_BYTES));
    let mut in_hunk = false;
    let lines = shown.lines().filter_map(|line| {
        in_hunk = line.starts_with("@@") || (in_hunk && !line.starts_with("diff "));
        let class = match line.as_bytes().first() {
            _ if line.starts_with("diff ") || line.starts_with("# ") => "file",
            _ if !in_hunk && ["index ", "--- ", "+++ "].iter().any(|header| line.starts_with(header)) => return None,
            Some(b'+') => "added",
            Some(b'-') => "removed",
            Some(b' ') => "same",
            _ => "hunk",
        };
        Some((class, line.strip_prefix("diff --git ").map_or(line, file_name)))
    });
    html! {
        @if diff.is_empty() { p.quiet { "No file has changed." } } @else {
            pre.diff tabindex="0" { code { @for (class, line) in lines { span class=(class) { (line) "\n" } } } }
            @if shown != diff { p.notice.problem { "Every file is listed, and the long ones are cut. " code { "rondo diff" } " has them whole." } }
        }
    }
}

/// The file in a diff's header: `a/x b/x` is `x`. A rename keeps both names.
fn file_name(pair: &str) -> &str {
    let halves =
        pair.split_at_checked(pair.len() / 2).and_then(|(a, b)| a.strip_prefix("a/").zip(b.strip_prefix(" b/")));
    halves.filter(|(a, b)| a == b).map_or(pair, |(name, _)| name)
}

/// An object as a list of its fields, so that long text in it can be read.
pub fn value(value: &Value) -> Markup {
    let pretty = |value: &Value| plain(&format!("{value:#}"));
    match value {
        Value::Null => html! { p.quiet { "None." } },
        Value::Object(fields) if fields.is_empty() => html! { p.quiet { "Empty." } },
        Value::Object(fields) if fields.len() <= 50 => html! {
            dl.values { @for (key, field) in fields {
                dt { (key) }
                dd { @match field {
                    Value::String(text) if ["prompt", "final_message", "summary", "feedback"].contains(&key.as_str()) => (markdown(text)),
                    Value::String(text) if key == "diff" => (diff(text)),
                    Value::String(text) if text.contains('\n') || text.len() > 200 => (plain(text)),
                    Value::String(text) => (text),
                    other if other.to_string().len() > 80 => (pretty(other)),
                    other => code { (other) },
                } }
            } }
        },
        Value::String(text) => plain(text),
        other => pretty(other),
    }
}

/// The part of `text` that is shown, and a note about the rest.
fn bounded(text: &str) -> (&str, Markup) {
    let (shown, rest) = text.split_at(text.floor_char_boundary(SHOWN_BYTES));
    let note = html! {
        @if !rest.is_empty() { p.notice.problem { (rest.len()) " more bytes are not shown here. The command line has them all." } }
    };
    (shown, note)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn markdown_keeps_html_as_text_and_loads_nothing() {
        let source = "**bold** <script>alert(1)</script> ![pixel](https://example.com/p.png) [go](javascript:alert(1))";
        let shown = markdown(source).into_string();
        assert!(shown.contains("<strong>bold</strong> &lt;script&gt;alert(1)&lt;/script&gt;"), "{shown}");
        assert!(!shown.contains("<img") && !shown.contains("javascript:"), "{shown}");
    }

    #[test]
    fn a_changed_line_that_looks_like_a_header_is_still_shown() {
        let shown = diff("diff --git a/x b/x\n--- a/x\n+++ b/x\n@@ -1 +1 @@\n--- comment\n+++ <b>\n").into_string();
        assert!(shown.contains(r#""removed">--- comment"#) && shown.contains(r#""added">+++ &lt;b&gt;"#), "{shown}");
        assert!(!shown.contains("--- a/x"));
    }
}
