//! What goes with the journal, between a data directory and the database: halts and cosignatures.

use std::io;

use anyhow::Context;
use plimsoll_tlog::{Checkpoint, TreeHead};

use super::{Tables, Term, tables::PAGE_COSIGNATURES};
use crate::{
    Data,
    column::Column,
    directory::read,
    error::{Error, Result},
    guard,
    store::Store,
};

/// The checkpoints that halt every ledger: the name, the tree and the text of each.
pub(crate) fn halts(tables: &Tables) -> anyhow::Result<Vec<(String, TreeHead, String)>> {
    let parse = |(name, note): (String, String)| {
        let head =
            Checkpoint::unverified(&note).context("the table plimsoll_halts is damaged")?.head;
        Ok((name, head, note))
    };
    tables.halts()?.into_iter().map(parse).collect()
}

/// Halts every ledger. A leader that does this knows of it, and goes on serving reads.
///
/// A failure ends the term. The halt is in the folder by then, from which a follower shares it.
pub(crate) fn halt(term: &Term, head: &TreeHead, note: &str) {
    term.set_knows_halt(true);
    term.heed(term.tables.add_halt(&guard::name(head), note)).ok();
}

/// The halts of a folder and of the database, once each has the other's.
pub(crate) struct Shared {
    pub unmet: Vec<TreeHead>,
    /// The names of those in the database that the log has caught up with.
    met: Vec<String>,
}

impl Shared {
    /// For a leader that has just what the database has: lifts those that are met.
    pub(crate) fn lift(&self, term: &Term) -> Result<()> {
        self.met.iter().try_for_each(|name| term.tables.lift_halt(name))?;
        term.set_knows_halt(!self.unmet.is_empty());
        Ok(())
    }
}

/// Gives the folder and the database each other's halts, of those that `store` cannot reproduce. `ahead`
/// is its own checkpoint, if the database cannot reproduce that.
pub(crate) fn share_halts(
    tables: &Tables,
    data: &Data,
    store: &Store,
    ahead: Option<&str>,
) -> anyhow::Result<Shared> {
    let (shared, kept) = (halts(tables)?, guard::lift(data, store)?);
    let (mut unmet, mut met) = (Vec::new(), Vec::new());
    for (name, head, note) in &shared {
        if guard::is_met(store, head)? {
            met.push(name.clone());
        } else if kept.iter().all(|(_, it)| it != head) {
            guard::keep(&data.halted(), head, note).map_err(Error::Disk)?;
            unmet.push(*head);
        }
    }
    let notes = kept.iter().map(|(file, head)| anyhow::Ok((*head, read(file)?)));
    for own in notes.chain(ahead.map(|note| Ok((store.signed().head, note.to_owned())))) {
        let (head, note) = own?;
        if shared.iter().all(|(_, it, _)| *it != head) {
            tables.add_halt(&guard::name(&head), &note)?;
        }
        unmet.push(head);
    }
    Ok(Shared { unmet, met })
}

/// Shares the halts, and [lifts](Shared::lift) those that are met.
pub(crate) fn lift_halts(term: &Term, data: &Data, store: &Store) -> anyhow::Result<()> {
    Ok(share_halts(&term.tables, data, store, None)?.lift(term)?)
}

/// Gives the folder and the database each other's newer cosignatures.
pub(crate) fn swap_cosignatures(tables: &Tables, data: &Data, size: u64) -> Result<()> {
    push_cosignatures(tables, data, size).and_then(|()| pull_cosignatures(tables, data, size))
}

/// Gives the database the folder's newer cosignatures, of up to `size` entries.
pub(crate) fn push_cosignatures(tables: &Tables, data: &Data, size: u64) -> Result<()> {
    let columns = Column::all(&data.cosigned())?;
    let shared = if columns.is_empty() { Vec::new() } else { tables.witnesses()? };
    for column in columns {
        let key = column.key.to_string();
        let from =
            shared.iter().find(|(it, _)| *it == key).map_or(0, |(_, last)| last.saturating_add(1));
        let mut rest = column.first_from(from)?..column.rows();
        while !rest.is_empty() {
            let page = rest.by_ref().take(PAGE_COSIGNATURES.into()).map(|row| column.row(row));
            let mut page: Vec<_> = page.collect::<io::Result<_>>()?;
            page.retain(|(it, _)| *it <= size);
            if page.is_empty() {
                continue;
            }
            match tables.add_cosignatures(&key, &page) {
                // They can wait for room.
                Err(Error::DatabaseFull) => return Ok(()),
                added => added?,
            }
        }
    }
    Ok(())
}

/// The other way. Nothing else may be adding to the folder.
pub(crate) fn pull_cosignatures(tables: &Tables, data: &Data, size: u64) -> Result<()> {
    for (key, last) in tables.witnesses()? {
        let Ok(witness) = key.parse() else { continue };
        let (column, last) = (Column::of(&data.cosigned(), &witness)?, last.min(size));
        while let Some(from) = column.last()?.map_or(Some(0), |(it, _)| (it < last).then(|| it + 1))
            && let page @ [_, ..] = &tables.cosignatures(&key, from, last)?[..]
        {
            page.iter().try_for_each(|(size, cosignature)| column.push(*size, cosignature))?;
        }
    }
    Ok(())
}
