//! YAML: its value keeps JSON's limits, and JSON, being YAML, means the same to both parsers.
#![no_main]

#[allow(dead_code, reason = "the client uses the rest")]
#[path = "../../client/src/files/yaml.rs"]
mod yaml;

use libfuzzer_sys::fuzz_target;
use plimsoll_canon::Json;

fuzz_target!(|text: &str| {
    let lines = 1..=text.matches(['\n', '\r']).count() + 2;
    let tree = match yaml::parse(text) {
        Ok(tree) => tree,
        Err(fault) => return assert!(lines.contains(&fault.line.unwrap()), "{fault:?}"),
    };
    assert!(lines.contains(&tree.line_of("/0/a")));
    let Ok(value) = tree.to_json() else { return };
    let written = String::from_utf8(value.to_jcs()).unwrap();
    assert_eq!(Json::parse(written.as_bytes()).unwrap().to_jcs(), written.as_bytes());
    if let Ok(json) = Json::parse(text.as_bytes()) {
        assert_eq!(json.to_jcs(), written.as_bytes());
    }
    match yaml::parse(&written) {
        Ok(again) => assert_eq!(again.to_json().unwrap().to_jcs(), written.as_bytes()),
        // Written out, a number or a null can be longer.
        Err(fault) => assert_eq!(fault.rule, "max_size", "{fault}: {written}"),
    }
});
