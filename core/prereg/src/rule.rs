//! The decision-rule language (prereg-v1 §5): comparisons joined by `AND`, `OR` and `NOT`.
//!
//! Chains are stored flat, so only parentheses and `NOT` recurse, and they are bounded.

use std::{cmp::Ordering, fmt, str::FromStr};

use plimsoll_canon::Malformed;

use crate::{Aggregate, Decimal};

const MAX_NESTING: usize = 100;

/// A comparator.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Comparison {
    /// `>=`
    AtLeast,
    /// `<=`
    AtMost,
    /// `==`
    Equal,
    /// `!=`
    Unequal,
    /// `>`
    Above,
    /// `<`
    Below,
}

impl Comparison {
    /// Two-character symbols come first, so that the first match is the longest.
    pub(crate) const SYMBOLS: [&str; 6] = [">=", "<=", "==", "!=", ">", "<"];
    const ALL: [Self; 6] =
        [Self::AtLeast, Self::AtMost, Self::Equal, Self::Unequal, Self::Above, Self::Below];

    /// Whether `left COMPARISON right` is true.
    pub fn holds(self, left: &Decimal, right: &Decimal) -> bool {
        let test = match self {
            Self::AtLeast => Ordering::is_ge,
            Self::AtMost => Ordering::is_le,
            Self::Equal => Ordering::is_eq,
            Self::Unequal => Ordering::is_ne,
            Self::Above => Ordering::is_gt,
            Self::Below => Ordering::is_lt,
        };
        test(left.cmp(right))
    }

    fn opposite(self) -> Self {
        match self {
            Self::AtLeast => Self::Below,
            Self::AtMost => Self::Above,
            Self::Equal => Self::Unequal,
            Self::Unequal => Self::Equal,
            Self::Above => Self::AtMost,
            Self::Below => Self::AtLeast,
        }
    }

    fn symbol(self) -> &'static str {
        Self::SYMBOLS[self as usize]
    }
}

impl FromStr for Comparison {
    type Err = Malformed;

    fn from_str(symbol: &str) -> Result<Self, Malformed> {
        Self::ALL.into_iter().find(|it| it.symbol() == symbol).ok_or(Malformed("a comparator"))
    }
}

impl fmt::Display for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.symbol())
    }
}

plimsoll_canon::serde_as_text!(Comparison);

/// One comparison, such as `acc.mean >= 0.82`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Term {
    /// The metric's id.
    pub metric: String,
    /// Its reduction.
    pub aggregate: Aggregate,
    /// The comparator, as written.
    pub comparison: Comparison,
    /// The literal, unrounded.
    pub literal: Decimal,
    /// Whether an odd number of `NOT`s enclose it.
    pub negated: bool,
    /// Where it starts in the expression, from 1.
    pub column: usize,
}

impl Term {
    /// The comparator that helps the rule to pass: `>=` in `NOT acc.mean < 0.5`.
    pub fn demands(&self) -> Comparison {
        if self.negated { self.comparison.opposite() } else { self.comparison }
    }
}

impl fmt::Display for Term {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let not = if self.negated { "NOT " } else { "" };
        write!(f, "{not}{}.{} {} {}", self.metric, self.aggregate, self.comparison, self.literal)
    }
}

/// Why an expression does not parse. It never quotes the expression.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct RuleError {
    /// The character at fault, from 1.
    pub column: usize,
    /// What was expected there.
    pub message: String,
}

/// A parsed expression.
#[derive(Clone, PartialEq, Eq)]
pub struct Rule {
    text: String,
    terms: Vec<Term>,
    root: Node,
}

#[derive(Clone, PartialEq, Eq)]
enum Node {
    Term(usize),
    Not(Box<Node>),
    All(Vec<Node>),
    Any(Vec<Node>),
}

/// One line of a rule's [outline](Rule::outline).
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Clause<'a> {
    /// Opens a group, all of whose members must hold.
    All,
    /// Opens a group, one of whose members must hold.
    Any,
    /// Closes the innermost group.
    End,
    /// A comparison, which must hold as it [demands](Term::demands).
    Term(&'a Term),
}

