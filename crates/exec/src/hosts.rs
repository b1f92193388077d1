//! What follows when a command fails without a host: the base may teach it, and otherwise a person is asked.

use std::fs;

use rondo_git::Repo;
use rondo_machine::{Code, Ending, Failure, HostStanding, Outcome, Part, Work};
use rondo_sandbox::network::Refusal;
use rondo_spec::activity::{Access, Kind};
use rondo_spec::config::{Destination, NetworkMode};
use serde_json::json;

use crate::Context;
use crate::confine::{Origin, has_checked_a_base, learned_folder};
use crate::landing::clean::{Checked, CleanFolder, DEFAULT_TIMEOUT};
use crate::landing::files;

/// What to tell a person whose command fails in the sandbox before any agent has worked.
pub(crate) const CONFINED_BASE: &str = "It ran confined. If it passes in your own shell, list a service that it needs in \
    `allow_ports`, or a file in `readable`, under [execution] in your config.toml";

/// Runs the check on the base before the workspace's first agent that may write, which will need the same hosts. A job
/// with a `preflight` has done so already.
pub(crate) fn learn_before_agent(context: &Context) -> Result<(), Failure> {
    let request = &context.request;
    let may_write = match &request.launch.work {
        Work::Activity(activity) => matches!(&activity.kind, Kind::Agent(agent) if agent.access == Access::Write),
        Work::Loop(work) => matches!(work.part, Part::Write(_)) && request.agent.is_some(),
        Work::RecordFiles | Work::Worktree | Work::Chore(_) => false,
    };
    let has_proxy = request.execution.confines() && request.execution.network == NetworkMode::Allowlist;
    if !may_write || !has_proxy || request.workflow.check.is_none() {
        return Ok(());
    }
    let commands = json!([request.mask_key, request.workflow.setup, request.workflow.check]);
    let folder = learned_folder(request);
    let mark = folder.join(files::digest(commands.to_string()));
    if !mark.exists() {
        learn(context, None)?;
        fs::create_dir_all(folder)?;
        fs::write(mark, "")?;
    }
    Ok(())
}

/// Whether a command that failed without the hosts `lacking` is worth another try, since the base has taught one of them
/// or a person has allowed it meanwhile.
pub(crate) fn is_worth_another_try(context: &Context, lacking: &[Destination]) -> Result<bool, Failure> {
    if lacking.is_empty() {
        return Ok(false);
    }
    learn(context, None)?;
    let rules = context.host.host_rules()?;
    Ok(lacking.iter().any(|to| HostStanding::of(to, &rules).is_some_and(HostStanding::is_open)))
}

/// Has the launch ask a person for the hosts `lacking`, if there are any and it fails.
pub(crate) fn ask_for(context: &Context, lacking: &[Destination]) {
    context.refusals.forget_lacking();
    for to in lacking {
        // In a queue, another run's step may have run the check.
        context.tell_of(&Refusal { to: to.clone(), is_local: false });
        context.refusals.add_lacking(to.clone());
    }
}

/// `outcome`, with a question in place of its failure if that came after a check, a hook or `setup` failed without a host.
pub(crate) fn asking_if_lacking(context: &Context, outcome: Outcome) -> Outcome {
    let mut hosts: Vec<_> = context.refusals.lacking().into_iter().map(|to| to.host).collect();
    hosts.dedup();
    match &outcome.ending {
        Ending::Failed { error, .. } if !hosts.is_empty() && error.code != Code::Cancelled => {
            Outcome { ending: Ending::AskHosts(hosts), ..outcome }
        }
        _ => outcome,
    }
}

/// Runs `setup` and the check on a person's last commit under `base`, or else under the launch's work, unless they have run
/// there. Gives whether they ran now. How they end does not matter here.
pub(crate) fn learn(context: &Context, base: Option<&str>) -> Result<bool, Failure> {
    let request = &context.request;
    let has_commands = request.workflow.check.is_some() || request.workflow.setup.is_some();
    if !has_commands || !request.execution.confines() || Repo::find(&request.workspace)?.is_none() {
        return Ok(false);
    }
    let checkout = context.open_repo(&request.workspace)?;
    let start = match base {
        Some(base) => Some(base.to_owned()),
        None => context.watched()?.map(|tracker| tracker.checkpoint()).transpose()?.map(|now| now.checkpoint.fork),
    };
    let context = &context.with_a_check();
    // The start may be on another run's branch.
    for start in start.iter().chain(&request.start_commit) {
        if let Some(start) = checkout.resolve(start)?
            && let Some(own) = checkout.last_by_a_person(&start)?
            && Origin::of_base(context, &own)? == Origin::UntouchedBase
            && let Some(folder) = CleanFolder::of(context, DEFAULT_TIMEOUT)?
        {
            let has_taught = |known: &Checked| known.has_taught_hosts && has_checked_a_base(request);
            if folder.remembered(&own).as_ref().is_some_and(has_taught) {
                return Ok(false);
            }
            return folder.for_base().check_once(&own, has_taught).map(|_| true);
        }
    }
    Ok(false)
}
