//! JSON values as the journal holds them: small ones in place, large ones by reference.

use std::io;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

const INLINE_LIMIT: usize = 16 * 1024;

/// Content-addressed storage.
pub trait Blobs {
    /// Stores bytes, which are durable when this returns.
    fn put(&self, bytes: &[u8]) -> io::Result<BlobRef>;
    fn get(&self, blob: &BlobRef) -> io::Result<Vec<u8>>;
}

/// The SHA-256 of a blob, in hex.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct BlobRef(pub String);

/// A JSON value, in place or in a blob. One in place stays text, which takes a fraction of the memory of a parsed
/// value.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Payload {
    Json(Arc<RawValue>),
    Blob(BlobRef),
}

impl Payload {
    /// A payload for `value`, which goes to a blob if it is large.
    pub fn store(value: &(impl Serialize + ?Sized), blobs: &dyn Blobs) -> io::Result<Self> {
        let text = serde_json::value::to_raw_value(value)?;
        if text.get().len() > INLINE_LIMIT {
            blobs.put(text.get().as_bytes()).map(Self::Blob)
        } else {
            Ok(Self::Json(text.into()))
        }
    }

    /// A payload that holds `value` in place. For values that are known to be small.
    pub fn inline(value: &Value) -> Self {
        Self::Json(serde_json::value::to_raw_value(value).expect("a JSON value serializes").into())
    }

    pub fn load<T: serde::de::DeserializeOwned>(&self, blobs: &dyn Blobs) -> io::Result<T> {
        Ok(match self {
            Self::Json(text) => serde_json::from_str(text.get())?,
            Self::Blob(blob) => serde_json::from_slice(&blobs.get(blob)?)?,
        })
    }
}

impl PartialEq for Payload {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Json(a), Self::Json(b)) => a.get() == b.get(),
            (Self::Blob(a), Self::Blob(b)) => a == b,
            _ => false,
        }
    }
}
