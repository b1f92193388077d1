//! The lines of a diff, with their numbers and with the words marked that differ.

use std::ops::Range;

use maud::{Markup, html};
use rondo_runtime::runs::{DiffLine, LineKind};
use similar::{Algorithm, ChangeTag, DiffOp, TextDiff, capture_diff_slices};

/// In a longer line no words are marked.
const MARKED_BYTES: usize = 500;

/// Which lines take comments.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Commenting {
    #[default]
    Off,
    /// Not the removed ones, whose numbers are those of another diff.
    Present,
    All,
}

/// Renders `lines`. `under` gives what goes below the one at a position.
pub fn numbered(lines: &[DiffLine], commenting: Commenting, under: impl Fn(usize) -> Markup) -> Markup {
    let marks = marks(lines);
    html! { @for (at, line) in lines.iter().enumerate() {
        @let (class, old, new) = match line.kind {
            LineKind::Same { old, new } => ("same", Some(old), Some(new)),
            LineKind::Added(new) => ("added", None, Some(new)),
            LineKind::Removed(old) => ("removed", Some(old), None),
            LineKind::Remark => ("remark", None, None),
        };
        @let takes_comment = match commenting {
            Commenting::Off => false,
            Commenting::Present => new.is_some(),
            Commenting::All => new.or(old).is_some(),
        };
        @let numbers = html! { span { @if let Some(old) = old { (old) } } span { @if let Some(new) = new { (new) } } };
        div class={ "line " (class) } {
            @if let Some(number) = new.or(old).filter(|_| takes_comment) {
                button.numbers type="button" tabindex="-1" data-line=(number) data-side=(if new.is_some() { "new" } else { "old" })
                    aria-label={ "Comment on " (if new.is_some() { "line " } else { "removed line " }) (number) } { (numbers) }
            } @else { span.numbers { (numbers) } }
            code { (marked(line.text, &marks[at])) }
        }
        (under(at))
    } }
}

/// An agent's replacement of one text by another, whose place in the file is not known.
pub fn replacement(old: &str, new: &str) -> Markup {
    let diff = TextDiff::configure().timeout(std::time::Duration::from_millis(100)).diff_lines(old, new);
    let changes = Vec::from_iter(diff.iter_all_changes());
    let lines = Vec::from_iter(changes.iter().map(|change| {
        let kind = match change.tag() {
            ChangeTag::Equal => LineKind::Same { old: 0, new: 0 },
            ChangeTag::Delete => LineKind::Removed(0),
            ChangeTag::Insert => LineKind::Added(0),
        };
        DiffLine { kind, text: change.value().trim_end_matches('\n') }
    }));
    html! { div.lines.unnumbered tabindex="0" { (numbered(&lines, Commenting::Off, |_| Markup::default())) } }
}

/// For each line, the parts that differ from the line that it replaces, or is replaced by.
fn marks(lines: &[DiffLine]) -> Vec<Vec<Range<usize>>> {
    let (mut marks, mut at) = (vec![Vec::new(); lines.len()], 0);
    while at < lines.len() {
        let removed = lines[at..].iter().take_while(|line| matches!(line.kind, LineKind::Removed(_))).count();
        let added = lines[at + removed..].iter().take_while(|line| matches!(line.kind, LineKind::Added(_))).count();
        // Each removed line is paired with the first of the next few added ones that is like it.
        let (mut next, end) = (at + removed, at + removed + added);
        for old in at..at + removed {
            let like = (next..end).take(4).find_map(|new| Some((new, differences(lines[old].text, lines[new].text)?)));
            if let Some((new, [in_old, in_new])) = like {
                (marks[old], marks[new], next) = (in_old, in_new, new + 1);
            }
        }
        at = end.max(at + 1);
    }
    marks
}

/// The parts in which two lines differ. `None` if they have too little in common for that to help.
fn differences(old: &str, new: &str) -> Option<[Vec<Range<usize>>; 2]> {
    if old.len().max(new.len()) > MARKED_BYTES {
        return None;
    }
    let (old_words, new_words) = (words(old), words(new));
    let bytes = |words: &[&str], range: Range<usize>| {
        let length = |words: &[&str]| words.iter().map(|word| word.len()).sum::<usize>();
        length(&words[..range.start])..length(&words[..range.end])
    };
    let (mut parts, mut shared) = ([Vec::new(), Vec::new()], 0);
    for operation in capture_diff_slices(Algorithm::Myers, &old_words, &new_words) {
        let ranges = [bytes(&old_words, operation.old_range()), bytes(&new_words, operation.new_range())];
        if matches!(operation, DiffOp::Equal { .. }) {
            shared += old[ranges[0].clone()].trim().len();
            continue;
        }
        for ((parts, range), text) in parts.iter_mut().zip(ranges).zip([old, new]).filter(|((_, it), _)| !it.is_empty())
        {
            match parts.last_mut() {
                Some(Range { end, .. }) if text[*end..range.start].trim().is_empty() => *end = range.end,
                _ => parts.push(range),
            }
        }
    }
    (shared * 2 >= old.trim().len().min(new.trim().len()).max(1)).then_some(parts)
}

/// Runs of letters and digits, and every other character by itself.
fn words(line: &str) -> Vec<&str> {
    let (mut words, mut rest) = (Vec::new(), line);
    while let Some(first) = rest.chars().next() {
        let end = rest.find(|it: char| !it.is_alphanumeric() && it != '_').unwrap_or(rest.len());
        let (word, after) = rest.split_at(end.max(first.len_utf8()));
        words.push(word);
        rest = after;
    }
    words
}

fn marked(text: &str, marks: &[Range<usize>]) -> Markup {
    let starts = [0].into_iter().chain(marks.iter().map(|mark| mark.end));
    html! {
        @for (start, part) in starts.zip(marks) { (visible(&text[start..part.start])) mark { (visible(&text[part.clone()])) } }
        (visible(&text[marks.last().map_or(0, |mark| mark.end)..]))
    }
}

/// Code with a sign for each character that would be invisible, or would change the order of those around it.
pub fn visible(text: &str) -> Markup {
    let is_hidden = |it: char| {
        (it.is_control() && it != '\t') || matches!(it, '\u{200b}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    html! { @for piece in text.split_inclusive(is_hidden) {
        @match piece.chars().next_back().filter(|last| is_hidden(*last)) {
            Some(last) => {
                (&piece[..piece.len() - last.len_utf8()])
                span.unseen { @if last == '\r' { "␍" } @else { (format!("U+{:04X}", u32::from(last))) } }
            },
            None => (piece),
        }
    } }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_words_that_differ_are_marked_and_nothing_stays_invisible() {
        let shown =
            replacement("let page = total / size;\nreturn;\n", "// New.\nlet page = count / size;\nx\u{202e}\n")
                .into_string();
        assert!(shown.contains("let page = <mark>total</mark> / size;"), "{shown}");
        assert!(shown.contains("let page = <mark>count</mark> / size;"), "{shown}");
        assert!(shown.matches("<mark>").count() == 2 && shown.contains("U+202E"), "{shown}");
    }
}
