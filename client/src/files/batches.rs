//! Reads on one thread and works on every core, in bounded memory and in the order of the file.

use std::{
    sync::mpsc::{Receiver, Sender, channel},
    thread::{self, Scope},
};

use anyhow::Result;

/// A batch is handed on once its rows reach either limit.
const BATCH_BYTES: usize = 512 << 10;
const BATCH_ROWS: usize = 4096;
/// One reader keeps no more than this busy.
const MAX_WORKERS: usize = 6;
/// The batches that each worker may have.
const AHEAD: usize = 3;

/// Passes each batch that `read` fills through `work`, and what comes out to `take`. Of several
/// errors, the one of the earliest row is returned.
pub(crate) fn in_batches<B: Default + Send, T: Send>(
    read: impl FnOnce(&mut Batches<'_, B>) -> Result<()>,
    work: impl Fn(B) -> Result<T> + Sync,
    mut take: impl FnMut(T) -> Result<()>,
) -> Result<()> {
    thread::scope(|scope| {
        let width = rayon::current_num_threads().min(MAX_WORKERS);
        let (mut workers, mut given, mut taken) = (Vec::new(), 0, 0);
        let mut send = |batch| {
            if workers.len() < width {
                workers.push(Worker::start(scope, &work)?);
            }
            let worker = &workers[given % width];
            worker.inbox.send(batch).ok();
            given += 1;
            if given - taken > width * AHEAD {
                taken += 1;
                worker.next().and_then(&mut take)?;
            }
            Ok(())
        };
        let mut batches =
            Batches { batch: B::default(), bytes: 0, rows: 0, failed: false, send: &mut send };
        let read = read(&mut batches);
        let Batches { batch, failed: false, .. } = batches else { return read };
        let last = work(batch);
        (taken..given).try_for_each(|number| workers[number % width].next().and_then(&mut take))?;
        last.and_then(take).and(read)
    })
}

/// Where a reader puts its rows.
pub(crate) struct Batches<'a, B> {
    batch: B,
    bytes: usize,
    rows: usize,
    /// The reader was stopped by the error of an earlier batch.
    failed: bool,
    send: &'a mut dyn FnMut(B) -> Result<()>,
}

impl<B: Default> Batches<'_, B> {
    /// Lets `add` put a row of about so many `bytes` in the current batch.
    pub(crate) fn push(&mut self, bytes: usize, add: impl FnOnce(&mut B)) -> Result<()> {
        add(&mut self.batch);
        (self.bytes, self.rows) = (self.bytes + bytes, self.rows + 1);
        if self.bytes < BATCH_BYTES && self.rows < BATCH_ROWS {
            return Ok(());
        }
        (self.bytes, self.rows) = (0, 0);
        (self.send)(std::mem::take(&mut self.batch)).inspect_err(|_| self.failed = true)
    }
}

struct Worker<B, T> {
    inbox: Sender<B>,
    outbox: Receiver<Result<T>>,
}

impl<B: Send, T: Send> Worker<B, T> {
    /// Not on rayon's threads, of which the reader may be holding the only one.
    fn start<'s>(
        scope: &'s Scope<'s, '_>,
        work: &'s (impl Fn(B) -> Result<T> + Sync),
    ) -> Result<Self>
    where
        B: 's,
        T: 's,
    {
        let ((inbox, batches), (done, outbox)) = (channel(), channel());
        let serve = move || batches.into_iter().try_for_each(|it| done.send(work(it)).ok());
        thread::Builder::new().spawn_scoped(scope, serve)?;
        Ok(Self { inbox, outbox })
    }

    fn next(&self) -> Result<T> {
        self.outbox.recv().expect("a worker does not panic")
    }
}

#[cfg(test)]
mod tests {
    use anyhow::ensure;

    use super::*;

    #[test]
    fn rows_keep_their_order_and_the_earliest_error_counts() {
        let mut random = fastrand::Rng::with_seed(11);
        for _ in 0..300 {
            let (rows, bytes) = (random.u32(..200), BATCH_BYTES / random.usize(1..9));
            let ([unread, unsound, also_unsound], mut found) =
                ([(); 3].map(|()| random.u32(..400)), Vec::new());
            let outcome = in_batches(
                |batches: &mut Batches<'_, Vec<u32>>| {
                    (0..rows).try_for_each(|row| {
                        ensure!(row != unread, "{row}");
                        batches.push(bytes, |batch| batch.push(row))
                    })
                },
                |batch| match batch.iter().find(|row| [unsound, also_unsound].contains(row)) {
                    Some(row) => anyhow::bail!("{row}"),
                    None => Ok(batch),
                },
                |batch| {
                    found.extend(batch);
                    Ok(())
                },
            );
            match unread.min(unsound).min(also_unsound) {
                first if first < rows => {
                    assert_eq!(outcome.unwrap_err().to_string(), first.to_string());
                }
                _ => assert!(outcome.is_ok() && found.into_iter().eq(0..rows)),
            }
        }
    }
}
