//! Holds a writer to the activity's output contract.

use rondo_spec::loops::Shape;
use rondo_spec::schema::Schema;
use serde_json::{Value, json};

use crate::plan::UnusableReply;

/// `changed` says whether the activity has changed any file; `exists`, whether a file will be there.
pub fn check(
    shape: &Shape,
    result: Option<&Value>,
    changed: bool,
    exists: impl Fn(&str) -> bool,
) -> Result<(), UnusableReply> {
    let fault = |why: &str| Err(UnusableReply(why.to_owned()));
    match (shape, result) {
        (Shape::Files(files), _) => match files.iter().find(|file| !exists(file)) {
            Some(file) => fault(&format!("the output contract requires the file {file}, which would not exist")),
            None if !changed => fault("nothing would change, and the output contract requires a change"),
            None => Ok(()),
        },
        (Shape::Json(schema), Some(result)) => schema
            .validate(result)
            .map_err(|why| UnusableReply(format!("`result` does not match the output contract's schema: {why}"))),
        (Shape::Json(schema), None) if needs_result(schema) => {
            fault("`result` is missing, and the output contract's schema requires it")
        }
        (Shape::Text, Some(Value::String(text))) if changed || !text.trim().is_empty() => Ok(()),
        (Shape::Text, Some(result)) if !result.is_string() => fault("`result` must be a string"),
        _ if changed => Ok(()),
        _ => fault("nothing would change and there is no `result`; make the change, or give your answer in `result`"),
    }
}

/// A schema that requires nothing lets the writer leave `result` out.
pub(super) fn needs_result(schema: &Schema) -> bool {
    schema.validate(&json!({})).is_err() && schema.validate(&Value::Null).is_err()
}
