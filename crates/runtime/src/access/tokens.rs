//! Tokens: making them, looking them up and revoking them.

use super::{Caller, Role, Token};
use crate::{Error, Result, Runtime, Subject, Workspace, random_hex};

const MAX_USER_CHARS: usize = 100;

/// The token that `secret` stands for, unless it is unknown or revoked.
pub fn authenticate(runtime: &Runtime, secret: &str) -> Result<Option<Token>> {
    Ok(runtime.store.token_of(secret)?)
}

/// Whether a token has not been revoked since it was authenticated. Long replies ask from time to time.
pub fn is_still_valid(runtime: &Runtime, token: &Token) -> Result<bool> {
    Ok(runtime.store.has_token(&token.id)?)
}

/// Makes a token, and gives it with its secret, which cannot be had again. With no `workspaces` it reaches all.
pub fn create_token(caller: &Caller, user: &str, role: Role, workspaces: &[Workspace]) -> Result<(Token, String)> {
    caller.check_unlimited("make tokens")?;
    let user = user.trim();
    if !(1..=MAX_USER_CHARS).contains(&user.chars().count()) || user.contains(char::is_control) {
        return Err(Error::invalid("a user's name has 1 to 100 characters, and no control character"));
    }
    if role == Role::Worker && !workspaces.is_empty() {
        return Err(Error::invalid("a worker's token cannot be limited to workspaces")
            .with_hint("choose a worker's repositories with `rondo worker --repo`"));
    }
    let ids: Vec<_> = workspaces.iter().map(|workspace| workspace.id.clone()).collect();
    let token = Token {
        id: format!("tok_{}", random_hex::<6>()?),
        user: user.into(),
        role,
        workspaces: if ids.is_empty() { None } else { Some(ids) },
        created_at: caller.runtime.timestamp(),
    };
    let secret = format!("rondo_{}", random_hex::<24>()?);
    caller.runtime.store.add_token(&token, &secret)?;
    Ok((token, secret))
}

/// Lists every token, newest first.
pub fn tokens(caller: &Caller) -> Result<Vec<Token>> {
    caller.check_unlimited("list tokens")?;
    Ok(caller.runtime.store.tokens()?)
}

/// Revokes a token, and gives it as it was.
pub fn revoke_token(caller: &Caller, id: &str) -> Result<Token> {
    caller.check_unlimited("revoke tokens")?;
    let removed = caller.runtime.store.remove_token(id)?;
    removed.ok_or_else(|| Error::not_found(Subject::Token, id).with_hint("see `rondo token list`"))
}
