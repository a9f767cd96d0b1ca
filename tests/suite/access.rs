//! Tokens, rate limits and TLS.

use std::{collections::BTreeSet, fs};

use axum::http::{self, uri::PathAndQuery};
use bytes::{Buf, BufMut, Bytes};
use futures_util::{StreamExt, stream};
use plimsoll_canon::{Digest, SigningKey, to_base64};
use plimsoll_proto::v1::{self, Refusal, registry_client::RegistryClient};
use plimsoll_service::{Connection, Remote, Roots, Token};
use plimsoll_tests::{
    Process, Ran, Registry, User, Witness,
    documents::{attestation, hash, key, seal, signed},
    issue_certificate, program,
    records::{read, with_plan},
};
use prost::Message;
use tonic::{
    Code, Status,
    codec::{Codec, DecodeBuf, Decoder, EncodeBuf, Encoder},
};
use tower::ServiceExt;

use crate::{each, rows, teams::roster};

fn secret(name: &str) -> String {
    format!("{name}-0123456789abcdef")
}

fn stanza(name: &str, rights: &str) -> String {
    let sha256 = Digest::of(&[secret(name).as_bytes()]).hex();
    format!("[[token]]\nname = \"{name}\"\nsha256 = \"{sha256}\"\nrights = \"{rights}\"\n")
}

/// TLS on both hops, the tokens `ours`, `theirs` and `reader`, and a team each for keys 1 and 2.
fn secured() -> Registry {
    let mut registry = Registry::start(1);
    issue_certificate(registry.folder.path());
    let tokens = [("ours", "write"), ("theirs", "write"), ("reader", "read")];
    fs::write(
        registry.path("tokens.toml"),
        tokens.map(|(name, rights)| stanza(name, rights)).concat(),
    )
    .unwrap();
    fs::write(registry.path("teams.toml"), roster("ours", &[1]) + &roster("theirs", &[2])).unwrap();
    let tls = ["PLIMSOLL_TLS_CERT=tls.crt", "PLIMSOLL_TLS_KEY=tls.key"];
    registry
        .restart_ledger_under(&[
            "env",
            tls[0],
            tls[1],
            "PLIMSOLL_POLICY=teams.toml",
            "PLIMSOLL_LOG=debug",
        ])
        .unwrap();
    let options = format!(
        "--tls-cert tls.crt --tls-key tls.key --policy tokens.toml --ca-file ca.pem --ledger https://{}",
        registry.ledger.address
    );
    registry.restart_validators_with(&options.split(' ').collect::<Vec<_>>());
    registry.validators[0].await_log("connected to the ledger");
    registry
}

fn user(registry: &Registry, token: &str) -> User {
    let user = User::of(registry, &key(1))
        .set("PLIMSOLL_REGISTRY", &format!("https://{}", registry.validators[0].address))
        .set("PLIMSOLL_CA_FILE", registry.path("ca.pem").to_str().unwrap())
        .set("PLIMSOLL_TOKEN", &secret(token));
    user.write("seal.json", seal("a").to_string());
    user
}

fn connect(registry: &Registry, service: &Process, token: Option<&str>) -> Connection {
    let roots = Roots { ca_file: Some(registry.path("ca.pem")) };
    let remote = Remote::new(&format!("https://{}", service.address), &roots).unwrap();
    remote.with_token(token.map(|it| Token::parse(it).unwrap()), false).unwrap().connect().unwrap()
}

/// Passes a message as bytes, so that one function can call any RPC.
#[derive(Clone, Copy)]
struct Raw;

impl Codec for Raw {
    type Encode = Vec<u8>;
    type Decode = Bytes;
    type Encoder = Self;
    type Decoder = Self;

    fn encoder(&mut self) -> Self {
        Self
    }

    fn decoder(&mut self) -> Self {
        Self
    }
}

impl Encoder for Raw {
    type Item = Vec<u8>;
    type Error = Status;

    fn encode(&mut self, item: Vec<u8>, to: &mut EncodeBuf<'_>) -> Result<(), Status> {
        to.put_slice(&item);
        Ok(())
    }
}

impl Decoder for Raw {
    type Item = Bytes;
    type Error = Status;

    fn decode(&mut self, from: &mut DecodeBuf<'_>) -> Result<Option<Bytes>, Status> {
        Ok(Some(from.copy_to_bytes(from.remaining())))
    }
}

