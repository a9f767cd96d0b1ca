//! Datasets in each format, and as people save them.

use std::io::Write;

use parquet::{file::writer::SerializedFileWriter, schema::parser::parse_message_type};
use plimsoll_tests::{User, repository};
use serde_json::Value;

const ROWS: &str = r#"{"q": "a, b; c", "a": "1,5"}
{"q": "say \"hi\"\nthen go", "a": " x "}
{"q": "café", "a": ""}
"#;
const CSV: &str = "q,a\n\"a, b; c\",\"1,5\"\n\"say \"\"hi\"\"\nthen go\", x \ncafé,\n";
const SEMICOLONS: &str = "q;a\n\"a, b; c\";1,5\n\"say \"\"hi\"\"\nthen go\"; x \ncafé;\n";

fn digest(name: &str, contents: impl AsRef<[u8]>) -> Value {
    let user = User::default();
    user.write(name, contents);
    user.json(&format!("hash --dataset {name}"), 0)
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn the_same_rows_have_one_digest_however_they_are_saved() {
    let array = format!("[\n{}\n]", ROWS.trim().replace("}\n{", "},\n{"));
    for (name, text) in [
        ("array.json", array),
        ("lines.json", ROWS.to_owned()),
        ("windows.JSONL", format!("\u{feff}\n{}\n\n", ROWS.replace('\n', "\r\n"))),
        ("clean.csv", CSV.to_owned()),
        ("windows.CSV", format!("\u{feff}{}", CSV.replace('\n', "\r\n"))),
        ("decomposed.csv", CSV.replace('é', "e\u{301}")),
        ("semicolons.csv", SEMICOLONS.to_owned()),
        ("declared.csv", format!("sep=;\r\n{SEMICOLONS}")),
        ("titled.csv", format!("Questions;\n\n;\n{SEMICOLONS};\n\n")),
        ("comma-in-title.csv", format!("Questions, final\n{SEMICOLONS}")),
        ("wide.csv", CSV.replace("q,a\n", "q,a,,\n").replace("café,", "café,,,")),
        ("quoted.tsv", SEMICOLONS.replace(';', "\t").replace("b\t", "b;")),
    ] {
        assert_eq!(digest(name, text), digest("clean.jsonl", ROWS), "{name}");
    }
    let two_members = [gzip(&CSV.as_bytes()[..9]), gzip(&CSV.as_bytes()[9..])].concat();
    assert_eq!(digest("rows.csv.gz", two_members), digest("rows.jsonl.gz", gzip(ROWS.as_bytes())));
}

#[test]
fn cells_and_names_are_never_altered() {
    let clean = digest("a.csv", "q,a\n1,x\n");
    for text in ["Q,a\n1,x\n", "q ,a\n1,x\n", "q,a\n1.0,x\n", "q,a\n1, x\n"] {
        assert_ne!(digest("a.csv", text), clean, "{text}");
    }
    assert_eq!(
        digest("a.tsv", "q\ta\n\"Hi\" he said\t\"\n"),
        digest("a.jsonl", r#"{"q": "\"Hi\" he said", "a": "\""}"#)
    );
    assert_eq!(digest("a.csv", "text\none; two\nthree\nfour\n")["n"], 3);
    let user = User::default();
    user.write("a.csv", "1,x\n2,y\n");
    assert_eq!(
        user.json("hash --dataset a.csv --no-header", 0),
        digest("a.jsonl", "[\"1\",\"x\"]\n[\"2\",\"y\"]")
    );
}

#[test]
fn parquet_rows_are_their_json_values() {
    let fixture =
        |name| std::fs::read(repository().join("tests/fixtures/parquet").join(name)).unwrap();
    let (parquet, expected) = (fixture("types.parquet"), digest("a.jsonl", fixture("types.jsonl")));
    assert_eq!(digest("a.parquet", &parquet), expected);
    assert_eq!(digest("a.parquet.gz", gzip(&parquet)), expected);
}

#[test]
fn a_parquet_column_nested_too_deeply_is_refused() {
    let (open, close) = ("required group g {".repeat(256), "}".repeat(256));
    let schema = parse_message_type(&format!("message m {{ {open} required int32 a; {close} }}"));
    let writer = SerializedFileWriter::new(Vec::new(), schema.unwrap().into(), <_>::default());
    let user = User::default();
    user.write("a.parquet", writer.unwrap().into_inner().unwrap());
    for command in ["hash --dataset a.parquet", "results a.parquet"] {
        user.refused(command, "nested more than 256 levels deep");
    }
}

#[test]
fn what_cannot_be_read_for_sure_is_refused_with_its_cause() {
    let (user, long) = (User::default(), "x".repeat(1 << 20));
    let zipped = gzip(ROWS.as_bytes());
    for (name, contents, cause) in [
        ("a.jsonl", &b"{\"a\":1}\n{\"a\":NaN}\n"[..], "line 2: not valid JSON"),
        ("a.jsonl", b"{\"a\":1}\n\n{\"a\":1,\"a\":2}\n", "line 3: a member name is repeated"),
        ("a.jsonl", b"{\"a\":\"x\n{\"a\":\"y\"}\n", "line 1: a string is not closed"),
        ("a.jsonl", b"[{\"a\":1},{\"a\":2}]", "one JSON value, not rows"),
        ("a.json", b"{\"data\":[{\"a\":1},{\"a\":2}]}", "one JSON value, not rows"),
        ("a.json", b"[{\"a\":1},{\"a\":2}", "truncated"),
        ("a.json", b"[]", "no rows"),
        ("a.jsonl", format!("{{\"a\":\"{long}\"}}").as_bytes(), "limit of 1 MiB"),
        (
            "a.jsonl",
            format!("{}{}", "[".repeat(101), "]".repeat(101)).as_bytes(),
            "limit of 100 levels",
        ),
        ("a.jsonl.gz", &zipped[..zipped.len() - 9], "a.jsonl.gz: "),
        (
            "a.csv",
            format!("a,b\n1,{long}\n").as_bytes(),
            "line 2: a row is larger than the limit of 1 MiB",
        ),
        ("a.csv", b"a,b\n1,\"x\n2,y\n", "line 2: a quoted cell is never closed"),
        ("a.csv", b"a,b\n1,\"x\"y\n", "line 2: text follows a closing quote"),
        ("a.csv", b"a,b,c\n1,2,3\n4,5", "line 3 has 2 cells"),
        ("a.csv", b"a,b\r\n1,2\r\n\r\n3,4,5\r\n", "line 4 has 3 cells"),
        ("a.csv", b"prompt\nhi\nyo\na; b\nc; d\ne; f\n", "could be a title or rows"),
        ("a.csv", b"prompt\na; b\nc; d\n", "could be a title or rows"),
        ("a.csv", b"q,\nfoo,\nbar,\nbaz,note\nqux,\n", "could be a title or rows"),
        ("a.csv", b"a,a\n1,2\n", "two columns have one name"),
        ("a.csv", b"a,b;c\n1,2;3\n", "could separate its cells"),
        ("a.csv", b"a,b\n1,caf\xe9\n", "line 2: the text is not UTF-8"),
        ("a.csv", b"\xff\xfea\0,\0b\0", "not UTF-8"),
        ("a.parquet", b"PAR1 and no more", "not a whole Parquet file"),
        ("a.xlsx", b"PK\x03\x04", "does not end in .jsonl, .csv"),
    ] {
        user.write(name, contents);
        user.refused(&format!("hash --dataset {name}"), cause);
    }
}
