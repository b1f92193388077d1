//! What an engine makes of an attempt's folder. The command line's tests start real step processes.

use std::fs;

use rondo_machine::{Payload, Usage};
use serde_json::json;

use super::*;
use crate::testing::{Bench, wait_for_file};

fn begun() -> (Bench, LaunchFolder) {
    let bench = Bench::action("sleep", json!({}), json!({}));
    let folder = LaunchFolder::at(&bench.dir);
    folder.write_request(&bench.request).unwrap();
    folder.mark_started().unwrap();
    (bench, folder)
}

fn revisit(dir: &Path, stop: &Stop) -> Outcome {
    run(dir, || panic!("the launch was started"), stop)
}

fn done() -> Outcome {
    Ending::Done(Payload::inline(&json!({"paid": "once"}))).into()
}

fn cut_off(conversation: Option<Payload>) -> Ending {
    Ending::Again(Continuation { reason: Reason::CutOff, conversation })
}

#[test]
fn a_live_step_process_is_asked_to_stop_and_waited_for_and_its_result_wins() {
    let (bench, folder) = begun();
    let lock = folder.lock().unwrap();
    std::thread::scope(|scope| {
        let engine = scope.spawn(|| revisit(&bench.dir, &bench.stop));
        bench.stop.request();
        wait_for_file(&bench.dir.join("stop"));
        folder.write_result(&done(), true).unwrap();
        drop(lock);
        assert_eq!(engine.join().unwrap(), done());
    });
}

#[test]
fn a_launch_that_was_cut_off_goes_on_from_its_saved_conversation() {
    let (bench, _) = begun();
    assert_eq!(revisit(&bench.dir, &bench.stop).ending, cut_off(None));
    let conversation = json!({"session": "s1"});
    bench.context().save_conversation(&conversation).unwrap();
    assert_eq!(revisit(&bench.dir, &bench.stop).ending, cut_off(Some(Payload::inline(&conversation))));
}

#[test]
fn a_result_that_a_power_cut_emptied_counts_as_cut_off() {
    let (bench, _) = begun();
    for remains in ["", "\0\0\0"] {
        fs::write(bench.dir.join("result.json"), remains).unwrap();
        assert_eq!(revisit(&bench.dir, &bench.stop).ending, cut_off(None));
    }
}

#[test]
fn a_continuation_that_was_cut_off_early_keeps_its_conversation() {
    let (mut bench, folder) = begun();
    let conversation = Some(Payload::inline(&json!("earlier")));
    bench.request.launch.continuation =
        Some(Continuation { reason: Reason::MoreContext, conversation: conversation.clone() });
    folder.write_request(&bench.request).unwrap();
    assert_eq!(revisit(&bench.dir, &bench.stop).ending, cut_off(conversation));
}

#[test]
fn a_stop_that_this_engine_did_not_ask_for_is_a_cut_off_that_keeps_its_usage() {
    let (bench, folder) = begun();
    let usage = Usage::call(10, 1, Some(0.5));
    folder.write_result(&Outcome { usage, ..Failure::cancelled().into() }, true).unwrap();
    assert_eq!(revisit(&bench.dir, &bench.stop), Outcome { usage, ..cut_off(None).into() });
}

#[test]
fn nothing_starts_once_a_stop_is_requested() {
    let bench = Bench::action("sleep", json!({}), json!({}));
    bench.stop.request();
    for dir in [bench.dir.clone(), bench.dir.join("new")] {
        assert_eq!(revisit(&dir, &bench.stop), Failure::cancelled().into());
    }
}

#[test]
fn a_damaged_or_newer_result_is_reported_and_not_run_again() {
    let (bench, _) = begun();
    for (text, expected) in [("{\"form", "cannot read"), (r#"{"format":99,"other":1}"#, "newer release")] {
        fs::write(bench.dir.join("result.json"), text).unwrap();
        let ending = revisit(&bench.dir, &bench.stop).ending;
        assert!(matches!(&ending, Ending::Failed { error, .. } if error.message.contains(expected)), "{ending:?}");
    }
}
