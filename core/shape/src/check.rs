//! Holds a parsed value against its shape.

use std::fmt::Display;

use plimsoll_canon::{Json, MAX_INTEGER, pointer_segment};

use crate::{Member, Shape, Violation, Violations};

/// A JSON Pointer that is built only for a violation.
type Path<'a> = &'a dyn Fn() -> String;

impl Shape {
    /// Adds every way in which `value` departs from this shape.
    pub fn check(&self, value: &Json<'_>, found: &mut Violations) {
        self.check_at(value, &String::new, found);
    }

    /// The same, for a value that stands at `path`.
    pub fn check_at(&self, value: &Json<'_>, path: Path<'_>, found: &mut Violations) {
        if found.is_full() {
            return;
        }
        match (self, value) {
            (Self::Any, _) | (Self::Nullable(_), Json::Null) => {}
            (Self::AtMost(most, _), Json::Array(items)) if items.len() > *most => {
                let message = format!("has more than the limit of {most} items");
                found.push(Violation::new(path(), "max_items", message));
            }
            (Self::Nullable(shape) | Self::AtMost(_, shape), _) => {
                shape.check_at(value, path, found)
            }
            (Self::Object(members), Json::Object(_)) => check_members(members, value, path, found),
            (Self::Map(form, shape), Json::Object(given)) => {
                for (name, value) in given {
                    let child = || path() + &pointer_segment(name);
                    if let Err(message) = (form.check)(name) {
                        found.push(Violation::new(
                            child(),
                            form.rule,
                            format_args!("as a name, {message}"),
                        ));
                    }
                    shape.check_at(value, &child, found);
                }
            }
            (Self::List(item, fewest), Json::Array(items)) => {
                if items.len() < *fewest {
                    found.push(Violation::new(path(), "empty", "must not be empty"));
                }
                for (index, value) in items.iter().enumerate() {
                    item.check_at(value, &|| format!("{}/{index}", path()), found);
                }
            }
            _ => {
                if let Err((rule, message)) = self.check_scalar(value) {
                    found.push(Violation::new(path(), rule, message));
                }
            }
        }
    }

    fn check_scalar(&self, value: &Json<'_>) -> Result<(), (&'static str, String)> {
        fn unless(
            sound: bool,
            rule: &'static str,
            what: impl Display,
        ) -> Result<(), (&'static str, String)> {
            if sound { Ok(()) } else { Err((rule, format!("expected {what}"))) }
        }
        match (self, value) {
            (Self::Text, Json::String(_)) | (Self::Bool, Json::Bool(_)) => Ok(()),
            (Self::False, _) => unless(*value == Json::Bool(false), "enum", "false"),
            (Self::Name, Json::String(text)) => {
                unless(!text.is_empty(), "empty", "a string that is not empty")
            }
            (Self::OneOf(names), Json::String(text)) if names.contains(&&**text) => Ok(()),
            (Self::OneOf(names), _) => unless(false, "enum", format!("`{}`", names.join("` or `"))),
            (Self::Formed(form), Json::String(text)) => {
                (form.check)(text).map_err(|message| (form.rule, message))
            }
            (Self::Count(_), Json::Number(_)) => {
                unless(false, "type", "an integer with no fraction and no exponent")
            }
            (Self::Count(least), _) => Self::Integer(*least, MAX_INTEGER).check_scalar(value),
            (Self::Integer(least, most), _) => {
                let number = value.as_integer().and_then(|number| u64::try_from(number).ok());
                let sound = number.is_some_and(|number| (*least..=*most).contains(&number));
                let rule = if matches!(value, Json::Integer(_) | Json::Number(_)) {
                    "range"
                } else {
                    "type"
                };
                if *most == MAX_INTEGER {
                    unless(sound, rule, format_args!("an integer from {least} to 2^53-1"))
                } else {
                    unless(sound, rule, format_args!("an integer from {least} to {most}"))
                }
            }
            (Self::Object(_) | Self::Map(..), _) => unless(false, "type", "an object"),
            (Self::List(..), _) => unless(false, "type", "an array"),
            (Self::Bool, _) => unless(false, "type", "true or false"),
            (Self::Formed(form), _) => {
                unless(false, "type", format_args!("a {} in a string", form.rule))
            }
            _ => unless(false, "type", "a string"),
        }
    }
}

fn check_members(members: &[Member], object: &Json<'_>, path: Path<'_>, found: &mut Violations) {
    let child = |name: &str| path() + &pointer_segment(name);
    let absent = || members.iter().filter(|member| object.get(member.name).is_none());
    for (name, value) in object.members() {
        if let Some(member) = members.iter().find(|member| member.name == name) {
            member.shape.check_at(value, &|| child(name), found);
        } else if !found.is_full() {
            let message = match nearest(name, absent().map(|member| member.name)) {
                Some(near) => format!("unknown member; did you mean `{near}`?"),
                None => "unknown member".to_owned(),
            };
            found.push(Violation::new(child(name), "unknown_member", message));
        }
    }
    for member in absent().filter(|member| member.required) {
        found.push(Violation::new(child(member.name), "required", "is missing"));
    }
}

/// The candidate that `typed` is most likely a misspelling of, if any is close.
pub fn nearest<'a>(typed: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    // Comparing costs the product of the lengths, so only the start of a long name counts.
    let fold = |name: &str| name.chars().take(64).collect::<String>().to_lowercase();
    let typed = fold(typed);
    let scored =
        candidates.into_iter().map(|name| (strsim::jaro_winkler(&typed, &fold(name)), name));
    scored
        .filter(|(score, _)| *score > 0.8)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, name)| name)
}
