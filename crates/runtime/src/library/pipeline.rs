//! Pipelines, which are stored as jobs of `kind: pipeline` whose steps name activities by id.

use std::collections::{HashMap, HashSet};

use rondo_spec::Object;
use rondo_spec::catalog::{Layer, step_id_from};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use utoipa::ToSchema;

use super::activity::{self, ActivityType, Work};
use super::edit::same_field;
use super::{
    DefinitionKind, DefinitionStatus, Editor, Head, Library, NewActivity, Record, Resource, ScopeView, checked_name,
    put, put_scope,
};
use crate::request::{HarnessChoice, given};
use crate::{Error, ErrorKind, Result};

/// A longer one is better written as a job in a file, whose steps are not resources of their own.
const MAX_STEPS: usize = 1000;
const TARGET_PREFIX: &str = "activity:";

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
                depends_on: dependencies_of(step),
            }
        };
        Self {
            head: library.head(record),
            enabled: record.status == DefinitionStatus::Active,
            scope: ScopeView::of(&record.spec),
            steps: items(&record.spec["steps"]).map(show_step).collect(),
        }
    }
}

impl Editor<'_> {
    pub fn create_pipeline(self, new: NewPipeline) -> Result<PipelineView> {
        let mut spec = json!({
            "kind": "pipeline", "state": "enabled", "description": new.description.trim(), "max_active_runs": 0,
        });
        put_scope(&mut spec, Some(new.harness), Some(new.model_id));
        let record = self.draft(DefinitionKind::Job, Layer::Stored, checked_name(&new.name)?, spec)?;
        self.save_pipeline(record, Some(new.steps))
    }

    pub fn update_pipeline(self, key: &str, patch: PipelinePatch) -> Result<PipelineView> {
        let mut record = self.editable(DefinitionKind::Job, key)?;
        record.name = patch.name.map_or(Ok(record.name), |name| checked_name(&name))?;
        record.status = patch.enabled.map_or(record.status, status_of);
        put(&mut record.spec, "state", if record.status == DefinitionStatus::Active { "enabled" } else { "disabled" });
        patch.description.into_iter().for_each(|text| put(&mut record.spec, "description", text.trim()));
        put_scope(&mut record.spec, patch.harness, patch.model_id);
        self.save_pipeline(record, patch.steps)
    }

    fn save_pipeline(mut self, mut record: Record, steps: Option<Vec<NewStep>>) -> Result<PipelineView> {
        if let Some(steps) = steps {
            put(&mut record.spec, "steps", self.stage_steps(steps).map_err(coded)?);
        }
        let targets: Vec<_> = items(&record.spec["steps"]).map(|step| target_of(step).map(String::from)).collect();
        let field_of =
            |record: &Record, place: &str| match targets.iter().position(|it| it.as_ref() == Some(&record.id)) {
                Some(index) => format!("steps[{index}].{}", activity::field_of(record, place)),
                None => same_field(place).replace("depends_on", "dependsOn").replace("].step", "].activity"),
            };
        let id = record.id.clone();
        self.stage(record).and_then(|()| self.save(&id, field_of)).map_err(coded)
    }

    /// Stages the inline activities, and gives the steps of the job.
    fn stage_steps(&mut self, steps: Vec<NewStep>) -> Result<Vec<Value>> {
        if !(1..=MAX_STEPS).contains(&steps.len()) {
            return Err(Error::field("steps", format!("a pipeline has 1 to {MAX_STEPS} steps")));
        }
        let (mut taken, mut known_as, mut staged) = (HashSet::new(), HashMap::<_, Vec<_>>::new(), Vec::new());
        for (index, mut step) in steps.into_iter().enumerate() {
            let needs = std::mem::take(&mut step.depends_on);
            let (name, activity) = self.stage_step(step).map_err(|error| within(&format!("steps[{index}]"), error))?;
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

    /// Gives the step's name, and the id of its activity.
    fn stage_step(&mut self, step: NewStep) -> Result<(String, String)> {
        let NewStep { activity_id, name, description, r#type, config, harness, model_id, .. } = step;
        if let Some(key) = activity_id {
            if description.is_some() || r#type.is_some() || config.is_some() || harness.is_some() || model_id.is_some()
            {
                return Err(Error::field("activity_id", "only `name` and `dependsOn` go with it"));
            }
            let found = self.library.find(DefinitionKind::Activity, key.trim());
            let found =
                found.map_err(|error| error.coded("referenced_resource_not_found").detail("field", "activity_id"))?;
            return Ok((name.map_or(Ok(found.name.clone()), |name| checked_name(&name))?, found.id.clone()));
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
        let record = self.draft_activity(new, Layer::Inline)?;
        let named = (record.name.clone(), record.id.clone());
        self.stage(record).map(|()| named)
    }
}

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

fn coded(error: Error) -> Error {
    let is_about_steps = detail(&error, "field").is_some_and(|field| field.starts_with("steps"));
    if is_about_steps { error.coded("invalid_pipeline_steps") } else { error }
}

pub(super) fn status_of(enabled: bool) -> DefinitionStatus {
    if enabled { DefinitionStatus::Active } else { DefinitionStatus::Disabled }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn target_of(step: &Value) -> Option<&str> {
    step["target"].as_str()?.strip_prefix(TARGET_PREFIX)
}

fn dependencies_of(step: &Value) -> Vec<DependsOn> {
    let read = |edge: &Value| {
        let condition = Condition::deserialize(&edge["condition"]).unwrap_or_default();
        Some(DependsOn { activity: edge["step"].as_str()?.into(), condition })
    };
    items(&step["depends_on"]).filter_map(read).collect()
}

/// A stored pipeline, as its changelog has it.
pub(super) fn fields(record: &Record) -> Object {
    let step = |step: &Value| json!({ "name": step["id"], "activity_id": target_of(step), "dependsOn": dependencies_of(step) });
    let copied = ["description", "harness", "model_id"].map(|key| (key.into(), record.spec[key].clone()));
    let mut fields = Object::from_iter(copied);
    fields.insert("enabled".into(), (record.status == DefinitionStatus::Active).into());
    fields.insert("steps".into(), items(&record.spec["steps"]).map(step).collect());
    fields
}
