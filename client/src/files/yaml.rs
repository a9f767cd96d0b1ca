//! YAML as a tree that keeps each scalar's text and line. A loader would turn `0.820` into 0.82 and
//! `1.10` into 1.1 before anyone knew that a string was wanted.

use std::{
    cell::Cell,
    collections::{HashMap, HashSet},
    rc::Rc,
};

use anyhow::ensure;
use plimsoll_canon::{Json, JsonError, MAX_DEPTH, MAX_DOCUMENT_BYTES};
use plimsoll_shape::Violation;
use saphyr_parser::{BufferedInput, Event, Parser, ScalarStyle, Tag};

/// A document's size counts these bytes as JSON does, so that a small one cannot be made of very many maps.
const BRACKETS: usize = 2;
const QUOTES: usize = 2;

#[derive(Debug, Clone)]
pub(crate) struct Node {
    /// From 1. A member's value has the line of its name.
    pub line: usize,
    pub value: Rc<Value>,
}

#[derive(Debug)]
pub(crate) enum Value {
    /// A `plain` scalar is unquoted, and may stand for a number, a boolean or null.
    Scalar {
        text: String,
        plain: bool,
    },
    List(Vec<Node>),
    Map(Vec<(String, Node)>),
}

impl Node {
    /// A member, or with a number an item.
    pub(crate) fn get(&self, name: &str) -> Option<&Self> {
        match &*self.value {
            Value::Map(members) => {
                members.iter().find(|(key, _)| key == name).map(|(_, node)| node)
            }
            Value::List(items) => items.get(name.parse::<usize>().ok()?),
            Value::Scalar { .. } => None,
        }
    }

    /// A scalar as it was typed, unless it stands for null.
    pub(crate) fn text(&self) -> Option<&str> {
        match &*self.value {
            Value::Scalar { text, plain } if !(*plain && matches!(typed(text), Json::Null)) => {
                Some(text)
            }
            _ => None,
        }
    }

    /// The line of what a JSON Pointer names, or of the nearest thing around it that exists.
    pub(crate) fn line_of(&self, pointer: &str) -> usize {
        let mut node = self;
        for segment in pointer.split('/').skip(1) {
            let Some(inner) = node.get(&segment.replace("~1", "/").replace("~0", "~")) else {
                break;
            };
            node = inner;
        }
        node.line
    }

    /// The JSON value under the YAML 1.2 core schema.
    pub(crate) fn to_json(&self) -> anyhow::Result<Json<'_>> {
        Ok(match &*self.value {
            Value::Scalar { text, plain: false } => Json::String(text.into()),
            Value::Scalar { text, plain: true } => {
                let value = typed(text);
                ensure!(
                    !matches!(value, Json::Number(n) if !n.is_finite()),
                    "line {}: a number is NaN or beyond the limit of ±1.8e308, and has no JSON form",
                    self.line
                );
                value
            }
            Value::List(items) => {
                Json::Array(items.iter().map(Self::to_json).collect::<anyhow::Result<_>>()?)
            }
            Value::Map(members) => {
                let members = members.iter().map(|(name, node)| Ok((name.into(), node.to_json()?)));
                Json::Object(members.collect::<anyhow::Result<_>>()?)
            }
        })
    }
}

/// What a plain scalar stands for.
#[expect(clippy::cast_precision_loss, reason = "RFC 8785 rounds every number to binary64")]
fn typed(text: &str) -> Json<'_> {
    let integer = |prefix, radix| {
        u128::from_str_radix(text.strip_prefix(prefix)?, radix).ok().map(|it| it as f64)
    };
    let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
    match text {
        "" | "~" | "null" | "Null" | "NULL" => Json::Null,
        "true" | "True" | "TRUE" => Json::Bool(true),
        "false" | "False" | "FALSE" => Json::Bool(false),
        _ if matches!(unsigned, ".inf" | ".Inf" | ".INF" | ".nan" | ".NaN" | ".NAN") => {
            Json::Number(f64::NAN)
        }
        _ if unsigned.starts_with(|c: char| c.is_ascii_digit() || c == '.') => {
            let number =
                text.parse().ok().or_else(|| integer("0x", 16)).or_else(|| integer("0o", 8));
            number.map_or(Json::String(text.into()), Json::Number)
        }
        _ => Json::String(text.into()),
    }
}

