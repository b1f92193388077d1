//! Text on its way from the forge to an agent, and from an agent to the forge.

use super::Project;

/// How much of a log an agent gets, in bytes.
pub(super) const LOG_BYTES: usize = 12_000;
const LABEL_CHARS: usize = 120;
/// It shows as nothing, and keeps what follows from being read as a mention or a command.
const WORD_JOINER: char = '\u{2060}';

/// A name from the forge as one short line.
pub(super) fn label(name: &str) -> String {
    visible(name).chars().take(LABEL_CHARS).collect()
}

/// One line without the characters that do not show.
pub(super) fn visible(line: &str) -> String {
    line.replace(|c: char| c.is_control() || is_invisible(c), "")
}

pub(super) fn is_invisible(c: char) -> bool {
    matches!(c, '\u{ad}' | '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2060}'..='\u{206f}' | '\u{feff}')
        || ('\u{e0000}'..='\u{e01ef}').contains(&c)
}

/// Markdown without what its page does not show: HTML comments, definitions of links that nothing uses, and invisible
/// characters. Whoever has vouched for the text has not seen those.
pub(super) fn as_shown(markdown: &str) -> String {
    let visible = markdown.replace(is_invisible, "");
    let (mut rest, mut shown) = (visible.as_str(), String::new());
    while let Some((before, after)) = rest.split_once("<!--") {
        shown += before;
        rest = after.split_once("-->").map_or("", |(_, after)| after);
    }
    shown += rest;
    let is_unused_definition = |line: &str| {
        let name = line.trim_start().strip_prefix('[').and_then(|rest| rest.split_once("]:"));
        name.is_some_and(|(name, _)| {
            let mention = format!("[{name}]");
            shown.matches(&mention).count() == shown.matches(&format!("{mention}:")).count()
        })
    };
    shown.split_inclusive('\n').filter(|line| !is_unused_definition(line)).collect()
}

/// The lines of a job's log that lead up to its last error, without their times and colours.
pub(super) fn end_of_log(log: &str) -> String {
    // What follows that error is only the runner's clean-up.
    let end = log.rfind("##[error]").and_then(|at| Some(at + log[at..].find('\n')?)).unwrap_or(log.len());
    let near = &log[log.ceil_char_boundary(end.saturating_sub(4 * LOG_BYTES))..end];
    let text = Vec::from_iter(near.lines().map(plain_line)).join("\n");
    text[text.ceil_char_boundary(text.len().saturating_sub(LOG_BYTES))..].to_owned()
}

fn plain_line(line: &str) -> String {
    let line = match line.trim_start_matches('\u{feff}').split_once(' ') {
        Some((time, rest)) if time.parse::<jiff::Timestamp>().is_ok() => rest,
        _ => line,
    };
    let mut pieces = line.split('\u{1b}');
    let mut plain = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        plain += piece.split_once(|c: char| c.is_ascii_alphabetic()).map_or("", |(_, rest)| rest);
    }
    plain.replace(|c: char| (c.is_control() && c != '\t') || is_invisible(c), "")
}

/// An agent's or a stranger's text as it may be posted or committed: it mentions nobody, closes no issue, and no line of
/// it is a command to a bot.
pub fn quiet(text: &str) -> String {
    let text = without_closing_words(text).replace('@', &format!("@{WORD_JOINER}")).replace("<!--", "&lt;!--");
    let guarded = |line: &str| match line.trim_start().starts_with(['/', '!', '.']) {
        true => format!("{WORD_JOINER}{line}"),
        false => line.to_owned(),
    };
    Vec::from_iter(text.lines().map(guarded)).join("\n")
}

/// `text` with each form of "close", "fix" and "resolve" broken that a reference to an issue follows.
fn without_closing_words(text: &str) -> String {
    let lower = text.to_ascii_lowercase();
    let closes = |rest: &str| {
        let after = || {
            let gap = rest.trim_start_matches(|c: char| c.is_ascii_alphabetic());
            gap.trim_start_matches(|c: char| !c.is_alphanumeric() && c != '#').split_whitespace().next()
        };
        let is_reference = |word: &str| word.contains('#') || word.contains("://") || word.starts_with("gh-");
        ["close", "fix", "resolve"].iter().any(|stem| rest.starts_with(stem)) && after().is_some_and(is_reference)
    };
    let mut broken = String::new();
    for (at, character) in text.char_indices() {
        broken.push(character);
        broken.extend(closes(&lower[at..]).then_some(WORD_JOINER));
    }
    broken
}

/// The line in a pull request's body by which its merge closes the issue at `url`.
pub fn closing_line(url: &str) -> Option<String> {
    let (project, number) = Project::of_page(url)?;
    Some(format!("Closes {project}#{number}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_a_page_hides_is_left_out() {
        let text = "Fix <!-- and\nmore -->it\u{e0041}, see [this].\n[this]: http://a\n[//]: # (hidden)\nNow<!-- open";
        assert_eq!(as_shown(text), "Fix it, see [this].\n[this]: http://a\nNow");
    }

    #[test]
    fn a_log_ends_at_its_last_error_without_times_or_colours() {
        let time = "2027-03-01T09:30:00.1234567Z";
        let log = format!(
            "{}{time} \u{1b}[31;1mé failed\u{1b}[0m\n{time} ##[error]Exit 1\n{time} Cleaning",
            "é\n".repeat(40_000)
        );
        let end = end_of_log(&log);
        assert!(end.ends_with("é\né failed\n##[error]Exit 1") && end.len() <= LOG_BYTES, "{end}");
    }

    #[test]
    fn no_word_closes_an_issue() {
        for text in ["é, Fixes #7", "closed: a/b#7", "**resolve** GH-7", "fix\nhttps://github.com/a/b/issues/7"] {
            assert_eq!(quiet(text).matches(WORD_JOINER).count(), 1, "{text}");
        }
        assert_eq!(quiet("Fix the pager, as in #7"), "Fix the pager, as in #7");
    }

    #[test]
    fn a_reply_calls_on_nobody() {
        let said = quiet("Done, @bot merge\n /lgtm\n<!-- rondo:x -->");
        assert!(!said.contains("@bot") && !said.contains("<!--") && said.contains("\n\u{2060} /lgtm"), "{said}");
    }
}
