//! Makes a check fail with the first of its top-level commands that does.
//!
//! `set -e` alone lets an `a && b` list and a `! command` fail. So each top-level command is followed by a call that
//! gives the same status again, which `set -e` does act on.

#[cfg(any(test, feature = "fuzz"))]
pub mod fuzz;
mod pipelines;
mod tokens;

use std::io::{self, ErrorKind, Write};
use std::process::{Command, Stdio};

use rondo_machine::Failure;

pub use self::pipelines::refuse_hidden_failure;

const PRELUDE: &str = r#"set -e; rondo_status() { return "$1"; }; "#;
const SAME_STATUS: &str = r#"rondo_status "$?"; "#;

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
