//! Reads a diff for people into files and numbered lines.

use rondo_machine::Side;

/// What stands for the lines of a file that were cut from a diff.
const CUT: &str = "\\ Lines of this file that are not shown: ";

/// One file of a diff.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct FileDiff<'a> {
    pub path: String,
    pub renamed_from: Option<String>,
    pub kind: FileKind,
    /// The note on the commit that alone holds this version, which was deleted or replaced later.
    pub only_in_history: Option<&'a str>,
    /// What else git says of it, such as that it is binary or has another mode.
    pub remarks: Vec<&'a str>,
    pub lines: Vec<DiffLine<'a>>,
    /// How many more lines were cut.
    pub cut: usize,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum FileKind {
    Added,
    #[default]
    Changed,
    Deleted,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct DiffLine<'a> {
    pub kind: LineKind,
    /// Without its sign.
    pub text: &'a str,
}

/// What a line is, with its number in each version of the file that has it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum LineKind {
    Same {
        old: u32,
        new: u32,
    },
    Added(u32),
    Removed(u32),
    /// The head of a hunk, or a remark such as that the file ends without a newline.
    Remark,
}

impl LineKind {
    pub fn number(self, side: Side) -> Option<u32> {
        match (self, side) {
            (Self::Same { new: number, .. } | Self::Added(number), Side::New)
            | (Self::Same { old: number, .. } | Self::Removed(number), Side::Old) => Some(number),
            _ => None,
        }
    }
}

impl FileDiff<'_> {
    /// How many of its lines are added, and how many removed. Those that were cut are in neither count.
    pub fn counts(&self) -> (usize, usize) {
        let count = |wanted: fn(LineKind) -> bool| self.lines.iter().filter(|line| wanted(line.kind)).count();
        (count(|kind| matches!(kind, LineKind::Added(_))), count(|kind| matches!(kind, LineKind::Removed(_))))
    }
}

/// The files of `diff`, in its order.
pub fn read_diff(diff: &str) -> Vec<FileDiff<'_>> {
    let (mut files, mut history) = (Vec::<FileDiff>::new(), None);
    // The numbers of the next line, once a hunk has begun.
    let mut next: Option<(u32, u32)> = None;
    for line in diff.split_terminator('\n') {
        if let Some(names) = line.strip_prefix("diff --git ") {
            files.push(FileDiff { path: path_in(names), only_in_history: history, ..FileDiff::default() });
            next = None;
        } else if let Some(note) = line.strip_prefix("# ") {
            history = Some(note);
        } else if let Some(file) = files.last_mut() {
            if let Some(count) = line.strip_prefix(CUT) {
                file.cut = file.cut.saturating_add(count.trim().parse().unwrap_or(0));
            } else if line.starts_with("@@") {
                next = Some((hunk_start(line, '-'), hunk_start(line, '+')));
                file.lines.push(DiffLine { kind: LineKind::Remark, text: line });
            } else if let Some(next) = &mut next {
                file.lines.push(numbered(line, next));
            } else {
                read_header(file, line);
            }
        }
    }
    files
}

fn numbered<'a>(line: &'a str, (old, new): &mut (u32, u32)) -> DiffLine<'a> {
    let take = |next: &mut u32| std::mem::replace(next, next.saturating_add(1));
    let (sign, text) = line.split_at_checked(1).unwrap_or(("", line));
    let kind = match sign {
        "+" => LineKind::Added(take(new)),
        "-" => LineKind::Removed(take(old)),
        "\\" => LineKind::Remark,
        _ => LineKind::Same { old: take(old), new: take(new) },
    };
    DiffLine { kind, text }
}

fn read_header<'a>(file: &mut FileDiff<'a>, line: &'a str) {
    if let Some(name) = line.strip_prefix("rename from ") {
        file.renamed_from = Some(unquoted(name));
    } else if let Some(name) = line.strip_prefix("rename to ") {
        file.path = unquoted(name);
    } else if let Some(mode) = line.strip_prefix("new file mode ") {
        file.kind = FileKind::Added;
        // An executable, a link or a submodule is worth a word.
        if mode != "100644" {
            file.remarks.push(line);
        }
    } else if line.starts_with("deleted file mode ") {
        file.kind = FileKind::Deleted;
    } else if !["index ", "--- ", "+++ ", "similarity index "].iter().any(|header| line.starts_with(header)) {
        file.remarks.push(line);
    }
}

/// The number after `sign` in `@@ -3,7 +4,8 @@`.
fn hunk_start(head: &str, sign: char) -> u32 {
    let range = head.split(' ').take(3).find_map(|word| word.strip_prefix(sign));
    range.and_then(|range| range.split(',').next()?.parse().ok()).unwrap_or(1)
}

/// The file in `a/x b/x`. Where the names differ, the lines of a rename follow and tell them.
fn path_in(names: &str) -> String {
    let second = names.split_at_checked(names.len() / 2 + 1).map(|(_, second)| unquoted(second));
    second.as_deref().and_then(|second| second.strip_prefix("b/")).unwrap_or(names).to_owned()
}

/// A name without git's quotes. The escapes of control characters stay, since those could not be shown.
fn unquoted(name: &str) -> String {
    match name.strip_prefix('"').and_then(|name| name.strip_suffix('"')) {
        Some(inside) => Vec::from_iter(inside.split("\\\\").map(|part| part.replace("\\\"", "\""))).join("\\"),
        None => name.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_are_numbered_and_one_that_looks_like_a_header_is_kept() {
        let files =
            read_diff("diff --git a/a b b/a b\n--- a/a b\n+++ b/a b\n@@ -7,2 +9,2 @@ fn +1\n same\n--- x\n+++ y\r\n");
        let lines = Vec::from_iter(files[0].lines.iter().skip(1).map(|line| (line.kind, line.text)));
        let same = LineKind::Same { old: 7, new: 9 };
        assert_eq!(lines, [(same, "same"), (LineKind::Removed(8), "-- x"), (LineKind::Added(10), "++ y\r")]);
        assert_eq!((files[0].path.as_str(), files[0].counts()), ("a b", (1, 1)));
    }

    #[test]
    fn renames_quoted_names_cuts_and_history_are_told() {
        let diff = format!(
            "diff --git a/é b/longer\nsimilarity index 100%\nrename from é\nrename to longer\n\
             diff --git \"a/q\\\"\" \"b/q\\\"\"\nnew file mode 100755\n{CUT}12\n\
             # Commit 1 holds it.\ndiff --git a/x b/x\ndeleted file mode 100644\nBinary files differ\n"
        );
        let [renamed, quoted, gone] = &read_diff(&diff)[..] else { panic!("three files") };
        assert_eq!((renamed.renamed_from.as_deref(), renamed.path.as_str()), (Some("é"), "longer"));
        assert_eq!((quoted.path.as_str(), quoted.kind, quoted.cut), ("q\"", FileKind::Added, 12));
        assert_eq!(quoted.remarks, ["new file mode 100755"]);
        assert_eq!((gone.only_in_history, gone.kind), (Some("Commit 1 holds it."), FileKind::Deleted));
    }
}
