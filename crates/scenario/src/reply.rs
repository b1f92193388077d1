//! A test's `replies`: what each step answers, checked against what that step could answer.

use std::collections::HashMap;

use rondo_machine::{Code, Ending, Failure, Part, Payload, StepPath, Usage};
use rondo_runtime::runs::{Asked, Decision, Verdict};
use rondo_spec::activity::Kind;
use rondo_spec::frozen::FrozenJob;
use rondo_spec::keys::Key;
use rondo_spec::quiz::Quiz;
use rondo_spec::yaml::{Field, Fields};
use serde_json::{Value, json};

use crate::fields::{entries, line_of};
use crate::keys::{DECISIONS, FAILURE, OF_ACTIONS, OF_AGENTS, OF_MODELS, OF_PEOPLE, REFUSAL, USAGE, YEAR_SECONDS};
use crate::loop_parts;
use crate::pattern::{Pattern, Target};
use crate::values::overlaid;

/// What every approval in a test is asked about.
pub(crate) const TREE: &str = "test-tree";

/// All the replies of one test.
pub(crate) struct Script {
    pub steps: Vec<StepReplies>,
    /// Positions in `steps`, by pattern in full.
    by_name: HashMap<String, usize>,
}

/// The replies under one name.
pub(crate) struct StepReplies {
    pub pattern: Pattern,
    pub line: usize,
    pub replies: Vec<ScriptedReply>,
    /// A list has one reply for each call. A lone reply serves every call.
    pub is_list: bool,
}

/// How one launch or question is answered.
#[derive(Debug, Default)]
pub(crate) struct ScriptedReply {
    pub line: usize,
    pub output: Option<Value>,
    pub end: End,
    pub after_ms: u64,
    pub usage: Usage,
    /// What a person tells the agent during the call.
    pub messages: Vec<String>,
}

/// How a reply ends its attempt.
#[derive(Debug, Default)]
pub(crate) enum End {
    #[default]
    Success,
    Failure(Failure),
    /// The model is asked to repair its reply, for this reason.
    Unusable(String),
    /// The agent asks a person this. `answer` is how they end the question, if they do.
    Question {
        question: String,
        answer: Option<Ending>,
    },
    /// Nobody decides.
    Silence,
}

impl Script {
    pub fn read(map: Option<Field<'_>>, job: &FrozenJob) -> Option<Self> {
        let mut by_name = HashMap::new();
        let steps = entries(map, |field| {
            let pattern = Pattern::read(field.key(), field, job)?;
            let position = by_name.len();
            if by_name.insert(pattern.in_full(), position).is_some() {
                field.refuse(format!("`{}` already has replies under another name", pattern.text));
            }
            let keys = keys_for(&pattern, field)?;
            let read = |field: Field<'_>| ScriptedReply::read(&field.keyed(keys)?, &pattern, job);
            let replies = if field.is_list() { field.each(read)? } else { vec![read(field)?] };
            if !field.is_list() && matches!(replies[0].end, End::Question { answer: Some(Ending::Done(_)), .. }) {
                let hint = "make it a list, with the reply that follows the answer";
                field.refuse("a lone reply serves every call, so the agent would ask for ever").hint(hint);
            }
            Some(StepReplies { line: line_of(field), is_list: field.is_list(), replies, pattern })
        })?;
        Some(Self { steps, by_name })
    }

    /// The position of the entry that is most exactly about `path`.
    pub fn find(&self, path: &StepPath) -> Option<usize> {
        self.by_name.get(path.as_str()).copied().or_else(|| {
            let matching = self.steps.iter().enumerate().rev().filter(|(_, entry)| entry.pattern.matches(path));
            matching.max_by_key(|(_, entry)| entry.pattern.indexes()).map(|(at, _)| at)
        })
    }
}

