//! Single parts of a loop in a real repository. Whole runs are tested through the command line.

use std::sync::Arc;

use rondo_machine::{Ending, Payload, Reason, Round, Work};
use rondo_spec::activity::Kind;
use rondo_spec::config::{Api, ModelConfig};
use rondo_spec::frozen::{Cast, Player};
use rondo_spec::loops::{Harness, LoopActivity, Member, OutputContract, Roles, Shape};
use rondo_spec::schema::Schema;
use rondo_spec::withheld::Strength;
use rondo_testkit::{ModelServer, Reply, TestRepo};
use serde_json::{Value, json};

use super::*;
use crate::execute;
use crate::testing::Bench;

/// Launches parts by hand, as the machine would.
struct Stage {
    repo: TestRepo,
    server: ModelServer,
    bench: Bench,
    work: LoopWork,
}

impl Stage {
    fn new(shape: Shape, replies: impl IntoIterator<Item = Value>) -> Self {
        let (repo, server) = (TestRepo::new(), ModelServer::replying(replies.into_iter().map(Reply::json)));
        let base_url = Some(server.url().to_owned());
        let generator = Player {
            id: "writer".into(),
            persona: "p".into(),
            instructions: "Write well.".into(),
            requested_model: "m".into(),
            endpoint: Some(ModelConfig {
                api: Api::Openai,
                base_url,
                name: "m".into(),
                api_key_env: None,
                price: None,
                context_tokens: None,
            }),
        };
        let reviewers = vec![Player { id: "critic".into(), ..generator.clone() }];
        let activity = LoopActivity {
            check: false,
            roles: Roles::Direct { generator: Member { id: "writer".into(), persona_id: "p".into(), model_id: None } },
            stop: Default::default(),
            contract: OutputContract { description: "A change.".into(), shape },
            scope: Default::default(),
        };
        let mut bench = Bench::activity(Kind::Loop(activity), json!({"prompt": "Add a file\nwith care"}));
        bench.request.folder = repo.path().to_owned();
        bench.request.workspace = repo.path().to_owned();
        let Work::Activity(activity) = bench.request.launch.work.clone() else { unreachable!() };
        let cast = Arc::new(Cast { harness: Harness::Louie, roles: Roles::Refinement { generator, reviewers } });
        let (step, part) = ("step".into(), Part::Begin);
        let work = LoopWork { step, activity, cast, part, begun: None, rounds: Vec::new(), tokens_left: None };
        Self { repo, server, bench, work }
    }

    fn launch(&mut self, part: Part) -> Ending {
        self.bench.request.launch.work = Work::Loop(LoopWork { part, ..self.work.clone() });
        let ending = execute(&self.bench.context()).ending;
        self.bench.request.launch.continuation =
            if let Ending::Again(next) = &ending { Some(next.clone()) } else { None };
        ending
    }

    fn done(&mut self, part: Part) -> Payload {
        match self.launch(part) {
            Ending::Done(output) => output,
            other => panic!("expected an output, got {other:?}"),
        }
    }

    fn json(&self, payload: &Payload) -> Value {
        payload.load(&*self.bench.host).unwrap()
    }

    fn begin(&mut self) {
        self.work.begun = Some(self.done(Part::Begin));
        self.work.rounds = vec![Round::default()];
    }

    /// Writes and applies, and gives what was applied.
    fn change(&mut self) -> Value {
        self.work.rounds.last_mut().unwrap().plan = Some(self.done(write()));
        let applied = self.done(Part::Apply);
        self.work.rounds.last_mut().unwrap().applied = Some(applied.clone());
        self.json(&applied)
    }

    fn finish(&mut self, approved: bool) -> Value {
        let output = self.done(Part::Finish { approved });
        self.json(&output)
    }

    fn repair(&mut self, part: Part) -> String {
        match self.launch(part) {
            Ending::Again(rondo_machine::Continuation { reason: Reason::Repair(why), .. }) => why,
            other => panic!("expected a repair, got {other:?}"),
        }
    }

