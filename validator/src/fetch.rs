//! Reads logged documents from the ledger. Whatever is asked for during one call goes into the next.

use bytes::Bytes;
use plimsoll_canon::Digest;
use plimsoll_proto::{
    MAX_READ_DOCUMENTS,
    v1::{self, Refusal},
};
use tokio::sync::{mpsc, oneshot};
use tonic::Code;

use crate::{
    LedgerClient,
    faults::{from_ledger, incomplete},
    link,
};

type Wanted = (Digest, oneshot::Sender<Result<Bytes, Refusal>>);

pub(crate) struct Fetcher(mpsc::Sender<Wanted>);

impl Fetcher {
    pub(crate) fn start(ledger: LedgerClient) -> Self {
        let (sender, queue) = mpsc::channel(MAX_READ_DOCUMENTS);
        tokio::spawn(fetch(ledger, queue));
        Self(sender)
    }

    /// A document's canonical bytes, if it is logged.
    pub(crate) async fn get(&self, digest: Digest) -> Result<Option<Bytes>, Refusal> {
        let (reply, answer) = oneshot::channel();
        self.0.send((digest, reply)).await.ok();
        let bytes = answer.await.map_err(|_| link::unavailable())??;
        if !bytes.is_empty() && Digest::of(&[&bytes]) != digest {
            return Err(Refusal::new(Code::Internal, "the ledger served a wrong document"));
        }
        Ok(Some(bytes).filter(|it| !it.is_empty()))
    }
}

async fn fetch(mut ledger: LedgerClient, mut queue: mpsc::Receiver<Wanted>) {
    let mut wanted = Vec::new();
    while !wanted.is_empty() || queue.recv_many(&mut wanted, MAX_READ_DOCUMENTS).await > 0 {
        let digests = wanted.iter().map(|(digest, _)| digest.0.to_vec().into()).collect();
        let read = ledger.read_documents(v1::ReadDocumentsRequest { digests }).await;
        let answers = match read.map(|it| it.into_inner().documents) {
            Ok(read) if (1..=wanted.len()).contains(&read.len()) => {
                read.into_iter().map(|it| it.refusal.map_or(Ok(it.canonical), Err)).collect()
            }
            Ok(_) => vec![Err(incomplete()); wanted.len()],
            Err(status) => vec![Err(from_ledger(status).into()); wanted.len()],
        };
        for ((_, reply), answer) in wanted.drain(..answers.len()).zip(answers) {
            reply.send(answer).ok();
        }
    }
}
