//! What the checks of a commit come to. No I/O.

use rondo_git::forge::{Check, CheckState};
use rondo_git::some_of;

/// What a log says when the fault was the network's or the runner's, in lower case.
const SIGNS_OF_FLAKINESS: [&str; 18] = [
    "connection reset",
    "connection refused",
    "connection timed out",
    "could not resolve host",
    "temporary failure in name resolution",
    "econnreset",
    "etimedout",
    "eai_again",
    "tls handshake timeout",
    "socket hang up",
    "502 bad gateway",
    "503 service unavailable",
    "504 gateway",
    "429 too many requests",
    "rate limit exceeded",
    "no space left on device",
    "the runner has received a shutdown signal",
    "lost communication with the server",
];

#[derive(Debug, PartialEq)]
pub enum Verdict<'a> {
    /// These have failed or were cancelled, and the forge's own CI has come to rest.
    Stopped(Vec<&'a Check>),
    /// These are under way.
    Running(Vec<&'a Check>),
    /// These need a person's leave.
    Held(Vec<&'a Check>),
    /// None is left to wait for, and these that must pass have not. Empty if that is any one.
    Lacking(Vec<String>),
    Green,
}

/// `required` are the names of the checks that must pass. Without any such list, at least one must.
pub fn of<'a>(checks: &'a [Check], required: Option<&[String]>) -> Verdict<'a> {
    let with = |states: &[CheckState]| Vec::from_iter(checks.iter().filter(|check| states.contains(&check.state)));
    let (stopped, running) = (with(&[CheckState::Failed, CheckState::Cancelled]), with(&[CheckState::Running]));
    let (held, passed) = (with(&[CheckState::Held]), with(&[CheckState::Passed]));
    // One round then deals with all failures. Another service's check may never end, and must not hold them back.
    if !stopped.is_empty() && !checks.iter().any(Check::is_bound_to_end) {
        return Verdict::Stopped(stopped);
    }
    if !running.is_empty() {
        return Verdict::Running(running);
    }
    if !held.is_empty() {
        return Verdict::Held(held);
    }
    let lacks = |name: &&String| passed.iter().all(|check| check.name != **name);
    let lacking = Vec::from_iter(required.into_iter().flatten().filter(lacks).cloned());
    if !lacking.is_empty() || (required.is_none() && passed.is_empty()) {
        return Verdict::Lacking(lacking);
    }
    Verdict::Green
}

/// Whether a check that did not pass may do so if it is only run again.
pub fn looks_flaky(check: &Check, log: Option<&str>) -> bool {
    let log = log.unwrap_or_default().to_lowercase();
    check.state == CheckState::Cancelled
        || check.job.is_some_and(|job| job.has_timed_out)
        || SIGNS_OF_FLAKINESS.iter().any(|sign| log.contains(sign))
}

/// "the check `a`", or "the checks `a`, `b`".
pub fn named<'a>(names: impl IntoIterator<Item = &'a String>) -> String {
    let mut names = Vec::from_iter(names.into_iter().map(|name| format!("`{name}`")));
    names.dedup();
    format!("the check{} {}", if names.len() == 1 { "" } else { "s" }, some_of(&names))
}

/// The same for checks.
pub fn names_of(checks: &[&Check]) -> String {
    named(checks.iter().map(|check| &check.name))
}

#[cfg(test)]
mod tests {
    use rondo_git::forge::CheckState::*;
    use rondo_git::forge::Job;

    use super::*;

    /// One whose name is `ci` is a job of the forge's own CI.
    fn check(name: &str, state: CheckState) -> Check {
        let job = (name == "ci").then_some(Job { id: Some(1), pipeline: 1, is_rerun: false, has_timed_out: false });
        Check { name: name.into(), state, url: None, job, report: None }
    }

    #[test]
    fn no_checks_and_only_skipped_ones_are_not_green() {
        assert_eq!(of(&[], None), Verdict::Lacking(vec![]));
        assert_eq!(of(&[check("a", Skipped)], None), Verdict::Lacking(vec![]));
        assert_eq!(of(&[check("a", Skipped), check("b", Passed)], None), Verdict::Green);
        assert_eq!(of(&[], Some(&[])), Verdict::Green);
    }

    #[test]
    fn a_check_that_must_pass_is_not_made_up_for_by_another() {
        let required = ["a".to_owned()];
        assert_eq!(
            of(&[check("a", Skipped), check("b", Passed)], Some(&required)),
            Verdict::Lacking(required.to_vec())
        );
        assert_eq!(of(&[check("a", Passed)], Some(&required)), Verdict::Green);
    }

    #[test]
    fn one_check_that_has_not_passed_keeps_all_from_being_green() {
        for state in [Running, Held, Cancelled, Failed] {
            for required in [None, Some(&[][..])] {
                assert_ne!(of(&[check("a", Passed), check("b", state)], required), Verdict::Green);
            }
        }
    }

    #[test]
    fn a_failure_waits_for_the_forges_own_jobs_and_for_no_other_check() {
        let checks = [check("a", Failed), check("ci", Running)];
        assert_eq!(of(&checks, None), Verdict::Running(vec![&checks[1]]));
        let checks = [check("a", Failed), check("agreement", Running)];
        assert_eq!(of(&checks, None), Verdict::Stopped(vec![&checks[0]]));
    }
}
