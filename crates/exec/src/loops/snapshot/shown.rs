//! Which lines of which files a model has been shown.

use serde::{Deserialize, Serialize};

/// Text for a model, with the parts of files that it holds.
pub(in crate::loops) struct Page {
    pub text: String,
    pub shown: Shown,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(in crate::loops) struct Shown(Vec<Part>);

#[derive(Debug, Clone, Serialize, Deserialize)]
struct Part {
    file: String,
    first_line: usize,
    /// The line after its last. Unset if it reaches the file's end.
    goes_on_at: Option<usize>,
}

impl From<String> for Page {
    fn from(text: String) -> Self {
        Self { text, shown: Shown::default() }
    }
}

impl Page {
    pub fn add(&mut self, more: Self) {
        self.text += &more.text;
        self.shown.add(more.shown);
    }
}

impl Shown {
    pub fn part(file: &str, first_line: usize, goes_on_at: Option<usize>) -> Self {
        Self(vec![Part { file: file.into(), first_line, goes_on_at }])
    }

    pub fn add(&mut self, more: Self) {
        self.0.extend(more.0);
    }

    /// The first line of `file` that is in no part, if there is one.
    pub fn first_gap(&self, file: &str) -> Option<usize> {
        let mut parts: Vec<_> = self.0.iter().filter(|part| part.file == file).collect();
        parts.sort_by_key(|part| part.first_line);
        let mut gap = 1;
        for part in parts {
            if part.first_line <= gap {
                gap = gap.max(part.goes_on_at?);
            }
        }
        Some(gap)
    }
}