    fn failure(&mut self, part: Part) -> Failure {
        match self.launch(part) {
            Ending::Failed { error, .. } => error,
            other => panic!("expected a failure, got {other:?}"),
        }
    }
}

fn write() -> Part {
    Part::Write("writer".into())
}

fn creates(path: &str) -> Value {
    json!({"operations": [{"operation": "create", "path": path, "content": "new\n"}]})
}

#[test]
fn a_commit_holds_only_the_activitys_files_and_is_made_once() {
    let mut stage = Stage::new(Shape::Text, [creates("a[1].txt")]);
    stage.begin();
    stage.repo.write("a1.txt", "the user's own\n");
    let applied = stage.change();
    assert!(!applied["diff"].as_str().unwrap().contains("a1.txt"), "{applied}");

    let output = stage.finish(true);
    assert_eq!(stage.finish(true), output);
    assert_eq!(output["commit_sha"], stage.repo.git(&["rev-parse", "HEAD"]));
    assert_eq!(stage.repo.git(&["show", "--name-only", "--format=%s"]), "Add a file\n\na[1].txt");
    assert_eq!(stage.repo.git(&["rev-list", "--count", "HEAD"]), "2");
}

#[test]
fn a_dirty_checkout_is_refused_unless_this_run_left_it_so() {
    let mut stage = Stage::new(Shape::Text, [creates("a.txt")]);
    stage.bench.request.may_commit = false;
    stage.begin();
    stage.change();
    assert_eq!(stage.finish(true)["commit_sha"], Value::Null);
    stage.begin();

    stage.repo.write("mine.txt", "unsaved\n");
    stage.bench.request.dirty_at_start = vec!["mine.txt".into()];
    assert!(stage.failure(Part::Begin).message.ends_with("uncommitted work: mine.txt"));
}

#[test]
fn unapproved_work_is_never_committed_in_the_users_checkout() {
    let mut stage = Stage::new(Shape::Text, [creates("a.txt")]);
    stage.begin();
    stage.change();
    assert_eq!(stage.finish(false)["commit_sha"], Value::Null);
    assert_eq!(stage.repo.git(&["status", "--porcelain"]), "?? a.txt");
}

#[test]
fn the_kept_attempt_gives_way_to_the_approved_commit() {
    let mut stage = Stage::new(Shape::Text, [creates("first.txt"), creates("second.txt")]);
    let folder = stage.bench.request.worktrees_root.join("run");
    stage.repo.git(&["worktree", "add", "--quiet", folder.to_str().unwrap()]);
    stage.bench.request.folder = folder.clone();
    stage.begin();
    stage.change();
    stage.finish(false);
    assert_eq!(rondo_testkit::git(&folder, &["log", "-1", "--format=%s"]), "NOT APPROVED: Add a file");

    stage.work.rounds.push(Round::default());
    stage.change();
    stage.finish(true);
    assert_eq!(rondo_testkit::git(&folder, &["log", "--format=%s"]), "Add a file\nWrite README.md");
    assert_eq!(rondo_testkit::git(&folder, &["show", "--name-only", "--format="]), "first.txt\nsecond.txt");
    assert_eq!(rondo_testkit::git(&folder, &["status", "--porcelain"]), "");
}

#[test]
fn a_round_that_undoes_the_whole_change_goes_back() {
    let undo = json!({"operations": [{"operation": "delete", "path": "a.txt"}]});
    let mut stage = Stage::new(Shape::Text, [creates("a.txt"), undo]);
    stage.begin();
    stage.change();
    stage.work.rounds.push(Round::default());
    assert!(stage.repair(write()).contains("nothing would change"));
}

#[test]
fn paths_count_from_a_subfolder_that_the_step_works_in() {
    let mut stage = Stage::new(Shape::Files(vec!["a.txt".into()]), [creates("a.txt")]);
    stage.repo.commit("inner/keep", "x");
    stage.bench.request.folder.push("inner");
    stage.begin();
    stage.change();
    assert_eq!(stage.finish(true)["changed_files"], json!(["inner/a.txt"]));
    assert!(!stage.server.requests()[0].text().contains("README"));
}

