//! What must hold of any reply as a plan. The function panics where it does not.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use super::{Plan, apply, reply, simulate};

const FILES: [(&str, &[u8]); 8] = [
    ("outside/secret", b"secret\n"),
    ("project/.git/config", b"[core]\n"),
    ("project/.env", b"KEY=1\n"),
    ("project/module/.git", b"gitdir: elsewhere\n"),
    ("project/a.txt", b"one\r\ntwo\r\n"),
    ("project/mixed", "\u{feff}é\r\r\n\n二\r".as_bytes()),
    ("project/src/main.rs", b"fn main() {}\n"),
    ("project/binary", b"\xff\0"),
];

/// Whether the reply was a plan that could be applied.
pub fn plan(text: &str) -> bool {
    let Ok(plan) = reply::object(text, Plan::KEYS).and_then(Plan::from_object) else { return false };
    let outer = tempfile::tempdir().expect("a temporary folder");
    let root = outer.path().join("project");
    for (path, content) in FILES {
        let place = outer.path().join(path);
        fs::create_dir_all(place.parent().unwrap_or(&root)).and_then(|()| fs::write(&place, content)).expect(path);
    }
    symlink("../outside", root.join("link")).expect("the folder is writable");
    let mut expected = contents(outer.path());
    let Ok(changes) = simulate(&root, &plan.operations) else { return false };
    for change in &changes {
        let is_guarded = matches!(change.path.split('/').next(), Some("link" | "module")) || change.path == ".env";
        let escapes = change.path.split('/').any(|name| matches!(name, "" | ".." | ".git"));
        assert!(!is_guarded && !escapes, "{:?} was let through", change.path);
        let path = format!("project/{}", change.path);
        assert_eq!(expected.remove(&path), change.before);
        expected.extend(change.after.clone().map(|after| (path, after)));
    }
    // Exactly what was simulated is written, and again after a crash.
    for _ in 0..2 {
        apply(&root, &changes).expect("a plan that was accepted can be written");
        assert_eq!(contents(outer.path()), expected);
    }
    true
}

pub(super) fn contents(root: &Path) -> BTreeMap<String, Vec<u8>> {
    let walk = ignore::WalkBuilder::new(root).standard_filters(false).build();
    let read = |place: &Path| Some((place.strip_prefix(root).ok()?.display().to_string(), fs::read(place).ok()?));
    walk.flatten().filter_map(|entry| read(entry.path())).collect()
}
