//! Collects violations under one JSON Pointer. Paths and messages are built only for a violation.

use std::{collections::HashSet, fmt::Display};

use plimsoll_shape::{Violation, Violations};

#[derive(Default)]
pub(crate) struct Faults {
    /// What each path is relative to.
    pub root: String,
    pub found: Violations,
}

impl Faults {
    pub(crate) fn add(&mut self, rule: &'static str, path: impl Display, message: impl Display) {
        self.require(false, rule, path, message);
    }

    pub(crate) fn require(
        &mut self,
        holds: bool,
        rule: &'static str,
        path: impl Display,
        message: impl Display,
    ) {
        if !holds && !self.found.is_full() {
            self.found.push(Violation::new(format!("{}{path}", self.root), rule, message));
        }
    }

    /// Like [`Self::add`], with the record's own values, which no service repeats.
    pub(crate) fn explain(
        &mut self,
        rule: &'static str,
        path: impl Display,
        message: impl Display,
        detail: impl Display,
    ) {
        if !self.found.is_full() {
            self.found.push(
                Violation::new(format!("{}{path}", self.root), rule, message).detailed(detail),
            );
        }
    }

    /// The ids of the list at `path`, none of which may repeat.
    pub(crate) fn distinct<'a>(
        &mut self,
        path: impl Display,
        ids: impl IntoIterator<Item = &'a String>,
    ) -> HashSet<&'a str> {
        let mut seen = HashSet::new();
        for (index, id) in ids.into_iter().enumerate() {
            if !seen.insert(&**id) {
                self.explain("ID", format_args!("{path}/{index}"), "repeats an earlier id", id);
            }
        }
        seen
    }

    /// What `id` was found to name. It must name a `what`.
    pub(crate) fn resolve<T>(
        &mut self,
        found: Option<T>,
        path: impl Display,
        what: &str,
        id: &str,
    ) -> Option<T> {
        if found.is_none() {
            self.explain("REFERENCE", path, format_args!("names no {what} of the record"), id);
        }
        found
    }
}
