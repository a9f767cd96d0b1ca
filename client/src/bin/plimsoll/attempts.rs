//! `seal`, `attest`, `run` and `history`.

use std::{ffi::OsStr, path::Path, process::Command};

use plimsoll::{
    Digest, Document, Error, History, Judgement, Result, Session, SigningKey, Unsent, prereg,
    results::{Results, Snapshot},
};

use crate::{
    args::{Out, Run},
    context::{Context, KEY_VARIABLE, Purpose, TOKEN_VARIABLE},
    named::Named,
    output::{Output, note},
    show,
};

pub(crate) async fn seal(context: &Context, prereg: &Path, out: &Out) -> Result<Output> {
    let (document, key) = to_be_sealed(context, prereg, out)?;
    let seal = async |session: &Session| {
        let mut sealed = session.seal(&document, &key).await?;
        complete(session, &mut sealed.history).await.map(|()| sealed)
    };
    let sealed = context.with_session(Purpose::Seal, seal).await?;
    Ok(show::sealed(context, &sealed, &out.write(&sealed.history)?))
}

pub(crate) async fn attest(
    context: &Context,
    seal: &OsStr,
    results: &Path,
    dry_run: bool,
    out: &Out,
) -> Result<Output> {
    let seal = Named::from(seal, seal_in)?;
    context
        .with_session(Purpose::Consult, async |session| {
            let history = session.history(seal.at(session).await?).await?;
            let claim = history.claim()?;
            let statement = Results::read_for(results, &claim.seal)?.statement(claim)?;
            if dry_run {
                return Ok(show::dry_run(
                    &statement,
                    &Judgement::of(&claim.seal, &statement.attestation),
                ));
            }
            out.prepare()?;
            let mut logged = session.attest(&statement, &context.key(false)?).await?;
            tell_of_resent(logged.resent);
            complete(session, &mut logged.history).await?;
            Ok(show::attested(context, &logged, &statement, &out.write(&logged.history)?))
        })
        .await
}

pub(crate) async fn run(context: &Context, run: &Run) -> Result<Output> {
    let (program, arguments) = run.command.split_first().expect("clap demands a command");
    // A start stays in the history for good, so a mistyped command must not cause one.
    which::which(program)
        .map_err(|_| Error::Usage(format!("cannot find the command {}", program.display())))?;
    if run.out.path.as_ref() == Some(&run.results) {
        return Err(Error::Usage(
            "--out is where the receipt goes, so it cannot be the results".into(),
        ));
    }
    let (document, key) = to_be_sealed(context, &run.prereg, &run.out)?;
    let (sealed, origin) = context
        .with_session(Purpose::Seal, async |session| {
            let sealed = session.seal(&document, &key).await?;
            tell_of_resent(session.send_waiting().await?);
            session.start(document.digest(), &key).await?;
            Ok((sealed, session.origin().to_owned()))
        })
        .await?;
    let claim = sealed.claim();
    note(&format!(
        "{} {}. Logged a start; running {}.",
        if sealed.duplicate { "Using the seal" } else { "Sealed" },
        claim.hash,
        program.display()
    ));

    let evaluate = || {
        let before = Snapshot::take(&run.results);
        let mut command = Command::new(program);
        command.args(arguments);
        for secret in [KEY_VARIABLE, TOKEN_VARIABLE] {
            command.env_remove(secret).env_remove(format!("{secret}_FILE"));
        }
        if context.json {
            command.stdout(std::io::stderr());
        }
        let status = command
            .status()
            .map_err(|error| Error::Usage(format!("cannot run {}: {error}", program.display())))?;
        if !status.success() {
            // Some harnesses report a failed test this way, so only the results count.
            note(&format!("The command ended with {status}."));
        }
        let statement = Results::read_for(
            &before.run_written_to(&run.results, !status.success())?,
            &claim.seal,
        )?
        .statement(claim)?;
        Ok((Unsent::save(context.home()?, &origin, &statement, &key, true)?, statement))
    };
    let (unsent, statement) = evaluate().map_err(|error: Error| {
        error.advising(format!("No attempt was logged, so this run is disclosed as abandoned. If it has results after all: plimsoll attest {} RESULTS", claim.hash))
    })?;
    let advice = unsent.advice();
    let send = async |session: &Session| {
        let mut logged = session.send(unsent).await?;
        tell_of_resent(logged.resent);
        complete(session, &mut logged.history).await.map(|()| logged)
    };
    let logged =
        context.with_session(Purpose::FinishRun, async |session| Ok(send(session).await)).await;
    let logged = logged.map_err(|error| error.advising(advice))??;
    Ok(show::attested(context, &logged, &statement, &run.out.write(&logged.history)?))
}

pub(crate) async fn history(context: &Context, seal: &OsStr, out: &Out) -> Result<Output> {
    let seal = Named::from(seal, seal_in)?;
    out.prepare()?;
    let history =
        context.with_session(Purpose::Consult, async |session| seal.history(session).await).await?;
    Ok(show::report(context, &history.report, &out.write(&history)?))
}

/// Completes the history of something that has just been logged.
pub(crate) async fn complete(session: &Session, history: &mut History) -> Result<()> {
    let advice = format!(
        "What was sent is logged. For its receipt: plimsoll history {}",
        history.contents().subject
    );
    session.complete(history).await.map_err(|error| error.advising(advice))
}

/// Everything that can be found wrong before the log is touched.
fn to_be_sealed(context: &Context, prereg: &Path, out: &Out) -> Result<(Document, SigningKey)> {
    let envelope = prereg::load(prereg)?;
    out.prepare()?;
    let key = context.key(true)?;
    if envelope
        .signature
        .is_some_and(|given| given != key.sign(envelope.document.canonical().as_bytes()))
    {
        return Err(Error::Usage(format!(
            "{} is signed by another key; sealing it would make it this key's",
            prereg.display()
        )));
    }
    Ok((envelope.document, key))
}

fn seal_in(prereg: &Path) -> Result<Digest> {
    Ok(prereg::load(prereg)?.document.subject())
}

fn tell_of_resent(count: usize) {
    if count > 0 {
        note(&format!(
            "Also sent what was saved earlier and not answered: {count} of this home's attempts."
        ));
    }
}
