//! Reads the events that Claude Code prints.

use std::collections::{HashMap, HashSet};

use rondo_machine::PauseScope;
use rondo_sandbox::process::{End, Finished};
use serde_json::Value;

use super::claude_dialogue::{EDITING_TOOLS, USAGE_REQUEST};
use super::invocation::SERVER;
use super::{content_text, dollars, list, session_id, subject, text, tokens};
use crate::answer::FinalMessage;
use crate::refusal::{Refusal, Reset};
use crate::report::{AgentError, Tally, Tokens, TurnReport};
use crate::transcript::Event;

/// What earlier events said that later ones need.
#[derive(Default)]
pub(super) struct Stream {
    /// The tokens of each call, by its message's id. Several events repeat or complete a message's usage.
    calls: HashMap<String, Tokens>,
    /// The id of the message that is being streamed, by the tool call of its subagent.
    streaming: HashMap<String, String>,
    /// The name and subject of each tool call that has not ended.
    tools: HashMap<String, (String, String)>,
    /// Those of them that it has made a task of, as it does with slow ones, without going on meanwhile.
    in_foreground: HashSet<String>,
    /// The id and the text of the agent's own last message.
    last_message: (String, String),
    /// Whether that message ended its turn.
    is_final: bool,
    /// Whether a message since its last tool call ran into the limit on output tokens. The result is only the last piece.
    is_cut: bool,
    /// A result that came while work went on in the background.
    interim: Option<FinalMessage>,
    /// Whether it has stopped at `--max-budget-usd`.
    is_out_of_budget: bool,
    /// The amount of that flag.
    cost_limit: Option<f64>,
    /// Whether a result has told of a cost that reaches it.
    has_reached_cost_limit: bool,
    /// Whether background work has ended, or was stopped, since the agent last asked the model.
    has_unheard_news: bool,
    /// Whether a subagent has spoken since the last result. Only a result tells how much it wrote.
    has_uncounted_output: bool,
    /// The kind of the API error that the last message stood for.
    api_error: String,
    /// The subscription's limit that refused a request.
    limit: Option<(Option<Reset>, PauseScope)>,
}

impl Stream {
    /// The reader for a program that was given this `--max-budget-usd`.
    pub fn with_cost_limit(cost_limit: Option<f64>) -> Self {
        Self { cost_limit, ..Self::default() }
    }

    /// Adds one event to the report.
    pub fn read(&mut self, event: &Value, report: &mut TurnReport) {
        match (text(&event["type"]), text(&event["subtype"])) {
            ("system", "init") => self.begin(event, report),
            // The first retry may be the one that renews a login.
            ("system", "api_retry")
                if event["error"] == "authentication_failed" && event["attempt"].as_u64() > Some(1) =>
            {
                report.abort(AgentError::unauthenticated("the API refused its credentials"));
            }
            ("system", "api_retry") => report.add(Event::Retry { reason: text(&event["error"]).into() }),
            ("system", "background_tasks_changed") => report.has_background_work = !list(&event["tasks"]).is_empty(),
            ("system", "status") if event["status"] == "requesting" => {
                (report.is_mid_call, self.has_unheard_news) = (true, false);
            }
            ("system", "task_started") => {
                let id = text(&event["tool_use_id"]);
                if event["task_type"] == "local_agent" {
                    report.asking_subagents.insert(id.into());
                }
                if event["is_backgrounded"] == false {
                    self.in_foreground.insert(id.into());
                }
            }
            ("system", "task_notification") => {
                self.has_unheard_news = true;
                report.asking_subagents.remove(text(&event["tool_use_id"]));
                if self.in_foreground.contains(text(&event["tool_use_id"])) {
                    // The call's own result follows.
                    return;
                }
                let (id, output) = (text(&event["tool_use_id"]).into(), text(&event["summary"]).to_owned());
                let code =
                    output.rsplit_once("exit code ").and_then(|(_, code)| code.trim_end_matches(')').parse().ok());
                let failed = event["status"] != "completed" || code.is_some_and(|code| code != 0);
                report.add(Event::ToolResult { id, failed, exit_code: code, output });
            }
            ("rate_limit_event", _) => {
                let limit = &event["rate_limit_info"];
                let reset = limit["resetsAt"].as_i64().map(|seconds| Reset::At(seconds.saturating_mul(1000)));
                // The others, such as `seven_day_opus`, are limits on one family of models.
                let is_shared = matches!(text(&limit["rateLimitType"]), "" | "five_hour" | "seven_day" | "overage");
                let scope = if is_shared { PauseScope::Account } else { PauseScope::Model };
                self.limit = if limit["status"] == "rejected" { Some((reset, scope)) } else { None };
            }
            ("stream_event", _) => self.piece(event, report),
            ("assistant", _) => self.message(event, report),
            ("user", _) => self.tool_results(event, report),
            ("result", _) => self.result(event, report),
            ("control_response", _) if event["response"]["request_id"] == USAGE_REQUEST => {
                self.usage(&event["response"]["response"]["session"], report);
            }
            _ => {}
        }
    }

