//! The step's input as `INPUT_<KEY>` variables.

use std::collections::BTreeMap;
use std::path::Path;

use rondo_machine::{Code, Failure};
use serde_json::Value;

use super::as_text;

/// The system limits each variable, and all of them together.
const ONE_LIMIT_KIB: usize = 120;
const ALL_LIMIT_KIB: usize = 512;
/// The largest file that is taken for a script, and searched for the names of variables.
const SCRIPT_LIMIT: u64 = 1 << 20;

/// A variable for each value that one can hold. Fails if the command names one that cannot, in its `sources` or in a
/// script that those name: the shell would read it as empty. A value that it does not name is no reason to fail, since
/// a step without `default_input` gets all of the run's input.
pub(super) fn of_input<'a>(
    input: &Value,
    sources: impl Iterator<Item = &'a str>,
    cwd: &Path,
) -> Result<Vec<(String, String)>, Failure> {
    let (variables, unset) = divide(input);
    if unset.is_empty() {
        return Ok(variables);
    }
    for source in sources {
        let paths = source.split(|c: char| c.is_whitespace() || "\"';|&<>()`".contains(c)).map(|word| cwd.join(word));
        let scripts = paths.filter(|path| path.metadata().is_ok_and(|it| it.is_file() && it.len() <= SCRIPT_LIMIT));
        for text in
            std::iter::once(source.to_owned()).chain(scripts.filter_map(|path| std::fs::read_to_string(path).ok()))
        {
            let mut words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
            if let Some((name, why)) = words.find_map(|word| unset.get_key_value(word)) {
                return Err(Failure::new(Code::InvalidInput, format!("the command reads `${name}`, but {why}"))
                    .with_hint(r#"read the value from the JSON file that "$RONDO_INPUT" names"#));
            }
        }
    }
    Ok(variables)
}

/// The variables that can be set, and for each other one why it cannot.
fn divide(input: &Value) -> (Vec<(String, String)>, BTreeMap<String, String>) {
    let (mut texts, mut unset) = (BTreeMap::new(), BTreeMap::new());
    for (key, value) in input.as_object().into_iter().flatten() {
        let name = format!("INPUT_{}", key.replace(|c: char| !c.is_ascii_alphanumeric(), "_").to_ascii_uppercase());
        let text = as_text(value);
        if text.len() > ONE_LIMIT_KIB * 1024 {
            unset.insert(name, format!("`{key}` is over the limit of {ONE_LIMIT_KIB} KiB for a variable"));
        } else if text.contains('\0') {
            unset.insert(name, format!("`{key}` holds a NUL character, which a variable cannot"));
        } else if texts.insert(name.clone(), text.clone()).is_some_and(|other| other != text) {
            unset.insert(name, format!("`{key}` and another key of the input both have that name"));
        }
    }
    let mut variables: Vec<_> = texts.into_iter().filter(|(name, _)| !unset.contains_key(name)).collect();
    variables.sort_by_key(|(_, text)| text.len());
    let mut total = 0;
    variables.retain(|(name, text)| {
        total += name.len() + text.len();
        let fits = total <= ALL_LIMIT_KIB * 1024;
        if !fits {
            unset.insert(name.clone(), format!("the input is over the limit of {ALL_LIMIT_KIB} KiB for all variables"));
        }
        fits
    });
    (variables, unset)
}
