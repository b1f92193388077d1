//! Pipelines, which are stored as jobs of `kind: pipeline` whose steps name activities by id.

use std::collections::{HashMap, HashSet};

use rondo_runtime::definitions::library::layout::{TARGET_PREFIX, dependencies_of, steps_of, target_of};
use rondo_runtime::definitions::library::{DefinitionRecord as Record, DefinitionStatus, Editor, Library};
use rondo_runtime::{Error, ErrorCode, ErrorKind, Result};
use rondo_spec::Object;
use rondo_spec::catalog::{DefinitionKind, Layer, step_id_from};
use rondo_spec::job::Edge;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use utoipa::ToSchema;

use super::activity::{self, ActivityType, NewActivity, Work};
use super::{Head, Resource, ScopeView, checked_name, put, put_scope, put_text, same_field, save, status_of};
use crate::model::request::{HarnessChoice, given};

/// A longer one is better written as a job in a file, whose steps are not resources of their own.
const MAX_STEPS: usize = 1000;

#[derive(Debug, Clone, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(examples(json!({"name": "Release", "steps": [{"name": "Sign off", "type": "approval", "config": {}}]})))]
pub struct NewPipeline {
    pub name: String,
    #[serde(default)]
    pub description: String,
    #[schema(min_items = 1, max_items = 1000)]
    pub steps: Vec<NewStep>,
    pub harness: Option<HarnessChoice>,
    pub model_id: Option<String>,
}

/// Either `activity_id`, or an activity inline: `name`, `type` and `config`, and what else it needs.
#[derive(Debug, Clone, Default, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct NewStep {
    pub activity_id: Option<String>,
    /// Beside `activity_id`, it defaults to that activity's name.
    pub name: Option<String>,
    pub description: Option<String>,
    pub r#type: Option<ActivityType>,
    #[schema(value_type = Option<Object>)]
    pub config: Option<Object>,
    pub harness: Option<HarnessChoice>,
    pub model_id: Option<String>,
    #[serde(rename = "dependsOn")]
    pub depends_on: Vec<DependsOn>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct DependsOn {
    /// The name of another step, or its `activity_id`.
    pub activity: String,
    #[serde(default)]
    #[schema(inline)]
    pub condition: Condition,
}

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Condition {
    #[default]
    Success,
    Failure,
}

/// Only `harness` and `model_id` take null, which clears them.
#[derive(Debug, Clone, Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct PipelinePatch {
    #[serde(default, deserialize_with = "given")]
    #[schema(value_type = String)]
    pub name: Option<String>,
    #[serde(default, deserialize_with = "given")]
    #[schema(value_type = String)]
    pub description: Option<String>,
    #[serde(default, deserialize_with = "given")]
    #[schema(value_type = bool)]
    pub enabled: Option<bool>,
    /// Replaced whole. Each inline step becomes a new activity.
    #[serde(default, deserialize_with = "given")]
    #[schema(value_type = Vec<NewStep>)]
    pub steps: Option<Vec<NewStep>>,
    #[serde(default, deserialize_with = "given")]
    #[schema(value_type = Option<HarnessChoice>)]
    pub harness: Option<Option<HarnessChoice>>,
    #[serde(default, deserialize_with = "given")]
    #[schema(value_type = Option<String>)]
    pub model_id: Option<Option<String>>,
}

#[derive(Debug, Clone, Serialize, ToSchema)]
#[schema(as = Pipeline)]
pub struct PipelineView {
    #[serde(flatten)]
    pub head: Head,
    pub enabled: bool,
    #[serde(flatten)]
    pub scope: ScopeView,
    /// Those at the top level.
    pub steps: Vec<PipelineStep>,
}

#[derive(Debug, Clone, Serialize, ToSchema)]
pub struct PipelineStep {
    /// Also its id in a run.
    pub name: String,
    /// Null for a block of steps.
    pub activity_id: Option<String>,
    pub description: String,
    /// That of its activity.
    pub workspace_id: Option<String>,
    #[serde(flatten)]
    pub work: Work,
    #[serde(rename = "dependsOn")]
    pub depends_on: Vec<DependsOn>,
}

