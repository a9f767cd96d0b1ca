//! What every page has around it.

use std::sync::LazyLock;

use askama::Template;
use plimsoll_canon::{Digest, to_base64};

pub(crate) const STYLE: &str = include_str!("../templates/style.css");

/// Lets a page have its own style sheet and its icon, and nothing else. A header can also keep it out of
/// frames, which a report cannot do for itself.
pub fn content_security_policy() -> &'static str {
    static POLICY: LazyLock<String> = LazyLock::new(|| {
        let style = to_base64(&Digest::of(&[STYLE.as_bytes()]).0);
        format!(
            "default-src 'none'; style-src 'sha256-{style}'; img-src data:; form-action 'self'; base-uri 'none'"
        )
    });
    &POLICY
}

pub(crate) struct Frame<'a> {
    pub title: &'a str,
    /// The log's name, if it is known.
    pub origin: &'a str,
    /// The way to the registry's first page. Links are relative, so a proxy may serve it under any
    /// path. A report has none.
    pub root: Option<&'a str>,
}

#[derive(Template)]
#[template(path = "refusal.html")]
struct RefusalPage<'a> {
    frame: Frame<'a>,
    message: &'a str,
}

/// The page that says why another cannot be shown. `root` leads from it to the registry's first.
pub fn refusal(title: &str, message: &str, root: &str) -> String {
    rendered(&RefusalPage { frame: Frame { title, origin: "", root: Some(root) }, message })
}

pub(crate) fn rendered(template: &impl Template) -> String {
    template.render().expect("nothing in a template fails") + "\n"
}
