//! Who may use the server: tokens, and each user's defaults.

use jiff::Timestamp;
use rondo_spec::loops::Scope;
use rondo_spec::suggest::choices;
use serde::{Deserialize, Serialize};
use strum::{EnumString, IntoStaticStr, VariantArray};

use crate::blobs::digest;
use crate::sql::{Json, Sql};
use crate::{Result, Store};

/// From `Viewer` on, each may do all that those before it may.
#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    utoipa::ToSchema,
    EnumString,
    IntoStaticStr,
    VariantArray,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", parse_err_ty = String, parse_err_fn = unknown_role)]
pub enum Role {
    /// Carries out launches, and may do nothing that the others may.
    Worker,
    Viewer,
    Approver,
    Operator,
}

/// What a secret stands for.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Token {
    pub id: String,
    pub user: String,
    pub role: Role,
    /// The ids of the only workspaces that it reaches. Unset: all.
    pub workspaces: Option<Vec<String>>,
    pub created_at: Timestamp,
}

impl Role {
    /// Every variant, in the order of declaration.
    pub const ALL: [Self; Self::VARIANTS.len()] = *Self::VARIANTS.first_chunk().unwrap();

    pub fn name(self) -> &'static str {
        self.into()
    }
}

/// The error for text that names no role.
fn unknown_role(name: &str) -> String {
    choices(name, Role::ALL.map(Role::name))
}

impl Token {
    /// Whether it may be used in the workspace with this id.
    pub fn reaches(&self, workspace: &str) -> bool {
        self.workspaces.as_ref().is_none_or(|only| only.iter().any(|id| id == workspace))
    }
}

impl Store {
    /// Stores a token under the hash of its secret.
    pub fn add_token(&self, token: &Token, secret: &str) -> Result<()> {
        let row = (&token.id, digest(secret.as_bytes()), Json(token));
        self.write(|tx| tx.run("INSERT INTO tokens VALUES (?, ?, ?)", row)).map(drop)
    }

    /// The token that a secret stands for.
    pub fn token_of(&self, secret: &str) -> Result<Option<Token>> {
        let sql = "SELECT body FROM tokens WHERE hash = ?";
        self.read().first(sql, [digest(secret.as_bytes())], |row| Ok(row.get::<_, Json<_>>(0)?.0))
    }

    pub fn has_token(&self, id: &str) -> Result<bool> {
        Ok(self.read().first("SELECT 1 FROM tokens WHERE id = ?", [id], |_| Ok(()))?.is_some())
    }

    /// Every token, newest first.
    pub fn tokens(&self) -> Result<Vec<Token>> {
        self.read().all("SELECT body FROM tokens ORDER BY rowid DESC", [], |row| Ok(row.get::<_, Json<_>>(0)?.0))
    }

    /// Removes a token, and gives it as it was.
    pub fn remove_token(&self, id: &str) -> Result<Option<Token>> {
        let sql = "DELETE FROM tokens WHERE id = ? RETURNING body";
        self.write(|tx| tx.first(sql, [id], |row| Ok(row.get::<_, Json<_>>(0)?.0)))
    }

    /// The harness and model for a user's loop activities that name none.
    pub fn user_defaults(&self, user: &str) -> Result<Scope> {
        read_defaults(&self.read(), user)
    }

    pub fn change_user_defaults(&self, user: &str, change: impl FnOnce(&mut Scope)) -> Result<Scope> {
        self.write(|tx| {
            let mut defaults = read_defaults(tx, user)?;
            change(&mut defaults);
            tx.run("INSERT OR REPLACE INTO user_defaults VALUES (?, ?)", (user, Json(&defaults)))?;
            Ok(defaults)
        })
    }
}

fn read_defaults(connection: &rusqlite::Connection, user: &str) -> Result<Scope> {
    let sql = "SELECT body FROM user_defaults WHERE user = ?";
    Ok(connection.first(sql, [user], |row| Ok(row.get::<_, Json<_>>(0)?.0))?.unwrap_or_default())
}
