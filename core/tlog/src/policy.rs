//! Which logs to trust, and which witnesses must have cosigned (c2sp.org/tlog-policy):
//!
//! ```text
//! log <vkey> [<url>]
//! witness <name> <vkey> [<url>]
//! group <name> all|any|<k> <member>...
//! quorum <name>|none
//! ```

use std::{
    collections::{HashMap, HashSet},
    fmt,
    str::FromStr,
};

use plimsoll_canon::PublicKey;

use crate::{LogKey, Note, NoteError, Time, WitnessKey};

/// A trust policy. The default trusts no log and asks for no witness.
#[derive(Debug, Clone, Default)]
pub struct Policy {
    /// The logs, any of which may have signed a checkpoint.
    pub logs: Vec<LogKey>,
    witnesses: Vec<Witness>,
    /// Witnesses and groups, each after its members.
    nodes: Vec<Node>,
    quorum: Option<usize>,
}

/// A witness that a policy names.
#[derive(Debug, Clone)]
pub struct Witness {
    /// Its key.
    pub key: WitnessKey,
    /// Where it listens.
    pub url: Option<String>,
}

#[derive(Debug, Clone)]
enum Node {
    Witness(usize),
    Group { needed: usize, members: Vec<usize> },
}

/// A quorum's word on one checkpoint.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Witnessed {
    /// When the quorum was complete. If any of it is honest, the checkpoint existed by then.
    pub time: Time,
    /// The policy's witnesses that cosigned.
    pub witnesses: Vec<WitnessKey>,
}

impl Witnessed {
    /// Their names.
    pub fn names(&self) -> Vec<&str> {
        self.witnesses.iter().map(WitnessKey::name).collect()
    }

    /// Says so if `logged`, a time in the cosigned log, lies well after the cosignatures. A clock that
    /// runs ahead would make an old history look new.
    pub fn clock_ahead(&self, logged: Time) -> Option<String> {
        const SKEW_MS: u64 = 5 * 60_000;
        (logged.0.saturating_sub(self.time.0) > SKEW_MS).then(|| format!("The log's clock is ahead: it says {logged} of entries that the witnesses had seen by {}.", self.time))
    }
}

/// What is wrong with a policy file.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {message}")]
pub struct PolicyError {
    line: usize,
    message: String,
}

impl Policy {
    /// Trusts these logs on their own word.
    pub fn of_logs(logs: Vec<LogKey>) -> Self {
        Self { logs, ..Self::default() }
    }

    /// Every witness that it names.
    pub fn witnesses(&self) -> &[Witness] {
        &self.witnesses
    }

    /// Whether a checkpoint needs cosignatures.
    pub fn has_quorum(&self) -> bool {
        self.quorum.is_some()
    }

    /// `None` unless there is a quorum, and the checkpoint's cosignatures meet it.
    pub fn witnessed(&self, checkpoint: &str) -> Result<Option<Witnessed>, NoteError> {
        let note = Note::parse(checkpoint)?;
        let times =
            self.witnesses.iter().map(|it| Ok(note.cosignature(&it.key)?.map(|(time, _)| time)));
        let times: Vec<_> = times.collect::<Result<_, NoteError>>()?;
        let mut met: Vec<Option<Time>> = Vec::new();
        for node in &self.nodes {
            met.push(match node {
                Node::Witness(index) => times[*index],
                Node::Group { needed, members } => {
                    let mut times: Vec<_> =
                        members.iter().filter_map(|member| met[*member]).collect();
                    times.sort_unstable();
                    times.get(needed - 1).copied()
                }
            });
        }
        let signers = self.witnesses.iter().zip(&times).filter(|(_, time)| time.is_some());
        let witnesses = signers.map(|(it, _)| it.key.clone()).collect();
        Ok(self.quorum.and_then(|node| met[node]).map(|time| Witnessed { time, witnesses }))
    }
}

