//! Settings that follow their files without a restart.
//!
//! The files are read twice a second and compared, which works with every way of replacing one,
//! the swapped links of a Kubernetes volume among them.

use std::{
    fs::File,
    io::Read,
    path::{Path, PathBuf},
    sync::Arc,
    thread,
    time::Duration,
};

use anyhow::{Context, Result, anyhow, ensure};
use serde::de::DeserializeOwned;
use tokio::sync::watch;

const POLL: Duration = Duration::from_millis(500);
const MAX_BYTES: u64 = 4 << 20;

/// The latest sound value of some settings.
pub type Current<T> = watch::Receiver<Arc<T>>;

/// Loads `paths` now, and again after each change. While they are faulty, the last sound value stands.
pub(crate) fn reloading<T: Send + Sync + 'static, const N: usize>(
    config: &'static str,
    paths: [PathBuf; N],
    parse: impl Fn(&[String; N]) -> Result<T> + Send + 'static,
) -> Result<Current<T>> {
    let names = paths.each_ref().map(|path| path.display().to_string()).join(" and ");
    let read_all = move || {
        let texts = paths.iter().map(|path| read(path).map_err(|error| format!("{error:#}")));
        texts.collect::<Result<Vec<_>, _>>().map(|it| <[_; N]>::try_from(it).expect("one for each"))
    };
    let load = move |texts: &Result<[String; N], String>| {
        let loaded = texts.as_ref().map_err(|error| anyhow!("{error}")).and_then(&parse);
        metrics::gauge!("plimsoll_config_stale", "config" => config).set(u8::from(loaded.is_err()));
        loaded.map(Arc::new).with_context(|| format!("cannot load {names}"))
    };
    let mut loaded = read_all();
    let (sender, current) = watch::channel(load(&loaded)?);
    thread::spawn(move || {
        let mut last = loaded.clone();
        while !sender.is_closed() {
            thread::sleep(POLL);
            let texts = read_all();
            // A file that is being written may be sound and yet lack its end, so it must stand still.
            if std::mem::replace(&mut last, texts.clone()) == texts && texts != loaded {
                match load(&texts) {
                    Ok(value) => {
                        sender.send_replace(value);
                        tracing::info!(config, "reloaded");
                    }
                    Err(error) => tracing::error!(config, "{error:#}; the last settings stand"),
                }
                loaded = texts;
            }
        }
    });
    Ok(current)
}

/// Follows a policy in TOML, which `check` turns into what is used.
pub fn follow_policy<F: DeserializeOwned, T: Send + Sync + 'static>(
    path: &Path,
    check: impl Fn(F) -> Result<T> + Send + 'static,
) -> Result<Current<T>> {
    reloading("policy", [path.to_owned()], move |[text]| {
        // The parser's own report quotes the line, on which someone may have put a secret.
        let file = toml::from_str(text).map_err(|error| {
            let before = &text.as_bytes()[..error.span().map_or(0, |span| span.start)];
            anyhow!("line {}: {}", before.split(|byte| *byte == b'\n').count(), error.message())
        });
        check(file?)
    })
}

fn read(path: &Path) -> Result<String> {
    let mut text = String::new();
    File::open(path)?.take(MAX_BYTES + 1).read_to_string(&mut text)?;
    ensure!(text.len() as u64 <= MAX_BYTES, "it is over the limit of {} MiB", MAX_BYTES >> 20);
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}
