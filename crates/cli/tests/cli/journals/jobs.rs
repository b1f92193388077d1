//! How each built-in job and example is brought to each status, to be recorded.

use std::fs;
use std::path::Path;
use std::time::Duration;

use rondo_testkit::Project;
use serde_json::{Value, json};

use super::record::Unfinished;
use super::scripted::Scripted;
use crate::SOURCE;

/// Every job is recorded in each of these.
pub const STATUSES: [&str; 4] = ["completed", "failed", "waiting", "interrupted"];

/// The folder of the examples' jobs, in Rondo's repository.
const EXAMPLES: &str = "examples/.orbit/resources/jobs";

/// The names of the binary's built-in jobs, and of the examples in this checkout.
pub fn shipped(binary: &Path) -> Vec<String> {
    let built_in = Project::new(binary).json(&["job", "list"]);
    let mut names = Vec::new();
    for job in built_in.as_array().unwrap() {
        names.push(job["name"].as_str().unwrap().to_owned());
    }
    for file in super::entries(&Path::new(SOURCE).join(EXAMPLES)) {
        names.push(file.file_stem().unwrap().display().to_string());
    }
    names
}

/// A job, and what its runs need.
pub struct Job {
    pub name: &'static str,
    /// Writes its files and scripts.
    prepare: fn(&Scripted),
    input: Value,
    /// The step, or call of the model, that fails or is interrupted. Some work comes before it.
    weak_step: &'static str,
    waits_for: Wait,
    /// The output of a completed run, or some of its keys.
    output: Value,
}

/// What a waiting run of a job waits for.
enum Wait {
    Approval,
    /// More tokens than this.
    Tokens(u32),
    /// More time, in a job that spends nothing else.
    Time,
}

pub fn all() -> Vec<Job> {
    vec![
        Job {
            name: "best_of",
            prepare: |project| {
                project.agent(
                    r#"case $RONDO_STEP in
*/judge) RESULT='{"winner":0,"reason":"Plain"}' ;;
*) echo Hello > hello.txt; RESULT='{"summary":"Greeted"}' ;;
esac"#,
                );
            },
            input: json!({"prompt": "Greet the world", "crews": ["agent", "agent"]}),
            weak_step: "verdict[0]/judge",
            waits_for: Wait::Tokens(100),
            output: json!({"winner": "agent", "changed_files": ["hello.txt"]}),
        },
        Job {
            name: "direct",
            prepare: |_| {},
            input: json!({"prompt": "Read up first, then greet the world"}),
            weak_step: "write",
            waits_for: Wait::Tokens(100),
            output: json!({"changed_files": ["hello.txt"], "iterations": 1}),
        },
        Job {
            name: "refine",
            prepare: |_| {},
            input: json!({"prompt": "Greet the world"}),
            weak_step: "approve",
            waits_for: Wait::Tokens(200),
            output: json!({"changed_files": ["goodbye.txt", "hello.txt"], "iterations": 2}),
        },
        Job {
            name: "roundtable",
            prepare: |_| {},
            input: json!({"prompt": "Greet the world"}),
            weak_step: "aggregate",
            waits_for: Wait::Tokens(200),
            output: json!({"changed_files": ["agreed.txt"]}),
        },
        Job {
            name: "ship",
            prepare: prepare_ship,
            input: json!({"task_id": "TASK-1"}),
            weak_step: "rounds[1]/implement",
            waits_for: Wait::Tokens(200),
            output: json!({"summary": "Greeted", "merged": true}),
        },
        Job {
            name: "fix_until_green",
            prepare: |project| {
                project.agent(
                    r#"case $RONDO_STEP in *'[1]'*) touch attempt ;; *) touch mended ;; esac
RESULT='{"summary":"Mended"}'"#,
                );
            },
            input: json!({"command": "launched && test -e mended"}),
            weak_step: "until_green[2]/fix",
            waits_for: Wait::Tokens(100),
            output: json!({"fixes": 2, "summary": "Mended"}),
        },
        Job {
            name: "hello",
            prepare: |project| {
                project.commit("docs/guide.md", "Guide\n");
                project.script("wc", "launched && grep -c ''");
            },
            input: json!({"name": "Ada", "folders": ["docs", ".orbit/resources"]}),
            weak_step: "measure[1]/count",
            waits_for: Wait::Time,
            output: json!("Hello, Ada. I counted 2 files."),
        },
        Job {
            name: "migrate_files",
            prepare: |project| {
                for name in ["a.js", "b.js", "c.js", "d.js", "e é.js"] {
                    project.commit(name, "old\n");
                }
                project.agent(r#"for f in *.js; do case $ENVELOPE in *"\"$f\""*) echo new > "$f"; esac; done"#);
            },
            input: json!({"files": "*.js", "prompt": "Renew", "check": r#"launched && ! grep old "$INPUT_FILE""#}),
            weak_step: "each_file[4]/migrate[0]/migrate-agent",
            waits_for: Wait::Tokens(100),
            output: json!({"files": 5}),
        },
        Job {
            name: "review_branch",
            prepare: |project| {
                project.git(&["switch", "--create", "topic"]);
                project.commit("mean.py", "total / count\n");
                project.crew("down", "launched; exit 1");
                project.agent(r#"RESULT='{"findings":["count may be zero"]}'"#);
            },
            input: json!({"crews": ["down", "agent"]}),
            weak_step: "verify",
            waits_for: Wait::Tokens(100),
            output: json!({"reviews": 1, "findings": ["count may be zero"]}),
        },
        Job {
            name: "update_dependencies",
            prepare: |project| {
                project.commit("versions", "1\n");
                project.agent("touch adapted");
            },
            input: json!({"update": "launched && echo 2 > versions", "check": "launched && test -e adapted"}),
            weak_step: "check",
            waits_for: Wait::Approval,
            output: json!({"merged": true}),
        },
    ]
}

/// The reviewer sends the first round back, and approves the second.
fn prepare_ship(project: &Scripted) {
    project.add_task(json!({"title": "Greet the world"}));
    project.config("workflow.check = 'launched && test -e hello.txt'");
    project.agent(
        r#"case $RONDO_STEP in
'rounds[0]/implement') echo Hello > hello.txt; RESULT='{"summary":"Began"}' ;;
'rounds[0]/review') RESULT='{"approved":false,"findings":["add a test"]}' ;;
*/implement) echo Test > test.txt; RESULT='{"summary":"Greeted"}' ;;
*/review) RESULT='{"approved":true,"findings":[]}' ;;
esac"#,
    );
}

