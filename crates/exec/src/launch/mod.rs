//! Hands a launch to the code that carries it out.

mod approval;
mod begin;
mod edit;
mod evidence;
mod recheck;
mod rejected;
mod watch;

use rondo_machine::{Code, Ending, Failure, Launch, Outcome, Payload, Work};
use rondo_spec::activity::{Action, Activity, Kind};
use rondo_spec::frozen::{BARRED_IN_ISOLATION, LAND};
use rondo_spec::schema::Schema;
use serde_json::Value;

pub use self::edit::write_file;
pub use self::watch::may_write;
use crate::actions::{Files, Place};
use crate::{Context, WorktreeName, actions, agents, hosts, isolation, loops, step_secrets, worktrees};

/// Carries out the launch, and gives its outcome with secrets masked.
pub fn execute(context: &Context) -> Outcome {
    let outcome = step_secrets::require(&context.request)
        .and_then(|()| worktrees::enter(context, runs_in_process(&context.request.launch)))
        .and_then(|()| hosts::learn_before_agent(context))
        .map(|()| edit::apply(context))
        .and_then(|()| watch::watch(context, || carry_out(context)))
        .unwrap_or_else(Outcome::from);
    let outcome = hosts::asking_if_lacking(context, outcome);
    // Work that is done stands. A receipt that lacks an entry only claims less.
    if let Err(failure) = evidence::record_output(context, &outcome) {
        context.activity(&format!("not recorded for the receipt: {failure}"));
    }
    let folder = context.found.folder_change.get().cloned().map(Box::new);
    let conversation = context.found.conversation.get().filter(|_| context.request.launch.keeps_conversation).cloned();
    let ending = context.request.launch.judge(outcome.ending, &context.request.run_id, &*context.host);
    let outcome = Outcome { ending, folder, evidence: context.evidence(), conversation, ..outcome };
    // The record of the files holds only their names, which must still name them when the answer comes.
    if context.request.launch.work == Work::RecordFiles && matches!(outcome.ending, Ending::Done(_)) {
        return outcome;
    }
    context.secrets.mask_outcome(outcome)
}

fn carry_out(context: &Context) -> Outcome {
    match &context.request.launch.work {
        Work::Activity(activity) => match &activity.kind {
            Kind::Action(action) => run_action(context, activity, action).unwrap_or_else(Ending::from).into(),
            Kind::Agent(agent) => agents::run(context, agent),
            other => unsupported(other.type_name()),
        },
        Work::Loop(work) => loops::run(context, work),
        Work::RecordFiles => approval::record_files(context).unwrap_or_else(Outcome::from),
        Work::Worktree => worktrees::run_worktree(context).unwrap_or_else(Ending::from).into(),
        Work::Chore(chore) => isolation::run(context, chore).unwrap_or_else(Ending::from).into(),
    }
}

/// Whether a launch runs on a thread of the engine, rather than under a step process.
pub fn runs_in_process(launch: &Launch) -> bool {
    match &launch.work {
        Work::Activity(activity) => activity
            .action_name()
            .is_some_and(|name| actions::find(name).is_none_or(|found| matches!(found.place, Place::Engine { .. }))),
        Work::RecordFiles => true,
        Work::Loop(_) | Work::Worktree | Work::Chore(_) => false,
    }
}

/// Whether a launch commits, merges or pushes the change.
pub fn delivers(launch: &Launch) -> bool {
    launch.action_name().and_then(actions::find).is_some_and(|found| found.files == Files::Delivers)
}

/// Whether a launch takes less time than handing it to another thread would.
pub fn is_instant(launch: &Launch) -> bool {
    let Payload::Json(input) = &launch.input else { return false };
    let Some(Place::Engine { is_instant }) = launch.action_name().and_then(actions::find).map(|found| &found.place)
    else {
        return false;
    };
    serde_json::from_str(input.get()).is_ok_and(|input| is_instant(&input))
}

