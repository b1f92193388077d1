//! Lookup across layers, broken files, and freezing.

use serde_json::json;

use super::read::tests::{activity, assert_found, catalog, catalog_of, catalog_with, document, job, looping, source};
use super::*;
use crate::config::Config;
use crate::frozen::FrozenJob;
use crate::job::Isolation;
use crate::limits::MAX_NESTING;
use crate::loops::{Harness, Scope};

fn calling(name: &str, target: &str) -> String {
    job(name, &format!("steps: [{{id: s, target: 'activity:{target}'}}]"))
}

fn freeze(catalog: &Catalog, name: &str) -> Result<(FrozenJob, Vec<Diagnostic>), Error> {
    catalog.freeze(Runnable::named(name), &Scope::default(), &Config::default())
}

#[track_caller]
fn assert_invalid(catalog: &Catalog, name: &str, expected: &[&str]) {
    match freeze(catalog, name) {
        Err(Error::Invalid(found)) => assert_found(&found, expected),
        other => panic!("not invalid: {other:?}"),
    }
}

fn scope(harness: Option<Harness>, model: Option<&str>) -> Scope {
    Scope { harness, model_id: model.map(str::to_owned) }
}

fn stored(id: &str, name: &str) -> super::Stored {
    super::Stored {
        kind: DefinitionKind::Activity,
        id: id.into(),
        name: name.into(),
        description: id.into(),
        origin: Origin { layer: Layer::Stored, path: "stored".into() },
        active: true,
        spec: json!({"type": "approval", "description": id}).to_string(),
    }
}

#[test]
fn the_first_layer_wins_a_name() {
    let layers = [Layer::Builtin, Layer::Stored, Layer::User, Layer::Workspace, Layer::Given];
    for count in 1..=layers.len() {
        let catalog = catalog_of(layers[..count].iter().map(|layer| Ok(source(*layer, "f", calling("j", "nop")))));
        let listed: Vec<_> = catalog.list(DefinitionKind::Job).map(|job| job.origin.layer).collect();
        assert_eq!(listed, [layers[count - 1]]);
        assert_eq!(catalog.check(), []);
    }
}

#[test]
fn a_definition_has_its_own_text_and_an_id_that_survives_edits() {
    let first = activity("a", "type: approval");
    let before = catalog(&format!("{first}{}", calling("a", "a")));
    let found = before.find(DefinitionKind::Activity, "a").unwrap();
    assert_eq!((found.text(), found.description(), found.type_name()), (first.as_str(), "d", Some("approval")));
    let after = catalog(&activity("a", "type: agent_loop"));
    assert_eq!(after.activity(&found.id).unwrap().name, "a");
    assert!(after.job(&found.id).is_err());
    assert_ne!(before.find(DefinitionKind::Job, "a").unwrap().id, found.id);
}

#[test]
fn a_name_defined_twice_in_a_layer_is_an_error_at_both_places() {
    let catalog =
        catalog_of(["a.yaml", "b.yaml"].map(|path| Ok(source(Layer::User, path, activity("nop", "type: approval")))));
    assert_found(&catalog.check(), &["a.yaml:4:18: error…b.yaml:4", "b.yaml:4:18: error…a.yaml:4"]);
    assert_invalid(&catalog, "activity:nop", &["defined more than once"]);
}

#[test]
fn stored_definitions_that_share_a_name_are_reached_by_id() {
    let jobs = source(Layer::Workspace, "w.yaml", calling("by_id", "two") + &calling("by_name", "Sign off"));
    let catalog = catalog_with([Ok(jobs)], vec![stored("one", "Sign off"), stored("two", "Sign off")]);
    assert_eq!(freeze(&catalog, "by_id").unwrap().0.activities["two"].description, "two");
    assert_invalid(&catalog, "by_name", &["more than one stored activity is named `Sign off`"]);
    assert!(matches!(catalog.activity("Sign off"), Err(Error::Refused { reason: Refusal::Ambiguous, .. })));
}

#[test]
fn stored_text_keeps_every_character() {
    let id: String = ('\0'..='\u{ff}').chain("\u{2028} \u{feff}\u{fffe}\u{ffff}😀".chars()).collect();
    assert_eq!(catalog_with([], vec![stored(&id, "a")]).activity("a").unwrap().description, id);
}

