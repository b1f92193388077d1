//! What the main commands print, word for word.
//!
//! After a change that is meant, `INSTA_UPDATE=always cargo test --test cli snapshots` rewrites the files in
//! `snapshots/`, and `git diff` shows what users will see differently.

use std::ops::Deref;

use rondo_testkit::Project;

/// Patterns for what differs between two runs of a test, each with its replacement.
const FILTERS: [(&str, &str); 9] = [
    (r"\d{4}-\d\d-\d\dT[\d:.]+Z", "[timestamp]"),
    (r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d UTC", "[date, time and a zone]"),
    (r"\d{4}-\d\d-\d\d", "[the date]"),
    // In a table, `12s` is followed by one more space than `1.2s` is.
    (r"\b\d\ds   ", "[1s]  "),
    (r"\b(\d\.\d|\d\d)s\b", "[1s]"),
    (r#""duration_ms": ?\d+"#, r#""duration_ms": [ms]"#),
    (r"\b[0-9a-f]{40}\b", "[hash]"),
    (r#"("activity_run_id": ?)"[^"]+""#, r#"$1"[id]""#),
    (r"(?m) +$", ""),
];

const RELEASE: &str = "
description: Build, write the notes, and publish.
input_schema_json: {type: object, required: [version], properties: {version: {type: string}}}
steps:
  - {id: build, target: 'activity:build'}
  - {id: notes, spec: {type: agent_loop, instruction: Write the notes., tools: [orbit.task.show]}}
  - id: gate
    when: '{{ input.version }} == 2.0'
    spec: {type: approval}
    default_input: {prompt: Publish it?}
  - id: each
    fan_out:
      items: [linux, mac]
      max_workers: 1
      worker: {id: publish, target: 'activity:publish', default_input: {to: '{{ item }}', version: '{{ input.version }}'}}
    fan_in: {join: {mode: all}}
output: {notes: '{{ steps.notes.output.summary }}', published: '{{ steps.each.output | length }}'}
";

/// A project, and all that was printed in it by the commands that a test has noted. It derefs to the project.
struct Transcript {
    project: Project,
    text: String,
}

impl Transcript {
    /// The project has the job `release`. Version 1.0 completes, 2.0 waits for an approval, and `broken` fails.
    fn new() -> Self {
        let project = crate::project();
        project.shell("build", "echo compiling; echo 'one warning' >&2");
        project.shell(
            "publish",
            r#"[ "$INPUT_VERSION$INPUT_TO" != brokenmac ] || { echo 'no such version' >&2; exit 7; }; echo "sent to $INPUT_TO""#,
        );
        project.job("release", RELEASE);
        project.crew(
            "writer",
            r#"echo 'All is new.' > NOTES.md
            reply '{"summary":"Wrote the notes","approved":true,"findings":[]}' \
                '{"input_tokens":1200,"output_tokens":300,"cost_usd":0.25}'"#,
        );
        project.git(&["add", "."]);
        project.git(&["commit", "--message", "Define the release"]);
        Self { project, text: String::new() }
    }

    /// Runs a command whose arguments hold no space, and notes what it prints.
    fn note(&mut self, command: &str) {
        self.note_arguments(&Vec::from_iter(command.split(' ')));
    }

    fn note_arguments(&mut self, arguments: &[&str]) {
        let ran = self.project.rondo(arguments);
        self.text += &format!("$ rondo {}\n{ran}\n", arguments.join(" "));
    }

    /// Compares the transcript with the snapshot of this name.
    fn assert_is(self, name: &str) {
        let mut text = self.text.replace(self.path().to_str().unwrap(), "[workspace]");
        text = text.replace(self.path().parent().unwrap().to_str().unwrap(), "[scratch]");
        text = text.replace(&self.workspace_id(), "[workspace-id]");
        for (index, run) in self.json(&["runs"]).as_array().unwrap().iter().rev().enumerate() {
            // As wide as an id, so that tables stay in line.
            text = text.replace(run["id"].as_str().unwrap(), &format!("[run-id-{}]", index + 1));
        }
        insta::with_settings!({filters => FILTERS.to_vec(), prepend_module_to_snapshot => false, omit_expression => true}, {
            insta::assert_snapshot!(name, text);
        });
    }
}

impl Deref for Transcript {
    type Target = Project;

    fn deref(&self) -> &Project {
        &self.project
    }
}

#[test]
fn help_lists_the_commands_and_their_options() {
    let mut transcript = Transcript::new();
    transcript.note("--help");
    for command in ["run", "ship", "resume", "task"] {
        transcript.note(&format!("{command} --help"));
    }
    transcript.assert_is("help");
}

#[test]
fn a_dry_run_lists_the_steps() {
    let mut transcript = Transcript::new();
    transcript.note("run release --input version=1.0 --dry-run");
    transcript.note("run release --input version=1.0 --dry-run --json");
    transcript.note("runs");
    transcript.assert_is("dry_run");
}

#[test]
fn a_completed_run_is_shown_with_its_logs_and_changes() {
    let mut transcript = Transcript::new();
    transcript.note("run release --input version=1.0");
    for command in ["show last", "logs last", "logs last build", "diff last", "diff last --stat", "show last --json"] {
        transcript.note(command);
    }
    transcript.assert_is("completed_run");
}

#[test]
fn a_failed_run_says_why_and_what_a_resume_would_do() {
    let mut transcript = Transcript::new();
    transcript.note("run release --input version=broken");
    for command in ["show last", "logs last each[1]/publish", "resume last --dry-run", "resume last --dry-run --json"] {
        transcript.note(command);
    }
    transcript.shell("publish", "echo sent");
    transcript.note("resume last --reload --dry-run");
    transcript.note("resume last --reload");
    transcript.assert_is("failed_run");
}

#[test]
fn a_waiting_run_says_how_to_go_on() {
    let mut transcript = Transcript::new();
    transcript.note("run release --input version=2.0");
    transcript.note("show last");
    transcript.note("approve last --comment Fine");
    transcript.note("run release --input version=1.0 --budget max_tokens=1000");
    transcript.assert_is("waiting_run");
}

#[test]
fn runs_usage_and_the_audit_trail_are_listed() {
    let mut transcript = Transcript::new();
    transcript.note("usage");
    transcript.note("audit");
    for (version, code) in [("1.0", 0), ("broken", 1), ("2.0", 3)] {
        transcript.rondo(&["run", "release", "--input", &format!("version={version}")]).exits(code);
    }
    // Puts all spending on one day, even if the test runs across midnight.
    crate::sql::load(&transcript, "UPDATE spend SET at = (SELECT max(at) FROM spend)");
    for command in ["runs", "runs --status failed --json", "usage", "usage --json", "audit"] {
        transcript.note(command);
    }
    transcript.assert_is("listings");
}

#[test]
fn check_points_at_each_mistake() {
    let mut transcript = Transcript::new();
    transcript.note("check");
    transcript.job("misspelt", "steps:\n  - {id: build, target: 'activity:build', retyr: {max_attempts: 2}}");
    transcript.job("lost", "steps:\n  - {id: build, target: 'activity:biuld'}");
    transcript.job("early", "steps:\n  - {id: build, target: 'activity:build', when: '{{ steps.tset.output.ok }}'}");
    transcript.note("check");
    transcript.note("check --json");
    transcript.assert_is("check");
}

#[test]
fn jobs_are_listed_and_shown() {
    let mut transcript = Transcript::new();
    for command in ["job list", "job show release", "job show direct", "job list --json"] {
        transcript.note(command);
    }
    transcript.assert_is("jobs");
}

#[test]
fn tasks_are_listed_and_shown() {
    let mut transcript = Transcript::new();
    transcript.note("task list");
    transcript.note_arguments(&["task", "add", "--title", "Write the notes", "--description", "Say what is new."]);
    transcript.note("task add --title Publish --priority high");
    for command in ["task list", "task show TASK-1", "task show TASK-2 --json"] {
        transcript.note(command);
    }
    transcript.assert_is("tasks");
}

#[test]
fn a_ship_tells_each_step_and_hands_the_task_over() {
    let mut transcript = Transcript::new();
    transcript.note_arguments(&["ship", "--new", "Write the notes"]);
    for command in ["show last", "task show TASK-1", "ship TASK-1"] {
        transcript.note(command);
    }
    transcript.assert_is("ship");
}

#[test]
fn errors_name_the_mistake_and_the_way_out() {
    let mut transcript = Transcript::new();
    for command in [
        "rnu",
        "run",
        "run relaese",
        "run relaese --json",
        "run release",
        "run release --input version=1.0 --budget max_cost=1",
        "show last",
        "show nothing --json",
        "task show TASK-9",
    ] {
        transcript.note(command);
    }
    transcript.assert_is("errors");
}
