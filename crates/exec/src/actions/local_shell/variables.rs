//! The step's input as `INPUT_<KEY>` variables.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use rondo_machine::{Code, Failure};
use serde_json::Value;

use super::as_text;

/// The system limits each variable, and all of them together.
const ONE_LIMIT_KIB: usize = 120;
const ALL_LIMIT_KIB: usize = 512;
/// The largest file that is taken for a script, and searched for the names of variables.
const SCRIPT_LIMIT: u64 = 1 << 20;
/// How many scripts are searched at most.
const MAX_SCRIPTS: usize = 200;

/// A step's input as variables.
pub(super) struct Variables {
    pub set: Vec<(String, String)>,
    /// Why a value is only in the file, if one is and the command does not name that file.
    pub at_risk: Option<String>,
}

/// A variable for each value that one can hold. Fails if the command names one that cannot, in its `sources` or in a
/// script that they lead to: the shell would read it as empty. A value that it does not name is no reason to fail yet,
/// since a step without `default_input` gets all of the run's input.
pub(super) fn of_input<'a>(
    input: &Value,
    sources: impl Iterator<Item = &'a str>,
    cwd: &Path,
) -> Result<Variables, Failure> {
    let (set, unset) = divide(input);
    let Some(first_reason) = unset.values().next() else { return Ok(Variables { set, at_risk: None }) };
    let texts = with_scripts(sources, cwd);
    let words = || texts.iter().flat_map(|text| text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_'));
    if let Some((name, why)) = words().find_map(|word| unset.get_key_value(word)) {
        return Err(refusal(format!("the command reads `${name}`, but {why}")));
    }
    let names_file = words().any(|word| word == "RONDO_INPUT");
    Ok(Variables { set, at_risk: if names_file { None } else { Some(first_reason.clone()) } })
}

/// The failure of a command that lacks a value.
pub(super) fn refusal(message: String) -> Failure {
    Failure::new(Code::InvalidInput, message)
        .with_hint(r#"read the value from the JSON file that "$RONDO_INPUT" names"#)
}

/// `sources`, the text of each file that they name, and so on.
fn with_scripts<'a>(sources: impl Iterator<Item = &'a str>, cwd: &Path) -> Vec<String> {
    let mut texts = Vec::from_iter(sources.map(str::to_owned));
    let (mut seen, mut searched) = (BTreeSet::new(), 0);
    while let Some(text) = texts.get(searched) {
        let words = BTreeSet::from_iter(text.split(|c: char| c.is_whitespace() || "\"';|&<>()`".contains(c)));
        let is_script = |path: &PathBuf| path.metadata().is_ok_and(|it| it.is_file() && it.len() <= SCRIPT_LIMIT);
        let paths = words.into_iter().map(|word| cwd.join(word)).filter(is_script);
        let new = paths.filter(|path| seen.len() < MAX_SCRIPTS && seen.insert(path.clone()));
        let scripts = Vec::from_iter(new.filter_map(|path| std::fs::read_to_string(path).ok()));
        texts.extend(scripts);
        searched += 1;
    }
    texts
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
