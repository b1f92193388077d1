//! The queue, and the check before a push.

use std::fs::File;
use std::thread::{Scope, ScopedJoinHandle};

use rondo_sandbox::Stop;
use rondo_testkit::{sha256, wait_until};

use super::*;

/// Fails while a file `broken*` is there, or `caller` is without `function`.
const CHECK: &str = "! ls broken* 2>/dev/null && { test ! -e caller -o -e function || { echo no function; false; }; }";

/// A run that has committed `files`, and whose `check` notes each commit that it is run on.
fn change(repo: &TestRepo, id: &str, check: &str, files: &[&str]) -> Run {
    let mut run = Run::isolated(repo, id);
    let log = repo.beside("checked");
    run.request.workflow.check = Some(format!("S='{}'; git rev-parse HEAD >> \"$S\"; {check}", log.display()));
    for file in files {
        run.write(file, id);
    }
    run.act("git_commit", json!({"message": format!("Do {id}"), "allow_empty": true})).unwrap();
    run
}

fn checked(repo: &TestRepo) -> Vec<String> {
    fs::read_to_string(repo.beside("checked")).unwrap_or_default().lines().map(String::from).collect()
}

fn queue(repo: &TestRepo) -> PathBuf {
    repo.path().join(".git/rondo-queues").join(&sha256(b"main")[..16])
}

/// Keeps any round from beginning, until it is dropped.
fn hold_queue(repo: &TestRepo) -> File {
    fs::create_dir_all(queue(repo).join("tickets")).unwrap();
    let leader = File::create(queue(repo).join("leader")).unwrap();
    leader.lock().unwrap();
    leader
}

type Waiting<'a> = (ScopedJoinHandle<'a, Result<Value, Failure>>, Stop, PathBuf);

/// Starts `git_merge`, and waits until it is in the queue. Gives its stop and its transcript too.
fn enqueue<'a>(scope: &'a Scope<'a, '_>, repo: &TestRepo, run: &'a Run) -> Waiting<'a> {
    let bench = Bench::action("git_merge", json!({}), json!({}));
    let (stop, transcript) = (bench.stop.clone(), bench.dir.join(rondo_sandbox::logs::TRANSCRIPT));
    let ready = || {
        let tickets = fs::read_dir(queue(repo).join("tickets")).unwrap().flatten();
        tickets.filter(|ticket| ticket.path().join("change.json").exists()).count()
    };
    let before = ready();
    let thread = scope.spawn(move || run.launch(bench));
    wait_until("it is in the queue", || ready() > before || thread.is_finished());
    (thread, stop, transcript)
}

/// Has all of `runs` wait in this order, and then lets the queue go.
fn together(repo: &TestRepo, runs: &[Run]) -> Vec<Result<Value, Failure>> {
    std::thread::scope(|scope| {
        let held = hold_queue(repo);
        let waiting: Vec<_> = runs.iter().map(|run| enqueue(scope, repo, run)).collect();
        held.unlock().unwrap();
        waiting.into_iter().map(|(thread, ..)| thread.join().unwrap()).collect()
    })
}

fn files(repo: &TestRepo) -> String {
    repo.git(&["ls-tree", "--name-only", "main"]).replace('\n', " ")
}

#[test]
fn sixteen_that_wait_together_share_one_check_and_land_oldest_first() {
    let repo = TestRepo::new();
    let runs: Vec<_> = (0..16).map(|n| change(&repo, &format!("r{n}"), CHECK, &[&format!("f{n}")])).collect();

    let outputs = together(&repo, &runs);

    let (tip, tree) = (repo.git(&["rev-parse", "main"]), repo.git(&["rev-parse", "main^{tree}"]));
    assert_eq!(checked(&repo), [tip.as_str()]);
    let commits = repo.git(&["rev-list", "--reverse", "-16", "main"]);
    for ((output, run), commit) in outputs.into_iter().zip(&runs).zip(commits.lines()) {
        let output = output.unwrap();
        assert_eq!((&output["head_sha"], run.git(&["rev-parse", "HEAD"]).as_str()), (&json!(commit), commit));
        assert_eq!(output["delivered"], json!({"commit": tip, "tree": tree}));
        let command = &run.request.workflow.check;
        let evidence = json!({"command": command, "commit": tip, "tree": tree, "flaky": false, "base_was_red": null});
        assert_eq!(output["check"], evidence);
        assert_eq!(run.diff().matches("+++ ").count(), 1);
    }
}

