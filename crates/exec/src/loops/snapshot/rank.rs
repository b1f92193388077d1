//! Orders files by how much they have to do with a request.

use std::collections::{HashMap, HashSet};

use super::Snapshot;

/// How much text is read to rank by contents. Files past it are ranked by their paths.
const SCAN_BUDGET: usize = 32 << 20;
const SCAN_PER_FILE: usize = 64 << 10;

/// Scores. A word is worth up to about 1 in a file's contents, and more the fewer files hold it.
const NAMED_BY_PATH: f64 = 1e6;
const NAMED: f64 = 1e3;
const WORD_IN_PATH: f64 = 3.0;
const GUIDE: f64 = 1.5;
const GENERATED: f64 = -1e2;

const GUIDES: &[&str] = &["AGENTS.md", "CLAUDE.md", "CONTRIBUTING.md", "README.md"];
const GENERATED_ENDINGS: &[&str] =
    &[".lock", "-lock.json", "-lock.yaml", ".sum", ".min.js", ".min.css", ".map", ".svg"];

pub(super) fn by_relevance<'a>(snapshot: &'a Snapshot, subject: &str) -> Vec<&'a str> {
    let subject_words = subject.to_lowercase();
    let wanted: HashSet<_> = words(&subject_words).collect();
    let shared = |text: &str| -> HashSet<&str> {
        words(&text.to_lowercase()).filter_map(|word| wanted.get(word).copied()).collect()
    };
    let mentions = mentions(subject);
    let mut files: Vec<_> = snapshot.files.iter().map(|file| (file.as_str(), standing(file, &mentions))).collect();

    let in_paths: Vec<_> = files.iter().map(|(file, _)| shared(file)).collect();
    add_scores(&mut files, &in_paths, WORD_IN_PATH);
    let mut scanned = 0;
    let in_contents: Vec<_> = files
        .iter()
        .map(|(file, _)| {
            let text = (scanned < SCAN_BUDGET).then(|| snapshot.read(file)).flatten().unwrap_or_default();
            let head = &text[..text.floor_char_boundary(SCAN_PER_FILE)];
            scanned += head.len();
            shared(head)
        })
        .collect();
    add_scores(&mut files, &in_contents, 1.0);
    files.into_iter().map(|(file, _)| file).collect()
}

/// What a file's name alone says.
fn standing(file: &str, mentions: &HashSet<&str>) -> f64 {
    let name = file.rsplit('/').next().unwrap_or(file);
    match () {
        () if mentions.contains(file) => NAMED_BY_PATH,
        () if name.contains('.') && mentions.contains(name) => NAMED,
        () if GENERATED_ENDINGS.iter().any(|ending| name.ends_with(ending)) => GENERATED,
        () if GUIDES.contains(&file) => GUIDE,
        () => 0.0,
    }
}

/// Whatever in `subject` may be a path, and each of its endings.
fn mentions(subject: &str) -> HashSet<&str> {
    let tokens = subject.split(|c: char| !c.is_alphanumeric() && !"._-/@+".contains(c));
    let paths = tokens.map(|token| token.trim_end_matches('.')).chain(subject.lines()).filter(|it| it.len() <= 1024);
    paths.flat_map(|path| path.match_indices('/').map(|(at, _)| &path[at + 1..]).chain([path])).collect()
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric()).filter(|word| word.len() > 2)
}

/// Adds each file's words, the rare ones weighing most, and sorts. Ties keep their order.
fn add_scores(files: &mut [(&str, f64)], found: &[HashSet<&str>], weight: f64) {
    let mut holders = HashMap::<&str, f64>::new();
    for word in found.iter().flatten() {
        *holders.entry(word).or_default() += 1.0;
    }
    let all = files.len() as f64 + 1.0;
    for ((_, score), words) in files.iter_mut().zip(found) {
        // Whole thousandths add up the same in any order, so one tree always gives one snapshot.
        let rarity: f64 = words.iter().map(|word| (1e3 * (all / holders[word]).ln() / all.ln()).round()).sum();
        *score += weight * rarity / 1e3;
    }
    files.sort_by(|(_, a), (_, b)| b.total_cmp(a));
}
