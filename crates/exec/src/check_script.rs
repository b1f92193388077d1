//! Makes a check fail with the first of its top-level commands that does.
//!
//! `set -e` alone lets an `a && b` list and a `! command` fail. So each top-level command is followed by a call that
//! gives the same status again, which `set -e` does act on.
//!
//! A pipeline has the status of its last command. `pipefail` is not in every `sh`, and under it `! a | grep b` can pass
//! where it should fail. So a pipeline that ends in a program which passes on any input is refused.

use std::io::{self, ErrorKind, Write};
use std::process::{Command, Stdio};

use rondo_machine::{Code, Failure};

const PRELUDE: &str = r#"set -e; rondo_status() { return "$1"; }; "#;
const SAME_STATUS: &str = r#"rondo_status "$?"; "#;
/// Programs that succeed whatever they read.
const FILTERS: [&str; 12] = ["cat", "cut", "head", "less", "more", "sed", "sort", "tail", "tee", "tr", "uniq", "wc"];

/// What opens a compound command, and what closes it.
const COMPOUNDS: [(&str, &str); 5] = [("(", ")"), ("{", "}"), ("then", "fi"), ("do", "done"), ("case", "esac")];
/// Through how many of those a pipeline is looked for.
const DEEPEST: usize = 3;

/// The source that runs `check`. Lines keep their numbers.
pub(crate) fn of(check: &str) -> Result<String, Failure> {
    refuse_hidden_failure(check)?;
    let is_whole_as_written = !check.trim().contains('\n') && (!check.contains(';') || acts_on_status(check));
    if is_whole_as_written {
        return Ok(check.to_owned());
    }
    let (mut script, mut read) = (PRELUDE.to_owned(), 0);
    for piece in check.split_inclusive(['\n', ';']) {
        if is_whole(&check[..read])? {
            script += SAME_STATUS;
        }
        script += piece;
        read += piece.len();
    }
    Ok(script)
}

/// Whether a line decides for itself what a failure means: it reads `$?`, and not only to print it.
fn acts_on_status(line: &str) -> bool {
    let only_prints = |command: &str| matches!(command.split_whitespace().next(), Some("echo" | "printf"));
    line.split(';').any(|command| command.contains("$?") && !only_prints(command))
}

/// Fails if a pipeline of `check` would succeed although its first command did not.
pub fn refuse_hidden_failure(check: &str) -> Result<(), Failure> {
    if check.split(['\n', ';']).any(|command| command.trim_start().starts_with("set ") && command.contains("pipefail"))
    {
        return Ok(());
    }
    for (at, _) in check.match_indices('|') {
        let (before, after) = (&check[..at], &check[at + 1..]);
        let Some(filter) = last_filter(after) else { continue };
        if is_pipe_of_statement(before, "", 0)? {
            let message = format!("`| {filter}` would let the check pass when the command before it fails");
            let hint = format!(
                "take `| {filter}` out, since Rondo keeps all that a check prints and shows its end; \
                 or run the pipeline with `bash -o pipefail -c`. If that command may fail, add `|| true`"
            );
            return Err(Failure::new(Code::Setup, message).with_hint(hint));
        }
    }
    Ok(())
}

/// Whether a `|` after `before` continues a command whose status counts: not one in a condition or a `$(…)`. The
/// `closers` end the `depth` compound commands that are taken to be open there.
fn is_pipe_of_statement(before: &str, closers: &str, depth: usize) -> io::Result<bool> {
    if is_whole(&format!("{before}\n{closers}"))? {
        // In a comment, a command is as whole with the `|` as without it.
        let is_comment = is_whole(&format!("{before}|\n{closers}"))?;
        // A word may go on after a `$(…)`, and not after a subshell.
        let is_substituted =
            closers.contains(')') && is_whole(&format!("{before}\n{}", closers.replacen(')', ")x", 1)))?;
        return Ok(!is_comment && !is_substituted);
    }
    for (_, closer) in COMPOUNDS.iter().filter(|(opener, _)| depth < DEEPEST && before.contains(opener)) {
        if is_pipe_of_statement(before, &format!("{closers}{closer} "), depth + 1)? {
            return Ok(true);
        }
    }
    Ok(false)
}

/// The filter with which `source` begins, unless a `|`, an `|| true` or an `exit 1` follows its arguments.
fn last_filter(source: &str) -> Option<&'static str> {
    let source = source.replace("\\\n", " ");
    let mut commands = source.trim_start().split(['\n', ';', '#']);
    let command = commands.next()?.split("&&").next()?;
    let only_reports = commands.next().is_some_and(|next| next.trim().trim_end_matches(')') == "exit 1");
    let (command, otherwise) = command.split_once("||").unwrap_or((command, ""));
    let is_last =
        !command.contains(" |") && !matches!(otherwise.trim_matches([' ', ')']), "true" | ":") && !only_reports;
    let is_test = command.starts_with("sort -c");
    let program = command.split_whitespace().next()?.trim_end_matches(')').rsplit('/').next()?;
    FILTERS.into_iter().find(|filter| *filter == program && is_last && !is_test)
}

/// Whether a new command begins after `source`. Only there does the shell take `fi` for a keyword: not inside quotes,
/// a comment, a here-document or a compound command, nor after `&&` or `|`.
fn is_whole(source: &str) -> io::Result<bool> {
    if source.is_empty() || !parses(&format!("if false; then :\n{source}fi\n"))? {
        return Ok(false);
    }
    // `fi` may also follow a `)` or `}` on a continued line, which another command may not.
    Ok(!source.ends_with("\\\n") || parses(&format!("if false; then :\n{source}(:)\nfi\n"))?)
}

