//! Short ways to write conditions and regions. What is not shorthand is left for the checker.

use plimsoll_prereg::Decimal;
use serde_json::{Value, json};

/// Expands `power >= 0.8`.
pub(super) fn condition(value: &mut Value) {
    const OPERATOR: [char; 4] = ['<', '>', '=', '!'];
    let Some(text) = value.as_str() else { return };
    let (metric, rest) = text.split_at(text.find(OPERATOR).unwrap_or(text.len()));
    let threshold = rest.trim_start_matches(OPERATOR);
    let op = &rest[..rest.len() - threshold.len()];
    *value = json!({"metric": metric.trim(), "op": op, "threshold": decimal(threshold)});
}

/// Expands a lone box, and each range that is written `0.5..0.6`.
pub(super) fn region(value: &mut Value) {
    let boxes = list(value).iter_mut().filter_map(Value::as_object_mut);
    for side in boxes.flat_map(|sides| sides.values_mut()) {
        if let Some((min, max)) = side.as_str().map(|text| {
            text.split_once("..").filter(|(_, max)| !max.starts_with('.')).unwrap_or((text, text))
        }) {
            *side = json!({"min": decimal(min), "max": decimal(max)});
        }
    }
}

/// Spells out `5e-8` or `.9`.
fn decimal(text: &str) -> String {
    Decimal::from_measurement(text.trim()).map_or_else(|_| text.to_owned(), |it| it.to_string())
}

/// Makes a list of a lone item, and returns the items.
pub(super) fn list(value: &mut Value) -> &mut [Value] {
    if !value.is_array() && !value.is_null() {
        *value = json!([value.take()]);
    }
    value.as_array_mut().map_or(&mut [], Vec::as_mut_slice)
}
