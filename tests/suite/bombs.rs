//! Input that is small on disk and huge, deep or slow when read.

use std::{fs, io::Write};

use plimsoll_proto::v1::{Refusal, SubmitRequest, ValidateRecordRequest, ValidateRequest};
use plimsoll_tests::{
    Ran, Registry, User,
    documents::{key, seal, signed, with},
    program,
    records::with_plan,
    repository,
};
use serde_json::{Value, json};

use crate::{http::request, sealed};

/// A megabyte, which leaves room for a document around it.
const MB: usize = 1_000_000;
const MIB: usize = 1 << 20;
const TOO_DEEP: &str = "nested deeper than the limit of 100 levels";
const TOO_LONG: &str = "longer than the limit of 1200 characters";
const TOO_LARGE: &str = "larger than the limit of 1 MiB";
const OUT_OF_RANGE: &str = "beyond the limit of ±1.8e308";
const UNDERSTATED: &str = "unpacks to more than the limit that it states";

const SEALS: [&str; 2] = ["check FILE", "seal FILE"];
const RECORDS: [&str; 2] = ["record check FILE", "record add FILE note text"];
const RESULTS: [&str; 3] = ["results FILE", "attest seal.json FILE", "init --from FILE"];
const DATASET: [&str; 1] = ["hash --dataset FILE"];
const DOCUMENT: [&str; 1] = ["hash --json-doc FILE"];

/// Each command, given 512 MB, refuses the file in a short message that holds `limit`.
#[track_caller]
fn refuse(user: &User, commands: &[&str], name: &str, contents: impl AsRef<[u8]>, limit: &str) {
    user.write(name, contents);
    for line in commands.iter().map(|line| line.replace("FILE", name)) {
        let mut shell = user.program("sh".as_ref());
        // Each thread's stack counts toward the cap.
        shell.envs([("RAYON_NUM_THREADS", "2"), ("TOKIO_WORKER_THREADS", "2")]);
        shell.args(["-c", &format!("ulimit -d 500000 && exec \"$0\" {line}")]);
        let Ran { code, stdout, stderr } = Ran::of(shell.arg(program("plimsoll")));
        let said = stdout + &stderr;
        assert!(said.len() < 4000, "{line} says {} bytes", said.len());
        assert!((1..=3).contains(&code) && said.contains(limit), "{line}: exit {code}\n{said}");
    }
}

