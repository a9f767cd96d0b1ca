//! Evidence records. A record is checked whole each time, so the validator needs to remember none,
//! and the ledger has only to see that it extends what is logged.

use std::sync::Arc;

use plimsoll_canon::Digest;
use plimsoll_evidence::{Layer, Record, Report};
use plimsoll_proto::v1::{self, DocumentKind, Refusal};
use plimsoll_receipt::Basis;
use plimsoll_service::monitor;
use plimsoll_shape::Violation;
use tonic::Code;

use crate::{
    check::{bytes, nonconforming, on_the_wire, refusal, summed_up},
    faults::incomplete,
    link::WhenFull,
    submit::Validator,
};

impl Validator {
    pub(crate) async fn validate_record(
        self: &Arc<Self>,
        text: String,
        head: Option<Digest>,
    ) -> Result<v1::ValidateRecordResponse, Refusal> {
        let report = self.off_thread(move || Report::of(text.as_bytes())).await?;
        let mut report = self.against_log(report).await?;
        if let Some(head) = head {
            report.check_head(head);
        }
        let layers = report.layers().map(|(layer, finding, message)| v1::LayerResult {
            layer: layer.to_string(),
            result: finding.to_string(),
            message: message.to_owned(),
        });
        let warnings = report
            .warnings
            .iter()
            .map(|it| v1::Warning { kind: it.kind.to_string(), message: it.message.clone() });
        Ok(v1::ValidateRecordResponse {
            layers: layers.collect(),
            warnings: warnings.collect(),
            record_digest: report.record().map(|it| it.digest().to_string()).unwrap_or_default(),
            state: report.record().map(|it| it.state().to_string()).unwrap_or_default(),
            violations: on_the_wire(report.violations),
        })
    }

    pub(crate) async fn publish_record(
        self: &Arc<Self>,
        text: String,
    ) -> Result<v1::PublishRecordResponse, Refusal> {
        let mut report = self.off_thread(move || Report::of(text.as_bytes())).await?;
        report.violations.clone().into_result().map_err(nonconforming)?;
        if report.record().is_some_and(|it| it.registration().procedure.seal_hash.is_some()) {
            report = self.against_log(report).await?;
            // A copy that the log has outgrown is a replay.
            report.violations.0.retain(|it| it.rule != "CHECKPOINT");
        }
        let record = report.into_record().map_err(|it| {
            refusal(Code::FailedPrecondition, "the record does not agree with the log", it)
        })?;
        let (decision, checkpoint) =
            self.link.send(submission(&record).into(), WhenFull::Refuse).await?.answer().await?;
        monitor::count_submissions(decision.duplicate, 1);
        let entry = decision.entry.ok_or_else(incomplete)?;
        Ok(v1::PublishRecordResponse {
            record_digest: record.digest().to_string(),
            index: entry.index,
            appended: decision.appended,
            events: decision.events,
            leaf: entry.leaf,
            proof: entry.proof,
            checkpoint: (*checkpoint).to_owned(),
        })
    }

    /// The text of the record that has this event.
    pub(crate) async fn record(self: &Arc<Self>, event: Digest) -> Result<String, Refusal> {
        let logged = self.contents(event).await?.and_then(|contents| contents.record);
        let logged = logged
            .ok_or_else(|| Refusal::new(Code::NotFound, "no record in the log has this event"))?;
        self.off_thread(move || logged.record.to_json()).await?.map_err(|_| incomplete())
    }

    /// Holds a record against its logged copy and its seal. Whatever could change before an append,
    /// the ledger compares again.
    async fn against_log(self: &Arc<Self>, mut report: Report) -> Result<Report, Refusal> {
        let Some(record) = report.record() else { return Ok(report) };
        let seal = record.registration().procedure.seal_hash;
        let contents = match (self.contents(record.digest()).await?, seal) {
            (None, Some(seal)) => self.contents(seal).await?.filter(|it| it.record.is_none()),
            (found, _) => found,
        };
        match contents {
            Some(contents) => {
                self.off_thread(move || {
                    contents.assess(&mut report, Basis { vouched: true, live: true });
                    report
                })
                .await
            }
            None if seal.is_none() => Ok(report),
            None => {
                report.demand(
                    Layer::Binding,
                    Err(Violation::new(
                        "/registered_procedure/seal_hash",
                        "BINDING",
                        "names no seal in this log",
                    )
                    .into()),
                );
                Ok(report)
            }
        }
    }
}

fn submission(record: &Record) -> v1::Submission {
    let events = record.coverage().map(|(event, covers)| v1::RecordEvent {
        core: event.core.clone().into(),
        public_key: record.signer(event).public_key.0.0.to_vec().into(),
        signature: event.signature.0.to_vec().into(),
        covers,
    });
    let submission = v1::Submission {
        kind: DocumentKind::Record.into(),
        seal_hash: bytes(record.registration().procedure.seal_hash),
        events: events.collect(),
        ..v1::Submission::default()
    };
    summed_up(record.into(), submission)
}
