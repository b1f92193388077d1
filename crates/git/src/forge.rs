//! The forge: finds, opens and merges pull requests on GitHub, through `gh`.

use rondo_machine::{Code, Failure};
use serde::Deserialize;

use crate::Repo;
use crate::command::{GitCommand, GitOutput};

/// What `gh` exits with when it is not logged in.
const NOT_LOGGED_IN: i32 = 4;

/// A pull request, as `gh pr list` gives it.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PullRequest {
    pub number: u64,
    pub url: String,
    state: String,
    #[serde(default)]
    head_ref_oid: String,
    #[serde(default)]
    is_cross_repository: bool,
}

impl PullRequest {
    /// Whether it has been merged.
    pub fn is_merged(&self) -> bool {
        self.state == "MERGED"
    }
}

/// The GitHub repository that a working tree's remote leads to.
pub struct GitHub<'a>(&'a Repo);

impl<'a> GitHub<'a> {
    /// The forge of `repo`. `gh` runs in that working tree, as its git commands do.
    pub fn of(repo: &'a Repo) -> Self {
        Self(repo)
    }

    /// A `gh` command that never prompts.
    fn gh<'b>(&self, arguments: impl IntoIterator<Item = &'b str>) -> GitCommand {
        self.0.command("gh", &[], arguments).remote().env("GH_PROMPT_DISABLED", "1").env("GH_NO_UPDATE_NOTIFIER", "1")
    }

    /// Fails unless `gh` is there, is logged in, and can read the repository's pull requests.
    pub(crate) fn require_access(&self) -> Result<(), Failure> {
        run(self.gh(["pr", "list", "--limit", "1", "--json", "number"])).map(drop)
    }

    /// The pull request from `head` into `base` that is open, or that merged the commit `head` is on.
    pub fn pull_request(&self, head: &str, base: &str) -> Result<Option<PullRequest>, Failure> {
        let fields = "number,url,state,headRefOid,isCrossRepository";
        let listed = run(self.gh(["pr", "list", "--head", head, "--base", base, "--state", "all", "--json", fields]))?;
        let all: Vec<PullRequest> = serde_json::from_slice(&listed.stdout)
            .map_err(|error| Failure::new(Code::Failed, format!("cannot read what `gh pr list` printed: {error}")))?;
        let tip = self.0.tip(head)?.unwrap_or_default();
        let mut own = all.into_iter().filter(|found| !found.is_cross_repository);
        Ok(own.find(|found| found.state == "OPEN" || found.is_merged() && found.head_ref_oid == tip))
    }

    /// Opens a pull request from `head` into `base`, and gives its number and address.
    pub fn open_pull_request(&self, head: &str, base: &str, title: &str, body: &str) -> Result<(u64, String), Failure> {
        let create = ["pr", "create", "--head", head, "--base", base, "--title", title, "--body-file", "-"];
        let printed = run(self.gh(create).stdin(body))?.line();
        let url = printed.lines().last().unwrap_or_default();
        let number = url.rsplit('/').next().and_then(|number| number.parse().ok());
        let unreadable = || Failure::new(Code::Failed, format!("`gh pr create` printed no address: {printed}"));
        Ok((number.ok_or_else(unreadable)?, url.to_owned()))
    }

    /// Squashes a pull request into its base, unless its branch has moved from `sha`.
    pub fn merge_pull_request(&self, number: u64, sha: &str) -> Result<(), Failure> {
        run(self.gh(["pr", "merge", &number.to_string(), "--squash", "--match-head-commit", sha])).map(drop)
    }
}

/// Runs a `gh` command, and tells a missing login from other failures.
fn run(command: GitCommand) -> Result<GitOutput, Failure> {
    let output = command.output()?;
    if output.code == Some(NOT_LOGGED_IN) || !output.succeeded() && output.stderr.contains("HTTP 401") {
        return Err(Failure::new(Code::Authentication, "`gh` is not logged in to GitHub")
            .with_hint("run `gh auth login` or set GH_TOKEN, then resume the run")
            .with_stderr(output.stderr));
    }
    output.checked()
}
