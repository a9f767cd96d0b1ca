//! The `plimsoll` crate, as its documentation uses it.

use std::time::Duration;

use plimsoll::{
    Home, Outcome, Policy, Remote, Roots, Session, Trust, Verdict, prereg, results::Results,
};
use plimsoll_tests::{
    Registry, User,
    documents::{key, seal},
};

#[tokio::test(flavor = "multi_thread")]
async fn a_program_seals_attests_and_verifies() -> plimsoll::Result<()> {
    let registry = Registry::start(1);
    let user = User::of(&registry, &key(1));
    user.write("seal.json", seal("a").to_string());
    user.write("results.jsonl", crate::rows("1 1 1 0"));
    let trust = Trust::from(Policy::of_logs(vec![registry.log_key.clone()]));
    let remote = Remote::new(&registry.validators[0].url(), &Roots::default()).unwrap();
    let session = Session::connect(
        &remote,
        &Home::at(user.path("home")),
        trust.clone(),
        Duration::from_secs(5),
    )
    .await?;

    let document = prereg::load(&user.path("seal.json"))?.document;
    let sealed = session.seal(&document, &key(1)).await?;
    session.start(document.digest(), &key(1)).await?;
    let claim = sealed.claim();
    let statement =
        Results::read_for(&user.path("results.jsonl"), &claim.seal)?.statement(claim)?;
    let mut attested = session.attest(&statement, &key(1)).await?;
    session.complete(&mut attested.history).await?;

    let attempt = attested.attempt().unwrap();
    assert_eq!((attempt.number, attempt.judgement.verdict), (1, Verdict::Pass));
    assert_eq!(trust.verify(attested.history.receipt.as_bytes()).outcome(), Outcome::Verified);
    user.write("receipt.json", &attested.history.receipt);
    user.json("verify receipt.json --require-pass", 0);
    Ok(())
}
