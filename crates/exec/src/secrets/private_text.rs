//! What is secret in the text of a private file, such as `.env`.

use std::collections::BTreeSet;

use rondo_git::Repo;
use rondo_machine::Failure;
use rondo_sandbox::{SHORTEST_REAL_SECRET, SHORTEST_SECRET, secrets_in_line};

/// A file with more lines is not compared with the repository's.
const MOST_LINES: usize = 50;

/// The values and lines of `texts` that `repo` has anyway, as it has the placeholders of an example file.
pub(super) fn public_in(repo: &Repo, texts: &[String]) -> Result<BTreeSet<String>, Failure> {
    let values = texts.iter().flat_map(|text| text.lines().flat_map(secrets_in_line));
    let lines = texts.iter().flat_map(|text| telling_lines(text).take(MOST_LINES));
    Ok(repo.mentioned(&Vec::from_iter(values.chain(lines)))?.into_iter().map(String::from).collect())
}

/// The secret values in `texts`, and each whole text that is more than a copy of an example file.
pub(super) fn secrets_in(texts: &[String], public: &BTreeSet<String>) -> Vec<String> {
    let mut secrets = Vec::new();
    for text in texts {
        let values = text.lines().flat_map(secrets_in_line);
        secrets.extend(values.filter(|value| !public.contains(*value)).map(String::from));
        if text.trim().len() >= SHORTEST_REAL_SECRET && telling_lines(text).any(|line| !public.contains(line)) {
            secrets.push(text.clone());
        }
    }
    secrets
}

/// The lines that are neither comments, nor so short that any repository has them.
fn telling_lines(text: &str) -> impl Iterator<Item = &str> {
    text.lines().filter(|line| line.trim().len() >= SHORTEST_SECRET && !line.starts_with('#'))
}
