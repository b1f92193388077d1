//! Whoever asks for a use case: their name, their role and the workspaces that they reach.

use rondo_spec::task::Actor;

use super::{Role, Token};
use crate::{Error, ErrorCode, Result, Runtime};

/// A person, an agent or Rondo itself, together with the runtime that they are calling.
#[derive(Debug, Clone)]
pub struct Caller {
    pub(crate) runtime: Runtime,
    actor: Actor,
    role: Role,
    /// The ids of the only workspaces within reach. Unset: all.
    workspaces: Option<Vec<String>>,
}

impl Caller {
    /// The person at this machine. They can read the store's files, so nothing is kept from them.
    pub fn local(runtime: &Runtime, user: &str) -> Self {
        Self::unlimited(runtime, Actor::Person(user.into()))
    }

    /// Whoever has shown the secret of `token`.
    pub fn of_token(runtime: &Runtime, token: &Token) -> Self {
        Self {
            runtime: runtime.clone(),
            actor: Actor::Person(token.user.clone()),
            role: token.role,
            workspaces: token.workspaces.clone(),
        }
    }

    /// An operator of every workspace. What an agent may do is limited by its tool policy instead.
    pub(crate) fn unlimited(runtime: &Runtime, actor: Actor) -> Self {
        Self { runtime: runtime.clone(), actor, role: Role::Operator, workspaces: None }
    }

    /// The same rights under another name.
    pub(crate) fn acting_as(&self, actor: Actor) -> Self {
        Self { actor, ..self.clone() }
    }

    pub fn runtime(&self) -> &Runtime {
        &self.runtime
    }

    /// Who this is, as tasks record it.
    pub fn actor(&self) -> &Actor {
        &self.actor
    }

    /// Who this is, as runs and decisions record it.
    pub fn name(&self) -> String {
        self.actor.to_string()
    }

    pub fn role(&self) -> Role {
        self.role
    }

    /// Whether the caller has `role`, or one above it.
    pub fn may(&self, role: Role) -> bool {
        self.role >= role
    }

    /// Whether the workspace with this id is within reach.
    pub fn reaches(&self, workspace: &str) -> bool {
        self.workspaces.as_ref().is_none_or(|only| only.iter().any(|id| id == workspace))
    }

    /// Whether some workspaces are out of reach.
    pub fn is_limited(&self) -> bool {
        self.workspaces.is_some()
    }

    /// Refuses a caller whose role is below `role`. `what` names the request, as in "this command".
    pub fn require(&self, role: Role, what: &str) -> Result<()> {
        if self.may(role) {
            return Ok(());
        }
        let message = format!("{what} needs the role `{}`, and the token has `{}`", role.name(), self.role.name());
        Err(Error::refused(message).coded(ErrorCode::InsufficientRole))
    }

    /// Refuses a caller who may not act as `role` in the workspace with this id. Use cases begin with it.
    pub(crate) fn check(&self, role: Role, workspace: &str) -> Result<()> {
        self.require(role, "this")?;
        if self.reaches(workspace) {
            return Ok(());
        }
        let message = format!("this token does not reach workspace `{workspace}`");
        Err(Error::refused(message).coded(ErrorCode::WorkspaceAccessDenied))
    }

    /// Refuses all but an operator of every workspace, for a use case that concerns the whole store.
    pub(crate) fn check_unlimited(&self, what: &str) -> Result<()> {
        self.require(Role::Operator, "this")?;
        if self.is_limited() {
            let message = format!("a token that is limited to workspaces cannot {what}");
            return Err(Error::refused(message).coded(ErrorCode::WorkspaceAccessDenied));
        }
        Ok(())
    }

    /// The ids of the workspaces that a query covers: `workspace` or, with none named, all within reach. `None` is all.
    pub(crate) fn within(&self, workspace: Option<&str>) -> Result<Option<Vec<String>>> {
        if let Some(id) = workspace {
            self.check(Role::Viewer, id)?;
            return Ok(Some(vec![id.into()]));
        }
        self.require(Role::Viewer, "this")?;
        Ok(self.workspaces.clone())
    }

    /// The same as [`Self::within`], for queries that take one workspace at a time, or `None` for all.
    pub(crate) fn scopes(&self, workspace: Option<&str>) -> Result<Vec<Option<String>>> {
        let Some(mut ids) = self.within(workspace)? else { return Ok(vec![None]) };
        ids.sort();
        ids.dedup();
        Ok(ids.into_iter().map(Some).collect())
    }
}