/// The code of an RPC's first reply, or of the refusal in it.
async fn call(connection: Connection, service: &str, rpc: &str, message: Vec<u8>) -> Code {
    let (mut client, path) =
        (tonic::client::Grpc::new(connection), format!("/plimsoll.v1.{service}/{rpc}"));
    client.ready().await.unwrap();
    let replies = client.server_streaming(
        tonic::Request::new(message),
        PathAndQuery::try_from(path).unwrap(),
        Raw,
    );
    match async { replies.await?.into_inner().message().await }.await {
        Ok(Some(reply)) if rpc == "SubmitStream" => v1::SubmitStreamResponse::decode(reply)
            .unwrap()
            .refusal
            .map_or(Code::Ok, |it| it.code()),
        reply => reply.map_or_else(|status| status.code(), |_| Code::Ok),
    }
}

async fn fetch(connection: Connection, route: &str, body: Vec<u8>) -> http::response::Parts {
    let (method, path) = route.split_once(' ').unwrap();
    let body = tonic::body::Body::new(axum::body::Body::from(body));
    let request = http::Request::builder().method(method).uri(path).body(body).unwrap();
    connection.oneshot(request).await.unwrap().into_parts().0
}

fn rpcs_of(service: &str) -> BTreeSet<String> {
    let files = prost_types::FileDescriptorSet::decode(plimsoll_proto::DESCRIPTORS).unwrap().file;
    let service = files.into_iter().flat_map(|it| it.service).find(|it| it.name() == service);
    service.unwrap().method.iter().map(|it| it.name().to_owned()).collect()
}

/// What a route asks of its caller.
#[derive(Clone, Copy, PartialEq)]
enum Rule {
    Read,
    /// A read, which also asks whether the key may write to a seal of `ours`.
    ReadAsOurs,
    /// A write to a seal of `ours`.
    WriteAsOurs,
    /// A write whose documents carry their own authority.
    Write,
}

/// Each route with its rule, what to put for its `*`, and a sound request by `signer`.
fn routes(
    signer: &SigningKey,
    record: &plimsoll_evidence::Record,
    checkpoint: &str,
) -> Vec<(&'static str, Rule, String, Vec<u8>)> {
    let (subject, record_json) = (hash(&seal("a")).to_string(), record.to_json().unwrap());
    let submit = signed(&attestation(hash(&seal("a")), 1, "1"), signer);
    let envelope =
        format!("{{\"public_key\": \"{}\", {}", signer.public_key(), &submit.signed_json[1..]);
    let validate = v1::ValidateRequest {
        signed_json: submit.signed_json.clone(),
        public_key: submit.public_key.clone(),
    };
    let rpc = |name, rule, message: Vec<u8>| (name, rule, String::new(), message);
    vec![
        rpc("Submit", Rule::WriteAsOurs, submit.encode_to_vec()),
        rpc("SubmitStream", Rule::WriteAsOurs, submit.encode_to_vec()),
        rpc(
            "PublishRecord",
            Rule::Write,
            v1::PublishRecordRequest { record_json: record_json.clone() }.encode_to_vec(),
        ),
        rpc("Validate", Rule::ReadAsOurs, validate.encode_to_vec()),
        rpc(
            "ValidateRecord",
            Rule::Read,
            v1::ValidateRecordRequest { record_json, head: String::new() }.encode_to_vec(),
        ),
        rpc(
            "GetHistory",
            Rule::Read,
            v1::GetHistoryRequest { subject: subject.clone() }.encode_to_vec(),
        ),
        rpc("GetCheckpoint", Rule::Read, Vec::new()),
        rpc(
            "ReportCheckpoint",
            Rule::Read,
            v1::ReportCheckpointRequest { checkpoint: checkpoint.into() }.encode_to_vec(),
        ),
        rpc(
            "GetInclusionProof",
            Rule::Read,
            v1::GetInclusionProofRequest { index: 0, tree_size: 1 }.encode_to_vec(),
        ),
        rpc(
            "GetConsistencyProof",
            Rule::Read,
            v1::GetConsistencyProofRequest { old_size: 1, new_size: 2 }.encode_to_vec(),
        ),
        rpc("GetDocument", Rule::Read, v1::GetDocumentRequest { digest: subject }.encode_to_vec()),
        rpc(
            "GetRecord",
            Rule::Read,
            v1::GetRecordRequest { digest: record.digest().to_string() }.encode_to_vec(),
        ),
        rpc("GetCosignedCheckpoints", Rule::Read, Vec::new()),
        rpc(
            "FindSeals",
            Rule::Read,
            v1::FindSealsRequest { public_key: submit.public_key, name: "a".into() }
                .encode_to_vec(),
        ),
        rpc("List", Rule::Read, Vec::new()),
        rpc("Watch", Rule::Read, Vec::new()),
        rpc("POST /submit", Rule::WriteAsOurs, envelope.into()),
        rpc("POST /checkpoint", Rule::Read, checkpoint.into()),
        rpc("GET /checkpoint", Rule::Read, Vec::new()),
        rpc("GET /cosigned", Rule::Read, Vec::new()),
        ("GET /tile/*", Rule::Read, "0/000.p/2".into(), Vec::new()),
        ("GET /tile/*", Rule::Read, "entries/000.p/2".into(), Vec::new()),
        ("GET /tile/*", Rule::Read, "documents/000.p/2".into(), Vec::new()),
        ("GET /document/*", Rule::Read, hash(&seal("a")).hex(), Vec::new()),
        rpc("GET /", Rule::Read, Vec::new()),
        ("GET /seal/*", Rule::Read, hash(&seal("a")).hex(), Vec::new()),
        ("GET /seal/*/badge.svg", Rule::Read, hash(&seal("a")).hex(), Vec::new()),
        ("GET /seal/*/receipt.json", Rule::Read, hash(&seal("a")).hex(), Vec::new()),
        ("GET /record/*", Rule::Read, record.digest().hex(), Vec::new()),
        ("GET /record/*/receipt.json", Rule::Read, record.digest().hex(), Vec::new()),
    ]
}

