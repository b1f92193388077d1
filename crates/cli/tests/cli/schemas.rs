//! The schemas for editors, held against what `rondo check` says of the same documents.

use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::path::Path;

use rondo_spec::diagnostic::SourceFile;
use rondo_spec::schema::Schema;
use rondo_testkit::Project;
use serde_json::{Value, json};

use crate::project;

const EVERY_KEY: &str = include_str!("../fixtures/every-key.yaml");

/// As `rondo schema` prints them.
pub struct Schemas(HashMap<&'static str, Schema>);

impl Schemas {
    pub fn of(project: &Project) -> Self {
        let kinds = ["activity", "job", "persona", "routine", "test"];
        Self(kinds.map(|kind| (kind, Schema::new(project.rondo(&["schema", kind]).exits(0).json()))).into())
    }

    pub fn validate(&self, kind: &str, document: &Value) -> Result<(), String> {
        self.0[kind].validate(document)
    }
}

pub fn documents(text: &str) -> Vec<Value> {
    let parsed = rondo_spec::yaml::parse(&SourceFile::new("text", text.to_owned()));
    assert!(parsed.iter().all(|document| document.parsed()), "this is not YAML:\n{text}");
    parsed.iter().map(|document| document.json()).collect()
}

/// The document's schema and the folder for it. `None` for a fragment.
pub fn kind_of(document: &Value) -> Option<(&'static str, &'static str)> {
    match document["kind"].as_str() {
        Some("Activity") => Some(("activity", ".orbit/resources")),
        Some("Job") => Some(("job", ".orbit/resources")),
        Some("Persona") => Some(("persona", ".orbit/resources")),
        _ if document.get("steps").is_some() && document.get("id").is_none() => Some(("job", ".orbit/resources")),
        _ if document.get("trigger").is_some() => Some(("routine", ".orbit/routines")),
        _ => document.get("job").map(|_| ("test", ".orbit/tests")),
    }
}

/// Every value within `value`, by JSON Pointer.
fn places(value: &Value, pointer: String) -> Vec<(String, &Value)> {
    let children: Vec<(String, &Value)> = match value {
        Value::Object(map) => map.iter().map(|(key, child)| (key.clone(), child)).collect(),
        Value::Array(list) => list.iter().enumerate().map(|(at, child)| (at.to_string(), child)).collect(),
        _ => Vec::new(),
    };
    let inner = Vec::from_iter(children.into_iter().flat_map(|(key, child)| places(child, format!("{pointer}/{key}"))));
    [(pointer, value)].into_iter().chain(inner).collect()
}

/// The document with one slip, in every way, and where the slip is.
fn slips(document: &Value) -> Vec<(String, Value)> {
    let wrong = [json!(null), json!("x"), json!(true), json!(0), json!(1.5), json!(1u64 << 40), json!([]), json!({})];
    let mut found = Vec::new();
    for (pointer, value) in places(document, String::new()) {
        let mut slip = |what: String, edit: &dyn Fn(&mut Value)| {
            let mut copy = document.clone();
            edit(copy.pointer_mut(&pointer).unwrap());
            found.push((format!("{pointer}{what}"), copy));
        };
        for other in wrong.iter().filter(|_| !pointer.is_empty()) {
            slip(format!(" = {other}"), &|place| *place = other.clone());
        }
        if let Value::Object(map) = value {
            slip("/stray added".into(), &|place| place["stray"] = 1.into());
            for key in map.keys() {
                slip(format!("/{key} removed"), &|place| drop(place.as_object_mut().unwrap().remove(key)));
            }
        }
    }
    found
}

#[test]
fn a_schema_takes_what_check_takes_and_refuses_a_wrong_key_or_shape() {
    const OF_SHAPE: [&str; 5] = ["unknown key", "must be", "needs `", "needs at least one", "has no body"];
    // Their shape depends on the step or the template that is meant, which a schema cannot know.
    const OF_CONTEXT: [&str; 2] = ["/output = ", "/replies/ask"];
    let project = project();
    let schemas = Schemas::of(&project);
    project.activity("ask", "type: quiz\nconfig: {quiz: {questions: [{id: a, prompt: p, required: false}]}}");
    let mut cases = Vec::new();
    for document in documents(EVERY_KEY) {
        let (kind, folder) = kind_of(&document).unwrap();
        for (slip, variant) in [(String::new(), document.clone())].into_iter().chain(slips(&document)) {
            let name = format!("n{}", cases.len());
            let (file, text) = (format!("{folder}/{name}.yaml"), variant.to_string().replace("NAME", &name));
            project.write(&file, &text);
            cases.push((file, slip, schemas.validate(kind, &serde_json::from_str(&text).unwrap())));
        }
    }

    let report = project.rondo(&["check", "--json"]).exits(2).json();
    let mut errors = HashMap::<_, Vec<_>>::new();
    for found in report["diagnostics"].as_array().unwrap().iter().filter(|found| found["severity"] == "error") {
        errors.entry(found["file"].as_str().unwrap()).or_default().push(found["message"].as_str().unwrap());
    }
    let mut disputes = Vec::new();
    for (file, slip, verdict) in &cases {
        let errors = errors.remove(file.as_str()).unwrap_or_default();
        let is_misshapen = errors.iter().any(|error| OF_SHAPE.iter().any(|words| error.contains(words)))
            && !slip.ends_with("= null")
            && !OF_CONTEXT.iter().any(|place| slip.contains(place));
        let agrees = match verdict {
            _ if slip.is_empty() => verdict.is_ok() && errors.is_empty(),
            Ok(()) => !is_misshapen,
            Err(_) => !errors.is_empty(),
        };
        disputes.extend((!agrees).then(|| format!("{file}, {slip}: schema {verdict:?}, check {errors:?}")));
    }
    assert!(disputes.is_empty(), "{}", disputes.join("\n"));
}

#[test]
fn every_key_that_a_schema_offers_is_in_the_fixture() {
    let fixture = Value::from(documents(EVERY_KEY));
    let maps = places(&fixture, String::new()).into_iter().filter_map(|(_, value)| value.as_object());
    let tried: BTreeSet<_> = maps.flat_map(|map| map.keys()).collect();
    for (kind, schema) in &Schemas::of(&project()).0 {
        for (pointer, value) in places(schema.as_json(), String::new()) {
            for (key, value) in value["properties"].as_object().into_iter().flatten() {
                assert!(tried.contains(key) || value["doNotSuggest"] == true, "{kind}{pointer}: `{key}`");
            }
        }
    }
}

#[test]
fn the_built_in_definitions_the_examples_and_their_tests_meet_the_schemas() {
    let schemas = Schemas::of(&project());
    for folder in ["../runtime/builtin", "../runtime/tests/jobs", "../../examples", "src/commands"] {
        let walk = walkdir::WalkDir::new(Path::new(env!("CARGO_MANIFEST_DIR")).join(folder)).into_iter();
        let files: Vec<_> = walk.flatten().filter(|entry| entry.path().extension() == Some("yaml".as_ref())).collect();
        assert!(!files.is_empty(), "{folder}");
        for file in files {
            for document in documents(&fs::read_to_string(file.path()).unwrap()) {
                assert_eq!(schemas.validate(kind_of(&document).unwrap().0, &document), Ok(()), "{file:?}");
            }
        }
    }
}

#[test]
fn init_points_its_jobs_at_a_schema_that_a_later_init_refreshes() {
    let project = project();
    project.rondo(&["init"]).exits(0);
    let job = project.read(".orbit/resources/jobs/hello.yaml");
    let pointer = job.lines().next().unwrap().strip_prefix("# yaml-language-server: $schema=").unwrap();
    let path = format!(".orbit/resources/jobs/{pointer}");
    project.write(&path, "{}");
    project.rondo(&["init"]).exits(0);
    assert_eq!(project.read(&path), project.rondo(&["schema", "job"]).exits(0).stdout);

    let report = project.json(&["check"]);
    assert_eq!((&report["checked"], &report["diagnostics"]), (&json!(2), &json!([])));
}

#[test]
fn init_does_not_write_through_a_link_in_a_schemas_place() {
    let project = project();
    project.write("mine.txt", "mine");
    fs::create_dir_all(project.path().join(".orbit/schemas")).unwrap();
    std::os::unix::fs::symlink("../../mine.txt", project.path().join(".orbit/schemas/job.json")).unwrap();
    project.rondo(&["init"]).exits(0);
    assert_eq!(project.read("mine.txt"), "mine");
}