/// Runs an action, here or through the host, and holds its output to the activity's schema.
fn run_action(context: &Context, activity: &Activity, action: &Action) -> Result<Ending, Failure> {
    refuse_in_isolation(context, &action.action)?;
    let ending = match actions::find(&action.action) {
        Some(found) => {
            if let Some(why) = &context.request.hold {
                approval::refuse_markers(context, &action.action)?;
                return approval::ask_to_leave(context, why);
            }
            if found.files == Files::Delivers {
                rejected::refuse(context, &action.action)?;
                if let Some(question) = approval::ask_again(context)? {
                    approval::refuse_markers(context, &action.action)?;
                    if action.action == LAND {
                        actions::refuse_failing_repair(context)?;
                    }
                    return Ok(question);
                }
                if let Some(failure) = recheck::run_outdated(context, &action.action)? {
                    return approval::after_failed_check(context, failure);
                }
            }
            // Looking through a large input would cost more than all that an action in the engine does.
            let is_large = matches!(context.request.launch.input, Payload::Blob(_));
            match found.place {
                Place::Engine { .. } if is_large => (found.run)(context, &action.config)?,
                _ if matches!(found.files, Files::Writes | Files::Checks | Files::Merges) => {
                    (found.run)(&*context.with_whole_input()?, &action.config)?
                }
                _ => (found.run)(&*context.with_publishable_input()?, &action.config)?,
            }
        }
        None => context.host.run_action(action, context)?,
    };
    if matches!(ending, Ending::Done(_)) && actions::leaves_worktree(&action.action) {
        actions::take_borrowed_tasks(context)?;
    }
    match (ending, &activity.output_schema) {
        (Ending::Done(output), Some(schema)) => hold_to_schema(context, &activity.name, schema, output),
        (ending, _) => Ok(ending),
    }
}

/// Ends with an action's output if that meets the activity's schema. An action gives null for what it has nothing to
/// say about, which a schema may want left out.
fn hold_to_schema(context: &Context, name: &str, schema: &Schema, output: Payload) -> Result<Ending, Failure> {
    let stored: Value = output.load(&*context.host)?;
    let (value, output) = match schema.without_refused_nulls(&stored) {
        Some(fewer) => (fewer.clone(), Payload::store(&fewer, &*context.host)?),
        None => (stored, output),
    };
    Ok(match schema.validate(&context.secrets.restore(value)) {
        Ok(()) => Ending::Done(output),
        Err(fault) => {
            let message = format!("the output of `{name}` breaks its output_schema_json: {fault}");
            Ending::Failed { error: Failure::new(Code::InvalidOutput, message), output: Some(output) }
        }
    })
}

/// Keeps an isolated step's branch from being delivered, since it also holds the enclosing folder's uncommitted files.
/// The check of a job does not see a child run's steps, or where a `workspace_path` leads.
fn refuse_in_isolation(context: &Context, action: &str) -> Result<(), Failure> {
    let is_in_lane = || context.request.worktree_root().is_some_and(|root| WorktreeName::of_path(&root).is_lane());
    if BARRED_IN_ISOLATION.contains(&action) && is_in_lane() {
        return Err(Failure::new(Code::Policy, format!("`{action}` cannot run under a step's `isolation: worktree`"))
            .with_hint(
                "deliver after the change is merged back, or make the worktree with `activity:worktree_setup`",
            ));
    }
    Ok(())
}

/// The outcome for a kind of activity that the machine should never launch.
fn unsupported(what: &str) -> Outcome {
    Failure::new(Code::Setup, format!("`{what}` cannot be launched")).into()
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use serde_json::json;

    use super::*;
    use crate::testing::Bench;

    #[test]
    fn an_output_that_breaks_its_schema_fails_the_action_and_is_kept() {
        let mut bench = Bench::action("sleep", json!({}), json!({"seconds": 0}));
        let Work::Activity(activity) = &mut bench.request.launch.work else { unreachable!() };
        Arc::make_mut(activity).output_schema = Some(Schema::new(json!({"required": ["dreams"]})));
        let (error, output) = bench.failure();
        assert_eq!(error.code, Code::InvalidOutput);
        assert!(error.message.contains("dreams"), "{error}");
        assert_eq!(output, json!({"slept_seconds": 0.0}));
    }

    #[test]
    fn an_action_outside_the_registry_goes_to_the_host_in_process() {
        let bench = Bench::action("update_task", json!({}), json!({}));
        assert!(runs_in_process(&bench.request.launch));
        assert_eq!(bench.output(), json!({"host_ran": "update_task"}));
    }
}
