//! The profile, clause by clause, on records that are signed and assembled without the crate's help.
#![cfg(test)]

mod derivation;
mod draft;
mod integrity;
mod invariants;
mod lifecycle;
mod outside;
mod requirements;
mod structure;
