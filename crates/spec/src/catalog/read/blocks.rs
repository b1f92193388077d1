//! The bodies that hold other steps: `steps`, `parallel`, `fan_out` and `loop`.

use serde_json::{Value, json};

use super::flow::{Block, Moment};
use super::path_part;
use super::steps::{Steps, condition_schema};
use crate::expr::Template;
use crate::job::{FanOut, Join, JoinMode, Loop, Parallel, Sequence};
use crate::keys;
use crate::keys::{Key, choice, defined, filled_list, flag, list, map, text, when, whole, with};
use crate::limits::MAX_FAN_OUT_ITEMS;
use crate::yaml::{Field, Fields};

const DEFAULT_WORKERS: u32 = 4;
pub(super) const PARALLEL: &[Key] = keys! {
    /// Steps that run at once.
    Required "branches": list(defined("step")),
    /// How many branches must succeed.
    Required "join": join_schema(),
};
pub(super) const FAN_OUT: &[Key] = keys! {
    /// A list, or a template that gives one.
    Required "items": json!({"type": ["array", "string"]}),
    /// The step that runs for each item. It reads `item` and `iteration`.
    Required "worker": defined("step"),
    /// How many items run at once. Default: 4.
    Optional "max_workers": whole(0..=u32::MAX),
};
pub(super) const FAN_IN: &[Key] = keys! {
    /// How many items must succeed.
    Required "join": join_schema(),
    /// A second name for the result, as in `steps.NAME.output`.
    Optional "collect": text(),
};
pub(super) const LOOP: &[Key] = keys! {
    /// The steps of one pass. They can read the outputs of the previous pass.
    Required "steps": filled_list(defined("step")),
    /// The most passes.
    Required "max_iterations": whole(1..=u32::MAX),
    /// A list, or a template that gives one. Each element gets a pass, as `item`.
    Optional "items": json!({"type": ["array", "string"]}),
    /// A condition that is evaluated after each pass, and ends the loop if it holds.
    Optional "break_when": condition_schema(),
    /// What follows if `break_when` never holds. Default: fail; with `items`, continue with a warning.
    Optional "on_exhausted": choice(&FAILS),
    /// What the failure says if `break_when` never holds, with templates. Lines after the first are shown as output.
    Optional "exhausted_message": text(),
};
const JOIN: &[Key] = keys! {
    /// Whether all must succeed, one, or `n`.
    Required "mode": choice(&MODES),
    /// How many must succeed under `mode: quorum`.
    Optional "n": whole(1..=u32::MAX),
    /// Stop the others once the outcome is certain. Default: false.
    Optional "cancel_rest": flag(),
};
const FAILS: [(&str, bool); 2] = [("continue", false), ("fail", true)];
const MODES: [(&str, Option<JoinMode>); 3] =
    [("all", Some(JoinMode::All)), ("any", Some(JoinMode::Any)), ("quorum", None)];

fn join_schema() -> Value {
    with(map(JOIN), when("mode", &["quorum"], json!({"required": ["n"]})))
}

