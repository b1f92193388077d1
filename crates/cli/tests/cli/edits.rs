//! Mending the files of an approval on a copy, and the checks that follow any edit.

use rondo_machine::Bytes;
use rondo_testkit::{Project, Running, step};
use serde_json::json;

use crate::api::reaches;
use crate::project;

/// A project whose run waits at an approval of `note` and `gone`, beside a link that leads out of its folder.
fn waiting(isolation: &str) -> Project {
    let project = project();
    let write = r#"{id: write, run: 'echo draft > note; : > gone; ln -s "$HOME" out'}"#;
    let steps = format!("[{write}, {{id: gate, approve: Good?}}, {{id: commit, target: 'activity:git_commit'}}]");
    project.commit(".orbit/resources/job.yaml", &format!("isolation: {isolation}\nsteps: {steps}"));
    project.rondo(&["run", "job"]).exits(3);
    project
}

#[test]
fn the_api_gives_the_files_and_approves_an_edit_of_exactly_those() {
    let project = waiting("worktree");
    let (server, id) = (project.serve(), project.show("last")["id"].as_str().unwrap().to_owned());
    let run = format!("pipelines/job/runs/{id}");
    let question = || format!("{run}/questions/{}", step(&project.show(&id), "gate")["waiting"]["question"]);
    let approver = server.bearing(&project.token(&["--user", "bob", "--role", "approver"]));
    approver.get(&format!("{}/files", question())).is(403);
    let copy = server.get(&format!("{}/files", question())).is(200);
    let text = |text: &str| Bytes(text.into());
    assert_eq!(copy["changed"][1], json!({"path": "note", "content": text("draft\n"), "executable": false}));
    assert!(copy["omitted"].as_array().unwrap().contains(&json!("out")));
    let edit = |path: &str| json!({"tree": copy["tree"], "files": [{"path": path, "content": text("mended")}]});
    let post = |body| server.post(&format!("{}/edit", question()), body);

    approver.post(&format!("{}/edit", question()), edit("note")).is(403);
    for path in ["../note", ".git/config", "/note"] {
        post(edit(path)).is(422);
    }
    post(json!({"tree": copy["tree"], "files": [{"path": "note"}]})).is(422);
    post(json!({"tree": "another", "files": []})).is(409);
    post(edit("out/decoy")).is(409);
    assert!(!project.user_home().join("decoy").exists());
    post(edit("note")).is(200);

    let ended = reaches(&server, &run, "completed");
    let commit = ended["output"]["commit_sha"].as_str().unwrap();
    assert_eq!(project.git(&["show", &format!("{commit}:note")]), "mended");
    assert_eq!(step(&ended, "gate")["output"]["tree"], project.git(&["rev-parse", &format!("{commit}^{{tree}}")]));
}

#[test]
fn another_machine_edits_a_copy_and_keeps_it_unless_the_run_has_taken_it() {
    let project = waiting("none");
    let (server, token) = (project.serve(), project.token(&["--user", "bob"]));
    let laptop = Project::plain(crate::RONDO);
    let approve = |script: &str| {
        laptop.script("mend", script);
        let mut command = laptop.command(&["approve", "last", "--edit", "--json"]);
        command.envs([("RONDO_SERVER", &*server.url), ("RONDO_TOKEN", &token), ("EDITOR", "mend")]);
        Running::start(command.env("TMPDIR", laptop.path())).wait()
    };
    let copies = || laptop.paste("cat rondo-edit-*/note").stdout;

    approve("echo first > note; false").exits(1).tells("nothing was approved").tells("The copy that you edited is in");
    let meanwhile = format!("echo second > note; echo unseen >> '{}/README.md'", project.path().display());
    approve(&meanwhile).exits(1).tells("the files changed after the question");
    assert_eq!((copies().len(), project.read("note").as_str()), ("first\nsecond\n".len(), "draft\n"));
    project.git(&["checkout", "README.md"]);
    project.rondo(&["approve", "last"]).exits(1);

    let run = approve("echo mended > note; rm gone; mkdir bin; echo : > bin/new; chmod +x bin/new").exits(0).json();

    assert_eq!((project.git(&["show", "HEAD:note"]).as_str(), copies().contains("mended")), ("mended", false));
    assert_eq!(project.git(&["diff", "--name-only", "HEAD~", "HEAD"]), "bin/new\nnote\nout");
    assert!(project.git(&["ls-tree", "HEAD", "bin/new"]).starts_with("100755"));
    assert_eq!(step(&run, "gate")["output"]["decided_by"], "bob");
}

