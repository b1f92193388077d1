//! How often a ship has git walk a whole working tree, which is most of its own time in a large repository.

use std::collections::BTreeMap;
use std::fs;

use super::{APPROVE, WRITE, project};

/// Whether git looks at every file on disk when it is called with `words`.
fn walks(words: &[&str]) -> bool {
    let has = |word| words.contains(&word);
    let is_for_some_files = words.iter().any(|word| word.starts_with(":(literal)"));
    let may_walk = ["status", "diff", "commit", "reset", "--others", "--refresh", "-u"].into_iter().any(has);
    may_walk && !is_for_some_files
}

#[test]
fn a_ship_walks_each_working_tree_no_more_often_than_it_must() {
    let project = project(WRITE, APPROVE);
    project.config("workflow.check = 'true'");
    project.json(&["ship", "--new", "Warm the clean folder"]);
    let (git, log) = (fs::read_link(project.bin().join("git")).unwrap(), project.beside("calls"));
    project.script("git", &format!(r#"echo "${{PWD##*/}}|$*" >> '{}'; exec '{}' "$@""#, log.display(), git.display()));

    let run = project.json(&["ship", "--new", "Be counted"]);

    let calls = fs::read_to_string(log).unwrap();
    let mut counts = BTreeMap::new();
    for (folder, call) in calls.lines().filter_map(|line| line.split_once('|')) {
        if walks(&Vec::from_iter(call.split(' '))) {
            *counts.entry(folder).or_insert(0) += 1;
        }
    }
    let checkout = project.path().file_name().unwrap().to_str().unwrap();
    // The worktree: 3 to make it, 2 for each agent, 3 and 2 for the checks, 7 to land and 1 to remove it.
    // The clean folder: 4 for the change, and none for the base, whose pass is remembered.
    // The checkout: 1, for its environment files.
    assert_eq!(counts, BTreeMap::from([(run["id"].as_str().unwrap(), 20), ("clean", 4), (checkout, 1)]), "{calls}");
}
