//! Lists of runs, and what a list asks about all of its rows at once.

use rondo_machine::Millis;
use rusqlite::{Connection, Row, ToSql};

use crate::sql::{Json, Sql};
use crate::{Result, Run, RunStatus, Store};

/// Which runs to list. What is unset does not narrow the list.
#[derive(Debug, Clone, Default)]
pub struct RunFilter {
    pub workspace: Option<String>,
    pub job: Option<String>,
    pub job_id: Option<String>,
    pub parent: Option<String>,
    /// Any of these stored statuses; all when empty.
    pub statuses: Vec<RunStatus>,
    pub created_from: Option<Millis>,
    pub offset: u32,
    /// Unset: no limit.
    pub limit: Option<u32>,
}

impl RunFilter {
    /// The table and index to read. Open runs are few among all, so it is quicker to sort them than to look for them in
    /// order.
    fn source(&self) -> &'static str {
        let includes_ended = self.statuses.is_empty() || self.statuses.iter().any(|status| status.has_ended());
        if includes_ended { "runs" } else { "runs INDEXED BY runs_by_status" }
    }

    /// Runs `head`, the filter's conditions and `tail` as one query. Only the conditions in use appear, so that SQLite
    /// can pick an index.
    fn query<T>(
        &self,
        connection: &Connection,
        head: &str,
        tail: &str,
        map: fn(&Row) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        let mut sql = format!("{head} WHERE 1");
        let mut params: Vec<&dyn ToSql> = Vec::new();
        let Self { workspace, job, job_id, parent, .. } = self;
        for (column, value) in [("workspace", workspace), ("job", job), ("job_id", job_id), ("parent", parent)] {
            if let Some(value) = value {
                sql += &format!(" AND {column} = ?");
                params.push(value);
            }
        }
        if let Some(from) = &self.created_from {
            sql += " AND created_at >= ?";
            params.push(from);
        }
        if !self.statuses.is_empty() {
            sql += &format!(" AND status IN ({})", vec!["?"; self.statuses.len()].join(", "));
            params.extend(self.statuses.iter().map(|status| status as &dyn ToSql));
        }
        connection.all(&(sql + tail), params.as_slice(), map)
    }
}

impl Store {
    /// The runs that fit `filter`, newest first.
    pub fn runs(&self, filter: &RunFilter) -> Result<Vec<Run>> {
        let page = format!(" ORDER BY key DESC LIMIT {} OFFSET {}", filter.limit.map_or(-1, i64::from), filter.offset);
        filter.query(&self.read(), &format!("SELECT * FROM {}", filter.source()), &page, Run::from_row)
    }

    pub fn count_runs(&self, filter: &RunFilter) -> Result<u32> {
        let head = match (&filter.job, &filter.parent, filter.created_from) {
            (None, None, None) => "SELECT coalesce(sum(count), 0) FROM run_counts".into(),
            _ => format!("SELECT count(*) FROM {}", filter.source()),
        };
        Ok(filter.query(&self.read(), &head, "", |row| row.get(0))?.pop().unwrap_or_default())
    }

    /// The ids of those among `runs` that have started others.
    pub fn parents_among(&self, runs: &[Run]) -> Result<Vec<String>> {
        let sql = "SELECT DISTINCT parent FROM runs WHERE parent IN (SELECT value FROM json_each(?))";
        self.read().all(sql, [ids(runs)], |row| row.get(0))
    }

    /// The ids of those among `runs` that have a failed step, or are above a run that has one.
    pub fn with_failed_steps(&self, runs: &[Run]) -> Result<Vec<String>> {
        // SQLite makes a join of an `EXISTS`, and then reads the steps of all runs.
        let sql = "WITH RECURSIVE tree (top, key, id) AS (
                     SELECT id, key, id FROM runs WHERE id IN (SELECT value FROM json_each(?))
                     UNION ALL SELECT top, runs.key, runs.id FROM tree JOIN runs ON parent = tree.id)
                   SELECT DISTINCT top FROM tree WHERE (SELECT count(*) FROM steps WHERE status = 'failed'
                     AND steps.key BETWEEN tree.key << 32 AND tree.key << 32 | 0xffffffff) > 0";
        self.read().all(sql, [ids(runs)], |row| row.get(0))
    }
}

fn ids(runs: &[Run]) -> Json<Vec<&str>> {
    Json(runs.iter().map(|run| run.id.as_str()).collect())
}
