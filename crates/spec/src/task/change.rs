//! Creating and changing a task, and who may do what.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::{Actor, Change, Comment, ContextFile, Priority, Status, Task, TaskError, id_of, number_of};
use crate::Object;

const MAX_TITLE_CHARS: usize = 300;
/// The largest task in JSON, without its history. It goes whole into an agent's prompt.
const MAX_TASK_BYTES: usize = 1 << 20;

// Agents read the comments on these fields, and on those of `TaskPatch`, in the schemas of tools.
/// A task to add.
#[derive(Debug, Clone, Default, PartialEq, Deserialize, schemars::JsonSchema, utoipa::ToSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(extend("required" = ["title"]))]
pub struct NewTask {
    /// One line
    pub title: String,
    /// What is wanted and why, for a reader who has not seen this conversation
    pub description: String,
    /// Statements that can be checked, and that all hold when it is done
    pub acceptance_criteria: Vec<String>,
    pub priority: Priority,
    /// Labels to filter by
    pub tags: Vec<String>,
    /// How to carry it out
    pub plan: String,
    /// What it touches, from the repository's root: file:PATH, dir:PATH or symbol:PATH#NAME
    #[schema(value_type = Vec<String>)]
    #[schemars(with = "Vec<String>")]
    pub context_files: Vec<ContextFile>,
    /// Exact names of tools that its agent needs. They cannot be changed later
    pub required_tools: Vec<String>,
    /// The ids of tasks that must be done first
    pub dependencies: Vec<String>,
    /// The crew that should work on it
    pub crew: Option<String>,
}

/// Changes to a task; what is unset stays. A list is replaced whole. There is no field for `required_tools`.
#[derive(Debug, Clone, Default, PartialEq, Deserialize, schemars::JsonSchema, utoipa::ToSchema)]
#[serde(remote = "Self", default, deny_unknown_fields)]
pub struct TaskPatch {
    /// One line
    pub title: Option<String>,
    /// What is wanted and why, for a reader who has not seen this conversation
    pub description: Option<String>,
    /// Statements that can be checked, and that all hold when it is done
    pub acceptance_criteria: Option<Vec<String>>,
    pub priority: Option<Priority>,
    /// Labels to filter by
    pub tags: Option<Vec<String>>,
    /// How to carry it out
    pub plan: Option<String>,
    /// What was done, and how it was verified
    pub execution_summary: Option<String>,
    /// What it touches, from the repository's root: file:PATH, dir:PATH or symbol:PATH#NAME
    #[schema(value_type = Option<Vec<String>>)]
    #[schemars(with = "Option<Vec<String>>")]
    pub context_files: Option<Vec<ContextFile>>,
    /// The ids of tasks that must be done first
    pub dependencies: Option<Vec<String>>,
    /// The crew that should work on it. Empty text unsets it
    pub crew: Option<String>,
    pub status: Option<Status>,
    /// Added to its comments
    pub comment: Option<String>,
    /// Moves `proposed` to `backlog`, or `review` to `done`. Only a comment can go with it.
    #[schemars(skip)]
    pub approve: bool,
    /// Sets `status` whatever the rules say.
    #[schemars(skip)]
    pub force: bool,
}

impl<'de> Deserialize<'de> for TaskPatch {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let fields = Object::deserialize(deserializer)?;
        if fields.contains_key("required_tools") {
            return Err(D::Error::custom(TaskError::RequiredToolsFixed));
        }
        let mut track = serde_path_to_error::Track::new();
        Self::deserialize(serde_path_to_error::Deserializer::new(Value::Object(fields), &mut track))
            .map_err(|error| D::Error::custom(format!("`{}`: {error}", track.path())))
    }
}

impl TaskPatch {
    /// A move to `status` and nothing else.
    pub fn status(status: Status) -> Self {
        Self { status: Some(status), ..Self::default() }
    }

    fn is_only_a_comment(&self) -> bool {
        *self == Self { comment: self.comment.clone(), approve: self.approve, ..Self::default() }
    }
}

