//! Pull requests, through `gh`.

use rondo_machine::{Code, Failure};
use serde::Deserialize;

use super::Repo;
use super::command::{Call, Output};

/// What `gh` exits with when it is not logged in.
const NOT_LOGGED_IN: i32 = 4;

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct PullRequest {
    pub number: u64,
    pub url: String,
    state: String,
    #[serde(default)]
    head_ref_oid: String,
    #[serde(default)]
    is_cross_repository: bool,
}

impl PullRequest {
    pub fn is_merged(&self) -> bool {
        self.state == "MERGED"
    }
}

impl Repo {
    /// The pull request from `head` into `base` that is open, or that merged the commit `head` is on.
    pub(crate) fn pull_request(&self, head: &str, base: &str) -> Result<Option<PullRequest>, Failure> {
        let fields = "number,url,state,headRefOid,isCrossRepository";
        let listed = ask(self.gh(["pr", "list", "--head", head, "--base", base, "--state", "all", "--json", fields]))?;
        let all: Vec<PullRequest> = serde_json::from_slice(&listed.stdout)
            .map_err(|error| Failure::new(Code::Failed, format!("cannot read what `gh pr list` printed: {error}")))?;
        let tip = self.tip(head)?.unwrap_or_default();
        let mut own = all.into_iter().filter(|found| !found.is_cross_repository);
        Ok(own.find(|found| found.state == "OPEN" || found.is_merged() && found.head_ref_oid == tip))
    }

    /// Gives its number and address.
    pub(crate) fn open_pull_request(
        &self,
        head: &str,
        base: &str,
        title: &str,
        body: &str,
    ) -> Result<(u64, String), Failure> {
        let create = ["pr", "create", "--head", head, "--base", base, "--title", title, "--body-file", "-"];
        let printed = ask(self.gh(create).stdin(body))?.line();
        let url = printed.lines().last().unwrap_or_default();
        let number = url.rsplit('/').next().and_then(|number| number.parse().ok());
        let unreadable = || Failure::new(Code::Failed, format!("`gh pr create` printed no address: {printed}"));
        Ok((number.ok_or_else(unreadable)?, url.to_owned()))
    }

    /// Squashes it into its base, unless its branch has moved from `sha`.
    pub(crate) fn merge_pull_request(&self, number: u64, sha: &str) -> Result<(), Failure> {
        ask(self.gh(["pr", "merge", &number.to_string(), "--squash", "--match-head-commit", sha])).map(drop)
    }
}

fn ask(call: Call) -> Result<Output, Failure> {
    let output = call.output()?;
    if output.code == Some(NOT_LOGGED_IN) || !output.succeeded() && output.stderr.contains("HTTP 401") {
        return Err(Failure::new(Code::Authentication, "`gh` is not logged in to GitHub")
            .with_hint("run `gh auth login` or set GH_TOKEN, then resume the run")
            .with_stderr(output.stderr));
    }
    output.checked()
}
