//! What must hold of any text as the output of an agent's program. The functions panic where it does not.

use rondo_sandbox::process::Lines;
use rondo_spec::schema::Schema;
use serde_json::{Value, from_value, json};

use super::{acp, acp_progress, claude_stream, codex, command};
use crate::answer::FinalMessage;
use crate::report::TurnReport;

/// Reads `text` as the output of each provider's program.
pub fn stream(text: &str) {
    let whole = events(text.as_bytes(), text.len().max(1));
    assert_eq!(events(text.as_bytes(), 1 + text.len() % 61), whole, "the size of the reads matters");
    // A stream that breaks off gives the events before the break, and never a part of one.
    let cut = events(&text.as_bytes()[..text.len() * (text.len() % 7) / 7], 64);
    assert!(whole.starts_with(&cut[..cut.len().saturating_sub(1)]));

    let (mut claude, mut codex) = (claude_stream::Stream::default(), codex::Stream::default());
    follow(&whole, |event| event["type"] == "result", |event, report| claude.read(event, report));
    follow(&whole, |event| event["type"] == "turn.completed", |event, report| codex.read(event, report));
    follow(&whole, |event| event["status"] == "success", command::read);

    let mut progress = acp_progress::Progress::default();
    progress.report.session = Some("s".into());
    let read = |event: &Value, report: &mut TurnReport| {
        _ = from_value(event.clone()).map(|update| progress.update(update));
        _ = from_value(event.clone()).map(|response| progress.finish(&response));
        _ = from_value(event.clone()).map(|error| progress.report.fail(acp::classify(&error)));
        (report.end, report.session_total) = (progress.report.end.clone(), progress.report.session_total);
    };
    follow(&whole, |event| event.to_string().contains("end_turn"), read);
}

/// Reads `text` as an agent's final message.
pub fn answer(text: &str) {
    for schema in [json!({"type": "object"}), json!({"properties": {"n": {"type": "integer"}}, "required": ["n"]})] {
        let schema = Schema::new(schema);
        if let Ok(Ok(answer)) = FinalMessage::Text(text.into()).into_answer(Some(&schema)) {
            assert!(answer.structured.is_some_and(|value| schema.validate(&value).is_ok()));
        }
    }
    // Without a schema, only a response envelope is data.
    if let Ok(Ok(answer)) = FinalMessage::Text(text.into()).into_answer(None) {
        assert!(answer.structured.is_none() || text.contains('{'));
    }
}

/// The JSON lines in `bytes`, when they arrive in reads of `read_size`.
fn events(bytes: &[u8], read_size: usize) -> Vec<Value> {
    let (mut lines, mut events) = (Lines::default(), Vec::new());
    for chunk in bytes.chunks(read_size).chain([b"\n".as_slice()]) {
        lines.push(chunk, |line| events.extend(serde_json::from_str::<Value>(line)));
    }
    events
}

/// Checks the report after each event, since the stream may end there.
fn follow(events: &[Value], ends_turn: fn(&Value) -> bool, mut read: impl FnMut(&Value, &mut TurnReport)) {
    let (mut report, mut has_ended) = (TurnReport::default(), false);
    for event in events {
        read(event, &mut report);
        has_ended |= ends_turn(event);
        if matches!(report.end, Some(Ok(_))) {
            assert!(has_ended && !report.is_hopeless, "an answer without a sound end of the turn: {report:?}");
        }
        assert!([report.spent, report.session_total].iter().flat_map(|it| it.cost_usd).all(|cost| cost >= 0.0));
        assert!(report.session.as_ref().is_none_or(|id| id.starts_with(|c| c != '-') && !id.contains(' ')));
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn any_answer_that_is_taken_meets_its_schema() {
        rondo_testkit::mangled_seeds("answer").iter().for_each(|text| super::answer(text));
    }
}