#[test]
fn of_sixteen_only_the_one_that_breaks_the_build_goes_back_within_eight_checks() {
    for culprit in [0, 10] {
        let repo = TestRepo::new();
        let file = |n| if n == culprit { "broken".into() } else { format!("f{n}") };
        let runs: Vec<_> = (0..16).map(|n| change(&repo, &format!("r{n}"), CHECK, &[&file(n)])).collect();

        let mut outputs = together(&repo, &runs);

        assert_fails(outputs.remove(culprit), Code::Failed, "failed the check twice in a clean folder");
        assert!(outputs.iter().all(Result::is_ok) && checked(&repo).len() <= 8, "{outputs:?} {:?}", checked(&repo));
        assert_eq!(repo.git(&["rev-list", "--count", "main"]), "16");
        for commit in repo.git(&["rev-list", "--walk-reflogs", "main"]).lines().rev().skip(1) {
            assert!(checked(&repo).contains(&commit.into()) && !repo.git(&["ls-tree", commit]).contains("broken"));
        }
    }
}

#[test]
fn a_change_that_fails_only_with_another_is_told_of_that_one_and_rebased() {
    let repo = TestRepo::new();
    repo.commit("function", "x");
    let [rename, call] =
        [("rename", &[][..]), ("call", &["caller"])].map(|(id, files)| change(&repo, id, CHECK, files));
    rename.git(&["mv", "function", "renamed"]);
    rename.git(&["commit", "--quiet", "--message", "Rename it [TASK-1]"]);
    call.add_task(json!({"title": "Rename it", "description": "The old name misleads"}));
    let runs = [rename, call];

    let failure = together(&repo, &runs).remove(1).unwrap_err();

    let details = failure.stderr.unwrap();
    assert!(
        details.contains("Rename it [TASK-1]\n  The old name misleads") && details.ends_with("no function"),
        "{details}"
    );
    assert_eq!(files(&repo), "README.md renamed");
    assert_eq!(runs[1].git(&["ls-files"]), "README.md\ncaller\nrenamed");
}

#[test]
fn a_change_that_conflicts_with_one_ahead_goes_back_only_if_that_one_lands() {
    for (first, second_lands) in [(&["same"][..], false), (&["same", "broken"], true)] {
        let repo = TestRepo::new();
        let runs =
            [("a", first), ("b", &["same"]), ("c", &["other"])].map(|(id, files)| change(&repo, id, CHECK, files));
        let mut outputs = together(&repo, &runs);
        assert!(outputs.pop().unwrap().is_ok());
        if second_lands {
            assert_eq!((outputs[1].is_ok(), repo.read("same").as_str()), (true, "b"));
        } else {
            assert_fails(outputs.remove(1), Code::Conflict, "conflicts with `main` in same");
        }
    }
}