#[test]
fn an_edit_must_pass_the_check_whichever_of_a_parent_and_its_children_checks_asks_and_lands() {
    let fix = "{id: fix, agent: Fix., until: 'test ! -e BAD'}";
    let (gate, land) =
        ("{id: gate, approve: Good?}", "{id: land, target: 'activity:land', default_input: {message: Fix}}");
    let call =
        |job| format!("{{id: call_{job}, target: 'activity:invoke_and_wait', default_input: {{job_name: {job}}}}}");
    for (parent, one, isolation, two) in [
        (format!("{}, {gate}, {land}", call("one")), fix.to_owned(), "none", gate),
        (format!("{fix}, {}, {land}", call("one")), gate.to_owned(), "none", gate),
        (format!("{fix}, {}", call("one")), format!("{gate}, {land}"), "worktree", gate),
        (format!("{}, {}, {land}", call("one"), call("two")), format!("{fix}, {land}"), "worktree", gate),
    ] {
        let project = project();
        project.crew("mine", "echo fixed > fix; reply 1");
        for (name, isolation, steps) in [("job", "worktree", &*parent), ("one", isolation, &one), ("two", "none", two)]
        {
            project
                .commit(&format!(".orbit/resources/{name}.yaml"), &format!("isolation: {isolation}\nsteps: [{steps}]"));
        }
        let base = project.git(&["rev-parse", "HEAD"]);
        let top = project.rondo(&["run", "job", "--json"]).exits(3).json();
        let children = top["children"].as_array().unwrap();
        let asking = children.iter().find(|child| child["status"] == "waiting").unwrap_or(&top);
        project.script("spoil", ": > BAD");
        project.export("VISUAL", "spoil");

        project.rondo(&["approve", asking["id"].as_str().unwrap(), "--edit"]);

        let errors = || {
            [&top, asking]
                .map(|run| project.show(run["id"].as_str().unwrap()))
                .map(|run| run["error"].to_string())
                .concat()
        };
        let has_landed = || project.git(&["rev-parse", "HEAD"]) != base;
        let has_ended = || project.show(top["id"].as_str().unwrap())["finished_at"].is_string();
        rondo_testkit::wait_until("the parent has ended", has_ended);
        assert!(errors().contains("now fail that check") && !has_landed(), "{parent} / {one}: {}", errors());
    }
}

#[test]
fn an_edit_of_a_copy_is_written_whole_or_not_at_all_and_replaces_nothing_unseen() {
    let project = project();
    project.git(&["config", "filter.rot.clean", "tr a-z n-za-m"]);
    project.git(&["config", "filter.rot.smudge", "tr a-z n-za-m"]);
    project.commit(".gitattributes", "*.sec filter=rot\n*.bat text eol=crlf\n");
    project.commit("run.bat", "one\r\n");
    project.commit(".gitignore", "made\n");
    let write = "{id: write, run: 'echo draft > note; echo hello > a.sec; echo keep > made; mkdir d; : > d/f'}";
    let steps = format!("[{write}, {{id: gate, approve: Good?}}, {{id: commit, target: 'activity:git_commit'}}]");
    project.commit(".orbit/resources/job.yaml", &format!("isolation: worktree\nsteps: {steps}"));
    let run = project.rondo(&["run", "job", "--json"]).exits(3).json();
    let (server, id) = (project.serve(), run["id"].as_str().unwrap());
    let question =
        || format!("pipelines/job/runs/{id}/questions/{}", step(&project.show(id), "gate")["waiting"]["question"]);
    let copy = server.get(&format!("{}/files", question())).is(200);
    assert_eq!(copy["omitted"].as_array().unwrap().iter().filter(|path| *path == "a.sec").count(), 1);
    assert!(!copy["changed"].to_string().contains("a.sec"));
    let all = server.get(&format!("{}/files?all=true", question())).is(200);
    let batch = all["unchanged"].as_array().unwrap().iter().find(|file| file["path"] == "run.bat").unwrap();
    assert_eq!(batch["content"], json!(Bytes("one\r\n".into())));
    let written = |path: &str| json!({"path": path, "content": Bytes("mended".into())});
    let post = |files| server.post(&format!("{}/edit", question()), json!({"tree": copy["tree"], "files": files}));
    let read =
        |name| std::fs::read_to_string(std::path::Path::new(run["worktree"].as_str().unwrap()).join(name)).unwrap();

    for (path, why) in
        [("a.sec", "lacked"), ("made", "lacked"), ("d", "is a folder"), ("README.md/x", "needs a folder")]
    {
        let refusal = post(json!([written("note"), written(path)])).is(409).to_string();
        assert!(refusal.contains(&format!("`{path}`")) && refusal.contains(why), "{refusal}");
        assert_eq!(["note", "a.sec", "made"].map(read), ["draft\n", "hello\n", "keep\n"]);
        project.wait_for_status(id, "waiting");
    }
    post(json!([{"path": "d/f", "content": null}, written("d")])).is(200);

    project.wait_for_status(id, "completed");
    assert_eq!(read("d"), "mended");
}

#[test]
fn an_edit_that_fails_the_check_can_be_mended_by_another() {
    let project = project();
    project.crew("mine", "echo fixed > fix; reply 1");
    let steps = "[{id: fix, agent: Fix., until: 'test ! -e BAD'}, {id: gate, approve: Good?}, {id: land, target: 'activity:land', default_input: {message: Fix}}]";
    project.commit(".orbit/resources/job.yaml", &format!("steps: {steps}"));
    project.export("VISUAL", "edit");
    project.rondo(&["run", "job"]).exits(3);
    project.script("edit", ": > BAD");
    project.rondo(&["approve", "last", "--edit"]).exits(1).tells("now fail that check");

    project.rondo(&["resume", "last"]).exits(3).tells("The edited files fail a check");
    project.rondo(&["approve", "last"]).exits(1).tells("now fail that check");
    project.rondo(&["resume", "last"]).exits(3);
    project.script("edit", "rm BAD");
    project.rondo(&["approve", "last", "--edit"]).exits(0);

    assert_eq!(project.git(&["diff", "--name-only", "HEAD~", "HEAD"]), "fix");
}
