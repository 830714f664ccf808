//! Finds the groups of a match whose start is known.
//!
//! Unless a pattern is one-pass, the `regex` crate finds groups by a search that notes every state
//! at every byte, which keeps it linear. This one takes a run of characters in one step and notes
//! nothing. It gives up after a number of steps, and the crate then takes that text.

use std::ops::Range;

use memchr::memchr;
use regex_syntax::hir::{Class, ClassUnicode, Hir, HirKind, Look, Repetition};

const MAX_INSTRUCTIONS: usize = 256;
const MAX_RETRIES: usize = 4096;
const UNSET: usize = usize::MAX;

struct CharacterSet {
    /// The bytes that a run may pass without decoding them.
    passes: [bool; 256],
    /// The members beyond ASCII, if it has only some of them.
    ranges: Vec<(char, char)>,
    /// The one byte that is not a member, as in `[^/]`.
    only_stop: Option<u8>,
}

impl CharacterSet {
    fn new(class: &ClassUnicode) -> Self {
        let mut ranges: Vec<_> = class.iter().map(|it| (it.start(), it.end())).collect();
        let has_rest = |&(start, end): &(char, char)| start <= '\u{80}' && end == char::MAX;
        let mut passes = [ranges.iter().any(has_rest); 256];
        for byte in 0..128_u8 {
            passes[usize::from(byte)] = contains(&ranges, byte.into());
        }
        ranges.retain(|range| !range.1.is_ascii() && !has_rest(range));
        let mut stops = (0..=u8::MAX).filter(|&byte| !passes[usize::from(byte)]);
        let only_stop = stops.next().filter(|_| stops.next().is_none());
        Self {
            passes,
            ranges,
            only_stop,
        }
    }

    /// Where the character at `at` ends, if it is a member.
    #[inline]
    fn after_one(&self, text: &str, at: usize) -> Option<usize> {
        let byte = *text.as_bytes().get(at)?;
        let passes = self.passes[usize::from(byte)];
        if byte.is_ascii() {
            return passes.then_some(at + 1);
        }
        let character = text.get(at..)?.chars().next()?;
        (passes || contains(&self.ranges, character)).then_some(at + character.len_utf8())
    }

    /// Where the members from `at` on end.
    #[inline]
    fn after_all(&self, text: &str, mut at: usize) -> usize {
        let bytes = text.as_bytes();
        if let Some(stop) = self.only_stop {
            return memchr(stop, &bytes[at..]).map_or(bytes.len(), |length| at + length);
        }
        loop {
            let passes = |byte: &&u8| self.passes[usize::from(**byte)];
            at += bytes[at..].iter().take_while(passes).count();
            match self.after_one(text, at) {
                Some(next) => at = next,
                None => return at,
            }
        }
    }
}

fn contains(ranges: &[(char, char)], character: char) -> bool {
    let index = ranges.partition_point(|range| range.1 < character);
    ranges.get(index).is_some_and(|range| range.0 <= character)
}

enum Instruction {
    Literal(Box<[u8]>),
    One(Box<CharacterSet>),
    /// As many members as there are, and then fewer.
    Run(Box<CharacterSet>),
    Start,
    End,
    Save(usize),
    /// Goes on at the first, and if that fails at the second.
    Split(usize, usize),
    Jump(usize),
}

/// What to do when a path fails.
enum Retry {
    /// Go on at an instruction and a byte.
    At(usize, usize),
    /// Go on at an instruction, with a run of these bytes shortened by a character.
    Shorter(usize, Range<usize>),
    /// Put back the value of a slot.
    Restore(usize, usize),
}

pub(super) struct Backtracker {
    program: Vec<Instruction>,
    /// Every match starts at the start of the text.
    pub(super) is_anchored: bool,
    /// The start and the end of each group.
    slots: Vec<usize>,
    retries: Vec<Retry>,
}

impl Backtracker {
    /// `None` if `regex`, which is in the crate's syntax, is large or has a rare feature.
    pub(super) fn new(regex: &str) -> Option<Self> {
        let hir = regex_syntax::parse(regex).ok()?;
        let mut this = Self {
            program: Vec::new(),
            is_anchored: hir.properties().look_set_prefix().contains(Look::Start),
            slots: vec![UNSET; 2],
            retries: Vec::new(),
        };
        this.compile(&hir)?;
        Some(this)
    }

