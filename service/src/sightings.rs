//! What witnesses have last seen of a log. Only asking them gets round a log that shows an old
//! checkpoint with its old cosignatures, or that does not know itself that it is old.

use std::time::Duration;

use plimsoll_tlog::{Checkpoint, LogKey, Note, Witness};

use crate::{Http, Remote, Roots};

const TIMEOUT: Duration = Duration::from_secs(3);

/// One witness's answer.
pub struct Sighting {
    /// Its name.
    pub witness: String,
    /// `None` if it gave none that both it and the log have signed.
    pub checkpoint: Option<String>,
}

/// Asks, all at once, each witness that has a URL. Blocks for up to three seconds.
pub fn ask_witnesses(
    witnesses: &[Witness],
    origin: &str,
    log_keys: &[LogKey],
    roots: &Roots,
) -> Vec<Sighting> {
    let path = format!("{}/checkpoint", Checkpoint::origin_hash(origin));
    let ask = |Witness { key, url }: &Witness| {
        let reply = Http::new(&Remote::new(url.as_ref()?, roots).ok()?, TIMEOUT)
            .ok()?
            .get(&path, Checkpoint::MAX_BYTES);
        let note = String::from_utf8(reply.ok()?.body).ok()?;
        Note::parse(&note).ok()?.cosignature(key).ok()??;
        (Checkpoint::verify(&note, log_keys).ok()?.origin == origin).then_some(note)
    };
    std::thread::scope(|scope| {
        let reachable = witnesses.iter().filter(|it| it.url.is_some());
        let asking: Vec<_> = reachable.map(|it| (it, scope.spawn(|| ask(it)))).collect();
        let sightings = asking.into_iter().map(|(it, answer)| Sighting {
            witness: it.key.name().to_owned(),
            checkpoint: answer.join().ok().flatten(),
        });
        sightings.collect()
    })
}
