//! A workspace's routines: reading them, listing them, and switching them on and off.

use jiff::Timestamp;
use jiff::tz::TimeZone;
use rondo_spec::catalog::Catalog;
use rondo_spec::diagnostic::{Diagnostic, SourceFile};
use rondo_spec::routine::{Routine, Trigger};
use rondo_spec::suggest::choices;
use rondo_store::RoutineState;
use serde::Serialize;

use crate::access::Role;
use crate::definitions::{self, files::read_files};
use crate::runs::{self, Input, NewRun, Owner, RunSummary};
use crate::{Caller, Error, Result, Runtime, Subject, Workspace, timestamp};

/// The routines in a workspace's files.
#[derive(Debug, Default)]
pub struct Routines {
    /// Those without mistakes, each with its file.
    pub sound: Vec<(String, Routine)>,
    pub diagnostics: Vec<Diagnostic>,
}

#[derive(Debug, Clone, Serialize)]
pub struct RoutineView {
    pub name: String,
    pub description: String,
    pub file: String,
    pub job: String,
    /// Its schedule or, if it has a `label`, words that say so.
    pub cron: String,
    /// The label on an issue that starts it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub label: Option<String>,
    pub status: RoutineStatus,
    /// Unset unless it is active.
    pub next_firing: Option<Timestamp>,
    pub last_firing: Option<Timestamp>,
    pub last_run: Option<RunSummary>,
    /// Why the latest slot started no run.
    pub note: Option<String>,
    /// Why an active routine cannot start its job, or could not at its latest slot.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub problem: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum RoutineStatus {
    Active,
    Paused,
    /// `rondo routine enable` has not been run for it.
    NotEnabled,
    /// Its file says `enabled: false`.
    Disabled,
}

impl RoutineStatus {
    pub fn name(self) -> &'static str {
        self.into()
    }
}

impl Routines {
    pub fn load(workspace: &Workspace, catalog: &Catalog) -> Self {
        let (mut routines, dir) = (Self::default(), workspace.root.join(".orbit/routines"));
        for source in read_files(workspace, &dir) {
            match source {
                Ok(source) => routines.add(SourceFile::new(source.origin.path, source.text), catalog),
                Err(unreadable) => routines.diagnostics.push(unreadable.diagnostic().clone()),
            }
        }
        routines
    }

    fn add(&mut self, file: SourceFile, catalog: &Catalog) {
        let taken = |name: &str| self.sound.iter().find(|(_, other)| other.name == name).map(|(file, _)| file.clone());
        let (sound, diagnostics) = Routine::parse(&file, catalog, &taken);
        self.sound.extend(sound.into_iter().map(|routine| (file.path().to_owned(), routine)));
        self.diagnostics.extend(diagnostics);
    }
}

/// Reads the workspace's routines.
pub fn routines(caller: &Caller, workspace: &Workspace) -> Result<Routines> {
    Ok(Routines::load(workspace, &definitions::catalog(caller, workspace, &[])?))
}

/// The sound routines, each with where it stands.
pub fn routine_views(caller: &Caller, workspace: &Workspace, routines: &Routines) -> Result<Vec<RoutineView>> {
    caller.check(Role::Viewer, &workspace.id)?;
    routines.sound.iter().map(|(file, routine)| routine_view(caller, workspace, file, routine)).collect()
}

fn routine_view(caller: &Caller, workspace: &Workspace, file: &str, routine: &Routine) -> Result<RoutineView> {
    let runtime = &caller.runtime;
    let status = status_of(runtime, workspace, routine)?;
    let state = runtime.store.routine_state(&workspace.id, &routine.name)?;
    let (cron, label, next) = match &routine.trigger {
        Trigger::Clock(schedule) => {
            let next = schedule.next_after(runtime.timestamp(), &TimeZone::system());
            (schedule.cron.as_str().into(), None, next.filter(|_| status == RoutineStatus::Active))
        }
        Trigger::Label(label) => (format!("issues labelled {label}"), Some(label.clone()), None),
    };
    let last_run = match &state.last_run {
        Some(id) => Some(RunSummary::from(&runs::get(caller, id)?)),
        None => None,
    };
    let mut problem = None;
    if status == RoutineStatus::Active {
        let owner = Owner { name: &format!("routine:{}", routine.name), parent: None };
        let trial = match &routine.trigger {
            Trigger::Clock(_) => run_of(routine),
            Trigger::Label(label) => super::labels::trial_run(routine, label),
        };
        let refusal = runs::draft_as(runtime, owner, workspace, &trial).err().map(|error| error.message);
        problem = refusal.or(state.note.clone().filter(|_| state.has_failed));
    }
    Ok(RoutineView {
        problem,
        name: routine.name.clone(),
        description: routine.description.clone(),
        file: file.into(),
        job: routine.job.clone(),
        cron,
        label,
        status,
        next_firing: next.map(|next| next.timestamp()),
        last_firing: state.last_fired_at.map(timestamp),
        last_run,
        note: state.note,
    })
}

/// The request for one of a routine's runs.
pub(super) fn run_of(routine: &Routine) -> NewRun {
    let input = Input { values: routine.input.clone(), text: Vec::new() };
    NewRun { source: routine.job.clone(), input, ..NewRun::default() }
}

/// Enables or pauses a routine. Without a name: every routine of the workspace, and those added later.
pub fn switch_routine(caller: &Caller, workspace: &Workspace, name: Option<&str>, enabled: bool) -> Result<()> {
    caller.check(Role::Operator, &workspace.id)?;
    let (runtime, routines) = (&caller.runtime, routines(caller, workspace)?);
    let all = || routines.sound.iter().map(|(_, routine)| routine);
    if let Some(name) = name
        && all().all(|routine| routine.name != name)
    {
        let hint = match routines.diagnostics.iter().find(|found| found.is_error()) {
            Some(broken) => format!("{} has mistakes, which `rondo check` lists", broken.file),
            None => choices(name, Vec::from_iter(all().map(|routine| routine.name.as_str()))),
        };
        return Err(Error::not_found(Subject::Routine, name).with_hint(hint));
    }
    // Slots from before now do not count, not even for a routine that catches up.
    for routine in all().filter(|routine| name.is_none_or(|name| name == routine.name)) {
        if enabled && status_of(runtime, workspace, routine)? != RoutineStatus::Active {
            let state = runtime.store.routine_state(&workspace.id, &routine.name)?;
            let state = RoutineState { seen: Some(runtime.now()), ..state };
            runtime.store.set_routine_state(&workspace.id, &routine.name, &state)?;
        }
    }
    Ok(runtime.store.switch_routine(&workspace.id, name, enabled)?)
}

pub(super) fn status_of(runtime: &Runtime, workspace: &Workspace, routine: &Routine) -> Result<RoutineStatus> {
    Ok(match runtime.store.routine_switch(&workspace.id, &routine.name)? {
        _ if !routine.enabled => RoutineStatus::Disabled,
        Some(true) => RoutineStatus::Active,
        Some(false) => RoutineStatus::Paused,
        None => RoutineStatus::NotEnabled,
    })
}