    /// Takes in how the program ended.
    pub fn close(&mut self, report: &mut TurnReport, finished: &mut Finished) {
        if finished.exit_code() == Some(0) && report.end.is_none() && !report.has_background_work {
            // The background work ended, and it had nothing to add.
            report.end = self.interim.take().map(Ok);
        }
        if self.is_out_of_budget && finished.exit_code() == Some(1) {
            finished.end = End::Dismissed;
        }
        self.weigh_unfinished_work(report);
    }

    /// Corrects the report for what was under way when the program ended.
    pub fn weigh_unfinished_work(&self, report: &mut TurnReport) {
        // At its limit it stops its background work, and gives what it had said before as a success.
        let is_cost_untold = self.has_uncounted_output && matches!(report.end, Some(Ok(_)));
        let may_be_at_limit = self.has_reached_cost_limit || (self.cost_limit.is_some() && is_cost_untold);
        if may_be_at_limit && (self.has_unheard_news || report.has_background_work) {
            report.fail(AgentError::OutOfBudget);
        }
        report.has_uncounted_call |= self.has_uncounted_output || !self.streaming.is_empty();
    }

    /// Takes in the start of a turn. Another begins when background work has ended, and its result replaces the last.
    fn begin(&mut self, event: &Value, report: &mut TurnReport) {
        report.session = session_id(&event["session_id"]);
        report.end.take_if(|end| end.is_ok());
        (self.interim, report.owes_usage) = (None, false);
        let server = list(&event["mcp_servers"]).iter().find(|server| server["name"] == SERVER);
        if server.is_some_and(|server| server["status"] == "failed") {
            report.abort(AgentError::no_tools("Claude Code could not start the MCP server"));
        }
    }

    /// Takes in an event of the API's own stream.
    fn piece(&mut self, event: &Value, report: &mut TurnReport) {
        let (piece, subagent) = (&event["event"], text(&event["parent_tool_use_id"]));
        match text(&piece["type"]) {
            "message_start" => {
                let id = text(&piece["message"]["id"]);
                self.streaming.insert(subagent.into(), id.into());
                self.count(id, &piece["message"]["usage"], report);
                report.is_mid_call = true;
            }
            "message_delta" => {
                let id = self.streaming.remove(subagent).unwrap_or_default();
                self.count(&id, &piece["usage"], report);
                report.is_mid_call = !self.streaming.is_empty();
                if subagent.is_empty() {
                    let stop_reason = text(&piece["delta"]["stop_reason"]);
                    self.is_final = stop_reason == "end_turn";
                    self.is_cut = stop_reason == "max_tokens" || (self.is_cut && stop_reason != "tool_use");
                }
            }
            _ => {}
        }
    }

