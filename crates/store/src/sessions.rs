//! The browsers that are signed in, and the replies to requests that they may send again.

use rondo_machine::Millis;
use serde_json::Value;

use crate::blobs::digest;
use crate::sql::{Json, Sql};
use crate::{Result, Store, Token};

/// Whose a session is.
#[derive(Debug, Clone)]
pub struct SessionOwner {
    pub user: String,
    /// What it was begun with. Unset for the person at the machine.
    pub token: Option<Token>,
}

/// How far a request has come that is carried out only once.
#[derive(Debug, Clone, PartialEq)]
pub enum RequestState {
    Begun,
    Answered(Value),
}

impl Store {
    /// Stores a session under the hash of its secret, and forgets those that have run out.
    pub fn add_session(&self, secret: &str, owner: &SessionOwner, now: Millis, ends_at: Millis) -> Result<()> {
        let row = (digest(secret.as_bytes()), &owner.user, owner.token.as_ref().map(|token| &token.id), ends_at);
        self.write(|tx| {
            tx.run("DELETE FROM sessions WHERE ends_at <= ?", [now])?;
            tx.run("INSERT INTO sessions VALUES (?, ?, ?, ?)", row).map(drop)
        })
    }

    /// The owner of the session with this secret, unless it has ended. It ends with its token.
    pub fn session(&self, secret: &str, now: Millis) -> Result<Option<SessionOwner>> {
        let sql = "SELECT user, body FROM sessions LEFT JOIN tokens ON tokens.id = token
                   WHERE sessions.hash = ? AND ends_at > ? AND (token IS NULL OR body IS NOT NULL)";
        self.read().first(sql, (digest(secret.as_bytes()), now), |row| {
            Ok(SessionOwner { user: row.get(0)?, token: row.get::<_, Option<Json<_>>>(1)?.map(|token| token.0) })
        })
    }

    pub fn remove_session(&self, secret: &str) -> Result<()> {
        self.write(|tx| tx.run("DELETE FROM sessions WHERE hash = ?", [digest(secret.as_bytes())])).map(drop)
    }

    /// Removes the session with this secret, and all that have the same user and token.
    pub fn remove_sessions_like(&self, secret: &str) -> Result<()> {
        let sql = "DELETE FROM sessions WHERE (user, token) IS (SELECT user, token FROM sessions WHERE hash = ?)";
        self.write(|tx| tx.run(sql, [digest(secret.as_bytes())])).map(drop)
    }

    pub fn request(&self, key: &str) -> Result<Option<RequestState>> {
        self.read().first("SELECT reply FROM requests WHERE key = ?", [key], |row| {
            Ok(row.get::<_, Option<Json<_>>>(0)?.map_or(RequestState::Begun, |reply| RequestState::Answered(reply.0)))
        })
    }

    /// Records that a request is being carried out, and forgets those from before `oldest`.
    pub fn begin_request(&self, key: &str, now: Millis, oldest: Millis) -> Result<()> {
        self.write(|tx| {
            tx.run("DELETE FROM requests WHERE at < ?", [oldest])?;
            tx.run("INSERT INTO requests VALUES (?, ?, NULL)", (key, now)).map(drop)
        })
    }

    /// Keeps the reply to a request. One with no reply is forgotten, so that it can be tried again.
    pub fn end_request(&self, key: &str, reply: Option<&Value>) -> Result<()> {
        self.write(|tx| match reply {
            Some(reply) => tx.run("UPDATE requests SET reply = ? WHERE key = ?", (Json(reply), key)),
            None => tx.run("DELETE FROM requests WHERE key = ?", [key]),
        })
        .map(drop)
    }
}
