//! Tells a person's commits from those of runs.

use rondo_machine::Failure;

use crate::Repo;
use crate::tracking::key_line;

impl Repo {
    /// Whether `commit` holds work of a run's that neither this checkout nor the branch `base` has.
    pub fn has_unlanded_work(&self, commit: &str, base: Option<&str>) -> Result<bool, Failure> {
        let names = base.map(str::to_owned).into_iter().chain(self.default_branch()?);
        let mut landed = vec!["HEAD".to_owned()];
        for name in names {
            landed.push(format!("refs/heads/{name}"));
            landed.extend(self.remote()?.map(|remote| format!("refs/remotes/{remote}/{name}")));
        }
        let by_run = made_by_run();
        let search = ["rev-list", "--max-count=1", "--ignore-missing", &by_run, commit, "--not"];
        let found = self.git(search.into_iter().chain(landed.iter().map(String::as_str)).chain(["--"])).run()?;
        Ok(!found.stdout.is_empty())
    }

    /// The newest of `commit` and its first parents that no run has made.
    pub fn last_by_a_person(&self, commit: &str) -> Result<Option<String>, Failure> {
        let search = ["rev-list", "--max-count=1", "--first-parent", "--invert-grep", &made_by_run(), commit, "--"];
        Ok(self.git(search).run()?.text().lines().next().map(str::to_owned))
    }
}

/// The option that finds the commits of runs.
fn made_by_run() -> String {
    format!("--grep=^{}", key_line(""))
}
