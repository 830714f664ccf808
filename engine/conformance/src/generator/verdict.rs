//! What one query's answers amount to, and the counts of a run.

use std::collections::BTreeMap;
use std::fmt;

use super::postgres::Reference;
use super::value::Row;
use crate::failure::QueryFailure;
use crate::path::Path;

/// What marks an error for a value that its type cannot hold.
const OVERFLOWS: [&str; 5] = [
    "overflow",
    "out of range",
    "too large",
    "can't cast value",
    "cannot cast to decimal",
];

const MESSAGE_CHARS: usize = 100;

/// From the best to the worst.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Outcome {
    /// The rows are PostgreSQL's.
    Agree,
    /// Each engine gives an error.
    BothFail,
    /// PostgreSQL fails on a value, and the paths agree with each other.
    PostgresFails,
    /// PostgreSQL rejects the text, which is the generator's slip.
    Invalid,
    /// Nearside alone finds a value too large for its type.
    Overflow,
    /// Nearside names what it does not support.
    Refused,
    /// Nearside alone gives some other error.
    OtherError,
    /// Rows differ from PostgreSQL's, or from another path's.
    Differ,
    /// A panic, a hang or an internal error.
    Fault,
}

impl Outcome {
    const ALL: [Self; 9] = [
        Self::Agree,
        Self::BothFail,
        Self::PostgresFails,
        Self::Invalid,
        Self::Overflow,
        Self::Refused,
        Self::OtherError,
        Self::Differ,
        Self::Fault,
    ];

    pub(super) fn is_wrong(self) -> bool {
        self >= Self::OtherError
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Agree => "agree",
            Self::BothFail => "both fail",
            Self::PostgresFails => "only PostgreSQL fails",
            Self::Invalid => "not valid in PostgreSQL",
            Self::Overflow => "only Nearside overflows",
            Self::Refused => "refused by name",
            Self::OtherError => "other error",
            Self::Differ => "differ",
            Self::Fault => "internal error or panic",
        })
    }
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Verdict {
    pub(super) outcome: Outcome,
    /// The start of the error's message, without the numbers that tell its kin apart.
    pub(super) cause: String,
}

impl Verdict {
    pub(super) fn new(outcome: Outcome, message: &str) -> Self {
        // What follows a bracket is a plan or a list of columns.
        let mut cause: Vec<_> = message
            .chars()
            .take_while(|c| *c != '[')
            .map(|c| if c.is_ascii_digit() { '#' } else { c })
            .collect();
        cause.dedup_by(|a, b| (*a, *b) == ('#', '#'));
        let cause = cause.into_iter().take(MESSAGE_CHARS).collect();
        Self { outcome, cause }
    }

    pub(super) fn of(
        reference: &Reference,
        answer: &Result<Vec<Row>, QueryFailure>,
        is_ordered: bool,
    ) -> Self {
        use Outcome::*;
        match (reference, answer) {
            (_, Err(failure)) if failure.is_fault() => Self::new(Fault, &failure.0),
            (Reference::Rejected(message), _) => Self::new(Invalid, message),
            (Reference::Failed(message), Ok(_)) => Self::new(PostgresFails, message),
            (Reference::Failed(_), Err(_)) => Self::new(BothFail, ""),
            (Reference::Rows(expected), Ok(rows)) => match expected.is_met_by(rows, is_ordered) {
                true => Self::new(Agree, ""),
                false => Self::new(Differ, ""),
            },
            (Reference::Rows(_), Err(QueryFailure(message))) => {
                let text = message.to_lowercase();
                // The second names a piece of a plan that should have been rewritten.
                let is_refusal = text.starts_with("not supported:")
                    && !text.contains("physical plan does not support");
                let outcome = if is_refusal || text.starts_with("invalid function") {
                    Refused
                } else if OVERFLOWS.iter().any(|mark| text.contains(mark)) {
                    Overflow
                } else {
                    OtherError
                };
                Self::new(outcome, message)
            }
        }
    }
}

/// What came of a run. Each query counts once, with the worst outcome among its paths.
#[derive(Debug, Default)]
pub struct Counts {
    pub(super) verdicts: BTreeMap<Verdict, usize>,
    /// Queries for which PostgreSQL gave at least one row.
    pub with_rows: usize,
    /// Queries that ran on all four paths, and not on one.
    pub on_all_paths: usize,
    /// For each path, how many queries ran there, and how many of them statistics show to have taken it.
    pub paths: BTreeMap<Path, (usize, usize)>,
}

impl Counts {
    /// The queries with that outcome.
    pub fn of(&self, outcome: Outcome) -> usize {
        self.causes(outcome).map(|(_, count)| count).sum()
    }

    /// The queries that show a fault of Nearside's.
    pub fn wrong(&self) -> usize {
        let wrong = Outcome::ALL
            .into_iter()
            .filter(|outcome| outcome.is_wrong());
        wrong.map(|outcome| self.of(outcome)).sum()
    }

    fn causes(&self, outcome: Outcome) -> impl Iterator<Item = (&str, usize)> {
        let verdicts = self.verdicts.iter();
        verdicts
            .filter(move |(verdict, _)| verdict.outcome == outcome)
            .map(|(verdict, count)| (verdict.cause.as_str(), *count))
    }
}

impl fmt::Display for Counts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let total: usize = self.verdicts.values().sum();
        writeln!(
            f,
            "{total:7} queries: {} with rows; {} on all four paths, and {} on one",
            self.with_rows,
            self.on_all_paths,
            total - self.on_all_paths
        )?;
        for (path, (ran, took)) in &self.paths {
            writeln!(f, "{ran:15} {path}, of which {took} read rows that way")?;
        }
        for outcome in Outcome::ALL {
            writeln!(f, "{:7} {outcome}", self.of(outcome))?;
            let mut causes: Vec<_> = self.causes(outcome).collect();
            causes.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
            for (cause, count) in causes.iter().filter(|(cause, _)| !cause.is_empty()) {
                writeln!(f, "{count:15} {cause}")?;
            }
        }
        Ok(())
    }
}
