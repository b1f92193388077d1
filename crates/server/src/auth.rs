//! Who is calling. A handler takes [`Viewer`], [`Approver`] or [`Operator`] as its first argument.

use std::ops::Deref;

use axum::Json;
use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use rondo_runtime::access::{Role, Token};
use rondo_runtime::{Result, Runtime, Workspace};

use crate::error::{ApiError, Created, Reply};
use crate::state::Server;

pub const WORKSPACE_HEADER: &str = "X-Workspace-ID";

pub type Viewer = AtLeast<{ Role::Viewer as u8 }>;
pub type Approver = AtLeast<{ Role::Approver as u8 }>;
pub type Operator = AtLeast<{ Role::Operator as u8 }>;

pub struct AtLeast<const ROLE: u8>(Caller);

#[derive(Clone)]
pub struct Caller {
    pub server: Server,
    pub token: Token,
    workspace: Option<String>,
}

impl Caller {
    /// Runs a use case in the workspace that the request chose.
    pub async fn reply<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Runtime, &Workspace, &Token) -> Result<T> + Send + 'static,
    ) -> Reply<T> {
        let chosen = self.workspace.clone();
        self.reply_anywhere(move |runtime, token| {
            work(runtime, &runtime.choose_workspace(token, chosen.as_deref())?, token)
        })
        .await
    }

    pub async fn create<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Runtime, &Workspace, &Token) -> Result<T> + Send + 'static,
    ) -> Created<T> {
        Ok((StatusCode::CREATED, self.reply(work).await?))
    }

    /// Runs a use case that belongs to no workspace.
    pub async fn reply_anywhere<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Runtime, &Token) -> Result<T> + Send + 'static,
    ) -> Reply<T> {
        let token = self.token.clone();
        Ok(Json(self.server.work(move |runtime| work(runtime, &token)).await?))
    }
}

impl<const ROLE: u8> FromRequestParts<Server> for AtLeast<ROLE> {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, server: &Server) -> Result<Self, ApiError> {
        let text = |name: &str| parts.headers.get(name).map(|value| String::from_utf8_lossy(value.as_bytes()));
        let secret = text(header::AUTHORIZATION.as_str()).and_then(|value| {
            let (scheme, secret) = value.split_once(' ')?;
            scheme.eq_ignore_ascii_case("bearer").then(|| secret.trim().to_owned())
        });
        let workspace = text(WORKSPACE_HEADER).filter(|id| !id.is_empty()).map(String::from);
        let is_given = secret.is_some();
        let token = match secret {
            Some(secret) => server.work(move |runtime| Ok(runtime.store.token_of(&secret)?)).await?,
            None => None,
        };
        let token = token.ok_or_else(|| {
            let cause = if is_given { "the token is unknown or revoked" } else { "send `Authorization: Bearer TOKEN`" };
            let message = format!("{cause}; `rondo token create --user NAME` makes a token");
            ApiError::new(StatusCode::UNAUTHORIZED, "authentication_required", message)
        })?;
        let needed = Role::ALL[usize::from(ROLE)];
        if token.role < needed {
            let message = format!("this needs the role `{}`, and the token has `{}`", needed.name(), token.role.name());
            return Err(ApiError::new(StatusCode::FORBIDDEN, "insufficient_role", message));
        }
        Ok(Self(Caller { server: server.clone(), token, workspace }))
    }
}

impl<const ROLE: u8> Deref for AtLeast<ROLE> {
    type Target = Caller;

    fn deref(&self) -> &Caller {
        &self.0
    }
}