impl Job {
    /// Starts a run, and leaves it in one of [`STATUSES`].
    pub fn run_until(&self, project: &Scripted, status: &str) -> Unfinished {
        self.copy_example(project);
        (self.prepare)(project);
        let input = self.input.to_string();
        let start = ["run", self.name, "--input-json", &input];
        let asks_a_person = matches!(self.waits_for, Wait::Approval);

        let mut finish: Vec<&'static [&'static str]> = Vec::new();
        match status {
            "completed" if asks_a_person => {
                project.rondo(&start).exits(3);
                project.rondo(&["approve", "last"]).exits(0);
            }
            "completed" => drop(project.rondo(&start).exits(0)),
            "failed" => {
                project.fail(&[self.weak_step]);
                project.rondo(&start).exits(1);
            }
            "interrupted" => project.interrupt(&start, self.weak_step),
            "waiting" => finish.push(self.run_until_waiting(project, &start)),
            _ => panic!("no run can be left {status}"),
        }
        if status != "waiting" {
            finish.push(&["resume"]);
        }
        if asks_a_person && matches!(status, "failed" | "interrupted") {
            finish.push(&["approve"]);
        }
        Unfinished { finish_with: finish, output: self.output.clone() }
    }

    /// Starts a run that comes to wait, and gives the command that lets it go on.
    fn run_until_waiting(&self, project: &Scripted, start: &[&str]) -> &'static [&'static str] {
        match self.waits_for {
            Wait::Approval => {
                project.rondo(start).exits(3);
                &["approve"]
            }
            Wait::Tokens(tokens) => {
                project.rondo(&[start, &["--budget", &format!("max_tokens={tokens}")]].concat()).exits(3);
                &["resume", "--budget", "max_tokens=100000"]
            }
            Wait::Time => {
                project.hang(&[self.weak_step]);
                let engine = project.spawn(&[start, &["--budget", "max_duration_seconds=1"]].concat());
                project.wait_for_launch(self.weak_step);
                std::thread::sleep(Duration::from_secs(1));
                project.hang(&[]);
                engine.wait().exits(3);
                &["resume", "--budget", "max_duration_seconds=100000"]
            }
        }
    }

    /// Commits the job's file to the project, if it is an example.
    fn copy_example(&self, project: &Scripted) {
        let name = format!("{}.yaml", self.name);
        let example = Path::new(SOURCE).join(EXAMPLES).join(&name);
        if example.exists() {
            project.commit(&format!(".orbit/resources/jobs/{name}"), &fs::read_to_string(example).unwrap());
        }
    }
}
