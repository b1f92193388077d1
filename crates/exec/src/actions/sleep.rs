//! `sleep`: lets time pass.

use std::time::{Duration, Instant};

use rondo_machine::{Awaited, Code, Ending, Failure, Payload};
use rondo_spec::vocabulary::ActionInfo;
use serde_json::{Value, json};

use super::{ActionDef, Place};
use crate::Context;

pub const ACTION: ActionDef = ActionDef {
    info: ActionInfo::plain("sleep"),
    place: Place::Engine { is_instant: |input| input["seconds"] == 0.0 },
    files: super::Files::Untouched,
    takes_folder_alone: false,
    run,
};

const LONGEST_SECONDS: f64 = 366.0 * 86_400.0;
/// A longer sleep is a wait, which needs no process.
const LONGEST_HELD_SECONDS: f64 = 60.0;

fn run(context: &Context, _: &Value) -> Result<Ending, Failure> {
    // Text, as `--input seconds=5` gives it, will do. A schema to type it would slow the start of every run.
    let given = &context.input["seconds"];
    let seconds = given.as_f64().or_else(|| given.as_str()?.parse().ok());
    let seconds = seconds.filter(|seconds| (0.0..=LONGEST_SECONDS).contains(seconds)).ok_or_else(|| {
        Failure::new(Code::InvalidInput, format!("`seconds` must be a number from 0 to {LONGEST_SECONDS}, not {given}"))
    })?;
    let output = json!({"slept_seconds": seconds});
    if seconds > LONGEST_HELD_SECONDS {
        let ms = (seconds * 1000.0).ceil() as u64;
        return Ok(Ending::Wait(Awaited::Time { ms, output: Payload::inline(&output) }));
    }
    if seconds > 0.0 {
        let wanted = Duration::from_secs_f64(seconds);
        let allowed = context.deadline.map_or(wanted, |deadline| deadline.saturating_duration_since(Instant::now()));
        context.stop.sleep(wanted.min(allowed))?;
        if allowed < wanted {
            return Err(Failure::new(Code::Timeout, format!("timed out during a sleep of {seconds} s")));
        }
    }
    context.done(&output)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::Bench;

    fn sleep(seconds: Value) -> Bench {
        Bench::action("sleep", json!({}), json!({"seconds": seconds}))
    }

    #[test]
    fn it_sleeps_at_least_as_long_as_asked() {
        let began = Instant::now();
        assert_eq!(sleep(json!(0.05)).output(), json!({"slept_seconds": 0.05}));
        assert!(began.elapsed() >= Duration::from_millis(50));
        assert_eq!(sleep(json!("0")).output(), json!({"slept_seconds": 0.0}));
    }

    #[test]
    fn a_timeout_or_a_stop_cuts_it_short() {
        let mut bench = sleep(json!(60));
        bench.request.launch.timeout_ms = Some(10);
        assert_eq!(bench.failure().0.code, Code::Timeout);
        bench.stop.request();
        assert_eq!(bench.failure().0.code, Code::Cancelled);
    }

    #[test]
    fn bad_seconds_are_refused_by_name() {
        for seconds in [json!(-1), json!(1e9), json!("soon"), Value::Null] {
            let (error, _) = sleep(seconds).failure();
            assert!(error.code == Code::InvalidInput && error.message.contains("`seconds`"), "{error:?}");
        }
    }
}
