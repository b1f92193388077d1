//! Tokens, and the workspaces that they reach.

use std::path::Path;

use rondo_exec::git::some_of;
pub use rondo_store::{Role, Token};
use serde_json::json;

use crate::{Error, ErrorKind, Result, Runtime, Workspace, now, timestamp};

/// The code of a refusal that is about who asks, and not about what is asked.
pub const ACCESS_DENIED: &str = "workspace_access_denied";
const MAX_USER_CHARS: usize = 100;

/// Text that nobody can guess: twice as many hexadecimal digits as `BYTES`.
pub fn random_hex<const BYTES: usize>() -> Result<String> {
    let mut bytes = [0; BYTES];
    getrandom::fill(&mut bytes).map_err(|error| Error::new(ErrorKind::Internal, error))?;
    Ok(hex::encode(bytes))
}

impl Runtime {
    /// Gives the secret too, which cannot be had again. With no `workspaces` the token reaches all.
    pub fn create_token(&self, user: &str, role: Role, workspaces: &[Workspace]) -> Result<(Token, String)> {
        let user = user.trim();
        if !(1..=MAX_USER_CHARS).contains(&user.chars().count()) || user.contains(char::is_control) {
            return Err(Error::invalid("a user's name has 1 to 100 characters, and no control character"));
        }
        if role == Role::Worker && !workspaces.is_empty() {
            return Err(Error::invalid("a worker's token cannot be limited to workspaces")
                .with_hint("choose a worker's repositories with `rondo worker --repo`"));
        }
        let token = Token {
            id: format!("tok_{}", random_hex::<6>()?),
            user: user.into(),
            role,
            workspaces: (!workspaces.is_empty()).then(|| workspaces.iter().map(|it| it.id.clone()).collect()),
            created_at: timestamp(now()),
        };
        let secret = format!("rondo_{}", random_hex::<24>()?);
        self.store.add_token(&token, &secret)?;
        Ok((token, secret))
    }

    pub fn revoke_token(&self, id: &str) -> Result<Token> {
        self.store.remove_token(id)?.ok_or_else(|| Error::not_found("token", id).with_hint("see `rondo token list`"))
    }

    pub fn workspaces_of(&self, token: &Token) -> Result<Vec<Workspace>> {
        let mut workspaces = self.store.workspaces()?;
        workspaces.retain(|workspace| token.reaches(&workspace.id));
        Ok(workspaces)
    }

    /// Those that a caller who names none may mean. A demo's or a deleted one counts only where there is no other.
    pub fn likely_workspaces(&self, token: &Token) -> Result<Vec<Workspace>> {
        let demos = self.home.demos().canonicalize();
        let is_demo = |workspace: &Workspace| demos.as_ref().is_ok_and(|demos| workspace.root.starts_with(demos));
        let (likely, rest): (Vec<_>, Vec<_>) =
            self.workspaces_of(token)?.into_iter().partition(|it| !is_demo(it) && it.root.is_dir());
        Ok(if likely.is_empty() { rest } else { likely })
    }

    pub fn add_workspace(&self, token: &Token, folder: &Path) -> Result<Workspace> {
        if token.workspaces.is_some() {
            return Err(Error::refused("a token that is limited to workspaces cannot add one").coded(ACCESS_DENIED));
        }
        if !folder.is_absolute() || !folder.is_dir() {
            return Err(Error::field("root", "it must be the absolute path of a folder on the server"));
        }
        self.workspace(folder)
    }

    /// The workspace with this id, or else the only likely one.
    pub fn choose_workspace(&self, token: &Token, id: Option<&str>) -> Result<Workspace> {
        match id {
            Some(id) if token.reaches(id) => self.store.workspace(id)?.ok_or_else(|| Error::not_found("workspace", id)),
            Some(id) => Err(Error::refused(format!("this token does not reach workspace `{id}`")).coded(ACCESS_DENIED)),
            None => match &self.likely_workspaces(token)?[..] {
                [only] => Ok(only.clone()),
                all => {
                    let ids = Vec::from_iter(all.iter().map(|workspace| &workspace.id));
                    let named = Vec::from_iter(all.iter().map(|it| format!("`{}` ({})", it.id, it.name())));
                    Err(Error::refused(format!("there are several workspaces: {}", some_of(&named)))
                        .with_hint("choose one with the header X-Workspace-ID")
                        .coded("workspace_selection_required")
                        .detail("workspaces", json!(ids)))
                }
            },
        }
    }
}