fn rules() -> [(String, &'static str); 3] {
    [
        ("(".repeat(MB), TOO_DEEP),
        ("NOT ".repeat(MB / 4), TOO_DEEP),
        (format!("acc.mean >= {}", "9".repeat(MB)), TOO_LONG),
    ]
}

fn seal_of(rule: String) -> Value {
    with(seal("a"), "/decision_rule/expression", rule.into())
}

/// A user with a seal, and a record in `r.json`.
fn author() -> User {
    let user = with_plan(sealed(&seal("a")), &[]);
    user.json("record new plan.yaml --out r.json", 0);
    user
}

#[test]
fn a_megabyte_of_one_token_is_refused_in_a_rule() {
    let user = sealed(&seal("a"));
    user.json("history seal.json --out receipt.json", 0);
    let receipt = user.read("receipt.json");
    for (rule, limit) in rules() {
        // A receipt's leaves name their documents by digest, so its proofs still hold.
        refuse(
            &user,
            &["verify FILE"],
            "a.json",
            receipt.replace("acc.mean >= 0.75", &rule),
            limit,
        );
        let seal = seal_of(rule).to_string();
        refuse(&user, &SEALS, "a.json", &seal, limit);
        refuse(&user, &SEALS, "a.yaml", &seal, limit);
    }
    let nested = receipt.replace("\"model-a\"", &("[".repeat(MB / 2) + &"]".repeat(MB / 2)));
    refuse(&user, &["verify FILE"], "a.json", nested, TOO_DEEP);
}

#[test]
fn a_megabyte_of_brackets_or_digits_is_refused_in_any_file() {
    let (user, brackets, digits) = (author(), "[".repeat(MB), "9".repeat(MB));
    let documents = [&SEALS[..], &DOCUMENT].concat();
    refuse(&user, &[&documents[..], &DATASET].concat(), "a.json", &brackets, TOO_DEEP);
    refuse(&user, &[&documents[..], &["record new FILE"]].concat(), "a.yaml", &brackets, TOO_DEEP);
    refuse(&user, &DOCUMENT, "a.toml", format!("a = {brackets}"), "the limit of 100000 dots");
    refuse(&user, &DOCUMENT, "a.toml", format!("a = {}", &brackets[..81]), "limit of 80 levels");
    refuse(&user, &RECORDS, "a.json", &brackets, "the limit of 64 levels");
    refuse(&user, &RESULTS, "a.json", &brackets, "the limit of 1000 levels");
    refuse(&user, &RESULTS, "a.jsonl", format!("{{\"a\":{brackets}"), "the limit of 1000 levels");

    let row = format!("{{\"accuracy\": {digits}}}");
    refuse(&user, &[&documents[..], &RECORDS].concat(), "a.json", &row, OUT_OF_RANGE);
    refuse(&user, &DATASET, "a.jsonl", &row, OUT_OF_RANGE);
    refuse(&user, &DOCUMENT, "a.yaml", &row, OUT_OF_RANGE);
    refuse(&user, &RESULTS, "a.jsonl", &row, TOO_LONG);
    refuse(&user, &RESULTS, "a.csv", format!("accuracy\n{digits}\n"), TOO_LONG);
    let plan = user.read("plan.yaml").replace("size <= 0.05", &format!("size <= {digits}"));
    refuse(&user, &["record new FILE"], "a.yaml", plan, "a decimal of at most 4");
}

#[tokio::test]
async fn a_validator_refuses_them_and_goes_on() {
    let registry = Registry::start(1);
    let (mut client, url) = (registry.client(0), registry.validators[0].url() + "/submit");
    let sound = signed(&seal("a"), &key(1));
    let seals = rules().map(|(rule, limit)| (signed(&seal_of(rule), &key(1)).signed_json, limit));
    let bare = [("[".repeat(MB), TOO_DEEP), ("9".repeat(MB), OUT_OF_RANGE)];
    for (text, limit) in seals.into_iter().chain(bare) {
        let body = text.replacen('{', &format!("{{\"public_key\":\"{}\",", key(1).public_key()), 1);
        let reply = request(&url, Some(&body));
        assert!(reply.status == 400 && reply.text().contains(limit), "{}", reply.text());
        let validate = ValidateRequest { signed_json: text.clone(), ..<_>::default() };
        for status in [
            client.validate(validate).await.unwrap_err(),
            client.submit(SubmitRequest { signed_json: text, ..sound.clone() }).await.unwrap_err(),
        ] {
            let refusal = Refusal::from(status);
            assert!(refusal.violations[0].message.contains(limit), "{refusal:?}");
        }
    }
    for (token, limit) in [("[", "the limit of 64 levels"), ("9", OUT_OF_RANGE)] {
        let request = ValidateRecordRequest { record_json: token.repeat(MB), ..<_>::default() };
        let report = client.validate_record(request).await.unwrap().into_inner();
        assert!(report.violations[0].message.contains(limit), "{report:?}");
    }
    assert_eq!(client.submit(sound).await.unwrap().into_inner().index, 0);
}

#[test]
fn yaml_is_refused_however_it_grows() {
    let level = |n: usize| format!("a{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(9));
    let others = [
        "record new FILE",
        "record add r.json note text --extensions FILE",
        "record check r.json --actors FILE",
    ];
    let (user, commands) = (author(), [&SEALS[..], &DOCUMENT, &others].concat());
    let maps = "{'': ".repeat(90) + "1" + &"}".repeat(90);
    let prefix = format!("%TAG ! {}\n---\n", "x".repeat(MB / 10));
    for text in [
        (1..12).map(level).fold("a0: &a0 x\n".to_owned(), |text, line| text + &line),
        format!("a: &a {maps}\nb: [{}]", "*a,".repeat(5700)),
        prefix.clone() + &"- !a b\n".repeat(MB / 10),
        prefix + &"- !a []\n".repeat(MB / 10),
    ] {
        refuse(&user, &commands, "a.yaml", text, TOO_LARGE);
    }
    refuse(&user, &DOCUMENT, "a.yaml", format!("[{}]", "a,".repeat(2 * MB)), TOO_LARGE);
}

#[test]
fn a_long_name_is_not_copied_for_each_member_within() {
    let members: Value = (0..50_000).map(|n| (n.to_string(), 0)).collect();
    let (user, name, limit) = (sealed(&seal("a")), "x".repeat(MB / 3), "the limit of 1,024 bytes");
    refuse(&user, &RESULTS, "a.json", json!({&name: members}).to_string(), limit);
    let log = json!({
        "eval": {"task": "t", "model": "m", "created": "", "config": {}},
        "samples": [{"id": 1, "scores": {name: {"value": members}}}],
    });
    refuse(&user, &RESULTS, "a.json", log.to_string(), limit);
}

#[test]
fn a_row_of_too_many_values_is_refused() {
    let user = User::default();
    let row = format!("{{{}\"\":0}}", "\"\":0,".repeat(2 * MB));
    refuse(&user, &RESULTS[..1], "a.jsonl", row, "the limit of 4000000 names and values");
    let list = "{\"\":0},".repeat(MB);
    let header = format!("{{\"results\": {{\"version\": 3}}, \"metadata\": [{list}0]}}");
    refuse(&user, &RESULTS[..1], "a.json", header, "the limit of 1000000 names and values");
}

/// Gzip that unpacks to so many MiB of `pattern`.
fn gzip(pattern: &str, mib: usize) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
    encoder.write_all(pattern.repeat(MIB / pattern.len()).as_bytes()).unwrap();
    encoder.finish().unwrap().repeat(mib)
}

/// Deflate that unpacks to so many MiB of spaces.
fn deflate(mib: usize) -> Vec<u8> {
    let mut encoder = flate2::write::DeflateEncoder::new(Vec::new(), <_>::default());
    encoder.write_all(&vec![b' '; MIB]).and_then(|()| encoder.flush()).unwrap();
    [encoder.get_ref().repeat(mib), vec![3, 0]].concat()
}

/// Zstd that does, in runs of 128 KiB.
fn zstd(mib: usize) -> Vec<u8> {
    [&b"\x28\xb5\x2f\xfd\0\x50"[..], &b"\x02\0\x10 ".repeat(8 * mib), b"\x01\0\0"].concat()
}

/// A zip of `copies` of a sample that says it has `mib` MiB, each of which is listed `listings` times.
fn zip(method: u8, packed: &[u8], mib: usize, copies: usize, listings: usize) -> Vec<u8> {
    let word = |number: usize| u32::try_from(number).unwrap().to_le_bytes();
    let name = b"samples/a.json";
    let versions = [20, 0, 0, 0, method, 0, 0, 0, 0, 0];
    let header =
        [&versions[..], &[0; 4], &word(packed.len()), &word(mib * MIB), &word(name.len())].concat();
    let member = [b"PK\x03\x04", &header[..], name, packed].concat();
    let listing = |copy| {
        [b"PK\x01\x02\x14\0", &header[..], &[0; 10], &word(copy * member.len()), name].concat()
    };
    let directory: Vec<_> = (0..copies).flat_map(|copy| listing(copy).repeat(listings)).collect();
    let (count, start) = (word(copies * listings), word(copies * member.len()));
    let end = [
        &b"PK\x05\x06\0\0\0\0"[..],
        &count[..2],
        &count[..2],
        &word(directory.len()),
        &start,
        &[0; 2],
    ]
    .concat();
    [member.repeat(copies), directory, end].concat()
}

#[test]
fn a_zip_bomb_is_refused() {
    let user = sealed(&seal("a"));
    for (method, pack, limit) in [
        (8, deflate as fn(_) -> _, "the limit of 200 times its size"),
        (93, zstd, "the limit of 2000 times its size"),
    ] {
        let (huge, small) = (pack(1000), pack(10));
        for (file, limit) in [
            (zip(method, &huge, 1000, 1, 1), limit),
            (zip(method, &small, 10, 100, 1), limit),
            (zip(method, &huge, 1, 1, 1), UNDERSTATED),
            (zip(method, &huge, 1, 1, 10), "overlap, and pass the limit of the file's size"),
        ] {
            refuse(&user, &RESULTS, "a.eval", file, limit);
        }
    }
}

#[test]
fn a_gzip_bomb_is_refused_and_a_small_file_may_repeat_itself() {
    let (user, commands) = (sealed(&seal("a")), [&RESULTS[..], &DATASET].concat());
    for (name, pattern) in [("a.jsonl.gz", "{}\n"), ("a.csv.gz", "1\n"), ("a.parquet.gz", "\0")] {
        refuse(&user, &commands, name, gzip(pattern, 1000), "the limit of 200 times its size");
    }
    user.write("a.jsonl.gz", gzip(&format!("{{\"a\": 1}}{}", " ".repeat(MIB / 2 - 8)), 16));
    assert_eq!(user.json("hash --dataset a.jsonl.gz", 0)["n"], 32);
}

fn varint(number: usize) -> Vec<u8> {
    let low = u8::try_from(number & 127).unwrap();
    if number < 128 { vec![low] } else { [vec![low | 128], varint(number >> 7)].concat() }
}

/// Thrift, with an integer in place of each `?`.
fn thrift(template: &[u8], integers: &[usize]) -> Vec<u8> {
    let mut integers = integers.iter().map(|number| varint(number * 2));
    let fill = |byte: &u8| if *byte == b'?' { integers.next().unwrap() } else { vec![*byte] };
    template.iter().flat_map(fill).collect()
}

/// A required group of a Parquet schema.
fn group(name: &str, children: usize) -> Vec<u8> {
    [b"\x35\0\x18", &varint(name.len())[..], name.as_bytes(), &thrift(b"\x15?\0", &[children])]
        .concat()
}

/// `required int32 a`.
const COLUMN: &[u8] = b"\x15\x02\x25\0\x18\x01a\0";

/// A Parquet file, with one row in each of `groups`.
fn parquet(schema: &[Vec<u8>], pages: &[u8], groups: &[Vec<u8>]) -> Vec<u8> {
    let list = |items: &[Vec<u8>]| [vec![0x19, 0xfc], varint(items.len()), items.concat()].concat();
    let rows = thrift(b"\x16?", &[groups.len()]);
    let footer = [&b"\x15\x02"[..], &list(schema), &rows, &list(groups), b"\0"].concat();
    [b"PAR1", pages, &footer, &u32::try_from(footer.len()).unwrap().to_le_bytes(), b"PAR1"].concat()
}

/// A file of one page, which all its row groups share, and whose footer gives it one value.
fn paged(codec: usize, packed: &[u8], unpacked: usize, values: usize, groups: usize) -> Vec<u8> {
    let header = b"\x15\0\x15?\x15?\x2c\x15?\x15\0\x15\x06\x15\x06\0\0";
    let page = [&thrift(header, &[unpacked, packed.len(), values]), packed].concat();
    let chunk = b"\x19\x1c\x26\x08\x1c\x15\x02\x19\x15\0\x19\x18\x01a\x15?\x16\x02\x16\x08\x16?\x26\x08\0\0\x16\x08\x16\x02\0";
    parquet(
        &[group("m", 1), COLUMN.into()],
        &page,
        &vec![thrift(chunk, &[codec, page.len()]); groups],
    )
}

#[test]
fn a_parquet_schema_is_refused_before_it_is_built() {
    let (user, commands) = (sealed(&seal("a")), [&RESULTS[..], &DATASET].concat());
    let nested =
        |group, depth| parquet(&[vec![group; depth], vec![COLUMN.into()]].concat(), &[], &[]);
    let named =
        [vec![group("m", 1), group(&"g".repeat(MB / 2), 50_000)], vec![COLUMN.into(); 50_000]];
    for (file, limit) in [
        (nested(group("g", 1), 100_000), "nested more than 256 levels deep"),
        (nested(group("g", 1), 256), "no rows"),
        // Its number of children is marked as a byte, which the `parquet` crate overlooks.
        (nested(b"\x35\0\x18\x01g\x13\x02\0".into(), 100_000), "it is damaged"),
        (parquet(&named.concat(), &[], &[]), "names take more than the limit of 32 MiB"),
    ] {
        refuse(&user, &commands, "a.parquet", file, limit);
    }
}

#[test]
fn parquet_pages_are_refused_before_they_are_unpacked() {
    let (user, commands) = (sealed(&seal("a")), [&RESULTS[..], &DATASET].concat());
    user.write("a.parquet", paged(0, &[7, 0, 0, 0], 4, 1, 1));
    assert_eq!(user.json("results a.parquet", 0)["metrics"][0]["mean"], "7.000000");

    let (gzip, mut brotli) = (gzip(" ", 1000), Vec::new());
    let fast = brotli::enc::BrotliEncoderParams { quality: 0, ..<_>::default() };
    brotli::BrotliCompress(&mut &vec![b' '; MB][..], &mut brotli, &fast).unwrap();
    let (expands, padding) = ("the limit of 2000 times its size", vec![0; MB / 10]);
    for (file, limit) in [
        (paged(6, &zstd(1000), 1000 * MIB, 1, 1), expands),
        (paged(0, &[0; 4], 4, 2_000 * MB, 1), expands),
        (paged(2, &gzip, 1000 * MIB, 1, 1), "the limit of 128 MiB at a time"),
        (paged(2, &gzip, 4, 1, 1), UNDERSTATED),
        (paged(4, &brotli, 4, 1, 1), UNDERSTATED),
        (
            paged(0, &padding, padding.len(), 1, 100),
            "overlap, and pass the limit of the file's size",
        ),
        (paged(0, &padding, padding.len(), 2 * MB, 1), "the limit of 1000000 values"),
    ] {
        refuse(&user, &commands, "a.parquet", file, limit);
    }
}

#[test]
fn a_parquet_file_damaged_anywhere_ends_in_a_message() {
    let (user, mut random) = (User::default(), fastrand::Rng::with_seed(1));
    let sound = fs::read(repository().join("tests/fixtures/parquet/types.parquet")).unwrap();
    for _ in 0..100 {
        let (mut file, at) = (sound.clone(), random.usize(..sound.len()));
        file[at] = random.u8(..);
        user.write("a.parquet", file);
        let ran = user.run("hash --dataset a.parquet");
        assert!(
            ran.code == 0 || (ran.code == 3 && ran.stderr.contains("a.parquet: ")),
            "{at}: {ran:?}"
        );
    }
}
