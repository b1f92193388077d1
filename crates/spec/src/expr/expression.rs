//! What stands between `{{` and `}}`: a plain path, or a minijinja expression.
//!
//! In an expression every path is replaced by a call (`input.a[item].b` becomes `_1(_0())`), so that one piece of
//! code follows all paths, and a missing value fails with its name unless the expression provides for it.

use std::ops::Range;
use std::sync::{Arc, mpsc};

use minijinja::value::{Rest, Value as Jinja};
use serde_json::Value;

use super::budget::Budget;
use super::data::{key_text, to_json};
use super::engine::{JINJA, TIMES, reason};
use super::guard::guarded;
use super::path::{Miss, Path, ROOTS, Segment, unknown_root};
use super::{Analysis, Bindings, ExprError, ParseError, refuse};
use crate::suggest::choices;

/// The longest expression. With `MAX_NESTING`, it keeps the recursion of parsing within a small stack.
const MAX_TOKENS: usize = 500;
const MAX_NESTING: usize = 16;

const WORDS: &str = "and or not in is if else true false none True False None range dict";
const FILTERS: &str = "default d length count join split lines trim lower upper replace int float string bool \
    tojson first last min max sum sort reverse unique list map select reject selectattr rejectattr batch slice \
    groupby chain zip items dictsort attr abs round title capitalize indent format pprint escape e safe";
const TESTS: &str = "defined undefined none boolean number integer int float string sequence iterable mapping odd \
    even divisibleby startingwith endingwith lower upper in true false eq equalto ne lt lessthan le gt greaterthan ge \
    sameas";

#[derive(Debug)]
pub enum Expression {
    Path(Path),
    /// `code` is compiled for each use, which takes microseconds, where keeping it would take kilobytes.
    Jinja {
        source: String,
        code: String,
        paths: Vec<Arc<Path>>,
    },
}

impl Expression {
    /// Parses `source[range]`.
    pub fn parse(source: &str, range: Range<usize>, analysis: &mut Analysis) -> Result<Self, ParseError> {
        let text = &source[range.clone()];
        let mut parts = text.split('.');
        let root = parts.next().unwrap_or_default();
        let plain = |part: &str| !part.is_empty() && part.chars().all(|c| is_word(c) || c == '-');
        if ROOTS.contains(&root) && parts.clone().all(plain) {
            let root_range = range.start..range.start + root.len();
            let segments = parts.scan(root_range.end, |end, key| {
                *end += 1 + key.len();
                Some(Segment { key: Some(key.into()), end: *end })
            });
            return Path::new(root, root_range.clone(), segments.collect(), false, analysis).map(Self::Path);
        }
        let tokens: Vec<_> = tokens(source, range.clone()).take(MAX_TOKENS + 1).collect();
        let mut depths = tokens.iter().scan(0usize, |depth, token| {
            match &source[token.clone()] {
                "(" | "[" | "{" => *depth += 1,
                ")" | "]" | "}" => *depth = depth.saturating_sub(1),
                _ => {}
            }
            Some(*depth)
        });
        if tokens.len() > MAX_TOKENS || depths.any(|depth| depth > MAX_NESTING) {
            let message =
                format!("an expression is limited to {MAX_TOKENS} words and signs, and brackets {MAX_NESTING} deep");
            return Err(ParseError::new(range, message, "compute this in a step"));
        }
        let mut rewriter = Rewriter { source, tokens, paths: Vec::new(), analysis };
        let code = rewriter.rewrite(0..rewriter.tokens.len())?;
        JINJA.compile_expression(&code).map_err(|error| {
            let has_signs = ["&&", "||"].iter().any(|operator| text.contains(operator)) || text.starts_with('!');
            let hint = if has_signs {
                "inside `{{ … }}`, write `and`, `or` and `not`"
            } else {
                "for literal braces, write `{{ '{{' }}`"
            };
            ParseError::new(range, format!("`{text}` is not a valid expression: {}", reason(&error)), hint)
        })?;
        let code = guarded(&code, &Vec::from_iter(self::tokens(&code, 0..code.len())));
        Ok(Self::Jinja { source: text.into(), code, paths: rewriter.paths })
    }

