//! Finds the JSON answer in a model's reply, whether bare, fenced or in prose. Every reply is read here.

use rondo_spec::json::{self, JsonError};
use serde_json::Value;

/// The marks around a model's reasoning, where a server leaves it in the reply. Some leave only the closing one.
const REASONING: [(&str, &str); 8] = [
    ("<think>", "</think>"),
    ("<thinking>", "</thinking>"),
    ("<thought>", "</thought>"),
    ("<reasoning>", "</reasoning>"),
    ("<scratchpad>", "</scratchpad>"),
    ("<seed:think>", "</seed:think>"),
    ("[THINK]", "[/THINK]"),
    ("<|channel|>analysis", "<|channel|>final<|message|>"),
];

const MORE_THAN_ONE: &str = "the reply holds more than one answer; send exactly one JSON value";

/// A JSON value in a reply.
#[derive(Debug)]
pub struct Found {
    pub value: Value,
    /// Whether it has lines of its own, and is not part of a sentence.
    pub stands_alone: bool,
}

/// Why a reply has no answer.
#[derive(Debug, PartialEq, Eq)]
pub enum NoAnswer {
    /// Nothing in it looks like one. This is the last other JSON in it, if there is any.
    Missing(Option<Value>),
    /// What looks like one cannot be trusted, for this reason.
    Doubtful(String),
}

