//! What must hold of any text as a program's output or as a diff. The functions panic where it does not.

use maud::Markup;
use rondo_runtime::runs::{DiffLimit, abridge_diff, read_diff};

use super::ansi::coloured;
use super::lines::{Commenting, numbered};

/// Shows `text` in its colours.
pub fn ansi(text: &str) {
    let page = coloured(text).into_string();
    assert_only_tags(&page, &["span"]);
    assert!(!page.contains(['\x1b', '\r']), "{page:?}");
}

/// Cuts `text` to several sizes, reads each and shows it.
pub fn diff(text: &str) {
    let files = read_diff(text).len();
    for limit in
        [DiffLimit::Lines(0), DiffLimit::Lines(5), DiffLimit::Bytes(text.len() / 2), DiffLimit::Bytes(usize::MAX)]
    {
        let cut = abridge_diff(text, limit);
        let read = read_diff(&cut);
        assert_eq!(read.len(), files, "a file is no longer listed under {limit:?}");
        for file in read {
            let page = numbered(&file.lines, Commenting::All, |_| Markup::default()).into_string();
            assert_only_tags(&page, &["div", "span", "button", "code", "mark"]);
        }
    }
}

fn assert_only_tags(page: &str, tags: &[&str]) {
    for after in page.split('<').skip(1) {
        let name = after.trim_start_matches('/').split([' ', '>']).next().unwrap_or_default();
        assert!(tags.contains(&name), "text has become markup: {page}");
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn any_output_stays_text() {
        rondo_testkit::mangled_seeds("ansi").iter().for_each(|text| super::ansi(text));
    }

    #[test]
    fn any_diff_keeps_its_files_and_stays_text() {
        rondo_testkit::mangled_seeds("diff").iter().for_each(|text| super::diff(text));
    }
}
