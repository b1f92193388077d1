//! `when` and `break_when`: `||` over `&&` over comparisons, split before anything is rendered.

use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::budget::Budget;
use super::data::{STILL_MASKED, describe};
use super::text::{Text, template_end, trimmed};
use super::{Analysis, Bindings, ExprError, ParseError, Read};

const OPERATORS: [&str; 4] = ["||", "&&", "==", "!="];
const USE_ONE_TEMPLATE: &str = "put the whole test in one template, as in `{{ input.n > 0 and not input.skip }}`";

/// A `when` or `break_when`. Stored as its source, and cheap to clone.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Condition(Arc<Parsed>);

#[derive(Debug)]
struct Parsed {
    source: String,
    /// It holds if all the atoms of any one alternative do.
    alternatives: Vec<Vec<Atom>>,
    reads: Vec<Read>,
}

#[derive(Debug)]
pub(super) enum Atom {
    Truth { source: String, text: Text },
    Compare { left: Operand, right: Operand, equal: bool },
}

#[derive(Debug)]
pub(super) struct Operand {
    text: Text,
    quoted: bool,
}

impl Condition {
    pub fn parse(source: &str) -> Result<Self, ExprError> {
        let mut analysis = Analysis::default();
        let alternatives = parse(source, &mut analysis);
        Ok(Self(Arc::new(Parsed { source: source.into(), alternatives, reads: analysis.finish()? })))
    }

    pub fn source(&self) -> &str {
        &self.0.source
    }

    pub fn reads(&self) -> &[Read] {
        &self.0.reads
    }

    pub fn holds(&self, bindings: &dyn Bindings) -> Result<bool, ExprError> {
        'alternatives: for atoms in &self.0.alternatives {
            for atom in atoms {
                if !atom.holds(bindings)? {
                    continue 'alternatives;
                }
            }
            return Ok(true);
        }
        Ok(false)
    }
}

pub(super) fn parse(source: &str, analysis: &mut Analysis) -> Vec<Vec<Atom>> {
    let (mut alternatives, mut atoms) = (Vec::new(), Vec::new());
    let mut at = 0;
    loop {
        let mut operands = Vec::new();
        let mut equal = true;
        let joiner = loop {
            let (end, operator) = next_operator(source, at);
            operands.push(trimmed(source, at..end));
            at = end + operator.len();
            match operator {
                "==" | "!=" => equal = operator == "==",
                joiner => break joiner,
            }
        };
        match Atom::parse(source, &operands, equal, analysis) {
            Ok(atom) => atoms.push(atom),
            Err(error) => analysis.errors.push(error),
        }
        if joiner != "&&" {
            alternatives.push(std::mem::take(&mut atoms));
        }
        if joiner.is_empty() {
            return alternatives;
        }
    }
}

/// The operator that ends the operand at `from`, and its place. At the end of the text it is empty.
fn next_operator(source: &str, from: usize) -> (usize, &'static str) {
    let mut at = source.len() - source[from..].trim_start().len();
    let mut quote = source[at..].chars().next().filter(|c| matches!(c, '\'' | '"'));
    at += usize::from(quote.is_some());
    while let Some(c) = source[at..].chars().next() {
        let rest = &source[at..];
        if rest.starts_with("{{") {
            at = template_end(source, at).unwrap_or(source.len());
            continue;
        }
        match OPERATORS.into_iter().find(|operator| rest.starts_with(operator)) {
            Some(operator) if quote.is_none() => return (at, operator),
            _ => quote = quote.filter(|quote| *quote != c),
        }
        at += c.len_utf8();
    }
    (source.len(), "")
}