    pub fn evaluate(&self, bindings: &dyn Bindings, budget: &mut Budget) -> Result<Value, ExprError> {
        let (source, code, paths) = match self {
            Self::Path(path) => {
                let view = path.walk(&path.start(bindings)?, std::iter::empty()).map_err(Miss::into_error)?;
                return budget.copy(view.value()).map_err(ExprError);
            }
            Self::Jinja { source, code, paths } => (source, code, paths),
        };
        let mut readers = Vec::new();
        for (index, path) in paths.iter().enumerate() {
            let (path, start) = (path.clone(), path.start(bindings)?);
            let read = move |keys: Rest<Jinja>| {
                let keys: Vec<_> = keys.iter().map(key_text).collect::<Result<_, _>>().map_err(refuse)?;
                match path.walk(&start, keys.into_iter()) {
                    Ok(view) => view.into_jinja(),
                    Err(Miss::Absent(_)) if path.optional => Ok(Jinja::UNDEFINED),
                    Err(miss) => Err(refuse(miss.into_error().0)),
                }
            };
            readers.push((format!("_{index}"), Jinja::from_function(read)));
        }
        let (code, mut left, (sender, computed)) = (code.clone(), *budget, mpsc::channel());
        let work = move || {
            let value = JINJA
                .compile_expression(&code)
                .and_then(|compiled| compiled.eval(Jinja::from_pairs(readers)))
                .map_err(|error| reason(&error))
                .and_then(|value| to_json(&value, &mut left));
            // Nobody listens if the work was given up.
            let _ = sender.send((value, left));
        };
        let within = |why: String| ExprError(format!("in `{{{{ {source} }}}}`: {why}"));
        bindings.compute(Box::new(work)).map_err(|given_up| within(given_up.0))?;
        let (value, left) = computed.try_recv().map_err(|_| within("Rondo itself failed".into()))?;
        *budget = left;
        value.map_err(within)
    }
}

fn is_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

/// Splits into words, quoted strings and single other characters, leaving out white space.
pub fn tokens(source: &str, range: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    let mut at = range.start;
    std::iter::from_fn(move || {
        let rest = source[at..range.end].trim_start();
        let start = range.end - rest.len();
        let length = match rest.chars().next()? {
            quote @ ('\'' | '"') => {
                let mut escaped = false;
                let close = rest[1..].find(|c| {
                    let closes = c == quote && !escaped;
                    escaped = c == '\\' && !escaped;
                    closes
                });
                close.map_or(rest.len(), |close| close + 2)
            }
            first if is_word(first) => rest.find(|c| !is_word(c)).unwrap_or(rest.len()),
            other => other.len_utf8(),
        };
        at = start + length;
        Some(start..at)
    })
}

struct Rewriter<'a> {
    source: &'a str,
    tokens: Vec<Range<usize>>,
    paths: Vec<Arc<Path>>,
    analysis: &'a mut Analysis,
}

