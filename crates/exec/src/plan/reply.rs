//! Finds the JSON object in a model's reply.

use rondo_agents::reply::{self, Found, NoAnswer};
use rondo_spec::{Object, json};
use serde_json::Value;

use super::{MAX_BYTES, UnusableReply};

/// The one object that has any of `keys`. With no keys, the one object.
pub(crate) fn object(reply: &str, keys: &[&str]) -> Result<Object, UnusableReply> {
    any_object(reply, keys)?.ok_or_else(|| match keys.first() {
        Some(key) => UnusableReply(format!("the reply holds no JSON object with `{key}`")),
        None => UnusableReply("the reply holds no JSON object".into()),
    })
}

/// As [`object`], but a reply may do without.
pub(crate) fn any_object(reply: &str, keys: &[&str]) -> Result<Option<Object>, UnusableReply> {
    if reply.len() > MAX_BYTES {
        return Err(UnusableReply("the reply is over the limit of 16 MiB".into()));
    }
    match reply::find(reply, keys, |found: &Found| keys.is_empty() && found.value.is_object()) {
        Ok(Value::Object(object)) => {
            json::check_fields(&object).map_err(|fault| UnusableReply(format!("the reply {fault}")))?;
            Ok(Some(object))
        }
        Ok(_) | Err(NoAnswer::Missing(_)) => Ok(None),
        Err(NoAnswer::Doubtful(why)) => Err(UnusableReply(why)),
    }
}