impl<'a> Steps<'a, '_> {
    pub(super) fn parallel(&mut self, field: Field<'a>, at: usize) -> Option<Parallel> {
        let fields = field.keyed(PARALLEL)?;
        self.flow.holds(at, Block::Parallel);
        let list = fields.require("branches");
        let branches = list.and_then(|list| self.list(list, Some(at)));
        let join = join(&fields, list.and_then(length).map(|count| (count, "branches")));
        Some(Parallel { join: join?, branches: branches? })
    }

    pub(super) fn fan_out(&mut self, field: Field<'a>, step: &Fields<'a>, at: usize) -> Option<FanOut> {
        let fields = field.keyed(FAN_OUT)?;
        let max_workers = fields.whole("max_workers", 0..=u32::MAX).unwrap_or(DEFAULT_WORKERS).max(1);
        self.flow.holds(at, Block::FanOut { overlapping: max_workers > 1 });
        let list = fields.require("items");
        let count = list.and_then(length);
        if let Some(list) = list
            && count > Some(MAX_FAN_OUT_ITEMS)
        {
            list.error(format!("`items` is over the limit of {MAX_FAN_OUT_ITEMS} for a fan-out"))
                .hint("split the list");
        }
        let items = list.and_then(|list| self.items(list, at));
        let worker = fields.require("worker").and_then(|worker| self.step(worker, Some(at)));
        if step.written("fan_in").is_none() && !step.misspelt("fan_in") {
            field.error("`fan_out` needs `fan_in` beside it").hint("add `fan_in: {join: {mode: all}}` to the step");
        }
        let fan_in = step.written("fan_in")?.keyed(FAN_IN)?;
        let collect = fan_in.get("collect").and_then(|field| {
            let name = path_part(field)?;
            self.flow.name(at, name, field);
            Some(name.to_owned())
        });
        let join = join(&fan_in, count.map(|count| (count, "items")));
        Some(FanOut { items: items?, worker: worker?, max_workers, join: join?, collect })
    }

    pub(super) fn sequence(&mut self, field: Field<'a>, step: &Fields<'a>, at: usize) -> Option<Sequence> {
        self.flow.holds(at, Block::Sequence);
        let steps = field.non_empty().and_then(|list| self.list(list, Some(at)));
        let output = self.output(step, at);
        Some(Sequence { steps: steps?, output })
    }

    fn output(&mut self, step: &Fields<'a>, at: usize) -> Option<Template> {
        self.flow.template(step.get("output")?, Moment::After(at))
    }

    pub(super) fn repeat(&mut self, field: Field<'a>, step: &Fields<'a>, at: usize) -> Option<Loop> {
        let fields = field.keyed(LOOP)?;
        let (list, condition) = (fields.get("items"), fields.written("break_when"));
        self.flow.holds(at, Block::Loop { has_items: list.is_some() });
        let max_iterations = fields.require("max_iterations").and_then(|field| field.whole(1..=u32::MAX));
        if let (Some(list), Some(most)) = (list, max_iterations)
            && let Some(count) = length(list).filter(|count| *count > most as usize)
        {
            list.error(format!("there are {count} items, but `max_iterations` is {most}"))
                .hint("raise `max_iterations`");
        }
        let fails = fields.choice("on_exhausted", &FAILS).unwrap_or(list.is_none());
        match (condition, fields.get("on_exhausted")) {
            (Some(condition), None) if list.is_some() && !fields.misspelt("on_exhausted") => {
                let message = format!("{} succeeds even if `break_when` never holds", self.flow.label(at));
                let hint = "add `on_exhausted: fail` to the loop, or `on_exhausted: continue` to keep this";
                condition.report().warn(condition.key_span(), message).hint(hint);
            }
            (None, Some(choice)) if !fields.misspelt("break_when") => {
                choice.ignore("a loop without `break_when` is meant to run every pass; remove the key");
            }
            _ => {}
        }
        let items = list.and_then(|list| self.items(list, at));
        let steps = fields.require("steps").and_then(|list| self.list(list.non_empty()?, Some(at)));
        let break_when = condition.and_then(|field| self.flow.condition(field, Moment::AfterPass(at)));
        let fail_when_exhausted = fails && break_when.is_some();
        let exhausted_message = fields.get("exhausted_message").filter(|message| message.text().is_some());
        let exhausted_message = exhausted_message.and_then(|message| self.flow.template(message, Moment::After(at)));
        if let Some(message) = fields.get("exhausted_message").filter(|_| !fail_when_exhausted) {
            message.ignore("this loop does not fail when it runs out; remove the key");
        }
        let output = self.output(step, at);
        Some(Loop {
            max_iterations: max_iterations?,
            items,
            break_when,
            fail_when_exhausted,
            exhausted_message,
            output,
            steps: steps?,
        })
    }

    fn items(&mut self, field: Field<'a>, at: usize) -> Option<Template> {
        if !field.is_list() && field.as_text().is_none() {
            return field.expected("a list, or a template that gives one");
        }
        self.flow.template(field, Moment::Before(at))
    }
}

fn length(field: Field<'_>) -> Option<usize> {
    if field.is_list() { Some(field.children().len()) } else { None }
}

/// Reads a `join`. `among` is how many branches or items there are, when the definition shows that.
fn join(owner: &Fields<'_>, among: Option<(usize, &str)>) -> Option<Join> {
    if owner.written("join").is_none() && !owner.misspelt("join") {
        owner.field.error(format!("{} needs `join`", owner.field)).hint("add `join: {mode: all}`");
    }
    let fields = owner.written("join")?.keyed(JOIN)?;
    let cancel_rest = fields.flag("cancel_rest");
    if let Some(mode) = fields.require("mode")?.choice(&MODES)? {
        if let Some(n) = fields.get("n") {
            n.refuse("`n` goes with `mode: quorum` only");
        }
        return Some(Join { mode, cancel_rest });
    }
    let field = fields.require("n")?;
    let n = field.whole(1..=u32::MAX)?;
    // An empty block succeeds under any mode.
    if let Some((count, noun)) = among.filter(|(count, _)| (1..n as usize).contains(count)) {
        let message = format!("a quorum of {n} can never be reached: the number of {noun} is {count}");
        field.error(message).hint(format!("set `n` to at most {count}"));
    }
    Some(Join { mode: JoinMode::Quorum(n), cancel_rest })
}
