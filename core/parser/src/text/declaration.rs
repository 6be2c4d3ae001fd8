//! Recognises a tool's declaration, which has a name and `parameters` just as a call has.
//!
//! It uses only the JSON walker and the gate's list of a tool's keys.

use crate::gate::Gate;
use crate::json::walk;

const SCHEMA_KEYS: &[&str] = &["parameters", "input_schema", "inputSchema"];

/// Whether the JSON object that `json` starts with declares a tool, in any of the APIs' shapes.
pub(super) fn is_declaration(json: &str, gate: &Gate) -> bool {
    let object = match walk::get(json, "function") {
        Some(inner) if inner.starts_with('{') => inner,
        _ => json,
    };
    let Some(name) = walk::text(object, "name") else {
        return false;
    };
    let Some(schema) = SCHEMA_KEYS.iter().find_map(|key| walk::get(object, key)) else {
        return false;
    };
    let has_description = walk::get(object, "description").is_some();
    if has_description && walk::is_empty_object(schema) {
        return true;
    }
    // A tool may itself take keys named `type` and `properties`.
    let keys = gate.keys_of(&name);
    let may_be_arguments = walk::members(schema).all(|it| keys.iter().any(|key| *key == it.key));
    let has_object_type = walk::get(schema, "type") == Some("\"object\"");
    let properties = walk::get(schema, "properties");
    // A small model may put its values where the schema has each property's own schema.
    let holds_values = walk::members(properties.unwrap_or_default())
        .any(|property| !property.value.starts_with('{'));
    if holds_values {
        false
    } else if has_description {
        has_object_type || properties.is_some()
    } else {
        has_object_type && !may_be_arguments
    }
}
