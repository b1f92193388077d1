//! `local_shell` with real commands.

use super::*;
use crate::testing::Bench;

fn shell(config: Value) -> Bench {
    Bench::action("local_shell", config, json!({}))
}

#[test]
fn input_reaches_a_script_as_text_and_never_runs() {
    let hostile = "$(touch ran) `touch ran`; \"quoted\"\nsecond line";
    let script = r#"printf '%s|%s|%s' "$INPUT_PR_TITLE" "$INPUT_N" "$INPUT_LIST""#;
    let input = json!({"pr-title": hostile, "n": 3, "list": ["a"]});
    let bench = Bench::action("local_shell", json!({"script": script}), input);
    assert_eq!(bench.output()["stdout"], format!("{hostile}|3|[\"a\"]"));
    assert!(!bench.request.folder.join("ran").exists());
}

#[test]
fn values_that_a_variable_cannot_hold_are_only_in_the_file() {
    let mut input = json!({"big": "x".repeat(1 << 20), "nul": "a\0b", "small": "yes", "run_id": "mine"});
    (0..200).for_each(|n| input[format!("medium{n}")] = "y".repeat(20_000).into());
    let script = r#"echo "$INPUT_SMALL" >&2; cat "$RONDO_INPUT""#;
    let output = Bench::action("local_shell", json!({"script": script, "parse": "json"}), input.clone()).output();
    assert_eq!(output["stderr"], "yes\n");
    assert!(output["json"] == input);
}

#[test]
fn a_command_that_names_a_variable_which_cannot_be_set_does_not_start() {
    let mut input = json!({"big": "x".repeat(1 << 20), "nul": "a\0b", "a-b": 1, "a_b": 2, "last": "z".repeat(100_001)});
    (0..5).for_each(|n| input[format!("medium{n}")] = "y".repeat(100_000).into());
    for (name, why) in [("BIG", "120 KiB"), ("NUL", "NUL character"), ("A_B", "both have"), ("LAST", "512 KiB")] {
        let script = format!(r#"printf %s "${{INPUT_{name}}}" > written"#);
        for config in [json!({"script": script}), json!({"command": "sh", "args": ["./outer.sh"]})] {
            let bench = Bench::action("local_shell", config, input.clone());
            std::fs::write(bench.request.folder.join("outer.sh"), "sh write.sh # outer.sh").unwrap();
            std::fs::write(bench.request.folder.join("write.sh"), &script).unwrap();
            let (error, _) = bench.failure();
            assert!(error.message.contains(why) && !bench.request.folder.join("written").exists(), "{error}");
        }
    }
}

#[test]
fn a_command_that_was_given_a_large_value_must_read_the_file() {
    let hiding = |script: &str, has_own_input| {
        let mut bench = Bench::action("local_shell", json!({"script": "sh hid*"}), json!({"big": "x".repeat(1 << 17)}));
        std::fs::write(bench.request.folder.join("hidden"), script).unwrap();
        bench.request.launch.has_own_input = has_own_input;
        bench
    };
    let reader = hiding(r#"grep -c xxx "$RONDO_INPUT""#, true);
    assert_eq!(reader.output()["stdout"], "1\n");
    assert_eq!(hiding("echo done", false).output()["stdout"], "done\n");

    let script = reader.request.folder.join("hidden").metadata().unwrap();
    let notes_reads = script.accessed().unwrap() > script.modified().unwrap();
    if notes_reads {
        let (error, _) = hiding(r#"printf %s "$INPUT_BIG""#, true).failure();
        assert!(error.message.contains("did not get all of its input: `big` is over the limit"), "{error}");
    }
}

#[test]
fn a_command_gets_its_arguments_without_a_shell() {
    let output = shell(json!({"command": "printf", "args": ["%s,", "$HOME *", 5, true]})).output();
    assert_eq!(output["stdout"], "$HOME *,5,true,");
    assert_eq!((&output["success"], &output["exit_code"]), (&json!(true), &json!(0)));
}

#[test]
fn a_failing_command_keeps_its_output_and_the_end_of_its_stderr() {
    let (error, output) = shell(json!({"script": "echo partial; echo broken >&2; exit 3"})).failure();
    assert_eq!((error.message.as_str(), error.stderr.as_deref()), ("`script` exited with code 3", Some("broken")));
    assert_eq!((&output["stdout"], &output["exit_code"]), (&json!("partial\n"), &json!(3)));
}

#[test]
fn allow_nonzero_exit_tolerates_a_failure_and_its_own_timeout_but_not_the_steps() {
    assert_eq!(shell(json!({"command": false, "allow_nonzero_exit": true})).output()["success"], false);
    let slow = json!({"script": "sleep 600", "timeout_ms": 20, "allow_nonzero_exit": true});
    assert_eq!(shell(slow).output()["timed_out"], true);
    let mut bench = shell(json!({"script": "sleep 600", "allow_nonzero_exit": true}));
    bench.request.launch.timeout_ms = Some(20);
    assert_eq!(bench.failure().0.code, Code::Timeout);
}

#[test]
fn stdout_that_is_not_json_fails_under_parse_json() {
    let (error, output) = shell(json!({"script": "echo hello", "parse": "json"})).failure();
    assert_eq!((error.code, &output["stdout"]), (Code::InvalidOutput, &json!("hello\n")));
}

#[test]
fn cwd_and_env_apply_but_cwd_cannot_leave_the_folder() {
    let bench = shell(json!({"script": r#"echo "${PWD##*/} $PORT""#, "cwd": "sub", "env": {"PORT": 80}}));
    let sub = bench.request.folder.join("sub");
    std::fs::create_dir(&sub).unwrap();
    assert_eq!(bench.output()["stdout"], "sub 80\n");
    std::fs::remove_dir(&sub).unwrap();
    std::os::unix::fs::symlink(&bench.dir, &sub).unwrap();
    assert!(bench.failure().0.message.contains("outside the working folder"));
}

#[test]
fn each_mistake_in_a_config_is_reported_at_its_key() {
    let keys = |config| check_config(&config).iter().map(|fault| fault.key.unwrap_or("")).collect::<Vec<_>>();
    assert_eq!(keys(json!({})), [""]);
    assert_eq!(keys(json!({"command": "a", "script": "b", "timeout_ms": 0})), ["script", "timeout_ms"]);
    assert_eq!(keys(json!({"script": "a", "args": ["b"], "cwd": "../up"})), ["args", "cwd"]);
    assert_eq!(keys(json!({"command": "a", "args": "b c", "parse": "yaml"})), ["args", "parse"]);
    assert_eq!(keys(json!({"script": "docker ps --format '{{.Names}} {{ items }}'"})), [""; 0]);
}

#[test]
fn a_template_in_shell_source_is_refused_with_a_hint() {
    for config in [
        json!({"script": "echo {{ input.name }}"}),
        json!({"command": "echo", "args": ["{{steps.a.output}}"]}),
        json!({"script": "env", "env": {"FILE": "{{ item }}"}}),
    ] {
        let faults = check_config(&config);
        assert!(matches!(&faults[..], [ConfigFault { hint: Some(hint), .. }] if hint.contains("$INPUT_")), "{config}");
    }
}
