//! Who is calling. A handler takes [`Viewer`], [`Approver`], [`Operator`] or [`Worker`] as its first argument.
//!
//! Use cases check access themselves. Naming the role here refuses a request before its body is read.

use std::ops::Deref;

use axum::Json;
use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use rondo_runtime::access::{self, Role, Token};
use rondo_runtime::{Caller, Error, ErrorCode, Result, Workspace};

use crate::error::{ApiError, Created, HttpCode, JsonResult};
use crate::state::Server;

/// The header that chooses a request's workspace.
pub const WORKSPACE_HEADER: &str = "X-Workspace-ID";

pub type Viewer = AtLeast<{ Role::Viewer as u8 }>;
pub type Approver = AtLeast<{ Role::Approver as u8 }>;
pub type Operator = AtLeast<{ Role::Operator as u8 }>;

/// A request with a token of the role `worker`, and no other.
pub struct Worker;

/// A client whose token has this role, or one above it.
pub struct AtLeast<const ROLE: u8>(Client);

/// The sender of a request, who has shown a valid token.
#[derive(Clone)]
pub struct Client {
    pub server: Server,
    pub token: Token,
    /// The id in [`WORKSPACE_HEADER`].
    workspace: Option<String>,
}

impl Client {
    /// Reads the request's token, and refuses one that is missing, unknown, or has a role below `role`.
    async fn authenticate(parts: &Parts, server: &Server, role: Role) -> Result<Self, ApiError> {
        let unauthenticated = |cause: &str| {
            let message = format!("{cause}; `rondo token create --user NAME` makes a token");
            ApiError::new(HttpCode::AuthenticationRequired, message)
        };
        let text = |name: &str| parts.headers.get(name).map(|value| String::from_utf8_lossy(value.as_bytes()));
        let authorization = text(header::AUTHORIZATION.as_str()).unwrap_or_default();
        let secret = match authorization.split_once(' ') {
            Some((scheme, secret)) if scheme.eq_ignore_ascii_case("bearer") => secret.trim().to_owned(),
            _ => return Err(unauthenticated("send `Authorization: Bearer TOKEN`")),
        };
        let token = server.work(move |runtime| {
            let Some(token) = access::authenticate(runtime, &secret)? else { return Ok(None) };
            Caller::of_token(runtime, &token).require(role, "this")?;
            Ok(Some(token))
        });
        let token = token.await?.ok_or_else(|| unauthenticated("the token is unknown or revoked"))?;
        let workspace = text(WORKSPACE_HEADER).filter(|id| !id.is_empty()).map(String::from);
        Ok(Self { server: server.clone(), token, workspace })
    }

    /// Runs a use case with the token's rights.
    pub async fn work<T: Send + 'static>(&self, work: impl FnOnce(&Caller) -> Result<T> + Send + 'static) -> Result<T> {
        let token = self.token.clone();
        self.server.work(move |runtime| work(&Caller::of_token(runtime, &token))).await
    }

    /// Replies with the result of a use case in the workspace that the request chose.
    pub async fn reply<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Caller, &Workspace) -> Result<T> + Send + 'static,
    ) -> JsonResult<T> {
        let chosen = self.workspace.clone();
        self.reply_anywhere(move |caller| work(caller, &access::choose_workspace(caller, chosen.as_deref())?)).await
    }

    /// The same as [`Self::reply`], with the status 201.
    pub async fn create<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Caller, &Workspace) -> Result<T> + Send + 'static,
    ) -> Created<T> {
        Ok((StatusCode::CREATED, self.reply(work).await?))
    }

    /// Replies with the result of a use case that belongs to no workspace.
    pub async fn reply_anywhere<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Caller) -> Result<T> + Send + 'static,
    ) -> JsonResult<T> {
        Ok(Json(self.work(work).await?))
    }

    /// Whether the token has not been revoked meanwhile. Endless replies ask from time to time.
    pub async fn is_still_valid(&self) -> Result<bool> {
        let token = self.token.clone();
        self.server.work(move |runtime| access::is_still_valid(runtime, &token)).await
    }
}

impl<const ROLE: u8> FromRequestParts<Server> for AtLeast<ROLE> {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, server: &Server) -> Result<Self, ApiError> {
        Ok(Self(Client::authenticate(parts, server, Role::ALL[usize::from(ROLE)]).await?))
    }
}

impl FromRequestParts<Server> for Worker {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, server: &Server) -> Result<Self, ApiError> {
        let role = Client::authenticate(parts, server, Role::Worker).await?.token.role;
        if role != Role::Worker {
            let message = format!("this needs the role `worker`, and the token has `{}`", role.name());
            return Err(Error::refused(message).coded(ErrorCode::InsufficientRole).into());
        }
        Ok(Self)
    }
}

impl<const ROLE: u8> Deref for AtLeast<ROLE> {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.0
    }
}