impl Task {
    /// Makes a task. A person's starts in `backlog`; anyone else's is `proposed`.
    pub fn new(number: i64, new: NewTask, by: &Actor, now: Timestamp) -> Result<Self, TaskError> {
        let status = if by.is_person() { Status::Backlog } else { Status::Proposed };
        let tools = new.required_tools.iter().flat_map(|tools| tools.split(',')).map(str::trim);
        let tools: BTreeSet<_> = tools.filter(|tool| !tool.is_empty()).map(String::from).collect();
        let task = Self {
            id: id_of(number),
            title: new.title.trim().into(),
            description: new.description,
            acceptance_criteria: tidy(new.acceptance_criteria),
            status,
            approved: by.is_person(),
            priority: new.priority,
            tags: tidy(new.tags),
            plan: new.plan,
            execution_summary: String::new(),
            context_files: new.context_files,
            required_tools: tools.into_iter().collect(),
            dependencies: tidy_ids(new.dependencies),
            crew: new.crew.filter(|crew| !crew.is_empty()),
            issue: None,
            job_run_id: None,
            created_by: by.clone(),
            created_at: now,
            updated_at: now,
            comments: Vec::new(),
            history: vec![Change { at: now, by: by.clone(), status: Some(status), fields: Vec::new(), forced: false }],
        };
        task.check(by)?;
        Ok(task)
    }

    /// The task after all of `patch`. `run_completed` says whether the run `job_run_id` has completed.
    pub fn patched(
        &self,
        patch: TaskPatch,
        by: &Actor,
        now: Timestamp,
        run_completed: bool,
    ) -> Result<Self, TaskError> {
        let mut target = self.target(&patch, by)?;
        let (comment, forced) = (patch.comment.clone(), patch.force);
        let mut task = self.clone();
        let fields = task.edit(patch);
        // Otherwise an agent could turn an approved task into work that no person has read.
        let reworded = ["title", "description", "acceptance_criteria", "crew"].iter().any(|name| fields.contains(name));
        task.approved &= by.is_person() || !reworded;
        if !task.approved && task.status == Status::Backlog {
            target.get_or_insert(Status::Proposed);
        }
        if let Some(to) = target {
            if !forced {
                task.check_move(to, by, run_completed)?;
            }
            task.enter(to, by);
        }
        let status = if task.status == self.status { None } else { Some(task.status) };
        if status.is_some() || !fields.is_empty() {
            let fields = fields.into_iter().map(String::from).collect();
            task.history.push(Change { at: now, by: by.clone(), status, fields, forced });
        }
        if let Some(text) = comment
            && !text.trim().is_empty()
        {
            task.comments.push(Comment { at: now, by: by.clone(), text });
        }
        task.check(by)?;
        if task != *self {
            task.updated_at = now;
        }
        Ok(task)
    }

    /// The status that `patch` asks for, if `by` may send such a patch.
    fn target(&self, patch: &TaskPatch, by: &Actor) -> Result<Option<Status>, TaskError> {
        let invalid = |message: &str| Err(TaskError::Invalid(message.into()));
        let person_only = |what: &str| Err(TaskError::PersonOnly(what.into()));
        match self.status {
            _ if patch.approve && !by.is_person() => person_only("approve a task"),
            _ if patch.force && !by.is_person() => person_only("force a status"),
            _ if patch.force && patch.status.is_none() => invalid("`force` needs a status to set"),
            _ if patch.approve && !patch.is_only_a_comment() => invalid("approve a task on its own, then edit it"),
            Status::Proposed if patch.approve => Ok(Some(Status::Backlog)),
            Status::Review if patch.approve => Ok(Some(Status::Done)),
            now if patch.approve => invalid(&format!("only `proposed` and `review` await approval; this is `{now}`")),
            now if now.is_terminal() && matches!(by, Actor::Agent(_)) && !patch.is_only_a_comment() => {
                person_only("change a closed task")
            }
            _ => Ok(patch.status),
        }
    }