impl<'a> Rewriter<'a> {
    /// The text of a token; empty past either end.
    fn text(&self, index: usize) -> &'a str {
        self.tokens.get(index).map_or("", |range| &self.source[range.clone()])
    }

    fn touches_previous(&self, index: usize) -> bool {
        index > 0 && self.tokens.get(index).is_some_and(|token| token.start == self.tokens[index - 1].end)
    }

    fn rewrite(&mut self, span: Range<usize>) -> Result<String, ParseError> {
        let mut code = String::new();
        let mut at = span.start;
        while at < span.end {
            if !self.touches_previous(at) {
                code.push(' ');
            }
            if self.starts_path(at)? {
                at = self.path(at, &mut code)?;
            } else {
                code.push_str(if self.multiplies(at) { TIMES } else { self.text(at) });
                at += 1;
            }
        }
        Ok(code)
    }

    /// Whether a token is a `*` that is no part of `**`, and spreads no arguments.
    fn multiplies(&self, at: usize) -> bool {
        self.text(at) == "*" && self.text(at + 1) != "*" && !matches!(self.text(at.wrapping_sub(1)), "*" | "(" | ",")
    }

    /// Whether a token is the root of a path. Any other name must be one that minijinja knows.
    fn starts_path(&self, at: usize) -> Result<bool, ParseError> {
        let (name, range) = (self.text(at), self.tokens[at].clone());
        let before = |count| self.text(at.wrapping_sub(count));
        let among = |what: &str, names: &'static str| {
            if names.split(' ').any(|known| known == name) {
                return Ok(false);
            }
            Err(ParseError::new(range.clone(), format!("unknown {what} `{name}`"), choices(name, names.split(' '))))
        };
        let names_argument = matches!(before(1), "(" | ",") && self.text(at + 1) == "=" && self.text(at + 2) != "=";
        match (before(2), before(1)) {
            _ if !name.starts_with(|c: char| c.is_alphabetic() || c == '_') || names_argument => Ok(false),
            (_, ".") if self.text(at + 1) == "(" => {
                let hint = format!("use a filter, as in `value | {name}`");
                Err(ParseError::new(range, format!("values have no methods such as `{name}()`"), hint))
            }
            (_, ".") => Ok(false),
            (first, "|") if first != "|" => among("filter", FILTERS),
            (_, "is") | ("is", "not") if name != "not" => among("test", TESTS),
            _ if ROOTS.contains(&name) => Ok(true),
            _ if WORDS.split(' ').any(|word| word == name) => Ok(false),
            (_, "-") if self.touches_previous(at) && self.touches_previous(at - 1) => Err(self.hyphenated(at - 2)),
            _ => Err(unknown_root(name, range)),
        }
    }

    /// The mistake of writing a name with `-` after a dot. `at` is the name's first token.
    fn hyphenated(&self, at: usize) -> ParseError {
        let start = self.tokens[at].start;
        let name = self.source[start..].split(|c| !is_word(c) && c != '-').next().unwrap_or_default();
        let owner = self.text(at.wrapping_sub(2));
        let message = format!("in an expression, the `-` in `{name}` subtracts");
        ParseError::new(start..start + name.len(), message, format!("write `{owner}['{name}']`"))
    }

    /// Writes the call that stands for the path at `first`, and returns the token after the path.
    fn path(&mut self, first: usize, code: &mut String) -> Result<usize, ParseError> {
        let root = self.text(first);
        if root == "steps" && self.text(first + 1) == "." && self.text(first + 3) == "-" {
            return Err(self.hyphenated(first + 2));
        }
        let (mut segments, mut computed) = (Vec::new(), Vec::new());
        let mut at = first + 1;
        loop {
            let next = self.text(at + 1);
            let (key, last) = match self.text(at) {
                "." if next.starts_with(is_word) && self.text(at + 2) != "(" => (Some(next), at + 1),
                "[" => match self.index_end(at) {
                    Some(close) if close == at + 2 => (quoted(next), close),
                    Some(close) => (None, close),
                    None => break,
                },
                _ => break,
            };
            if key.is_none() {
                computed.push(self.rewrite(at + 1..last)?);
            }
            segments.push(Segment { key: key.map(String::from), end: self.tokens[last].end });
            at = last + 1;
        }
        let path = Path::new(root, self.tokens[first].clone(), segments, self.is_optional(first, at), self.analysis)?;
        code.push_str(&format!("_{}({})", self.paths.len(), computed.join(",")));
        self.paths.push(Arc::new(path));
        Ok(at)
    }

    /// The `]` that closes an index; `None` for a slice or a malformed index, which are left to minijinja.
    fn index_end(&self, open: usize) -> Option<usize> {
        let mut depth = 0;
        for at in open..self.tokens.len() {
            match self.text(at) {
                "]" if depth == 1 => return Some(at).filter(|close| *close > open + 1),
                ":" | "," | ")" | "}" if depth == 1 => return None,
                "[" | "(" | "{" => depth += 1,
                "]" | ")" | "}" => depth -= 1,
                _ => {}
            }
        }
        None
    }

    /// Whether the expression provides for the absence of the path from `first` to just before `after`.
    fn is_optional(&self, first: usize, after: usize) -> bool {
        let before = |count| self.text(first.wrapping_sub(count));
        match (self.text(after), self.text(after + 1), self.text(after + 2)) {
            ("|", "default" | "d", _) | ("is", "defined" | "undefined", _) | ("is", "not", "defined" | "undefined") => {
                true
            }
            // In `(a) | default(c)` and `a | default(b) | default(c)`, the parenthesis passes the absence on.
            (")", ..) if before(1) == "(" => {
                let calls = before(2).starts_with(is_word) && !WORDS.split(' ').any(|word| word == before(2));
                (!calls || matches!(before(2), "default" | "d")) && self.is_optional(first - 1, after + 1)
            }
            _ => false,
        }
    }
}

/// The text of a string token that has no escapes.
fn quoted(token: &str) -> Option<&str> {
    let inner = ['\'', '"'].into_iter().find_map(|quote| token.strip_prefix(quote)?.strip_suffix(quote))?;
    if inner.contains('\\') { None } else { Some(inner) }
}
