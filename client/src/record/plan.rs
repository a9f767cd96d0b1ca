//! From the YAML plan that a person writes to the registration that is signed. The plan has the
//! registration's own members, less all that can be computed.

use std::{collections::HashSet, path::Path};

use plimsoll_canon::{PublicKey, SigningKey};
use plimsoll_evidence::{
    ActorKey, Lineage, PROFILE, Prediction, REGISTRATION, Record, Report, SCHEMA_VERSION,
    fingerprint,
};
use plimsoll_prereg::Aggregate;
use plimsoll_service::files::folder_of;
use plimsoll_shape::{Violation, Violations};
use serde_json::{Value, json};

use super::{artifact, load, now, shorthand};
use crate::{
    Error, Result,
    files::{
        authored::{convert, fill, items, locate, settle, take},
        read_text, yaml,
    },
    prereg, read_public_key,
};

const PROCEDURE: &str = "/registered_procedure";

/// Reads a plan, hashes the files that it names, and signs it as event 0.
pub fn register(path: &Path, key: &SigningKey) -> Result<Record> {
    let tree = yaml::parse(&read_text(path)?).map_err(Violations::from)?;
    let mut plan = Plan {
        value: convert(&tree, &REGISTRATION),
        folder: folder_of(path),
        found: Violations::default(),
    };
    let parent = plan.follow_parent()?;
    plan.bind_seal()?;
    plan.hash_artifacts()?;
    plan.read_keys(key.public_key());
    plan.fill_defaults();

    let Plan { mut value, found, .. } = plan;
    let registered = found.into_result().and_then(|()| {
        let Some(parent) = &parent else { return Record::register(&value, key, &now()) };
        let older = parent.registration();
        // Whether the version must go up is known once the claim has a digest.
        let is_free = value["claim"].get("version").is_none();
        fill(&mut value, "/claim", "version", json!(older.claim.version + 1));
        let mut record = Record::register(&value, key, &now())?;
        if is_free && record.registration().claim_digest == older.claim_digest {
            value["claim"]["version"] = json!(older.claim.version);
            record = Record::register(&value, key, &now())?;
        }
        let mut report = Report::from(record);
        report.check_parent(parent);
        report.into_record()
    });
    Ok(registered.map_err(|violations| locate(violations, &tree))?)
}

struct Plan<'a> {
    value: Value,
    /// What paths are relative to.
    folder: &'a Path,
    found: Violations,
}