impl Rule {
    /// The same rule with every `NOT` moved into the comparisons, as one would read it out.
    pub fn outline(&self) -> Vec<Clause<'_>> {
        let mut outline = Vec::new();
        self.add_to(&mut outline, &self.root, false, None);
        outline
    }

    /// A group of one, or within a `group` of its own kind, adds only its members.
    fn add_to<'a>(
        &'a self,
        outline: &mut Vec<Clause<'a>>,
        node: &Node,
        negated: bool,
        group: Option<Clause<'a>>,
    ) {
        match node {
            Node::Term(position) => outline.push(Clause::Term(&self.terms[*position])),
            Node::Not(inner) => self.add_to(outline, inner, !negated, group),
            Node::All(nodes) | Node::Any(nodes) => {
                let kind =
                    if matches!(node, Node::All(_)) == negated { Clause::Any } else { Clause::All };
                let opens = Some(kind).filter(|_| nodes.len() > 1 && group != Some(kind));
                outline.extend(opens);
                for node in nodes {
                    self.add_to(outline, node, negated, opens.or(group));
                }
                outline.extend(opens.map(|_| Clause::End));
            }
        }
    }

    /// The comparisons, from left to right.
    pub fn terms(&self) -> &[Term] {
        &self.terms
    }

    /// The rule's truth, given that of each comparison in the order of [`Self::terms`].
    pub fn holds(&self, terms: &[bool]) -> bool {
        fn evaluate(node: &Node, terms: &[bool]) -> bool {
            match node {
                Node::Term(position) => terms[*position],
                Node::Not(inner) => !evaluate(inner, terms),
                Node::All(nodes) => nodes.iter().all(|node| evaluate(node, terms)),
                Node::Any(nodes) => nodes.iter().any(|node| evaluate(node, terms)),
            }
        }
        evaluate(&self.root, terms)
    }
}

impl FromStr for Rule {
    type Err = RuleError;

    fn from_str(text: &str) -> Result<Self, RuleError> {
        let mut parser = Parser { text, rest: text, terms: Vec::new() };
        parser.advance(0);
        let root = parser.any(Scope::default())?;
        if !parser.rest.is_empty() {
            return Err(parser.expected("AND, OR or the end of the rule"));
        }
        Ok(Self { text: text.to_owned(), terms: parser.terms, root })
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

plimsoll_canon::serde_as_text!(Rule);

/// Whether `text` can name a metric.
pub(crate) fn is_identifier(text: &str) -> bool {
    !text.is_empty() && leading_word(text) == text && !matches!(text, "AND" | "OR" | "NOT")
}

/// The identifier or keyword that `text` starts with, or nothing.
fn leading_word(text: &str) -> &str {
    if !text.starts_with(|c: char| c.is_ascii_alphabetic()) {
        return "";
    }
    leading(text, |c| c.is_ascii_alphanumeric() || c == '_')
}

fn leading(text: &str, belongs: impl Fn(char) -> bool) -> &str {
    &text[..text.find(|c| !belongs(c)).unwrap_or(text.len())]
}

#[derive(Clone, Copy, Default)]
struct Scope {
    depth: usize,
    negated: bool,
}

/// Recursive descent. `rest` always starts at a token, or is empty.
struct Parser<'a> {
    text: &'a str,
    rest: &'a str,
    terms: Vec<Term>,
}

impl Parser<'_> {
    fn any(&mut self, scope: Scope) -> Result<Node, RuleError> {
        let mut nodes = vec![self.all(scope)?];
        while self.keyword("OR") {
            nodes.push(self.all(scope)?);
        }
        Ok(Node::Any(nodes))
    }

    fn all(&mut self, scope: Scope) -> Result<Node, RuleError> {
        let mut nodes = vec![self.operand(scope)?];
        while self.keyword("AND") {
            nodes.push(self.operand(scope)?);
        }
        Ok(Node::All(nodes))
    }