#[test]
fn a_broken_definition_blocks_only_the_jobs_that_use_it() {
    let jobs = source(Layer::Workspace, "jobs.yaml", calling("fine", "nop") + &calling("hurt", "bad"));
    let bad = source(Layer::Workspace, "bad.yaml", activity("bad", "type: nonsense") + &job("torn", "steps: ["));
    let catalog = catalog_of([Ok(jobs), Ok(bad)]);
    assert_eq!(freeze(&catalog, "fine").unwrap().1, []);
    assert_invalid(&catalog, "hurt", &["bad.yaml:5:…nonsense"]);
    assert_invalid(&catalog, "torn", &["bad.yaml:10:…invalid YAML"]);
    assert_found(&catalog.check_where(|origin| origin.path == "jobs.yaml"), &["nonsense"]);
    let missing = freeze(&catalog, "fien").unwrap_err();
    assert_eq!(missing.to_string(), "unknown job `fien`");
    assert!(missing.hint().is_some_and(|hint| hint.contains("did you mean `fine`?") && hint.contains("bad.yaml")));
}

#[test]
fn a_broken_definition_never_falls_through_to_a_later_layer() {
    let good = activity("edit", "type: agent_loop, fsProfile: reviewer");
    let origin = |path: &str| Origin { layer: Layer::Workspace, path: path.into() };
    let text = |text: String| Ok(source(Layer::Workspace, "mine.yaml", text));
    for (broken, expected) in [
        (text(good.replace("reviewer", "reveiwer")), "reveiwer"),
        (text(good.replace("kind: Activity", "kind: Activty")), "Activty"),
        (text(good.replace("schemaVersion: 2", "schemaVersion: 2: 3")), "invalid YAML"),
        (text(format!("{good}#{}", " ".repeat(MAX_FILE_BYTES))), "8 MiB"),
        (Source::decode(origin("mine.yaml"), [good.as_bytes(), b"# caf\xe9"].concat()), "mine.yaml:6:6: …not UTF-8"),
        (Source::decode(origin("edit.yaml"), vec![b'#'; MAX_FILE_BYTES + 1]), "8 MiB"),
        (Err(Unreadable::new(origin("dir/edit.yml"), "permission denied")), "permission denied"),
    ] {
        let catalog = catalog_of([broken, Ok(source(Layer::User, "j.yaml", calling("j", "edit")))]);
        assert_invalid(&catalog, "j", &[expected]);
        assert!(freeze(&catalog, "activity:nop").is_ok());
    }
}

#[test]
fn a_file_with_no_legible_name_is_mentioned_when_it_could_hide_a_definition() {
    let origin = Origin { layer: Layer::Workspace, path: "mine.yaml".into() };
    let (_, warnings) = freeze(&catalog_of([Err(Unreadable::new(origin, "denied"))]), "activity:nop").unwrap();
    assert_found(&warnings, &["mine.yaml:1:1: warning: …activity `nop` comes from builtin"]);
}

#[test]
fn only_the_schemas_that_a_freeze_uses_are_looked_at() {
    let bad = |name| activity(name, "type: approval, input_schema_json: {type: 3}");
    let catalog =
        catalog_of([Ok(source(Layer::Builtin, "b", bad("shipped"))), Ok(source(Layer::User, "u", bad("mine")))]);
    assert!(freeze(&catalog, "activity:shipped").is_ok());
    assert!(catalog.find(DefinitionKind::Activity, "mine").unwrap().checked.get().is_none());
}

#[test]
fn freezing_takes_in_every_activity_that_the_job_names() {
    let steps = "[{id: a, target: activity:nop, recovery_activity: look}, {id: b, spec: {type: agent_loop, max_iterations: 1}}]";
    let text = job("j", &format!("recovery_activity: edit, failure_activity: gate, steps: {steps}"));
    let (frozen, warnings) = freeze(&catalog(&text), "j").unwrap();
    assert_eq!(Vec::from_iter(frozen.activities.keys()), ["edit", "gate", "look", "nop"]);
    assert_eq!(frozen.isolation, Isolation::None);
    assert_found(&warnings, &["warning: `max_iterations`"]);
}

