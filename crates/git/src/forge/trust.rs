//! Whom Rondo listens to: people with write permission, and the accounts that the user has listed.
//!
//! The `author_association` that comes with a comment is never read. A member or a collaborator may have no right to write.

use serde::{Deserialize, Serialize};

use super::http::in_path;
use super::{Account, Forge, ForgeError, ForgeResult};

/// An account, as GitHub's REST API gives it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct User {
    pub login: String,
    #[serde(rename = "type")]
    kind: String,
}

impl From<User> for Account {
    fn from(User { login, kind }: User) -> Self {
        Self { is_bot: kind != "User" || login.ends_with("[bot]"), login }
    }
}

impl Forge {
    /// Whether the user has listed this account. A bot's name ends in `[bot]`, which no person's can.
    pub(super) fn is_listed(&self, login: &str) -> bool {
        self.settings.trusted.iter().flatten().any(|listed| listed.eq_ignore_ascii_case(login))
    }

    /// Whether what this account writes may reach an agent. `None` is an account that is gone.
    pub(super) fn trusts(&self, account: Option<&Account>) -> ForgeResult<bool> {
        let Some(Account { login, is_bot }) = account else { return Ok(false) };
        if self.is_listed(login) || *is_bot {
            return Ok(self.is_listed(login));
        }
        if let Some(known) = self.writers.borrow().get(login) {
            return Ok(*known);
        }
        let may_write = self.may_write(login)?;
        self.writers.borrow_mut().insert(login.clone(), may_write);
        Ok(may_write)
    }

    fn may_write(&self, login: &str) -> ForgeResult<bool> {
        #[derive(Serialize, Deserialize)]
        struct Rights {
            /// `maintain` is given as `write`, and `triage` as `read`.
            permission: String,
        }
        match self.get::<Rights>(&format!("/collaborators/{}/permission", in_path(login))) {
            Ok(Rights { permission }) => Ok(permission == "write" || permission == "admin"),
            Err(ForgeError::Refused { status: 404, .. }) => Ok(false),
            // Only those who may write themselves are told, which whoever works from a fork may not.
            Err(ForgeError::Refused { status: 403, message }) if message.contains("push access") => Ok(false),
            Err(other) => Err(other),
        }
    }

    /// Whether this is the account that `gh` is logged in as.
    pub(super) fn is_own(&self, account: Option<&Account>) -> ForgeResult<bool> {
        if self.own_login.get().is_none() {
            // An app's token cannot ask the REST API who it is.
            let data = self.graphql("query { viewer { login } }", serde_json::json!({}))?;
            self.own_login.get_or_init(|| data["viewer"]["login"].as_str().unwrap_or_default().into());
        }
        Ok(account.map(|account| &account.login) == self.own_login.get())
    }
}