impl Resource for PipelineView {
    const KIND: DefinitionKind = DefinitionKind::Job;

    fn show(library: &Library, record: &Record) -> Self {
        let show_step = |step: &Value| {
            let name = step["id"].as_str().unwrap_or_default();
            let named = target_of(step).and_then(|key| library.find(DefinitionKind::Activity, key).ok());
            let written_here = step.get("spec").map(|_| DefinitionKind::Activity.derive_id(&[&record.id, name]));
            let spec = named.map_or(&step["spec"], |activity| &activity.spec);
            PipelineStep {
                name: name.into(),
                activity_id: named.map(|it| it.id.clone()).or(written_here).or(target_of(step).map(String::from)),
                description: spec["description"].as_str().unwrap_or_default().trim().into(),
                workspace_id: named.unwrap_or(record).workspace.clone(),
                work: Work::of(library, spec),
                depends_on: dependencies_of(step).map(DependsOn::from).collect(),
            }
        };
        Self {
            head: Head::of(library, record),
            enabled: record.status == DefinitionStatus::Active,
            scope: ScopeView::of(&record.spec),
            steps: steps_of(&record.spec).map(show_step).collect(),
        }
    }
}

impl From<(&str, Edge)> for DependsOn {
    fn from((step, edge): (&str, Edge)) -> Self {
        let condition = match edge {
            Edge::Success => Condition::Success,
            Edge::Failure => Condition::Failure,
        };
        Self { activity: step.into(), condition }
    }
}

pub fn create_pipeline(editor: Editor, new: NewPipeline) -> Result<PipelineView> {
    let mut spec = json!({
        "kind": "pipeline", "state": "enabled", "description": new.description.trim(), "max_active_runs": 0,
    });
    put_scope(&mut spec, Some(new.harness), Some(new.model_id));
    let record = editor.draft(DefinitionKind::Job, Layer::Stored, checked_name(&new.name)?, spec)?;
    save_pipeline(editor, record, Some(new.steps))
}

pub fn update_pipeline(editor: Editor, key: &str, patch: PipelinePatch) -> Result<PipelineView> {
    let mut record = editor.editable(DefinitionKind::Job, key)?;
    if let Some(name) = patch.name {
        record.name = checked_name(&name)?;
    }
    if let Some(enabled) = patch.enabled {
        record.status = status_of(enabled);
    }
    put(&mut record.spec, "state", if record.status == DefinitionStatus::Active { "enabled" } else { "disabled" });
    put_text(&mut record.spec, "description", patch.description);
    put_scope(&mut record.spec, patch.harness, patch.model_id);
    save_pipeline(editor, record, patch.steps)
}

/// Saves a pipeline, with `steps` in place of its own where they are given.
fn save_pipeline(mut editor: Editor, mut record: Record, steps: Option<Vec<NewStep>>) -> Result<PipelineView> {
    if let Some(steps) = steps {
        put(&mut record.spec, "steps", stage_steps(&mut editor, steps).map_err(coded)?);
    }
    let targets: Vec<_> = steps_of(&record.spec).map(|step| target_of(step).map(String::from)).collect();
    let field_of = |record: &Record, place: &str| match targets.iter().position(|it| it.as_ref() == Some(&record.id)) {
        Some(index) => format!("steps[{index}].{}", activity::field_of(record, place)),
        None => same_field(place).replace("depends_on", "dependsOn").replace("].step", "].activity"),
    };
    save(editor, record, field_of).map_err(coded)
}

