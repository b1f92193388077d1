//! What a release wrote, or ran on users' stores, never changes.

use std::fs;
use std::path::Path;

use rondo_testkit::sha256;
use walkdir::WalkDir;

use crate::SOURCE;

/// A line for each folder that must not change: its checksum, and its path in the repository.
const PINS: &str = "crates/cli/tests/fixtures/released.txt";

/// Stops a fixture's writer before it touches a folder that exists.
pub fn refuse_existing(folder: &Path) {
    assert!(!folder.exists(), "{} exists, and a fixture is never written again: name a new one", folder.display());
}

/// One checksum of the names and contents of all files in a folder.
pub fn checksum(folder: &Path) -> String {
    let mut listing = String::new();
    for entry in WalkDir::new(folder).sort_by_file_name().into_iter().map(Result::unwrap) {
        if entry.file_type().is_file() {
            let name = entry.path().strip_prefix(folder).unwrap().display();
            listing += &format!("{}  {name}\n", sha256(&fs::read(entry.path()).unwrap()));
        }
    }
    sha256(listing.as_bytes())
}

fn pins() -> String {
    fs::read_to_string(Path::new(SOURCE).join(PINS)).unwrap()
}

#[test]
fn released_fixtures_and_migrations_are_unchanged() {
    for line in pins().lines() {
        let (pinned, folder) = line.split_once("  ").unwrap();
        assert_eq!(
            checksum(&Path::new(SOURCE).join(folder)),
            pinned,
            "{folder} must never change: undo the edit, and add a new migration or fixture beside it"
        );
    }
}

#[test]
fn the_first_format_and_every_set_of_journals_are_pinned() {
    let mut folders = vec!["crates/store/src/migrations/1".to_owned(), "crates/cli/tests/fixtures/store-1".to_owned()];
    for set in crate::journals::sets() {
        folders.push(format!("crates/cli/tests/fixtures/{}", set.file_name().unwrap().display()));
    }
    let pins = pins();
    for folder in folders {
        let is_pinned = pins.lines().any(|line| line.ends_with(&format!("  {folder}")));
        assert!(is_pinned, "add this line to {PINS}:\n{}  {folder}", checksum(&Path::new(SOURCE).join(&folder)));
    }
}
