//! Reads the notifications of an agent that speaks the Agent Client Protocol.

use std::collections::BTreeMap;

use agent_client_protocol::v1::schema::{PromptResponse, SessionUpdate, StopReason};
use rondo_sandbox::process::LINE_LIMIT;
use serde_json::{Value, json};

use super::gemini_records::Records;
use super::{list, subject, text};
use crate::answer::FinalMessage;
use crate::report::{AgentError, Tokens, TurnReport};
use crate::transcript::Event;

/// What is known of a turn from the agent's notifications.
#[derive(Default)]
pub(super) struct Progress {
    pub report: TurnReport,
    /// Gemini CLI's own files, if that is the agent.
    pub records: Option<Records>,
    /// What it has been told in earlier turns, as loading its session replays that.
    pub replayed: String,
    /// What the agent has said since its last tool call.
    message: String,
    message_id: Value,
    thought: String,
    /// The calls that have not ended, by id.
    calls: BTreeMap<String, Call>,
    /// Results of commands that wait for Gemini CLI to write down their exit codes.
    held_results: Vec<Event>,
}

/// A call of a tool, as its updates have told it so far.
#[derive(Default)]
struct Call {
    fields: Value,
    is_announced: bool,
}

impl Progress {
    /// The progress of an agent that has not begun.
    pub fn new(records: Option<Records>) -> Self {
        Self { records, ..Self::default() }
    }

    /// Takes in one notification.
    pub fn update(&mut self, update: SessionUpdate) {
        let update = json!(update);
        let words = text(&update["content"]["text"]);
        // Loading a session replays its history.
        if self.report.session.is_none() {
            if update["sessionUpdate"] == "user_message_chunk" {
                self.replayed += words;
            }
            return;
        }
        self.release_results();
        match text(&update["sessionUpdate"]) {
            // The stream broke off, and the reply begins again.
            "agent_thought_chunk" if update["_meta"]["retry"] == true => {
                self.message.clear();
                self.report.has_uncounted_call = true;
                self.report.add(Event::Retry { reason: "the model's stream was interrupted".into() });
            }
            "agent_thought_chunk" if self.thought.len() < LINE_LIMIT => self.thought += words,
            "agent_message_chunk" => self.say(words, &update),
            "tool_call" | "tool_call_update" => self.tool(update),
            "usage_update" => {
                self.report.calls += 1;
                if update["cost"]["currency"] == "USD" {
                    self.report.session_total.cost_usd = super::dollars(&update["cost"]["amount"]);
                }
            }
            _ => {}
        }
    }

    /// Takes in a piece of a message.
    fn say(&mut self, words: &str, update: &Value) {
        if update["_meta"]["reset"] == true {
            self.message.clear();
            self.report.has_uncounted_call = true;
        }
        if !update["messageId"].is_null() && update["messageId"] != self.message_id {
            self.end_message();
            self.message_id = update["messageId"].clone();
        }
        if self.message.len() + words.len() > LINE_LIMIT {
            self.report.fail(AgentError::failed(format!("the agent's message is over {} MiB", LINE_LIMIT >> 20)));
        } else {
            self.message += words;
        }
    }

    /// Moves what the agent has thought and said into the transcript, and gives what it said.
    fn end_message(&mut self) -> String {
        let (thought, message) = (std::mem::take(&mut self.thought), std::mem::take(&mut self.message));
        self.report.add(Event::Reasoning { text: thought });
        self.report.add(Event::Message { text: message.clone() });
        message
    }

