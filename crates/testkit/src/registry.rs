//! A private registry of packages on loopback.

use axum::Router;
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::IntoResponse;
use serde_json::json;

use crate::loopback::Loopback;

/// Stops when dropped.
pub struct Registry(Loopback);

impl Registry {
    /// Serves version 1.0.0 of the npm package `name` to whoever bears `token`. `sha512` is that of `archive`, in base64.
    pub fn of_npm(name: &'static str, archive: Vec<u8>, sha512: &str, token: &'static str) -> Self {
        let integrity = format!("sha512-{sha512}");
        let answer = async move |headers: HeaderMap, uri: Uri| {
            let header = |name: &str| headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
            if header("authorization") != format!("Bearer {token}") {
                return StatusCode::UNAUTHORIZED.into_response();
            }
            if uri.path().ends_with(".tgz") {
                return archive.clone().into_response();
            }
            let dist = json!({"tarball": format!("http://{}/{name}/-/{name}-1.0.0.tgz", header("host")), "integrity": integrity});
            let versions = json!({"1.0.0": {"name": name, "version": "1.0.0", "dist": dist}});
            axum::Json(json!({"name": name, "dist-tags": {"latest": "1.0.0"}, "versions": versions})).into_response()
        };
        Self(Loopback::serve(Router::new().fallback(answer)))
    }

    pub fn url(&self) -> &str {
        &self.0.url
    }
}
