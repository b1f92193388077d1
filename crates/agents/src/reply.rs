//! Finds the JSON answer in a model's reply, whether bare, fenced or in prose. Every reply is read here.

use rondo_spec::json::{self, JsonError};
use serde_json::Value;

/// The marks around a model's reasoning, where a server leaves it in the reply. Some leave only the closing one.
const REASONING: [(&str, &str); 5] = [
    ("<think>", "</think>"),
    ("<thinking>", "</thinking>"),
    ("<thought>", "</thought>"),
    ("[THINK]", "[/THINK]"),
    ("<|channel|>analysis", "<|channel|>final<|message|>"),
];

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
    /// A value, and the text that it was read from.
    Whole(Found, &'a str),
    /// JSON that breaks off after this text.
    Broken(&'a str, serde_json::Error),
}

/// The one value in `reply` that `is_answer` accepts, or that has any of `keys`. Two that differ are a doubt, since
/// guessing could take an example or a quoted `{"approved": true}` for the verdict.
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
    for piece in pieces(reply) {
        match piece {
            Piece::Whole(found, text) if has_any(&found.value, keys) || is_answer(&found) => {
                json::check_text(text).map_err(doubt)?;
                if answer.as_ref().is_some_and(|first| *first != found.value) {
                    let why = "the reply holds more than one answer; send exactly one JSON value";
                    return Err(NoAnswer::Doubtful(why.into()));
                }
                answer = Some(found.value);
            }
            Piece::Whole(found, _) => other = Some(found.value),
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
    answer.ok_or(NoAnswer::Missing(other))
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

/// The outermost objects and lists in `reply`. A mark of reasoning inside one of them is only text.
fn pieces(reply: &str) -> Vec<Piece<'_>> {
    let (mut pieces, mut at) = (Vec::new(), 0);
    while let Some(skipped) = reply[at..].find(['{', '[', '<']) {
        at += skipped;
        let rest = &reply[at..];
        let before = reply[..at].trim_end_matches([' ', '\t', '\u{feff}']);
        let starts_line = before.is_empty() || before.ends_with(['\n', '>', '`']);
        let opening = REASONING.iter().find(|(open, _)| rest.starts_with(open) && !before.ends_with('`'));
        if let Some((_, close)) = opening {
            at += rest.find(close).map_or(rest.len(), |end| end + close.len());
        } else if REASONING.iter().any(|(_, close)| rest.starts_with(close)) && !before.ends_with('`') {
            pieces.clear();
            at += 1;
        } else if looks_like_json(rest, starts_line) {
            let mut values = serde_json::Deserializer::from_str(rest).into_iter::<Value>();
            match values.next() {
                Some(Ok(value)) => {
                    at += values.byte_offset();
                    let after = reply[at..].trim_start_matches([' ', '\t', '`']);
                    let stands_alone = starts_line && (after.is_empty() || after.starts_with(['\r', '\n']));
                    // In a sentence, `{}` is code and `[2]` a footnote.
                    let is_trivial = match &value {
                        Value::Array(items) => items.iter().all(Value::is_number) && items.len() < 2,
                        other => other.as_object().is_some_and(|fields| fields.is_empty()),
                    };
                    if stands_alone || !is_trivial {
                        pieces.push(Piece::Whole(Found { value, stands_alone }, &rest[..values.byte_offset()]));
                    }
                }
                Some(Err(error)) => {
                    let length = offset_of(&error, rest);
                    pieces.push(Piece::Broken(&rest[..length], error));
                    at += length;
                }
                None => break,
            }
        } else {
            at += 1;
        }
    }
    pieces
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
    fn an_example_beside_the_answer_is_a_doubt() {
        let reply = "The form is\n{\"approved\": true}\nand I say {\"approved\": false}.";
        assert!(matches!(verdict(reply), Err(NoAnswer::Doubtful(why)) if why.contains("more than one")));
    }
}
