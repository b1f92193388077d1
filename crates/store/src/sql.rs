//! Small conveniences over rusqlite that every table uses.

use std::ops::Deref;

use rusqlite::types::{Assign, FromSql, FromSqlError, FromSqlResult, ValueRef};
use rusqlite::{Connection, OptionalExtension, Params, Row, ToSql};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::Result;

/// A column that holds JSON text.
pub(crate) struct Json<T>(pub T);

impl<T: Serialize> ToSql for Json<T> {
    fn to_sql(&self, slot: Assign<'_>) -> rusqlite::Result<()> {
        let text =
            serde_json::to_string(&self.0).map_err(|error| rusqlite::Error::ToSqlConversionFailure(error.into()))?;
        text.to_sql(slot)
    }
}

impl<T: DeserializeOwned> FromSql for Json<T> {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        serde_json::from_slice(value.as_bytes()?).map(Self).map_err(FromSqlError::other)
    }
}

/// Cached statements, with the store's errors.
pub(crate) trait Sql {
    /// Runs a statement, and gives the number of rows changed.
    fn run(&self, sql: &str, params: impl Params) -> Result<usize>;
    fn first<T>(
        &self,
        sql: &str,
        params: impl Params,
        map: impl FnOnce(&Row) -> rusqlite::Result<T>,
    ) -> Result<Option<T>>;
    fn all<T>(&self, sql: &str, params: impl Params, map: impl FnMut(&Row) -> rusqlite::Result<T>) -> Result<Vec<T>>;
}

impl Sql for Connection {
    fn run(&self, sql: &str, params: impl Params) -> Result<usize> {
        Ok(self.prepare_cached(sql)?.execute(params)?)
    }

    fn first<T>(
        &self,
        sql: &str,
        params: impl Params,
        map: impl FnOnce(&Row) -> rusqlite::Result<T>,
    ) -> Result<Option<T>> {
        Ok(self.prepare_cached(sql)?.query_row(params, map).optional()?)
    }

    fn all<T>(&self, sql: &str, params: impl Params, map: impl FnMut(&Row) -> rusqlite::Result<T>) -> Result<Vec<T>> {
        Ok(self.prepare_cached(sql)?.query_map(params, map)?.collect::<rusqlite::Result<_>>()?)
    }
}

/// A transaction that holds the write lock, and is rolled back unless it is committed. Unlike rusqlite's own, it does not
/// have SQLite parse its two statements again for every step.
pub(crate) struct Transaction<'a>(&'a Connection);

impl<'a> Transaction<'a> {
    pub fn begin(connection: &'a Connection) -> Result<Self> {
        connection.run("BEGIN IMMEDIATE", []).map(|_| Self(connection))
    }

    pub fn commit(self) -> Result<()> {
        self.0.run("COMMIT", []).map(drop)
    }
}

impl Deref for Transaction<'_> {
    type Target = Connection;

    fn deref(&self) -> &Connection {
        self.0
    }
}

impl Drop for Transaction<'_> {
    fn drop(&mut self) {
        if !self.0.is_autocommit() {
            let _ = self.0.run("ROLLBACK", []);
        }
    }
}

/// A count as SQLite's signed integer. No counter of Rondo's comes near the difference.
pub(crate) fn int(count: u64) -> i64 {
    i64::try_from(count).unwrap_or(i64::MAX)
}
