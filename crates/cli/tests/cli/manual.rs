//! The examples and links in README.md and docs/. A page's examples go into one workspace, beside the jobs of
//! `examples/`.

use std::fs;
use std::path::{Path, PathBuf};

use rondo_testkit::Project;
use serde_json::{Value, json};

use crate::project;
use crate::schemas::{Schemas, documents, kind_of};

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");
/// Any other language, or none, fails, so that no example slips by under another label.
const UNCHECKED: [&str; 3] = ["sh", "text", "mermaid"];

fn pages() -> Vec<(PathBuf, String)> {
    let docs = fs::read_dir(Path::new(ROOT).join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let readmes = ["README.md", "examples/README.md"].map(|name| Path::new(ROOT).join(name));
    let paths = docs.filter(|path| path.extension() == Some("md".as_ref())).chain(readmes);
    paths.map(|path| (path.clone(), fs::read_to_string(path).unwrap())).collect()
}

/// The language and text of each fenced block.
fn blocks(page: &str) -> impl Iterator<Item = (&str, &str)> {
    page.split("```").skip(1).step_by(2).map(|block| block.split_once('\n').unwrap())
}

fn prose(page: &str) -> String {
    page.split("```").step_by(2).collect()
}

/// A list of steps, or some keys of one step, as a job that gives it an `item` and the steps that it reads.
fn job_around(fragment: Value, name: &str, text: &str) -> Value {
    let mut steps = match fragment {
        Value::Array(steps) => steps,
        mut step => {
            if step.get("id").is_none() {
                (step["id"], step["spec"]) = (json!("fragment"), json!({"type": "agent_loop"}));
            }
            vec![step]
        }
    };
    for rest in text.split("steps").skip(1).filter_map(|rest| rest.strip_prefix('.').or(rest.strip_prefix("['"))) {
        let id = rest.split(['.', '\'']).next().unwrap();
        if steps.iter().all(|step| step["id"] != id) {
            steps.insert(0, json!({"id": id, "spec": {"type": "agent_loop"}}));
        }
    }
    let around = json!({"id": "around", "loop": {"items": [1], "max_iterations": 1, "steps": steps}});
    json!({"schemaVersion": 2, "kind": "Job", "metadata": {"name": name}, "spec": {"state": "enabled", "steps": [around]}})
}

#[track_caller]
fn assert_sound(project: &Project, page: &Path) {
    let ran = project.rondo(&["check"]);
    assert!(ran.code == 0 && ran.stderr.is_empty(), "{}:\n{}", page.display(), ran.stderr);
}

#[test]
fn every_yaml_example_passes_check_and_its_schema_and_every_test_passes() {
    let schemas = Schemas::of(&project());
    for (page, text) in pages().iter().filter(|(_, text)| text.contains("```yaml")) {
        let project = project();
        std::os::unix::fs::symlink(Path::new(ROOT).join("examples/.orbit/resources"), project.home().join("resources"))
            .unwrap();
        // A workflow of GitHub's is checked by actionlint, among the tests that need outside programs.
        let is_rondos = |(language, block): &(&str, &str)| *language == "yaml" && !block.starts_with("# .github/");
        for (at, (_, block)) in blocks(text).filter(is_rondos).enumerate() {
            let (name, mut block) = (format!("example-{}", at + 1), block.to_owned());
            if let [fragment] = &documents(&block)[..]
                && kind_of(fragment).is_none()
            {
                block = format!("{:#}", job_around(fragment.clone(), &name, &block));
            }
            for document in documents(&block) {
                let (kind, folder) = kind_of(&document).unwrap();
                assert_eq!(schemas.validate(kind, &document), Ok(()), "{}:\n{block}", page.display());
                project.write(&format!("{folder}/{name}.yaml"), &block);
            }
        }
        assert_sound(&project, page);
        if project.path().join(".orbit/tests").exists() {
            project.rondo(&["test"]).exits(0);
        }
    }
}

#[test]
fn every_other_example_is_sound_configuration_or_json_or_is_labelled_as_neither() {
    for (page, text) in pages() {
        for (language, block) in blocks(&text) {
            match language {
                "toml" => {
                    let project = project();
                    let is_shared = block.starts_with("# .orbit/config.toml");
                    if is_shared {
                        project.write(".orbit/config.toml", block)
                    } else {
                        project.config(block)
                    }
                    assert_sound(&project, &page);
                }
                "json" => {
                    let mut values = serde_json::Deserializer::from_str(block).into_iter::<Value>();
                    assert!(values.all(|value| value.is_ok()), "{}:\n{block}", page.display());
                }
                _ => assert!(language == "yaml" || UNCHECKED.contains(&language), "{}: `{language}`", page.display()),
            }
        }
    }
}

#[test]
fn every_link_within_the_project_leads_to_a_file_and_a_heading() {
    let anchor = |heading: &str| {
        let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        words.replace(|c: char| !c.is_alphanumeric() && c != '-' && c != '_', "")
    };
    for (page, text) in pages() {
        let prose = prose(&text);
        for link in prose.split("](").skip(1).filter_map(|rest| rest.split(')').next()).filter(|it| !it.contains("://"))
        {
            let (file, part) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let has_heading = || {
                let text = fs::read_to_string(&target).unwrap();
                text.lines().any(|line| line.starts_with('#') && anchor(line) == part)
            };
            assert!(target.exists() && (part.is_empty() || has_heading()), "{}: {link}", page.display());
        }
    }
}

fn page(name: &str) -> String {
    fs::read_to_string(Path::new(ROOT).join("docs").join(name)).unwrap()
}

#[test]
fn the_tutorials_commands_land_an_approved_change_and_a_backlog() {
    let project = Project::plain(crate::RONDO);
    fs::write(project.user_home().join(".gitconfig"), "[user]\nname = Ada\nemail = ada@example.com\n").unwrap();
    let implement = r#"[ -z "$ORBIT_TASK_ID" ] || ls > "$ORBIT_TASK_ID"
        echo 'echo "Hello, ${1:-world}"' > greet.sh"#;
    project.shipping_crew(implement, r#"reply '{"approved":true,"findings":[]}'"#);

    let mut printed = String::new();
    for (language, block) in blocks(&page("first-job.md")) {
        if language != "sh" {
            let file = block.lines().next().unwrap().strip_prefix("# ").expect("a file begins with its name");
            project.write(&format!("greeter/{file}"), block);
            continue;
        }
        for line in block.lines() {
            let folder = if line.starts_with("mkdir") { "." } else { "greeter" };
            let waits = line.starts_with("rondo run fix") && !line.contains("--dry-run");
            printed += &project.paste(&format!("cd {folder} && {line}")).exits(if waits { 3 } else { 0 }).stdout;
        }
    }
    for expected in ["Hello, Ada\n", "passed in a clean folder", "approved by tester", "[TASK-2]", "[TASK-3]"] {
        assert!(printed.contains(expected), "{expected}:\n{printed}");
    }
    assert!(project.read("greeter/TASK-3").contains("TASK-1"), "the third task began before the first had landed");
    assert_eq!(project.paste("cd greeter && rondo task show 1 --json").json()["status"], "done");
}

#[test]
fn each_recipe_begins_with_what_init_writes() {
    let recipes: [(&str, &[(&str, &str)]); 4] = [
        ("Python with uv", &[("pyproject.toml", "dependency-groups.dev = ['pytest']"), ("uv.lock", "")]),
        ("npm with husky", &[("package.json", r#"{"scripts": {"test": "jest"}}"#), ("package-lock.json", "{}")]),
        ("A Cargo workspace", &[("Cargo.toml", "[workspace]"), ("Cargo.lock", "")]),
        ("Go", &[("go.mod", "module app")]),
    ];
    let page = page("recipes.md");
    for (title, files) in recipes {
        let project = project();
        for (name, text) in files {
            project.write(name, text);
        }
        project.rondo(&["init"]).exits(0);
        let section = page.split_once(&format!("\n## {title}\n")).expect(title).1;
        let shown: toml::Table = blocks(section).next().unwrap().1.parse().unwrap();
        assert_eq!(shown, project.read(".orbit/config.toml").parse().unwrap(), "{title}");
    }
}