/// What a reply holds outside its reasoning.
enum Piece<'a> {
    /// A value, the text that it was read from, and whether only punctuation follows it.
    Whole { found: Found, text: &'a str, ends_reply: bool },
    /// Text that is no JSON.
    Prose(&'a str),
    /// JSON that breaks off after this text.
    Broken(&'a str, serde_json::Error),
}

/// The one value in `reply` that `is_answer` accepts, or that has any of `keys`. It must stand alone or end the reply,
/// and nothing else may look like an answer, since guessing could take a quoted `{"approved": true}` for the verdict.
pub fn find(reply: &str, keys: &[&str], is_answer: impl Fn(&Found) -> bool) -> Result<Value, NoAnswer> {
    let doubt = |fault: JsonError| NoAnswer::Doubtful(format!("the reply {fault}"));
    if let Ok(value) = serde_json::from_str(reply.trim_start_matches('\u{feff}')) {
        let found = Found { value, stands_alone: true };
        if !has_any(&found.value, keys) && !is_answer(&found) {
            return Err(NoAnswer::Missing(Some(found.value)));
        }
        json::check_text(reply).map_err(doubt)?;
        return Ok(found.value);
    }
    let (mut answer, mut other) = (None, None);
    let (mut is_given, mut has_rival) = (false, false);
    for piece in pieces(reply) {
        match piece {
            Piece::Whole { found, text, ends_reply } if has_any(&found.value, keys) || is_answer(&found) => {
                json::check_text(text).map_err(doubt)?;
                if answer.as_ref().is_some_and(|first| *first != found.value) {
                    return Err(NoAnswer::Doubtful(MORE_THAN_ONE.into()));
                }
                is_given |= found.stands_alone || ends_reply;
                answer = Some(found.value);
            }
            Piece::Whole { found, text, .. } => {
                has_rival |= sets_any(text, keys);
                other = Some(found.value);
            }
            Piece::Prose(text) => has_rival |= sets_any(text, keys),
            // An answer that breaks off must not be replaced by some fragment beside or inside it.
            Piece::Broken(text, error) => {
                let has_key = keys.iter().any(|key| text.contains(&format!("\"{key}\"")));
                let is_long = error.is_eof() || error.line() > 1 || (keys.is_empty() && text.contains("\":"));
                if has_key || is_long {
                    return Err(doubt(error.into()));
                }
            }
        }
    }
    match answer {
        None => Err(NoAnswer::Missing(other)),
        Some(_) if has_rival => Err(NoAnswer::Doubtful(MORE_THAN_ONE.into())),
        Some(_) if !is_given => {
            let why = "the reply only mentions an answer inside a sentence; send exactly one JSON value, by itself";
            Err(NoAnswer::Doubtful(why.into()))
        }
        Some(answer) => Ok(answer),
    }
}

/// `reply` without the reasoning that it begins with.
pub fn after_reasoning(reply: &str) -> &str {
    let Some((_, close)) = REASONING.iter().find(|(open, _)| reply.trim_start().starts_with(open)) else {
        return reply;
    };
    reply.split_once(close).map_or("", |(_, answer)| answer.trim_start())
}

fn has_any(value: &Value, keys: &[&str]) -> bool {
    keys.iter().any(|key| value.get(key).is_some())
}

/// Whether `text` gives one of `keys` a value, as JSON, YAML or the object of a programming language would.
fn sets_any(text: &str, keys: &[&str]) -> bool {
    const QUOTES: [char; 3] = ['"', '\'', '\\'];
    let mut mentions = keys.iter().filter(|key| !key.is_empty()).flat_map(|key| text.match_indices(*key));
    mentions.any(|(at, key)| {
        let (before, after) = (&text[..at], &text[at + key.len()..]);
        let lead = before.trim_end_matches([' ', '\t']);
        let begins_field = before.ends_with(QUOTES) || lead.is_empty() || lead.ends_with(['{', ',', '\n']);
        begins_field && after.trim_start_matches(QUOTES).trim_start_matches(' ').starts_with([':', '='])
    })
}

/// The outermost objects and lists in `reply`, and the text around them. A mark of reasoning inside one of them is only
/// text.
fn pieces(reply: &str) -> Vec<Piece<'_>> {
    let (mut pieces, mut at) = (Vec::new(), 0);
    // Where the last reasoning ended, and where the last piece of any kind did.
    let (mut reasoning_end, mut prose_start) = (0, 0);
    while let Some(skipped) = reply[at..].find(['{', '[', '<']) {
        at += skipped;
        let (before, rest) = (&reply[reasoning_end..at], &reply[at..]);
        let starts_line = is_line_start(before);
        let is_mark = |mark: &str| rest.starts_with(mark) && !opens_code(before);
        if let Some((_, close)) = REASONING.iter().find(|(open, _)| is_mark(open)) {
            pieces.push(Piece::Prose(&reply[prose_start..at]));
            at += rest.find(close).map_or(rest.len(), |end| end + close.len());
            (reasoning_end, prose_start) = (at, at);
        } else if let Some((_, close)) = REASONING.iter().find(|(_, close)| is_mark(close)) {
            pieces.clear();
            at += close.len();
            (reasoning_end, prose_start) = (at, at);
        } else if looks_like_json(rest, starts_line) {
            pieces.push(Piece::Prose(&reply[prose_start..at]));
            let (piece, length) = json_at(rest, starts_line);
            pieces.extend(piece);
            at += length;
            prose_start = at;
        } else {
            at += 1;
        }
    }
    pieces.push(Piece::Prose(&reply[prose_start..]));
    pieces
}

/// The JSON that `rest` begins with, unless it is only a figure of speech, and its length.
fn json_at(rest: &str, starts_line: bool) -> (Option<Piece<'_>>, usize) {
    let mut values = serde_json::Deserializer::from_str(rest).into_iter::<Value>();
    let value = match values.next() {
        Some(Ok(value)) => value,
        Some(Err(error)) => {
            let length = offset_of(&error, rest);
            return (Some(Piece::Broken(&rest[..length], error)), length);
        }
        None => return (None, rest.len()),
    };
    let (text, after) = rest.split_at(values.byte_offset());
    let after = after.trim_start_matches([' ', '\t', '`']);
    let stands_alone = starts_line && (after.is_empty() || after.starts_with(['\r', '\n']));
    let ends_reply = after.chars().all(|c| c.is_whitespace() || matches!(c, '`' | '.' | '*'));
    // In a sentence, `{}` is code and `[2]` a footnote.
    let is_trivial = match &value {
        Value::Array(items) => items.iter().all(Value::is_number) && items.len() < 2,
        other => other.as_object().is_some_and(|fields| fields.is_empty()),
    };
    if is_trivial && !stands_alone {
        return (None, text.len());
    }
    (Some(Piece::Whole { found: Found { value, stands_alone }, text, ends_reply }), text.len())
}

/// Whether the last line of `before` holds nothing but blanks and the opening of code.
fn is_line_start(before: &str) -> bool {
    let before = before.trim_end_matches([' ', '\t']);
    let before = before.strip_suffix("`json").unwrap_or(before).trim_end_matches([' ', '\t', '`', '\u{feff}']);
    before.is_empty() || before.ends_with('\n')
}

/// Whether `before` ends with a backtick that opens code, and not with one that closes it.
fn opens_code(before: &str) -> bool {
    let is_gap = |c: char| c.is_whitespace() || c == '(';
    before.strip_suffix('`').is_some_and(|text| text.is_empty() || text.ends_with(is_gap))
}

/// Whether `text` begins as an object or a list does, and not as code or a link.
fn looks_like_json(text: &str, starts_line: bool) -> bool {
    let inside = text[1..].trim_start();
    match text.as_bytes()[0] {
        b'{' => inside.starts_with(['"', '}']),
        b'[' => {
            inside.starts_with(|c: char| matches!(c, '"' | '{' | '[' | '-') || c.is_ascii_digit())
                || (starts_line && text.starts_with("[]"))
                || ["true", "false", "null"].iter().any(|word| inside.starts_with(word))
        }
        _ => false,
    }
}

/// Going on from the error, not from the next brace, keeps the search linear.
fn offset_of(error: &serde_json::Error, text: &str) -> usize {
    let lines: usize = text.split_inclusive('\n').take(error.line().saturating_sub(1)).map(str::len).sum();
    text.floor_char_boundary((lines + error.column()).saturating_sub(1)).max(1)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn verdict(reply: &str) -> Result<Value, NoAnswer> {
        find(reply, &["approved"], |_| false)
    }

    #[test]
    fn an_integer_that_would_be_rounded_is_a_doubt_only_in_the_answer() {
        let (long, answer) = ("123456789012345678901", r#"{"approved": true, "id": ID}"#);
        for reply in [answer.replace("ID", long), format!("Done. {}", answer.replace("ID", long))] {
            assert!(matches!(verdict(&reply), Err(NoAnswer::Doubtful(why)) if why.contains("64 bits")), "{reply}");
        }
        assert!(verdict(&format!("I saw {long}. {}", answer.replace("ID", "1"))).is_ok());
    }

    #[test]
    fn reasoning_is_never_the_answer() {
        for (open, close) in REASONING {
            let draft = r#"Perhaps {"approved": true}. No, {"approved": oops"#;
            for reply in
                [format!("{open}{draft}\n{close}"), format!("{draft}\n{close}"), format!("Well. {open}{draft}{close}")]
            {
                assert_eq!(
                    verdict(&format!("{reply}{{\"approved\": false}}")),
                    Ok(json!({"approved": false})),
                    "{reply}"
                );
                assert_eq!(verdict(&format!("{reply} I reject it.")), Err(NoAnswer::Missing(None)), "{reply}");
            }
            assert_eq!(verdict(&format!("{open}{{\"approved\": true}}")), Err(NoAnswer::Missing(None)));
        }
    }

    #[test]
    fn a_mark_of_reasoning_inside_the_answer_or_in_code_is_text() {
        let answer = json!({"approved": false, "feedback": "Strip <think> and </think>."});
        assert_eq!(verdict(&format!("On `<think>`:\n```json\n{answer}\n```\nSee `</think>`.")), Ok(answer));
    }

    #[test]
    fn code_that_ends_just_before_a_mark_of_reasoning_does_not_hide_it() {
        for end in ["No: it breaks `sign()`", "```"] {
            let reply = format!("Draft:\n{{\"approved\": true}}\n{end}</think>I reject it.");
            assert_eq!(verdict(&reply), Err(NoAnswer::Missing(None)), "{reply}");
        }
    }

    #[test]
    fn an_answer_counts_only_if_it_stands_alone_or_ends_the_reply() {
        let with = |reply: &str| verdict(&reply.replace('@', r#"{"approved": true}"#));
        for reply in ["Checked. @", "It is `@`.\n", "@\nI approved it: fine.", "So:\n```json @```\nBye."] {
            assert_eq!(with(reply), Ok(json!({"approved": true})), "{reply}");
        }
        for reply in ["I cannot answer @ here. Rejected.", "Not `@`\nRejected.", "> @\nNo.", "<draft>@</draft> No."] {
            assert!(matches!(with(reply), Err(NoAnswer::Doubtful(why)) if why.contains("sentence")), "{reply}");
        }
    }

    #[test]
    fn an_answers_key_in_anything_else_like_an_object_is_a_doubt() {
        for real in [
            "{approved: false}",
            "{'approved': False}",
            "{\n // It breaks.\n \"approved\": false}",
            r#"{"review": {"approved": false}}"#,
            r#"[{"approved": false}]"#,
            r#"{"why": bad, "approved": false}"#,
            "approved: false",
        ] {
            for reply in
                [format!("Form:\n{{\"approved\": true}}\n{real}"), format!("{real}\nNot {{\"approved\": true}}")]
            {
                assert!(matches!(verdict(&reply), Err(NoAnswer::Doubtful(_))), "{reply}");
            }
        }
    }

    #[test]
    fn an_example_beside_the_answer_is_a_doubt() {
        let reply = "The form is\n{\"approved\": true}\nand I say {\"approved\": false}.";
        assert!(matches!(verdict(reply), Err(NoAnswer::Doubtful(why)) if why.contains("more than one")));
    }
}
