//! What must hold of any text as a template or a condition. Each function panics where it does not.

use std::sync::{Arc, LazyLock};

use serde_json::{Value, json};

use super::{Analysis, Bindings, Condition, ExprError, StepField, Subject, Template, analyze_condition, analyze_text};

/// Data that would read the step `trap` if it were ever taken for a template or a condition.
const TRAP: &str = "x || {{ steps.trap.output }} == 1 || true";

static DATA: LazyLock<Arc<Value>> = LazyLock::new(|| {
    Arc::new(json!({
        "n": 3, "x": 1.5, "yes": true, "none": null, "empty": "", "text": TRAP, "é": "a, b\nc",
        "map": {"k": {"deep": 1}, TRAP: TRAP}, "rows": [{"id": 2}, {"id": 1}], "list": [1, "a", [TRAP]],
    }))
});

/// Gives only what the analysis said would be read, since the checker relies on that list.
struct World(Analysis);

impl World {
    /// Checks the analysis against the source, and against whether parsing succeeded.
    fn new(source: &str, analysis: Analysis, parsed: bool) -> Self {
        assert_eq!(analysis.errors.is_empty(), parsed, "the checker and the parser disagree on {source:?}");
        for range in analysis.errors.iter().map(|it| &it.range).chain(analysis.reads.iter().map(|it| &it.range)) {
            assert!(source.get(range.clone()).is_some(), "{range:?} is no part of {source:?}");
        }
        Self(analysis)
    }
}

impl Bindings for World {
    fn input(&self) -> Result<Arc<Value>, ExprError> {
        Ok(DATA.clone())
    }

    fn step(&self, id: &str, field: StepField) -> Result<Option<Arc<Value>>, ExprError> {
        let is_named = |subject: &Subject| matches!(subject, Subject::Step { id: named, .. } if named == id);
        assert!(self.0.reads.iter().any(|read| is_named(&read.subject)), "the source does not name the step `{id}`");
        Ok((id == "a" && field == StepField::Output).then(|| DATA.clone()))
    }

    fn item(&self) -> Result<Option<Arc<Value>>, ExprError> {
        Ok(Some(Arc::new(TRAP.into())))
    }

    fn iteration(&self) -> Option<u32> {
        Some(1)
    }

    fn run_id(&self) -> &str {
        "r1"
    }
}

pub fn template(source: &str) {
    let parsed = Template::parse(&source.into());
    let world = World::new(source, analyze_text(source), parsed.is_ok());
    let Ok(template) = parsed else { return };
    let rendered = template.render(&world);
    assert_eq!(rendered, template.render(&world), "{source:?} renders in two ways");
    if !source.contains("{{") {
        assert_eq!(rendered, Ok(source.into()));
    }
    match rendered {
        Ok(Value::Array(items)) => assert!(template.render_items(&world).ok().is_none_or(|found| found == items)),
        Ok(_) => _ = template.render_items(&world),
        Err(_) => assert!(template.render_items(&world).is_err()),
    }
}

pub fn condition(source: &str) {
    let parsed = Condition::parse(source);
    let world = World::new(source, analyze_condition(source), parsed.is_ok());
    let Ok(condition) = parsed else { return };
    let holds = condition.holds(&world);
    // What changes nothing in logic changes nothing here, so no operand reaches past its own text.
    for same in [format!("true && {source}\r\n"), format!("{source} || false")] {
        assert_eq!(Condition::parse(&same).and_then(|same| same.holds(&world)), holds, "{same:?}");
    }
}
