//! Plans, from a model's reply to the files on disk.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use rondo_machine::Code;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::*;

fn parse(text: &str) -> Result<Plan, UnusableReply> {
    reply::object(text, Plan::KEYS).and_then(Plan::from_object)
}

fn folder(files: &[(&str, &str)]) -> TempDir {
    let root = TempDir::new().unwrap();
    for (path, content) in files {
        let place = root.path().join(path);
        fs::create_dir_all(place.parent().unwrap()).unwrap();
        fs::write(place, content).unwrap();
    }
    root
}

fn contents(root: &Path) -> Vec<(String, String)> {
    fuzz::contents(root).into_iter().map(|(path, bytes)| (path, String::from_utf8(bytes).unwrap())).collect()
}

fn changes(root: &TempDir, operations: Value) -> Result<Vec<Change>, UnusableReply> {
    simulate(root.path(), &parse(&json!({ "operations": operations }).to_string())?.operations)
}

fn create(path: &str) -> Value {
    json!({"operation": "create", "path": path, "content": "new\n"})
}

fn edit(path: &str, old: &str, new: &str) -> Value {
    json!({"operation": "replace_text", "path": path, "old_content": old, "new_content": new})
}

const PLAN: &str = r#"{"operations":[{"operation":"create","path":"a.md","content":"```\n{\"result\":1}\n```"}]}"#;

#[test]
fn a_plan_is_found_fenced_or_in_prose() {
    let bare = parse(PLAN).unwrap();
    assert_eq!(bare.operations.len(), 1);
    for wrapped in [
        format!("```json\n{PLAN}\n```"),
        format!("\u{feff}Given `fn f() {{}}`, {{\"a\": 1}} and {{\"b\"}}, do this:\r\n```\r\n{PLAN}\r\n```\r\nDone {{"),
        format!("<think>maybe {{\"operations\": []}}</think>{PLAN}"),
        format!("{PLAN} I repeat: {PLAN}"),
    ] {
        assert_eq!(parse(&wrapped).as_ref(), Ok(&bare), "{wrapped}");
    }
}

