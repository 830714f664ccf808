//! Makes a finding as small as it will go, and writes it as a `.slt` file.

use std::fmt::Write;

use nearside::datafusion::arrow::array::RecordBatch;

use super::engines::{Engines, Trial};
use super::postgres::Reference;
use super::tables::Database;
use super::tree::SyntaxNode;
use super::value::Row;
use super::verdict::Outcome;
use crate::Result;
use crate::path::Path;
use crate::slt::printed;

/// How often Nearside is asked for one finding's query.
const MAX_TRIALS: usize = 200;
const MAX_ROWS_SHOWN: usize = 8;

pub(super) struct Counterexample {
    pub(super) database: Database,
    pub(super) query: SyntaxNode,
    pub(super) trial: Trial,
}

impl Counterexample {
    /// Leaves the engines with other tables.
    pub(super) async fn shrink(&mut self, engines: &Engines<'_>) -> Result<()> {
        self.shrink_query(engines).await?;
        self.shrink_tables(engines).await?;
        self.shrink_query(engines).await?;
        self.database = self.used_tables();
        engines.load(&self.database).await?;
        let reference = engines.postgres.ask(&self.query.to_string()).await?;
        let trial = engines
            .try_on(&Path::NEARSIDE, &self.query, reference)
            .await;
        // One that depends on timing may not show again.
        if trial.verdict.outcome >= self.trial.verdict.outcome {
            self.trial = trial;
        }
        Ok(())
    }

    /// Whether `query` has the same verdict, and then takes it. `None` if it is not valid.
    async fn take(&mut self, query: SyntaxNode, engines: &Engines<'_>) -> Result<Option<bool>> {
        let reference = engines.postgres.ask(&query.to_string()).await?;
        let is_rejected = |reference: &Reference| matches!(reference, Reference::Rejected(_));
        if is_rejected(&reference) != is_rejected(&self.trial.reference) {
            return Ok(None);
        }
        let trial = engines
            .try_on(&self.trial.witnesses, &query, reference)
            .await;
        let is_same = trial.verdict == self.trial.verdict;
        if is_same {
            (self.query, self.trial) = (query, trial);
        }
        Ok(Some(is_same))
    }

    async fn shrink_query(&mut self, engines: &Engines<'_>) -> Result<()> {
        let mut candidates = self.query.simpler();
        // After a success it goes on from the same place, and ends on a whole round without one.
        let (mut position, mut misses, mut trials) = (0, 0, 0);
        while misses < candidates.len() && trials < MAX_TRIALS {
            position %= candidates.len();
            let taken = self.take(candidates[position].clone(), engines).await?;
            trials += usize::from(taken.is_some());
            match taken {
                Some(true) => (candidates, misses) = (self.query.simpler(), 0),
                _ => (position, misses) = (position + 1, misses + 1),
            }
        }
        Ok(())
    }

    async fn shrink_tables(&mut self, engines: &Engines<'_>) -> Result<()> {
        self.take_tables(self.used_tables(), engines).await?;
        for table in 0..self.database.tables.len() {
            for row in (0..self.database.tables[table].rows).rev() {
                let mut smaller = self.database.clone();
                smaller.tables[table].remove_row(row);
                self.take_tables(smaller, engines).await?;
            }
        }
        engines.load(&self.database).await
    }

    async fn take_tables(&mut self, database: Database, engines: &Engines<'_>) -> Result<()> {
        engines.load(&database).await?;
        if self.take(self.query.clone(), engines).await? == Some(true) {
            self.database = database;
        }
        Ok(())
    }

    /// Without the tables and columns that the query does not name.
    fn used_tables(&self) -> Database {
        let sql = self.query.to_string();
        let words: Vec<_> = sql.split(|c: char| !c.is_alphanumeric()).collect();
        let mut database = self.database.clone();
        database.tables.retain(|table| words.contains(&table.name));
        if !sql.contains("SELECT *") {
            for table in &mut database.tables {
                let columns = &mut table.columns;
                columns.retain(|column| column.name == "id" || words.contains(&column.name));
            }
        }
        database
    }

    /// Expects PostgreSQL's answer, and has Nearside's as comments.
    pub(super) fn to_slt(&self, title: &str) -> Result<String> {
        let mut text = format!("# {title}: {}\n", self.trial.verdict.outcome);
        let tables = self.database.tables.iter();
        let statements = tables.flat_map(|table| table.statements());
        for statement in statements.chain(self.database.zone_statement()) {
            writeln!(text, "statement ok\n{statement}\n")?;
        }
        let mut answers: Vec<(String, Vec<&str>)> = vec![];
        for (path, answer) in &self.trial.answers {
            let answer = match answer.as_ref().map(|answer| printed(&answer.batches)) {
                Ok(Ok(rows)) => self.summary(rows),
                Ok(Err(error)) => format!("rows that cannot be printed: {error}"),
                Err(failure) => failure.0.replace('\n', " "),
            };
            match answers.iter_mut().find(|(other, _)| *other == answer) {
                Some((_, paths)) => paths.push(path.name()),
                None => answers.push((answer, vec![path.name()])),
            }
        }
        for (answer, paths) in answers {
            writeln!(text, "# {}: {answer}", paths.join(", "))?;
        }
        match &self.trial.reference {
            Reference::Rows(expected) => {
                let rows = expected.rows.iter().map(|row| self.words_of(row));
                let rows = self.lines(rows.collect::<Result<_>>()?);
                let letters = "?".repeat(expected.columns.len().max(self.columns()));
                let sort = if self.query.is_ordered() {
                    ""
                } else {
                    " rowsort"
                };
                writeln!(text, "query {letters}{sort}\n{}\n----", self.query)?;
                text.extend(rows.into_iter().map(|row| row + "\n"));
            }
            Reference::Failed(message) | Reference::Rejected(message) => {
                writeln!(text, "# PostgreSQL: {message}\nquery error\n{}", self.query)?;
            }
        }
        Ok(text)
    }

    fn columns(&self) -> usize {
        let answers = self.trial.answers.iter();
        let widths = answers.filter_map(|(_, answer)| Some(answer.as_ref().ok()?.columns));
        widths.max().unwrap_or(1)
    }

    fn words_of(&self, row: &Row) -> Result<Vec<String>> {
        let columns = row.iter().map(|value| {
            let column = value.to_scalar(self.database.zone).to_array()?;
            Ok(("", column))
        });
        let batch = RecordBatch::try_from_iter(columns.collect::<Result<Vec<_>>>()?)?;
        Ok(printed(&[batch])?.concat())
    }

    fn lines(&self, mut rows: Vec<Vec<String>>) -> Vec<String> {
        if !self.query.is_ordered() {
            rows.sort();
        }
        rows.iter().map(|row| row.join(" ")).collect()
    }

    fn summary(&self, rows: Vec<Vec<String>>) -> String {
        let (count, mut lines) = (rows.len(), self.lines(rows));
        if self.trial.verdict.outcome != Outcome::Differ {
            lines.truncate(MAX_ROWS_SHOWN);
        }
        format!("{count} rows: {}", lines.join(" | "))
    }
}
