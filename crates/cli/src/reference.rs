//! Keeps docs/commands.md equal to what `--help` says.

use clap::{Arg, Command, CommandFactory};

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/commands.md");
const HEAD: &str = "# Commands

This page lists every command and option, in the groups of `rondo --help`. It is generated from the help text:
`RONDO_REWRITE=1 cargo test -p rondo-cli reference` writes it again.

Results go to stdout, and progress to stderr. Every command takes `--json`, which prints exactly one JSON value.
A request that is refused prints `{\"error\": {\"code\", \"message\", \"hint\", \"diagnostics\"}}`.

| Exit code | |
|---|---|
| 0 | Done |
| 1 | The run failed, or the request was refused |
| 2 | Bad usage, an unknown name, or a mistake in a definition |
| 3 | The run waits |
| 130 | The run was cancelled |
";

fn describe(command: &Command, page: &mut String) {
    if !command.has_subcommands() {
        let usage = command.clone().render_usage().to_string();
        let about = command.get_long_about().or(command.get_about()).map(ToString::to_string).unwrap_or_default();
        let (name, usage) = (command.get_bin_name().unwrap_or_default(), usage.trim_start_matches("Usage: "));
        *page += &format!("\n### `{name}`\n\n{}.\n\n```text\n{usage}\n```\n", about.trim_end_matches('.'));
        let is_own = |arg: &&Arg| !arg.is_hide_set() && !arg.is_global_set() && arg.get_id() != "help";
        let rows: String = command.get_arguments().filter(is_own).map(row).collect();
        if !rows.is_empty() {
            *page += &format!("\n| Argument | |\n|---|---|\n{rows}");
        }
    }
    command.get_subcommands().filter(|inner| !inner.is_hide_set()).for_each(|inner| describe(inner, page));
}

fn row(arg: &Arg) -> String {
    let mut help = arg.get_help().map(ToString::to_string).unwrap_or_default();
    if arg.get_action().takes_values() {
        let values: Vec<_> = arg.get_possible_values().iter().map(|value| format!("`{}`", value.get_name())).collect();
        if !values.is_empty() {
            help += &format!(". One of {}", values.join(", "));
        }
        help.extend(arg.get_default_values().iter().map(|value| format!(". Default: `{}`", value.display())));
    }
    let short = arg.get_short().map(|short| format!("-{short}, ")).unwrap_or_default();
    format!("| `{}` | {} |\n", format!("{short}{arg}").replace('|', "\\|"), help.replace('|', "\\|"))
}

#[test]
fn the_command_reference_matches_the_help() {
    let mut command = crate::commands::Cli::command();
    command.build();
    let mut page = HEAD.to_owned();
    for group in crate::commands::GROUPS {
        page += &format!("\n## {}\n", group.title);
        group.commands(&command).for_each(|inner| describe(inner, &mut page));
    }
    if std::env::var_os("RONDO_REWRITE").is_some() {
        std::fs::write(PAGE, &page).unwrap();
    }
    let is_current = std::fs::read_to_string(PAGE).is_ok_and(|written| written == page);
    assert!(is_current, "docs/commands.md is out of date: run this test with RONDO_REWRITE=1");
}
