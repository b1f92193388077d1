//! One string with `{{ … }}` in it.

use std::ops::Range;

use serde_json::Value;

use super::budget::Budget;
use super::expression::{Expression, tokens};
use super::{Analysis, Bindings, ExprError, ParseError};
use crate::diagnostic::MAX_REPORTED;

#[derive(Debug)]
pub struct Text(Vec<Part>);

#[derive(Debug)]
enum Part {
    Literal(String),
    Expression(Expression),
}

/// The place just after the `}}` that closes the `{{` at `open`. Strings and inner braces do not close it.
pub fn template_end(source: &str, open: usize) -> Option<usize> {
    let mut depth = 0usize;
    for token in tokens(source, open + 2..source.len()) {
        match &source[token.clone()] {
            "}" if depth == 0 && source[token.end..].starts_with('}') => return Some(token.end + 1),
            "}" => depth = depth.saturating_sub(1),
            "{" => depth += 1,
            _ => {}
        }
    }
    None
}

/// `range` without the white space at its ends.
pub fn trimmed(source: &str, range: Range<usize>) -> Range<usize> {
    let start = range.end - source[range.clone()].trim_start().len();
    start..start + source[range].trim().len()
}

impl Text {
    /// Parses `source[range]`. The result means nothing if `analysis` gained an error.
    pub fn parse(source: &str, range: Range<usize>, analysis: &mut Analysis) -> Self {
        let source = &source[..range.end];
        let mut parts = Vec::new();
        let mut at = range.start;
        while let Some(open) = source[at..].find("{{").map(|offset| at + offset) {
            if analysis.errors.len() > MAX_REPORTED {
                break;
            }
            let Some(end) = template_end(source, open) else {
                let hint = "close it, and any quote inside it; for literal braces, write `{{ '{{' }}`";
                analysis.errors.push(ParseError::new(open..open + 2, "this `{{` has no `}}`", hint));
                break;
            };
            if at < open {
                parts.push(Part::Literal(source[at..open].into()));
            }
            let inner = trimmed(source, open + 2..end - 2);
            let parsed = if inner.is_empty() {
                Err(ParseError::new(open..end, "this template is empty", "name a value, such as `input.x`"))
            } else {
                Expression::parse(source, inner, analysis)
            };
            match parsed {
                Ok(expression) => parts.push(Part::Expression(expression)),
                Err(error) => analysis.errors.push(error),
            }
            at = end;
        }
        if at < source.len() {
            parts.push(Part::Literal(source[at..].into()));
        }
        Self(parts)
    }

    /// Renders it. Exactly one template keeps the type of its value; anything else is text.
    pub fn render(&self, bindings: &dyn Bindings, budget: &mut Budget) -> Result<Value, ExprError> {
        match self.0.as_slice() {
            [Part::Expression(expression)] => expression.evaluate(bindings, budget),
            _ => self.render_text(bindings, budget).map(Value::String),
        }
    }

    pub fn render_text(&self, bindings: &dyn Bindings, budget: &mut Budget) -> Result<String, ExprError> {
        let mut text = String::new();
        for part in &self.0 {
            match part {
                Part::Literal(literal) => text.push_str(literal),
                Part::Expression(expression) => match expression.evaluate(bindings, budget)? {
                    Value::String(value) => text.push_str(&value),
                    other => text.push_str(&other.to_string()),
                },
            }
        }
        Ok(text)
    }
}
