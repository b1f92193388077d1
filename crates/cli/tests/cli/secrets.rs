//! What children get of the environment, and what is recorded of it.

use std::fs;

use rondo_testkit::{Project, Ran, Running};

use crate::project;

const SECRET: &str = "s3cr3t\"with\\escapes";
/// The part of it that no escaping changes.
const CORE: &str = "s3cr3t";

fn run_with(project: &Project, target: &str, variables: &[(&str, &str)]) -> Ran {
    Running::start(project.command(&["run", target]).envs(variables.iter().copied())).wait()
}

#[track_caller]
fn assert_not_recorded(project: &Project, ran: &Ran) {
    assert!(!ran.to_string().contains(CORE), "{ran}");
    let entries = walkdir::WalkDir::new(project.home()).into_iter().map(Result::unwrap);
    for file in entries.filter(|entry| entry.file_type().is_file()) {
        let text = String::from_utf8_lossy(&fs::read(file.path()).unwrap()).into_owned();
        assert!(!text.contains(CORE), "{} holds the secret", file.path().display());
    }
}

#[test]
fn commands_and_agents_get_only_the_base_environment_and_what_is_declared() {
    let project = project();
    project.config("execution.env.pass = ['DECLARED']");
    project.shell("command", "env > command.env");
    project.crew("crew", "env > agent.env; reply '{}'");
    project.activity("agent", "type: agent_loop\ninstruction: Look around.");
    project.job("job", "steps: [{id: a, target: 'activity:command'}, {id: b, target: 'activity:agent'}]");
    run_with(&project, "job", &[("DECLARED", "yes"), ("LC_TIME", "C"), ("ANTHROPIC_API_KEY", "stray")]).exits(0);
    for seen in ["command.env", "agent.env"].map(|name| project.read(name)) {
        for expected in ["DECLARED=yes", "LC_TIME=C", "USER=tester", "RONDO_STEP_KEY=", "ORBIT_RUN_ID="] {
            assert!(seen.lines().any(|line| line.starts_with(expected)), "{expected} is missing from\n{seen}");
        }
        assert!(!seen.contains("stray"), "{seen}");
    }
}

#[test]
fn the_manual_lists_the_whole_base_environment() {
    let manual = include_str!("../../../../docs/security.md");
    for name in rondo_sandbox::BASE_ENVIRONMENT {
        assert!(manual.contains(&format!("`{name}`")), "{name} is not documented");
    }
}

#[test]
fn a_command_gets_a_secret_but_no_log_output_or_error_holds_it() {
    let project = project();
    project.config("execution.env.secrets = ['DATABASE_URL']");
    project.shell(
        "leak",
        r#"printf %s "$DATABASE_URL" > got
        printf %s "$DATABASE_URL" | cut -c1-3 | tr -d '\n'; sleep 0.1; printf '%s\n' "$DATABASE_URL" | cut -c4-
        seq 20000; printf 'cannot reach %s\n' "$DATABASE_URL" >&2; exit 1"#,
    );
    let ran = run_with(&project, "activity:leak", &[("DATABASE_URL", SECRET)]).exits(1).tells("cannot reach [masked:");
    assert_eq!(project.read("got"), SECRET);
    project.rondo(&["logs", "last"]).exits(0).prints("[masked]");
    assert_not_recorded(&project, &ran);
}