impl Atom {
    fn parse(
        source: &str,
        operands: &[Range<usize>],
        equal: bool,
        analysis: &mut Analysis,
    ) -> Result<Self, ParseError> {
        match operands {
            [left, right] => Ok(Self::Compare {
                left: Operand::parse(source, left.clone(), analysis)?,
                right: Operand::parse(source, right.clone(), analysis)?,
                equal,
            }),
            [only] => {
                let text = &source[only.clone()];
                let is_template =
                    text.starts_with("{{") && template_end(source, only.start).is_none_or(|end| end == only.end);
                if is_template || truth(text).is_some() {
                    Ok(Self::Truth { source: text.into(), text: Text::parse(source, only.clone(), analysis) })
                } else if text.is_empty() {
                    let hint = "write `A == B`, `A != B`, `true`, `false` or one template";
                    Err(ParseError::new(0..source.len(), "a condition, or one side of `&&` or `||`, is empty", hint))
                } else {
                    let message = format!("`{text}` is not `A == B`, `A != B`, `true`, `false` or one template");
                    Err(ParseError::new(only.clone(), message, USE_ONE_TEMPLATE))
                }
            }
            several => {
                let range = several[0].start..several[several.len() - 1].end;
                Err(ParseError::new(range, "a comparison has only two sides", "join comparisons with `&&` or `||`"))
            }
        }
    }

    fn holds(&self, bindings: &dyn Bindings) -> Result<bool, ExprError> {
        match self {
            Self::Compare { left, right, equal } => Ok((left.render(bindings)? == right.render(bindings)?) == *equal),
            Self::Truth { source, text } => {
                let value = text.render(bindings, &mut Budget::new())?;
                let verdict = match &value {
                    Value::String(text) => truth(text),
                    other => other.as_bool(),
                };
                verdict.ok_or_else(|| {
                    let found = describe(&value);
                    ExprError(format!("`{source}` must be true or false, but is {found}; compare it, or add `| bool`"))
                })
            }
        }
    }
}

fn truth(text: &str) -> Option<bool> {
    text.trim().parse().ok()
}

impl Operand {
    /// Parses one side of a comparison. It refuses text that was surely meant as code, since comparing it would give a
    /// wrong answer in silence.
    fn parse(source: &str, range: Range<usize>, analysis: &mut Analysis) -> Result<Self, ParseError> {
        let text = &source[range.clone()];
        let refuse = |message: &str, hint: &str| Err(ParseError::new(range.clone(), message, hint));
        let ends_template = |word| text.contains(&format!("}}}} {word} ")) || text.contains(&format!(" {word} {{{{"));
        match text.chars().next() {
            Some(quote @ ('\'' | '"')) if text[1..].ends_with(quote) => {
                Ok(Self { text: Text::parse(source, range.start + 1..range.end - 1, analysis), quoted: true })
            }
            Some('\'' | '"') => refuse("this operand does not end with the quote that opens it", "quote all of it"),
            Some('=') => refuse("an operator has one `=` too many", "write `==` or `!=`"),
            Some('(' | '!') if text[1..].trim_start_matches(['(', ' ']).starts_with("{{") && !text.ends_with(')') => {
                refuse("outside a template, a condition has no parentheses or negation", USE_ONE_TEMPLATE)
            }
            _ if ends_template("and") || ends_template("or") => {
                refuse("outside a template, `and` and `or` are only text", "write `&&` or `||`, or quote the text")
            }
            _ if text.starts_with("steps.") || text.starts_with("input.") => refuse(
                &format!("`{text}` is compared as text, since it is not in a template"),
                &format!("write `{{{{ {text} }}}}`, or quote it if the text is meant"),
            ),
            _ => Ok(Self { text: Text::parse(source, range, analysis), quoted: false }),
        }
    }

    fn render(&self, bindings: &dyn Bindings) -> Result<String, ExprError> {
        let text = self.text.render_text(bindings, &mut Budget::new())?;
        if bindings.masks().is_some_and(|masks| masks.are_in_text(&text)) {
            return Err(ExprError(format!("the comparison cannot be made: {STILL_MASKED}")));
        }
        Ok(if self.quoted { text } else { text.trim().into() })
    }
}

impl PartialEq for Condition {
    fn eq(&self, other: &Self) -> bool {
        self.source() == other.source()
    }
}

impl TryFrom<String> for Condition {
    type Error = ExprError;

    fn try_from(source: String) -> Result<Self, ExprError> {
        Self::parse(&source)
    }
}

impl From<Condition> for String {
    fn from(condition: Condition) -> Self {
        condition.source().into()
    }
}