/// Parses one document. It may nest 100 levels and, with its aliases spelt out, take 1 MiB.
pub(crate) fn parse(text: &str) -> Result<Node, Violation> {
    let ahead = Cell::new(0);
    let mut characters = text.chars().take_while(|character| {
        ahead.update(|count| count + usize::from(!character.is_ascii_whitespace()));
        ahead.get() <= MAX_DOCUMENT_BYTES
    });
    let mut loader = Loader {
        parser: Parser::new_from_iter(&mut characters as _),
        ahead: &ahead,
        anchors: HashMap::new(),
        line: 1,
        size: 0,
        deepest: 0,
    };
    let mut root = None;
    loop {
        match loader.event()? {
            Event::StreamEnd => {
                return root.ok_or_else(|| loader.fault("yaml", "the file is empty"));
            }
            Event::StreamStart | Event::DocumentStart(_) | Event::DocumentEnd => {}
            event => {
                let node = loader.node(event, 0)?;
                // A `---` at the end of a file opens an empty document.
                let empty = matches!(&*node.value, Value::Scalar { .. }) && node.text().is_none();
                if root.is_some() && !empty {
                    return Err(loader.fault("yaml", "a second document starts; a file holds one"));
                }
                root.get_or_insert(node);
            }
        }
    }
}

/// The same, for a file that is not itself a document, so that its fault is no violation.
pub(crate) fn parse_file(text: &str) -> anyhow::Result<Node> {
    parse(text)
        .map_err(|fault| anyhow::anyhow!("line {}: {}", fault.line.unwrap_or(1), fault.message))
}

struct Loader<'a> {
    parser: Parser<'a, BufferedInput<&'a mut dyn Iterator<Item = char>>>,
    /// What the parser has read since its last event. It holds all the tokens of a `[` or `{` until it
    /// sees whether a `:` follows, at a hundred bytes each.
    ahead: &'a Cell<usize>,
    /// Each anchored node, with its size and its height.
    anchors: HashMap<usize, (Node, usize, usize)>,
    line: usize,
    size: usize,
    /// The greatest depth reached within the node that is being read.
    deepest: usize,
}

