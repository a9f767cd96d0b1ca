//! Public vectors and real files, which are kept beside the repository in `../shared/data`.
//! Each test fails if they are missing.
#![cfg(test)]

mod cases;
mod mutations;
mod records;
mod vectors;

use std::{fs, path::PathBuf};

use serde_json::Value;

fn data(name: &str) -> PathBuf {
    let path = plimsoll_tests::repository().join("../shared/data").join(name);
    assert!(path.exists(), "{} is missing", path.display());
    path
}

fn json(name: &str) -> Value {
    serde_json::from_slice(&fs::read(data(name)).unwrap()).unwrap()
}

/// The items of a list that must not be empty.
fn items(list: &Value) -> &[Value] {
    list.as_array().filter(|items| !items.is_empty()).unwrap()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}
