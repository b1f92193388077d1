//! The input schemas of tools, derived from the types that read their arguments.

use schemars::generate::SchemaSettings;
use schemars::transform::transform_subschemas;
use schemars::{JsonSchema, Schema};
use serde_json::{Value, json};

/// The keywords that every model's API takes.
const KEYWORDS: [&str; 6] = ["type", "description", "properties", "required", "items", "enum"];

/// The schema of a tool whose arguments are a `T`. Models read the comments on its fields.
pub fn schema_of<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::default().with(|settings| settings.inline_subschemas = true);
    let mut schema = settings.with_transform(make_plain).into_generator().into_root_schema_for::<T>();
    // The tool has a description of its own.
    schema.remove("description");
    let fields = schema.ensure_object();
    fields.entry("properties").or_insert_with(|| json!({}));
    fields.entry("required").or_insert_with(|| json!([]));
    schema.to_value()
}

/// Rewrites a schema in [`KEYWORDS`] alone. An optional value may be left out, and is not offered as null.
fn make_plain(schema: &mut Schema) {
    transform_subschemas(&mut make_plain, schema);
    let Some(fields) = schema.as_object_mut() else { return };
    if let Some(constant) = fields.remove("const") {
        fields.insert("enum".into(), json!([constant]));
    }
    // These come from an enum whose variants have comments, and from an option of one.
    if let Some(Value::Array(mut choices)) = fields.remove("oneOf").or_else(|| fields.remove("anyOf")) {
        choices.retain(|choice| choice["type"] != "null");
        let names: Vec<_> = choices.iter().filter_map(|choice| choice["enum"].as_array()).flatten().collect();
        fields.insert("enum".into(), json!(names));
        fields.insert("type".into(), "string".into());
    }
    if let Some(Value::Array(names)) = fields.get_mut("enum") {
        names.retain(|name| !name.is_null());
    }
    if let Some(Value::Array(types)) = fields.get("type")
        && let Some(only) = types.iter().find(|name| *name != "null").cloned()
    {
        fields.insert("type".into(), only);
    }
    fields.retain(|keyword, _| KEYWORDS.contains(&keyword.as_str()));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(JsonSchema)]
    #[serde(rename_all = "snake_case")]
    #[expect(dead_code, reason = "only its schema is read")]
    enum Mode {
        /// With a comment.
        Local,
        Remote,
    }

    #[derive(JsonSchema)]
    #[expect(dead_code, reason = "only its schema is read")]
    struct Arguments {
        /// Whom to tell
        names: Option<Vec<String>>,
        mode: Option<Mode>,
        count: u32,
    }

    #[test]
    fn options_and_enums_are_written_without_null_or_alternatives() {
        let schema = schema_of::<Arguments>();
        let properties = &schema["properties"];
        assert_eq!(schema["required"], json!(["count"]));
        assert_eq!(properties["count"], json!({"type": "integer"}));
        assert_eq!(
            properties["names"],
            json!({"type": "array", "items": {"type": "string"}, "description": "Whom to tell"})
        );
        assert_eq!(properties["mode"], json!({"type": "string", "enum": ["remote", "local"]}));
    }
}
