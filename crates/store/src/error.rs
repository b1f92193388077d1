//! What can go wrong with the store.

use rusqlite::ErrorCode;

use crate::blobs::MissingBlob;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the store was written by a newer release of Rondo (format {found}; this release reads up to {known})")]
    TooNew { found: u32, known: u32 },
    #[error("the store is locked by another process")]
    Locked,
    #[error("the store cannot be written: the disk is full")]
    DiskFull,
    #[error("a record in the store is damaged: {0}")]
    Damaged(String),
    /// Sound JSON of a shape that this release does not know, which another may.
    #[error("this release of Rondo cannot read {what}: {cause}")]
    Unfamiliar { what: String, cause: String },
    #[error("the store failed: {0}")]
    Sqlite(rusqlite::Error),
    #[error("{}", describe(.0))]
    Io(#[from] std::io::Error),
}

impl Error {
    /// What the user can do about it.
    pub fn hint(&self) -> &'static str {
        match self {
            Self::TooNew { .. } => "upgrade Rondo, or set RONDO_HOME to use another store; this one is untouched",
            Self::Locked => "close whatever holds a write transaction on rondo.db, then try again; nothing was lost",
            Self::DiskFull => "free some space (`rondo gc` can help), then try again; nothing recorded was lost",
            Self::Damaged(_) => "other runs are not affected; start a new run in place of a damaged one",
            Self::Unfamiliar { .. } => "nothing was changed; go on under the release that wrote it",
            Self::Io(error) if is_missing_blob(error) => {
                "restore it from a backup, or start a new run in place of the one that needs it"
            }
            Self::Sqlite(_) | Self::Io(_) => "check the space and permissions of the folder that `rondo doctor` names",
        }
    }
}

fn is_missing_blob(error: &std::io::Error) -> bool {
    error.get_ref().is_some_and(|cause| cause.is::<MissingBlob>())
}

fn describe(error: &std::io::Error) -> String {
    if is_missing_blob(error) { error.to_string() } else { format!("the store's folder cannot be used: {error}") }
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        match (error.sqlite_error_code(), error) {
            (Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked), _) => Self::Locked,
            (Some(ErrorCode::DiskFull), _) => Self::DiskFull,
            (_, rusqlite::Error::FromSqlConversionFailure(_, _, cause)) => {
                if cause.downcast_ref::<serde_json::Error>().is_some_and(serde_json::Error::is_data) {
                    Self::Unfamiliar { what: "a record in the store".into(), cause: cause.to_string() }
                } else {
                    Self::Damaged(cause.to_string())
                }
            }
            (_, error @ rusqlite::Error::InvalidColumnType(..)) => Self::Damaged(error.to_string()),
            (_, error) => Self::Sqlite(error),
        }
    }
}

impl From<Error> for rondo_machine::Failure {
    fn from(error: Error) -> Self {
        Self::new(rondo_machine::Code::Io, error.to_string()).with_hint(error.hint())
    }
}
