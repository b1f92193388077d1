//! What waiting costs of GitHub's allowance, and what happens when that runs out.

use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use super::Hosted;

impl Hosted {
    /// Ticks as if `minutes` had passed since `start`.
    fn tick_at(&self, start: Timestamp, minutes: i64) -> rondo_testkit::Ran {
        self.rondo(&["tick", "--now", &(start + SignedDuration::from_mins(minutes)).to_string()])
    }

    /// With this hourly allowance and the default settings, and one pull request that waits for a running check.
    fn waiting(allowance: usize) -> Self {
        let hosted = Self::new();
        hosted.ship("merged");
        hosted.tell("ci", json!({}));
        hosted.tick_until_waiting(0, "the check `test`");
        hosted.config("workflow.pull_requests.poll_seconds = 30");
        hosted.github.tell("settings", json!({"allowance": allowance}));
        hosted
    }
}

/// The requests of one hour in which a hundred pull requests wait for a check, which costs the most.
fn an_hour_of_a_hundred(allowance: usize, minutes_between_ticks: usize) -> Vec<String> {
    let hosted = Hosted::waiting(allowance);
    // The other 99 are copies, at the stand-in and in the store.
    let store = rusqlite::Connection::open(hosted.home().join("store/rondo.db")).unwrap();
    for _ in 1..100 {
        let number = hosted.tell("copy", json!({})).as_i64().unwrap();
        let url = format!("http://github.localhost/acme/widgets/pull/{number}");
        let copy =
            "INSERT INTO pull_requests SELECT workspace, ?1, 1, json_set(body, '$.pull.url', ?1, '$.pull.number', ?2)
                    FROM pull_requests LIMIT 1";
        store.execute(copy, (url, number)).unwrap();
    }
    let (start, before) = (Timestamp::now(), hosted.github.requests().len());
    for minute in (1..=60).step_by(minutes_between_ticks) {
        hosted.tick_at(start, minute).exits(0);
    }
    let requests = hosted.github.requests().split_off(before);
    assert!((allowance / 10..=allowance / 5).contains(&requests.len()), "{} of {allowance}", requests.len());
    requests
}

#[test]
fn a_hundred_waiting_pull_requests_use_at_most_a_fifth_of_a_workflows_hourly_allowance() {
    an_hour_of_a_hundred(1000, 3);
}

#[test]
#[ignore = "takes a minute of processor time"]
fn a_hundred_waiting_pull_requests_are_all_seen_within_a_fifth_of_a_persons_hourly_allowance() {
    let requests = an_hour_of_a_hundred(5000, 1);
    let charged = requests.iter().filter(|request| !request.ends_with(" 304")).count();
    println!("{} requests, of which {charged} count against the allowance", requests.len());
    for number in 1..=100 {
        assert!(
            requests.iter().any(|request| request.contains(&format!("/pulls/{number} "))),
            "{number} was never seen"
        );
    }
}

#[test]
fn a_look_that_finds_no_change_is_not_charged_and_wakes_nothing() {
    let (hosted, start) = (Hosted::waiting(5000), Timestamp::now());
    hosted.tick_at(start, 1).exits(0);
    let before = hosted.github.requests().len();
    assert_eq!(hosted.tick_at(start, 2).exits(0).stdout.trim(), "");
    let requests = hosted.github.requests().split_off(before);
    assert!(requests.len() == 5 && requests.iter().all(|request| request.ends_with(" 304")), "{requests:#?}");
    hosted.tick_at(start, 2).exits(0);
    assert_eq!(hosted.github.requests().len(), before + 5);
}

#[test]
fn a_rate_limit_is_waited_out_by_the_tick_and_by_the_step() {
    let hosted = Hosted::waiting(5000);
    let (start, sent) = (Timestamp::now(), || hosted.github.requests().len());
    hosted.github.tell("fault", json!({"kind": "rate_limit", "seconds": 600}));
    hosted.tick_at(start, 1).exits(0);
    let before = sent();
    hosted.tick_at(start, 9).exits(0);
    assert_eq!(sent(), before);

    hosted.github.tell("fault", json!({"kind": "outage"}));
    hosted.tick_at(start, 12).exits(1).tells("GitHub did not answer");
    hosted.rondo(&["show", "last"]).prints("The last look at it failed");

    hosted.pass();
    hosted.github.tell("fault", json!({"on": "POST /graphql", "kind": "secondary_limit", "seconds": 600}));
    hosted.tick_at(start, 14).exits(0).prints("has changed");
    rondo_testkit::wait_until("the step waits", || {
        hosted.rondo(&["show", "last"]).stdout.contains("GitHub's rate limit")
    });
}