#[test]
fn a_plan_that_breaks_the_contract_goes_back_with_the_reason() {
    let decision = || Shape::Json(Schema::new(json!({"type": "object", "required": ["decision"]})));
    let files = |name: &str| Shape::Files(vec![name.into()]);
    let same = json!({"operations": [{"operation": "replace", "path": "README.md", "content": "# Test\n"}]});
    for (shape, reply, fault) in [
        (Shape::Text, json!({"operations": []}), "nothing would change"),
        (Shape::Text, same.clone(), "nothing would change"),
        (Shape::Text, json!({"result": " "}), "nothing would change"),
        (Shape::Text, json!({"result": 4}), "must be a string"),
        (Shape::Text, creates("out/a"), "git ignores out/a"),
        (decision(), json!({"result": {}}), "decision"),
        (decision(), creates("a"), "`result` is missing"),
        (files("b"), creates("a"), "requires the file b"),
        (files("README.md"), json!({"operations": [{"operation": "delete", "path": "README.md"}]}), "README.md"),
        (files("README.md"), same, "requires a change"),
    ] {
        let mut stage = Stage::new(shape, [reply.clone(), reply]);
        stage.repo.write(".git/info/exclude", "/out\n");
        stage.begin();
        let why = stage.repair(write());
        assert!(why.contains(fault), "{why} should say {fault}");
        stage.repair(write());
        assert!(stage.server.requests()[1].text().contains(&why));
        assert_eq!(stage.repo.git(&["status", "--porcelain"]), "");
    }
}

#[test]
fn a_review_that_is_not_a_clear_verdict_never_approves() {
    let replies = [json!({"approved": "yes"}), json!({"approved": false}), json!({"approved": true, "feedback": [1]})];
    let mut stage = Stage::new(Shape::Text, replies);
    stage.begin();
    for fault in ["true or false", "needs `feedback`", "must be a string"] {
        assert!(stage.repair(Part::Review("critic".into())).contains(fault));
    }
}

#[test]
fn asking_for_more_files_is_bounded() {
    let mut stage = Stage::new(Shape::Text, vec![json!({"operations": [], "search": ["Test"]}); 6]);
    stage.begin();
    for _ in 0..5 {
        assert!(matches!(stage.launch(write()), Ending::Again(next) if next.reason == Reason::MoreContext));
    }
    assert!(stage.repair(write()).contains("5 times at most"));
    assert_eq!(stage.server.requests()[5].text().matches("README.md:1: # Test").count(), 5);
}

#[test]
fn a_plan_is_stored_masked_and_written_whole() {
    let (name, content) = ("postgres.json", r#"{"image":   "postgres:16"}"#);
    let plan = json!({"operations": [{"operation": "create", "path": name, "content": content}]});
    let mut stage = Stage::new(Shape::Text, [plan]);
    stage.bench.request.crew_secrets = vec![("postgres".into(), Strength::Guessed)];
    stage.begin();
    assert!(!stage.change().to_string().contains("postgres"));
    stage.finish(true);
    assert_eq!(stage.repo.git(&["show", "HEAD:postgres.json"]), content);
}

#[test]
fn a_plans_commit_message_keeps_a_real_secret_masked() {
    let create = json!({"operation": "create", "path": "a.txt", "content": "a"});
    let plan = json!({"operations": [create], "commit_message": "Use postgres with hunter22"});
    let mut stage = Stage::new(Shape::Text, [plan]);
    stage.bench.request.crew_secrets =
        vec![("postgres".into(), Strength::Guessed), ("hunter22".into(), Strength::Real)];
    stage.begin();
    stage.change();
    stage.finish(true);
    assert_eq!(stage.repo.git(&["log", "-1", "--format=%s"]).trim(), "Use postgres with [masked]");
}
