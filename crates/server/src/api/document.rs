//! Adds to the OpenAPI document what all routes share: the token, the workspace and the error body.

use axum::http::StatusCode;
use rondo_runtime::access::Role;
use utoipa::OpenApi as _;
use utoipa::openapi::path::{Operation, ParameterBuilder, ParameterIn};
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityRequirement, SecurityScheme};
use utoipa::openapi::{Content, Info, Object, OpenApi, Ref, ResponseBuilder, Type};

use crate::auth::WORKSPACE_HEADER;
use crate::error::ErrorBody;

/// The tag of the routes that belong to no workspace.
pub const ACCOUNT: &str = "account";
const SCHEME: &str = "token";
const ERRORS: [StatusCode; 6] = [
    StatusCode::UNAUTHORIZED,
    StatusCode::FORBIDDEN,
    StatusCode::NOT_FOUND,
    StatusCode::CONFLICT,
    StatusCode::PAYLOAD_TOO_LARGE,
    StatusCode::UNPROCESSABLE_ENTITY,
];

#[derive(utoipa::OpenApi)]
#[openapi(components(schemas(ErrorBody)))]
struct Shared;

pub fn complete(mut document: OpenApi) -> OpenApi {
    document.merge(Shared::openapi());
    document.info = Info::new("Rondo", env!("CARGO_PKG_VERSION"));
    document.info.description = Some("Each operation's security names the least role that may call it.".into());
    let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    document.components.get_or_insert_default().add_security_scheme(SCHEME, bearer);
    for item in document.paths.paths.values_mut() {
        if let Some(operation) = &mut item.get {
            describe(operation, Role::Viewer);
        }
        for operation in [&mut item.post, &mut item.patch, &mut item.delete].into_iter().flatten() {
            describe(operation, Role::Operator);
        }
    }
    document
}

/// Adds the role, the workspace header and the errors to an operation. `role` holds unless the handler names another.
fn describe(operation: &mut Operation, role: Role) {
    operation.security.get_or_insert_with(|| vec![SecurityRequirement::new(SCHEME, [role.name()])]);
    if !operation.tags.iter().flatten().any(|tag| tag == ACCOUNT) {
        let workspace = ParameterBuilder::new()
            .name(WORKSPACE_HEADER)
            .parameter_in(ParameterIn::Header)
            .required(utoipa::openapi::Required::False)
            .description(Some("May be left out when the token reaches only one workspace."))
            .schema(Some(Object::with_type(Type::String)));
        operation.parameters.get_or_insert_default().push(workspace.build().into());
    }
    for status in ERRORS {
        let body = Content::new(Some(Ref::from_schema_name("ErrorBody")));
        let response = ResponseBuilder::new()
            .description(status.canonical_reason().unwrap_or_default())
            .content("application/json", body);
        operation.responses.responses.insert(status.as_str().into(), response.build().into());
    }
}
