//! Cuts a diff to a size. Every file stays listed and is cut by itself, so that a large one cannot hide the others.

use std::io::{self, BufRead, Seek};

/// What begins the line that stands for the rest of a file. A line of content cannot begin so.
const CUT: &str = "\\ Lines of this file that are not shown: ";
/// What begins a note about the files after it.
pub(super) const NOTE: &str = "# ";
/// How many bytes of a long line count as one more line.
const LINE_WIDTH: usize = 200;

/// How much of the files' contents a diff may hold. Their names come on top.
#[derive(Debug, Clone, Copy)]
pub enum DiffLimit {
    Bytes(usize),
    Lines(usize),
}

/// What a line of a diff is.
#[derive(PartialEq)]
enum Line {
    /// The first of a file.
    Name,
    /// One that tells a file's mode, or the like, and always stays.
    Fact,
    Content,
    /// It stands for this many lines that were cut earlier.
    Cut(usize),
}

/// `diff`, cut to `limit`. Small files stay whole, and the others share what is left.
pub fn abridge(diff: &str, limit: DiffLimit) -> String {
    abridge_stream(io::Cursor::new(diff), limit).expect("memory can be read")
}

/// As [`abridge`]. It reads `diff` twice, and holds no more of it than a line and what it gives.
pub(super) fn abridge_stream(mut diff: impl BufRead + Seek, limit: DiffLimit) -> io::Result<String> {
    let mut sizes = vec![0];
    each_line(&mut diff, |kind, line| match (kind, sizes.last_mut()) {
        (Line::Name, _) => sizes.push(0),
        (Line::Content, Some(size)) => *size += limit.cost(line),
        _ => {}
    })?;
    let share = fair_share(sizes, limit.amount());

    let (mut shown, mut used, mut cut) = (String::new(), 0, 0_usize);
    let close = |shown: &mut String, cut: &mut usize| {
        if *cut > 0 {
            *shown += &format!("{CUT}{}\n", std::mem::take(cut));
        }
    };
    each_line(&mut diff, |kind, line| {
        match kind {
            Line::Cut(lines) => return cut = cut.saturating_add(lines),
            Line::Content => {
                used += limit.cost(line);
                if used > share {
                    return cut = cut.saturating_add(1);
                }
            }
            Line::Name => used = 0,
            Line::Fact => {}
        }
        close(&mut shown, &mut cut);
        shown += &String::from_utf8_lossy(line);
    })?;
    close(&mut shown, &mut cut);
    Ok(shown)
}

/// Gives `visit` each line of `diff`, from its start.
fn each_line(diff: &mut (impl BufRead + Seek), mut visit: impl FnMut(Line, &[u8])) -> io::Result<()> {
    diff.rewind()?;
    let (mut line, mut is_in_hunk) = (Vec::new(), false);
    while diff.read_until(b'\n', &mut line)? > 0 {
        let count = line.strip_prefix(CUT.as_bytes()).and_then(|rest| str::from_utf8(rest).ok()?.trim().parse().ok());
        let kind = match count {
            Some(lines) => Line::Cut(lines),
            None if line.starts_with(b"diff --git ") => Line::Name,
            None if line.starts_with(b"@@") || (is_in_hunk && !line.starts_with(NOTE.as_bytes())) => Line::Content,
            None => Line::Fact,
        };
        is_in_hunk = kind == Line::Content;
        visit(kind, &line);
        line.clear();
    }
    Ok(())
}

/// The most that one file may take, so that all of them together stay within `total`.
fn fair_share(mut sizes: Vec<usize>, mut total: usize) -> usize {
    sizes.sort_unstable();
    for (done, size) in sizes.iter().enumerate() {
        let share = total / (sizes.len() - done);
        if *size > share {
            return share;
        }
        total -= size;
    }
    usize::MAX
}

impl DiffLimit {
    fn amount(self) -> usize {
        let (Self::Bytes(amount) | Self::Lines(amount)) = self;
        amount
    }

    fn cost(self, line: &[u8]) -> usize {
        match self {
            Self::Bytes(_) => line.len(),
            Self::Lines(_) => 1 + line.len() / LINE_WIDTH,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn file(name: &str, lines: usize) -> String {
        format!("diff --git a/{name} b/{name}\n--- a/{name}\n+++ b/{name}\n@@ -0,0 +1 @@\n{}", "+x\n".repeat(lines))
    }

    #[test]
    fn small_files_stay_whole_and_the_large_ones_share_the_rest() {
        let diff = [file("a", 100), file("b", 1), "# A note\n".into(), file("c", 50)].concat();
        let expected =
            [file("a", 3), format!("{CUT}97\n"), file("b", 1), "# A note\n".into(), file("c", 3), format!("{CUT}47\n")];
        assert_eq!(abridge(&diff, DiffLimit::Lines(10)), expected.concat());
        assert_eq!(abridge(&diff, DiffLimit::Lines(154)), diff);
    }

    #[test]
    fn cutting_twice_gives_what_cutting_once_does() {
        let diff = [file("a", 100), file("b", 1), file("c", 50)].concat();
        let once = abridge(&diff, DiffLimit::Bytes(300));
        for limit in [DiffLimit::Lines(0), DiffLimit::Lines(10)] {
            assert_eq!(abridge(&once, limit), abridge(&diff, limit));
        }
        assert_eq!(abridge(&diff, DiffLimit::Lines(0)).matches("diff --git").count(), 3);
    }
}
