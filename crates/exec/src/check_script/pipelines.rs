//! Refuses a check whose pipeline would hide a failure.
//!
//! A pipeline has the status of its last command. `pipefail` is not in every `sh`, and under it `! a | grep b` can pass
//! where it should fail. So a pipeline that ends in a program which passes on any input is refused.

use rondo_machine::{Code, Failure};

use super::tokens::{self, Token};

/// Programs that succeed whatever they read.
const FILTERS: [&str; 12] = ["cat", "cut", "head", "less", "more", "sed", "sort", "tail", "tee", "tr", "uniq", "wc"];
/// Programs that only start the one that they are given.
const WRAPPERS: [&str; 9] = ["command", "env", "exec", "ionice", "nice", "nohup", "stdbuf", "time", "timeout"];
/// The words after which a command begins.
const KEYWORDS: [&str; 9] = ["!", "{", "if", "then", "elif", "else", "while", "until", "do"];

/// A simple command, and the operator after it.
struct Command<'a> {
    words: Vec<&'a str>,
    /// Whether one of the [`KEYWORDS`] stands before it.
    opens_block: bool,
    /// How many `{` stand before it.
    braces: usize,
    then: &'a str,
}

/// Fails if a pipeline of `check` would succeed although its first command did not.
pub fn refuse_hidden_failure(check: &str) -> Result<(), Failure> {
    let commands = commands_in(check);
    let mut subshells = 0;
    for (at, command) in commands.iter().enumerate() {
        if let ["set", options @ ..] = &command.words[..]
            && options.windows(2).any(|pair| pair[0].starts_with('-') && pair[1] == "pipefail")
        {
            return Ok(());
        }
        subshells += usize::from(command.then == "(");
        subshells -= usize::from(command.then == ")" && subshells > 0);
        let only_prints = command.prints() && !commands[..at].last().is_some_and(Command::pipes);
        if !command.pipes() || only_prints {
            continue;
        }
        let (stage, following) = first_stage(&commands[at + 1..]);
        let Some(end) = stage.last() else { break };
        let is_pattern_of_case = end.then == ")" && subshells == 0;
        let Some(filter) = filter_of(stage) else { continue };
        if !end.pipes() && !is_pattern_of_case && !may_fail(end, following) && !fails_anyway(end, following) {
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

/// Splits `commands` after the first, or after the `( … )` or `{ … }` that they begin with and its redirections.
fn first_stage<'a, 'b>(commands: &'a [Command<'b>]) -> (&'a [Command<'b>], &'a [Command<'b>]) {
    let mut depth = 0;
    for (at, command) in commands.iter().enumerate() {
        depth += command.braces;
        depth -= command.words.iter().take_while(|word| **word == "}").count().min(depth);
        match command.then {
            "(" => depth += 1,
            ")" if depth > 0 => depth -= 1,
            _ if depth == 0 => return commands.split_at(at + 1),
            _ => {}
        }
    }
    (commands, &[])
}

/// The filter in a stage of a pipeline, unless the stage may exit, or its last `&&` list has a command that may fail.
fn filter_of(stage: &[Command]) -> Option<&'static str> {
    let programs = Vec::from_iter(stage.iter().filter(|command| command.runs_program()));
    let (last, earlier) = programs.split_last()?;
    let mut last_list = earlier.iter().rev().take_while(|command| command.then == "&&").chain([last]);
    let passes = |command: &&Command| {
        command.filter().is_some() || command.prints() || matches!(command.program(), Some("cd" | "true" | ":"))
    };
    let may_exit = programs.iter().any(|command| command.program() == Some("exit"));
    programs.iter().find_map(|command| command.filter()).filter(|_| !may_exit && last_list.all(passes))
}

/// Whether `|| true` follows the `last` command of a pipeline.
fn may_fail(last: &Command, following: &[Command]) -> bool {
    last.then == "||" && following.first().is_some_and(|next| matches!(next.words[..], ["true" | ":"]))
}

/// Whether the pipeline only reports a failure: whatever its status, a `false` or an `exit` with a number follows.
fn fails_anyway(last: &Command, following: &[Command]) -> bool {
    let mut before = last;
    for (at, next) in following.iter().enumerate() {
        let is_sure = before.then == ";" || (before.then == "&&" && (at == 0 || before.prints()));
        match next.words[..] {
            _ if !is_sure || next.opens_block => break,
            ["false"] => return next.then != "||" && !next.pipes(),
            ["exit", code] => return code.parse::<u8>().is_ok_and(|code| code > 0),
            ["exit" | "return" | "break" | "continue", ..] => break,
            _ => before = next,
        }
    }
    false
}

fn commands_in(check: &str) -> Vec<Command<'_>> {
    let (mut commands, mut words, mut opens_block, mut braces) = (Vec::new(), Vec::new(), false, 0);
    for token in tokens::of(check).into_iter().chain([Token::Operator(";")]) {
        match token {
            Token::Word(word) if words.is_empty() && KEYWORDS.contains(&word) => {
                opens_block = true;
                braces += usize::from(word == "{");
            }
            Token::Word(word) => words.push(word),
            Token::Operator(then) => {
                commands.push(Command { words: std::mem::take(&mut words), opens_block, braces, then });
                (opens_block, braces) = (false, 0);
            }
        }
    }
    commands
}

