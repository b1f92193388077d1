//! What a model is shown of a repository, and what it never is.

use std::os::unix::fs::symlink;

use rondo_testkit::TestRepo;

use super::*;

fn ask(snapshot: &Snapshot, read_files: &[&str], search: &[&str]) -> String {
    let owned = |texts: &[&str]| texts.iter().map(ToString::to_string).collect();
    snapshot.answer(&Ask { read_files: owned(read_files), search: owned(search) }).text
}

#[test]
fn ignored_binary_and_secret_files_stay_out_even_when_asked_for() {
    let repo = TestRepo::new();
    repo.write(".gitignore", "/out\n");
    repo.write("src/main.zig", "\u{feff}visible\r\n```\r\n");
    repo.write(".env.example", "KEY=template");
    repo.commit("deploy/.env.production", "HIDDEN");
    for name in ["out/log", ".env", "prod.env", ".git/note", "../outside"] {
        repo.write(name, "HIDDEN");
    }
    repo.write("logo.png", "HIDDEN\0");
    symlink(".env", repo.path().join("link")).unwrap();
    let snapshot = Snapshot::of(repo.path()).unwrap();

    let outside = repo.beside("outside").display().to_string();
    let names = [
        ".env",
        "deploy/.env.production",
        "prod.env",
        "out/log",
        "logo.png",
        "link",
        ".git/note",
        "../outside",
        &outside,
    ];
    let page = snapshot.render(&names.join(" ")).text;
    assert!(page.contains("````\nvisible\n```\n````") && page.contains("KEY=template"), "{page}");
    let answer = ask(&snapshot, &names, &["HIDD"]);
    assert_eq!(answer.matches("Not shown").count(), names.len());
    assert!(!page.contains("HIDDEN") && !answer.contains("HIDDEN"), "{page}{answer}");
}

#[test]
fn a_large_repository_fits_the_budget_with_the_relevant_files_first() {
    let repo = TestRepo::new();
    for n in 0..900 {
        repo.write(&format!("app/module{}/ordinary_file_{n}.go", n % 30), &"the usual filler\n".repeat(40));
    }
    repo.write("zz/a.go", "func RoundCents() {}\n");
    repo.write("zz/invoice.go", "package zz\n");
    repo.write("zz/named.txt", "plain\n");
    let snapshot = Snapshot::of(repo.path()).unwrap();

    let page = snapshot.render("Fix the invoice total: RoundCents is off. See `zz/named.txt`.").text;
    assert!((BUDGET - SMALLEST_PART..=BUDGET).contains(&page.len()), "{}", page.len());
    let shown: Vec<_> = page.lines().filter_map(|line| line.strip_prefix("## ")).take(4).collect();
    assert_eq!(shown, ["zz/named.txt", "zz/invoice.go", "README.md", "zz/a.go"]);
    assert!(page.contains("app/module7/ (30 files)"));

    let answer = ask(&snapshot, &["app/module7/"], &["func Round"]);
    assert!(answer.contains("app/module7/ordinary_file_877.go") && answer.contains("zz/a.go:1: func RoundCents"));
}

#[test]
fn a_long_file_is_read_in_parts_that_join_up() {
    let repo = TestRepo::new();
    repo.write("long.txt", &(1..=6000).map(|n| format!("line {n}\n")).collect::<String>());
    let snapshot = Snapshot::of(repo.path()).unwrap();

    let first = ask(&snapshot, &["long.txt"], &[]);
    let next = first.rsplit('`').nth(1).unwrap();
    let both = format!("{first}{}", ask(&snapshot, &[next], &[]));
    let numbers: Vec<u32> = both.lines().filter_map(|line| line.strip_prefix("line ")?.parse().ok()).collect();
    assert_eq!(numbers, (1..=6000).collect::<Vec<_>>());
    assert!(ask(&snapshot, &["long.txt"; 10], &[]).contains("no room left"));
}