    fn push(&mut self, instruction: Instruction) -> Option<usize> {
        let index = self.program.len();
        self.program.push(instruction);
        (index < MAX_INSTRUCTIONS).then_some(index)
    }

    fn compile(&mut self, hir: &Hir) -> Option<()> {
        let last = match hir.kind() {
            HirKind::Empty => return Some(()),
            HirKind::Literal(literal) => Instruction::Literal(literal.0.clone()),
            HirKind::Class(Class::Unicode(class)) => {
                Instruction::One(Box::new(CharacterSet::new(class)))
            }
            HirKind::Look(Look::Start) => Instruction::Start,
            HirKind::Look(Look::End) => Instruction::End,
            HirKind::Class(Class::Bytes(_)) | HirKind::Look(_) => return None,
            HirKind::Capture(group) => {
                let slot = 2 * group.index as usize;
                self.slots.resize(self.slots.len().max(slot + 2), UNSET);
                self.push(Instruction::Save(slot))?;
                self.compile(&group.sub)?;
                Instruction::Save(slot + 1)
            }
            HirKind::Concat(parts) => return parts.iter().try_for_each(|it| self.compile(it)),
            HirKind::Alternation(branches) => return self.alternation(branches),
            HirKind::Repetition(repetition) => return self.repetition(repetition),
        };
        self.push(last)?;
        Some(())
    }

    fn alternation(&mut self, branches: &[Hir]) -> Option<()> {
        let (last, others) = branches.split_last()?;
        let mut exits = Vec::new();
        for branch in others {
            let split = self.push(Instruction::Jump(UNSET))?;
            self.compile(branch)?;
            exits.push(self.push(Instruction::Jump(UNSET))?);
            self.program[split] = Instruction::Split(split + 1, self.program.len());
        }
        self.compile(last)?;
        for exit in exits {
            self.program[exit] = Instruction::Jump(self.program.len());
        }
        Some(())
    }

    fn repetition(&mut self, repetition: &Repetition) -> Option<()> {
        let Repetition {
            min,
            max,
            greedy,
            sub,
        } = repetition;
        // Engines differ in how often they repeat what matches nothing.
        if *max != Some(1) && sub.properties().minimum_len()? == 0 {
            return None;
        }
        (0..*min).try_for_each(|_| self.compile(sub))?;
        if let (None, true, HirKind::Class(Class::Unicode(class))) = (max, *greedy, sub.kind()) {
            self.push(Instruction::Run(Box::new(CharacterSet::new(class))))?;
            return Some(());
        }
        let mut splits = Vec::new();
        for _ in 0..max.map_or(1, |max| max.saturating_sub(*min)) {
            let split = self.push(Instruction::Jump(UNSET))?;
            self.compile(sub)?;
            if max.is_none() {
                self.push(Instruction::Jump(split))?;
            }
            splits.push(split);
        }
        let exit = self.program.len();
        for split in splits {
            self.program[split] = match *greedy {
                true => Instruction::Split(split + 1, exit),
                false => Instruction::Split(exit, split + 1),
            };
        }
        Some(())
    }

