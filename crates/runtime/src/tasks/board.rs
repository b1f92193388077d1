//! Which tasks can start now, and what the others wait for.

use std::cmp::Reverse;
use std::fmt;

use rondo_spec::task::{Status, Task, number_of};
use rondo_store::Reservation;

use crate::{Result, Runtime, Workspace};

/// A workspace's tasks and reservations at one moment.
pub(crate) struct Board {
    pub tasks: Vec<Task>,
    pub reservations: Vec<Reservation>,
}

/// What keeps a task from starting.
pub(crate) enum Obstacle<'a> {
    /// A task that must be done first.
    Dependency(&'a Task),
    /// A task that is in progress on some of the same files.
    Overlap(&'a Task),
    /// A run's reservation of this task, or of one that shares files with it.
    Reserved(&'a Reservation),
}

impl Board {
    pub fn of(runtime: &Runtime, workspace: &Workspace) -> Result<Self> {
        let tasks = runtime.store.tasks(&workspace.id, &[])?;
        Ok(Self { tasks, reservations: runtime.store.reservations(&workspace.id, runtime.now())? })
    }

    /// The tasks in the backlog: the most urgent first, and of those the oldest.
    pub fn backlog(&self) -> Vec<&Task> {
        let mut backlog: Vec<_> = self.tasks.iter().filter(|task| task.status == Status::Backlog).collect();
        backlog.sort_by_key(|task| (Reverse(task.priority), number_of(&task.id)));
        backlog
    }

    /// All that keeps `task` from starting now.
    pub fn obstacles(&self, task: &Task) -> Vec<Obstacle<'_>> {
        let find = |id: &String| self.tasks.iter().find(|other| other.id == *id);
        let undone = task.dependencies.iter().filter_map(find).filter(|other| !other.status.is_terminal());
        let busy = self.tasks.iter().filter(|other| other.status == Status::InProgress && other.id != task.id);
        let holds = |held: &&Reservation| held.task == task.id || find(&held.task).is_some_and(|it| it.overlaps(task));
        (undone.map(Obstacle::Dependency))
            .chain(busy.filter(|other| other.overlaps(task)).map(Obstacle::Overlap))
            .chain(self.reservations.iter().filter(holds).map(Obstacle::Reserved))
            .collect()
    }
}

impl Obstacle<'_> {
    /// The id of the task that is in the way.
    pub fn task(&self) -> &str {
        match self {
            Self::Dependency(task) | Self::Overlap(task) => &task.id,
            Self::Reserved(held) => &held.task,
        }
    }

    /// The run whose progress may clear it.
    pub fn run(&self) -> Option<&str> {
        match self {
            Self::Dependency(task) | Self::Overlap(task) => task.job_run_id.as_deref(),
            Self::Reserved(held) => Some(&held.run),
        }
    }
}

impl fmt::Display for Obstacle<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Dependency(task) => write!(formatter, "depends on {}, which is `{}`", task.id, task.status),
            Self::Overlap(task) => write!(formatter, "shares files with {}, which is in progress", task.id),
            Self::Reserved(held) => write!(formatter, "is held by run {}, which has reserved {}", held.run, held.task),
        }
    }
}
