//! A shape as JSON Schema.

use plimsoll_canon::MAX_INTEGER;
use serde_json::{Value, json};

use crate::Shape;

/// The value of `$schema`.
pub const DIALECT: &str = "https://json-schema.org/draft/2020-12/schema";

impl Shape {
    /// The schema of this shape. `adjust` may change the schema of each part, and is told the part's
    /// shape and the names of the members that lead to it, as a JSON Pointer.
    pub fn json_schema(&self, adjust: &mut dyn FnMut(&Self, &str, &mut Value)) -> Value {
        self.describe("", adjust)
    }

    fn describe(&self, pointer: &str, adjust: &mut dyn FnMut(&Self, &str, &mut Value)) -> Value {
        let mut schema = match self {
            Self::Object(members) => {
                let properties = members.iter().map(|member| {
                    let mut property =
                        member.shape.describe(&format!("{pointer}/{}", member.name), adjust);
                    property["description"] = json!(member.about);
                    (member.name, property)
                });
                let required: Value =
                    members.iter().filter(|it| it.required).map(|it| it.name).collect();
                json!({"type": "object", "additionalProperties": false, "properties": properties.collect::<Value>(), "required": required})
            }
            Self::Map(form, value) => {
                json!({"type": "object", "propertyNames": {"pattern": form.pattern}, "additionalProperties": value.describe(pointer, adjust)})
            }
            Self::List(item, fewest) => {
                json!({"type": "array", "minItems": fewest, "items": item.describe(pointer, adjust)})
            }
            Self::AtMost(most, list) => {
                let mut list = list.describe(pointer, adjust);
                list["maxItems"] = json!(most);
                list
            }
            Self::Nullable(shape) => {
                json!({"anyOf": [{"type": "null"}, shape.describe(pointer, adjust)]})
            }
            Self::Text => json!({"type": "string"}),
            Self::Name => json!({"type": "string", "minLength": 1}),
            Self::OneOf(names) => json!({"enum": names}),
            Self::Formed(form) => json!({"type": "string", "pattern": form.pattern}),
            Self::Integer(least, most) => {
                json!({"type": "integer", "minimum": least, "maximum": most})
            }
            Self::Count(least) => {
                json!({"type": "integer", "minimum": least, "maximum": MAX_INTEGER})
            }
            Self::Bool => json!({"type": "boolean"}),
            Self::False => json!({"const": false}),
            Self::Any => json!({}),
        };
        adjust(self, pointer, &mut schema);
        schema
    }
}