/// Asks the shell whether `source` is sound, and runs none of it. It goes in on stdin, since old versions of dash ignore
/// `-n` beside `-c`.
fn parses(source: &str) -> io::Result<bool> {
    let mut shell = Command::new("/bin/sh");
    shell.arg("-n").env_clear().stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
    let mut shell = shell.spawn()?;
    let written = shell.stdin.take().map_or(Ok(()), |mut stdin| stdin.write_all(source.as_bytes()));
    let status = shell.wait()?;
    match (written, status.code()) {
        // It stops reading at a mistake.
        (Err(error), _) if error.kind() != ErrorKind::BrokenPipe => Err(error),
        (_, Some(code)) => Ok(code == 0),
        (_, None) => Err(io::Error::other(format!("`sh -n` ended with {status} while it read the check"))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn run(check: &str) -> (i32, String) {
        let output = Command::new("sh").arg("-c").arg(of(check).unwrap()).output().unwrap();
        (output.status.code().unwrap(), String::from_utf8(output.stdout).unwrap())
    }

    #[test]
    fn any_top_level_command_that_fails_ends_the_check() {
        for (command, code) in [
            ("false && true", 1),
            ("! true", 1),
            ("! true # a comment \\", 1),
            ("(exit 3) &&\n  true", 3),
            ("false \\\n  && true", 1),
            ("if true; then\n  ! true\nfi", 1),
            ("! cat >/dev/null <<END\ntext\nEND", 1),
            ("no-such-program && true", 127),
        ] {
            assert_eq!(run(&format!("true\n\n{command}\necho reached\n")), (code, String::new()), "{command}");
        }
    }

    #[test]
    fn so_does_one_before_a_semicolon() {
        for check in
            ["false; echo reached", "false && true; echo reached", "true\n! true;echo reached;", "false; echo $?"]
        {
            assert_eq!(run(check), (1, String::new()), "{check}");
        }
    }

    #[test]
    fn a_semicolon_that_ends_no_command_means_what_it_did() {
        for (check, printed) in [
            (r#"echo 'a;' "b;" c\; $(echo d; echo e); # f; false"#, "a; b; c; d e\n"),
            ("if false; then :; else echo a; fi; case b in b) echo b;; esac; { echo c; };", "a\nb\nc\n"),
            ("cat <<END; echo b\na; fi\nc;\nEND\necho d", "a; fi\nc;\nb\nd\n"),
            ("(exit 4); got=$?; echo $got", "4\n"),
        ] {
            assert_eq!(run(check), (0, printed.into()), "{check}");
        }
    }

    #[test]
    fn a_pipeline_that_would_hide_a_failure_is_refused() {
        for (check, filter) in [
            ("false | tail", "tail"),
            ("bash -o pipefail -c true; false | sed 's|a|b|'", "sed"),
            ("false | /usr/bin/tee log || exit 1", "tee"),
            ("false 2>&1|tee test.log && echo a | grep a", "tee"),
            ("true\nfalse | grep -v a |\n  head -n 5 # a | b\ntrue", "head"),
            ("(false) \\\n  | \\\n  cat; true", "cat"),
            ("(cd . && false | tail)", "tail"),
            ("for d in a b; do (false | tee $d); done", "tee"),
            ("if true; then\n  { false | sed p; }\nfi", "sed"),
        ] {
            let failure = of(check).unwrap_err();
            assert!(failure.message.starts_with(&format!("`| {filter}` would let the check pass")), "{check}");
        }
    }

    #[test]
    fn any_other_pipeline_means_what_it_did() {
        for (check, printed) in [
            ("echo a | tail -n 1 | grep a", "a\n"),
            ("echo a | tail || true", "a\n"),
            ("echo a | sort -c", ""),
            ("false || cat /dev/null", ""),
            ("test $(echo a | wc -l) = 1", ""),
            ("(n=$(echo a | wc -l); test `echo a | wc -l ` = \"$(echo $n | cat)\")", ""),
            ("(false | tail || true)", ""),
            ("true || { echo a | tail; exit 1; }", ""),
            ("case cat in a|cat) echo a;; esac", "a\n"),
            ("for f in $(echo a | sort); do echo $f; done", "a\n"),
            (r#"echo 'a | tail -1' "b | tail -1" \| tail # c | tail"#, "a | tail -1 b | tail -1 | tail\n"),
            ("cat <<END\na | tail\nEND", "a | tail\n"),
        ] {
            assert_eq!(run(check), (0, printed.into()), "{check}");
        }
    }

    #[test]
    fn what_spans_lines_means_what_it_did() {
        for (check, printed) in [
            ("cat <<END\na\nfi\nEND\necho b", "a\nfi\nb\n"),
            ("echo 'a\nb' \"c\nd\" $(\necho e\n)\n# end", "a\nb c\nd e\n"),
            ("echo a \\\n  b |\n  grep a\nfalse ||\n  echo c", "a b\nc\n"),
            ("(false) \\\n  || echo a\n{ false; } \\\n  || echo b", "a\nb\n"),
            ("f()\n{\n  echo $1\n}\nfor x in a b\ndo\n  case $x in\n  a) f $x ;;\n  esac\ndone", "a\n"),
            ("set +e\n(exit 4)\necho $?", "4\n"),
        ] {
            assert_eq!(run(check), (0, printed.into()), "{check}");
        }
        assert_eq!(of("a && b\n").unwrap(), "a && b\n");
    }
}
