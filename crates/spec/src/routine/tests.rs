//! Reading routines, and their slots.

use super::*;
use crate::catalog::{Layer, Origin, Source};

const JOB: &str = "{schemaVersion: 2, kind: Job, metadata: {name: nightly}, spec: {state: enabled, steps: [{id: a, spec: {type: approval, config: {}}}]}}";

fn parse(text: &str) -> (Vec<Routine>, Vec<Diagnostic>) {
    let source = Source { origin: Origin { layer: Layer::Workspace, path: "job.yaml".into() }, text: JOB.into() };
    Routine::parse(
        &SourceFile::new("routine.yaml", text.into()),
        &Catalog::load([Ok(source)], &Default::default()),
        &|_| None,
    )
}

fn routine(trigger: &str) -> Schedule {
    let (mut routines, diagnostics) =
        parse(&format!("schemaVersion: 1\nname: r\ntarget: job:nightly\ntrigger: {trigger}\n"));
    assert_eq!(diagnostics, []);
    let Trigger::Clock(schedule) = routines.remove(0).trigger else { panic!("it has no schedule") };
    *schedule
}

/// The slots that ticks fire, one tick a minute for a day.
fn fired(routine: &Schedule, from: &str) -> Vec<String> {
    let new_york = TimeZone::posix("EST5EDT,M3.2.0,M11.1.0").unwrap();
    let mut seen: Timestamp = from.parse().unwrap();
    let mut slots = Vec::new();
    for _ in 0..24 * 60 {
        let now = seen + SignedDuration::from_millis(60_007);
        if let Some(Firing::Due(slot)) = routine.slot(seen, now, &new_york) {
            slots.push(slot.to_string());
        }
        seen = now;
    }
    slots
}

#[test]
fn a_daily_routine_fires_once_on_both_days_that_the_clocks_change() {
    assert_eq!(fired(&routine("{cron: '30 2 * * *'}"), "2027-03-14T00:00:10Z"), ["2027-03-14T07:00:00Z"]);
    assert_eq!(fired(&routine("{cron: '30 1 * * *'}"), "2027-11-07T00:00:10Z"), ["2027-11-07T05:30:00Z"]);
}

#[test]
fn missed_slots_are_skipped_or_made_up_for_once() {
    let at = |text: &str| text.parse::<Timestamp>().unwrap();
    let slot = |trigger| routine(trigger).slot(at("2027-01-01T00:00Z"), at("2027-01-05T12:00Z"), &TimeZone::UTC);
    assert_eq!(slot("{cron: '0 3 * * *'}"), Some(Firing::Missed(at("2027-01-05T03:00Z"))));
    assert_eq!(slot("{cron: '0 3 * * *', missed_run: catch_up_once}"), Some(Firing::Due(at("2027-01-05T03:00Z"))));
}

#[test]
fn every_mistake_is_reported_with_its_line_and_the_routine_is_left_out() {
    let (routines, diagnostics) = parse(
        "schemaVersion: 2\nname: Nightly\ntarget: job:nighty\ntrigger:\n  cron: '0 0 30 2 *'\n  timezone: Mars/Base\npolicy: {overlp: allow}\n",
    );
    assert!(routines.is_empty());
    assert_eq!(Vec::from_iter(diagnostics.iter().map(|found| found.line)), [1, 2, 3, 5, 6, 7]);
    assert!(diagnostics[2].hint.as_ref().unwrap().contains("`nightly`"));
}

#[test]
fn a_label_stands_in_place_of_a_schedule() {
    let with = |trigger| parse(&format!("schemaVersion: 1\nname: r\ntarget: job:nightly\ntrigger: {trigger}\n"));
    assert!(matches!(&with("{issues: {label: go}}").0[0].trigger, Trigger::Label(label) if label == "go"));
    for (trigger, why) in [
        ("{issues: {label: go}, cron: '* * * * *'}", "does not go with"),
        ("{issues: {label: 'a,b'}}", "comma"),
        ("{issues: {}}", "needs `label`"),
        ("{}", "needs `cron`"),
    ] {
        let (routines, diagnostics) = with(trigger);
        assert!(routines.is_empty() && diagnostics[0].message.contains(why), "{trigger}: {diagnostics:?}");
    }
}