/// The same keys and quorum, fit to publish: with no URL, and none of the file's own names.
impl fmt::Display for Policy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut written = HashSet::new();
        for log in self.logs.iter().filter(|log| written.insert(log.key)) {
            writeln!(f, "log {log}")?;
        }
        for (number, node) in self.nodes.iter().enumerate() {
            match node {
                Node::Witness(index) => {
                    writeln!(f, "witness n{number} {}", self.witnesses[*index].key)?
                }
                Node::Group { needed, members } => {
                    write!(f, "group n{number} {needed}")?;
                    members.iter().try_for_each(|member| write!(f, " n{member}"))?;
                    writeln!(f)?;
                }
            }
        }
        match self.quorum {
            Some(node) => writeln!(f, "quorum n{node}"),
            None => writeln!(f, "quorum none"),
        }
    }
}

impl FromStr for Policy {
    type Err = PolicyError;

    fn from_str(text: &str) -> Result<Self, PolicyError> {
        let (mut parser, mut line) = (Parser::default(), 0);
        for text in text.lines() {
            line += 1;
            parser.line(text).map_err(|message| PolicyError { line, message })?;
        }
        let message =
            "the file ends with no `quorum` line; write `quorum none` to ask for no witness".into();
        parser.has_quorum.then_some(parser.policy).ok_or(PolicyError { line: line.max(1), message })
    }
}

#[derive(Default)]
struct Parser<'a> {
    policy: Policy,
    names: HashMap<&'a str, usize>,
    /// Whether it is a log's, and the key.
    keys: HashSet<(bool, PublicKey)>,
    /// One witness must not count twice toward a quorum.
    members: HashSet<usize>,
    has_quorum: bool,
}

impl<'a> Parser<'a> {
    fn line(&mut self, text: &'a str) -> Result<(), String> {
        if text.contains(|c: char| c.is_ascii_control() && c != '\t') {
            return Err("it has a control character".into());
        }
        let malformed = |error: plimsoll_canon::Malformed| error.to_string();
        match text.split_ascii_whitespace().collect::<Vec<_>>()[..] {
            [] => {}
            [comment, ..] if comment.starts_with('#') => {}
            ["log", key] | ["log", key, _] => {
                let key: LogKey = key.parse().map_err(malformed)?;
                self.distinct(true, key.key)?;
                self.policy.logs.push(key);
            }
            ["witness", name, key, ref url @ ..] if url.len() <= 1 => {
                let key: WitnessKey = key.parse().map_err(malformed)?;
                self.distinct(false, key.key)?;
                self.define(name, Node::Witness(self.policy.witnesses.len()))?;
                self.policy.witnesses.push(Witness { key, url: url.first().map(|url| url.trim_end_matches('/').to_owned()) });
            }
            ["group", name, needed, ref members @ ..] => {
                let needed = match needed {
                    "all" => Some(members.len()),
                    "any" => Some(1),
                    _ => needed.parse().ok(),
                };
                let needed = needed.filter(|it| (1..=members.len()).contains(it));
                let needed = needed.ok_or("a group needs `all`, `any`, or a number from 1 to that of its members")?;
                let members = members.iter().map(|name| self.member(name)).collect::<Result<_, _>>()?;
                self.define(name, Node::Group { needed, members })?;
            }
            ["quorum", _] if self.has_quorum => return Err("there is a `quorum` already".into()),
            ["quorum", name] => {
                self.policy.quorum = (name != "none").then(|| self.find(name)).transpose()?;
                self.has_quorum = true;
            }
            _ => return Err("expected `log KEY [URL]`, `witness NAME KEY [URL]`, `group NAME COUNT MEMBER…` or `quorum NAME`".into()),
        }
        Ok(())
    }

    fn distinct(&mut self, of_log: bool, key: PublicKey) -> Result<(), String> {
        self.keys
            .insert((of_log, key))
            .then_some(())
            .ok_or_else(|| "an earlier line has this public key".into())
    }

    fn define(&mut self, name: &'a str, node: Node) -> Result<(), String> {
        if name == "none" || self.names.insert(name, self.policy.nodes.len()).is_some() {
            return Err(format!("the name `{name}` is taken"));
        }
        self.policy.nodes.push(node);
        Ok(())
    }

    fn find(&self, name: &str) -> Result<usize, String> {
        self.names.get(name).copied().ok_or_else(|| format!("no earlier line defines `{name}`"))
    }

