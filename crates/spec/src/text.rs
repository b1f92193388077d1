//! Somebody's text, made to fit where it is shown.

/// The first `keep` characters of `text`, and `…` if it has more.
pub fn shortened(text: &str, keep: usize) -> String {
    match text.char_indices().nth(keep) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

/// `text` in at most `limit` characters, of which the `…` is one.
pub fn fit(text: &str, limit: usize) -> String {
    if text.chars().count() <= limit { text.to_owned() } else { shortened(text, limit - 1) }
}

/// `text` with one space for each stretch of white space and control characters.
pub fn in_one_line(text: &str) -> String {
    let words = text.split(|c: char| c.is_whitespace() || c.is_control()).filter(|word| !word.is_empty());
    Vec::from_iter(words).join(" ")
}
