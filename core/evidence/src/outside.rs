//! The checks that need something from outside the record. Each does nothing if the record itself
//! did not pass.

use std::collections::{HashMap, HashSet};

use plimsoll_canon::Digest;
use plimsoll_shape::Violation;
use serde::Deserialize;

use crate::{
    ActorKey, Finding, Layer, Record, Report, Role, faults::Faults, layers, lineage, structure,
    words::words,
};

words! {
    /// How one copy of a record stands to another.
    Relation {
        Equal = "equal",
        /// The other copy has more events.
        Prefix = "prefix",
        /// This copy has more events.
        Extension = "extension",
        Fork = "fork",
        /// They have different registrations.
        Unrelated = "unrelated",
    }
}

/// What a reader knows about a key, from somewhere other than the record.
#[derive(Debug, Clone, Deserialize)]
pub struct KnownKey {
    /// The key.
    pub public_key: ActorKey,
    /// The person or body that holds it.
    pub party: String,
    /// The roles that it may have.
    pub roles: Vec<Role>,
}

impl Record {
    /// The number of events, from the first, that two copies share.
    pub fn shared_events(&self, other: &Self) -> usize {
        self.events().iter().zip(other.events()).take_while(|(a, b)| a.digest == b.digest).count()
    }

    /// How this copy stands to `other`.
    pub fn relation(&self, other: &Self) -> Relation {
        let shared = self.shared_events(other);
        match (shared == self.events().len(), shared == other.events().len()) {
            _ if shared == 0 => Relation::Unrelated,
            (true, true) => Relation::Equal,
            (true, false) => Relation::Prefix,
            (false, true) => Relation::Extension,
            (false, false) => Relation::Fork,
        }
    }
}

impl Report {
    /// Demands an event whose digest is held elsewhere. Every prefix of a record conforms, so only
    /// such a digest shows that nothing up to it was cut off.
    pub fn check_head(&mut self, head: Digest) {
        let Some(record) = &self.record else { return };
        if let Some(position) = record.position(head) {
            self.anchor(format!(
                "it has the given head, as event {position}; what follows that could be cut off"
            ));
        } else {
            let message =
                "has no event with the given digest, so it is cut short, forked or another record";
            self.demand(
                Layer::Freshness,
                Err(Violation::new("/events", "CHECKPOINT", message).into()),
            );
        }
    }

    /// Compares it with another copy, which is described as `source`.
    pub fn check_copy(&mut self, other: &Record, source: &str) -> Option<Relation> {
        let record = self.record.as_ref()?;
        let (relation, shared, theirs) =
            (record.relation(other), record.shared_events(other), other.events().len());
        let fault = |path, rule, message: String| Err(Violation::new(path, rule, message).into());
        match relation {
            Relation::Unrelated => {}
            Relation::Equal => self.anchor(format!("{source} has the same events")),
            Relation::Extension => self.anchor(format!(
                "{source} has the first {shared} events, and not the {} after them",
                record.events().len() - shared
            )),
            Relation::Prefix => {
                let message = format!(
                    "this copy is cut short: it has {shared} events, and {source} has {theirs}, ending in the state `{}`",
                    other.state()
                );
                self.demand(Layer::Freshness, fault("/events".to_owned(), "CHECKPOINT", message));
            }
            Relation::Fork => {
                self.demand(
                    Layer::Freshness,
                    fault(
                        structure::path(shared),
                        "FORK",
                        format!("{source} has another event in this place"),
                    ),
                );
            }
        }
        Some(relation)
    }

    /// Compares an artifact with the digest and size of a file that the reader has named.
    pub fn check_artifact(&mut self, id: &str, digest: Digest, size: u64) {
        let (Some(record), mut faults) = (&self.record, Faults::default()) else { return };
        let (total, mut artifacts) =
            (record.artifacts().len(), record.artifacts().iter().enumerate());
        match artifacts.find(|(_, it)| it.artifact_id == id) {
            None => faults.explain("ARTIFACT", "/artifacts", "has none of the given id", id),
            Some((index, artifact)) => {
                let same = (artifact.digest, artifact.size) == (digest, size);
                *self.compared.entry(id.to_owned()).or_insert(true) &= same;
                if !same {
                    faults.explain(
                        "ARTIFACT",
                        format_args!("/artifacts/{index}"),
                        "the given file has other bytes",
                        id,
                    );
                }
            }
        }
        self.demand(Layer::Artifacts, faults.found.into_result());
        let finding =
            if self.compared.len() == total { Finding::Pass } else { Finding::PartlyChecked };
        self.answer(
            Layer::Artifacts,
            finding,
            format!("{} of {total} match the given files", self.compared.len()),
        );
    }