    /// Sets the plain fields, and returns the names of those that changed.
    fn edit(&mut self, patch: TaskPatch) -> Vec<&'static str> {
        fn set<T: PartialEq>(field: &mut T, value: Option<T>) -> bool {
            value.is_some_and(|value| std::mem::replace(field, value) != *field)
        }
        let criteria = patch.acceptance_criteria.map(tidy);
        let changes = [
            ("title", set(&mut self.title, patch.title.map(|title| title.trim().into()))),
            ("description", set(&mut self.description, patch.description)),
            ("acceptance_criteria", set(&mut self.acceptance_criteria, criteria)),
            ("priority", set(&mut self.priority, patch.priority)),
            ("tags", set(&mut self.tags, patch.tags.map(tidy))),
            ("plan", set(&mut self.plan, patch.plan)),
            ("execution_summary", set(&mut self.execution_summary, patch.execution_summary)),
            ("context_files", set(&mut self.context_files, patch.context_files)),
            ("dependencies", set(&mut self.dependencies, patch.dependencies.map(tidy_ids))),
            ("crew", set(&mut self.crew, patch.crew.map(|crew| Some(crew).filter(|crew| !crew.is_empty())))),
        ];
        changes.into_iter().filter(|(_, changed)| *changed).map(|(name, _)| name).collect()
    }

    /// Checks that `by` may move the task to `to`.
    fn check_move(&self, to: Status, by: &Actor, run_completed: bool) -> Result<(), TaskError> {
        use Status::*;
        let from = self.status;
        // A run that is resumed takes up again the task that its failure blocked.
        let resumes = from == Blocked && matches!(by, Actor::Engine(run) if Some(run) == self.job_run_id.as_ref());
        match to {
            InProgress if resumes => Ok(()),
            Backlog if !self.approved && !by.is_person() => Err(TaskError::NotApproved(self.id.clone())),
            _ if to == from => Ok(()),
            Done | Rejected | Archived if matches!(by, Actor::Agent(_)) => {
                Err(TaskError::PersonOnly(format!("mark a task `{to}`")))
            }
            _ if !from.leads_to(to) => Err(TaskError::Transition { from, to }),
            InProgress if !self.approved && !by.is_person() => Err(TaskError::NotApproved(self.id.clone())),
            InProgress if from != Backlog && self.plan.trim().is_empty() => Err(TaskError::NeedsPlan(from)),
            Done if self.execution_summary.trim().is_empty() && !run_completed => Err(TaskError::NeedsEvidence),
            _ => Ok(()),
        }
    }

    /// Sets the status, and what follows from it for the approval and the run.
    fn enter(&mut self, to: Status, by: &Actor) {
        use Status::*;
        self.status = to;
        match (to, by) {
            (Proposed | Someday | Rejected, _) => self.approved = false,
            (Backlog | InProgress | Review | Done, Actor::Person(_)) => self.approved = true,
            (InProgress, Actor::Engine(run)) => self.job_run_id = Some(run.clone()),
            _ => {}
        }
    }

    fn check(&self, by: &Actor) -> Result<(), TaskError> {
        let message = if self.title.is_empty() {
            "a task needs a title".into()
        } else if self.title.chars().count() > MAX_TITLE_CHARS || self.title.contains(char::is_control) {
            format!("a title is one line of at most {MAX_TITLE_CHARS} characters; put the rest in the description")
        } else if !matches!(by, Actor::Engine(_)) && self.envelope().to_string().len() > MAX_TASK_BYTES {
            // The engine is exempt, so that a full task can still be blocked or finished.
            "a task's text is limited to 1 MiB; put long material in a file, and name it as a context file".into()
        } else {
            return Ok(());
        };
        Err(TaskError::Invalid(message))
    }
}

/// `texts` trimmed and in order, without blanks or repeats.
fn tidy(texts: Vec<String>) -> Vec<String> {
    let mut seen = BTreeSet::new();
    texts
        .iter()
        .map(|text| text.trim())
        .filter(|text| !text.is_empty() && seen.insert(*text))
        .map(String::from)
        .collect()
}

fn tidy_ids(ids: Vec<String>) -> Vec<String> {
    tidy(ids.into_iter().map(|id| number_of(&id).map_or(id, id_of)).collect())
}
