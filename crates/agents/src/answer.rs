//! Turns an agent's last words into an answer, or into the reason to ask again.

use std::borrow::Cow;

use rondo_machine::Failure;
use rondo_spec::json;
use rondo_spec::schema::Schema;
use serde_json::Value;

use crate::reply::{self, Found, NoAnswer};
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
    /// A final message that ends at the model's limit on output tokens.
    Cut(String),
    /// The `result` of a response envelope.
    Result(Value),
}

impl FinalMessage {
    /// The message as text.
    pub fn text(&self) -> Cow<'_, str> {
        match self {
            Self::Text(text) | Self::Cut(text) => reply::after_reasoning(text).into(),
            Self::Result(value) => value.to_string().into(),
        }
    }

    /// Checks the message against `schema`. The inner error says what a repair turn should mend. The outer is the
    /// agent's own word that it failed.
    pub fn into_answer(self, schema: Option<&Schema>) -> Result<Result<Answer, String>, Failure> {
        let text = self.text().into_owned();
        let value = match self {
            Self::Result(value) => Some(value),
            Self::Cut(_) => {
                return Ok(Err("it was cut off at the limit on output tokens; give all of it again, shorter".into()));
            }
            Self::Text(_) if text.trim().is_empty() => return Ok(Err("the final message was empty".into())),
            Self::Text(_) => match value_in(&text, schema) {
                Ok(Some(ref value)) if let Some(response) = Response::read(value) => Some(response.into_result()?),
                Ok(value) => value,
                Err(why) => return Ok(Err(why)),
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

/// The answer or the response envelope in a message. Without a schema, any other JSON is only text.
fn value_in(text: &str, schema: Option<&Schema>) -> Result<Option<Value>, String> {
    let is_response = |found: &Found| Response::read(&found.value).is_some();
    let Some(schema) = schema else {
        // An envelope in a sentence is being talked about.
        return match reply::find(text, &[], |found| found.stands_alone && is_response(found)) {
            Ok(response) => Ok(Some(response)),
            Err(NoAnswer::Doubtful(why)) if text.contains("\"schemaVersion\"") && text.contains("\"failed\"") => {
                Err(why)
            }
            Err(_) => Ok(None),
        };
    };
    // An object with one of these keys was meant as the answer, even if it is a faulty one.
    let document = schema.as_json();
    let named = document["properties"].as_object().into_iter().flat_map(|fields| fields.keys().map(String::as_str));
    let required = document["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
    let keys: Vec<_> = named.chain(required).collect();
    let fits = |found: &Found| (found.stands_alone || keys.is_empty()) && schema.validate(&found.value).is_ok();
    match reply::find(text, &keys, |found| is_response(found) || fits(found)) {
        Ok(value) => Ok(Some(value)),
        // The schema's own complaint says best what is wrong with it.
        Err(NoAnswer::Missing(Some(value))) if schema.validate(&value).is_err() => Ok(Some(value)),
        Err(NoAnswer::Missing(_)) => Err("the final message is not valid JSON, and holds no answer that is".into()),
        Err(NoAnswer::Doubtful(why)) => Err(why),
    }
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
            r#"Checked. {"n": 1}"#,
            r#"<think>{"n": 0}</think> With {"debug": true} set, I got {"n": 1}."#,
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
    fn an_example_never_stands_in_for_the_answer() {
        let schema = Schema::new(json!({"properties": {"verdict": {"enum": ["yes", "no"]}}}));
        for real in [r#"{"verdict": "no"}"#, r#"{"verdict": "never"}"#] {
            let message = FinalMessage::Text(format!("The form:\n{{\"verdict\": \"yes\"}}\nMine is {real}."));
            assert!(message.into_answer(Some(&schema)).unwrap().unwrap_err().contains("more than one answer"));
        }
    }

    #[test]
    fn a_message_that_was_cut_off_is_asked_for_again() {
        assert!(FinalMessage::Cut("Half".into()).into_answer(None).unwrap().unwrap_err().contains("cut off"));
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
