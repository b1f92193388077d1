//! The network of confined commands. A proxy that the test starts stands for the user's own, and for every other host.

use std::path::Path;

use rondo_testkit::{EchoServer, Project, step, wait_until};
use serde_json::{Value, json};

use crate::attempts::write_hook;
use crate::host::Mechanism;

/// Fetches each address in the repository's files `*.urls`.
const FETCH: &str = "for url in $(cat *.urls); do curl -fsS $url || exit; done";
const APPROVE: &str = r#"reply '{"approved":true,"findings":[]}'"#;

/// A project whose base fetches from `mirror.test` in its check.
fn project(under: Mechanism) -> (Project, EchoServer) {
    let (project, outside) = (crate::project(), EchoServer::start());
    project.confine_behind(&outside);
    project.allow("curl");
    under.provide(&project);
    project.commit("base.urls", "http://mirror.test/\n");
    project.config(&format!("workflow.check = '{FETCH}'"));
    (project, outside)
}

/// The job `check`, whose one step runs `script` as a check and gives what it printed if it failed.
fn check_job(project: &Project, script: &str) {
    let spec = json!({"type": "deterministic", "action": "workflow_check", "config": {"command": script}});
    let fields = "isolation: worktree\nmax_active_runs: 2\noutput: '{{ steps.check.output }}'";
    project.job("check", &format!("{fields}\nsteps: [{{id: check, spec: {spec}}}]"));
}

/// The workspace's list, as `HOST STANDING`.
fn listed(project: &Project) -> Vec<String> {
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    project
        .json(&["allow"])
        .as_array()
        .unwrap()
        .iter()
        .map(|it| text(&it["host"]) + " " + &text(&it["standing"]))
        .collect()
}

fn audited(project: &Project, event: &str) -> Vec<Value> {
    let trail = project.json(&["audit"]);
    trail.as_array().unwrap().iter().filter(|entry| entry["event"] == event).map(|it| it["detail"].clone()).collect()
}

#[test]
fn a_check_reaches_what_is_allowed_and_its_own_server_and_nothing_else() {
    for under in Mechanism::ALL {
        let (project, outside) = project(under);
        let (service, other) = (EchoServer::start(), EchoServer::start());
        project.allow("node");
        project
            .config(&format!("execution.allow_hosts = ['*.named.test']\nexecution.allow_ports = [{}]", service.port()));
        let own = "const s = require('http').createServer((_, r) => r.end()).listen(0, '127.0.0.1', () => \
            require('http').get('http://127.0.0.1:' + s.address().port, () => process.exit(0)))";
        let attempts = [
            ("named", "curl -fsS http://a.named.test/".to_owned(), true),
            ("tunnel", "curl -fsS -p http://a.named.test/".into(), true),
            ("service", format!("curl -fsS http://localhost:{}/", service.port()), true),
            ("own server", format!("node -e \"{own}\""), true),
            ("other service", format!("curl -fsS {}", other.url()), false),
            ("other service by proxy", format!("curl -fsS --noproxy '' {}", other.url()), false),
            ("user's proxy", format!("curl -fsS -x {} http://a.named.test/past", outside.url()), false),
            ("its password", "env | grep proxy-passwor[d]".into(), false),
        ];
        let script: String =
            attempts.iter().map(|(_, it, _)| format!("{it} >/dev/null 2>&1 && echo y || echo n\n")).collect();
        check_job(&project, &format!("{script}exit 1"));

        let run = project.json(&["run", "check"]);

        let report = run["output"]["report"].as_str().unwrap();
        let results = report.rsplit("\n\n").next().unwrap().lines().map(|line| line == "y");
        let seen: Vec<_> = attempts.iter().map(|attempt| attempt.0).zip(results).collect();
        assert_eq!(seen, attempts.map(|(name, _, works)| (name, works)), "{under:?}");
        assert!(other.targets().is_empty() && outside.targets().len() == 3, "{:?}", outside.targets());
        assert!(
            run["refused_hosts"][0]["message"].as_str().unwrap().contains(&format!("allow_ports = [{}]", other.port()))
        );

        project.config("execution.network = 'open'");
        check_job(&project, &format!("curl -fsS {}", other.url()));
        assert_eq!(project.json(&["run", "check"])["output"]["passed"], true, "{under:?}");
    }
}