    /// Takes in the start of a tool call, or a change to it.
    fn tool(&mut self, update: Value) {
        let id = text(&update["toolCallId"]).to_owned();
        if update["sessionUpdate"] == "tool_call" {
            self.end_message();
        }
        let mut call = self.calls.remove(&id).unwrap_or_default();
        for (key, value) in update.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null()) {
            call.fields[key] = value.clone();
        }
        let (fields, status) = (&call.fields, text(&call.fields["status"]));
        // OpenCode tells of a call while its input is still arriving.
        let is_known = !matches!(status, "" | "pending") || fields["rawInput"].is_null();
        if is_known && !call.is_announced {
            call.is_announced = true;
            let (title, input) = (text(&fields["title"]), fields["rawInput"].clone());
            let (name, subject) = match (text(&fields["kind"]), subject(&input)) {
                ("" | "other", about) => (title.to_owned(), about),
                (kind, about) if about.is_empty() => (kind.to_owned(), title.to_owned()),
                (kind, about) => (kind.to_owned(), about),
            };
            self.report.add(Event::ToolCall { id: id.clone(), name, subject, input });
        }
        if matches!(status, "completed" | "failed") {
            self.result(id, fields);
        } else {
            self.calls.insert(id, call);
        }
    }

    /// Takes in the end of a tool call.
    fn result(&mut self, id: String, call: &Value) {
        let parts = list(&call["content"]).iter().filter_map(|part| part["content"]["text"].as_str());
        let exit_code = call["rawOutput"]["metadata"]["exit"].as_i64();
        let failed = call["status"] == "failed" || exit_code.is_some_and(|code| code != 0);
        self.report.open_calls.remove(&id);
        let result = Event::ToolResult { id, failed, exit_code, output: parts.collect::<Vec<_>>().join("\n") };
        if self.records.is_some() && call["kind"] == "execute" {
            return self.held_results.push(result);
        }
        self.report.add(result);
        if !failed && matches!(text(&call["kind"]), "edit" | "delete" | "move") {
            for location in list(&call["locations"]) {
                self.report.add(Event::FileEdit { path: text(&location["path"]).into() });
            }
        }
    }

    fn release_results(&mut self) {
        for mut result in std::mem::take(&mut self.held_results) {
            if let (Event::ToolResult { id, failed, exit_code, .. }, Some(records), Some(session)) =
                (&mut result, &mut self.records, &self.report.session)
            {
                *exit_code = records.exit_code(session, id);
                *failed |= exit_code.is_some();
            }
            self.report.add(result);
        }
    }

    /// Ends the turn with the response to its prompt.
    pub fn finish(&mut self, response: &PromptResponse) {
        if let Some(records) = &mut self.records {
            records.wait_for_calls(&mut self.report);
        }
        if let Some(usage) = &response.usage {
            // Agents differ on whether the input count includes cached tokens, but the total always does.
            let output = usage.output_tokens.saturating_add(usage.thought_tokens.unwrap_or(0));
            let input = usage.total_tokens.saturating_sub(output).max(usage.input_tokens);
            let tokens = Tokens { input, cached: usage.cached_read_tokens.unwrap_or(0), output };
            self.report.spent.tokens = Some(tokens.most(self.report.spent.tokens.unwrap_or_default()));
        }
        let message = self.close();
        // The records are done with: what they add from here on would be counted twice.
        let is_cut = self.records.take().is_some_and(|records| records.is_cut);
        self.report.end.get_or_insert(match response.stop_reason {
            StopReason::EndTurn if is_cut => Ok(FinalMessage::Cut(message)),
            StopReason::EndTurn => Ok(FinalMessage::Text(message)),
            other => Err(AgentError::failed(format!("the agent stopped early: {}", json!(other)))),
        });
    }

    /// Whether an agent that is to be ended has yet to record its last call. That is worth a moment while it waits for a
    /// tool, since it makes no other call meanwhile.
    pub fn has_call_to_record(&mut self) -> bool {
        let Some(records) = &mut self.records else { return false };
        self.report.is_hopeless && self.report.is_working() && records.expects_more(&mut self.report)
    }

    /// The report of an agent that has ended.
    pub fn take_report(&mut self) -> TurnReport {
        let mut report = std::mem::take(&mut self.report);
        report.has_uncounted_call |= self.records.as_ref().is_some_and(|records| records.lacks_calls(&report));
        report
    }

    /// Moves all that is held back into the transcript, and gives the agent's last message.
    pub fn close(&mut self) -> String {
        self.release_results();
        self.end_message()
    }
}
