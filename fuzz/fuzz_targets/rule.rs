//! Decision rules, against a second reading of the grammar that has a lexer and no recursion.
#![no_main]

use libfuzzer_sys::fuzz_target;
use plimsoll_prereg::{Aggregate, Comparison, Decimal, Rule};

fuzz_target!(|text: &str| {
    // Which terms hold varies with the text.
    let mut random = fastrand::Rng::with_seed(text.bytes().map(u64::from).sum());
    let truths: Vec<_> = text.bytes().map(|_| random.bool()).collect();
    let expected = evaluate(&tokens(text), &truths);
    match text.parse::<Rule>() {
        Ok(rule) => {
            assert_eq!(Some(rule.holds(&truths)), expected);
            assert_eq!(rule.to_string(), text);
            for (position, term) in rule.terms().iter().enumerate().take(8) {
                assert!(text[term.column - 1..].starts_with(&term.metric));
                let alone: Rule = term.to_string().parse().unwrap();
                assert_eq!(alone.terms()[0].to_string(), term.to_string());
                // Meeting what a term demands never fails a rule that passed.
                let mut helped = truths.clone();
                helped[position] = !term.negated;
                assert!(rule.holds(&helped) >= rule.holds(&truths));
            }
        }
        Err(error) => {
            assert!((1..=text.chars().count() + 1).contains(&error.column));
            assert_eq!(expected, None, "{error}");
        }
    }
});

fn tokens(mut text: &str) -> Vec<&str> {
    let mut tokens = Vec::new();
    while let Some(first) = text.chars().next() {
        let continues = |(at, next): &(usize, char)| match first {
            'a'..='z' | 'A'..='Z' => next.is_ascii_alphanumeric() || *next == '_',
            '-' | '0'..='9' => next.is_ascii_digit() || *next == '.',
            '<' | '>' | '=' | '!' => (*at, *next) == (1, '='),
            _ => false,
        };
        let end = text.char_indices().skip(1).find(|it| !continues(it));
        let (token, rest) = text.split_at(end.map_or(text.len(), |(at, _)| at));
        tokens.extend((!" \t\r\n".contains(first)).then_some(token));
        text = rest;
    }
    tokens
}

/// The whole rule, or what stands in one pair of parentheses.
#[derive(Default)]
struct Group {
    some_branch_held: bool,
    branch_failed: bool,
    /// The `NOT`s that wait for their operand.
    nots: usize,
}

impl Group {
    fn holds(&self) -> bool {
        self.some_branch_held || !self.branch_failed
    }

    fn take(&mut self, operand: bool) {
        self.branch_failed |= operand == (std::mem::take(&mut self.nots) % 2 == 1);
    }
}

/// The rule's truth, if it is one.
fn evaluate(mut tokens: &[&str], truths: &[bool]) -> Option<bool> {
    let (mut open, mut group, mut truths) = (Vec::<Group>::new(), Group::default(), truths.iter());
    let mut wants_operand = true;
    while open.iter().map(|it| it.nots + 1).sum::<usize>() + group.nots <= 100 {
        match (wants_operand, tokens) {
            (true, ["NOT", ..]) => group.nots += 1,
            (true, ["(", ..]) => open.push(std::mem::take(&mut group)),
            (true, [metric, ".", aggregate, comparison, literal, ..]) => {
                let sound = metric.starts_with(|c: char| c.is_ascii_alphabetic())
                    && !["AND", "OR"].contains(metric)
                    && aggregate.parse::<Aggregate>().is_ok()
                    && comparison.parse::<Comparison>().is_ok()
                    && literal.parse::<Decimal>().is_ok();
                group.take(*truths.next().filter(|_| sound)?);
                (wants_operand, tokens) = (false, &tokens[4..]);
            }
            (false, [")", ..]) => {
                let inner = std::mem::replace(&mut group, open.pop()?);
                group.take(inner.holds());
            }
            (false, ["AND", ..]) => wants_operand = true,
            (false, ["OR", ..]) => {
                group = Group { some_branch_held: group.holds(), ..Group::default() };
                wants_operand = true;
            }
            (false, []) => return open.is_empty().then(|| group.holds()),
            _ => return None,
        }
        tokens = &tokens[1..];
    }
    None
}
