//! minijinja, held to a bounded amount of work and memory.

use std::sync::{Arc, LazyLock};

use minijinja::value::{Kwargs, Value as Jinja};
use minijinja::{Environment, Error, ErrorKind, State, UndefinedBehavior, filters};

use super::budget::Budget;
use super::data::to_json;
use super::{refuse, strict};

const MAX_WORK_MIB: u64 = 256;
/// The work that one expression may do. One unit pays for 64 bytes, or for two elements of a list.
const FUEL: u64 = (MAX_WORK_MIB << 20) / 64;
const MAX_INDENT: usize = 16;

/// Stands for `*`. minijinja works out constant parts while it parses, without fuel, and a repeated list is
/// constant however long it is. A variable among the factors leaves the product to the evaluation.
pub const TIMES: &str = "*_one*";

pub static JINJA: LazyLock<Environment<'static>> = LazyLock::new(|| {
    let mut jinja = Environment::new();
    jinja.set_undefined_behavior(UndefinedBehavior::Strict);
    jinja.set_fuel(Some(FUEL));
    jinja.add_global("_one", 1);
    // minijinja's own three pay only after they have built their result.
    jinja.add_filter("split", |state: &State, text: &Jinja, separator: Option<Arc<str>>, most: Option<i64>| {
        pay_for_pieces(state, text).and_then(|()| filters::split(text, separator, most))
    });
    jinja.add_filter("lines", |state: &State, text: &Jinja| {
        pay_for_pieces(state, text).and_then(|()| filters::lines(text))
    });
    jinja.add_filter("tojson", tojson);
    strict::install(&mut jinja);
    jinja
});

fn pay_for_pieces(state: &State, text: &Jinja) -> Result<(), Error> {
    state.consume_fuel(text.as_str().map_or(0, str::len) as u64 / 4)
}

fn tojson(value: &Jinja, indent: Option<Jinja>, named: Kwargs) -> Result<Jinja, Error> {
    let indent = indent.or(named.get("indent")?);
    if indent.as_ref().and_then(Jinja::as_usize).is_some_and(|width| width > MAX_INDENT) {
        return Err(refuse(format!("`tojson` indents by at most {MAX_INDENT}")));
    }
    to_json(value, &mut Budget::new()).map_err(refuse)?;
    filters::tojson(value, indent, named)
}

/// An error in the user's terms.
pub fn reason(error: &Error) -> String {
    match (error.kind(), error.detail()) {
        (ErrorKind::OutOfFuel, _) => {
            format!("it handles more data than the limit of {MAX_WORK_MIB} MiB; compute this in a step")
        }
        (ErrorKind::UndefinedError, _) => "it uses a value that is missing; add `| default(…)`".into(),
        (_, Some("range has too many elements")) => "the range is longer than the limit of 100,000".into(),
        (kind, detail) => detail.map_or_else(|| kind.to_string(), String::from),
    }
}

/// Renders a template that reads only the fields of `values`, and nothing of a run.
pub fn render_plain(template: &str, values: impl serde::Serialize) -> Result<String, String> {
    JINJA.render_str(template, minijinja::value::Serde(values)).map_err(|error| reason(&error))
}