#[test]
fn an_activity_alone_is_a_job_of_one_step_with_no_limit_on_runs() {
    let (frozen, _) = freeze(&catalog_with([], vec![stored("id-1", "Sign [v2] off")]), "activity:id-1").unwrap();
    assert_eq!((frozen.job.name.as_str(), frozen.job.max_active_runs), ("activity:Sign [v2] off", 0));
    assert_eq!(frozen.job.steps[0].id, "Sign _v2_ off");
    assert_eq!(frozen.activities["Sign [v2] off"].id, "id-1");
    assert!(freeze(&catalog(""), "nop").unwrap_err().hint().unwrap().contains("`activity:nop`"));
}

#[test]
fn a_file_runs_its_one_job_or_else_its_one_activity() {
    let run = |text: String| {
        let catalog = catalog_of([Layer::Given, Layer::Workspace].map(|layer| Ok(source(layer, "f.yaml", &text))));
        catalog
            .freeze(Runnable::File("f.yaml"), &Scope::default(), &Config::default())
            .map(|(frozen, _)| frozen.job.name)
    };
    let own = activity("own", "type: approval");
    assert_eq!(run(own.clone() + &calling("j", "own")).unwrap(), "j");
    assert_eq!(run(own.clone()).unwrap(), "activity:own");
    assert_eq!(run(calling("a", "nop") + &calling("b", "nop")).unwrap_err().to_string(), "f.yaml could run `a` or `b`");
    assert!(matches!(run(own + &job("j", "steps: [")), Err(Error::Invalid(found)) if found.len() == 1));
}

#[test]
fn harness_and_model_come_from_the_nearest_scope() {
    let cast = |in_activity: &str, in_job: &str, pipeline: Scope| {
        let agents = "{persona_id: engineer, role: generator}, {persona_id: critic, role: reviewer, model_id: own}";
        let spec = looping("refinement_loop", agents);
        let text = job("j", &format!("{in_job} steps: [{{id: s, spec: {{{in_activity} {spec}}}}}]"));
        let config = Config { user: scope(Some(Harness::Opencode), Some("user")), ..Config::default() };
        let (frozen, _) = catalog(&text).freeze(Runnable::Job("j"), &pipeline, &config).unwrap();
        let cast = frozen.casts.values().next().unwrap();
        let (writer, reviewer) = (cast.roles.writer(), &cast.roles.reviewers()[0]);
        assert_eq!((reviewer.requested_model.as_str(), reviewer.instructions.as_str()), ("own", "Doubt it."));
        assert_eq!((frozen.isolation, &writer.endpoint), (Isolation::Worktree, &None));
        scope(Some(cast.harness), Some(&writer.requested_model))
    };
    let (none, flags) = (Scope::default(), scope(Some(Harness::CodexCli), Some("flag")));
    let in_job = "harness: gemini, model_id: job,";
    assert_eq!(cast("", "", none.clone()), scope(Some(Harness::Opencode), Some("user")));
    assert_eq!(cast("", in_job, none), scope(Some(Harness::Gemini), Some("job")));
    assert_eq!(cast("", in_job, flags.clone()), flags);
    assert_eq!(cast("harness: claude_cli,", in_job, flags.clone()), scope(Some(Harness::ClaudeCli), Some("flag")));
    assert_eq!(cast("model_id: mine,", in_job, flags), scope(Some(Harness::CodexCli), Some("mine")));
}

#[test]
fn louie_is_the_default_harness_and_needs_a_model_that_it_can_reach() {
    let persona = document("Persona", "mine", "{instructions: Mine.}");
    let id = catalog(&persona).persona("mine").unwrap().id.clone();
    let catalog = catalog(
        &(persona + &activity("a", &looping("direct_loop", &format!("{{persona_id: {id}, role: generator}}")))),
    );
    let config: Config = toml::from_str("[models.local]\napi = 'openai'\nname = 'q'").unwrap();
    let run = |model| catalog.freeze(Runnable::Activity("a"), &scope(None, model), &config);

    let (frozen, _) = run(Some("local")).unwrap();
    let cast = &frozen.casts[&frozen.activities["a"].id];
    assert_eq!((cast.harness, cast.roles.writer().id.as_str()), (Harness::Louie, "mine"));
    assert_eq!(cast.roles.writer().endpoint.as_ref(), config.models.get("local"));
    assert!(
        matches!(run(None), Err(Error::Refused { reason: Refusal::MissingEffectiveModel, hint, .. }) if hint.contains("--model"))
    );
    assert!(
        matches!(run(Some("locla")), Err(Error::Refused { reason: Refusal::ModelNotFound, hint, .. }) if hint.contains("`local`"))
    );
}

