//! A project whose agents, model and shell steps are scripts that note each launch, and can be made to fail or hang.
//!
//! The lists of launches and of faults are files in `HOME`, which no recording keeps. So a restored project starts
//! with no launches, and nothing in it fails or hangs. Nor does a recording keep the program `launched` or the model's
//! replies, so both can follow a change in how steps are started or prompts are worded.

use std::fs::{self, File};
use std::io::Write;
use std::ops::Deref;
use std::path::Path;

use rondo_testkit::{ModelRequest, ModelServer, Project, Reply, wait_until};
use serde_json::json;

/// The program `launched`, which every script calls. It notes the step, and hangs or fails if the step is listed.
const LAUNCHED: &str = r#"# The check before a merge is no launch of a step, and the first release ran none.
case $PWD in "$RONDO_HOME"/checks/*) exit ;; esac
echo "$RONDO_STEP" >> "$HOME/launches"
while grep -sqxF "$RONDO_STEP" "$HOME/hang"; do sleep 0.05; done
if grep -sqxF "$RONDO_STEP" "$HOME/fail"; then echo "it broke" >&2; exit 1; fi"#;

/// It derefs to its project.
pub struct Scripted {
    project: Project,
    pub model: ModelServer,
}

impl Scripted {
    /// A new repository, with the model configured.
    pub fn new(binary: &Path) -> Self {
        let this = Self::around(Project::new(binary));
        let url = this.model.url();
        this.config(&format!("user.model_id = 'local'\nmodels.local = {{api = 'openai', base_url = '{url}/v1'}}"));
        this
    }

    /// Starts the model for a project, and puts `launched` on its `PATH`.
    pub fn around(project: Project) -> Self {
        project.script("launched", LAUNCHED);
        let home = project.user_home();
        Self { project, model: ModelServer::start(move |request| answer(&home, request)) }
    }

    /// Makes `script` the default crew. It sets `RESULT`, and each launch costs 100 tokens and 25 cents.
    pub fn agent(&self, script: &str) {
        let usage = json!({"input_tokens": 90, "output_tokens": 10, "cost_usd": 0.25});
        self.crew("agent", &format!("RESULT={{}}\n{script}\nlaunched && reply \"$RESULT\" '{usage}'"));
    }

    /// Has exactly these steps, or calls of the model, fail.
    pub fn fail(&self, steps: &[&str]) {
        fs::write(self.user_home().join("fail"), steps.join("\n")).unwrap();
    }

    /// Has exactly these steps, or calls of the model, hang until they are no longer listed.
    pub fn hang(&self, steps: &[&str]) {
        // Renamed into place, so that a step which stays listed never reads an empty list.
        let draft = self.user_home().join("hang.draft");
        fs::write(&draft, steps.join("\n")).unwrap();
        fs::rename(draft, self.user_home().join("hang")).unwrap();
    }

    /// The steps and calls of the model that were launched so far.
    pub fn launches(&self) -> Vec<String> {
        lines(&self.user_home().join("launches"))
    }

    pub fn wait_for_launch(&self, step: &str) {
        wait_until(&format!("`{step}` is launched"), || self.launches().iter().any(|launch| launch == step));
    }

    /// Runs a command until `step` is under way, and then kills the engine and all that it started.
    pub fn interrupt(&self, arguments: &[&str], step: &str) {
        self.hang(&[step]);
        let _engine = self.spawn(arguments);
        self.wait_for_launch(step);
        self.kill_processes();
    }
}

impl Deref for Scripted {
    type Target = Project;

    fn deref(&self) -> &Project {
        &self.project
    }
}

fn lines(file: &Path) -> Vec<String> {
    fs::read_to_string(file).unwrap_or_default().lines().map(String::from).collect()
}

/// Does for a call of the model what `launched` does for a step, and replies.
fn answer(home: &Path, request: &ModelRequest) -> Reply {
    let (call, reply) = choose_reply(&request.text());
    let mut launches = File::options().append(true).create(true).open(home.join("launches")).unwrap();
    launches.write_all(format!("{call}\n").as_bytes()).unwrap();
    let is_listed = |list: &str| lines(&home.join(list)).iter().any(|line| line == call);
    wait_until("the call may go on", || !is_listed("hang"));
    if is_listed("fail") { Reply::error(400, "invalid_request_error", "it broke") } else { reply }
}

/// The name of the call, and its reply. Both depend only on the prompt. Recorded results depend on them.
fn choose_reply(prompt: &str) -> (&'static str, Reply) {
    let create = |path: &str| {
        let operation = json!({"operation": "create", "path": path, "content": format!("This is {path}.\n")});
        Reply::json(json!({"operations": [operation], "commit_message": format!("Add {path}")}))
    };
    let was_rejected = prompt.contains("Say goodbye too");
    if prompt.contains("You review another agent's answer") {
        if was_rejected {
            return ("approve", Reply::json(json!({"approved": true, "feedback": "Good."})));
        }
        return ("reject", Reply::json(json!({"approved": false, "feedback": "Say goodbye too."})));
    }
    if was_rejected {
        return ("revise", create("goodbye.txt"));
    }
    if prompt.contains("# Proposal from") {
        return ("aggregate", create("agreed.txt"));
    }
    if prompt.contains("Read up first") && !prompt.contains(r#"["README.md"]"#) {
        return ("read", Reply::json(json!({"read_files": ["README.md"]})));
    }
    ("write", create("hello.txt"))
}
