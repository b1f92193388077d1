//! Real children, run through `sh`.

use std::sync::mpsc;

use rondo_testkit::wait_until;
use tempfile::TempDir;

use super::*;
use crate::{Environment, Supervision, logs};

/// A scratch folder in which children work and leave their logs.
struct Bench {
    environment: Environment,
    supervision: Supervision,
    folder: TempDir,
}

impl Bench {
    fn log(&self, name: &str) -> String {
        std::fs::read_to_string(self.folder.path().join(name)).unwrap_or_default()
    }
}

fn bench() -> Bench {
    let folder = TempDir::new().unwrap();
    let environment = Environment { folder: folder.path().into(), declared: Vec::new(), variables: Vec::new() };
    Bench { environment, supervision: Supervision::logging_to(folder.path()), folder }
}

fn sh(bench: &Bench, script: &str, options: Options) -> Finished {
    let mut command = bench.environment.command("sh");
    command.args(["-c", script]);
    run(&bench.supervision, command, options).unwrap()
}

fn is_alive(pid: &str) -> bool {
    let pid: i32 = pid.trim().parse().unwrap();
    table::read(TAG).iter().any(|entry| entry.pid == pid)
}

#[test]
fn a_ten_megabyte_input_arrives_intact_while_the_child_writes() {
    let bench = bench();
    let text = "0123456789é\n".repeat(800_000);
    let finished = sh(&bench, "cat", Options { stdin: Stdin::Bytes(text.clone().into()), ..Options::default() });
    assert_eq!(finished.exit_code(), Some(0));
    assert!(bench.log(logs::STDOUT) == text);
}

#[test]
fn a_child_that_ignores_its_input_still_ends() {
    let finished = sh(&bench(), "echo no", Options { stdin: Stdin::Bytes(vec![0; 1 << 20]), ..Options::default() });
    assert_eq!((finished.exit_code(), finished.stdout.text.as_str()), (Some(0), "no\n"));
}

#[test]
fn long_output_keeps_both_ends_and_says_what_was_cut() {
    let bench = bench();
    let finished = sh(&bench, "printf start-0123456789-end", Options { keep: 10, ..Options::default() });
    assert_eq!(finished.stdout, Captured { text: "start\n[… 10 bytes cut …]\n9-end".into(), cut: true, whole: None });
    assert_eq!(bench.log(logs::STDOUT), "start-0123456789-end");
}

#[test]
fn a_grandchild_that_holds_stdout_is_ended_when_the_child_exits() {
    let finished = sh(&bench(), "sleep 600 & echo $!", Options::default());
    assert_eq!(finished.exit_code(), Some(0));
    assert!(!is_alive(&finished.stdout.text));
}

#[test]
fn a_timeout_kills_a_child_that_ignores_term() {
    let timeout = Some(Duration::from_millis(300));
    let finished = sh(&bench(), "trap '' TERM; sleep 600 & echo $!; wait", Options { timeout, ..Options::default() });
    assert_eq!(finished.failure("sh").unwrap().code, Code::Timeout);
    assert!(!finished.stdout.text.lines().any(is_alive));
}

#[test]
fn the_launchs_deadline_ends_a_child_that_never_stops_writing() {
    let mut bench = bench();
    bench.supervision.deadline = Some(std::time::Instant::now() + Duration::from_millis(100));
    let options = Options { timeout: Some(Duration::from_secs(600)), aside: true, ..Options::default() };
    assert_eq!(sh(&bench, "while :; do echo y; done", options).end, End::TimedOut);
}

#[test]
fn silence_is_a_timeout_of_its_own() {
    let options = Options { idle_timeout: Some(Duration::from_millis(100)), ..Options::default() };
    assert_eq!(sh(&bench(), "sleep 600", options).failure("sh").unwrap().code, Code::IdleTimeout);
}

#[test]
fn a_stop_lets_the_child_clean_up() {
    let bench = bench();
    let finished = std::thread::scope(|scope| {
        scope.spawn(|| {
            wait_until("the child is ready", || bench.folder.path().join("ready").exists());
            bench.supervision.stop.request();
        });
        sh(&bench, "trap 'echo tidied; exit 1' TERM; : > ready; while :; do sleep 1; done", Options::default())
    });
    assert_eq!((finished.end, finished.stdout.text.as_str()), (End::Stopped, "tidied\n"));
}

#[test]
fn a_line_callback_sees_whole_lines_and_can_dismiss_the_child() {
    let mut seen = Vec::new();
    let mut on_line = |line: &str| {
        seen.push(line.to_owned());
        if line == "done" { Flow::EndAfter(Duration::ZERO) } else { Flow::Continue }
    };
    let script = r"printf o; printf 'ne\r\n\ndone\nunended'; sleep 600";
    let finished = sh(&bench(), script, Options { on_line: Some(&mut on_line), ..Options::default() });
    assert_eq!((finished.end, finished.failure("sh")), (End::Dismissed, None));
    assert_eq!(seen, ["one", "done", "unended"]);
}

#[test]
fn a_line_past_the_limit_is_skipped_and_the_next_is_seen() {
    let (mut lines, mut seen) = (output::Lines::default(), Vec::new());
    for chunk in [&vec![b'x'; LINE_LIMIT + 1][..], b"more\nnext\n"] {
        lines.push(chunk, |line| seen.push(line.to_owned()));
    }
    assert_eq!(seen, ["next"]);
}

#[test]
fn a_dialogue_goes_both_ways_and_ends_when_the_caller_hangs_up() {
    let (sender, messages) = mpsc::channel();
    sender.send(b"a\n".to_vec()).unwrap();
    let mut sender = Some(sender);
    let mut on_line = |line: &str| {
        sender.take_if(|_| line == "a!!");
        sender.iter().for_each(|sender| sender.send(format!("{line}\n").into()).unwrap());
        Flow::Continue
    };
    let options = Options { stdin: Stdin::Channel(messages), on_line: Some(&mut on_line), ..Options::default() };
    let finished = sh(&bench(), r#"while read -r line; do echo "$line!"; done; sleep 600"#, options);
    assert_eq!((finished.end, finished.stdout.text.as_str()), (End::Dismissed, "a!\na!!\n"));
}

#[test]
fn a_missing_program_is_a_setup_failure_that_names_it() {
    let bench = bench();
    let failure =
        run(&bench.supervision, bench.environment.command("no-such-program"), Options::default()).unwrap_err();
    assert_eq!(failure.code, Code::Setup);
    assert!(failure.message.contains("`no-such-program`") && failure.hint.is_some(), "{failure:?}");
}

#[test]
fn a_log_that_cannot_be_written_fails_the_launch_and_ends_the_child() {
    let bench = bench();
    std::fs::create_dir(bench.folder.path().join(logs::STDOUT)).unwrap();
    let mut command = bench.environment.command("sh");
    command.args(["-c", "echo $$ > pid; echo out; sleep 600"]);
    let failure = run(&bench.supervision, command, Options::default()).unwrap_err();
    assert!(failure.code == Code::Io && failure.message.contains("stdout.log"), "{failure:?}");
    assert!(!is_alive(&std::fs::read_to_string(bench.folder.path().join("pid")).unwrap()));
}