#[test]
fn the_deepest_job_allowed_survives_being_stored() {
    let nested = |blocks: usize, lists: usize| {
        let schema = format!("type: json, schema: {{default: {}{}}}", "[".repeat(lists), "]".repeat(lists));
        let spec = looping("direct_loop", "{persona_id: engineer, role: generator}").replace("type: text", &schema);
        let step = (0..blocks).fold(format!("{{id: leaf, spec: {{{spec}}}}}"), |inner, n| {
            format!("{{id: p{n}, parallel: {{join: {{mode: all}}, branches: [{inner}]}}}}")
        });
        catalog(&job("j", &format!("harness: claude_cli, model_id: m, steps: [{step}]")))
    };
    let (frozen, _) = freeze(&nested(MAX_NESTING, 8), "j").unwrap();
    let stored = serde_json::to_string(&[[[&frozen]]]).unwrap();
    assert_eq!(serde_json::from_str::<[[[FrozenJob; 1]; 1]; 1]>(&stored).unwrap(), [[[frozen]]]);
    assert_invalid(&nested(MAX_NESTING, 9), "j", &["112 levels"]);
    assert_invalid(&nested(MAX_NESTING + 1, 1), "j", &["limit of 32 deep"]);
}

#[test]
fn a_job_of_ten_thousand_steps_loads() {
    let step = |n: usize| format!("\n {{<<: *nop, id: s{n}, when: '{{{{ steps.s{}.status }}}} == completed'}},", n - 1);
    let text = job(
        "j",
        &format!("steps: [&nop {{id: s0, target: activity:nop}}, {}]", (1..10_000).map(step).collect::<String>()),
    );
    assert_eq!(freeze(&catalog(&text), "j").unwrap().0.job.steps.len(), 10_000);
}

#[test]
fn a_quiz_is_found_by_its_shape_and_not_by_the_word() {
    let has_quiz = |kind: &str, rest: &str| {
        let text = format!("{{schemaVersion: 2, kind: {kind}, metadata: {{name: quiz}}, {rest}}}");
        let source = Source { origin: Origin { layer: Layer::Workspace, path: "q.yaml".into() }, text };
        Catalog::load([Ok(source)], &Vocabulary::default()).all().next().unwrap().has_quiz()
    };
    let quiz = "{type: quiz, config: {quiz: {questions: [{id: q, prompt: Why, answer: so}]}}}";
    assert!(has_quiz("Activity", &format!("spec: {quiz}")));
    assert!(has_quiz("Job", &format!("spec: {{steps: [{{id: l, loop: {{steps: [{{id: q, spec: {quiz}}}]}}}}]}}")));
    for mistaken in [
        format!("spek: {quiz}"),
        format!("spec: {{type: approval}}, spec: {quiz}"),
        format!("spec: {quiz}, spec: {{type: approval}}"),
        "spec: {type: quizz, config: {questions: [{id: q, promt: Why, answer: so}]}}".into(),
        "spec: {type: test, config: {question: {prompt: Why, answer: so}}}".into(),
        "spec: {type: approval, quiz: {q: {answers: [so]}}}".into(),
    ] {
        assert!(has_quiz("Activity", &mistaken), "{mistaken}");
    }

    let schema = "{properties: {quiz: {type: string}, prompt: {type: string}, answer: {type: string}}}";
    let writer = format!("spec: {{type: agent_loop, instruction: Write a quiz, output_schema_json: {schema}}}");
    assert!(!has_quiz("Activity", &writer));
    assert!(!has_quiz("Job", "spec: {steps: [{id: quiz, target: 'activity:quiz', default_input: {quiz: hard}}]}"));
}
