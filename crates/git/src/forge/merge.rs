//! Has GitHub merge a pull request, directly or through its merge queue, and only at a given commit.

use rondo_machine::{Code, Failure};
use rondo_spec::config::MergeMethod;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::json;
use strum::VariantArray;

use super::{Forge, ForgeError, ForgeResult, Merge, MergeQueue, Mergeable, PullRequest};

const QUEUE: &str = "query($owner: String!, $name: String!, $number: Int!) {
  repository(owner: $owner, name: $name) { pullRequest(number: $number) { id state isMergeQueueEnabled isInMergeQueue } } }";
const ENQUEUE: &str = "mutation($id: ID!, $head: GitObjectID!) {
  enqueuePullRequest(input: {pullRequestId: $id, expectedHeadOid: $head}) { clientMutationId } }";
const DEQUEUE: &str = "mutation($id: ID!) { dequeuePullRequest(input: {id: $id}) { clientMutationId } }";

/// The methods that a repository allows. They are unset for whoever may not be told.
#[derive(Serialize, Deserialize)]
struct Methods {
    allow_squash_merge: Option<bool>,
    allow_merge_commit: Option<bool>,
    allow_rebase_merge: Option<bool>,
}

impl Forge {
    pub fn merge_queue(&self, number: u64) -> ForgeResult<MergeQueue> {
        let data = self.graphql(QUEUE, self.naming(number))?;
        let pull = &data["repository"]["pullRequest"];
        Ok(MergeQueue {
            is_required: pull["isMergeQueueEnabled"] == true,
            holds_it: pull["isInMergeQueue"] == true,
            is_still_open: pull["state"] == "OPEN",
            id: pull["id"].as_str().unwrap_or_default().into(),
        })
    }

    /// Takes the pull request out of the merge queue, if that holds it.
    pub fn leave_queue(&self, queue: &MergeQueue) -> ForgeResult<()> {
        if queue.holds_it {
            self.graphql(DEQUEUE, json!({"id": queue.id}))?;
        }
        Ok(())
    }

    /// Merges `pull` at the commit that it was read with, or puts it in the `queue`. `method` wins over the settings.
    pub fn merge(&self, pull: &PullRequest, queue: &MergeQueue, method: Option<MergeMethod>) -> ForgeResult<Merge> {
        if queue.is_required {
            return match self.graphql(ENQUEUE, json!({"id": queue.id, "head": pull.head_sha})) {
                Ok(_) => Ok(Merge::Queued),
                Err(ForgeError::Refused { status: 422, message }) => Ok(Merge::Refused(message)),
                Err(other) => Err(other),
            };
        }
        // GitHub would let an administrator's request past the branch's protection.
        if pull.mergeable != Mergeable::Yes {
            return Ok(Merge::Refused("the protection of its base is not met".into()));
        }
        let wanted = method.or(self.settings.method);
        for method in self.allowed_methods()?.into_iter().filter(|method| wanted.is_none_or(|it| it == *method)) {
            let request = json!({"sha": pull.head_sha, "merge_method": method});
            return match self.send::<IgnoredAny>("PUT", &format!("/pulls/{}/merge", pull.number), &request) {
                Ok(_) => Ok(Merge::Done),
                Err(ForgeError::Refused { status: 409, .. }) => Ok(Merge::Overtaken),
                Err(ForgeError::Refused { status: 405, message }) if message.contains("was modified") => {
                    Ok(Merge::Overtaken)
                }
                // A rule of the branch may forbid what the repository allows.
                Err(ForgeError::Refused { status: 405, message }) if message.contains("not allowed") => continue,
                // No wait would help a branch that has merge commits.
                Err(ForgeError::Refused { status: 405, message }) if message.contains("be rebased") => continue,
                Err(ForgeError::Refused { status: 405, message }) => Ok(Merge::Refused(message)),
                Err(other) => Err(other),
            };
        }
        let what = wanted.map_or_else(|| "any method".into(), |method| format!("the method `{method}`"));
        let failure = Failure::new(Code::Setup, format!("{} does not allow a merge by {what}", self.project));
        Err(failure
            .with_hint("allow it there, or change `method` under [workflow.pull_requests]; then resume the run")
            .into())
    }

    fn allowed_methods(&self) -> ForgeResult<Vec<MergeMethod>> {
        let methods: Methods = self.get("")?;
        let setting = |method: &MergeMethod| match method {
            MergeMethod::Squash => methods.allow_squash_merge,
            MergeMethod::Merge => methods.allow_merge_commit,
            MergeMethod::Rebase => methods.allow_rebase_merge,
        };
        Ok(MergeMethod::VARIANTS.iter().copied().filter(|method| setting(method) != Some(false)).collect())
    }
}
