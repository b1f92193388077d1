//! A value arrives whole, or the step that reads it fails and says why.

use rondo_testkit::Project;
use serde_json::json;

use crate::project;

/// A job whose step `print` runs `script`, and whose output is `template`.
fn printing(script: &str, template: &str) -> Project {
    let project = project();
    project.shell("print", script);
    project.job("job", &format!("steps: [{{id: print, target: 'activity:print'}}]\noutput: {}", json!(template)));
    project
}

#[test]
fn a_long_list_of_paths_keeps_every_line() {
    let script = format!("seq 14000 | sed 's|^|{}/|'", "folder".repeat(14));
    let project =
        printing(&script, "{{ steps.print.output.stdout | lines | map('length') | select('gt', 85) | list | length }}");
    assert_eq!(project.json(&["run", "job"])["output"], 14_000);
}

#[test]
fn stdout_that_could_not_be_kept_fails_only_the_step_that_reads_it() {
    let cases = [
        ("seq 3000000; echo end", "is over the limit of 16 MiB"),
        (r"printf 'caf\351 end'", "is not UTF-8 text at byte 3"),
    ];
    for (script, why) in cases {
        let project = printing(script, "{{ steps.print.output.stdout | default('') }}");
        project.rondo(&["run", "job"]).exits(1).tells(&format!("`steps.print.output.stdout` {why}"));
        let project = printing(script, "{{ steps.print.output.tail | trim is endingwith('end') }}");
        assert_eq!(project.json(&["run", "job"])["output"], true);
    }
}

#[test]
fn a_large_input_reaches_a_script_or_keeps_it_from_starting() {
    let project = printing(r#"printf %s "$INPUT_TEXT" > a.txt"#, "done");
    let text = "x".repeat(38_000);
    project.rondo(&["run", "job", "--input", &format!("text={text}")]).exits(0);
    assert!(project.read("a.txt") == text);

    project.write("input.json", &json!({"text": text.repeat(10)}).to_string());
    project.rondo(&["run", "job", "--input-json", "@input.json"]).exits(1).tells("$INPUT_TEXT").tells("$RONDO_INPUT");
    assert!(project.read("a.txt") == text);
}

#[test]
fn untyped_text_is_not_taken_for_a_number_or_a_flag() {
    for (template, why) in [
        ("{{ input.n > 20 }}", r#"compares the text "3" with `20`"#),
        ("{{ steps.print.output.stdout | trim > 5 }}", r#"compares the text "0" with `5`"#),
        ("{{ 'skip' if input.dry_run else 'go' }}", r#"the text "false" would count as true"#),
    ] {
        printing("echo 0", template)
            .rondo(&["run", "job", "--input", "n=3", "--input", "dry_run=false"])
            .exits(1)
            .tells(why);
    }
}

#[test]
fn a_commands_arguments_and_variables_keep_their_digits() {
    let project = project();
    let config = r#"{command: sh, args: [-c, 'echo $PY "$@"', sh, 0755, &big 123456789012345678901, *big, True], env: {PY: 3.10}}"#;
    project.activity("print", &format!("type: deterministic\naction: local_shell\nconfig: {config}"));
    project
        .rondo(&["run", "activity:print"])
        .exits(0)
        .prints("3.10 0755 123456789012345678901 123456789012345678901 True");
}

#[test]
fn an_integer_past_64_bits_is_refused_rather_than_rounded() {
    let project = project();
    project.activity(
        "print",
        "type: deterministic\naction: local_shell\nconfig: {script: echo 18446744073709551617, parse: json}",
    );
    project.rondo(&["run", "activity:print"]).exits(1).tells("does not fit in 64 bits");
    project
        .rondo(&["run", "activity:print", "--input-json", r#"{"id": 18446744073709551617}"#])
        .exits(2)
        .tells("64 bits");
}

#[test]
fn a_crews_answer_is_not_rounded() {
    for end in [" ", r"\n"] {
        let project = project();
        let response =
            format!(r#"{{"schemaVersion":1,"status":"success",{end}"result":{{"id":123456789012345678901}}}}"#);
        project.crew("mine", &format!(r"printf '{response}\n'"));
        project.job("job", "steps: [{id: ask, spec: {type: agent_loop}}]");
        project.rondo(&["run", "job"]).exits(1).tells("does not fit in 64 bits");
    }
}

#[test]
fn a_secret_in_an_answer_of_several_lines_reaches_a_later_command_whole() {
    let project = project();
    project.config("execution.env.pass = ['DB_PASSWORD']");
    project.crew("mine", r#"printf '{"schemaVersion":1,"status":"success",\n"result":{"image":"postgres:16"}}\n'"#);
    project.shell("write", r#"printf %s "$INPUT_IMAGE" > written"#);
    let write = "{id: write, target: 'activity:write', default_input: {image: '{{ steps.ask.output.image }}'}}";
    project.job("job", &format!("steps: [{{id: ask, spec: {{type: agent_loop}}}}, {write}]"));
    rondo_testkit::Running::start(project.command(&["run", "job"]).env("DB_PASSWORD", "postgres")).wait().exits(0);
    assert_eq!(project.read("written"), "postgres:16");
}

#[test]
fn stdout_that_could_not_be_kept_is_not_replaced_by_other_text_in_a_pipe() {
    let project = project();
    project.shell("print", r"printf 'caf\351'");
    assert_eq!(project.rondo(&["run", "activity:print"]).exits(1).tells("is not UTF-8 text").stdout, "");
}
