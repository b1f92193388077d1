//! Turns an agent's last words into an answer, or into the reason to ask again.

use std::borrow::Cow;

use rondo_machine::Failure;
use rondo_spec::json;
use rondo_spec::schema::Schema;
use serde_json::Value;

use crate::response::Response;

/// A final message that can be used.
#[derive(Debug, Clone, PartialEq)]
pub struct Answer {
    pub text: String,
    /// The message as data. Set whenever a schema was given, which it then satisfies, and for the `result` of a
    /// response envelope.
    pub structured: Option<Value>,
}

/// What an agent said last, before it is checked.
#[derive(Debug, Clone, PartialEq)]
pub enum FinalMessage {
    /// A model's final message.
    Text(String),
    /// The `result` of a response envelope.
    Result(Value),
}

impl FinalMessage {
    /// The message as text.
    pub fn text(&self) -> Cow<'_, str> {
        match self {
            Self::Text(text) => text.into(),
            Self::Result(value) => value.to_string().into(),
        }
    }

    /// Checks the message against `schema`. The inner error says what a repair turn should mend. The outer is the
    /// agent's own word that it failed.
    pub fn into_answer(self, schema: Option<&Schema>) -> Result<Result<Answer, String>, Failure> {
        let text = self.text().into_owned();
        let value = match self {
            Self::Result(value) => Some(value),
            Self::Text(_) if text.trim().is_empty() => return Ok(Err("the final message was empty".into())),
            Self::Text(_) => match (last_json(&text), schema) {
                (Ok(ref value), _) if let Some(response) = Response::read(value) => Some(response.into_result()?),
                (Ok(value), Some(_)) => Some(value),
                (Err(error), Some(_)) => return Ok(Err(format!("the final message {}", json::JsonError::from(error)))),
                (_, None) => None,
            },
        };
        if let Some(Err(fault)) = value.as_ref().map(json::check_depth) {
            return Ok(Err(format!("the output {fault}")));
        }
        if let (Some(schema), Some(value)) = (schema, &value)
            && let Err(fault) = schema.validate(value)
        {
            return Ok(Err(format!("the output does not match its schema: {fault}")));
        }
        Ok(Ok(Answer { text, structured: value }))
    }
}

/// The whole text as JSON, or else the last object or array that has lines of its own, since models add prose
/// and code fences.
fn last_json(text: &str) -> serde_json::Result<Value> {
    let mut found = serde_json::from_str(text);
    if found.is_ok() {
        return found;
    }
    let mut rest = text.trim_start();
    while !rest.is_empty() {
        if rest.starts_with(['{', '[']) {
            let mut values = serde_json::Deserializer::from_str(rest).into_iter::<Value>();
            match values.next() {
                Some(Ok(value)) => {
                    rest = &rest[values.byte_offset()..];
                    if rest.lines().next().is_none_or(|tail| tail.trim().trim_matches('`').is_empty()) {
                        found = Ok(value);
                    }
                }
                // A part of a broken value must not pass for the answer.
                Some(Err(error)) if error.is_eof() || error.line() > 1 => return Err(error),
                Some(Err(error)) => found = found.or(Err(error)),
                None => {}
            }
        }
        rest = rest.split_once('\n').map_or("", |(_, below)| below.trim_start());
    }
    found
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn structured(text: &str) -> Result<Option<Value>, String> {
        let schema = Schema::new(json!({"type": "object", "required": ["n"]}));
        FinalMessage::Text(text.into()).into_answer(Some(&schema)).unwrap().map(|answer| answer.structured)
    }

    #[test]
    fn json_is_found_among_prose_and_fences() {
        for text in [
            r#"{"n": 1}"#,
            "Here it is:\r\n```json\r\n{\r\n  \"n\": 1\r\n}\r\n```\r\n[a link](x) follows.\r\n[2] is a note.",
            "A draft:\n{\"n\": 0}\nand the answer:\n{\"n\": 1}",
            r#"{"schemaVersion": 1, "status": "success", "result": {"n": 1}}"#,
        ] {
            assert_eq!(structured(text), Ok(Some(json!({"n": 1}))), "{text}");
        }
    }

    #[test]
    fn an_unusable_reply_names_its_fault() {
        assert!(structured(" \n").unwrap_err().contains("empty"));
        assert!(structured("All done.").unwrap_err().contains("not valid JSON"));
        assert!(structured("{}").unwrap_err().contains("\"n\" is a required property"));
    }

    #[test]
    fn a_part_of_broken_json_is_not_taken_for_the_answer() {
        for text in ["{\"list\": [\n{\"n\": 1}\n", "{\n\"a\": oops, \"list\": [\n{\"n\": 1}\n]}"] {
            assert!(structured(text).unwrap_err().contains("not valid JSON"), "{text}");
        }
    }

    #[test]
    fn an_answer_may_be_nested_64_deep() {
        let nested = |depth: usize| format!("{{\"n\": {}{}}}", "[".repeat(depth - 1), "]".repeat(depth - 1));
        assert!(structured(&nested(64)).is_ok());
        for depth in [65, 127, 1000] {
            assert!(structured(&nested(depth)).unwrap_err().contains("limit of 64 levels"), "{depth}");
        }
    }

    #[test]
    fn without_a_schema_json_stays_text() {
        let answer = FinalMessage::Text(r#"{"status": "failed"}"#.into()).into_answer(None).unwrap().unwrap();
        assert_eq!(answer, Answer { text: r#"{"status": "failed"}"#.into(), structured: None });
    }

    #[test]
    fn a_model_can_say_that_it_failed() {
        let text = r#"{"schemaVersion": 1, "status": "failed", "error": {"message": "no such branch"}}"#;
        assert!(FinalMessage::Text(text.into()).into_answer(None).unwrap_err().message.contains("no such branch"));
    }
}
