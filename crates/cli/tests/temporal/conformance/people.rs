//! `rondo attach` and `rondo approve --edit` on both drivers, beside the store and from another machine.

use std::process::Command;

use rondo_testkit::{Project, Running, step, wait_until};
use serde_json::{Value, json};

use super::{Rig, agent, on_both, on_both_after};
use crate::detach;

/// A machine that reaches the store only through `url`.
fn laptop(rig: &Rig, url: &str) -> Project {
    let laptop = Project::plain(env!("CARGO_BIN_EXE_rondo"));
    laptop.export("RONDO_SERVER", url);
    laptop.export("RONDO_TOKEN", &rig.token(&["--user", "bob"]));
    laptop
}

/// Runs tmux on `machine`, which ends its server.
fn tmux(machine: &Project, arguments: &[&str]) -> String {
    let (mut tmux, rondo) = (Command::new(machine.bin().join("tmux")), machine.command(&[]));
    tmux.env_clear().envs(rondo.get_envs().filter_map(|(name, value)| Some((name, value?))));
    tmux.current_dir(machine.path()).args(["-f", "/dev/null", "-S"]).arg(machine.beside("tmux")).args(arguments);
    Running::start(&mut tmux).wait().exits(0).stdout
}

fn shows(machine: &Project, text: &str) {
    wait_until(&format!("the screen shows {text:?}"), || tmux(machine, &["capture-pane", "-p"]).contains(text));
}

/// Starts a run, attaches to it from `machine`, and says a word. Gives the run's id.
fn attach_and_say(rig: &Rig, machine: &Project, word: &str) -> String {
    let id = detach(rig, &["job"]);
    wait_until("the agent works", || rig.rondo(&["logs", &id]).stdout.contains("sleep"));
    machine.allow("tmux");
    let script = format!("sh -c 'echo $$ > $HOME/pid; exec rondo attach {id}'; echo exit $?.; sleep 600");
    tmux(machine, &["new-session", "-d", "-x", "100", "-y", "30", "sh", "-c", &script]);
    shows(machine, "is open");
    tmux(machine, &["send-keys", word, "Enter"]);
    shows(machine, &format!("heard {word}"));
    id
}

#[test]
fn a_person_attaches_from_anywhere_and_one_who_is_killed_leaves_no_step_paused() {
    on_both_after(Project::talking_crew, |rig| {
        let own = rig.served.is_none().then(|| rig.serve());
        let laptop = laptop(rig, &rig.served.or(own.as_ref()).unwrap().url);
        rig.job("job", "isolation: worktree\nsteps: [{id: work, agent: Work.}]");

        let left = attach_and_say(rig, &laptop, "remote");
        assert_eq!(step(&rig.show(&left), "work")["waiting"], json!({"for": "attached", "by": "bob"}));
        tmux(&laptop, &["send-keys", "bye", "Enter"]);
        shows(&laptop, "exit 0.");
        rig.wait_for_status(&left, "completed");
        let killed = attach_and_say(rig, rig, "local");
        rig.paste("kill -9 $(cat $HOME/pid)").exits(0);

        let seen = [(left, "remote"), (killed, "local")].map(|(id, word)| {
            let run = rig.wait_for_status(&id, "completed");
            rig.rondo(&["diff", &id]).exits(0).prints(&format!("+{word}"));
            json!([run["output"]["final_message"], run["usage"]["input_tokens"]])
        });
        assert_eq!(json!(seen), json!([["said: remote", 300], ["said: local", 300]]));
        json!(seen)
    });
}

#[test]
fn an_edit_at_an_approval_is_committed_if_it_passes_the_check_of_a_child_run() {
    on_both(|rig| {
        let own = rig.served.is_none().then(|| rig.serve());
        let laptop = laptop(rig, &rig.served.or(own.as_ref()).unwrap().url);
        agent(rig, "echo draft > note; reply 1");
        rig.write(
            ".orbit/resources/child.yaml",
            "isolation: none\nsteps: [{id: fix, agent: Fix., until: '! grep bad note'}]",
        );
        let call = "{id: call, target: 'activity:invoke_and_wait', default_input: {job_name: child}}";
        let commit = "{id: commit, target: 'activity:git_commit', default_input: {message: Fix}}";
        rig.job("job", &format!("isolation: worktree\nsteps: [{call}, {{id: gate, approve: Good?}}, {commit}]"));

        let seen = [rig.project, &laptop].map(|machine| {
            machine.script("mend", r#"echo "$WORD" > "$1"; echo more >> README.md"#);
            let approve = |word: &str| {
                let run = rig.rondo(&["run", "job", "--json"]).exits(3).json();
                let mut command = machine.command(&["approve", run["id"].as_str().unwrap(), "--edit", "--json"]);
                Running::start(command.envs([("EDITOR", "mend"), ("WORD", word)])).wait()
            };
            approve("bad").exits(1).prints("now fail that check");
            let run = approve("good").exits(0).json();
            let commit = run["output"]["commit_sha"].as_str().unwrap();
            assert_eq!(step(&run, "gate")["output"]["tree"], rig.git(&["rev-parse", &format!("{commit}^{{tree}}")]));
            json!([rig.git(&["show", &format!("{commit}:note")]), rig.git(&["diff", "--name-only", "HEAD", commit])])
        });
        assert_eq!(Value::from_iter(seen.clone()), json!([["good", "README.md\nnote"], ["good", "README.md\nnote"]]));
        json!(seen)
    });
}
