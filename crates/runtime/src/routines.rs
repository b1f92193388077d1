//! A workspace's routines: reading them, listing them, and switching them on and off.

use jiff::Timestamp;
use jiff::tz::TimeZone;
use rondo_spec::catalog::Catalog;
use rondo_spec::diagnostic::{Diagnostic, SourceFile};
use rondo_spec::routine::Routine;
use rondo_spec::suggest::choices;
use rondo_store::RoutineState;
use serde::Serialize;

use crate::catalog::read_files;
use crate::{Error, Result, RunSummary, Runtime, Workspace, now, timestamp};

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
    pub cron: String,
    pub status: RoutineStatus,
    /// Unset unless it is active.
    pub next_firing: Option<Timestamp>,
    pub last_firing: Option<Timestamp>,
    pub last_run: Option<RunSummary>,
    /// Why the latest slot started no run.
    pub note: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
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
        ["active", "paused", "not_enabled", "disabled"][self as usize]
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

impl Runtime {
    pub fn routines(&self, workspace: &Workspace) -> Result<Routines> {
        Ok(Routines::load(workspace, &self.catalog(workspace, &[])?))
    }

    pub fn routine_views(&self, workspace: &Workspace, routines: &Routines) -> Result<Vec<RoutineView>> {
        routines.sound.iter().map(|(file, routine)| self.routine_view(workspace, file, routine)).collect()
    }

    fn routine_view(&self, workspace: &Workspace, file: &str, routine: &Routine) -> Result<RoutineView> {
        let status = self.routine_status(workspace, routine)?;
        let state = self.store.routine_state(&workspace.id, &routine.name)?;
        let next =
            routine.next_after(timestamp(now()), &TimeZone::system()).filter(|_| status == RoutineStatus::Active);
        Ok(RoutineView {
            name: routine.name.clone(),
            description: routine.description.clone(),
            file: file.into(),
            job: routine.job.clone(),
            cron: routine.cron.as_str().into(),
            status,
            next_firing: next.map(|next| next.timestamp()),
            last_firing: state.last_fired_at.map(timestamp),
            last_run: state.last_run.map(|id| self.run(&id)).transpose()?.as_ref().map(RunSummary::from),
            note: state.note,
        })
    }

    /// Without a name: every routine of the workspace, and those added later.
    pub fn switch_routine(&self, workspace: &Workspace, name: Option<&str>, enabled: bool) -> Result<()> {
        let routines = self.routines(workspace)?;
        let all = || routines.sound.iter().map(|(_, routine)| routine);
        if let Some(name) = name.filter(|name| all().all(|routine| routine.name != *name)) {
            let hint = match routines.diagnostics.iter().find(|found| found.is_error()) {
                Some(broken) => format!("{} has mistakes, which `rondo check` lists", broken.file),
                None => choices(name, Vec::from_iter(all().map(|routine| routine.name.as_str()))),
            };
            return Err(Error::not_found("routine", name).with_hint(hint));
        }
        // Slots from before now do not count, not even for a routine that catches up.
        for routine in all().filter(|routine| enabled && name.is_none_or(|name| name == routine.name)) {
            if self.routine_status(workspace, routine)? != RoutineStatus::Active {
                let state =
                    RoutineState { seen: Some(now()), ..self.store.routine_state(&workspace.id, &routine.name)? };
                self.store.set_routine_state(&workspace.id, &routine.name, &state)?;
            }
        }
        Ok(self.store.switch_routine(&workspace.id, name, enabled)?)
    }

    pub(crate) fn routine_status(&self, workspace: &Workspace, routine: &Routine) -> Result<RoutineStatus> {
        Ok(match self.store.routine_switch(&workspace.id, &routine.name)? {
            _ if !routine.enabled => RoutineStatus::Disabled,
            Some(true) => RoutineStatus::Active,
            Some(false) => RoutineStatus::Paused,
            None => RoutineStatus::NotEnabled,
        })
    }
}
