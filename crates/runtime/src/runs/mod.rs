//! Runs: creating them, finding and showing them, deciding what they ask, resuming them, and cleaning up after them.

pub mod activity_index;
mod allow;
mod alternatives;
pub mod answers;
mod attach;
mod child_folder;
mod children;
mod compare;
mod control;
mod create;
mod decide;
mod decisions;
mod diff;
mod edit;
pub mod feed;
mod find;
mod fork;
mod gc;
mod going_on;
pub mod hosts;
mod input;
mod isolation;
mod landings;
mod line_comments;
mod notice;
pub mod notify;
mod output;
mod preview;
mod questions;
mod reading;
pub mod receipt;
mod records;
mod review;
mod shown;
mod signal;
mod spend;
mod steer;
mod step_secrets;
mod verdict;
mod view;
pub mod words;

pub use rondo_agents::transcript;
pub use rondo_git::{DiffLimit, abridge as abridge_diff};
pub use rondo_store::{Endings, SpendRow, StepFilter};

pub use self::allow::allow_hosts;
pub use self::alternatives::{Candidate, candidates, family, has_candidates};
pub use self::attach::{Attached, AttachmentStatus, AttachmentView, attach, attachment, check_terminal_kind};
pub(crate) use self::children::{child_result, revision};
pub use self::compare::{
    Compared, ComparedAgent, Diffstat, Verdicts, compare, last_check_failed, with_failed_last_check,
};
pub(crate) use self::control::check_budget;
pub use self::control::{Resume, cancel, plan_resume, resume, take_up};
pub use self::create::{Created, Draft, NewRun, create, draft};
pub(crate) use self::create::{Owner, Parent, create_as, draft_as};
pub use self::decide::{Asked, Decided, Decision, Verdict, decide};
pub use self::decisions::{Effect, PastDecision, decide_in_background, decisions};
pub use self::diff::{DiffLine, FileDiff, FileKind, LineKind, read_diff};
pub use self::edit::{
    EditedFiles, FilesToEdit, decide_after_editing, decide_with_edit, files_to_edit, has_local_files,
};
pub use self::find::{attendance, count, find, get, list, queued_behind, why_queued, workspace_of};
pub use self::fork::{ForkView, Forkable, NewFork, fork, fork_as_seen, forkable};
pub(crate) use self::gc::{Fate, reclaim_worktree};
pub use self::gc::{Kept, Sweep, Swept, gc, set_aside, why_files_stay};
pub use self::going_on::{
    Awaited, Resumable, SpentBudget, awaited, directions, raise_budget, resumable, resume_as_seen,
};
pub use self::input::{Input, InputField, forbids_commits, input_fields, merge_input};
pub use self::isolation::change_of_step;
pub use self::landings::{Landing, landings, landings_of};
pub use self::line_comments::place_comments;
pub use self::notice::Notice;
pub use self::output::{ExactText, exact_text, output};
pub use self::preview::{AgentPreview, StepPreview};
pub use self::questions::{Question, question_diff, questions};
pub use self::reading::{ReadableChange, log_tail, readable_change_of_step, readable_changes, transcript_of};
pub use self::receipt::{Receipt, receipt};
pub use self::records::{
    LogSource, audit_trail, changes, frozen_job, load, log_sources, read_journal, step, steps, unsaved_worktrees,
};
pub use self::review::{EarlierDecision, Report, Review, Round, Said, changed_since, review};
pub(crate) use self::shown::objection_to;
pub use self::signal::{Delivery, OutsideEvent, signal, why_left};
pub use self::spend::{UsageGroup, UsageReport, live_steps, over_budget, own_usages, usage_report};
pub use self::steer::{
    MessageStatus, MessageView, NewMessage, has_agent, is_at_work, message, steer, steer_as_seen, steering_version,
};
pub use self::view::{
    AuditView, CheckView, ErrorView, LaunchView, ReviewView, RunSummary, RunView, StepView, UsageView, WaitView,
    WorkView, WorktreeView, activity_run_id, outline, step_view, view, view_without_steps, work_view,
};