    fn operand(&mut self, scope: Scope) -> Result<Node, RuleError> {
        if scope.depth > MAX_NESTING {
            return Err(self.error(format!("nested deeper than the limit of {MAX_NESTING} levels")));
        }
        let inner = Scope { depth: scope.depth + 1, ..scope };
        if self.keyword("NOT") {
            let operand = self.operand(Scope { negated: !scope.negated, ..inner })?;
            Ok(Node::Not(Box::new(operand)))
        } else if self.symbol("(") {
            let node = self.any(inner)?;
            if self.symbol(")") { Ok(node) } else { Err(self.expected("AND, OR or `)`")) }
        } else {
            let term = self.term(scope.negated)?;
            self.terms.push(term);
            Ok(Node::Term(self.terms.len() - 1))
        }
    }

    fn term(&mut self, negated: bool) -> Result<Term, RuleError> {
        let (column, metric) = (self.column(), leading_word(self.rest));
        if !is_identifier(metric) {
            return Err(self.expected("a comparison such as `acc.mean >= 0.82`"));
        }
        self.advance(metric.len());
        if !self.symbol(".") {
            return Err(self.expected("`.` and an aggregate, as in `acc.mean`"));
        }
        let aggregate = self.token(leading_word(self.rest))?;
        let Some(comparison) = Comparison::ALL.into_iter().find(|it| self.symbol(it.symbol()))
        else {
            return Err(self.expected("a comparator: >=, <=, >, <, == or !="));
        };
        let sign = usize::from(self.rest.starts_with('-'));
        let digits = leading(&self.rest[sign..], |c| c.is_ascii_digit() || c == '.');
        let literal = self.token(&self.rest[..sign + digits.len()])?;
        Ok(Term { metric: metric.to_owned(), aggregate, comparison, literal, negated, column })
    }

    /// Parses `text`, which `rest` starts with, and moves past it.
    fn token<T: FromStr<Err: fmt::Display>>(&mut self, text: &str) -> Result<T, RuleError> {
        let value = text.parse().map_err(|error: T::Err| self.error(error.to_string()))?;
        self.advance(text.len());
        Ok(value)
    }

    fn keyword(&mut self, keyword: &str) -> bool {
        leading_word(self.rest) == keyword && self.symbol(keyword)
    }

    fn symbol(&mut self, symbol: &str) -> bool {
        let found = self.rest.starts_with(symbol);
        if found {
            self.advance(symbol.len());
        }
        found
    }

    fn advance(&mut self, length: usize) {
        self.rest = self.rest[length..].trim_start_matches([' ', '\t', '\n', '\r']);
    }

    /// Every token is ASCII, so up to an error bytes are characters.
    fn column(&self) -> usize {
        self.text.len() - self.rest.len() + 1
    }

    fn expected(&self, what: &str) -> RuleError {
        let hint = match self.rest.chars().next() {
            Some('+' | '-' | '*' | '/' | '%' | '^') => "; a rule has no arithmetic",
            Some('(') => "; a rule has no function calls",
            _ if ["and", "or"].contains(&leading_word(self.rest)) => "; keywords are upper case",
            _ => "",
        };
        self.error(format!("expected {what}{hint}"))
    }

