//! How much one rendering may produce. A few words can repeat a large value any number of times.

use serde_json::Value;

const MAX_BYTES: usize = 256 << 20;
/// What a value weighs besides its text.
const VALUE_BYTES: usize = 64;

#[derive(Clone, Copy)]
pub struct Budget(usize);

impl Budget {
    pub fn new() -> Self {
        Self(MAX_BYTES)
    }

    /// Pays for one value or key that holds `text` bytes of text.
    pub fn spend(&mut self, text: usize) -> Result<(), String> {
        self.0 = self.0.checked_sub(VALUE_BYTES + text).ok_or_else(|| {
            format!("the result is over the limit of {} MiB; keep large data in a file", MAX_BYTES >> 20)
        })?;
        Ok(())
    }

    /// Pays for all of `value` before it is copied.
    pub fn copy(&mut self, value: &Value) -> Result<Value, String> {
        self.weigh(value).map(|()| value.clone())
    }

    fn weigh(&mut self, value: &Value) -> Result<(), String> {
        self.spend(value.as_str().map_or(0, str::len))?;
        match value {
            Value::Array(items) => items.iter().try_for_each(|item| self.weigh(item)),
            Value::Object(fields) => {
                fields.iter().try_for_each(|(key, field)| self.spend(key.len()).and_then(|()| self.weigh(field)))
            }
            _ => Ok(()),
        }
    }
}
