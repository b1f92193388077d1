//! A project and its recording as one text that holds no path of the machine, and back.
//!
//! The text is a row of sections, each led by a line `=== NAME`: `recorded_at`, `recording`, `repository`, `rows`,
//! and one for each file, named by its path. The database's schema is kept once for a whole set, in [`SCHEMA`].

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use jiff::Timestamp;
use rondo_testkit::Project;
use walkdir::{DirEntry, WalkDir};

use super::recording::Recording;
use super::repository::Repository;
use super::scripted::Scripted;
use super::times;
use crate::sql;

/// The name of the file that holds a set's schema.
pub const SCHEMA: &str = "schema.sql";

const HEADING: &str = "\n=== ";

/// Files and folders that are kept in another form, made anew on restoring, or not needed.
const LEFT_OUT: [&str; 12] = [
    "launched",
    "rondo.db",
    "rondo.db-wal",
    "rondo.db-shm",
    "objects",
    "index",
    "locks",
    "hooks",
    "logs",
    "description",
    "exclude",
    "COMMIT_EDITMSG",
];

/// The project as text. Nothing may be running in it.
pub fn save(project: &Scripted, recording: &Recording, recorded_at: Timestamp) -> String {
    let mut sections = vec![
        ("recorded_at".to_owned(), recorded_at.to_string()),
        ("recording".to_owned(), serde_json::to_string(recording).unwrap()),
        ("repository".to_owned(), serde_json::to_string(&Repository::read(project.path())).unwrap()),
        ("rows".to_owned(), sql::rows(project)),
    ];
    let is_kept = |entry: &DirEntry| !LEFT_OUT.iter().any(|name| entry.file_name() == *name);
    for folder in [project.path().to_owned(), project.home(), project.bin()] {
        for entry in WalkDir::new(folder).sort_by_file_name().into_iter().filter_entry(is_kept).map(Result::unwrap) {
            if entry.file_type().is_file() {
                sections.push((entry.path().display().to_string(), fs::read_to_string(entry.path()).unwrap()));
            }
        }
    }

    let mut text = String::new();
    for (name, content) in sections {
        assert!(!content.contains(HEADING), "{name} holds a line that reads as a heading");
        text += &format!("{HEADING}{name}\n{content}");
    }
    for (placeholder, value) in placeholders(project) {
        text = text.replace(&value, placeholder);
    }
    text
}

/// A new project, in which `binary` finds all that [`save`] kept.
pub fn restore(text: &str, schema: &str, binary: &Path) -> (Scripted, Recording) {
    let project = Scripted::around(Project::plain(binary));
    let mut text = times::bring_forward(text, sections(text)["recorded_at"].parse().unwrap());
    for (placeholder, value) in placeholders(&project) {
        text = text.replace(placeholder, &value);
    }

    let sections = sections(&text);
    for (name, content) in &sections {
        if Path::new(name).is_absolute() {
            write_file(&project, Path::new(name), content);
        }
    }
    // The recorded scripts keep their notes in the user's home.
    project.config("execution.sandbox = 'off'");
    serde_json::from_str::<Repository>(sections["repository"]).unwrap().write(project.path());
    sql::load(&project, &sql::with_rows(schema, sections["rows"]));
    (project, serde_json::from_str(sections["recording"]).unwrap())
}

fn sections(text: &str) -> BTreeMap<&str, &str> {
    text.split(HEADING).skip(1).map(|section| section.split_once('\n').unwrap()).collect()
}

fn write_file(project: &Project, path: &Path, content: &str) {
    if path.starts_with(project.bin()) {
        // The name may be a link to one of the machine's programs, which must not be written through.
        let _ = fs::remove_file(path);
        fs::write(path, content).unwrap();
        fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
        return;
    }
    if path.starts_with(project.home().join("store/blobs")) {
        let name = rondo_testkit::sha256(content.as_bytes());
        assert!(path.ends_with(name), "{} holds a path or a time, so its name no longer fits it", path.display());
    }
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, content).unwrap();
}

/// What stands in an archive for each thing that differs between projects.
fn placeholders(project: &Scripted) -> [(&'static str, String); 4] {
    [
        ("@ROOT@", project.path().display().to_string()),
        ("@SCRATCH@", project.path().parent().unwrap().display().to_string()),
        ("@WORKSPACE@", project.workspace_id()),
        ("@MODEL@", project.model.url().to_owned()),
    ]
}
