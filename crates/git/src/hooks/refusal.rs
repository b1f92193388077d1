//! What a hook has refused, in a line and in full.

use rondo_machine::{Code, Failure};

/// How many of its last lines a refusal keeps, for whoever is to mend it.
const REFUSAL_LINES: usize = 200;

/// The failure for a hook that has refused and `printed` why. Tools that run many checks also list those that passed.
pub(crate) fn refusal(code: Code, summary: &str, printed: &str) -> Failure {
    let is_no_fault = |line: &str| line.is_empty() || line.ends_with("..Passed") || line.ends_with(")Skipped");
    let lines: Vec<_> = printed.lines().map(str::trim_end).filter(|line| !is_no_fault(line)).collect();
    let failed_check = lines.iter().find_map(|line| match line.strip_suffix("..Failed") {
        Some(name) => Some(format!("{} failed", name.trim_end_matches('.'))),
        None => Some(line.trim_start().strip_prefix('✖')?.trim().to_owned()),
    });
    let message = match failed_check.as_deref().or(lines.last().copied()) {
        Some(reason) => format!("{summary}: {}", reason.trim()),
        None => summary.to_owned(),
    };
    Failure::new(code, message).with_stderr(lines[lines.len().saturating_sub(REFUSAL_LINES)..].join("\n"))
}

/// Whether a hook has `printed` that a program is missing, in the words of a shell or of pre-commit.
pub(crate) fn lacks_a_program(printed: &str) -> bool {
    printed.lines().map(str::trim_end).any(|line| {
        line.ends_with(": not found")
            || line.ends_with(": command not found")
            || (line.starts_with("Executable `") && line.ends_with("` not found"))
    })
}
