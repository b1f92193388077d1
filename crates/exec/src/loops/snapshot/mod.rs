//! The repository as a model without tools gets to see it, within a budget.

mod rank;
mod shown;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use rondo_git::list_files;
use rondo_machine::Failure;
use rondo_spec::Object;
use serde::Deserialize;
use serde_json::Value;

pub(super) use self::shown::{Page, Shown};
use crate::markdown::fenced;
use crate::plan::{MAX_BYTES, UnusableReply, path, text};

/// The most bytes in a snapshot, and in each answer to a request for more.
pub(super) const BUDGET: usize = 120_000;
/// Of that, the most for a list of files or of search matches.
const LIST_BUDGET: usize = 16_000;
/// The most for one file at a time.
const FILE_BUDGET: usize = 40_000;
/// With less room than this, the first lines of a file are not worth showing.
const SMALLEST_PART: usize = 4_000;
const MAX_ASKED: usize = 100;
const MATCH_LENGTH: usize = 200;

pub(super) struct Snapshot {
    folder: PathBuf,
    /// Sorted. A model learns of no other file.
    files: Vec<String>,
    /// How many bytes it may show at a time.
    budget: usize,
}

/// A model's request for more.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct Ask {
    read_files: Vec<String>,
    search: Vec<String>,
}

impl Ask {
    pub const KEYS: &[&str] = &["read_files", "search"];

    /// `None` if `object` asks for nothing.
    pub fn from_object(object: &Object) -> Result<Option<Self>, UnusableReply> {
        let fields = object.iter().filter(|(key, value)| Self::KEYS.contains(&key.as_str()) && !value.is_null());
        let ask = Self::deserialize(fields.map(|(key, value)| (key.clone(), value.clone())).collect::<Value>())
            .map_err(|_| UnusableReply("`read_files` and `search` must be lists of strings".into()))?;
        match ask.read_files.len() + ask.search.len() {
            0 => Ok(None),
            1..=MAX_ASKED => Ok(Some(ask)),
            _ => Err(UnusableReply(format!("ask for {MAX_ASKED} files and searches at most"))),
        }
    }
}

impl Snapshot {
    pub fn of(folder: &Path) -> Result<Self, Failure> {
        let mut files = list_files(folder)?;
        files.retain(|file| !path::is_env_file(file));
        files.sort();
        Ok(Self { folder: folder.to_owned(), files, budget: BUDGET })
    }

    /// The same files, of which it shows at most `bytes` at a time.
    pub fn within(self, bytes: usize) -> Self {
        Self { budget: bytes.min(BUDGET), ..self }
    }

    /// The most for a list of files or of search matches.
    fn list_budget(&self) -> usize {
        LIST_BUDGET.min(self.budget / 3)
    }

    /// The list of files, then as many as fit, those most relevant to `subject` first.
    pub fn render(&self, subject: &str) -> Page {
        let mut page =
            Page::from(format!("# Files in the repository\n\n{}\n\n# Contents of some of them", self.listing("")));
        for file in rank::by_relevance(self, subject) {
            let room = self.budget.saturating_sub(page.text.len());
            let fits = || fs::metadata(self.folder.join(file)).is_ok_and(|meta| meta.len() < room as u64);
            if (room >= SMALLEST_PART.min(self.budget / 3) || fits())
                && let Some(section) = self.read(file).and_then(|text| section(file, &text, 1, room))
            {
                page.add(section);
            }
        }
        page
    }

    pub fn answer(&self, ask: &Ask) -> Page {
        let mut page = Page::from("# What you asked for".to_owned());
        let mut add = |name: &str, show: &dyn Fn(usize) -> Option<Page>| {
            let room = self.budget.saturating_sub(page.text.len());
            let part = show(room).filter(|part| part.text.len() <= room);
            page.add(
                part.unwrap_or_else(|| format!("\n\n## {name:.MATCH_LENGTH$}\n\nThere is no room left for it.").into()),
            );
        };
        for name in &ask.read_files {
            add(name, &|room| self.show(name, room));
        }
        for needle in &ask.search {
            add(needle, &|_| Some(format!("\n\n## Lines that hold {needle:?}\n\n{}", self.search(needle)).into()));
        }
        page
    }

