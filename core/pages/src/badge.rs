//! A seal's latest verdict and its number of attempts, as an image.

use askama::Template;

use crate::{
    Row,
    frame::rendered,
    words::{clipped, counted, tone},
};

const PADDING: usize = 7;
const LABEL: &str = "#24303f";
/// Trying again is normal, so the count has this colour whatever it is.
const NEUTRAL: &str = "#586474";

#[derive(Template)]
#[template(path = "badge.svg")]
struct Badge {
    alternative: String,
    parts: Vec<Part>,
    width: usize,
}

struct Part {
    text: String,
    colour: &'static str,
    x: usize,
    /// That of the text, to which any font is fitted.
    length: usize,
}

/// The image at `/seal/HEX/badge.svg`.
pub fn badge(seal: &Row) -> String {
    let colour = match tone(&seal.status) {
        // What a seal that no longer stands came to is history.
        _ if seal.superseded => NEUTRAL,
        "good" => "#17753f",
        "bad" => "#b3261e",
        _ => "#8a5a00",
    };
    let texts = [
        Some(("pre-registered".to_owned(), LABEL)),
        (seal.count > 0).then(|| (seal.headline.clone(), colour)),
        Some((counted(seal.count, "attempt"), NEUTRAL)),
        seal.revised.then(|| ("revised".to_owned(), LABEL)),
        seal.superseded.then(|| ("superseded".to_owned(), LABEL)),
    ];
    let (mut parts, mut width) = (Vec::new(), 0);
    for (text, colour) in texts.into_iter().flatten() {
        let length = text.chars().map(advance).sum();
        parts.push(Part { text, colour, x: width, length });
        width += length + 2 * PADDING;
    }
    let said: Vec<_> = parts.iter().map(|it| &*it.text).collect();
    let alternative = format!("{}: {}", said.join(", "), clipped(&seal.name));
    rendered(&Badge { alternative, parts, width })
}

/// About the width of a character in Verdana at 11 px.
fn advance(c: char) -> usize {
    match c {
        ' ' | ',' | 'f' | 'i' | 'l' | 't' => 4,
        '-' | 'I' | 'r' => 5,
        'F' | 'L' | 's' => 6,
        'A' | 'D' | 'N' | 'V' => 8,
        'm' | 'w' => 10,
        _ => 7,
    }
}
