//! PostgreSQL and the four paths, over the same tables.

use std::sync::Arc;

use nearside::datafusion::arrow::array::RecordBatch;

use super::postgres::{Postgres, Reference};
use super::tables::Database;
use super::tree::SyntaxNode;
use super::value::{Expected, rows_of};
use super::verdict::{Outcome, Verdict};
use crate::Result;
use crate::failure::QueryFailure;
use crate::lake::TestLake;
use crate::path::Path;
use crate::session::{PathSession, QueryResult};

pub(super) struct Engines<'a> {
    pub(super) postgres: &'a Postgres,
    /// Has no zone, so that the columns' zone is not that of the queries.
    writer: PathSession,
    sessions: Vec<PathSession>,
}

/// One query on some paths.
pub(super) struct Trial {
    pub(super) reference: Reference,
    pub(super) answers: Vec<(Path, Result<QueryResult, QueryFailure>)>,
    pub(super) verdict: Verdict,
    /// The fewest paths that show the verdict.
    pub(super) witnesses: Vec<Path>,
}

impl<'a> Engines<'a> {
    pub(super) async fn open(postgres: &'a Postgres, database: &Database) -> Result<Self> {
        let lake = Arc::new(TestLake::new()?);
        let mut engines = Self {
            postgres,
            writer: PathSession::open(Path::Plain, lake.clone()).await?,
            sessions: vec![],
        };
        engines.load(database).await?;
        for path in Path::NEARSIDE {
            let session = PathSession::open(path, lake.clone()).await?;
            if let Some(statement) = database.zone_statement() {
                set_up(&session, &statement).await?;
            }
            engines.sessions.push(session);
        }
        Ok(engines)
    }

    /// Replaces those tables. The zone stays.
    pub(super) async fn load(&self, database: &Database) -> Result<()> {
        self.postgres.load(database).await?;
        for table in &database.tables {
            let drop = format!("DROP TABLE IF EXISTS {}", table.name);
            for statement in [drop].into_iter().chain(table.statements()) {
                set_up(&self.writer, &statement).await?;
            }
        }
        Ok(())
    }

    pub(super) async fn try_on(
        &self,
        paths: &[Path],
        query: &SyntaxNode,
        reference: Reference,
    ) -> Trial {
        let (sql, is_ordered) = (query.to_string(), query.is_ordered());
        let mut trial = Trial {
            reference,
            answers: vec![],
            verdict: Verdict::new(Outcome::Agree, ""),
            witnesses: paths[..1].to_vec(),
        };
        // Where PostgreSQL has no rows to give, the first path that has is the measure.
        let mut first: Option<(Path, Expected)> = None;
        let sessions = self.sessions.iter();
        for session in sessions.filter(|session| paths.contains(&session.path)) {
            let answer = session.run(&sql).await;
            let rows = answer.as_ref().map_err(QueryFailure::clone);
            let rows = rows.and_then(|answer| Ok(rows_of(&answer.batches)?));
            let mut verdict = Verdict::of(&trial.reference, &rows, is_ordered);
            let mut witnesses = vec![session.path];
            if let (Outcome::PostgresFails, Ok(answer), Ok(rows)) = (verdict.outcome, &answer, rows)
            {
                match &first {
                    Some((path, expected)) if !expected.is_met_by(&rows, is_ordered) => {
                        verdict = Verdict::new(Outcome::Differ, "from another path");
                        witnesses.push(*path);
                    }
                    Some(_) => {}
                    None => {
                        let columns = names(&answer.batches);
                        first = Some((session.path, Expected { columns, rows }));
                    }
                }
            }
            if verdict.outcome > trial.verdict.outcome {
                (trial.verdict, trial.witnesses) = (verdict, witnesses);
            }
            trial.answers.push((session.path, answer));
        }
        trial
    }
}

fn names(batches: &[RecordBatch]) -> Vec<String> {
    let fields = batches.first().map(|batch| batch.schema_ref().fields());
    let fields = fields.into_iter().flatten();
    fields.map(|field| field.name().clone()).collect()
}

async fn set_up(session: &PathSession, sql: &str) -> Result<()> {
    match session.run(sql).await {
        Ok(_) => Ok(()),
        Err(failure) => Err(format!("Nearside fails on {sql}: {failure}").into()),
    }
}
