//! Tasks and agents for tests that ship.

use serde_json::Value;

use crate::{Project, wait_until};

impl Project {
    /// Shell text with which an agent answers each entry of a pull request's feedback, and reports success.
    pub const REPLIES: &str = r#"ids=$(printf %s "$ENVELOPE" | grep -oE '"id":"(thread|comment|review)-[0-9-]+"' | sort -u)
        replies=; for id in $ids; do replies="$replies${replies:+,}{$id,\"text\":\"Done, @ada\"}"; done
        reply "{\"summary\":\"Did it\",\"replies\":[$replies]}""#;

    /// Ticks whenever the last run is at rest, until `holds` is true of it, and gives that run.
    #[track_caller]
    pub fn tick_until(&self, what: &str, holds: impl Fn(&Value) -> bool) -> Value {
        let (mut run, mut ticks) = (Value::Null, 0);
        wait_until(what, || {
            run = serde_json::from_str(&self.rondo(&["show", "last", "--json"]).stdout).unwrap_or_default();
            if holds(&run) {
                return true;
            }
            if run["status"] == "queued" || run["status"] == "in_progress" {
                std::thread::sleep(std::time::Duration::from_millis(150));
                return false;
            }
            let ticked = self.rondo(&["tick"]);
            ticks += 1;
            assert!(ticks < 60, "never: {what}\n{ticked}\n{}", self.rondo(&["show", "last"]));
            false
        });
        run
    }

    /// [`Self::tick_until`] the run has had `rounds` rounds, and its pull request waits for something with these words.
    #[track_caller]
    pub fn tick_until_waiting(&self, rounds: u32, words: &str) -> Value {
        self.tick_until(&format!("it waits for {words} in round {rounds}"), |run| {
            let pull = &run["pull_requests"][0];
            let is_awaited = pull["waits_for"].as_str().is_some_and(|about| about.contains(words));
            run["status"] == "waiting" && pull["rounds"] == rounds && is_awaited
        })
    }

    /// [`Self::tick_until`] the run has this status.
    #[track_caller]
    pub fn tick_until_status(&self, status: &str) -> Value {
        self.tick_until(&format!("the run is {status}"), |run| run["status"] == status)
    }

    /// Has a person commit one file to `branch` of the bare repository `remote`, and gives the commit.
    pub fn push_as_person(&self, remote: &std::path::Path, branch: &str, file: &str, text: &str) -> String {
        let folder = tempfile::tempdir().expect("a temporary folder");
        let git = |arguments: &[&str]| crate::git(folder.path(), arguments);
        git(&["clone", "--quiet", "--branch", branch, &remote.to_string_lossy(), "."]);
        std::fs::write(folder.path().join(file), text).expect("the folder is writable");
        git(&["add", file]);
        git(&["-c", "user.name=Grace", "-c", "user.email=grace@example.com", "commit", "--quiet", "-m", "By hand"]);
        git(&["push", "--quiet"]);
        git(&["rev-parse", "HEAD"])
    }

    /// Files a task as a person, and gives its id.
    pub fn add_task(&self, fields: Value) -> String {
        let task = self.json(&["tool", "call", "orbit.task.add", &fields.to_string()]);
        task["id"].as_str().expect("a task has an id").to_owned()
    }

    pub fn task(&self, id: &str) -> Value {
        self.json(&["task", "show", id])
    }

    /// A [`Self::crew`] that runs `review` in steps of that name, and otherwise `implement` and reports success.
    /// Each launch adds `TASK STEP` to `$HOME/launches`.
    pub fn shipping_crew(&self, implement: &str, review: &str) {
        let script = format!(
            r#"echo "$ORBIT_TASK_ID ${{RONDO_STEP##*/}}" >> "$HOME/launches"
            if [ "${{RONDO_STEP##*/}}" = review ]; then
                {review}
            else
                {implement}
                reply '{{"summary":"Did it"}}'
            fi"#
        );
        self.crew("shipper", &script);
    }
}