    /// Counts a call as far as `usage` tells of it, in case the program is ended before its result.
    fn count(&mut self, id: &str, usage: &Value, report: &mut TurnReport) {
        let inputs = ["input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens"];
        let Some(used) = tokens(usage, &inputs, "cache_read_input_tokens", "output_tokens") else { return };
        if !self.calls.contains_key(id) && used != Tokens::default() {
            // The cost in an earlier result lacks this call.
            report.session_total.cost_usd = None;
        }
        let known = self.calls.entry(id.into()).or_default();
        *known = known.most(used);
        report.calls = self.calls.len() as u64;
        report.spent.tokens = self.calls.values().copied().reduce(Tokens::plus);
    }

    /// Takes in a block of one of the model's messages.
    fn message(&mut self, event: &Value, report: &mut TurnReport) {
        let (message, id) = (&event["message"], text(&event["message"]["id"]));
        self.api_error = text(&event["error"]).into();
        if !self.api_error.is_empty() {
            // These are Claude Code's words, not the model's, and the result repeats them.
            return;
        }
        self.count(id, &message["usage"], report);
        let is_own = event["parent_tool_use_id"].is_null();
        if !is_own {
            self.has_uncounted_output = true;
            report.owes_usage = self.interim.is_some();
            report.asking_subagents.remove(text(&event["parent_tool_use_id"]));
        } else if self.streaming.is_empty() {
            // A reply that was not streamed is whole.
            report.is_mid_call = false;
        }
        if is_own && self.last_message.0 != id {
            (self.last_message, self.is_final) = ((id.into(), String::new()), false);
        }
        for block in list(&message["content"]) {
            match text(&block["type"]) {
                "text" => {
                    if is_own {
                        self.last_message.1 += text(&block["text"]);
                    }
                    report.add(Event::Message { text: text(&block["text"]).into() });
                }
                "thinking" => report.add(Event::Reasoning { text: text(&block["thinking"]).into() }),
                "tool_use" => {
                    let (id, name) = (text(&block["id"]).to_owned(), text(&block["name"]).to_owned());
                    let subject = subject(&block["input"]);
                    self.tools.insert(id.clone(), (name.clone(), subject.clone()));
                    report.add(Event::ToolCall { id, name, subject, input: block["input"].clone() });
                }
                _ => {}
            }
        }
    }

    /// Takes in what tools gave back to the model.
    fn tool_results(&mut self, event: &Value, report: &mut TurnReport) {
        for block in list(&event["message"]["content"]).iter().filter(|block| block["type"] == "tool_result") {
            let (id, failed) = (text(&block["tool_use_id"]).to_owned(), block["is_error"] == true);
            let (name, subject) = self.tools.remove(&id).unwrap_or_default();
            self.in_foreground.remove(&id);
            let mut output = content_text(&block["content"]);
            let (first, rest) = output.split_once('\n').unwrap_or((&output, ""));
            let exit_code = first.strip_prefix("Exit code ").filter(|_| failed).and_then(|code| code.parse().ok());
            if exit_code.is_some() {
                output = rest.to_owned();
            }
            if failed && exit_code.is_none() && report.is_hopeless {
                // Rondo has interrupted it, which Claude Code words as the user's refusal.
                continue;
            }
            report.asking_subagents.extend(event["parent_tool_use_id"].as_str().map(str::to_owned));
            if !report.has_background_work {
                // A subagent in the foreground ends with the result of its call.
                report.asking_subagents.remove(&id);
            }
            report.add(Event::ToolResult { id, failed, exit_code, output });
            if !failed && EDITING_TOOLS.contains(&name.as_str()) {
                report.add(Event::FileEdit { path: subject });
            }
        }
    }

    /// Takes in what Claude Code answers when it is asked what its `session` has cost.
    fn usage(&mut self, session: &Value, report: &mut TurnReport) {
        report.owes_usage = false;
        let Some(cost) = dollars(&session["total_cost_usd"]) else { return };
        count_session(&session["model_usage"], Some(cost), report);
        self.has_uncounted_output = false;
        self.has_reached_cost_limit |= self.cost_limit.is_some_and(|max| cost >= max);
    }

