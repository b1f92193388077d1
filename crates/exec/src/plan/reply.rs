//! Finds the JSON object in a model's reply, whether bare, fenced or in prose.

use rondo_spec::{Object, json};

use super::{MAX_BYTES, UnusableReply};

/// The one object that has any of `keys`. With no keys, the largest object.
pub(crate) fn object(reply: &str, keys: &[&str]) -> Result<Object, UnusableReply> {
    if reply.len() > MAX_BYTES {
        return Err(UnusableReply("the reply is over the limit of 16 MiB".into()));
    }
    let mut rest = without_thinking(reply);
    let mut best: Option<(usize, Object)> = None;
    let mut broken = None;
    while let Some(start) = rest.find('{') {
        rest = &rest[start..];
        if !rest[1..].trim_start().starts_with(['"', '}']) {
            rest = &rest[1..];
            continue;
        }
        let mut stream = serde_json::Deserializer::from_str(rest).into_iter::<Object>();
        let length = match stream.next() {
            Some(Ok(object)) => {
                let length = stream.byte_offset();
                if keys.is_empty() {
                    best = best.filter(|(size, _)| *size >= length).or(Some((length, object)));
                } else if keys.iter().any(|key| object.contains_key(*key)) {
                    // Guessing could take a quoted `{"approved": true}` for the verdict.
                    if best.as_ref().is_some_and(|(_, first)| *first != object) {
                        return Err(UnusableReply(
                            "the reply holds more than one answer; send exactly one JSON object".into(),
                        ));
                    }
                    best = Some((length, object));
                }
                length
            }
            Some(Err(error)) => {
                let length = offset_of(&error, rest);
                let fault = unusable(error.into());
                // An answer that breaks off must not be replaced by some fragment beside or inside it.
                if keys.iter().any(|key| rest[..length].contains(&format!("\"{key}\""))) {
                    return Err(fault);
                }
                broken.get_or_insert(fault);
                length
            }
            None => break,
        };
        rest = &rest[length..];
    }
    let (_, object) = best.ok_or_else(|| {
        broken.unwrap_or_else(|| match keys.first() {
            Some(key) => UnusableReply(format!("the reply holds no JSON object with `{key}`")),
            None => UnusableReply("the reply holds no JSON object".into()),
        })
    })?;
    json::check_fields(&object).map_err(unusable)?;
    Ok(object)
}

fn unusable(fault: json::JsonError) -> UnusableReply {
    UnusableReply(format!("the reply {fault}"))
}

/// Local reasoning models put their drafts before the answer.
fn without_thinking(reply: &str) -> &str {
    let thought = reply.trim_start().strip_prefix("<think>").and_then(|rest| rest.split_once("</think>"));
    thought.map_or(reply, |(_, answer)| answer)
}

/// Going on from the error, not from the next brace, keeps the search linear.
fn offset_of(error: &serde_json::Error, text: &str) -> usize {
    let lines: usize = text.split_inclusive('\n').take(error.line().saturating_sub(1)).map(str::len).sum();
    text.floor_char_boundary((lines + error.column()).saturating_sub(1)).max(1)
}
