//! The tree, its limits, and how mistakes are placed and shown.

use serde_json::{Value, json};

use super::*;
use crate::diagnostic::MAX_REPORTED;

fn read<T>(text: &str, reader: impl Fn(Field<'_>) -> Option<T>) -> (Vec<T>, Vec<Diagnostic>) {
    let file = SourceFile::new("a.yaml", text.to_owned());
    let (values, found): (Vec<_>, Vec<_>) = parse(&file).iter().map(|document| document.read(&file, &reader)).unzip();
    (values.into_iter().flatten().collect(), found.concat())
}

fn values(text: &str) -> Vec<Value> {
    let (values, found) = read(text, |root| Some(root.json()));
    assert_eq!(found, []);
    values
}

fn fault(text: &str) -> String {
    let (_, found) = read(text, |_| Some(()));
    assert_eq!(found.len(), 1, "{found:#?}");
    found[0].to_string()
}

#[test]
fn scalars_follow_yaml_1_2() {
    let text = "[no, on, y, 2024-01-02, 1_000, 1:30, inf, ., true, ~, -3, 0x1f, 0o17, 1e3, .5, '7', !!str 8]";
    let expected = json!([
        "no",
        "on",
        "y",
        "2024-01-02",
        "1_000",
        "1:30",
        "inf",
        ".",
        true,
        null,
        -3,
        31,
        15,
        1000.0,
        0.5,
        "7",
        "8"
    ]);
    assert_eq!(values(text), [expected]);
    assert!(fault("a: .inf").contains("not a finite number"));
}

#[test]
fn a_file_as_people_save_it_reads_like_a_clean_one() {
    let clean = "a: |\n  один\n  二\nb: [1, 2]\n---\nc: d\n";
    let saved = "\u{feff}#\ta\tcomment\r\n%YAML 1.2\r\n---\r\na: |\r\n  один\r\n  二\r\nb: [1, 2]\t# x\r\n---\r\nc: d\r\n---\r\n# end";
    assert_eq!(values(saved), values(clean));
    assert_eq!(values(clean).len(), 2);
}

#[test]
fn json_text_reads_as_json() {
    let text = r#"{"a":"\ud83d\ude00 \/ \u0000","b":[1.5e-7,18446744073709551615,null],"<<":{"c":"x: y #z"}}"#;
    assert_eq!(values(text), [serde_json::from_str::<Value>(text).unwrap()]);
}

#[test]
fn written_keys_win_over_merged_ones_and_earlier_maps_over_later() {
    let merged = &values("a: &a {x: 1, y: 1}\nb: &b {y: 2, z: 2}\nc: {<<: [*a, *b], x: 3}")[0];
    assert_eq!(merged["c"], json!({"x": 3, "y": 1, "z": 2}));
    assert!(fault("a: {<<: 1}").contains("`<<` takes a map"));
}

#[test]
fn a_duplicate_key_names_both_lines() {
    assert_eq!(
        fault("a: 1\nb: 2\na: 3"),
        "a.yaml:3:1: error: duplicate key `a` (it is first given on line 1; keep one)"
    );
}

#[test]
fn a_syntax_error_spoils_only_its_own_document() {
    let (values, found) = read("a: 1\n---\nb: \"open\n---\nc: 3\n---\nd:\n\t- 4\n", |root| Some(root.json()));
    assert_eq!(values, [json!({"a": 1}), json!({"c": 3})]);
    assert_eq!(found.len(), 2);
    assert_eq!((found[1].line, found[1].hint.as_deref()), (8, Some("indent with spaces, not tabs")));
}

#[test]
fn an_unquoted_template_or_tag_is_told_to_use_quotes() {
    for text in ["a: {{ input.x }}", "a: {{ input.x }} == 1", "a: !important"] {
        let (_, found) = read(text, |_| Some(()));
        assert!(!found.is_empty() && found.iter().all(|it| it.to_string().contains("needs quotes")), "{found:?}");
    }
}

#[test]
fn runaway_and_circular_aliases_are_refused() {
    let levels = (1..40).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}, *a{0}]\n", n - 1));
    assert!(fault(&format!("a0: &a0 [x]\n{}", levels.collect::<String>())).contains("limit of 32 MiB"));
    assert!(fault("a: &a [*a]").contains("inside the value that it names"));
}

#[test]
fn deep_nesting_is_refused_however_it_is_written() {
    let aliased = (1..200).map(|n| format!("a{n}: &a{n} [*a{}]\n", n - 1)).collect::<String>();
    for text in ["[".repeat(100_000), "- ".repeat(100_000), format!("a0: &a0 []\n{aliased}")] {
        assert!(fault(&text).contains("112 levels"), "{}", fault(&text));
    }
}

#[test]
fn a_file_over_the_size_limit_is_refused() {
    assert!(fault(&"#".repeat(MAX_FILE_BYTES + 1)).contains("limit of 8 MiB"));
}

#[test]
fn a_misspelt_key_is_one_error_with_a_column_in_characters() {
    let reader = |root: Field<'_>| {
        root.map()?.require("список")?.each(|item| item.fields(&["name", "я"])?.require("name").map(drop))
    };
    let (_, found) = read("\u{feff}список: [{я: 日本語, nmae: x}]", reader);
    let expected = json!([{
        "severity": "error", "message": "unknown key `nmae` in an entry of `список`", "file": "a.yaml",
        "line": 1, "column": 19, "field": "список[0].nmae", "hint": "did you mean `name`?",
    }]);
    assert_eq!(json!(found), expected);
}

#[test]
fn a_diagnostic_shows_its_line_underlined_with_or_without_colour() {
    let (_, found) = read("a: 1\r\nsha: \"x \\t biuld y\"\r\n", |root| {
        let field = root.map()?.get("sha")?;
        root.report().error(field.span_of(4..9), "no such step").suggest("biuld", ["build"]);
        Some(())
    });
    let expected = "error: no such step\n  ┌─ a.yaml:2:12\n  │\n2 │ sha: \"x \\t biuld y\"\n  │            ^^^^^\n  │\n  = did you mean `build`?\n\n";
    assert_eq!(found[0].render(false), expected);
    assert!(found[0].render(true).contains("\u{1b}["));
}

#[test]
fn what_is_shown_is_bounded_and_holds_no_control_characters() {
    let keys: String = (0..5000).map(|n| format!("\"k\\e{n}\": 1, ")).collect();
    let (_, found) = read(&format!("{{{keys}}}"), |root| root.fields(&["a"]).map(drop));
    assert_eq!(found.len(), MAX_REPORTED + 1);
    assert!(found[MAX_REPORTED].message.contains("the rest are not shown"));
    let shown = found[100].render(false);
    assert!(shown.len() < 1000 && !shown.contains('\u{1b}'), "{shown}");
}
