//! `reserve_locks` and `release_locks`, and `gate_starvation_fail` for a job that gives up on a reservation.

use std::collections::BTreeSet;

use rondo_exec::{Context, Host, actions};
use rondo_machine::{AuditEvent, Code, Ending, Failure, Millis};
use rondo_spec::vocabulary::ActionInfo;
use rondo_store::{Reservation, digest};
use serde::Deserialize;
use serde_json::{Value, json};

use super::StoreAction;
use crate::tasks::board::{Board, Obstacle};
use crate::tools::StepHost;
use crate::{Error, tasks, timestamp};

pub(super) const RESERVE: StoreAction = StoreAction { info: ActionInfo::plain("reserve_locks"), run: reserve };
pub(super) const RELEASE: StoreAction = StoreAction { info: ActionInfo::plain("release_locks"), run: release };
pub(super) const GIVE_UP: StoreAction = StoreAction { info: ActionInfo::plain("gate_starvation_fail"), run: give_up };

const DEFAULT_SECONDS: Millis = 1800;
const LONGEST_SECONDS: Millis = 7200;

#[derive(Deserialize)]
struct Reserve {
    ttl_seconds: Option<Millis>,
}

fn reserve(host: &StepHost, context: &Context, _: &Value) -> Result<Ending, Failure> {
    let seconds = actions::input::<Reserve>(context)?.ttl_seconds.unwrap_or(DEFAULT_SECONDS);
    let tasks = tasks::of_step(&host.runtime, &host.workspace, &context.input, &[])?;
    if !(1..=LONGEST_SECONDS).contains(&seconds) {
        let message = format!("`ttl_seconds` must be from 1 to {LONGEST_SECONDS}, not {seconds}");
        return Err(Failure::new(Code::InvalidInput, message));
    }
    if tasks.is_empty() {
        return Err(Failure::new(Code::InvalidInput, "`task_ids` must name at least one task"));
    }
    // Named for the step, so that a repeat renews its own reservation.
    let id = digest(context.request.step_key().as_bytes())[..16].to_owned();
    let now = host.runtime.now();
    let expires_at = now + seconds * 1000;
    let (mut conflicts, mut dependencies) = (BTreeSet::new(), BTreeSet::new());
    let reserved = host.runtime.store.write_tasks(&host.workspace.id, |table| {
        let mut board = Board { tasks: table.list(&[])?, reservations: table.reservations(now)? };
        board.reservations.retain(|held| held.id != id);
        // Tasks that are reserved together do not stand in each other's way.
        let is_outside = |task: &str| tasks.iter().all(|own| own.id != task);
        for obstacle in tasks.iter().flat_map(|task| board.obstacles(task)) {
            match obstacle {
                Obstacle::Dependency(task) | Obstacle::Overlap(task) if !is_outside(&task.id) => {}
                Obstacle::Dependency(task) => _ = dependencies.insert(task.id.clone()),
                other => _ = conflicts.insert((other.task().to_owned(), other.run().map(str::to_owned))),
            }
        }
        if !conflicts.is_empty() || !dependencies.is_empty() {
            return Ok(false);
        }
        for task in &tasks {
            let run = host.run_id.clone();
            table.reserve(&Reservation { id: id.clone(), task: task.id.clone(), run, expires_at })?;
        }
        Ok::<_, Error>(true)
    })?;
    let files = tasks.iter().filter(|_| reserved).flat_map(|task| &task.context_files).map(ToString::to_string);
    context.done(&json!({
        "reserved": reserved,
        "reservation_id": reserved.then_some(id),
        "expires_at": reserved.then(|| timestamp(expires_at)),
        "reserved_files": files.collect::<BTreeSet<_>>(),
        "conflicts": conflicts.iter().map(|(task, run)| json!({"task_id": task, "held_by": run})).collect::<Vec<_>>(),
        "waiting_on_deps": dependencies,
    }))
}

#[derive(Deserialize)]
struct Release {
    reservation_id: String,
}

fn release(host: &StepHost, context: &Context, _: &Value) -> Result<Ending, Failure> {
    let Release { reservation_id } = actions::input(context)?;
    let released = host.runtime.store.release(&host.workspace.id, &reservation_id).map_err(Error::from)?;
    context.done(&json!({"released": released}))
}

/// What the last `reserve_locks` found in the way.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Starvation {
    task_ids: Vec<String>,
    conflicts: Vec<Value>,
    waiting_on_deps: Vec<String>,
}

fn give_up(host: &StepHost, context: &Context, _: &Value) -> Result<Ending, Failure> {
    let Starvation { task_ids, conflicts, waiting_on_deps } = actions::input(context)?;
    let holders = conflicts.iter().filter_map(|conflict| conflict["task_id"].as_str());
    let held = holders.map(|task| format!("; {task} holds the same files"));
    let why: String = waiting_on_deps.iter().map(|task| format!("; {task} is not done")).chain(held).collect();
    let message = format!("{} could not be reserved in time{why}", task_ids.join(", "));
    host.audit(AuditEvent::GateStarvation { task_ids, conflicts: conflicts.into(), waiting_on_deps })?;
    Err(Failure::new(Code::Failed, message).with_hint("start the job again when those tasks have moved on"))
}
