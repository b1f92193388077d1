//! Reads a test, and holds it against the job that it names.

use std::collections::HashMap;
use std::sync::Arc;

use jiff::Timestamp;
use rondo_runtime::runs::{Input, merge_input};
use rondo_spec::Object;
use rondo_spec::activity::Kind;
use rondo_spec::catalog::{self, Catalog, DefinitionKind, Runnable};
use rondo_spec::config::{Api, Config, ModelConfig};
use rondo_spec::diagnostic::{Diagnostic, SourceFile};
use rondo_spec::frozen::FrozenJob;
use rondo_spec::loops::Scope;
use rondo_spec::task::{self, Actor, Task};
use rondo_spec::yaml::{self, Field, Fields};
use serde_json::Value;

use crate::expect::Expected;
use crate::fields::line_of;
use crate::keys::{TASK, TEST};
use crate::reply::Script;

/// The model of loop activities that name none.
const ANY_MODEL: &str = "scripted";

/// One test, checked against its job.
pub(crate) struct Case {
    pub name: String,
    pub file: String,
    pub line: usize,
    pub job: Arc<FrozenJob>,
    pub input: Object,
    pub run_id: String,
    pub tasks: Vec<Task>,
    /// The ids of the tasks that the run is started with.
    pub given_tasks: Vec<String>,
    pub script: Script,
    /// How often the run is resumed after it fails.
    pub resumes: u32,
    pub expected: Expected,
}

/// Reads test files, and freezes each job that they name once.
pub(crate) struct Reader<'a> {
    catalog: &'a Catalog,
    pub jobs: HashMap<String, Result<Arc<FrozenJob>, catalog::Error>>,
    pub of_definitions: Vec<Diagnostic>,
}

impl<'a> Reader<'a> {
    pub fn new(catalog: &'a Catalog) -> Self {
        Self { catalog, jobs: HashMap::new(), of_definitions: Vec::new() }
    }

    /// Adds the file's sound tests to `cases`, and its mistakes to `diagnostics`.
    pub fn file(&mut self, file: &SourceFile, cases: &mut Vec<Case>, diagnostics: &mut Vec<Diagnostic>) {
        for document in yaml::parse(file) {
            let (case, found) = document.read(file, |root| self.case(root));
            cases.extend(case);
            diagnostics.extend(found);
        }
    }

    fn case(&mut self, root: Field<'_>) -> Option<Case> {
        let fields = root.keyed(TEST)?;
        let job_field = fields.require("job")?;
        let job = self.job(job_field)?;
        let script = Script::read(fields.get("replies"), &job);
        let line = line_of(fields.get("name").unwrap_or(job_field));
        let expected = Expected::read(fields.get("expect"), line, &job);
        let (name, run_id) = (fields.string("name"), fields.string("run_id"));
        let resumes = fields.whole("resumes", 0..=1000).unwrap_or(0);
        let (tasks, given_tasks) = fields.get("tasks").map_or(Some(Default::default()), tasks)?;
        Some(Case {
            name: name.unwrap_or_else(|| job.job.name.clone()),
            file: root.report().file().path().into(),
            line,
            input: input(&fields, job_field, &job, &given_tasks)?,
            run_id: run_id.unwrap_or_else(|| "test-run".into()),
            tasks,
            given_tasks,
            script: script?,
            resumes,
            expected: expected?,
            job,
        })
    }

    /// The job that `field` names. Its mistakes are reported only the first time.
    fn job(&mut self, field: Field<'_>) -> Option<Arc<FrozenJob>> {
        let name = field.filled()?;
        match self.jobs.entry(name.into()).or_insert_with(|| freeze(self.catalog, name)) {
            Ok(job) => return Some(job.clone()),
            Err(catalog::Error::Invalid(diagnostics)) => {
                let fresh: Vec<_> =
                    diagnostics.drain(..).filter(|found| !self.of_definitions.contains(found)).collect();
                self.of_definitions.extend(fresh);
            }
            Err(error) => drop(field.error(error.to_string()).maybe_hint(error.hint())),
        }
        None
    }
}

/// Freezes a job with a stand-in for every model. None is called, so a test passes without anybody's configuration.
fn freeze(catalog: &Catalog, name: &str) -> Result<Arc<FrozenJob>, catalog::Error> {
    let job = catalog.job(name).ok();
    let inline = job.iter().flat_map(|job| job.inline_activities());
    let named = catalog.all().filter(|found| found.kind == DefinitionKind::Activity);
    let mut models = vec![Some(ANY_MODEL.to_owned()), job.and_then(|job| job.scope.model_id.clone())];
    for activity in inline.chain(named.filter_map(|found| catalog.activity(&found.id).ok())) {
        if let Kind::Loop(looped) = &activity.kind {
            models.extend(looped.roles.iter().map(|member| &member.model_id).chain([&looped.scope.model_id]).cloned());
        }
    }
    let nowhere = ModelConfig {
        api: Api::Replay,
        base_url: None,
        name: String::new(),
        api_key_env: None,
        price: None,
        context_tokens: None,
    };
    let config = Config {
        user: Scope { harness: None, model_id: Some(ANY_MODEL.into()) },
        models: models.into_iter().flatten().map(|model| (model, nowhere.clone())).collect(),
        ..Config::default()
    };
    Ok(Arc::new(catalog.freeze(Runnable::named(name), &Scope::default(), &config)?.0))
}

/// The run's whole input, made as for a real run.
fn input(fields: &Fields<'_>, job_field: Field<'_>, job: &FrozenJob, tasks: &[String]) -> Option<Object> {
    let values = match fields.get("input").map(Field::map) {
        Some(map) => map?.field.data().as_object().cloned()?,
        None if fields.misspelt("input") => return None,
        None => Object::new(),
    };
    let given = Input { values, text: Vec::new() };
    let place = fields.get("input").unwrap_or(job_field);
    merge_input(job, &given, None, tasks).map_err(|error| place.error(error.message).hint("give it under `input`")).ok()
}

/// The tasks, and the ids of those that the run is started with.
fn tasks(list: Field<'_>) -> Option<(Vec<Task>, Vec<String>)> {
    let (mut position, mut given) = (0, Vec::new());
    let tasks = list.each(|field| {
        position += 1;
        let fields = field.keyed(TASK)?;
        fields.require("title")?.filled()?;
        let number = match fields.get("id") {
            Some(id) => task::number_of(id.text()?).or_else(|| id.expected("an id such as `TASK-1`"))?,
            None => position,
        };
        let own = TASK.iter().map(|key| key.name).filter(|key| !matches!(*key, "id" | "given"));
        let new: Value = own.filter_map(|key| Some((key, fields.get(key)?.json()))).collect();
        let new = serde_json::from_value(new).map_err(|why| field.error(why.to_string())).ok()?;
        let task = Task::new(number, new, &Actor::Person("test".into()), Timestamp::UNIX_EPOCH);
        let task = task.map_err(|why| field.error(why.to_string())).ok()?;
        if fields.get("given").and_then(Field::flag) != Some(false) {
            given.push(task.id.clone());
        }
        Some(task)
    });
    Some((tasks?, given))
}
