//! What a person sees and types, in a real terminal that tmux provides.

use std::process::Command;

use rondo_testkit::{Project, Running, step, wait_until};

/// A project with one terminal. The project ends its tmux server.
pub struct Terminal(pub Project);

impl Terminal {
    /// Runs a job whose first step shows a line, edits a file and lasts until `../go` exists.
    fn running(steps: &str) -> Self {
        let project = crate::project();
        project.allow("tmux");
        project.shell(
            "edit",
            r"echo editing now; printf 'new\033[2J\n' > README.md; until [ -e ../go ]; do sleep 0.05; done",
        );
        project.shell("mend", "echo mended > z.py");
        project.job("job", &format!("steps: [{{id: edit, target: 'activity:edit'}}, {steps}]"));
        let terminal = Self(project);
        // The shell must outlive Ctrl-C, and its children must not ignore it.
        let script = "trap : INT; rondo run job; echo exit $?.; sleep 600";
        terminal.tmux(&["new-session", "-d", "-x", "100", "-y", "60", "sh", "-c", script]);
        terminal.shows("editing now");
        terminal
    }

    fn asking(steps: &str, prompt: &str) -> Self {
        let terminal = Self::running(steps);
        terminal.0.write("../go", "");
        terminal.shows(prompt);
        terminal
    }

    pub fn tmux(&self, arguments: &[&str]) -> String {
        let mut tmux = Command::new(self.0.bin().join("tmux"));
        let rondo = self.0.command(&[]);
        tmux.env_clear().envs(rondo.get_envs().filter_map(|(name, value)| Some((name, value?))));
        tmux.current_dir(self.0.path()).env("LANG", "C.UTF-8");
        tmux.args(["-u", "-f", "/dev/null", "-S"]).arg(self.0.beside("tmux")).args(arguments);
        Running::start(&mut tmux).wait().exits(0).stdout
    }

    #[track_caller]
    pub fn shows(&self, text: &str) -> String {
        wait_until(&format!("the screen shows {text:?}"), || self.tmux(&["capture-pane", "-p"]).contains(text));
        self.tmux(&["capture-pane", "-p"])
    }

    pub fn enter(&self, line: &str) {
        self.tmux(&["send-keys", line, "Enter"]);
    }
}

const GATE: &str = "{id: gate, spec: {type: approval}, default_input: {prompt: Ship it?}}";

#[test]
fn an_approval_is_asked_in_place_with_its_diff_and_earlier_keys_do_not_answer_it() {
    let terminal = Terminal::running(GATE);
    terminal.enter("y");
    terminal.shows("○ gate");
    terminal.0.write("../go", "");
    let screen = terminal.shows("Approve?");
    assert!(["✓ edit", "Ship it?", "+new␛[2J"].iter().all(|text| screen.contains(text)), "{screen}");
    terminal.enter("n");
    terminal.shows("Why?");
    terminal.enter("not today");
    terminal.shows("exit 1.");
    assert_eq!(step(&terminal.0.show("last"), "gate")["output"]["comment"], "not today");
}

#[test]
fn a_change_during_the_question_shows_the_new_diff_and_asks_again() {
    let terminal = Terminal::asking(GATE, "Approve?");
    terminal.0.write("README.md", "meanwhile\n");
    terminal.enter("y");
    terminal.shows("+meanwhile\n\nApprove?");
    terminal.enter("y");
    terminal.shows("exit 0.");
}

#[test]
fn a_question_can_be_left_for_later_cancelled_or_decided_elsewhere() {
    let later = Terminal::asking(GATE, "Approve?");
    later.enter("l");
    assert!(later.shows("exit 3.").contains("rondo approve"));

    let cancelled = Terminal::asking(GATE, "Approve?");
    cancelled.tmux(&["send-keys", "C-c"]);
    cancelled.shows("exit 130.");

    let overtaken = Terminal::asking(GATE, "Approve?");
    overtaken.0.rondo(&["approve", "last"]).exits(0);
    overtaken.shows("exit 0.");
}

#[test]
fn a_quiz_asks_again_after_an_invalid_answer_and_never_shows_the_right_one() {
    let questions = "[{id: a, prompt: Colour?, options: [red, blue]}, {id: b, prompt: Word?, answer: swordfish}]";
    let quiz = format!("{{id: quiz, spec: {{type: quiz, config: {{quiz: {{questions: {questions}}}}}}}}}");
    let terminal = Terminal::asking(&quiz, "2. blue");
    terminal.enter("3");
    terminal.shows("not an option");
    terminal.enter("2");
    terminal.shows("Word?");
    terminal.enter("tuna");
    assert!(!terminal.shows("exit 0.").contains("swordfish"));
    assert_eq!(terminal.0.show("last")["output"]["answers"], serde_json::json!({"a": "blue", "b": "tuna"}));
}

#[test]
fn the_prompt_shows_every_file_and_a_delivery_that_asks_again() {
    let shell = |id: &str, more: &str, script: &str| {
        format!(
            "{{id: {id}, {more} spec: {{type: deterministic, action: local_shell, config: {{script: '{script}'}}}}}}"
        )
    };
    let long = shell("long", "", "seq 5000 > a.lock; echo behind > z.py");
    let test = shell("test", "recovery_activity: mend,", "grep -q mended z.py");
    let terminal = Terminal::running(&format!("{long}, {GATE}, {test}, {{id: commit, target: 'activity:git_commit'}}"));
    terminal.0.write("../go", "");
    let screen = terminal.shows("Approve?");
    assert!(screen.contains("+behind") && screen.contains("the long ones are cut"), "{screen}");
    terminal.enter("y");
    wait_until("it asks again", || terminal.shows("+mended").rsplit("+mended").next().unwrap().contains("Approve?"));
    terminal.enter("y");
    terminal.shows("exit 0.");
    assert_eq!(terminal.0.git(&["show", "HEAD:z.py"]), "mended");
}

#[test]
fn a_result_of_short_fields_is_a_list_and_skipped_steps_leave_no_line() {
    let terminal = Terminal::running(
        "{id: never, when: '{{ 1 > 2 }}', target: 'activity:mend'}, {id: nap, target: 'activity:sleep', default_input: {seconds: 0}}",
    );
    terminal.0.write("../go", "");
    let screen = terminal.shows("exit 0.");
    assert!(screen.contains("  slept_seconds  0") && !screen.contains("never"), "{screen}");
}