    /// Demands that every key that has signed is known, that no known key has a role beyond those
    /// that it may have, and that no listed verifier belongs to a party that takes part.
    pub fn check_actors(&mut self, known: &[KnownKey]) {
        let (Some(record), mut faults) = (&self.record, Faults::default()) else { return };
        let registration = record.registration();
        let known: HashMap<_, _> = known.iter().map(|it| (it.public_key, it)).collect();
        let party = |key| {
            known.get(key).map(|it| it.party.split_whitespace().collect::<String>().to_lowercase())
        };
        let involved: HashSet<_> = registration
            .actors
            .iter()
            .filter(|it| it.takes_part())
            .map(|it| party(&it.public_key))
            .collect();
        let signers: HashSet<_> = record.events().iter().map(|it| &it.actor_id).collect();
        let listed: HashSet<_> =
            registration.retirement.iter().flat_map(|it| &it.verifiers).collect();
        let mut parties = Vec::new();
        for (index, actor) in registration.actors.iter().enumerate() {
            let mut conflict = |message: &str| {
                faults.explain(
                    "IDENTITY",
                    format_args!("/actors/{index}"),
                    message,
                    &actor.actor_id,
                )
            };
            let Some(entry) = known.get(&actor.public_key) else {
                if signers.contains(&actor.actor_id) {
                    conflict("has signed with a key that the actors file does not list");
                }
                continue;
            };
            if actor.roles.iter().any(|role| !entry.roles.contains(role)) {
                conflict("has a role that the actors file does not give its key");
            }
            if listed.contains(&actor.actor_id) && involved.contains(&party(&actor.public_key)) {
                conflict(
                    "is a listed verifier, and by the actors file of a party that has another role",
                );
            }
            parties.push(format!("{} is {}", actor.actor_id, entry.party));
        }
        // An actor whose key is unknown could be of the verifier's own party.
        let (finding, message) = layers::governance(record, !involved.contains(&None));
        if self.demand(Layer::Identity, faults.found.into_result()) {
            self.answer(
                Layer::Identity,
                Finding::Trusted,
                format!("by the actors file, {}", parties.join("; ")),
            );
            self.answer(Layer::Governance, finding, message);
        }
    }

    /// Checks the claim's lineage against the record that it names.
    pub fn check_parent(&mut self, parent: &Record) {
        let (Some(record), mut faults) = (&self.record, Faults::default()) else { return };
        lineage::check_parent(record.registration(), parent, &mut faults);
        self.demand(Layer::Lineage, faults.found.into_result());
        let (older, state) = (parent.registration(), parent.state());
        let stood =
            if parent.exclusions().is_empty() { "" } else { ", and which had an exclusion" };
        self.answer(
            Layer::Lineage,
            Finding::Pass,
            format!(
                "it follows {}, version {}, whose state is `{state}`{stood}",
                older.record_id, older.claim.version
            ),
        );
    }

    /// Demands that, among this record and `others`, one version of a claim has one digest.
    pub fn check_versions(&mut self, others: &[Record]) {
        let (Some(record), mut faults) = (&self.record, Faults::default()) else { return };
        let mut first = HashMap::new();
        for it in [record].into_iter().chain(others).map(Record::registration) {
            lineage::check_pair(
                first.entry((&it.claim.claim_id, it.claim.version)).or_insert(it),
                it,
                &mut faults,
            );
        }
        self.demand(Layer::Lineage, faults.found.into_result());
    }

    /// Says why nothing shows that the copy is whole, unless something does.
    pub fn unanchored(&mut self, why: String) {
        if self.finding(Layer::Freshness) == Finding::Unanchored {
            self.answer(Layer::Freshness, Finding::Unanchored, why);
        }
    }

    /// Says what shows that nothing was cut off up to some point.
    pub fn anchor(&mut self, message: String) {
        if self.finding(Layer::Freshness) != Finding::Current {
            self.answer(Layer::Freshness, Finding::Anchored, message);
        }
    }
}
