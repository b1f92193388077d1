//! Tells a parent that waits for a child when that child moves on.
//!
//! Each side looks at the other in the transaction that records its own change, so no order of the two loses the news.

use rondo_machine::{Event, Wait};
use rusqlite::Connection;

use crate::sql::Sql;
use crate::{Batch, Result, RunKey, signals};

/// For a parent's commit: signals it about each child that has moved on since its step saw that child waiting.
pub(crate) fn check_awaited(connection: &Connection, batch: &Batch) -> Result<()> {
    for record in batch.records {
        let Some(Wait::Child { run, wakes_at, .. }) = &record.wait else { continue };
        let sql = "SELECT 1 FROM runs WHERE id = ? AND status = 'waiting' AND wake_at IS ?";
        if connection.first(sql, (run, wakes_at), |_| Ok(()))?.is_none() {
            signals::leave(connection, batch.run, &Event::ChildMoved { run: run.clone() }, batch.now)?;
        }
    }
    Ok(())
}

/// For a child's commit that changes where it stands: signals its parent, if a step there waits for it.
pub(crate) fn tell_parent(connection: &Connection, batch: &Batch) -> Result<()> {
    let sql =
        "SELECT parent.key, child.id FROM runs child JOIN runs parent ON parent.id = child.parent WHERE child.key = ?";
    let found = connection.first(sql, [batch.run.0], |row| Ok((RunKey(row.get(0)?), row.get::<_, String>(1)?)))?;
    let Some((parent, run)) = found else { return Ok(()) };
    let (from, to) = parent.rows();
    let sql =
        "SELECT 1 FROM steps WHERE key BETWEEN ? AND ? AND status = 'waiting' AND body ->> '$.wait.child.run' = ?";
    if connection.first(sql, (from, to, &run), |_| Ok(()))?.is_some() {
        signals::leave(connection, parent, &Event::ChildMoved { run }, batch.now)?;
    }
    Ok(())
}
