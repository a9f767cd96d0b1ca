//! Scores the suffix rules in `rules.txt` on the nouns in `nouns.csv`, and writes one line of JSON
//! for each noun to the file named by its argument.

use std::{env, error::Error, fmt::Write, fs, path::Path};

fn main() -> Result<(), Box<dyn Error>> {
    let out = env::args_os().nth(1).ok_or("usage: quickstart RESULTS.jsonl")?;
    let read = |name| fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(name));
    let (rules, nouns, settings) = (read("rules.txt")?, read("nouns.csv")?, read("settings.txt")?);
    let rules: Vec<_> = rules.lines().filter_map(|rule| rule.split_once(" -> ")).collect();
    let otherwise =
        settings.trim().strip_prefix("otherwise add ").ok_or("settings.txt names no suffix")?;

    let mut results = String::new();
    for (id, row) in nouns.lines().skip(1).enumerate() {
        let (singular, plural) = row.split_once(',').ok_or("a row needs two cells")?;
        let by_rule = rules
            .iter()
            .find_map(|(old, new)| Some(format!("{}{new}", singular.strip_suffix(old)?)));
        let guess = by_rule.unwrap_or_else(|| format!("{singular}{otherwise}"));
        let (exact, overlap) = (u8::from(guess == plural), overlap(&guess, plural));
        writeln!(results, r#"{{"id": {id}, "exact": {exact}, "overlap": {overlap}}}"#)?;
    }
    Ok(fs::write(out, results)?)
}

/// The share of the longer word that the two words start with in common.
fn overlap(a: &str, b: &str) -> f64 {
    let shared: f64 = a.chars().zip(b.chars()).take_while(|(a, b)| a == b).map(|_| 1.0).sum();
    let length = |word: &str| word.chars().map(|_| 1.0).sum::<f64>();
    shared / length(a).max(length(b))
}