    fn member(&mut self, name: &str) -> Result<usize, String> {
        let node = self.find(name)?;
        self.members
            .insert(node)
            .then_some(node)
            .ok_or_else(|| format!("`{name}` is a member of a group already"))
    }
}

#[cfg(test)]
mod tests {
    use plimsoll_canon::SigningKey;

    use super::*;
    use crate::{Checkpoint, Cosigner, Hash, LogSigner, TreeHead};

    fn cosigner(name: &str) -> Cosigner {
        Cosigner::new(name, SigningKey::from_seed(&[name.as_bytes()[0]; 32])).unwrap()
    }

    fn policy(rest: &str) -> Result<Policy, PolicyError> {
        let lines =
            ["a", "b", "c"].map(|name| format!("witness {name} {}\r\n", cosigner(name).public()));
        format!("  # Three.\n\n{}{rest}", lines.concat()).parse()
    }

    fn cosigned(by: &[(&str, u64)]) -> String {
        let log = LogSigner::new("log", SigningKey::from_seed(&[0; 32])).unwrap();
        let note = Checkpoint::sign(&TreeHead { size: 1, root: Hash::empty() }, &log);
        let lines = by
            .iter()
            .map(|(name, seconds)| cosigner(name).cosign(&Note::parse(&note).unwrap(), *seconds));
        [note.clone()].into_iter().chain(lines).collect()
    }

    #[test]
    fn a_quorum_is_dated_by_the_cosignature_that_completes_it() {
        let nested = "group g any a b\ngroup\th all g c\nquorum h";
        for (rest, by, seconds) in [
            ("quorum a", &[("b", 1)][..], None),
            ("quorum a", &[("a", 0)], None),
            ("quorum a", &[("a", 7), ("a", 5), ("z", 1)], Some(5)),
            ("quorum none", &[("a", 1)], None),
            ("group g 2 a b c\nquorum g", &[("a", 1), ("a", 2)], None),
            ("group g 2 a b c\nquorum g", &[("a", 9), ("b", 1), ("c", 4)], Some(4)),
            (nested, &[("a", 1), ("b", 2)], None),
            (nested, &[("a", 8), ("b", 2), ("c", 3)], Some(3)),
        ] {
            let witnessed = policy(rest).unwrap().witnessed(&cosigned(by)).unwrap();
            let published: Policy = policy(rest).unwrap().to_string().parse().unwrap();
            assert_eq!(published.witnessed(&cosigned(by)).unwrap(), witnessed);
            assert_eq!(witnessed.map(|it| it.time.0 / 1000), seconds, "{rest} {by:?}");
        }
        let moved = cosigned(&[("a", 1), ("b", 1)]).replace("\n1\n", "\n2\n");
        assert_eq!(policy("quorum none").unwrap().witnessed(&moved), Err(NoteError::Forged));
        assert_eq!(
            policy("quorum a").unwrap().witnessed(&cosigned(&[("a", 1 << 63)])),
            Err(NoteError::Forged)
        );
    }

    #[test]
    fn a_policy_that_could_count_a_witness_twice_or_none_is_refused() {
        let twin = Cosigner::new("twin", SigningKey::from_seed(&[b'a'; 32])).unwrap();
        for (rest, cause) in [
            ("", "no `quorum`"),
            ("quorum a\nquorum none", "line 7: there is a `quorum` already"),
            ("quorum g\ngroup g any a", "no earlier line defines `g`"),
            ("group g 2 a a", "already"),
            ("group g any a\ngroup h 2 g a", "already"),
            ("group g 0 a", "a number from 1"),
            ("group g 2 a", "a number from 1"),
            ("group g all", "a number from 1"),
            ("group a any b", "taken"),
            ("group none any b", "taken"),
            (&format!("witness d {}", twin.public()), "has this public key"),
            (&format!("log {}", twin.public()), "expected a log key"),
            ("quorum a b", "expected `log"),
        ] {
            let error = policy(rest).unwrap_err().to_string();
            assert!(error.contains(cause), "{rest}: {error}");
        }
    }
}