impl Plan<'_> {
    /// `claim.parent` names the record that this one follows.
    fn follow_parent(&mut self) -> Result<Option<Record>> {
        let Some(parent) =
            self.take_path("/claim", "parent").map(|path| load(&path)).transpose()?
        else {
            fill(&mut self.value, "/claim", "version", json!(1));
            return Ok(None);
        };
        let older = parent.registration();
        let lineage = Lineage {
            record_id: older.record_id.clone(),
            event_digest: parent.head().digest,
            version: older.claim.version,
            claim_digest: older.claim_digest,
        };
        self.settle("/claim", "lineage", &json!(lineage), "parent");
        self.settle("/claim", "claim_id", &json!(older.claim.claim_id), "parent");
        Ok(Some(parent))
    }

    /// `registered_procedure.seal` names a pre-registration.
    fn bind_seal(&mut self) -> Result<()> {
        let Some(path) = self.take_path(PROCEDURE, "seal") else { return Ok(()) };
        let unusable = |cause| Error::File { path: path.clone(), cause };
        let document = match prereg::load(&path) {
            Err(error @ Error::Nonconforming { .. }) => return Err(unusable(error.into())),
            loaded => loaded?.document,
        };
        let seal = document
            .as_seal()
            .ok_or_else(|| unusable(anyhow::anyhow!("it is not a pre-registration")))?;
        self.settle(PROCEDURE, "seal_hash", &json!(document.digest()), "seal");
        self.settle(PROCEDURE, "planned_attempts", &json!(seal.planned_attempts), "seal");
        // A near miss would be a figure that the author types, under a name that looks attested.
        for (index, metric) in
            items(&mut self.value, &format!("{PROCEDURE}/metrics")).iter().enumerate()
        {
            let Some((name, aggregate)) =
                metric.get("metric_id").and_then(|it| it.as_str()?.rsplit_once('.'))
            else {
                continue;
            };
            let Some(sealed) = seal.metrics.iter().find(|it| it.id.eq_ignore_ascii_case(name))
            else {
                continue;
            };
            if aggregate.parse::<Aggregate>().is_err()
                || seal.metrics.iter().all(|it| it.id != name)
            {
                let message = format!(
                    "looks like a figure of the seal, and is none; write `{}.` and an aggregate, such as `mean`",
                    sealed.id
                );
                self.found.push(Violation::new(
                    format!("{PROCEDURE}/metrics/{index}/metric_id"),
                    "BINDING",
                    message,
                ));
            }
        }
        Ok(())
    }

    fn hash_artifacts(&mut self) -> Result<()> {
        fill(&mut self.value, "", "artifacts", json!([]));
        let ids = |plan: &mut Value| -> Vec<Value> {
            items(plan, "/artifacts")
                .iter()
                .filter_map(|it| it.get("artifact_id").cloned())
                .collect()
        };
        let mut taken: HashSet<_> = ids(&mut self.value).into_iter().collect();
        for index in 0..items(&mut self.value, "/artifacts").len() {
            let at = format!("/artifacts/{index}");
            let Some(path) = self.take_path(&at, "path") else { continue };
            let described = artifact::describe(&path, |id| taken.contains(&json!(id)))?;
            taken.extend(
                fill(&mut self.value, &at, "artifact_id", described["artifact_id"].clone())
                    .cloned(),
            );
            fill(&mut self.value, &at, "media_type", described["media_type"].clone());
            for name in ["digest", "size"] {
                self.settle(&at, name, &described[name], "path");
            }
        }
        let all = ids(&mut self.value);
        fill(&mut self.value, PROCEDURE, "artifacts", json!(all));
        Ok(())
    }

    /// An actor with no `public_key` is the one who signs.
    fn read_keys(&mut self, signer: PublicKey) {
        for (index, actor) in items(&mut self.value, "/actors").iter_mut().enumerate() {
            let key = match actor.get("public_key") {
                None if actor.is_object() => Ok(signer),
                Some(Value::String(given)) => read_public_key(given, self.folder),
                _ => continue,
            };
            match key {
                Ok(key) => actor["public_key"] = json!(ActorKey(key)),
                Err(error) => self.found.push(Violation::new(
                    format!("/actors/{index}/public_key"),
                    "public_key",
                    error,
                )),
            }
        }
    }

    fn fill_defaults(&mut self) {
        let plan = &mut self.value;
        // A faulty id or prediction is reported once, where it stands.
        let name =
            plan.get("record_id").filter(|it| it.is_string()).cloned().unwrap_or(json!("claim"));
        let predictions =
            plan.pointer("/registered_model/predictions").cloned().unwrap_or_default();
        let predictions: Vec<Prediction> = serde_json::from_value(predictions).unwrap_or_default();
        for (parent, member, default) in [
            ("", "schema_version", json!(SCHEMA_VERSION)),
            ("", "profile", json!(PROFILE)),
            ("/claim", "claim_id", name),
            ("/claim", "lineage", Value::Null),
            ("/registered_model", "assumptions", json!([])),
            ("/registered_model", "prediction_fingerprint", json!(fingerprint(&predictions))),
            (PROCEDURE, "procedure_id", json!("procedure")),
            ("/governance/retirement", "predicate", json!("refutation_region_excluded")),
        ] {
            fill(plan, parent, member, default);
        }
        for metric in items(plan, &format!("{PROCEDURE}/metrics")) {
            fill(metric, "", "authoritative", json!(true));
        }
        for gate in items(plan, &format!("{PROCEDURE}/gates")) {
            fill(gate, "", "gate_id", gate.get("kind").cloned().unwrap_or(json!("gate")));
            fill(gate, "", "binding", json!(true));
            gate.get_mut("criterion").into_iter().for_each(shorthand::condition);
        }
        for outcome in ["signal", "null"] {
            let conditions = plan.pointer_mut(&format!("{PROCEDURE}/outcome_rule/{outcome}"));
            conditions.into_iter().flat_map(shorthand::list).for_each(shorthand::condition);
        }
        for region in ["search", "power", "refutation"] {
            plan.pointer_mut(&format!("/parameter_regions/{region}"))
                .into_iter()
                .for_each(shorthand::region);
        }
    }

    fn take_path(&mut self, parent: &str, name: &str) -> Option<std::path::PathBuf> {
        let given = take(&mut self.value, parent, name)?;
        if !given.is_string() {
            self.found.push(Violation::new(format!("{parent}/{name}"), "type", "expected a path"));
        }
        Some(self.folder.join(given.as_str()?))
    }

    fn settle(&mut self, parent: &str, name: &str, value: &Value, source: &str) {
        self.found.0.extend(settle(&mut self.value, parent, name, value, source).err());
    }
}