/// The keys that a reply to this step may have. Reports a step that takes no reply.
fn keys_for(pattern: &Pattern, field: Field<'_>) -> Option<&'static [Key]> {
    let name = &pattern.text;
    let hint = match &pattern.target {
        Target::Part(part) if part.agent().is_some() => return Some(OF_MODELS),
        Target::Part(_) | Target::Worktree | Target::Change | Target::Merge => return Some(OF_ACTIONS),
        Target::Activity(activity) => match activity.kind {
            Kind::Agent(_) => return Some(OF_AGENTS),
            Kind::Action(_) => return Some(OF_ACTIONS),
            Kind::Approval | Kind::Quiz(_) => return Some(OF_PEOPLE),
            Kind::Loop(_) => format!("script its turns, such as `{name}/{}`", Part::Write(String::new()).name()),
        },
        Target::Block => "script the steps inside it".into(),
    };
    field.refuse(format!("`{name}` takes no reply of its own")).hint(hint);
    None
}

impl ScriptedReply {
    fn read(fields: &Fields<'_>, pattern: &Pattern, job: &FrozenJob) -> Option<Self> {
        let after = fields.get("after_seconds").and_then(|field| field.number(0.0..=YEAR_SECONDS));
        let mut reply = Self {
            line: line_of(fields.field),
            output: fields.written("output").map(Field::json),
            end: End::Success,
            after_ms: (after.unwrap_or(0.0) * 1000.0).round() as u64,
            usage: fields.get("usage").and_then(usage).unwrap_or_default(),
            messages: fields.get("steer").and_then(texts).unwrap_or_default(),
        };
        if let Some(ask) = fields.get("ask") {
            if let Some(other) = ["output", "fail", "unusable"].into_iter().find_map(|key| fields.written(key)) {
                other.refuse(format!("a reply has `ask` or {other}, not both")).hint("move it to the next reply");
            }
            let answer = fields.get("answer").and_then(|field| answer(field, pattern));
            return Some(Self { end: End::Question { question: ask.filled()?.into(), answer }, ..reply });
        }
        if let Some(answer) = fields.get("answer") {
            answer.refuse("`answer` goes with `ask` only");
        }
        match (fields.get("fail"), fields.get("unusable"), &pattern.target) {
            (Some(_), Some(other), _) => drop(other.refuse("a reply has `fail` or `unusable`, not both")),
            (Some(fail), _, _) => reply.end = End::Failure(failure(fail)?),
            (_, Some(why), _) => reply.end = End::Unusable(why.filled()?.into()),
            (_, _, Target::Activity(activity)) => match &activity.kind {
                Kind::Approval | Kind::Quiz(_) => {
                    reply.decide(fields, pattern, job.quiz_of(pattern.name(), activity).as_ref())?;
                }
                _ => {
                    let output = reply.output.get_or_insert(json!({}));
                    if let Some(Err(why)) = activity.output_schema.as_ref().map(|schema| schema.validate(output))
                        && !fields.misspelt("output")
                    {
                        let place = fields.written("output").unwrap_or(fields.field);
                        place.error(format!("this breaks the output schema of `{}`: {why}", activity.name)).hint(
                            "to test what follows from a bad reply, write `fail: {code: invalid_output, message: …}`",
                        );
                    }
                }
            },
            (_, _, Target::Part(part)) => loop_parts::check_reply(part, fields)?,
            _ => {}
        }
        Some(reply)
    }

    /// Reads a person's decision, and judges it as a real run would.
    fn decide(&mut self, fields: &Fields<'_>, pattern: &Pattern, quiz: Option<&Quiz>) -> Option<()> {
        let answers = fields.get("answers");
        let approves = match answers {
            Some(_) if fields.get("decision").is_none() => Some(true),
            _ => fields.require("decision")?.choice(&DECISIONS)?,
        };
        let verdict = match (approves, answers) {
            (None, _) => {
                self.end = End::Silence;
                return Some(());
            }
            (Some(false), _) => Verdict::Reject,
            (Some(true), Some(answers)) => Verdict::Answer(answers.json()),
            (Some(true), None) => Verdict::Approve,
        };
        let by = self.output.as_ref().and_then(|output| output["decided_by"].as_str()).unwrap_or("tester");
        let decision = Decision { comment: fields.string("comment"), ..Decision::of(verdict) };
        let tree = if quiz.is_none() { Some(TREE) } else { None };
        let judged = decision.judge(by, Asked { run: "RUN", step: &pattern.text.as_str().into(), quiz, tree });
        let (output, refusal) = judged.map_err(|why| answers.unwrap_or(fields.field).error(why.message)).ok()?;
        self.output = Some(overlaid(json!(output), self.output.as_ref()));
        self.end = refusal.map_or(End::Success, End::Failure);
        Some(())
    }
}

/// Reads one text, or a list of them.
fn texts(field: Field<'_>) -> Option<Vec<String>> {
    let read = |field: Field<'_>| field.filled().map(str::to_owned);
    if field.is_list() { field.each(read) } else { Some(vec![read(field)?]) }
}

/// Reads a person's answer to an agent, and judges it as a real run would.
fn answer(field: Field<'_>, pattern: &Pattern) -> Option<Ending> {
    let (verdict, comment) = if field.is_map() {
        let comment = field.keyed(REFUSAL)?.require("reject")?.text()?;
        (Verdict::Reject, Some(comment.to_owned()).filter(|comment| !comment.is_empty()))
    } else {
        (Verdict::Text(field.text()?.into()), None)
    };
    let asked = Asked { run: "RUN", step: &pattern.text.as_str().into(), quiz: None, tree: None };
    let judged = Decision { comment, ..Decision::of(verdict) }.judge_for_agent("tester", asked);
    let (decision, refusal) = judged.map_err(|why| field.error(why.message)).ok()?;
    let decision = Payload::inline(&json!(decision));
    Some(match refusal {
        Some(error) => Ending::Failed { error, output: Some(decision) },
        None => Ending::Done(decision),
    })
}

/// Reads `fail`: a message, or a map.
fn failure(field: Field<'_>) -> Option<Failure> {
    if !field.is_map() {
        return Some(Failure::new(Code::Failed, field.text()?));
    }
    let fields = field.keyed(FAILURE)?;
    let code = match fields.get("code") {
        Some(code) => serde_json::from_value(code.text()?.into()).map_err(|why| code.error(why.to_string())).ok()?,
        None => Code::Failed,
    };
    let failure = Failure::new(code, fields.require("message")?.text()?);
    Some(failure.with_stderr(fields.string("stderr").unwrap_or_default()))
}

fn usage(field: Field<'_>) -> Option<Usage> {
    let fields = field.keyed(USAGE)?;
    let [input, output] = ["input_tokens", "output_tokens"].map(|key| fields.whole(key, 0..=u64::MAX).unwrap_or(0));
    Some(Usage::call(input, output, fields.get("cost_usd").and_then(|cost| cost.number(0.0..=1e9))))
}
