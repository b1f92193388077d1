//! Paths such as `steps.build.output.sha`: where they start, and what to say when they lead nowhere.

use std::ops::Range;
use std::sync::Arc;

use serde_json::Value;
use strum::VariantNames;

use super::data::{View, describe};
use super::{Analysis, Bindings, ExprError, ParseError, Read, StepField, Subject};
use crate::suggest::{choices, did_you_mean};
use crate::withheld::why_unreadable;

pub const ROOTS: [&str; 5] = ["input", "steps", "item", "iteration", "run_id"];

/// One part of a path as written.
pub struct Segment {
    /// Unset when an expression computes it.
    pub key: Option<String>,
    /// Where it ends in the string.
    pub end: usize,
}

#[derive(Debug, Clone)]
enum Root {
    Input,
    RunId,
    Scoped(Subject),
}

#[derive(Debug, Clone)]
pub struct Path {
    root: Root,
    keys: Vec<Option<String>>,
    pub optional: bool,
}

/// Why a path gives no value.
pub enum Miss {
    /// There is none, which `| default(…)` provides for.
    Absent(String),
    /// There was one, and it could not be kept. A default in its place would be a wrong result.
    Unreadable(String),
}

impl Miss {
    pub fn into_error(self) -> ExprError {
        let (Self::Absent(why) | Self::Unreadable(why)) = self;
        ExprError(why)
    }
}

/// Where the walk along a path begins.
pub struct Start {
    /// The value, or why there is none.
    value: Result<View, String>,
    /// How many of the path's keys led to it.
    taken: usize,
}

impl Path {
    /// A path from the root `name`, which stands at `range` and is one of [`ROOTS`].
    pub fn new(
        name: &str,
        mut range: Range<usize>,
        segments: Vec<Segment>,
        optional: bool,
        analysis: &mut Analysis,
    ) -> Result<Self, ParseError> {
        let mut segments = segments.into_iter();
        let root = match name {
            "input" => Root::Input,
            "run_id" => Root::RunId,
            "item" => Root::Scoped(Subject::Item),
            "iteration" => Root::Scoped(Subject::Iteration),
            _ => Root::Scoped(step(&mut range, &mut segments)?),
        };
        let keys: Vec<_> = segments.map(|segment| segment.key).collect();
        if let Root::Scoped(subject) = &root {
            let key = keys.first().cloned().flatten();
            analysis.reads.push(Read { subject: subject.clone(), key, range, optional });
        }
        Ok(Self { root, keys, optional })
    }

    pub fn start(&self, bindings: &dyn Bindings) -> Result<Start, ExprError> {
        let iteration = || bindings.iteration().map(|n| Arc::new(Value::from(n)));
        let run_id = || Arc::new(Value::from(bindings.run_id()));
        let value = match &self.root {
            Root::Input => {
                let added = match self.keys.first().and_then(Option::as_deref) {
                    Some("item") => bindings.item()?,
                    Some("iteration") => iteration(),
                    Some("run_id") if bindings.input()?.get("run_id").is_none() => Some(run_id()),
                    _ => None,
                };
                match added {
                    Some(value) => return Ok(Start { value: Ok(View::new(value, bindings.masks())), taken: 1 }),
                    None => Ok(bindings.input()?),
                }
            }
            Root::RunId => Ok(run_id()),
            Root::Scoped(Subject::Item) => {
                bindings.item()?.ok_or_else(|| "`item` exists only in a `fan_out`, or a `loop` with `items`".into())
            }
            Root::Scoped(Subject::Iteration) => {
                iteration().ok_or_else(|| "`iteration` exists only in a `fan_out` or a `loop`".into())
            }
            Root::Scoped(Subject::Step { id, field }) => match bindings.step(id, *field)? {
                Some(value) => Ok(value),
                None => {
                    let status = bindings.step(id, StepField::Status)?;
                    let status = status.as_deref().and_then(Value::as_str).unwrap_or("pending");
                    Err(format!("step `{id}` has no {} (its status is `{status}`)", field.name()))
                }
            },
        };
        Ok(Start { value: value.map(|value| View::new(value, bindings.masks())), taken: 0 })
    }

    /// Follows the keys, taking those that an expression computes from `computed`.
    pub fn walk(&self, start: &Start, mut computed: impl Iterator<Item = String>) -> Result<View, Miss> {
        let keys: Vec<_> = self.keys.iter().filter_map(|key| key.clone().or_else(|| computed.next())).collect();
        let missing = |why: &str, hint: Option<String>| {
            let hint = hint.unwrap_or_else(|| "if that is expected, add `| default(…)`".into());
            Miss::Absent(format!("`{}` is missing: {why}; {hint}", self.spell(&keys)))
        };
        let mut view = start.value.clone().map_err(|why| missing(&why, None))?;
        for (depth, key) in keys.iter().enumerate().skip(start.taken) {
            view = view.get(key).ok_or_else(|| {
                let names = view.value().as_object().into_iter().flat_map(|fields| fields.keys());
                // An optional path's error is thrown away, so it is not worth a search.
                let hint = if self.optional { None } else { did_you_mean(key, names.map(String::as_str)) };
                missing(&format!("`{}` is {}", self.spell(&keys[..depth]), describe(view.value())), hint)
            })?;
            if let Some(why) = why_unreadable(view.value()) {
                return Err(Miss::Unreadable(format!("`{}` {why}", self.spell(&keys[..=depth]))));
            }
        }
        Ok(view)
    }

    fn spell(&self, keys: &[String]) -> String {
        let root = match &self.root {
            Root::Input => "input".into(),
            Root::RunId => "run_id".into(),
            Root::Scoped(Subject::Item) => "item".into(),
            Root::Scoped(Subject::Iteration) => "iteration".into(),
            Root::Scoped(Subject::Step { id, field }) => format!("steps.{id}.{}", field.name()),
        };
        keys.iter().fold(root, |path, key| path + "." + key)
    }
}

/// Takes the id and the field that must follow `steps`, and extends `range` over the id.
fn step(range: &mut Range<usize>, segments: &mut impl Iterator<Item = Segment>) -> Result<Subject, ParseError> {
    let Some(Segment { key: Some(id), end }) = segments.next() else {
        let hint = "write `steps.<id>.output`, with the id spelt out";
        return Err(ParseError::new(range.clone(), "`steps` must be followed by the id of a step", hint));
    };
    range.end = end;
    let Some(Segment { key: Some(name), end }) = segments.next() else {
        let message = format!("`steps.{id}` must be followed by `output`, `status` or `error`");
        return Err(ParseError::new(range.clone(), message, format!("its result is `steps.{id}.output`")));
    };
    if let Ok(field) = name.parse() {
        return Ok(Subject::Step { id, field });
    }
    let hint = match did_you_mean(&name, StepField::VARIANTS.iter().copied()) {
        Some(hint) => hint,
        None if name == "state" => "did you mean `status`?".into(),
        None => format!("a field of its result is `steps.{id}.output.{name}`"),
    };
    let message = format!("a step has `output`, `status` and `error`, but no `{name}`");
    Err(ParseError::new(range.start..end, message, hint))
}

pub fn unknown_root(name: &str, range: Range<usize>) -> ParseError {
    let hint = match name {
        "env" | "secrets" => {
            "templates cannot read the environment; list the variable in `[execution] env.pass`".into()
        }
        "workspace_path" => "read it from `input.workspace_path`, or from the step that made it".into(),
        "null" | "nil" => "write `none`".into(),
        _ => choices(name, ROOTS),
    };
    ParseError::new(range, format!("unknown name `{name}`"), hint)
}