#[test]
fn a_malformed_plan_is_refused_with_its_fault() {
    let too_many = json!({"operations": vec![create("a"); 1001]}).to_string();
    let too_large = json!({"result": "x".repeat(16 << 20)}).to_string();
    for (text, fault) in [
        ("Sorry, I cannot.", "no JSON object with `operations`"),
        (&PLAN[..PLAN.len() - 2], "not valid JSON"),
        (r#"{"operations": [oops, {"result": "fragment"}]}"#, "not valid JSON"),
        (r#"{"result": "a"} or {"result": "b"}"#, "more than one answer"),
        (r#"{"operations": {}}"#, "must be a list"),
        (r#"{"operations": [{"operation": "move", "path": "a"}]}"#, "operation 1: unknown variant `move`"),
        (r#"{"operations": [{"operation": "create", "path": "a"}]}"#, "missing field `content`"),
        (r#"{"operations": [{"operation": "delete", "path": "a", "force": 1}]}"#, "unknown field `force`"),
        (r#"{"operations": [], "commit_message": 7}"#, "`commit_message`"),
        (&too_many, "the limit is 1,000"),
        (&too_large, "16 MiB"),
    ] {
        let UnusableReply(why) = parse(text).unwrap_err();
        assert!(why.contains(fault), "{why} should say {fault}");
    }
}

#[test]
fn garbage_is_refused_or_stays_inside_the_folder() {
    let pieces = ["{", "}", "[", "]", "\"", "\\", ":", ",", "\n", "é", "🦀", "../", "/", ".git/", "```", "\0", "null"];
    let seed = json!({"operations": [create("src/é.rs"), edit("a.txt", "one\n", "two\n")], "commit_message": "m"});
    let mut random = fastrand::Rng::with_seed(7);
    let mut applied = 0;
    for _ in 0..3000 {
        let mut text = seed.to_string();
        for _ in 0..random.usize(1..4) {
            let start = text.floor_char_boundary(random.usize(..=text.len()));
            let end = text.floor_char_boundary(start + random.usize(..3));
            text.replace_range(start..end, random.choice(pieces).unwrap());
        }
        applied += usize::from(fuzz::plan(&text));
    }
    assert!(applied > 10, "the mutations should leave some plans usable");
}

#[test]
fn paths_outside_the_project_are_refused() {
    let root = folder(&[("file", "x"), ("dir/a", "x"), ("module/.git", "gitdir: elsewhere")]);
    let outside = folder(&[]);
    symlink(outside.path(), root.path().join("link")).unwrap();
    symlink(outside.path().join("absent"), root.path().join("dangling")).unwrap();
    let absolute = outside.path().join("a").display().to_string();
    for (path, fault) in [
        (absolute.as_str(), "absolute"),
        ("../a", "`..`"),
        ("dir/../../a", "`..`"),
        ("", "plain"),
        ("./a", "plain"),
        ("a//b", "plain"),
        ("a\\b", "backslash"),
        ("a\0b", "control"),
        (".git/hooks/pre-commit", ".git"),
        ("dir/.GiT/config", ".git"),
        (".g\u{200c}it/config", ".git"),
        (".git", ".git"),
        ("link/a", "symlink"),
        ("dangling", "symlink"),
        ("module/a", "submodule"),
        ("dir", "folder"),
        ("file/a", "`file` is a file"),
        (&"x".repeat(256), "limit"),
    ] {
        let UnusableReply(why) = changes(&root, json!([create(path)])).unwrap_err();
        assert!(why.contains(fault), "{why} should say {fault}");
    }
    assert_eq!(changes(&root, json!([create(".gitignore"), create(".github/a b.yml")])).unwrap().len(), 2);
}

#[test]
fn an_inapplicable_operation_is_named() {
    let root = folder(&[("a", "aaa"), (".env", "KEY=1")]);
    fs::write(root.path().join("latin"), b"caf\xe9").unwrap();
    for (operation, fault) in [
        (create("a"), "operation 2: a: the file exists"),
        (create("new/inner"), "`new` is a file"),
        (json!({"operation": "replace", "path": "b", "content": ""}), "no such file"),
        (json!({"operation": "delete", "path": "b"}), "no such file"),
        (edit("a", "b", "c"), "not in the file"),
        (edit("a", "aa", "c"), "more than once"),
        (edit("a", "", "c"), "empty"),
        (edit("latin", "caf", "c"), "not UTF-8"),
        (edit(".env", "KEY", "c"), "secrets"),
    ] {
        let UnusableReply(why) = changes(&root, json!([create("new"), operation])).unwrap_err();
        assert!(why.contains(fault), "{why} should say {fault}");
    }
}

#[test]
fn edits_keep_line_endings_byte_order_marks_and_modes() {
    let root = folder(&[
        ("dos", "\u{feff}one\r\ntwo\r\nthree\r\n"),
        ("mixed", "é\r\nb\nc\nd\r\ne\r\n"),
        ("run.sh", "exit 1\n"),
        ("whole", "\u{feff}old\r\n"),
    ]);
    fs::set_permissions(root.path().join("run.sh"), fs::Permissions::from_mode(0o750)).unwrap();
    let operations = json!([
        edit("dos", "one\ntwo\n", "1\n2\n2.5\n"),
        edit("dos", "\nthree", "\r\n3"),
        edit("mixed", "b\nc", "B\nC"),
        {"operation": "replace", "path": "run.sh", "content": "exit 0\r\n"},
        {"operation": "replace", "path": "whole", "content": "a\nb\n"},
    ]);
    apply(root.path(), &changes(&root, operations).unwrap()).unwrap();
    let expected = folder(&[
        ("dos", "\u{feff}1\r\n2\r\n2.5\r\n3\r\n"),
        ("mixed", "é\r\nB\nC\nd\r\ne\r\n"),
        ("run.sh", "exit 0\n"),
        ("whole", "\u{feff}a\r\nb\r\n"),
    ]);
    assert_eq!(contents(root.path()), contents(expected.path()));
    assert_eq!(fs::metadata(root.path().join("run.sh")).unwrap().permissions().mode() & 0o777, 0o750);
}

const BEFORE: &[(&str, &str)] = &[("a", "x\n"), ("b", "becomes a folder\n"), ("old/c", "goes\n"), ("z", "z\n")];

fn four_kinds(root: &TempDir) -> Vec<Change> {
    let delete = |path| json!({"operation": "delete", "path": path});
    let operations = [edit("a", "x", "x x"), delete("b"), create("b/inner"), delete("old/c"), edit("z", "z", "Z")];
    changes(root, json!(operations)).unwrap()
}

#[test]
fn applying_again_after_a_crash_at_any_point_converges() {
    let expected = folder(&[("a", "x x\n"), ("b/inner", "new\n"), ("z", "Z\n")]);
    for done in 0..=5 {
        let root = folder(BEFORE);
        let changes = four_kinds(&root);
        apply(root.path(), &changes[..done]).unwrap();
        fs::create_dir(root.path().join(apply::STAGING)).unwrap();
        fs::write(root.path().join(apply::STAGING).join("4"), "half").unwrap();

        apply(root.path(), &changes).unwrap();
        assert_eq!(contents(root.path()), contents(expected.path()), "after {done}");
        assert!(!root.path().join("old").exists());
    }
}

#[test]
fn a_file_edited_after_a_crash_is_kept_and_the_rest_undone() {
    let root = folder(BEFORE);
    let changes = four_kinds(&root);
    apply(root.path(), &changes[..4]).unwrap();
    fs::write(root.path().join("z"), "mine\n").unwrap();

    assert_eq!(apply(root.path(), &changes).unwrap_err().code, Code::Conflict);
    assert_eq!(contents(root.path()), contents(folder(&[&BEFORE[..3], &[("z", "mine\n")]].concat()).path()));
}

#[test]
fn a_write_that_fails_half_way_is_undone() {
    let root = folder(BEFORE);
    let mut all = four_kinds(&root);
    all.extend(changes(&root, json!([create("zz/late")])).unwrap());
    fs::write(root.path().join("zz"), "in the way").unwrap();
    let before = contents(root.path());

    assert_eq!(apply(root.path(), &all).unwrap_err().code, Code::Io);
    assert_eq!(contents(root.path()), before);
}
