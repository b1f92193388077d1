//! A run's receipt: what it delivered, and what held for exactly those files.
//!
//! It is read from the journal alone, so it needs no repository and outlasts `gc`. Evidence is listed under a delivery
//! only if both name the same tree.

mod ledger;
mod text;

use rondo_machine::{CheckPlace, DeliveryWay, Evidence, LeftOut, LineComment, StepPath};
use serde::Serialize;

use self::ledger::Ledger;
use super::UsageView;
use crate::access::Role;
use crate::{Caller, Result, Run, RunStatus, Runtime};

/// What a run and the runs below it delivered, and on what grounds.
#[derive(Debug, Clone, Serialize, utoipa::ToSchema)]
pub struct Receipt {
    pub run_id: String,
    pub job: String,
    pub status: RunStatus,
    /// False for a run that an earlier release began, whose steps may have recorded no evidence.
    pub is_complete: bool,
    /// Oldest first. A commit that went further is listed only where it went last.
    pub deliveries: Vec<Delivered>,
    /// What was about other files than any that were delivered.
    pub other_trees: Grounds,
    /// One for each tree.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub ci: Vec<CiPassed>,
    /// The recoveries and repairs that an agent carried out, such as that of a conflict at the landing.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub repairs: Vec<StepPath>,
    /// In the order in which each was first used.
    pub agents: Vec<AgentUse>,
    pub usage: UsageView,
}

/// One delivered commit.
#[derive(Debug, Clone, Serialize, utoipa::ToSchema)]
#[schema(as = ReceiptDelivered)]
pub struct Delivered {
    pub way: DeliveryWay,
    /// The branch that it went to or, for a pull request, is meant for.
    pub branch: Option<String>,
    pub commit: String,
    pub tree: String,
    /// The last of the run's own commits, if other runs' changes landed on top of it in `commit`.
    pub own_commit: Option<String>,
    /// All that was about exactly `tree`.
    #[serde(flatten)]
    pub grounds: Grounds,
    /// The files that the repository's hooks changed on the way to it.
    pub changed_by_hooks: Vec<String>,
    /// What steps wrote and the commit lacks.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub left_out: Vec<LeftOut>,
}

/// Checks, reviews and people's decisions, each oldest first.
#[derive(Debug, Clone, Default, Serialize, utoipa::ToSchema)]
#[schema(as = ReceiptGrounds)]
pub struct Grounds {
    pub checks: Vec<Checked>,
    pub reviews: Vec<Reviewed>,
    pub approvals: Vec<Approval>,
}

/// The checks that a pull request's commit had passed at the forge when it was found green.
#[derive(Debug, Clone, Serialize, utoipa::ToSchema)]
#[schema(as = ReceiptCiPassed)]
pub struct CiPassed {
    #[serde(flatten)]
    pub origin: Origin,
    pub checks: Vec<String>,
}

/// Where a piece of evidence comes from, and what it is about.
#[derive(Debug, Clone, Serialize, utoipa::ToSchema)]
#[schema(as = ReceiptOrigin)]
pub struct Origin {
    /// The run's own id, or that of a run below it.
    pub run_id: String,
    pub step: StepPath,
    /// Null if the files were not recorded.
    pub tree: Option<String>,
}

#[derive(Debug, Clone, Serialize, utoipa::ToSchema)]
#[schema(as = ReceiptChecked)]
pub struct Checked {
    #[serde(flatten)]
    pub origin: Origin,
    pub command: String,
    pub passed: bool,
    /// Whether it passed on a commit on which it had failed before.
    pub flaky: bool,
    pub place: CheckPlace,
}

#[derive(Debug, Clone, Serialize, utoipa::ToSchema)]
#[schema(as = ReceiptReviewed)]
pub struct Reviewed {
    #[serde(flatten)]
    pub origin: Origin,
    pub approved: bool,
    pub findings: Vec<String>,
    pub crew: Option<String>,
    pub model: Option<String>,
}

/// A person's decision on an approval.
#[derive(Debug, Clone, Serialize, utoipa::ToSchema)]
#[schema(as = ReceiptApproval)]
pub struct Approval {
    #[serde(flatten)]
    pub origin: Origin,
    pub approved: bool,
    pub by: String,
    pub comment: String,
    /// The two parts of `comment`.
    #[serde(skip)]
    pub remark: String,
    #[serde(skip)]
    pub line_comments: Vec<LineComment>,
}

/// The launches of one crew with one model and one confinement.
#[derive(Debug, Clone, Serialize, utoipa::ToSchema)]
#[schema(as = ReceiptAgentUse)]
pub struct AgentUse {
    pub crew: Option<String>,
    /// The provider, or a loop's harness.
    pub provider: Option<String>,
    /// Null if the provider chose, and did not say.
    pub model: Option<String>,
    /// `bubblewrap`, `landlock`, `provider` or `none`. Null for a model that is only asked over its API, and where it is not known.
    pub confinement: Option<String>,
    pub launches: u32,
    pub usage: UsageView,
}

/// The run's receipt, as far as it has come.
pub fn receipt(caller: &Caller, run: &Run) -> Result<Receipt> {
    caller.check(Role::Viewer, &run.workspace)?;
    Ok(Ledger::of(&caller.runtime, run)?.close(run))
}

/// All of a run's checks, reviews and approvals, whichever files they were about.
pub(super) fn all_grounds(runtime: &Runtime, run: &Run) -> Result<Grounds> {
    Ok(Ledger::of(runtime, run)?.grounds)
}

/// The receipt of the last delivery in `pending`: what the launch under way at `step` has found, which the journal does
/// not hold yet.
pub(crate) fn for_launch(runtime: &Runtime, run: &Run, step: &StepPath, pending: Vec<Evidence>) -> Result<Receipt> {
    let mut ledger = Ledger::of(runtime, run)?;
    for evidence in pending {
        ledger.note(&run.id, step, None, evidence);
    }
    ledger.keep_last_delivery();
    Ok(ledger.close(run))
}

impl Receipt {
    pub fn has_merged(&self) -> bool {
        self.deliveries.iter().any(|delivered| delivered.way == DeliveryWay::Merged)
    }
}

impl Grounds {
    /// The part whose tree is `wanted`.
    fn about(&self, wanted: impl Fn(Option<&str>) -> bool) -> Self {
        let fits = |origin: &Origin| wanted(origin.tree.as_deref());
        Self {
            checks: self.checks.iter().filter(|it| fits(&it.origin)).cloned().collect(),
            reviews: self.reviews.iter().filter(|it| fits(&it.origin)).cloned().collect(),
            approvals: self.approvals.iter().filter(|it| fits(&it.origin)).cloned().collect(),
        }
    }
}
