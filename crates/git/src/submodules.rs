//! Submodules, and the links to their commits.

use rondo_machine::{Code, Failure};

use crate::Repo;

impl Repo {
    /// Fails if `to` links a submodule to a commit that `from` does not, and that no remote of the submodule has.
    pub(crate) fn refuse_unfetchable_links(&self, from: &str, to: &str) -> Result<(), Failure> {
        let changed = self.git(["diff-tree", "-r", "--raw", "-z", "--ignore-submodules=none", from, to]).run()?.names();
        for [facts, path] in changed.as_chunks().0 {
            let [_, "160000", _, commit, _] = facts.split(' ').collect::<Vec<_>>()[..] else { continue };
            let Some(submodule) = self.at(&self.root.join(path)) else { continue };
            let holders =
                submodule.git(["for-each-ref", "--count=1", "--contains", commit, "refs/remotes"]).output()?;
            if holders.succeeded() && holders.stdout.is_empty() {
                let message =
                    format!("submodule {path} is at commit {commit:.10}, which is on no branch of its remote");
                return Err(Failure::new(Code::Failed, message)
                    .with_hint(format!("push it from {}, then resume the run", submodule.root.display())));
            }
        }
        Ok(())
    }
}
