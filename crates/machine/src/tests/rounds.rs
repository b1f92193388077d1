//! Loop activities.

use super::*;

const REFINE: &str = "steps: [{id: r, do: refine}]";

fn round(index: u32) -> String {
    ["plan", "apply", "review-x", "review-y"].map(|part| format!("r[{index}]/{part}")).join(" ")
}

fn last_work(run: &Run) -> &LoopWork {
    let Work::Loop(work) = &run.world.launches.last().unwrap().work else { panic!("not part of a loop") };
    work
}

#[test]
fn approval_must_be_unanimous_and_every_round_is_handed_on() {
    let run = start(REFINE).on("r[0]/review-x", [review(false)]).on("r[1]/commit", [done(json!("sha"))]).go();
    assert_eq!(run.launched(), format!("r/begin {} {} r[1]/commit", round(0), round(1)));
    let verdicts = last_work(&run).rounds.iter().flat_map(|round| &round.reviews);
    let verdicts: Vec<_> = verdicts.map(|review| run.load(Some(review))["approved"].clone()).collect();
    assert_eq!((verdicts.as_slice(), run.output()), (&[false, true, true, true].map(Value::from)[..], json!("sha")));
}

#[test]
fn running_out_of_rounds_fails_keeps_the_last_attempt_and_resumes_with_more() {
    let run = start(REFINE).on("r[0]/review-x", [review(false)]).on("r[1]/review-y", [review(false)]);
    let run = run.on("r[1]/keep", [done(json!("kept"))]).go();
    assert_eq!((run.fault(), run.output_of("r")), (at("r", Code::Exhausted), json!("kept")));
    assert_eq!(
        run.resume().launched(),
        format!("r/begin {} {} r[1]/keep {} r[2]/commit", round(0), round(1), round(2))
    );
}

#[test]
fn no_turn_starts_past_max_tokens_and_each_giving_up_keeps_the_work() {
    let run =
        start(REFINE).on("r[0]/plan", [ok().using(60, None)]).on("r[0]/review-x", [review(false).using(40, None)]);
    let run = run.on("r[1]/plan", [ok().using(100, None)]).go();
    assert_eq!((run.launched(), run.fault()), (format!("r/begin {} r[1]/keep", round(0)), at("r", Code::Exhausted)));
    let run = run.resume();
    assert!(run.launched().ends_with("r[1]/keep r[1]/plan r[1]/apply r[1]/keep"), "{}", run.launched());
    let run = run.resume();
    assert_eq!((run.result().status(), last_work(&run).tokens_left), (StepStatus::Completed, Some(100)));
}

#[test]
fn repairs_are_bounded_and_count_against_max_tokens() {
    let repair = again(Reason::Repair("no plan".into()));
    let run = start(REFINE).on("r[0]/plan", vec![repair.clone(); 3]).go();
    assert_eq!(run.fault(), at("r[0]/plan", Code::InvalidOutput));
    let run = start(REFINE).on("r[0]/plan", [repair.using(100, None)]).go();
    assert_eq!((run.launched().as_str(), run.fault()), ("r/begin r[0]/plan", at("r", Code::Exhausted)));
}

#[test]
fn a_failed_review_wastes_no_other_and_a_rejection_outlives_the_resume() {
    let run = start(REFINE).on("r[0]/review-x", [fail()]).on("r[0]/review-y", [review(false).after(5)]).go();
    assert_eq!(run.fault(), at("r[0]/review-x", Code::Failed));
    assert_eq!(run.resume().launched(), format!("r/begin {} r[0]/review-x {} r[1]/commit", round(0), round(1)));
}

#[test]
fn the_activitys_timeout_spans_its_turns() {
    let run = start(REFINE).on("r[0]/plan", [ok().after(40)]).on("r[0]/review-y", [review(true).after(40)]).go();
    assert_eq!((run.fault(), run.sim.now), (at("r[0]/review-y", Code::Timeout), 60 * SECOND));
}

#[test]
fn generators_propose_at_once_and_the_aggregator_gets_them_in_order() {
    let run = start("steps: [{id: t, do: table}]");
    let run = run.on("t[0]/propose-x", [done(json!("x")).after(5)]).on("t[0]/propose-y", [done(json!("y")).after(3)]);
    let run = run.past("t[0]/plan");
    let work = last_work(&run);
    let proposals: Value = work.rounds[0].proposals.iter().map(|proposal| run.load(Some(proposal))).collect();
    assert_eq!((&work.part, proposals, run.sim.now), (&Part::Write("z".into()), json!(["x", "y"]), 5 * SECOND));
    assert!(run.go().launched().ends_with("t[0]/plan t[0]/apply t[0]/commit"));
}