impl<'a> Loader<'a> {
    fn event(&mut self) -> Result<Event<'a>, Violation> {
        let next = self.parser.next_event();
        if self.ahead.take() > MAX_DOCUMENT_BYTES {
            return Err(self.fault("max_size", JsonError::TooLarge));
        }
        match next {
            Some(Ok((event, span))) => {
                self.line = span.start.line();
                Ok(event)
            }
            Some(Err(error)) => {
                self.line = error.marker().line();
                if error.info().contains("recursion limit") {
                    return Err(self.fault("max_depth", JsonError::TooDeep));
                }
                let hint = if error.info().contains("block scalar") {
                    "; put a value that starts with `>` in quotes"
                } else {
                    ""
                };
                Err(self.fault("yaml", format!("not valid YAML: {}{hint}", error.info())))
            }
            None => Ok(Event::StreamEnd),
        }
    }

    fn node(&mut self, event: Event<'a>, depth: usize) -> Result<Node, Violation> {
        let (line, size_before, deepest_before) =
            (self.line, self.size, std::mem::replace(&mut self.deepest, depth));
        let (value, anchor) = match event {
            Event::Alias(anchor) => {
                let found = self.anchors.get(&anchor).cloned();
                let (node, size, height) = found
                    .ok_or_else(|| self.fault("yaml", "an alias stands inside its own anchor"))?;
                self.grow(size, depth + height)?;
                (node.value, 0)
            }
            Event::Scalar(text, style, anchor, tag) => {
                let (text, plain) = match tag {
                    // A tag of the application's own, such as lm-eval's `!function`, is part of the value.
                    Some(tag) if !tag.is_yaml_core_schema() => (format!("{tag} {text}"), false),
                    Some(tag) => (text.into_owned(), tag.suffix != "str"),
                    None => (text.into_owned(), style == ScalarStyle::Plain),
                };
                self.grow(text.len() + 1, depth)?;
                (Rc::new(Value::Scalar { text, plain }), anchor)
            }
            Event::SequenceStart(anchor, tag) => {
                (self.collection(Self::list, tag.as_deref(), depth + 1)?, anchor)
            }
            Event::MappingStart(anchor, tag) => {
                (self.collection(Self::map, tag.as_deref(), depth + 1)?, anchor)
            }
            _ => return Err(self.fault("yaml", "not valid YAML: a value is missing")),
        };
        let node = Node { line, value };
        if anchor != 0 {
            self.anchors
                .insert(anchor, (node.clone(), self.size - size_before, self.deepest - depth));
        }
        self.deepest = self.deepest.max(deepest_before);
        Ok(node)
    }

    /// A collection with a tag of the application's own is the only member of a map, under that tag.
    fn collection(
        &mut self,
        read: fn(&mut Self, usize) -> Result<Value, Violation>,
        tag: Option<&Tag>,
        depth: usize,
    ) -> Result<Rc<Value>, Violation> {
        self.grow(BRACKETS, depth)?;
        let Some(name) = tag.filter(|tag| !tag.is_yaml_core_schema()).map(Tag::to_string) else {
            return read(self, depth).map(Rc::new);
        };
        self.grow(name.len() + QUOTES, depth)?;
        let node = Node { line: self.line, value: self.collection(read, None, depth + 1)? };
        Ok(Rc::new(Value::Map(vec![(name, node)])))
    }

    fn list(&mut self, depth: usize) -> Result<Value, Violation> {
        let mut items = Vec::new();
        loop {
            match self.event()? {
                Event::SequenceEnd => return Ok(Value::List(items)),
                event => items.push(self.node(event, depth)?),
            }
        }
    }

    fn map(&mut self, depth: usize) -> Result<Value, Violation> {
        let (mut members, mut names) = (Vec::new(), HashSet::new());
        loop {
            let key = match self.event()? {
                Event::MappingEnd => return Ok(Value::Map(members)),
                event => self.node(event, depth)?,
            };
            let Value::Scalar { text: name, .. } = &*key.value else {
                return Err(self.fault(
                    "yaml",
                    "a member's name must be text; put a value that starts with `{` in quotes",
                ));
            };
            if !names.insert(name.clone()) {
                return Err(
                    self.fault("duplicate_member", format!("the member `{name}` is repeated"))
                );
            }
            self.grow(QUOTES, depth)?;
            let event = self.event()?;
            members.push((name.clone(), Node { line: key.line, ..self.node(event, depth)? }));
        }
    }

    fn grow(&mut self, size: usize, depth: usize) -> Result<(), Violation> {
        (self.size, self.deepest) = (self.size + size, self.deepest.max(depth));
        if depth > MAX_DEPTH {
            Err(self.fault("max_depth", JsonError::TooDeep))
        } else if self.size > MAX_DOCUMENT_BYTES {
            Err(self.fault("max_size", JsonError::TooLarge))
        } else {
            Ok(())
        }
    }

    fn fault(&self, rule: &'static str, message: impl std::fmt::Display) -> Violation {
        Violation { line: Some(self.line), ..Violation::new("", rule, message) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn json(text: &str) -> String {
        String::from_utf8(parse(text).unwrap().to_json().unwrap().to_jcs()).unwrap()
    }

    #[test]
    fn scalars_follow_the_core_schema() {
        assert_eq!(
            json(
                "[no, True, ~, 1.10, '1.10', 0x1f, -1e3, 1_000, inf, 1.2.3, !!str 7, !function a.b]"
            ),
            r#"["no",true,null,1.1,"1.10",31,-1000,"1_000","inf","1.2.3","7","!function a.b"]"#
        );
        assert_eq!(json("a: &x {b: 1}\nc: *x\n---\n"), r#"{"a":{"b":1},"c":{"b":1}}"#);
        assert_eq!(json("[!A {x: 1}, !!map {x: 1}]"), r#"[{"!A":{"x":1}},{"x":1}]"#);
        assert!(parse("a: .inf").unwrap().to_json().is_err());
    }

    #[test]
    fn bombs_and_ambiguities_are_refused_by_name() {
        let levels = |alias: &dyn Fn(usize) -> String| {
            let lines: Vec<_> = (1..120)
                .map(|level| format!("a{level}: &a{level} [{}]", alias(level - 1)))
                .collect();
            format!("a0: &a0 x\n{}", lines.join("\n"))
        };
        for (text, rule) in [
            (levels(&|below| format!("*a{below}, *a{below}")), "max_size"),
            (levels(&|below| format!("*a{below}")), "max_depth"),
            ("- ".repeat(100_000), "max_depth"),
            ("[".repeat(100_000), "max_depth"),
            ("!t [".repeat(51) + &"]".repeat(51), "max_depth"),
            ("a: 1\0\nb: 2".to_owned(), "yaml"),
            ("a: 1\nb: 2\na: 3".to_owned(), "duplicate_member"),
            ("a: 1\n---\nb: 2".to_owned(), "yaml"),
            ("a: &x [*x]".to_owned(), "yaml"),
        ] {
            assert_eq!(parse(&text).unwrap_err().rule, rule);
        }
    }
}
