//! Edits text as models see it, with `\n` and no byte order mark, while the file keeps its own form.

const BOM: &str = "\u{feff}";

pub(crate) fn plain(text: &str) -> String {
    text.strip_prefix(BOM).unwrap_or(text).replace("\r\n", "\n")
}

/// `content` in the form of `file`.
pub(super) fn replace_all(file: &str, content: &str) -> String {
    let mark = if file.starts_with(BOM) { BOM } else { "" };
    format!("{mark}{}", plain(content).replace('\n', line_ending(file).unwrap_or("\n")))
}

/// Everything outside the one match of `old` stays byte for byte, also where line endings are mixed.
pub(super) fn replace_once(file: &str, old: &str, new: &str) -> Result<String, &'static str> {
    let (seen, old) = (plain(file), plain(old));
    if old.is_empty() {
        return Err("`old_content` is empty");
    }
    let at = seen.find(&old).ok_or("`old_content` is not in the file; copy it exactly, with its indentation")?;
    if seen.rfind(&old) != Some(at) {
        return Err("`old_content` is in the file more than once; include more of the lines around it");
    }
    let start = advance(file, if file.starts_with(BOM) { BOM.len() } else { 0 }, at);
    let end = advance(file, start, old.len());
    let ending = line_ending(&file[start..end]).or_else(|| line_ending(file)).unwrap_or("\n");
    Ok([&file[..start], &plain(new).replace('\n', ending), &file[end..]].concat())
}

/// The offset in `file` that lies `count` bytes of plain text after `from`.
fn advance(file: &str, from: usize, count: usize) -> usize {
    let mut end = from + count;
    for (at, _) in file[from..].match_indices("\r\n") {
        if from + at >= end {
            break;
        }
        end += 1;
    }
    end
}

/// The ending that most lines have.
fn line_ending(text: &str) -> Option<&'static str> {
    let lines = text.matches('\n').count();
    (lines > 0).then(|| if text.matches("\r\n").count() * 2 > lines { "\r\n" } else { "\n" })
}