impl Command<'_> {
    fn pipes(&self) -> bool {
        matches!(self.then, "|" | "|&")
    }

    fn prints(&self) -> bool {
        matches!(self.words[..], ["echo" | "printf", ..])
    }

    /// Whether it is more than the end of a group, with that group's redirections.
    fn runs_program(&self) -> bool {
        self.words.first().is_some_and(|word| !word.starts_with(|it: char| it.is_ascii_digit() || "}<>".contains(it)))
    }

    /// The name of the program that it runs, past assignments and [`WRAPPERS`].
    fn program(&self) -> Option<&str> {
        let mut is_wrapped = false;
        for word in self.words.iter().filter(|word| !word.contains('=')) {
            let name = word.rsplit('/').next()?;
            // As in `timeout -s KILL 1m`.
            let is_wrappers_argument = is_wrapped && !name.starts_with(|it: char| it.is_ascii_lowercase());
            if !WRAPPERS.contains(&name) && !is_wrappers_argument {
                return Some(name);
            }
            is_wrapped = true;
        }
        None
    }

    /// The one of the [`FILTERS`] that it runs. `sort -c` is a test.
    fn filter(&self) -> Option<&'static str> {
        let program = FILTERS.into_iter().find(|filter| self.program() == Some(filter))?;
        let is_test =
            program == "sort" && self.words.iter().any(|word| matches!(*word, "-c" | "-uc" | "-cu" | "--check"));
        (!is_test).then_some(program)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pipeline_that_would_hide_a_failure_is_refused() {
        for (check, filter) in [
            ("t | tail", "tail"),
            ("t |& tail>log # || true", "tail"),
            ("bash -o pipefail -c true; t | sed 's|a | b|c|'", "sed"),
            ("set +o pipefail; t | tail -n $(echo 5)", "tail"),
            ("t | /usr/bin/tee log || exit 1", "tee"),
            ("t | tail -5 || { echo failed; exit 1; }", "tail"),
            ("t | tee log || (echo failed; exit 1)", "tee"),
            ("t | tail; exit $?", "tail"),
            ("code=0; u || code=1; t | tail; exit $code", "tail"),
            ("t | tail; test -e bad && exit 1", "tail"),
            ("f() { t | tail && return; exit 1; }; f", "tail"),
            ("t | env LC_ALL=C sort; false | true", "sort"),
            ("t | stdbuf -o L tee log", "tee"),
            ("t | (tail -5)", "tail"),
            ("t | LC_ALL=C sort", "sort"),
            ("t | timeout -s KILL 1m nice -n 5 tee log", "tee"),
            ("t | (cd . && tee log)", "tee"),
            ("t | (tee log; echo done)", "tee"),
            ("t | (tee log && echo ok)", "tee"),
            ("t | { cd .; (tee log;); } >out; true", "tee"),
            ("t | tail; code=$?; exit $code", "tail"),
            ("t 2>&1|tee test.log && echo a | grep a", "tee"),
            ("true\nt | grep -v a |\n  head -n 5 # a | b\ntrue", "head"),
            ("(t) \\\n  | \\\n  cat; true", "cat"),
            ("cat <<'END'\nit's\nEND\n(cd é && t | tail)", "tail"),
            ("for d in a b; do for e in c; do if true; then (t | tee $d); fi; done; done", "tee"),
            ("if ! t | tee log; then exit 1; fi", "tee"),
            ("case $x in a) t | tail;; esac", "tail"),
            ("t | echo a | tail", "tail"),
        ] {
            let failure = refuse_hidden_failure(check).expect_err(check);
            assert!(failure.message.starts_with(&format!("`| {filter}` would let the check pass")), "{check}");
        }
    }

    #[test]
    fn any_other_is_not() {
        for check in [
            "t | tail -n 1 | grep a",
            "! git diff | grep x",
            "(t | tail || true)",
            "ls | sort -uc",
            "ls | { sort; } | xargs t",
            "ls | (cat >got; diff got want)",
            "t | (tail) || true",
            "t | (grep -q passing || exit 1; cat log)",
            "t | (grep -q passing && cat log)",
            "t | timeout 5 grep tail",
            "t || cat /dev/null",
            "echo $x | tr a b",
            "(set -o pipefail -e; t | tail)",
            "(n=$(ls | wc -l); test `ls | wc -l` = \"$( (ls | cat) )\")",
            "for f in $(ls | sort); do t $f; done",
            r#"grep 'a | tail' "b | tail" \| tail ${x:-a|cat} $((1|2)) # c | tail"#,
            "cat <<-END <<B\na | tail\n\tEND\nb | tail\nB",
            "case $x in\n a|cat) t;;\nesac",
            "t >log || { grep FAIL log | head; echo failed; exit 2; }",
            "t >log || { grep FAIL log | head; rm log; exit 1; }",
            "t >log || (grep FAIL log | head && false)",
            "if ! t >log; then\n  grep FAIL log | head\n\n  exit 1\nfi",
        ] {
            assert_eq!(refuse_hidden_failure(check), Ok(()), "{check}");
        }
    }

    #[test]
    fn a_script_that_is_cut_off_anywhere_is_left_to_the_shell() {
        let check = "x=\"$(é `a` 'b' ${c})\" \\é <<E; (t | tail || true)\n)\nE\n";
        for (end, _) in check.char_indices().take_while(|(at, _)| !check[..*at].contains("tail")) {
            assert_eq!(refuse_hidden_failure(&check[..end]), Ok(()));
        }
    }
}