    /// Takes in the event that ends a turn.
    fn result(&mut self, event: &Value, report: &mut TurnReport) {
        count_session(&event["modelUsage"], dollars(&event["total_cost_usd"]), report);
        (self.has_uncounted_output, report.is_mid_call) = (false, false);
        if !report.is_hopeless {
            self.streaming.clear();
        }
        for denial in list(&event["permission_denials"]) {
            let call = format!("{} {}", text(&denial["tool_name"]), subject(&denial["tool_input"]));
            report.add(Event::Denial { reason: format!("Claude Code did not allow {}", call.trim()) });
        }
        self.is_out_of_budget = event["subtype"] == "error_max_budget_usd";
        let cost_and_limit = dollars(&event["total_cost_usd"]).zip(self.cost_limit);
        self.has_reached_cost_limit = self.is_out_of_budget || cost_and_limit.is_some_and(|(cost, max)| cost >= max);
        // `subtype` alone says `success` even after an API error.
        let answer = if event["is_error"] != true && event["subtype"] == "success" {
            text(&event["result"]).to_owned()
        } else if self.is_out_of_budget && self.is_final && !report.has_background_work {
            // The call that crossed the limit gave the answer.
            self.last_message.1.clone()
        } else if self.is_out_of_budget {
            return report.fail(AgentError::OutOfBudget);
        } else {
            return report.fail(self.error(event));
        };
        let message =
            if std::mem::take(&mut self.is_cut) { FinalMessage::Cut(answer) } else { FinalMessage::Text(answer) };
        if report.has_background_work {
            self.interim = Some(message);
        } else if !report.is_hopeless {
            report.end = Some(Ok(message));
        }
    }

    /// What a result that is an error stands for.
    fn error(&self, event: &Value) -> AgentError {
        let said = [&event["result"], &event["errors"][0], &event["subtype"]].into_iter().find_map(Value::as_str);
        let said = said.unwrap_or("no reason given");
        let status = match self.api_error.as_str() {
            "authentication_failed" => Some(401),
            "billing_error" => Some(402),
            "rate_limit" => Some(429),
            "overloaded" => Some(529),
            _ => event["api_error_status"].as_u64().and_then(|status| status.try_into().ok()),
        };
        match (Refusal::read(status, said, self.limit.and_then(|(reset, _)| reset)), self.limit) {
            (
                Some(Refusal::Pause { said, reset, scope: PauseScope::Account | PauseScope::Model }),
                Some((_, scope)),
            ) => AgentError::Refused(Refusal::Pause { said, reset, scope }),
            (Some(refusal), _) => AgentError::Refused(refusal),
            (None, _) if said.starts_with("Prompt is too long") => AgentError::too_long(said),
            (None, _) => AgentError::failed(format!("Claude Code failed: {said}")),
        }
    }
}

/// Takes in the session's cost, and its usage of each model.
pub(super) fn count_session(by_model: &Value, cost_usd: Option<f64>, report: &mut TurnReport) {
    let models = || by_model.as_object().into_iter().flat_map(|models| models.values());
    let inputs = ["inputTokens", "cacheReadInputTokens", "cacheCreationInputTokens"];
    let total = models()
        .filter_map(|model| tokens(model, &inputs, "cacheReadInputTokens", "outputTokens"))
        .reduce(Tokens::plus);
    // For a model that it does not know, Claude Code makes up a cost.
    let is_priced = models().all(|model| model["costBasis"] != "unknown");
    let tally = Tally { tokens: total, cost_usd: cost_usd.filter(|_| is_priced) };
    match total {
        Some(_) => report.session_total = tally,
        None => report.spent.cost_usd = tally.cost_usd,
    }
}
