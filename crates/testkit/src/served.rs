//! `rondo serve` on a free loopback port, and a small client for it.

use std::io::{BufRead, BufReader};
use std::ops::Deref;
use std::time::Duration;

use serde_json::Value;
use ureq::http::{HeaderMap, Request, Response};

use crate::{Project, Running, wait_until};

/// It derefs to a client with the token of the operator `alice`. Dropping it kills the server.
pub struct Served {
    pub process: Running,
    /// The id of the project's workspace.
    pub workspace: String,
    client: Client,
}

/// Paths that begin with `/` are as they stand; others are under `/api/v1/`.
#[derive(Clone)]
pub struct Client {
    pub url: String,
    agent: ureq::Agent,
    headers: Vec<(String, String)>,
}

#[derive(Debug, Clone)]
pub struct Answer {
    pub status: u16,
    pub headers: HeaderMap,
    pub text: String,
}

impl Project {
    pub fn serve(&self) -> Served {
        self.serve_with(&[])
    }

    pub fn serve_with(&self, arguments: &[&str]) -> Served {
        self.serve_at("127.0.0.1:0", arguments)
    }

    pub fn serve_at(&self, listen: &str, arguments: &[&str]) -> Served {
        let secret = self.token(&["--user", "alice"]);
        let process = self.spawn(&[&["serve", "--listen", listen, "--json"], arguments].concat());
        let told = || serde_json::from_str::<Value>(&process.stdout());
        wait_until("the server listens or gives up", || told().is_ok());
        let text = |key: &str| told().ok().and_then(|told| Some(told[key].as_str()?.to_owned()));
        let (url, workspace) = text("url").zip(text("workspace_id")).unwrap_or_else(|| panic!("{}", process.stderr()));
        let config = ureq::Agent::config_builder().http_status_as_error(false).max_redirects(0).proxy(None);
        // A server closes the connection of a request that it refuses unread, perhaps just as the next is sent.
        let config = config.max_idle_connections(0);
        let agent = config.timeout_global(Some(Duration::from_secs(180))).build().into();
        Served { process, workspace, client: Client { url, agent, headers: Vec::new() }.bearing(&secret) }
    }

    /// The secret that `rondo token create` prints for these options.
    pub fn token(&self, options: &[&str]) -> String {
        self.rondo(&[&["token", "create"], options].concat()).exits(0).stdout.trim().to_owned()
    }
}

impl Deref for Served {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}

impl Client {
    /// A client that sends this header too.
    pub fn with(&self, name: &str, value: &str) -> Self {
        let mut client = self.without(name);
        client.headers.push((name.into(), value.into()));
        client
    }

    pub fn without(&self, name: &str) -> Self {
        let mut client = self.clone();
        client.headers.retain(|(other, _)| !other.eq_ignore_ascii_case(name));
        client
    }

    pub fn bearing(&self, secret: &str) -> Self {
        self.with("Authorization", &format!("Bearer {secret}"))
    }

    pub fn get(&self, path: &str) -> Answer {
        self.send("GET", path, None)
    }

    pub fn post(&self, path: &str, body: Value) -> Answer {
        self.send("POST", path, Some(&body.to_string()))
    }

    pub fn patch(&self, path: &str, body: Value) -> Answer {
        self.send("PATCH", path, Some(&body.to_string()))
    }

    pub fn delete(&self, path: &str) -> Answer {
        self.send("DELETE", path, None)
    }

    pub fn send(&self, method: &str, path: &str, body: Option<&str>) -> Answer {
        self.try_send(method, path, body).unwrap_or_else(|error| panic!("{method} {path}: {error}"))
    }

    /// For a server that may be gone.
    pub fn try_send(&self, method: &str, path: &str, body: Option<&str>) -> Result<Answer, ureq::Error> {
        let (head, mut body) = self.open(method, path, body)?.into_parts();
        Ok(Answer { status: head.status.as_u16(), headers: head.headers, text: body.read_to_string()? })
    }

    /// The lines of a reply, as they arrive.
    pub fn lines(&self, path: &str) -> impl Iterator<Item = String> + use<> {
        let response = self.open("GET", path, None).unwrap_or_else(|error| panic!("{path}: {error}"));
        assert_eq!(response.status(), 200, "{path}");
        BufReader::new(response.into_body().into_reader()).lines().map_while(Result::ok)
    }

    fn open(&self, method: &str, path: &str, body: Option<&str>) -> Result<Response<ureq::Body>, ureq::Error> {
        let prefix = if path.starts_with('/') { "" } else { "/api/v1/" };
        let request = Request::builder().method(method).uri(format!("{}{prefix}{path}", self.url));
        let request = self.headers.iter().fold(request, |request, (name, value)| request.header(name, value));
        match body {
            Some(body) => self.agent.run(request.body(body)?),
            None => self.agent.run(request.body(())?),
        }
    }
}

impl Answer {
    /// The JSON body, after asserting the status.
    #[track_caller]
    pub fn is(&self, status: u16) -> Value {
        assert_eq!(self.status, status, "{}", self.text);
        serde_json::from_str(&self.text).unwrap_or_else(|error| panic!("{error}: {}", self.text))
    }

    /// The `error` of the body, after asserting the status and its code.
    #[track_caller]
    pub fn fails(&self, status: u16, code: &str) -> Value {
        let error = self.is(status)["error"].take();
        assert_eq!(error["code"], code, "{}", self.text);
        error
    }
}
