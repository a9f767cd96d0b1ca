//! The little of JSON Schema that Plimsoll's documents use, as data. One table both checks a
//! document and yields its published schema.
//!
//! Checking the parsed tree, rather than deriving it with serde, finds every violation at once,
//! never quotes a value, and takes neither an array for an object nor `null` for an absent member.

mod check;
mod form;
mod json_schema;
mod violation;

pub use check::nearest;
pub use form::{DIGEST, Form, TIME};
pub use json_schema::DIALECT;
pub use violation::{Violation, Violations};

/// What a value must look like.
#[derive(Debug)]
pub enum Shape {
    /// An object with these members and no others.
    Object(&'static [Member]),
    /// An object whose names have one form, and whose values have one shape.
    Map(&'static Form, &'static Shape),
    /// An array of at least this many such items.
    List(&'static Shape, usize),
    /// A list of at most this many items.
    AtMost(usize, &'static Shape),
    /// This, or `null`.
    Nullable(&'static Shape),
    /// Any string.
    Text,
    /// A string that is not empty.
    Name,
    /// One of these strings.
    OneOf(&'static [&'static str]),
    /// A string of this form.
    Formed(&'static Form),
    /// An integer within these bounds. `3.0` is 3.
    Integer(u64, u64),
    /// An integer from this to 2^53-1, written with no fraction and no exponent.
    Count(u64),
    /// `true` or `false`.
    Bool,
    /// `false`.
    False,
    /// Any value.
    Any,
}

/// A member of an object.
#[derive(Debug, Clone, Copy)]
pub struct Member {
    /// Its name.
    pub name: &'static str,
    /// What its value must look like.
    pub shape: &'static Shape,
    /// Whether it must be there.
    pub required: bool,
    /// What it means, in a sentence.
    pub about: &'static str,
}

/// A member that must be there.
pub const fn member(name: &'static str, shape: &'static Shape, about: &'static str) -> Member {
    Member { name, shape, required: true, about }
}

/// A member that may be left out.
pub const fn optional(name: &'static str, shape: &'static Shape, about: &'static str) -> Member {
    Member { name, shape, required: false, about }
}

impl Shape {
    /// This shape without the bound or the `null` that wraps it.
    pub fn bare(&self) -> &Self {
        match self {
            Self::AtMost(_, shape) | Self::Nullable(shape) => shape.bare(),
            _ => self,
        }
    }

    /// The shape of the member or item called `name`, if this can have one.
    pub fn within(&self, name: &str) -> Option<&'static Self> {
        match self.bare() {
            Self::Object(members) => members.iter().find(|it| it.name == name).map(|it| it.shape),
            Self::Map(_, inner) | Self::List(inner, _) => Some(inner),
            Self::Any => Some(&Self::Any),
            _ => None,
        }
    }
}