#[tokio::test(flavor = "multi_thread")]
async fn every_route_has_a_rule_and_keeps_it() {
    let registry = secured();
    let author = with_plan(user(&registry, "ours"), &[]);
    for line in [
        "seal seal.json --out receipt.json",
        "record new plan.yaml --out r.json",
        "record publish r.json",
    ] {
        author.json(line, 0);
    }
    let (record, receipt) = (
        read(&author, "r.json"),
        author.read("receipt.json").parse::<serde_json::Value>().unwrap(),
    );
    let routes = |seed| routes(&key(seed), &record, receipt["checkpoint"].as_str().unwrap());

    // A route is served only if the validator has a rule for it, and each of those must be walked here.
    let stated: BTreeSet<_> = routes(1).iter().map(|it| it.0.to_owned()).collect();
    assert_eq!(stated, plimsoll_validator::RULES.iter().map(|it| it.0.to_owned()).collect());
    assert_eq!(rpcs_of("Registry"), stated.into_iter().filter(|it| !it.contains(' ')).collect());

    for (token, seed) in
        [(None, 1), (Some("wrong"), 1), (Some("reader"), 1), (Some("theirs"), 2), (Some("ours"), 1)]
    {
        let connection = connect(&registry, &registry.validators[0], token.map(secret).as_deref());
        for (route, rule, rest, request) in routes(seed) {
            let (code, status) = match (token, rule) {
                (None | Some("wrong"), _) => (Code::Unauthenticated, 401),
                (Some("reader"), Rule::Write | Rule::WriteAsOurs)
                | (Some("theirs"), Rule::ReadAsOurs | Rule::WriteAsOurs) => {
                    (Code::PermissionDenied, 403)
                }
                // This log asks no witnesses.
                _ if route.contains("osigned") => (Code::NotFound, 404),
                _ => (Code::Ok, 200),
            };
            if route.contains(' ') {
                let reply = fetch(connection.clone(), &route.replace('*', &rest), request).await;
                assert_eq!(reply.status, status, "{route} by {token:?}");
                let caching = reply.headers["cache-control"].to_str().unwrap();
                assert!(
                    caching == "no-store" || caching.starts_with("private"),
                    "{route}: {caching}"
                );
            } else {
                assert_eq!(
                    call(connection.clone(), "Registry", route, request).await,
                    code,
                    "{route} by {token:?}"
                );
            }
        }
        for stray in [
            "POST /",
            "PUT /submit",
            "GET /submit",
            "GET /metrics",
            "GET /checkpoint/",
            "POST /tile/0/000",
        ] {
            assert_eq!(fetch(connection.clone(), stray, Vec::new()).await.status, 404, "{stray}");
        }
        assert_eq!(call(connection, "Ledger", "Append", Vec::new()).await, Code::Unimplemented);

        // No client's token is any good at the ledger.
        let direct = connect(&registry, &registry.ledger, token.map(secret).as_deref());
        for rpc in rpcs_of("Ledger") {
            assert_eq!(
                call(direct.clone(), "Ledger", &rpc, Vec::new()).await,
                Code::Unauthenticated,
                "{rpc}"
            );
        }
    }
    assert_eq!(author.json("audit", 0)["attempts"], 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_browser_gives_its_token_as_a_password_which_can_only_read() {
    let registry = secured();
    let connection = connect(&registry, &registry.validators[0], None);
    let ask = async |route: &str, accept: &str, credentials: Option<String>| {
        let (method, path) = route.split_once(' ').unwrap();
        let mut request =
            http::Request::builder().method(method).uri(path).header("accept", accept);
        if let Some(pair) = credentials {
            request =
                request.header("authorization", format!("Basic {}", to_base64(pair.as_bytes())));
        }
        let reply = connection.clone().oneshot(request.body(tonic::body::Body::empty()).unwrap());
        let head = reply.await.unwrap().into_parts().0;
        let header = |name| head.headers.get(name).map_or("", |it| it.to_str().unwrap());
        let scheme = header("www-authenticate").split(' ').next().unwrap();
        format!(
            "{} {} {} {scheme}",
            head.status.as_u16(),
            header("content-type"),
            header("cache-control")
        )
    };
    let (page, named) =
        ("text/html; charset=utf-8 no-store", |name| Some(format!("anyone:{}", secret(name))));
    for (route, accept, credentials, reply) in [
        ("GET /", "text/html", None, format!("401 {page} Basic")),
        ("GET /", "*/*", None, "401 application/json no-store Bearer".into()),
        ("GET /", "text/html", named("wrong"), format!("401 {page} Basic")),
        ("GET /", "text/html", Some(secret("reader")), format!("401 {page} Basic")),
        ("GET /", "text/html", named("reader"), format!("200 {page} ")),
        ("GET /seal/0", "text/html", named("reader"), format!("404 {page} ")),
        // Another site's form could send these.
        ("POST /submit", "*/*", named("ours"), "401 application/json no-store Bearer".into()),
        (
            "GET /plimsoll.v1.Registry/Submit",
            "*/*",
            named("ours"),
            "404 application/json no-store ".into(),
        ),
        ("POST /checkpoint", "*/*", named("ours"), "401 application/json no-store Bearer".into()),
    ] {
        assert_eq!(ask(route, accept, credentials).await, reply, "{route}");
    }
    assert!(!registry.validators[0].log().contains(&secret("reader")));
}

#[test]
fn a_user_needs_the_authority_and_a_token_and_neither_log_has_a_secret() {
    let registry = secured();
    let ours = user(&registry, "ours");
    ours.write("ours.token", format!("\u{feff}{}\r\n", secret("ours")));
    ours.json("seal seal.json", 0);
    user(&registry, "ours")
        .set("PLIMSOLL_CA_FILE", "")
        .refused("list", "name its authority with --ca-file");
    user(&registry, "ours").set("PLIMSOLL_TOKEN", "").refused("list", "this needs a token");
    user(&registry, "wrong").refused("audit", "does not know the token");
    user(&registry, "reader").json("audit --mirror copy", 0);

    // An attempt that the token could not send is not dropped, and the evaluation sees no token.
    let ours = ours.set("PLIMSOLL_TOKEN", &secret("reader"));
    ours.write("results.jsonl", rows("0 0 0 0"));
    ours.refused("attest seal.json results.jsonl", "this token may only read");
    ours.write("next.jsonl", rows("1 1 1 1"));
    let run = "run seal.json --token-file ours.token --results out.jsonl -- env >env; cp next.jsonl out.jsonl";
    assert!(ours.run(run).stderr.contains("Also sent what was saved earlier"));
    let history = ours.json("history seal.json", 0);
    assert_eq!(each(&history["attempts"], "verdict"), "FAIL PASS");

    let mistaken = ours.run(&format!("list --token-file {}", secret("ours"))).stderr;
    let ledger_token = fs::read_to_string(registry.path("secrets/validator.token")).unwrap();
    let mut validator = std::process::Command::new(program("plimsoll-validator"));
    validator.env("PLIMSOLL_LEDGER_TOKEN", ledger_token.trim());
    let tls_key = fs::read_to_string(registry.path("tls.key")).unwrap();
    let confused =
        User::default().set("PLIMSOLL_TLS_KEY", &tls_key).set("PLIMSOLL_TLS_CERT", "tls.crt");
    let confused = [
        confused.run("serve").stderr,
        confused.set("PLIMSOLL_KEY_FILE", &tls_key).run("serve --help").stdout,
    ];
    let (misled, help) = (Ran::of(&mut validator).stderr, Ran::of(validator.arg("--help")).stdout);
    assert!(
        mistaken.contains("a file that does not exist")
            && misled.contains("a file that does not exist")
    );
    let seen = [
        registry.ledger.log(),
        registry.validators[0].log(),
        ours.read("env"),
        ours.run("--help").stdout,
        mistaken,
        confused.concat(),
        misled,
        help,
    ]
    .concat();
    assert!(seen.contains("caller=\"reader\""));
    for secret in ["0123456789abcdef", ledger_token.trim(), "PRIVATE KEY"] {
        assert!(!seen.contains(secret), "{secret}");
    }
}

#[test]
fn nothing_crosses_a_network_unprotected_unless_the_operator_says_so() {
    let (registry, user) =
        (Registry::start(0), User::default().set("PLIMSOLL_TOKEN", &secret("ours")));
    issue_certificate(&user.path(""));
    user.write("policy.toml", "# Nobody.");
    user.refused(
        "serve --listen 0.0.0.0:0",
        "needs TLS (--tls-cert, --tls-key) and a policy (--policy);",
    );
    user.refused(
        "serve --listen 0.0.0.0:0 --policy policy.toml",
        "needs TLS (--tls-cert, --tls-key);",
    );
    user.refused("serve --listen 0.0.0.0:0 --tls-cert tls.crt --tls-key tls.key", "needs a policy");
    user.refused("serve --tls-cert ca.pem --tls-key tls.key", "settings in ca.pem and tls.key");
    user.refused(
        &format!("witness --name w --log-key {} --listen 0.0.0.0:0", registry.log_key),
        "needs TLS",
    );
    registry.refused("serve --listen 0.0.0.0:0", "needs TLS");
    registry.refused("serve --metrics-listen 0.0.0.0:0", "needs TLS");
    // Each is refused before any name is looked up.
    for line in ["list", "audit"] {
        user.refused(
            &format!("{line} --registry registry.invalid:7470"),
            "the token would cross the network unencrypted",
        );
    }
    user.refused(
        "list --registry https://me:secret@registry.invalid",
        "may not hold a name or a password",
    );
}

#[test]
fn a_faulty_policy_is_refused_by_its_line_and_never_quoted() {
    let user = User::default();
    let sound = stanza("a", "read");
    for (policy, cause) in [
        (format!("{sound}token = \"{}\"\n", secret("a")), "line 5: unknown field `token`"),
        (
            format!("[[token]]\nname = \"a\"\nrights = \"read\"\nsha256 = \"{}\"", secret("a")),
            "number 1: `sha256` must be",
        ),
        (format!("token = \"{}\"", secret("a")), "line 1: invalid type: string …"),
        (sound.repeat(2), "number 2: an earlier one has this `sha256`"),
        (sound.replace("read", "admin"), "expected `read` or `write`"),
        (format!("{sound}rate = 0"), "from 0.001 to a million"),
        (format!("{sound}burst = 5"), "`burst` needs a `rate`"),
        (roster("ours", &[1]), "unknown field `team`"),
    ] {
        user.write("policy.toml", policy);
        user.refused("serve --policy policy.toml", cause);
        assert!(!user.run("serve --policy policy.toml").stderr.contains(&secret("a")));
    }
}

/// Replaces a file, and waits until a service has said `outcome` once more.
pub(crate) fn change(service: &Process, path: &std::path::Path, text: &str, outcome: &str) {
    let before = service.log().matches(outcome).count();
    fs::write(path, text).unwrap();
    service.await_count(outcome, before + 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_new_policy_takes_hold_at_once_also_on_open_streams_and_a_faulty_one_never() {
    let registry = secured();
    let (validator, policy, ours) =
        (&registry.validators[0], registry.path("tokens.toml"), user(&registry, "ours"));
    let mut client = RegistryClient::new(connect(&registry, validator, Some(&secret("ours"))));
    let mut watch = client
        .watch(v1::WatchRequest { start_index: 3, subject: String::new() })
        .await
        .unwrap()
        .into_inner();
    let requests = stream::pending::<v1::SubmitStreamRequest>();
    let mut replies = client.submit_stream(requests).await.unwrap().into_inner();

    change(validator, &policy, "[[token]", "the last settings stand");
    ours.json("list", 0);
    let made = ours.run("token --name new --rights write --out new.token");
    ours.refused("token --name new --rights write --out new.token", "exists");
    change(
        validator,
        &policy,
        &format!("\u{feff}[anonymous]\nrights = \"read\"\n{}", made.stdout).replace('\n', "\r\n"),
        "reloaded",
    );
    ours.json("seal seal.json --token-file new.token", 0);
    ours.refused("list", "does not know the token");
    assert_eq!(replies.message().await.unwrap_err().code(), Code::Unauthenticated);
    assert_eq!(watch.message().await.unwrap_err().code(), Code::Unauthenticated);

    let anyone = ours.set("PLIMSOLL_TOKEN", "");
    assert_eq!(each(&anyone.json("list", 0)["items"], "name"), "a");
    anyone.refused("seal seal.json", "this needs a token");
    let tile = fetch(connect(&registry, validator, None), "GET /tile/0/000.p/1", Vec::new()).await;
    assert!(tile.headers["cache-control"].to_str().unwrap().starts_with("public"));
}

#[tokio::test(flavor = "multi_thread")]
async fn one_rate_limit_counts_calls_of_either_kind_and_each_message_of_a_stream() {
    let registry = secured();
    let validator = &registry.validators[0];
    let limited = |name, limit| stanza(name, "write") + limit;
    let policy =
        limited("ours", "rate = 0.001\nburst = 6\n") + &limited("theirs", "rate = 20\nburst = 2\n");
    change(validator, &registry.path("tokens.toml"), &policy, "reloaded");
    let connection = connect(&registry, validator, Some(&secret("ours")));
    let mut client = RegistryClient::new(connection.clone());
    client.get_checkpoint(v1::GetCheckpointRequest {}).await.unwrap();
    assert_eq!(fetch(connection.clone(), "GET /checkpoint", Vec::new()).await.status, 200);
    let seals =
        stream::iter(0..10).map(|number| signed(&seal(&number.to_string()), &key(1)).into());
    let mut replies = client.submit_stream(seals).await.unwrap().into_inner();
    for _ in 0..3 {
        assert_eq!(replies.message().await.unwrap().unwrap().refusal, None);
    }
    let refusal =
        Refusal::from(client.get_checkpoint(v1::GetCheckpointRequest {}).await.unwrap_err());
    assert_eq!((refusal.code(), &*refusal.reason), (Code::ResourceExhausted, "rate_limit"));
    assert_eq!(fetch(connection, "GET /checkpoint", Vec::new()).await.status, 429);

    // Another token has its own, and a command takes its pace from it.
    assert_eq!(user(&registry, "theirs").json("audit", 0)["seals"], 3);
}

#[test]
fn certificates_are_replaced_with_no_restart() {
    let registry = secured();
    let ours = user(&registry, "ours");
    ours.json("seal seal.json", 0);
    fs::copy(registry.path("ca.pem"), ours.path("old.pem")).unwrap();
    let services = [&registry.ledger, &registry.validators[0]];
    issue_certificate(&ours.path(""));
    change(
        services[0],
        &registry.path("tls.crt"),
        &ours.read("tls.crt"),
        "the last settings stand",
    );
    ours.json("list", 0);
    for name in ["tls.key", "ca.pem"] {
        fs::copy(ours.path(name), registry.path(name)).unwrap();
    }
    for service in services {
        service.await_log("reloaded");
    }
    ours.json("list", 0);
    ours.refused("list --ca-file old.pem", "UnknownIssuer");
}

#[test]
fn a_witness_is_reached_over_tls() {
    let mut registry = Registry::start(1);
    let mut witness = Witness::start("w", &registry.log_key);
    issue_certificate(&witness.user.path(""));
    let authority = witness.user.path("ca.pem").display().to_string();
    witness.user =
        witness.user.set("PLIMSOLL_TLS_CERT", "tls.crt").set("PLIMSOLL_TLS_KEY", "tls.key");
    witness.restart().unwrap();
    assert!(witness.policy().contains(" https://"));
    fs::write(registry.path("witnesses"), witness.policy()).unwrap();
    registry.restart_ledger_under(&["env", &format!("PLIMSOLL_CA_FILE={authority}")]).unwrap();
    let reader = User::of(&registry, &key(1)).set("PLIMSOLL_LOG_KEY", "");
    reader.write("policy", witness.policy());
    assert_eq!(
        reader.json(&format!("audit --trust policy --ca-file {authority}"), 0)["notes"],
        serde_json::json!([])
    );
    assert!(reader.json("audit --trust policy", 0)["notes"].to_string().contains("did not say"));
}
