//! Files as editors and other systems save them: the same result, or a message that names the cause.

use std::fs;

use rondo_testkit::Project;
use serde_json::json;

const JOB: &str = ".orbit/resources/job.yaml";
const FILES: [(&str, &str); 5] = [
    (
        JOB,
        "schemaVersion: 2\nkind: Job\nmetadata:\n  name: job\nspec:\n  state: enabled\n  steps:\n    - id: rest\n      \
         target: activity:sleep\n      when: false\n  output: |\n    Grüße,\n    {{ input.name }}\n",
    ),
    (".orbit/routines/a.yaml", "# café\nschemaVersion: 1\nname: a\ntrigger:\n  cron: 0 3 * * *\ntarget: job:job\n"),
    (".orbit/tests/a.yaml", "name: a\njob: job\ninput:\n  name: Zoë\nexpect:\n  output: |\n    Grüße,\n    Zoë\n"),
    (".orbit/config.toml", "# café\n[workflow]\nbase_branch = \"main\"\n"),
    ("input.json", "{\n  \"name\": \"Zoë\"\n}\n"),
];
const RUN: [&str; 4] = ["run", "job", "--input-json", "@input.json"];

fn project(save: fn(&str) -> String) -> Project {
    let project = crate::project();
    FILES.iter().for_each(|(name, text)| project.write(name, &save(text)));
    project
}

#[test]
fn byte_order_marks_and_line_ends_change_nothing() {
    let ways: [fn(&str) -> String; 3] = [
        |text| format!("\u{feff}{}", text.replace('\n', "\r\n")),
        |text| text.replacen('\n', "\r\n", 2),
        |text| format!("\n{text}\n\n"),
    ];
    for project in ways.map(project) {
        assert_eq!(project.json(&["check"])["checked"], 3);
        assert_eq!(project.json(&RUN)["output"], json!("Grüße,\nZoë\n"));
        assert_eq!(project.json(&["routine", "list"])[0]["cron"], "0 3 * * *");
        project.rondo(&["test"]).exits(0).prints("1 passed");
    }
}

#[test]
fn another_encoding_is_named_as_the_cause() {
    let project = project(str::to_owned);
    for (name, text) in FILES {
        let utf16 = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
        let latin1 = text.chars().map(|c| c as u8).collect();
        let ascii = text.replace(|c: char| !c.is_ascii(), "");
        for bytes in [utf16(&format!("\u{feff}{text}")), utf16(&ascii), latin1] {
            fs::write(project.path().join(name), bytes).unwrap();
            let command: &[&str] = if name == "input.json" { &RUN } else { &["check"] };
            project.rondo(command).exits(2).tells(name).tells("not UTF-8");
        }
        project.write(name, text);
    }
}

#[test]
fn what_comes_along_from_a_web_page_is_named_as_the_cause() {
    let (project, text) = (project(str::to_owned), FILES[0].1);
    for (pasted, cause) in [
        (format!("```yaml\n{text}```\n"), "Markdown fence"),
        (text.replacen(": ", ":\u{a0}", 1), "no-break space"),
        (text.replace("kind: Job", "kind: JOB"), "did you mean `Job`?"),
    ] {
        project.write(JOB, &pasted);
        project.rondo(&["check"]).exits(2).tells(cause);
    }
}
