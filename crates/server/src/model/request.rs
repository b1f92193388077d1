//! Parts that many requests and replies share.

use rondo_runtime::Result;
use rondo_spec::Object;
use rondo_spec::loops::Harness;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;
use utoipa::openapi::{ObjectBuilder, OneOfBuilder, RefOr, Schema, Type};
use utoipa::{IntoParams, PartialSchema, ToSchema};

const MAX_LIMIT: u32 = 1000;

#[derive(Debug, Clone, Copy, Deserialize, IntoParams)]
#[serde(default)]
#[into_params(parameter_in = Query)]
pub struct Paging {
    /// How many items to pass over.
    #[param(default = 0)]
    pub offset: u32,
    /// The most items to give.
    #[serde(deserialize_with = "limit")]
    #[param(default = 10, minimum = 1, maximum = 1000)]
    pub limit: u32,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct Page<T> {
    pub items: Vec<T>,
    /// On all pages.
    pub total: u64,
}

/// A harness, written as `{kind, version, config}`. Its bare name is read too.
#[derive(Debug, Clone, Copy)]
pub struct HarnessChoice(pub Harness);

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct SpeltOut {
    /// `louie`, `claude_cli`, `codex_cli`, `gemini` or `opencode`.
    #[schema(example = "claude_cli")]
    kind: String,
    #[serde(default)]
    #[schema(inline)]
    version: Version,
    #[serde(default)]
    #[schema(inline)]
    config: Nothing,
}

#[derive(Default, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum Version {
    #[default]
    V1,
}

/// An empty object.
#[derive(Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Nothing {}

impl Default for Paging {
    fn default() -> Self {
        Self { offset: 0, limit: 10 }
    }
}

impl Paging {
    /// Cuts this page out of a whole list.
    pub fn of<T>(self, all: Vec<T>) -> Page<T> {
        let total = all.len() as u64;
        Page { items: all.into_iter().skip(self.offset as usize).take(self.limit as usize).collect(), total }
    }
}

impl<T> Page<T> {
    /// Converts each item, and stops at the first error.
    pub fn map<U>(self, change: impl FnMut(T) -> Result<U>) -> Result<Page<U>> {
        Ok(Page { items: self.items.into_iter().map(change).collect::<Result<_>>()?, total: self.total })
    }
}

fn limit<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u32, D::Error> {
    let limit = u32::deserialize(deserializer)?;
    if !(1..=MAX_LIMIT).contains(&limit) {
        return Err(D::Error::custom(format!("it must be from 1 to {MAX_LIMIT}")));
    }
    Ok(limit)
}

/// Reads a field of a patch. It is `None` only when left out, so null is refused unless `T` takes it.
pub fn given<'de, T: Deserialize<'de>, D: Deserializer<'de>>(deserializer: D) -> Result<Option<T>, D::Error> {
    T::deserialize(deserializer).map(Some)
}

impl Serialize for HarnessChoice {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        SpeltOut { kind: self.0.name().into(), version: Version::V1, config: Nothing {} }.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for HarnessChoice {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let name = match Value::deserialize(deserializer)? {
            Value::String(name) => name,
            other => Object::deserialize(other).and_then(SpeltOut::deserialize).map_err(D::Error::custom)?.kind,
        };
        name.parse().map(Self).map_err(D::Error::custom)
    }
}

impl PartialSchema for HarnessChoice {
    fn schema() -> RefOr<Schema> {
        let name = ObjectBuilder::new().schema_type(Type::String).enum_values(Some(Harness::ALL.map(Harness::name)));
        Schema::OneOf(OneOfBuilder::new().item(SpeltOut::schema()).item(name).build()).into()
    }
}

impl ToSchema for HarnessChoice {}