#[test]
fn a_check_that_fails_once_is_tried_again_and_reported_as_flaky() {
    let repo = TestRepo::new();
    let run = change(&repo, "r1", r#"test $(wc -l < "$S") -gt 1"#, &["a"]);
    assert_eq!(run.act("git_merge", json!({})).unwrap()["check"]["flaky"], true);
    assert_eq!((checked(&repo).len(), files(&repo).as_str()), (2, "README.md a"));
}

#[test]
fn a_red_base_is_nobodys_fault_but_that_of_the_change_which_is_to_mend_it() {
    let repo = TestRepo::new();
    let red = repo.commit("broken", "x");
    let run = change(&repo, "r1", CHECK, &["a"]);
    assert_fails(run.act("land", json!({})), Code::RedBase, "`main` already fails the check");
    assert_fails(run.act("land", json!({"mends_base": true})), Code::SentBack, "failed the check twice");
    run.add_task(json!({"title": "Mend it", "tags": ["mends-base"]}));
    assert_fails(run.act("land", json!({"task_id": "TASK-1"})), Code::SentBack, "failed the check twice");
    assert_eq!(repo.git(&["rev-parse", "main"]), red);
}

#[test]
fn a_change_that_mends_the_base_goes_first_and_the_sound_ones_follow() {
    let repo = TestRepo::new();
    repo.commit("broken", "x");
    let runs =
        [("a", &["a"][..]), ("b", &["broken2"]), ("mend", &[])].map(|(id, files)| change(&repo, id, CHECK, files));
    runs[2].git(&["rm", "--quiet", "broken"]);
    runs[2].git(&["commit", "--quiet", "--message", "Mend"]);

    let mut outputs = together(&repo, &runs);

    assert_eq!(outputs[2].as_ref().unwrap()["check"]["base_was_red"], true);
    assert_fails(outputs.remove(1), Code::Failed, "failed the check twice");
    assert_eq!(files(&repo), "README.md a");
}

#[test]
fn a_base_that_passed_before_its_database_went_down_does_not_get_a_change_blamed() {
    let repo = TestRepo::new();
    let check = r#"test ! -e "$S.down""#;
    change(&repo, "r1", check, &["a"]).act("git_merge", json!({})).unwrap();
    fs::write(repo.beside("checked.down"), "").unwrap();
    let run = change(&repo, "r2", check, &["b"]);
    assert_fails(run.act("git_merge", json!({})), Code::RedBase, "already fails the check");
    fs::remove_file(repo.beside("checked.down")).unwrap();
    run.act("git_merge", json!({})).unwrap();
}

#[test]
fn a_commit_that_a_person_makes_on_the_base_during_the_check_is_checked_with_the_change() {
    let repo = TestRepo::new();
    repo.commit("function", "x");
    let meddle = format!(r#"git -C '{}' rm -q function && git -C '{0}' commit -qm Mine"#, repo.path().display());
    let run = change(&repo, "r1", &format!(r#"[ $(wc -l < "$S") -gt 1 ] || {{ {meddle}; }}; {CHECK}"#), &["caller"]);
    assert_fails(run.act("git_merge", json!({})), Code::Failed, "failed the check twice");
    assert_eq!(files(&repo), "README.md");
}

#[test]
fn only_the_change_that_would_overwrite_a_persons_file_is_turned_away() {
    let repo = TestRepo::new();
    let runs = [("a", "a"), ("b", "README.md"), ("c", "c")].map(|(id, file)| change(&repo, id, CHECK, &[file]));
    repo.write("README.md", "mine");
    assert_fails(together(&repo, &runs).remove(1), Code::Conflict, "overwrite your uncommitted README.md");
    assert_eq!((files(&repo).as_str(), checked(&repo).len()), ("README.md a c", 1));
}

#[test]
fn changes_with_different_checks_each_pass_their_own() {
    let repo = TestRepo::new();
    let runs = [change(&repo, "a", "true", &["a"]), change(&repo, "b", "test ! -e b", &["b"])];
    assert_fails(together(&repo, &runs).remove(1), Code::Failed, "failed the check twice");
    assert_eq!(files(&repo), "README.md a");
}

#[test]
fn a_step_shows_its_place_and_one_that_is_cancelled_does_not_land_whether_or_not_it_leads() {
    let hold = r#"until [ -e "$S.go" ]; do sleep 0.02; done"#;
    for (cancelled, left) in [(0, "README.md b"), (1, "README.md a")] {
        let repo = TestRepo::new();
        let runs = ["a", "b"].map(|id| change(&repo, id, hold, &[id]));
        std::thread::scope(|scope| {
            let held = hold_queue(&repo);
            let mut waiting: Vec<_> = runs.iter().map(|run| enqueue(scope, &repo, run)).collect();
            let told = || fs::read_to_string(&waiting[1].2).unwrap_or_default();
            wait_until("it tells its place", || told().contains("number 2 of 2 in the queue for `main`"));
            held.unlock().unwrap();
            wait_until("the check runs", || !checked(&repo).is_empty());
            let (thread, stop, _) = waiting.remove(cancelled);
            stop.request();
            assert_fails(thread.join().unwrap(), Code::Cancelled, "cancelled");
            fs::write(repo.beside("checked.go"), "").unwrap();
        });
        assert_eq!(files(&repo), left);
    }
}

#[test]
fn what_a_person_edits_during_the_wait_is_neither_delivered_nor_lost() {
    for file in ["b", "broken"] {
        let repo = TestRepo::new();
        let runs = [("a", "a"), ("b", file)].map(|(id, file)| change(&repo, id, CHECK, &[file]));
        let second = std::thread::scope(|scope| {
            let held = hold_queue(&repo);
            let mut waiting: Vec<_> = runs.iter().map(|run| enqueue(scope, &repo, run)).collect();
            runs[1].write("README.md", "by hand");
            held.unlock().unwrap();
            waiting.remove(1).0.join().unwrap()
        });
        if file == "broken" {
            assert_fails(second, Code::Conflict, "was edited while its change waited");
        }
        assert_eq!(repo.read("README.md"), "# Test\n");
        assert!(runs[1].diff().contains("+by hand"));
    }
}

#[test]
fn a_step_that_died_after_its_batch_landed_finds_that_and_its_evidence() {
    let repo = TestRepo::new();
    let runs = ["a", "b"].map(|id| change(&repo, id, CHECK, &[id]));
    let offered = runs[1].git(&["rev-parse", "HEAD"]);
    let output = together(&repo, &runs).remove(1).unwrap();
    runs[1].git(&["reset", "--quiet", "--hard", &offered]);
    let later = repo.commit("b", "changed since");
    assert_eq!(runs[1].act("git_merge", json!({})).unwrap(), output);
    assert_eq!((repo.git(&["rev-parse", "main"]), checked(&repo).len()), (later, 1));
}

#[test]
fn markers_that_a_person_left_in_a_rebase_are_neither_merged_nor_pushed() {
    let repo = TestRepo::new();
    repo.add_remote();
    let run = Run::isolated(&repo, "r1");
    run.commit("a", "ours\n");
    repo.commit("a", "theirs\n");
    assert_fails(run.act("git_merge", json!({})), Code::Conflict, "conflicts with");
    let careless = "git rebase main; git add a; GIT_EDITOR=true git rebase --continue";
    std::process::Command::new("sh").args(["-c", careless]).current_dir(run.folder()).output().unwrap();
    for action in ["git_merge", "git_push"] {
        assert_fails(run.act(action, json!({})), Code::Conflict, "there are conflict markers in a;");
    }
    assert_eq!(repo.read("a"), "theirs\n");
}

#[test]
fn a_branch_is_pushed_only_once_it_has_passed_unless_the_step_says_otherwise() {
    let repo = TestRepo::new();
    let remote = repo.add_remote();
    let run = change(&repo, "r1", CHECK, &["broken"]);
    assert_fails(run.act("git_push", json!({})), Code::Failed, "failed the check twice");
    assert_fails(run.act("land", json!({"mode": "pr"})), Code::SentBack, "failed the check twice");
    assert_eq!(git(&remote, &["branch", "--list", "rondo/*"]), "");
    assert_eq!(run.act("git_push", json!({"skip_check": true})).unwrap()["check"], Value::Null);

    fs::remove_file(run.folder().join("broken")).unwrap();
    let mended = run.commit("a", "x");
    assert_eq!(run.act("git_push", json!({})).unwrap()["check"]["commit"], mended);
}

#[test]
fn land_commits_nothing_on_the_base_itself_and_nothing_when_commits_are_forbidden() {
    let repo = TestRepo::new();
    assert_fails(Run::in_checkout(&repo, "r1").act("land", json!({})), Code::InvalidInput, "works on `main` itself");
    let mut run = Run::isolated(&repo, "r2");
    run.write("a", "x");
    run.request.may_commit = false;
    let output = run.act("land", json!({})).unwrap();
    assert_eq!((&output["decision"], &output["merged"]), (&json!("skipped_commit_forbidden"), &json!(false)));
    assert_eq!(repo.git(&["rev-list", "--count", "main", "rondo/r2"]), "1");
}

#[test]
fn a_rebase_asks_its_hook_and_a_merge_tells_the_checkouts() {
    let repo = TestRepo::new();
    let run = Run::isolated(&repo, "r1");
    run.commit("a", "x");
    repo.commit("b", "x");
    repo.hook("pre-rebase", "echo not today >&2; exit 1");
    assert_fails(run.act("git_merge", json!({})), Code::Failed, "the pre-rebase hook refused");
    repo.hook("pre-rebase", "true");
    repo.hook("post-merge", "git diff --name-only ORIG_HEAD HEAD > ../merged");
    run.act("git_merge", json!({})).unwrap();
    assert_eq!(fs::read_to_string(repo.beside("merged")).unwrap(), "a\n");
}
