//! A JSON Schema of the YAML file, for editors. It comes from the tables that check the file.

use plimsoll_prereg::{SEAL, Shape};
use serde_json::{Map, Value, json};

use super::authored::{DATASET, SOURCES, has_default};

/// The JSON Schema of `prereg.yaml`.
pub fn json_schema() -> Value {
    let mut schema = describe(&SEAL, "");
    schema["$schema"] = json!("https://json-schema.org/draft/2020-12/schema");
    schema["title"] = json!("Plimsoll pre-registration (prereg.yaml)");
    schema
}

/// An editor reads `1.10` as a number, where Plimsoll keeps the text; so text may be a number too.
fn describe(shape: &Shape, pointer: &str) -> Value {
    let text = json!(["string", "number"]);
    match shape {
        Shape::Object(members) => {
            let (mut properties, mut required, mut either) = (Map::new(), Vec::new(), Vec::new());
            for member in *members {
                let mut property = describe(&member.shape, &format!("{pointer}/{}", member.name));
                property["description"] = json!(member.about);
                properties.insert(member.name.to_owned(), property);
                let mut sources = SOURCES.iter().filter(|source| source.parent == pointer);
                if let Some(source) = sources.find(|source| source.fills(member.name)) {
                    either.push(json!({"anyOf": [{"required": [member.name]}, {"required": [source.path]}]}));
                    let about = format!(
                        "The file from which `{}` is computed, relative to this one.",
                        source.digest
                    );
                    properties.insert(
                        source.path.to_owned(),
                        json!({"type": "string", "description": about}),
                    );
                } else if member.required && !has_default(pointer, member.name) {
                    required.push(member.name);
                }
            }
            if pointer == DATASET {
                let about =
                    "The dataset's files, relative to this one: a path, a glob, or a list of them.";
                properties["path"] = json!({"type": ["string", "array"], "items": {"type": "string"}, "minItems": 1, "description": about});
                properties.insert("header".to_owned(), json!({"type": "boolean", "description": "False if a CSV or TSV file has no header."}));
            }
            let mut object = json!({"type": "object", "additionalProperties": false, "properties": properties, "required": required});
            if !either.is_empty() {
                object["allOf"] = json!(either);
            }
            object
        }
        Shape::List(item, fewest) => {
            json!({"type": "array", "minItems": fewest, "items": describe(item, pointer)})
        }
        Shape::Text => json!({"type": text}),
        Shape::Name => json!({"type": text, "minLength": 1}),
        Shape::OneOf(names) => json!({"enum": names}),
        Shape::Identifier => {
            json!({"type": "string", "pattern": "^[A-Za-z][A-Za-z0-9_]*$", "not": {"enum": ["AND", "OR", "NOT"]}})
        }
        Shape::Digest => json!({"type": "string", "pattern": "^sha256:[0-9a-f]{64}$"}),
        Shape::Time => json!({"type": "string", "format": "date-time", "pattern": "Z$"}),
        Shape::Decimal => json!({"type": text, "pattern": r"^-?(0|[1-9][0-9]*)(\.[0-9]+)?$"}),
        Shape::Integer(least, most) => {
            json!({"type": "integer", "minimum": least, "maximum": most})
        }
        Shape::Bool => json!({"type": "boolean"}),
    }
}
