//! A JSON Schema of the YAML file, for editors. It comes from the tables that check the file.

use plimsoll_prereg::SEAL;
use plimsoll_shape::{DIALECT, Member, Shape};
use serde_json::{Value, json};

use super::authored::{DATASET, SOURCES, has_default};

/// The JSON Schema of `prereg.yaml`.
pub fn json_schema() -> Value {
    let mut schema = SEAL.json_schema(&mut |shape, pointer, schema| match shape {
        Shape::Object(members) => add_conveniences(members, pointer, schema),
        Shape::Formed(form) if form.rule != "decimal" => {}
        // An editor reads `1.10` as a number, where Plimsoll keeps the text.
        Shape::Text | Shape::Name | Shape::Formed(_) => {
            schema["type"] = json!(["string", "number"])
        }
        _ => {}
    });
    schema["$schema"] = json!(DIALECT);
    schema["title"] = json!("Plimsoll pre-registration (prereg.yaml)");
    schema
}

fn add_conveniences(members: &[Member], pointer: &str, object: &mut Value) {
    let (mut required, mut either) = (Vec::new(), Vec::new());
    for member in members {
        let mut sources = SOURCES.iter().filter(|source| source.parent == pointer);
        if let Some(source) = sources.find(|source| source.fills(member.name)) {
            either
                .push(json!({"anyOf": [{"required": [member.name]}, {"required": [source.path]}]}));
            let about = format!(
                "The file from which `{}` is computed, relative to this one.",
                source.digest
            );
            object["properties"][source.path] = json!({"type": "string", "description": about});
        } else if member.required && !has_default(pointer, member.name) {
            required.push(member.name);
        }
    }
    if pointer == DATASET {
        let about = "The dataset's files, relative to this one: a path, a glob, or a list of them.";
        object["properties"]["path"] = json!({"type": ["string", "array"], "items": {"type": "string"}, "minItems": 1, "description": about});
        object["properties"]["header"] =
            json!({"type": "boolean", "description": "False if a CSV or TSV file has no header."});
    }
    object["required"] = json!(required);
    if !either.is_empty() {
        object["allOf"] = json!(either);
    }
}
