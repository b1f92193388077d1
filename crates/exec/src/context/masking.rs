//! Keeps the values of a launch's secret variables out of blobs, tool calls and the audit trail.

use std::io;
use std::sync::Arc;

use rondo_machine::{AuditEvent, BlobRef, Blobs, Ending, Failure};
use rondo_sandbox::{Secrets, sounds_secret};
use rondo_spec::activity::Action;
use serde_json::Value;

use super::{Context, Host};
use crate::request::Request;

/// The values to mask for `request`: its declared secrets, its models' keys, and passed variables named like secrets.
pub(super) fn declared_secrets(request: &Request) -> Result<Secrets, Failure> {
    let env = &request.execution.env;
    let names = env.pass.iter().filter(|name| sounds_secret(name)).chain(&env.secrets);
    Secrets::new(names.filter_map(|name| std::env::var(name).ok()).chain(request.keys()))
}

/// `host`, with what is written through it masked.
pub(super) fn masked(host: Arc<dyn Host>, secrets: &Secrets) -> Arc<dyn Host> {
    if secrets.is_empty() { host } else { Arc::new(MaskingHost { host, secrets: secrets.clone() }) }
}

/// A host that masks what it is given before it passes it on.
struct MaskingHost {
    host: Arc<dyn Host>,
    secrets: Secrets,
}

impl Blobs for MaskingHost {
    fn put(&self, bytes: &[u8]) -> io::Result<BlobRef> {
        match self.secrets.mask_json(bytes) {
            Some(value) => self.host.put(&serde_json::to_vec(&value)?),
            None => self.host.put(&self.secrets.mask_bytes(bytes)),
        }
    }

    fn get(&self, blob: &BlobRef) -> io::Result<Vec<u8>> {
        self.host.get(blob)
    }
}

impl Host for MaskingHost {
    fn describe_tool(&self, name: &str) -> Option<(String, Value)> {
        self.host.describe_tool(name)
    }

    fn call_tool(&self, name: &str, arguments: Value) -> Result<Value, Failure> {
        self.host.call_tool(name, self.secrets.mask_value(arguments))
    }

    fn run_action(&self, action: &Action, context: &Context) -> Result<Ending, Failure> {
        self.host.run_action(action, context)
    }

    fn audit(&self, event: AuditEvent) -> Result<(), Failure> {
        self.host.audit(event.masked(|text| self.secrets.mask_text(text).into(), |json| self.secrets.mask_value(json)))
    }
}

#[cfg(test)]
mod tests {
    use rondo_machine::Payload;
    use serde_json::json;

    use super::*;
    use crate::testing::MemoryHost;

    fn secrets(values: &[&str]) -> Secrets {
        Secrets::new(values.iter().map(|value| value.to_string())).unwrap()
    }

    #[test]
    fn small_and_large_outputs_stay_valid_json_when_masked() {
        let secrets = secrets(&["12345678"]);
        let host = masked(Arc::new(MemoryHost::default()), &secrets);
        for padding in [String::new(), "x".repeat(100_000)] {
            let output = json!({"pin": 12_345_678, "said": "it is 12345678", "padding": padding});
            let stored = secrets.mask_payload(Payload::store(&output, &*host).unwrap());
            let expected = json!({"pin": "[masked]", "said": "it is [masked]", "padding": padding});
            assert_eq!(stored.load::<Value>(&*host).unwrap(), expected);
        }
    }
}