#[test]
fn two_checks_listen_on_one_port() {
    let (project, _outside) = project(Mechanism::Bubblewrap);
    let meeting = project.beside("meeting");
    project.allow("node");
    project.config(&format!("execution.writable = ['{}']", meeting.display()));
    let listen = format!(
        "const fs = require('fs'), at = '{}/'; require('net').createServer().listen(3000, () => {{ \
         fs.writeFileSync(at + process.env.RONDO_RUN_ID, ''); \
         setInterval(() => fs.readdirSync(at).length == 2 && process.exit(0), 20) }})",
        meeting.display()
    );
    check_job(&project, &format!("node -e \"{listen}\""));
    for running in [(); 2].map(|()| project.spawn(&["run", "check", "--json"])) {
        assert_eq!(running.wait().exits(0).json()["output"]["passed"], true);
    }
}

#[test]
fn a_ship_learns_the_bases_hosts_and_waits_for_a_new_one_without_spending_a_round() {
    let (project, outside) = project(Mechanism::Bubblewrap);
    project.config("workflow.setup = 'curl -fsS http://setup.test/'");
    let agent =
        "curl -fsS http://setup.test/agent >&2; curl -s http://agents.test/ >&2; echo http://new.test/ > new.urls";
    project.shipping_crew(agent, APPROVE);

    let ran = project.rondo(&["ship", "--new", "Fetch more"]).exits(3);

    ran.tells("rondo allow new.test").tells("the sandbox refused agents.test; `rondo allow agents.test` allows it");
    assert_eq!(listed(&project), ["mirror.test learned", "setup.test learned"]);
    assert!(outside.targets().contains(&"http://setup.test/agent".into()));
    assert!(!outside.targets().iter().any(|target| target.contains("new.test") || target.contains("agents.test")));
    let refused = |host| json!({"host": host, "port": 80, "is_local": false});
    assert_eq!(audited(&project, "host.refused"), [refused("new.test"), refused("agents.test")]);
    project.rondo(&["logs", "last", "implement"]).prints("`rondo allow agents.test`");
    wait_until("the run holds no process", || project.processes().is_empty());

    project.rondo(&["allow", "new.test"]).exits(0).prints("goes on");
    project.wait_for_status("last", "completed");
    assert_eq!(audited(&project, "agent.launched").len(), 2, "one to implement and one to review");
    assert!(project.path().join("new.urls").exists());
}

#[test]
fn after_a_refusal_the_checks_failure_goes_to_the_agent_and_nobody_is_asked_again() {
    let (project, _outside) = project(Mechanism::Landlock);
    project.crew(
        "mine",
        "case $ENVELOPE in *follow_up*403*) rm new.urls ;; *) curl -fsS http://mirror.test/ >&2 || exit; \
         echo http://new.test/ > new.urls ;; esac; reply '{}'",
    );
    project.write(".orbit/resources/fix.yaml", &format!("steps: [{{id: fix, agent: Fix it., until: '{FETCH}'}}]"));

    // The job has no preflight, and its agent needs the base's host all the same.
    project.rondo(&["run", "fix"]).exits(3).tells("rondo allow new.test").tells("go on without it");
    project.rondo(&["reject", "last"]).exits(0).tells("the sandbox refused new.test");

    assert_eq!(listed(&project), ["mirror.test learned", "new.test refused"]);
    let server = project.serve();
    let welcome = server.send("POST", "/sign-in", Some(&format!("token={}", project.token(&["--user", "ada"]))));
    let cookie = welcome.headers["set-cookie"].to_str().unwrap().split(';').next().unwrap();
    let page =
        server.with("cookie", cookie).get(&format!("/runs/{}", project.show("last")["id"].as_str().unwrap())).text;
    assert!(page.contains("refused</span> <code>new.test</code>"), "{page}");
    drop(server);
    project.rondo(&["run", "fix"]).exits(0);
}

#[test]
fn in_the_queue_a_change_that_lacks_a_host_waits_and_the_others_land() {
    let (project, _outside) = project(Mechanism::Bubblewrap);
    for name in ["mirror", "new"] {
        let write = format!("{{id: write, run: 'echo http://{name}.test/{name} > {name}.urls'}}");
        project.job(name, &format!("isolation: worktree\nsteps: [{write}, {{id: land, target: 'activity:land'}}]"));
    }

    let [waits, lands] = ["new", "mirror"].map(|job| project.spawn(&["run", job, "--json"]));

    // Nothing had run on the base, which is asked before a person is.
    lands.wait().exits(0);
    let run = waits.wait().exits(3).json();
    assert_eq!(step(&run, "land")["waiting"]["hosts"], json!(["new.test"]));
    let run = project.json(&["approve", run["id"].as_str().unwrap()]);
    assert_eq!((&step(&run, "land")["attempts"], &run["output"]["check"]["flaky"]), (&json!(1), &json!(false)));
    assert_eq!(project.git(&["ls-files", "*.urls"]), "base.urls\nmirror.urls\nnew.urls");
}