    fn error(&self, message: String) -> RuleError {
        RuleError { column: self.column(), message }
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    #[test]
    fn an_error_points_at_its_column() {
        for (text, column) in [
            ("", 1),
            ("acc.avg > 1", 5),
            ("acc.mean = 1", 10),
            ("acc.mean >= 007", 13),
            ("acc.mean >= 1.", 13),
            ("acc.mean >= - 1", 13),
            ("acc.mean >= 1e5", 14),
            ("acc.mean >= 1 >= 0", 15),
            ("acc.mean >= 1 and b.max < 2", 15),
            ("acc.mean ≥ 1", 10),
            ("(acc.mean >= 1", 15),
            ("AND.mean >= 1", 1),
            ("a.mean >= 1 ANDb.mean >= 1", 13),
            ("a.mean\u{a0}>= 1", 7),
        ] {
            assert_eq!(text.parse::<Rule>().unwrap_err().column, column, "{text}");
        }
    }

    #[test]
    fn white_space_between_tokens_is_free() {
        let rule: Rule = "NOTa .\tp10>=-1.50AND(NOT\r\nb.count!=0)".parse().unwrap();
        let terms: Vec<_> = rule.terms().iter().map(Term::to_string).collect();
        assert_eq!(terms, ["NOTa.p10 >= -1.50", "NOT b.count != 0"]);
    }

    #[test]
    fn nesting_is_bounded_and_a_flat_chain_is_not() {
        let nested = |depth| format!("{}a.min > 0{}", "(".repeat(depth), ")".repeat(depth));
        assert!(nested(100).parse::<Rule>().is_ok());
        for text in [nested(101), "(".repeat(1 << 20), "NOT ".repeat(1 << 18)] {
            assert!(text.parse::<Rule>().unwrap_err().message.contains("100 levels"));
        }
        let chain: Rule = vec!["a.min > 0"; 50_000].join(" AND ").parse().unwrap();
        assert!(chain.holds(&vec![true; 50_000]));
    }

    #[test]
    fn an_outline_has_no_needless_group() {
        for (text, shape) in [
            ("((a.min > 0))", "t"),
            ("a.min > 0 AND NOT (a.min > 1 OR a.min > 2)", "&ttt)"),
            ("a.min > 0 OR a.min > 1 AND a.min > 2", "|t&tt))"),
        ] {
            let symbol = |clause| match clause {
                Clause::All => '&',
                Clause::Any => '|',
                Clause::End => ')',
                Clause::Term(_) => 't',
            };
            let rule: Rule = text.parse().unwrap();
            assert_eq!(rule.outline().into_iter().map(symbol).collect::<String>(), shape);
        }
    }

    fn expressions() -> impl Strategy<Value = String> {
        "[abc]\\.min (>=|<=|==|!=|>|<) [01]".prop_recursive(5, 24, 2, |inner| {
            (inner.clone(), "AND|OR", inner, "(NOT ){0,2}")
                .prop_map(|(left, joint, right, not)| format!("{not}({left} {joint} {right})"))
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(3), ..Default::default() })]

        #[test]
        fn not_binds_tighter_than_and_than_or(t: [bool; 5]) {
            let rule: Rule = "NOT a.min>0 AND a.min>1 OR a.min>2 AND NOT (a.min>3 OR a.min>4)".parse().unwrap();
            prop_assert_eq!(rule.holds(&t), (!t[0] && t[1]) || (t[2] && !(t[3] || t[4])));
        }

        #[test]
        fn an_outline_demands_just_what_its_rule_does(text in expressions(), values: [bool; 3]) {
            let rule: Rule = text.parse().unwrap();
            let value = |term: &Term| Decimal::from(u64::from(values[usize::from(term.metric.as_bytes()[0] - b'a')]));
            let mut open = vec![(Clause::All, Vec::new())];
            for clause in rule.outline() {
                let holds = match clause {
                    Clause::All | Clause::Any => {
                        open.push((clause, Vec::new()));
                        continue;
                    }
                    Clause::Term(term) => term.demands().holds(&value(term), &term.literal),
                    Clause::End => match open.pop().unwrap() {
                        (Clause::All, members) => !members.contains(&false),
                        (_, members) => members.contains(&true),
                    },
                };
                open.last_mut().unwrap().1.push(holds);
            }
            let truths: Vec<_> = rule.terms().iter().map(|it| it.comparison.holds(&value(it), &it.literal)).collect();
            prop_assert_eq!(open, [(Clause::All, vec![rule.holds(&truths)])]);
        }

        #[test]
        fn any_text_parses_or_names_a_column_within_it(text in "(a|\\.|mean|>|=|-|0|1|\\(|\\)| |NOT|OR|é){0,12}") {
            if let Err(error) = text.parse::<Rule>() {
                prop_assert!((1..=text.chars().count() + 1).contains(&error.column));
            }
        }
    }
}