    fn show(&self, name: &str, room: usize) -> Option<Page> {
        let name = name.strip_prefix("./").unwrap_or(name);
        let numbered = name.rsplit_once(':').and_then(|(file, line)| Some((file, line.parse().ok()?)));
        let (file, line) = numbered.unwrap_or((name, 1));
        if let Some(text) = self.read(file) {
            return section(file, &text, line.max(1), room);
        }
        let prefix = if matches!(name, "" | ".") { String::new() } else { format!("{}/", name.trim_end_matches('/')) };
        let body = if self.files.iter().any(|file| file.starts_with(&prefix)) {
            self.listing(&prefix)
        } else {
            "Not shown: it is missing, ignored, not text, a symlink or an environment file.".into()
        };
        Some(format!("\n\n## {name}\n\n{body}").into())
    }

    /// The one gate for contents. `None` for anything but a listed text file.
    fn read(&self, file: &str) -> Option<String> {
        self.files.binary_search_by(|listed| listed.as_str().cmp(file)).ok()?;
        let place = path::resolve(&self.folder, file).ok()?;
        fs::metadata(&place).ok().filter(|meta| meta.len() <= MAX_BYTES as u64)?;
        fs::read_to_string(place).ok().filter(|text| !text.contains('\0')).map(|it| text::plain(&it))
    }

    /// Every file under `prefix` if that fits; else folders stand for their files, as deep as fits.
    fn listing(&self, prefix: &str) -> String {
        let files: Vec<_> = self.files.iter().filter(|file| file.starts_with(prefix)).collect();
        let lines_to = |depth: usize| {
            let mut entries = BTreeMap::<&str, usize>::new();
            for file in &files {
                let slash = file[prefix.len()..].match_indices('/').nth(depth);
                *entries.entry(slash.map_or(file, |(at, _)| &file[..=prefix.len() + at])).or_default() += 1;
            }
            let line =
                |(name, n): (&str, _)| if name.ends_with('/') { format!("{name} ({n} files)") } else { name.into() };
            entries.into_iter().map(line).collect::<Vec<String>>()
        };
        let fits = |lines: &Vec<String>| lines.iter().map(|line| line.len() + 1).sum::<usize>() <= self.list_budget();
        let deepest = [usize::MAX, 3, 2, 1].into_iter().map(lines_to).find(fits);
        bounded(self.list_budget(), deepest.unwrap_or_else(|| lines_to(0)))
    }

    fn search(&self, needle: &str) -> String {
        let texts = self.files.iter().filter_map(|file| Some((file, self.read(file)?)));
        bounded(
            self.list_budget(),
            texts.filter(|(_, text)| text.contains(needle)).flat_map(|(file, text)| {
                let found = (1..).zip(text.lines()).filter(|(_, line)| line.contains(needle));
                found.map(|(n, line)| format!("{file}:{n}: {:.MATCH_LENGTH$}", line.trim())).collect::<Vec<_>>()
            }),
        )
    }
}

fn bounded(budget: usize, lines: impl IntoIterator<Item = String>) -> String {
    let mut list = String::new();
    for line in lines {
        if list.len() + line.len() >= budget {
            return format!("{}\nThere are more. Narrow it down with `search`.", fenced(&list));
        }
        list.extend([&line, "\n"]);
    }
    if list.is_empty() { "None.".into() } else { fenced(&list) }
}

/// A file from the line `first` on, cut after a whole line if need be. `None` if not one line fits in `room`.
fn section(file: &str, text: &str, first: usize, room: usize) -> Option<Page> {
    /// Room for the fence and the note beside the file's name.
    const FRAME: usize = 120;
    let rest = &text[text.split_inclusive('\n').take(first - 1).map(str::len).sum::<usize>()..];
    let limit = room.checked_sub(2 * file.len() + FRAME)?.min(FILE_BUDGET);
    let shown =
        if rest.len() <= limit { rest } else { &rest[..=rest[..rest.floor_char_boundary(limit)].rfind('\n')?] };
    let from = if first > 1 { format!(", from line {first}") } else { String::new() };
    let mut section = format!("\n\n## {file}{from}\n\n{}", fenced(shown));
    let goes_on_at = if shown.len() < rest.len() { Some(first + shown.lines().count()) } else { None };
    if let Some(line) = goes_on_at {
        section.push_str(&format!("\nThe file goes on at `{file}:{line}`."));
    }
    if section.len() > room {
        return None;
    }
    Some(Page { text: section, shown: Shown::part(file, first, goes_on_at) })
}