#[test]
fn a_hook_that_fails_without_a_host_waits_too() {
    let (project, _outside) = project(Mechanism::Bubblewrap);
    for (name, script) in
        [("pre-commit", "curl -s http://idle.test/; true"), ("commit-msg", "curl -fsS http://hook.test/")]
    {
        write_hook(&project.path().join(".git/hooks").join(name), script);
    }
    project.job(
        "job",
        "isolation: worktree\nsteps: [{id: write, run: 'date > file'}, {id: commit, target: 'activity:git_commit'}]",
    );
    project.rondo(&["run", "job"]).exits(3).tells("rondo allow hook.test");
    project.rondo(&["allow", "hook.test"]).exits(0);
    project.wait_for_status("last", "completed");
}

#[test]
fn a_base_that_fails_confined_says_so_and_passes_once_its_port_is_allowed() {
    let (project, _outside) = project(Mechanism::Bubblewrap);
    let database = EchoServer::start();
    project.config(&format!("workflow.check = 'curl -fsS {}'", database.url()));
    project.job("job", "isolation: worktree\nsteps: [{id: first, target: 'activity:preflight'}]");
    project.rondo(&["run", "job"]).tells("It ran confined").tells("`allow_ports`").tells("`readable`");
    project.config(&format!("execution.allow_ports = [{}]", database.port()));
    assert_eq!(project.json(&["run", "job"])["output"]["passed"], true);
}

#[test]
fn allowing_and_taking_back_hold_for_an_agent_that_is_running() {
    let (project, outside) = project(Mechanism::Bubblewrap);
    project.config("workflow.check = 'true'");
    let get = "curl -fsS http://late.test/ >&2";
    project.crew("mine", &format!("until {get}; do sleep 0.05; done; while {get}; do sleep 0.05; done; reply '{{}}'"));
    project.write(".orbit/resources/job.yaml", "steps: [{id: work, agent: Work.}]");
    let running = project.spawn(&["run", "job"]);
    wait_until("it is refused", || !audited(&project, "host.refused").is_empty());
    project.rondo(&["allow", "late.test"]).exits(0);
    wait_until("it gets through", || !outside.targets().is_empty());
    project.rondo(&["allow", "--remove", "late.test"]).exits(0);
    running.wait().exits(0);
}

#[test]
fn package_managers_and_git_go_through_the_proxy() {
    let tools = crate::installed("").join("..").canonicalize().unwrap();
    let python = tools.join("python-projects/bin");
    let programs = [
        (
            "cargo",
            Path::new(env!("CARGO")).to_owned(),
            "info x --index sparse+https://cargo.test/ --config net.retry=0",
        ),
        ("go", tools.join("go/bin/go"), "list -m -versions example.com/x"),
        ("npm", tools.join("npm"), "view x --registry https://npm.test --fetch-retries 0"),
        ("pip", python.join("pip"), "download x -i https://pip.test --retries 0 --disable-pip-version-check"),
        ("pnpm", tools.join("projects/node_modules/.bin/pnpm"), "add x --registry https://pnpm.test --fetch-retries 0"),
        ("uv", python.join("uv"), "pip install x --target t -i https://uv.test"),
    ];
    for under in Mechanism::ALL {
        let (project, _outside) = project(under);
        project.allow("node");
        project.link("python3", &python.join("python3"));
        project.link("rustc", &Path::new(env!("CARGO")).with_file_name("rustc"));
        let mut setup =
            "export GOPROXY=https://go.test UV_HTTP_RETRIES=0 npm_config_update_notifier=false\n".to_owned();
        for (name, program, arguments) in &programs {
            // What is on the machine's PATH is not installed again.
            if program.exists() {
                project.link(name, program)
            } else {
                project.allow(name)
            }
            setup += &format!("{name} {arguments} || true\n");
        }
        project.config(&format!("workflow.setup = {}", json!(setup + "git ls-remote https://git.test/x || true")));
        check_job(&project, "true");

        project.rondo(&["run", "check"]).exits(0);

        let learned = ["cargo", "git", "go", "npm", "pip", "pnpm", "uv"].map(|name| format!("{name}.test learned"));
        assert_eq!(listed(&project), learned, "{under:?}: {}", project.rondo(&["logs", "last"]).stdout);
    }
}
