//! Health, reflection, shutdown, and the token between the services.

use std::time::Duration;

use futures_util::{StreamExt, stream};
use plimsoll_proto::v1::{GetCheckpointRequest, ledger_client::LedgerClient};
use plimsoll_tests::{
    Process, Registry,
    documents::{key, seal, signed},
};
use tonic::Code;
use tonic_health::pb::{
    HealthCheckRequest, health_check_response::ServingStatus, health_client::HealthClient,
};
use tonic_reflection::pb::v1::{
    ServerReflectionRequest, server_reflection_client::ServerReflectionClient,
    server_reflection_request::MessageRequest,
};

use crate::submit;

const REGISTRY: &str = "plimsoll.v1.Registry";

/// Waits until `service` reports `expected`.
async fn health(process: &Process, service: &str, expected: ServingStatus) {
    let watch = HealthClient::new(process.channel())
        .watch(HealthCheckRequest { service: service.into() })
        .await;
    let reached =
        watch.unwrap().into_inner().any(async |update| update.unwrap().status() == expected);
    assert!(tokio::time::timeout(Duration::from_mins(1), reached).await.unwrap());
}

#[tokio::test]
async fn a_validator_outlives_its_ledger_and_says_when_it_can_serve() {
    let mut registry = Registry::start(1);
    health(&registry.ledger, "plimsoll.v1.Ledger", ServingStatus::Serving).await;
    health(&registry.validators[0], REGISTRY, ServingStatus::Serving).await;
    assert!(registry.ledger.terminate().success());
    assert!(!registry.ledger.log().contains("grace period"));
    health(&registry.validators[0], REGISTRY, ServingStatus::NotServing).await;
    health(&registry.validators[0], "", ServingStatus::Serving).await;
    assert_eq!(
        submit(&registry.client(0), &seal("a")).await.unwrap_err().code(),
        Code::Unavailable
    );
    registry.restart_ledger().unwrap();
    health(&registry.validators[0], REGISTRY, ServingStatus::Serving).await;
    assert!(!submit(&registry.client(0), &seal("a")).await.unwrap().duplicate);
}

#[tokio::test]
async fn each_service_describes_itself_and_not_the_other() {
    let registry = Registry::start(1);
    for (process, own, other) in [
        (&registry.validators[0], REGISTRY, "v1.Ledger"),
        (&registry.ledger, "plimsoll.v1.Ledger", "v1.Registry"),
    ] {
        let questions = [
            MessageRequest::ListServices(String::new()),
            MessageRequest::FileContainingSymbol(own.into()),
        ];
        let questions = questions
            .map(|it| ServerReflectionRequest { host: String::new(), message_request: Some(it) });
        let answers = ServerReflectionClient::new(process.channel())
            .server_reflection_info(stream::iter(questions))
            .await;
        let answers: Vec<_> = answers
            .unwrap()
            .into_inner()
            .map(|answer| format!("{:?}", answer.unwrap().message_response))
            .collect()
            .await;
        assert!(
            answers[0].contains(own)
                && answers[0].contains("grpc.health.v1.Health")
                && !answers[0].contains(other),
            "{}",
            answers[0]
        );
        assert!(answers[1].contains("FileDescriptorResponse"));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_validator_answers_all_that_it_logged_before_it_shuts_down() {
    let mut registry = Registry::start(2);
    let requests =
        stream::iter(0..20_000).map(|number| signed(&seal(&number.to_string()), &key(1)).into());
    let mut replies = registry.client(0).submit_stream(requests).await.unwrap().into_inner();
    replies.message().await.unwrap().unwrap();
    let reading = tokio::spawn(
        replies.map(|reply| reply.map(|it| it.refusal).map_err(|it| it.code())).collect::<Vec<_>>(),
    );
    assert!(tokio::task::block_in_place(|| registry.validators[0].terminate()).success());

    let mut replies = reading.await.unwrap();
    assert_eq!(replies.pop(), Some(Err(Code::Unavailable)));
    assert!(replies.iter().all(|reply| *reply == Ok(None)));
    for (number, logged) in [(replies.len(), true), (replies.len() + 1, false)] {
        assert_eq!(
            submit(&registry.client(1), &seal(&number.to_string())).await.unwrap().duplicate,
            logged
        );
    }
}

#[tokio::test]
async fn the_ledger_answers_only_to_its_token() {
    let mut registry = Registry::start(0);
    let direct =
        LedgerClient::new(registry.ledger.channel()).get_checkpoint(GetCheckpointRequest {}).await;
    assert_eq!(direct.unwrap_err().code(), Code::Unauthenticated);
    std::fs::write(registry.path("wrong.token"), "0".repeat(64)).unwrap();
    registry.add_validator("wrong.token");
    assert_eq!(
        submit(&registry.client(0), &seal("a")).await.unwrap_err().code(),
        Code::Unavailable
    );
    assert!(registry.validators[0].log().contains("token is missing or wrong"));
}