    /// Whether a match begins at the start of `span`, or `None` if finding out takes more than a few
    /// steps for each byte of `span`.
    pub(super) fn search(&mut self, text: &str, span: Range<usize>) -> Option<bool> {
        let bytes = text.as_bytes();
        let mut steps_left = 64 + 8 * span.len();
        let (mut next, mut at) = (0, span.start);
        self.slots.fill(UNSET);
        self.retries.clear();
        while let Some(instruction) = self.program.get(next) {
            steps_left = steps_left.checked_sub(1)?;
            next += 1;
            let reached = match instruction {
                Instruction::Literal(literal) => {
                    let end = at + literal.len();
                    // These are too short to be worth a call of `memcmp`.
                    let is_same = |found: &[u8]| found.iter().zip(literal).all(|(a, b)| a == b);
                    bytes.get(at..end).is_some_and(is_same).then_some(end)
                }
                Instruction::One(set) => set.after_one(text, at),
                Instruction::Run(set) => {
                    let end = set.after_all(text, at);
                    steps_left = steps_left.checked_sub(end - at)?;
                    if end > at {
                        self.retries.push(Retry::Shorter(next, at..end));
                    }
                    Some(end)
                }
                Instruction::Start => (at == 0).then_some(at),
                Instruction::End => (at == bytes.len()).then_some(at),
                Instruction::Save(slot) => {
                    let before = std::mem::replace(&mut self.slots[*slot], at);
                    self.retries.push(Retry::Restore(*slot, before));
                    Some(at)
                }
                Instruction::Split(first, second) => {
                    self.retries.push(Retry::At(*second, at));
                    next = *first;
                    Some(at)
                }
                Instruction::Jump(target) => {
                    next = *target;
                    Some(at)
                }
            };
            match reached {
                Some(end) => at = end,
                None => match self.retry(text) {
                    Some(state) => (next, at) = state,
                    None => return Some(false),
                },
            }
            // Each retry takes memory, and a text may be huge.
            if self.retries.len() > MAX_RETRIES {
                return None;
            }
        }
        self.slots[0] = span.start;
        self.slots[1] = at;
        Some(true)
    }

    /// The instruction and the byte of the next path.
    #[inline]
    fn retry(&mut self, text: &str) -> Option<(usize, usize)> {
        loop {
            match self.retries.pop()? {
                Retry::At(next, at) => return Some((next, at)),
                Retry::Restore(slot, before) => self.slots[slot] = before,
                Retry::Shorter(next, run) => {
                    let mut end = run.end - 1;
                    while !text.is_char_boundary(end) {
                        end -= 1;
                    }
                    if end > run.start {
                        self.retries.push(Retry::Shorter(next, run.start..end));
                    }
                    return Some((next, end));
                }
            }
        }
    }

    /// Where a group of the last match lies. Group 0 is the whole.
    pub(super) fn group(&self, index: usize) -> Option<Range<usize>> {
        let (start, end) = (*self.slots.get(2 * index)?, *self.slots.get(2 * index + 1)?);
        (end != UNSET).then_some(start..end)
    }
}

#[cfg(test)]
mod tests {
    use datafusion::functions::regex::compile_regex;

    use super::*;

    const PARTS: [&str; 12] = [
        "^",
        "$",
        "a?",
        "(ab?)+",
        "([^/]+)",
        "(.*?)",
        "(?s:.)*",
        "([bé]{1,2})",
        "(?:(a)|(ab)|/)*",
        "(?:a/)??",
        "(?:(é)|b){2}",
        "(b*|/)?",
    ];
    const TEXTS: [&str; 8] = ["", "a", "ab/é", "éébab", "a/a/b\n", "/ü/", "ababa", "bbé/a"];

    #[test]
    fn the_groups_are_those_of_the_crate() {
        let pairs = PARTS.iter().flat_map(|a| PARTS.iter().map(move |b| (a, b)));
        for (number, (first, second)) in pairs.enumerate() {
            let pattern = format!("{first}{second}{}", ["", "/", "$", "(b)", "é"][number % 5]);
            let regex = compile_regex(&pattern, None).unwrap();
            let mut ours = Backtracker::new(&pattern).unwrap();
            for text in TEXTS {
                let expected = regex.captures(text);
                let start = expected.as_ref().map_or(0, |it| it.get(0).unwrap().start());
                let found = ours.search(text, start..start + 1000);
                assert_eq!(found, Some(expected.is_some()), "{pattern} in {text:?}");
                for (index, group) in expected.iter().flat_map(|it| it.iter().enumerate()) {
                    let group = group.map(|it| it.range());
                    assert_eq!(ours.group(index), group, "{pattern} in {text:?}");
                }
            }
        }
    }

    #[test]
    fn what_would_take_long_or_is_rare_is_left_to_the_crate() {
        let text = "a".repeat(40);
        let mut exponential = Backtracker::new("^(a+)+b").unwrap();
        assert_eq!(exponential.search(&text, 0..text.len()), None);
        for pattern in [r"\b(a)", "(a*)*", "(ab){1000}"] {
            assert!(Backtracker::new(pattern).is_none(), "{pattern}");
        }
    }
}
