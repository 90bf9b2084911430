//! Decides whether some allowed values turn a template's entry into a given one.

use std::collections::HashSet;

use super::parameter::Parameter;
use crate::grants::Part;

/// The CRD's limit on a value.
const MAX_VALUE: usize = 253 * char::MAX_LEN_UTF8;

/// A parameter, and the text that stands for it in a pattern.
#[derive(Clone, Debug)]
pub(super) struct StandIn {
    pub parameter: Parameter,
    pub text: String,
}

#[derive(Clone, Copy)]
enum Piece<'a> {
    Literal(&'a str),
    /// By its index.
    Parameter(usize),
    EndOfPart,
}

/// A parameter that occurs twice has the same value both times.
pub(super) fn is_match(pattern: &[Part], text: &[Part], parameters: &[StandIn]) -> bool {
    let parts = pattern.iter().enumerate();
    let pieces = parts.flat_map(|(index, part)| {
        let pieces = split(&part.text, parameters).into_iter();
        pieces.map(move |piece| (index, piece))
    });
    let mut search = Search {
        pieces: pieces.collect(),
        text,
        parameters,
        values: vec![None; parameters.len()],
        dead_ends: HashSet::new(),
    };
    pattern.len() == text.len() && search.matches_from(0, 0)
}

fn split<'a>(mut text: &'a str, parameters: &[StandIn]) -> Vec<Piece<'a>> {
    let mut pieces = Vec::new();
    while let Some((at, index)) = (parameters.iter().enumerate())
        .filter_map(|(index, stand_in)| Some((text.find(&stand_in.text)?, index)))
        .min()
    {
        pieces.extend([Piece::Literal(&text[..at]), Piece::Parameter(index)]);
        text = &text[at + parameters[index].text.len()..];
    }
    pieces.extend([Piece::Literal(text), Piece::EndOfPart]);
    pieces
}

/// A parameter's value, and whether it was found where case counts.
type Value<'a> = (&'a str, bool);

struct Search<'a> {
    /// Each with the index of its part.
    pieces: Vec<(usize, Piece<'a>)>,
    text: &'a [Part],
    parameters: &'a [StandIn],
    /// One for each parameter.
    values: Vec<Option<Value<'a>>>,
    /// A tenant chooses the text, so no position may be tried twice.
    dead_ends: HashSet<(usize, usize, Vec<Value<'a>>)>,
}

impl<'a> Search<'a> {
    /// `offset` is into the part of the piece at `next`.
    fn matches_from(&mut self, mut next: usize, mut offset: usize) -> bool {
        while let Some(&(part, piece)) = self.pieces.get(next) {
            let Part { text, case_counts } = &self.text[part];
            let rest = &text[offset..];
            let starts_with = |start: &str| {
                rest.get(..start.len())
                    .is_some_and(|found| is_same(found, start, *case_counts))
            };
            offset = match piece {
                Piece::Literal(literal) if starts_with(literal) => offset + literal.len(),
                Piece::EndOfPart if rest.is_empty() => 0,
                Piece::Parameter(index) => return self.choose(index, next, offset),
                _ => return false,
            };
            next += 1;
        }
        true
    }

    /// Tries each value that the parameter could have here.
    fn choose(&mut self, index: usize, next: usize, offset: usize) -> bool {
        let still_needed = self.pieces[next..]
            .iter()
            .filter_map(|(_, piece)| match piece {
                Piece::Parameter(index) => self.values[*index],
                _ => None,
            });
        if !self
            .dead_ends
            .insert((next, offset, still_needed.collect()))
        {
            return false;
        }
        let text: &'a [Part] = self.text;
        let Part { text, case_counts } = &text[self.pieces[next].0];
        let (rest, earlier) = (&text[offset..], self.values[index]);
        let longest = rest.find('/').unwrap_or(rest.len()).min(MAX_VALUE);
        for value in (1..=longest).filter_map(|length| rest.get(..length)) {
            let agrees = |(first, exact)| is_same(first, value, exact && *case_counts);
            if earlier.is_none_or(agrees)
                && self.parameters[index].parameter.allows(value, *case_counts)
            {
                let exact = earlier.filter(|(_, exact)| *exact);
                self.values[index] = exact.or(Some((value, *case_counts)));
                if self.matches_from(next + 1, offset + value.len()) {
                    return true;
                }
            }
        }
        self.values[index] = earlier;
        false
    }
}

fn is_same(a: &str, b: &str, case_counts: bool) -> bool {
    a == b || !case_counts && a.eq_ignore_ascii_case(b)
}
