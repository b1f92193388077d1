//! Each rule for definitions, and the helpers that write them briefly.

mod activities;
mod isolation;
mod jobs;
mod references;
mod short;

use serde_json::Value;

use crate::catalog::{Catalog, Layer, Origin, Source};
use crate::diagnostic::Diagnostic;
use crate::keys;
use crate::keys::text;
use crate::policy::ToolInfo;
use crate::vocabulary::{ActionInfo, ConfigFault, Vocabulary};

pub(crate) fn document(kind: &str, name: &str, spec: &str) -> String {
    format!("---\nschemaVersion: 2\nkind: {kind}\nmetadata: {{name: {name}}}\nspec: {spec}\n")
}

/// `fields` are the keys of its `spec`, in flow style.
pub(crate) fn activity(name: &str, fields: &str) -> String {
    document("Activity", name, &format!("{{description: d, {fields}}}"))
}

pub(crate) fn job(name: &str, fields: &str) -> String {
    document("Job", name, &format!("{{state: enabled, {fields}}}"))
}

/// The fields of a loop activity of this `type`.
pub(crate) fn looping(kind: &str, agents: &str) -> String {
    let rest = "stop_conditions: {max_iterations: 3}, output_contract: {type: text, description: d}";
    format!("type: {kind}, config: {{agents: [{agents}], {rest}}}")
}

fn vocabulary() -> Vocabulary {
    let check_shell = |config: &Value| match config["script"].as_str() {
        None => vec![ConfigFault { key: None, message: "a script is needed".into(), hint: None }],
        Some(script) if script.contains("{{") => {
            vec![ConfigFault { key: Some("script"), message: "not templated".into(), hint: Some("use INPUT_".into()) }]
        }
        Some(_) => Vec::new(),
    };
    let tools = ["orbit.task.show", "orbit.task.update", "orbit.task.delete", "proc.spawn"];
    Vocabulary {
        actions: vec![
            ActionInfo { name: "sleep", config_keys: &[], check_config: |_| Vec::new(), writes: false },
            ActionInfo::plain("invoke_and_wait"),
            ActionInfo {
                config_keys: const {
                    keys! {
                        /// What it runs.
                        Optional "command": text(),
                    }
                },
                ..ActionInfo::plain("workflow_check")
            },
            ActionInfo {
                name: "local_shell",
                config_keys: const {
                    keys! {
                        /// Its source.
                        Optional "script": text(),
                        /// What runs it.
                        Optional "shell": text(),
                    }
                },
                check_config: check_shell,
                writes: true,
            },
        ],
        tools: tools.map(|name| ToolInfo { name, agent_facing: !name.ends_with("delete"), active: true }).into(),
    }
}

pub(crate) fn source(layer: Layer, path: &str, text: impl Into<String>) -> Source {
    Source { origin: Origin { layer, path: path.into() }, text: text.into() }
}

/// These sources above a few built-ins.
pub(crate) fn catalog_of(sources: impl IntoIterator<Item = Result<Source, crate::catalog::Unreadable>>) -> Catalog {
    catalog_with(sources, Vec::new())
}

pub(crate) fn catalog_with(
    sources: impl IntoIterator<Item = Result<Source, crate::catalog::Unreadable>>,
    stored: Vec<crate::catalog::Stored>,
) -> Catalog {
    let builtins = [
        activity("nop", "type: deterministic, action: sleep"),
        activity("edit", "type: agent_loop"),
        activity("look", "type: agent_loop, fsProfile: reviewer"),
        activity("gate", "type: approval"),
        activity("nap", "type: deterministic, action: sleep, input_schema_json: {required: [seconds, run_id]}"),
        document("Persona", "engineer", "{instructions: Build it.}"),
        document("Persona", "critic", "{instructions: Doubt it.}"),
    ];
    Catalog::load_with(
        sources.into_iter().chain([Ok(source(Layer::Builtin, "builtin", builtins.concat()))]),
        stored.into_iter().map(Into::into).collect(),
        &vocabulary(),
    )
}

pub(crate) fn catalog(text: &str) -> Catalog {
    catalog_of([Ok(source(Layer::Workspace, "w.yaml", text))])
}

/// Asserts that there is one diagnostic for each entry, in order, that holds every `…`-separated part of it.
#[track_caller]
pub(crate) fn assert_found(found: &[Diagnostic], expected: &[&str]) {
    let found: Vec<_> = found.iter().map(ToString::to_string).collect();
    let fits = |(line, parts): (&String, &&str)| parts.split('…').all(|part| line.contains(part));
    assert!(
        found.len() == expected.len() && found.iter().zip(expected).all(fits),
        "expected {expected:#?}, found {found:#?}"
    );
}

#[track_caller]
fn assert_says(text: &str, expected: &[&str]) {
    assert_found(&catalog(text).check(), expected);
}

#[test]
fn the_header_is_checked() {
    let good = activity("a", "type: approval");
    for (from, to, expected) in [
        ("Version: 2", "Version: 1", "error: `schemaVersion: 1` is retired"),
        ("Version: 2", "Version: '2'", "must be the number 2"),
        ("Activity", "activity", "did you mean `Activity`?"),
        ("name: a", "nmae: a", "did you mean `name`?"),
        ("name: a", "name: a/b", "`a/b` cannot be a name"),
        ("name: a", "name: 12", "must be text…put it in quotes"),
        ("name: a", "name: a, id: x", "warning: `id` has no effect"),
        ("spec:", "specs:", "did you mean `spec`?"),
    ] {
        assert_says(&good.replace(from, to), &[expected]);
    }
    assert_says("- a list", &["the document must be a map"]);
    assert_says(&document("Persona", "p", "{description: d}"), &["needs `instructions`"]);
}

const MANUAL: &str = include_str!("../../../../../../docs/definitions.md");

fn examples() -> impl Iterator<Item = &'static str> {
    MANUAL.split("```yaml\n").skip(1).filter_map(|rest| rest.split("```").next())
}

/// A reader that gave up without saying why would leave a definition that neither runs nor has a mistake.
#[test]
fn any_damage_to_a_definition_leaves_it_usable_or_explained() {
    const PIECES: [&str; 12] = ["", "~", "[]", "{}", "7", "-1", "true", "x", "'{{ a'", "{{ a }}", "[[é]]", "\"\\"];
    let examples: Vec<_> = examples().collect();
    let mut random = fastrand::Rng::with_seed(7);
    for _ in 0..1500 {
        let mut lines: Vec<_> = examples[random.usize(..examples.len())].lines().map(str::to_owned).collect();
        let at = random.usize(..lines.len());
        match lines[at].split_once(':').filter(|_| random.u8(..4) > 0) {
            Some((key, _)) => lines[at] = format!("{key}: {}", PIECES[random.usize(..PIECES.len())]),
            None => _ = lines.remove(at),
        }
        let text = lines.join("\n");
        let catalog = catalog(&text);
        let usable = catalog.all().all(|it| {
            catalog.job(&it.id).is_ok() || catalog.activity(&it.id).is_ok() || catalog.persona(&it.id).is_ok()
        });
        let found = catalog.check();
        assert_eq!(usable && catalog.broken_files().is_empty(), !found.iter().any(Diagnostic::is_error), "{text}");
        assert!(found.iter().all(|diagnostic| diagnostic.render(false).contains("w.yaml:")));
    }
}