#[test]
fn a_passed_variable_named_like_a_key_is_masked_in_an_agents_answer() {
    let project = project();
    project.config("execution.env.pass = ['SERVICE_TOKEN']");
    project.crew("crew", r#"reply "{\"said\": \"$(printf %s "$SERVICE_TOKEN" | sed 's/["\\]/\\&/g')\"}""#);
    project.activity("agent", "type: agent_loop\ninstruction: Tell all.");
    let ran = run_with(&project, "activity:agent", &[("SERVICE_TOKEN", SECRET)]).exits(0).prints("[masked:");
    assert_not_recorded(&project, &ran);
}

/// A job whose first step prints `image: SECRET:16` and a number, and whose last writes them down after an approval.
fn relay() -> Project {
    let project = project();
    project.config("execution.env.pass = ['KEY_PREFIX', 'MAX_THINKING_TOKENS']");
    project.activity(
        "find",
        "type: deterministic\naction: local_shell\nconfig: {command: cat, args: [found], parse: json}",
    );
    project.shell("write", r#"printf '%s\n' "$INPUT_WHOLE, $INPUT_LOUD, $INPUT_NEXT" > written"#);
    project.job(
        "relay",
        "steps:
  - {id: find, target: 'activity:find'}
  - {id: ask, spec: {type: approval}}
  - id: write
    target: activity:write
    default_input:
      whole: '{{ steps.find.output.json.image }}'
      loud: '{{ steps.find.output.json.image[:3] | upper }}'
      next: '{{ steps.find.output.json.size + 1 }}'",
    );
    project.write("found", &serde_json::json!({"image": format!("{SECRET}:16"), "size": 100_000}).to_string());
    project
}

#[test]
fn a_mask_is_stored_and_never_reaches_a_command() {
    let (project, variables) = (relay(), [("KEY_PREFIX", SECRET), ("MAX_THINKING_TOKENS", "100000")]);
    run_with(&project, "relay", &variables).exits(3);
    let ran = Running::start(project.command(&["approve", "last"]).envs(variables)).wait().exits(0);
    assert_eq!(project.read("written"), format!("{SECRET}:16, S3C, 100001\n"));
    assert_not_recorded(&project, &ran);
}

#[test]
fn a_mask_whose_secret_has_changed_fails_the_step_that_reads_it() {
    let project = relay();
    run_with(&project, "relay", &[("KEY_PREFIX", SECRET)]).exits(3);
    let approve = Running::start(project.command(&["approve", "last"]).env("KEY_PREFIX", "rotated"));
    approve.wait().exits(1).tells("masked secret");
    assert!(!project.path().join("written").exists());
}

/// A project with a declared secret, and a word that only its variable's name makes one.
fn with_both_kinds() -> Project {
    let project = project();
    project.config("execution.env = {secrets = ['DEPLOY'], pass = ['POSTGRES_PASSWORD']}");
    project
}

const BOTH: [(&str, &str); 2] = [("DEPLOY", "s3cr3t-of-the-deploy"), ("POSTGRES_PASSWORD", "postgres")];

#[test]
fn a_commit_message_gets_a_guessed_secret_whole_and_a_real_one_masked() {
    let project = with_both_kinds();
    project.crew("crew", r#"echo x > a.py; reply "{\"said\": \"Use postgres with $DEPLOY\"}""#);
    project.job(
        "job",
        "isolation: worktree
steps:
- {id: a, agent: Go.}
- {id: commit, target: 'activity:git_commit', default_input: {message: '{{ steps.a.output.said }}'}}
- {id: merge, target: 'activity:git_merge'}",
    );
    run_with(&project, "job", &BOTH).exits(0);
    assert_eq!(project.git(&["log", "-1", "--format=%s"]).trim(), "Use postgres with [masked]");
}

#[test]
fn a_real_secret_that_a_template_cuts_or_changes_is_never_stored_or_shown() {
    let read = "steps.print.output.stdout";
    for (step, code, told) in [
        (format!("when: '{{{{ {read} }}}}', run: 'true'"), 1, "must be true or false"),
        (format!("when: '{{{{ {read} > 5 }}}}', run: 'true'"), 1, "compares the text"),
        (format!("default_input: {{t: '{{{{ {read}[:60] }}}}'}}, run: 'true'"), 1, "cuts or changes"),
        (format!("default_input: {{t: \"{{{{ {read} | split('-') }}}}\"}}, run: 'true'"), 1, "cuts or changes"),
        (format!("approve: '{{{{ {read}[:60] }}}} {{{{ {read} | upper }}}}'"), 3, "[MASKED:"),
        (format!("default_input: {{t: '{{{{ {read} | trim }}}}'}}, run: 'test \"${{INPUT_T#* }}\" = $DEPLOY'"), 0, ""),
    ] {
        let project = with_both_kinds();
        let print = format!("{{id: print, run: 'echo {} $DEPLOY'}}", "x".repeat(49));
        project.job("job", &format!("steps: [{print}, {{id: use, {step}}}]"));
        let ran = run_with(&project, "job", &BOTH).exits(code).tells(told);
        assert!(!ran.to_string().contains("S3CR3T"), "{ran}");
        assert_not_recorded(&project, &ran);
    }
}

#[test]
fn a_file_into_which_an_agent_copies_a_mask_is_not_committed() {
    let project = with_both_kinds();
    project.crew(
        "crew",
        r#"case $ENVELOPE in *'that stands for one'*) echo 'image: mended' > compose.yml ;;
        *) printf %s "$ENVELOPE" > compose.yml ;; esac; reply '{}'"#,
    );
    project.job(
        "job",
        "isolation: worktree
steps:
- {id: print, run: 'echo postgres:16'}
- {id: a, agent: Go., default_input: {image: '{{ steps.print.output.stdout }}'}}
- {id: commit, target: 'activity:git_commit', default_input: {message: m}}
- {id: merge, target: 'activity:git_merge'}",
    );
    run_with(&project, "job", &BOTH).exits(0);
    assert_eq!(project.read("compose.yml"), "image: mended\n");
}

#[test]
fn stdout_in_a_pipe_is_exact_but_for_real_secrets() {
    let project = with_both_kinds();
    project.shell("print", "echo image: postgres:16 $DEPLOY");
    let ran = run_with(&project, "activity:print", &BOTH).exits(0).tells("stdout holds a secret");
    assert_eq!(ran.stdout, "image: postgres:16 [masked]\n");
}

#[test]
fn text_that_only_looks_like_a_mask_is_text() {
    let project = with_both_kinds();
    let other = with_both_kinds();
    other.shell("print", "printf $DEPLOY");
    let printed = Running::start(other.command(&["run", "activity:print", "--json"]).envs(BOTH)).wait().json();
    let text = format!("[masked:3fa9c1d27b4e] {}", printed["output"]["stdout"].as_str().unwrap());
    project.job("job", r#"steps: [{id: a, default_input: {t: '{{ input.t | trim }}'}, run: 'printf %s "$INPUT_T"'}]"#);
    assert_eq!(project.rondo(&["run", "job", "--input", &format!("t={text}")]).exits(0).stdout, text);
}

#[test]
fn a_process_that_lacks_a_secret_of_the_run_changes_nothing() {
    let project = with_both_kinds();
    project.job("job", "steps: [{id: a, run: 'echo $DEPLOY > file'}, {id: ask, approve: Go?}, {id: b, run: cat file}]");
    run_with(&project, "job", &BOTH).exits(3);
    let approve = |variables: &[(&str, &str)]| {
        Running::start(project.command(&["approve", "last"]).envs(variables.iter().copied())).wait()
    };
    approve(&BOTH[1..]).exits(1).tells("was started with the secret DEPLOY,");
    assert_eq!(project.show("last")["status"], "waiting");
    assert_not_recorded(&project, &approve(&BOTH).exits(0));
}

#[test]
fn a_mask_that_an_agent_copies_from_a_checks_output_is_not_committed() {
    let project = with_both_kinds();
    project.crew(
        "crew",
        r#"case $ENVELOPE in *'that stands for one'*) echo 'image: mended' > compose.yml ;;
        *'image: [masked'*) printf %s "$ENVELOPE" > compose.yml ;; esac; reply '{}'"#,
    );
    project.job(
        "job",
        r#"isolation: worktree
steps:
- {id: a, agent: Go., until: 'test -s compose.yml || { echo "image: $POSTGRES_PASSWORD:16"; exit 1; }'}
- {id: land, target: 'activity:land', default_input: {message: m}}"#,
    );
    run_with(&project, "job", &BOTH).exits(0);
    assert_eq!(project.read("compose.yml"), "image: mended\n");
}

#[test]
fn a_guessed_secret_comes_whole_through_a_task_a_tail_and_a_jobs_output() {
    let project = with_both_kinds();
    project.job(
        "job",
        "isolation: worktree
output: '{{ steps.print.output.tail }}'
steps:
- {id: print, run: 'touch file; echo Upgrade postgres'}
- id: task
  target: activity:orbit_tool_call
  default_input: {tool_name: orbit.task.add, args: {title: '{{ steps.print.output.stdout | trim }}', description: x}}
- {id: land, target: 'activity:land', default_input: {task_id: '{{ steps.task.output.id }}'}}",
    );
    assert_eq!(run_with(&project, "job", &BOTH).exits(0).stdout, "Upgrade postgres\n");
    assert_eq!(project.git(&["log", "-1", "--format=%s"]).trim(), "Upgrade postgres [TASK-1]");
}

#[test]
fn a_file_with_a_secret_stays_held_back_after_the_secret_has_changed() {
    let project = with_both_kinds();
    project.job(
        "job",
        "isolation: worktree
steps:
- {id: a, run: 'echo $DEPLOY > file'}
- {id: ask, approve: Go?}
- {id: format, run: 'echo >> file'}
- {id: land, target: 'activity:land', default_input: {message: m}}",
    );
    run_with(&project, "job", &BOTH).exits(3);
    let rotated =
        |command| Running::start(project.command(&[command, "last"]).envs(BOTH).env("DEPLOY", "rotated")).wait();
    rotated("approve").exits(1).tells("the value of a secret is in file");

    fs::write(format!("{}/file", project.show("last")["worktree"].as_str().unwrap()), "mended").unwrap();
    rotated("resume").exits(3).tells("changed after the approval");
    rotated("approve").exits(0);
    assert_eq!(project.read("file"), "mended");
}

const LAND_WHAT_WAS_SAID: &str = "isolation: worktree
steps:
- {id: a, agent: Go.}
- {id: land, target: 'activity:land', default_input: {message: '{{ steps.a.output.said }}'}}";

#[test]
fn a_secret_from_a_copied_file_or_gits_settings_reaches_no_log_output_or_message() {
    let project = project();
    project.commit(".gitignore", ".env\n");
    project.write(".env", "API_KEY=Decoy-x7Kq2mZ1\nPOSTGRES_PASSWORD=postgres\n");
    project.config("workflow.copy = ['.env']");
    project.git(&["config", "http.extraheader", "Token: Decoy-2"]);
    let said = r#"said="$API_KEY $(git config http.extraheader) $POSTGRES_PASSWORD""#;
    project
        .crew("crew", &format!(r#". ./.env; {said}; touch made; echo "$said" >&2; reply "{{\"said\": \"$said\"}}""#));
    project.job("job", LAND_WHAT_WAS_SAID);

    project.rondo(&["run", "job"]).exits(0);

    assert_eq!(project.git(&["log", "-1", "--format=%s"]), "[masked] Token: [masked] postgres");
    let shown = format!("{} {}", project.show("last"), project.rondo(&["logs", "last", "a"]));
    assert!(shown.contains("[masked") && !shown.contains("Decoy"), "{shown}");
}

#[test]
fn a_secret_from_the_checkouts_files_comes_whole_to_commands_and_conditions_and_is_not_committed() {
    let project = project();
    project.commit(".gitignore", ".env\nlocal.json\n");
    project.write(".env", "API_KEY=Decoy-x7Kq2mZ1\n");
    project.write("local.json", "{\n  \"token\": \"Decoy-x7Kq2mZ2\",\n  \"port\": 8080\n}\n");
    project.config("workflow.copy = ['local.json']");
    project.activity("read", "type: deterministic\naction: local_shell\nconfig: {script: cat local.json, parse: json}");
    project.job(
        "job",
        r#"steps:
- {id: json, target: 'activity:read'}
- {id: print, run: cat .env}
- id: write
  when: "{{ steps.json.output.json.port == 8080 and 'Z1' in steps.print.output.stdout }}"
  default_input: {t: '{{ steps.print.output.stdout }}'}
  run: 'printf %s "$INPUT_T" > settings.txt'
- {id: commit, target: 'activity:git_commit'}"#,
    );
    project.rondo(&["run", "job"]).exits(1).tells("the value of a secret is in settings.txt").tells("API_KEY of .env");
    assert_eq!(project.read("settings.txt"), "API_KEY=Decoy-x7Kq2mZ1\n");
    assert!(!project.show("last").to_string().contains("Decoy"));
}

#[test]
fn an_ordinary_environment_file_blocks_no_commit_and_alters_no_output() {
    let project = project();
    project.commit(".gitignore", ".env\n");
    let settings = "NODE_ENV=development\nPOSTGRES_PASSWORD=password123\nCACHE_KEY=uuid-v7\nREDIS_PASSWORD=test1234\n";
    project.write(".env", settings);
    project.config("workflow.copy = ['.env']");
    project.job(
        "job",
        "isolation: worktree
steps:
- {id: a, run: cp .env .env.example}
- {id: land, target: 'activity:land', default_input: {message: Document uuid-v7}}
- {id: print, run: 'echo 8,test12345'}",
    );
    assert_eq!(project.rondo(&["run", "job"]).exits(0).stdout, "8,test12345\n");
    assert_eq!(project.read(".env.example"), settings);
    assert_eq!(project.git(&["log", "-1", "--format=%s"]), "Document uuid-v7");
}

#[test]
fn a_line_of_a_private_key_is_held_back_by_its_name_and_the_header_is_not() {
    for (line, code) in [("BEGIN", 0), ("MII", 1)] {
        let project = project();
        project.commit(".gitignore", ".env\n");
        let key = "-----BEGIN PRIVATE KEY-----\nMIIDecoyDecoyDecoyDecoy\n-----END PRIVATE KEY-----";
        project.write(".env", &format!("SIGNER=\"{key}\"\n"));
        project.config("workflow.copy = ['.env']");
        let steps =
            format!("[{{id: a, run: 'grep {line} .env | tee made'}}, {{id: b, target: 'activity:git_commit'}}]");
        project.job("job", &format!("isolation: worktree\nsteps: {steps}"));
        let shown = format!("{} {}", project.rondo(&["run", "job"]).exits(code), project.rondo(&["logs", "last", "a"]));
        assert_eq!(shown.contains("SIGNER of .env"), code == 1, "{shown}");
        assert!(!shown.contains("Decoy"), "{shown}");
    }
}

#[test]
fn a_search_for_secrets_that_fails_stops_the_step() {
    let project = project();
    project.commit(".gitignore", "local.json\n");
    // Not even root can read a link that leads to itself.
    std::os::unix::fs::symlink("local.json", project.path().join("local.json")).unwrap();
    project.config("workflow.copy = ['local.json']");
    project.job("job", "steps: [{id: a, run: touch ran}]");
    project.rondo(&["run", "job"]).exits(1).tells("cannot tell which secrets").tells("local.json");
    assert!(!project.path().join("ran").exists());
}

#[test]
fn a_secret_in_a_runs_input_or_a_task_is_masked_before_a_title_is_cut_from_it() {
    let project = with_both_kinds();
    project
        .job("job", "isolation: worktree\nsteps: [{id: a, run: echo x >> made}, {id: land, target: 'activity:land'}]");
    let title = format!("{} postgres {}", "x".repeat(80), BOTH[0].1);
    project.rondo(&["task", "add", &title]).exits(0);
    for input in [format!("prompt={title}"), "task_id=TASK-1".into()] {
        Running::start(project.command(&["run", "job", "--input", &input]).envs(BOTH)).wait().exits(0);
        let message = project.git(&["log", "-1", "--format=%B"]);
        assert!(message.contains("x postgres [masked]") && !message.contains(CORE), "{message}");
    }
}

#[test]
fn a_passed_password_is_a_real_secret_unless_it_is_a_plain_word() {
    for (password, message) in [("Xk9#mQ2vLp7w", "[masked]"), ("postgres", "postgres")] {
        let project = project();
        project.config("execution.env.pass = ['DB_PASSWORD']");
        project.crew(
            "crew",
            r#"case $ENVELOPE in *'holds the value of a secret'*) echo '[masked]' ;; *) echo "$DB_PASSWORD" ;; esac > made
            reply "{\"said\": \"$DB_PASSWORD\"}""#,
        );
        project.job("job", LAND_WHAT_WAS_SAID);
        run_with(&project, "job", &[("DB_PASSWORD", password)]).exits(0);
        assert_eq!([&project.git(&["log", "-1", "--format=%s"]), project.read("made").trim()], [message; 2]);
    }
}

#[test]
fn a_declared_secret_that_is_too_short_to_mask_refuses_the_run() {
    let project = project();
    project.job("own", "steps: [{id: a, run: touch ran, secrets: [PIN]}]");
    run_with(&project, "own", &[("PIN", "48213")]).exits(1).tells("the secret PIN has fewer than 6 characters");
    project.config("execution.env.secrets = ['PIN']");
    project.job("job", "steps: [{id: a, run: touch ran}]");
    run_with(&project, "job", &[("PIN", "48213")]).exits(1).tells("the secret PIN has fewer").tells("env.pass");
    assert_eq!(project.json(&["runs"]), serde_json::json!([]));
    run_with(&project, "job", &[("PIN", "")]).exits(0);
}
