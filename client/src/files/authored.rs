//! YAML that a person writes for a document of a known shape.

use std::path::Path;

use plimsoll_canon::Json;
use plimsoll_service::files::folder_of;
use plimsoll_shape::{Shape, Violation, Violations};
use serde_json::{Value, json};

use super::{
    named, read_text,
    yaml::{self, Node},
};

/// Reads a file of this shape that is not itself a document, so that its faults are no violations.
/// `finish` is also told the file's folder.
pub(crate) fn read<T>(
    path: &Path,
    shape: &Shape,
    finish: impl FnOnce(Value, &Path) -> Result<T, Violations>,
) -> crate::Result<T> {
    let text = read_text(path)?;
    named(path, || {
        let tree = yaml::parse_file(&text)?;
        let (value, mut found) = (convert(&tree, shape), Violations::default());
        shape.check(&Json::parse(value.to_string().as_bytes())?, &mut found);
        found.into_result().and_then(|()| finish(value, folder_of(path))).map_err(|violations| {
            let lines = locate(violations, &tree)
                .0
                .into_iter()
                .map(|it| format!("line {}: {it}", it.line.unwrap_or(1)));
            anyhow::anyhow!(lines.collect::<Vec<_>>().join("; "))
        })
    })
}

/// Types each scalar by the place where it stands, so `version: 1.10` keeps its zero.
pub(crate) fn convert(node: &Node, shape: &Shape) -> Value {
    let within = |name: &str| shape.within(name).unwrap_or(&Shape::Text);
    match (&*node.value, shape.bare()) {
        (yaml::Value::Map(given), _) => {
            given.iter().map(|(name, node)| (name.clone(), convert(node, within(name)))).collect()
        }
        (yaml::Value::List(items), _) => items.iter().map(|it| convert(it, within(""))).collect(),
        (yaml::Value::Scalar { text, plain: true }, Shape::Bool) => json!(as_bool(text)),
        (yaml::Value::Scalar { .. }, Shape::Integer(..) | Shape::Count(_)) => {
            json!(node.to_json().unwrap_or(Json::Null))
        }
        // `0012`, `1.10` and `12e34` are text unless the number that they would become is written so.
        (yaml::Value::Scalar { text, .. }, Shape::Any) => match node.to_json() {
            Ok(number @ Json::Number(_)) if number.to_jcs() != text.as_bytes() => json!(text),
            value => value.map_or(json!(text), |it| json!(it)),
        },
        (yaml::Value::Scalar { .. }, _) => json!(node.text()),
    }
}

pub(crate) fn as_bool(text: &str) -> Option<bool> {
    match &*text.to_lowercase() {
        "true" | "yes" => Some(true),
        "false" | "no" => Some(false),
        _ => None,
    }
}

/// Sets a member of the object at `parent` unless it is given, and returns what stands there.
pub(crate) fn fill<'a>(
    root: &'a mut Value,
    parent: &str,
    name: &str,
    value: Value,
) -> Option<&'a Value> {
    Some(root.pointer_mut(parent)?.as_object_mut()?.entry(name).or_insert(value))
}

/// Sets a member to what the file named in `source` gives. One that is typed must say the same.
pub(crate) fn settle(
    root: &mut Value,
    parent: &str,
    name: &str,
    value: &Value,
    source: &str,
) -> Result<(), Violation> {
    if fill(root, parent, name, value.clone()).is_some_and(|typed| typed != value) {
        let message = format!("does not match `{source}`, which gives {value}");
        return Err(Violation::new(format!("{parent}/{name}"), "file_mismatch", message));
    }
    Ok(())
}

pub(crate) fn take(root: &mut Value, parent: &str, name: &str) -> Option<Value> {
    root.pointer_mut(parent)?.as_object_mut()?.remove(name)
}

/// The items of the list at `pointer`, if there is one.
pub(crate) fn items<'a>(root: &'a mut Value, pointer: &str) -> &'a mut [Value] {
    root.pointer_mut(pointer).and_then(Value::as_array_mut).map_or(&mut [], Vec::as_mut_slice)
}

/// Gives each violation its line in the file, and sorts them so.
pub(crate) fn locate(violations: Violations, root: &Node) -> Violations {
    let locate = |it: Violation| Violation { line: it.line.or(Some(root.line_of(&it.path))), ..it };
    let mut violations: Vec<_> = violations.0.into_iter().map(locate).collect();
    violations.sort_by_key(|it| it.line);
    Violations(violations)
}
