//! A stand-in for GitHub on loopback, over bare repositories, for the real `gh`.
//!
//! It follows GitHub's documented replies, errors, ETags, paging and rate limits for the routes that Rondo uses. It also
//! misbehaves as GitHub does: it takes a second look to tell whether a pull request can be merged, checks appear only when
//! they are told to, everyone is called a `MEMBER`, and its token's owner is an administrator who can merge past the
//! branch's protection. What people and CI do is told to it with [`GitHub::tell`], or by `POST /control/VERB`.

mod control;
mod graphql;
mod hub;
mod rest;
mod server;

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};

use serde_json::{Value, json};

use self::hub::Hub;
use crate::loopback::Loopback;
use crate::{Project, TestRepo};

/// The one host that `gh` reaches over plain HTTP.
const HOST: &str = "github.localhost";
const TOKEN: &str = "stand-in-token";
/// The repository, a fork of it, and whose the token is.
const PROJECT: &str = "acme/widgets";
const FORK: &str = "tester/widgets";
const VIEWER: &str = "tester";

pub struct GitHub {
    server: Loopback,
    hub: Arc<Mutex<Hub>>,
}

impl GitHub {
    /// What can be told to it, for a person.
    pub const VERBS: &str = control::VERBS;

    /// Serves the bare repository at `remote` as `acme/widgets`.
    pub fn serving(remote: &Path) -> Self {
        let hub = Arc::new(Mutex::new(Hub::new(remote)));
        Self { server: Loopback::serve(server::router(hub.clone())), hub }
    }

    /// Gives `repo` a bare `origin` for git, and a second remote that has the repository's name.
    pub fn hosting(repo: &TestRepo) -> Self {
        let github = Self::serving(&repo.add_remote());
        repo.git(&["remote", "add", "github", &format!("http://{HOST}/{PROJECT}.git")]);
        github
    }

    /// Makes `repo` a clone of the fork `tester/widgets`, with the remotes `origin` and `upstream`.
    pub fn hosting_fork(repo: &TestRepo) -> Self {
        let (fork, upstream) = (repo.add_remote(), repo.beside("upstream.git"));
        repo.git(&["clone", "--quiet", "--bare", ".", "../upstream.git"]);
        repo.git(&["remote", "add", "upstream", "none"]);
        for (remote, name, path) in [("origin", FORK, &fork), ("upstream", PROJECT, &upstream)] {
            let url = format!("http://{HOST}/{name}.git");
            repo.git(&["config", &format!("remote.{remote}.url"), &url]);
            repo.git(&["config", &format!("url.{}.insteadOf", path.display()), &url]);
        }
        Self::serving(&upstream).with_fork(&fork)
    }

    /// Also serves the bare repository at `fork` as `tester/widgets`.
    pub fn with_fork(self, fork: &Path) -> Self {
        self.hub().repositories.insert(FORK.into(), fork.into());
        self
    }

    /// What makes `gh` send every request here, logged in.
    pub fn env(&self) -> [(&'static str, String); 4] {
        let proxy = || self.server.url.clone();
        [("GH_HOST", HOST.into()), ("GH_TOKEN", TOKEN.into()), ("HTTP_PROXY", proxy()), ("HTTPS_PROXY", proxy())]
    }

    /// Has all commands of `project` logged in, and those of its workers. [`Self::connect`] then gives them their `gh`.
    pub fn log_in(project: &Project) {
        project.export("GH_HOST", HOST);
        project.export("GH_TOKEN", TOKEN);
        project.export("PATH", &project.bin().to_string_lossy());
    }

    /// Puts the machine's `gh` on the project's `PATH`, with this as its proxy and as no other program's.
    pub fn connect(&self, project: &Project) {
        let (gh, url) = (which::which("gh").expect("`gh` is installed"), &self.server.url);
        project.script("gh", &format!("HTTP_PROXY={url} HTTPS_PROXY={url} exec '{}' \"$@\"", gh.display()));
    }

    pub fn url(&self) -> &str {
        &self.server.url
    }

    /// The bare repository of `acme/widgets`.
    pub fn remote(&self) -> PathBuf {
        self.hub().repositories[PROJECT].clone()
    }

    /// Has one of [`Self::VERBS`] happen, and gives the number or the id of what that made.
    #[track_caller]
    pub fn tell(&self, verb: &str, details: Value) -> Value {
        let answer = self.hub().control(verb, &details);
        answer.unwrap_or_else(|why| panic!("{verb} {details}: {why}"))
    }

    /// An issue or a pull request with all that it holds.
    pub fn item(&self, number: u64) -> Value {
        self.tell("show", json!({"number": number}))
    }

    /// Oldest first.
    pub fn pull_requests(&self) -> Vec<Value> {
        let mut hub = self.hub();
        hub.follow_pushes();
        hub.items.values().filter(|item| item.pull.is_some()).map(hub::Item::shown).collect()
    }

    /// Each request so far, as `METHOD PATH STATUS`.
    pub fn requests(&self) -> Vec<String> {
        self.hub().requests.clone()
    }

    /// The next pull request is created, but its reply is an error.
    pub fn lose_next_reply(&self) {
        self.tell("fault", json!({"on": "POST /pulls", "kind": "lost_reply"}));
    }

    fn hub(&self) -> MutexGuard<'_, Hub> {
        self.hub.lock().expect("the hub")
    }
}