/// Stages the inline activities, and gives the steps of the job.
fn stage_steps(editor: &mut Editor, steps: Vec<NewStep>) -> Result<Vec<Value>> {
    if !(1..=MAX_STEPS).contains(&steps.len()) {
        return Err(Error::field("steps", format!("a pipeline has 1 to {MAX_STEPS} steps")));
    }
    let (mut taken, mut known_as, mut staged) = (HashSet::new(), HashMap::<_, Vec<_>>::new(), Vec::new());
    for (index, mut step) in steps.into_iter().enumerate() {
        let needs = std::mem::take(&mut step.depends_on);
        let (name, activity) = stage_step(editor, step).map_err(|error| within(&format!("steps[{index}]"), error))?;
        let base = step_id_from(&name);
        let mut candidates = std::iter::once(base.clone()).chain((2..).map(|n| format!("{base}-{n}")));
        let id = candidates.find(|id| taken.insert(id.clone())).unwrap_or_default();
        for key in HashSet::from([name, activity.clone()]) {
            known_as.entry(key).or_default().push(id.clone());
        }
        staged.push((id, activity, needs));
    }
    let link = |(index, (id, activity, needs)): (usize, (String, String, Vec<DependsOn>))| {
        let edges = needs.iter().enumerate().map(|(at, need)| {
            let field = format!("steps[{index}].dependsOn[{at}].activity");
            match known_as.get(need.activity.trim()).map(Vec::as_slice) {
                Some([step]) => Ok(json!({ "step": step, "condition": need.condition })),
                Some(_) => Err(Error::field(&field, format!("several steps are named `{}`", need.activity))),
                None => Err(Error::field(&field, format!("no step is named `{}`", need.activity))),
            }
        });
        let edges: Vec<_> = edges.collect::<Result<_>>()?;
        Ok(json!({ "id": id, "target": format!("{TARGET_PREFIX}{activity}"), "depends_on": edges }))
    };
    staged.into_iter().enumerate().map(link).collect()
}

/// Finds or stages a step's activity. Gives the step's name, and the id of its activity.
fn stage_step(editor: &mut Editor, step: NewStep) -> Result<(String, String)> {
    let NewStep { activity_id, name, description, r#type, config, harness, model_id, .. } = step;
    if let Some(key) = activity_id {
        if description.is_some() || r#type.is_some() || config.is_some() || harness.is_some() || model_id.is_some() {
            return Err(Error::field("activity_id", "only `name` and `dependsOn` go with it"));
        }
        let found = editor.library().find(DefinitionKind::Activity, key.trim());
        let found =
            found.map_err(|error| error.coded(ErrorCode::ReferencedResourceNotFound).detail("field", "activity_id"))?;
        let name = match name {
            Some(name) => checked_name(&name)?,
            None => found.name.clone(),
        };
        return Ok((name, found.id.clone()));
    }
    let missing = |key| Error::field(key, "a step needs `activity_id`, or else `name`, `type` and `config`");
    let new = NewActivity {
        name: name.ok_or_else(|| missing("name"))?,
        description: description.unwrap_or_default(),
        r#type: r#type.ok_or_else(|| missing("type"))?,
        config: config.ok_or_else(|| missing("config"))?,
        harness,
        model_id,
    };
    let record = activity::draft(editor, new, Layer::Inline)?;
    let named = (record.name.clone(), record.id.clone());
    editor.stage(record)?;
    Ok(named)
}

/// One of the error's details, if it is text.
fn detail<'e>(error: &'e Error, key: &str) -> Option<&'e str> {
    error.particulars.as_ref()?.details.get(key)?.as_str()
}

/// The same error, with its field named from the top of the request.
fn within(outer: &str, error: Error) -> Error {
    match (detail(&error, "field").map(|field| format!("{outer}.{field}")), detail(&error, "reason")) {
        (Some(field), Some(reason)) if error.kind == ErrorKind::Invalid => Error::field(&field, reason),
        (Some(field), _) => error.detail("field", field),
        (None, _) => error,
    }
}

/// Gives a mistake in `steps` its code.
fn coded(error: Error) -> Error {
    let is_about_steps = detail(&error, "field").is_some_and(|field| field.starts_with("steps"));
    if is_about_steps { error.coded(ErrorCode::InvalidPipelineSteps) } else { error }
}
