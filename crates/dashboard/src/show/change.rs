//! A change: the list of its files, and each file folded or open. Large ones are loaded when they are opened.

use std::hash::{DefaultHasher, Hash, Hasher};

use maud::{Markup, html};
use rondo_machine::{HumanDecision, LineComment};
use rondo_runtime::runs::{FileDiff, FileKind, LineKind, read_diff};
use rondo_runtime::words;

use super::lines::{self, Commenting};
use super::text;
use crate::live;
use crate::visit::Visit;

/// The most lines that one file, and all files together, show before they are asked to.
const OPEN_LINES: (usize, usize) = (400, 2500);
/// How many bytes of a long line count as one more line.
const LINE_BYTES: usize = 200;
const LOCK_FILES: [&str; 7] =
    [".lock", ".lockb", "-lock.json", "-lock.yaml", ".lockfile", "go.sum", "npm-shrinkwrap.json"];

#[derive(Default)]
pub struct Change<'a> {
    pub diff: &'a str,
    /// Tells it from the other changes on the page.
    pub name: &'a str,
    pub commenting: Commenting,
    /// An earlier decision, whose comments are shown where their lines still are.
    pub earlier: Option<&'a HumanDecision>,
    /// The files that have changed since that decision.
    pub changed_since: &'a [String],
}

impl Change<'_> {
    /// The list of files beside the files themselves. `above` goes over those.
    pub fn with_list(&self, visit: &Visit, above: Markup) -> Markup {
        let files = read_diff(self.diff);
        html! {
            div.change {
                details.file-list open {
                    summary { (totals(&files)) }
                    ul { @for (at, file) in files.iter().enumerate() { li { a href={ "#" (self.id(at, file)) } title=(file.path) {
                        (name(file))
                        @if self.changed_since.contains(&file.path) { span.dot role="img" aria-label="changed since the last review" {} }
                        (counts(file))
                    } } } }
                }
                div.files { (above) (self.files(visit, &files)) }
            }
        }
    }

    /// The files alone, where there is little room.
    pub fn compact(&self, visit: &Visit) -> Markup {
        let files = read_diff(self.diff);
        html! { div.files.compact { @if !files.is_empty() { p { (totals(&files)) } } (self.files(visit, &files)) } }
    }

    fn files(&self, visit: &Visit, files: &[FileDiff]) -> Markup {
        let (asked_for, mut room) = (visit.fields.get("open"), OPEN_LINES.1);
        let mut shown = Vec::new();
        for (at, file) in files.iter().enumerate() {
            let (id, size) =
                (self.id(at, file), file.lines.iter().map(|it| 1 + it.text.len() / LINE_BYTES).sum::<usize>());
            let is_lock_file = LOCK_FILES.iter().any(|end| file.path.ends_with(end));
            let is_open = match asked_for {
                Some(wanted) => wanted == id,
                None => !is_lock_file && size <= OPEN_LINES.0.min(room),
            };
            if is_open {
                room = room.saturating_sub(size);
            }
            shown.push(html! {
                details.file id=(id) data-path=[file.only_in_history.is_none().then_some(&file.path)] open[is_open] {
                    summary {
                        span.path { @if let Some(old) = &file.renamed_from { (lines::visible(old)) " → " } (lines::visible(&file.path)) }
                        @if file.kind == FileKind::Added { span.tag { "new" } }
                        @if file.kind == FileKind::Deleted { span.tag { "deleted" } }
                        @if file.only_in_history.is_some() { span.tag { "only in history" } }
                        @if self.changed_since.contains(&file.path) { span.tag.fresh { "changed since" } }
                        @if !is_open { span.tag { @if is_lock_file { "lock file" } @else { (words::count(file.lines.iter().filter(|it| !matches!(it.kind, LineKind::Remark)).count() + file.cut, "line")) } } }
                        (counts(file))
                    }
                    @if is_open { (self.body(file)) } @else {
                        a.load href={ (visit.here_with(&[("open", &id)])) "#" (id) } { "Load this file" }
                    }
                }
            });
        }
        html! { @if files.is_empty() { p.empty.quiet { "No file has changed." } } @for file in shown { (file) } }
    }

    fn body(&self, file: &FileDiff) -> Markup {
        let comments =
            self.earlier.iter().flat_map(|earlier| earlier.line_comments.iter().map(|it| (&earlier.decided_by, it)));
        let placed = Vec::from_iter(comments.filter_map(|(by, comment)| Some((place_of(comment, file)?, by, comment))));
        let under = |at: usize| {
            html! { @for (_, by, comment) in placed.iter().filter(|(place, ..)| *place == at) {
                div.comment.earlier { p.quiet { strong { (by) } " said in the last review" } (text::prose(&comment.text)) }
            } }
        };
        let commenting = if file.only_in_history.is_some() { Commenting::Off } else { self.commenting };
        html! { div.lines {
            @for remark in file.only_in_history.iter().chain(&file.remarks) { p.remark { (remark) } }
            @if file.lines.is_empty() && file.remarks.is_empty() && file.cut == 0 { p.remark { "No line has changed." } }
            (lines::numbered(&file.lines, commenting, under))
            @if file.cut > 0 { p.remark { "Lines of this file that are not shown: " (file.cut) ". " code { "rondo diff" } " has them." } }
        } }
    }

    /// It follows from the content, so that a file which is loaded later is the one that was listed.
    fn id(&self, at: usize, file: &FileDiff) -> String {
        let mut content = DefaultHasher::new();
        file.lines.hash(&mut content);
        live::id(&(self.name, at, &file.path, content.finish()))
    }
}

/// The position of the line that an earlier comment quotes, if the file still has it.
fn place_of(comment: &LineComment, file: &FileDiff) -> Option<usize> {
    let quote = comment.quote.as_deref().filter(|quote| comment.path == file.path && !quote.trim().is_empty())?;
    let distance = |kind: LineKind| match kind {
        LineKind::Same { new: number, .. } | LineKind::Added(number) | LineKind::Removed(number) => {
            number.abs_diff(comment.line)
        }
        LineKind::Remark => u32::MAX,
    };
    let same = file.lines.iter().enumerate().filter(|(_, line)| line.text == quote);
    same.min_by_key(|(_, line)| distance(line.kind)).map(|(at, _)| at)
}

/// How many files a change has, and how many lines it adds and removes.
pub fn totals(files: &[FileDiff]) -> Markup {
    let present = Vec::from_iter(files.iter().filter(|file| file.only_in_history.is_none()));
    let (added, removed) =
        present.iter().map(|file| file.counts()).fold((0, 0), |all, one| (all.0 + one.0, all.1 + one.1));
    html! { strong { (words::count(present.len(), "file")) } " " (signed(added, removed, present.iter().any(|file| file.cut > 0))) }
}

pub fn counts(file: &FileDiff) -> Markup {
    let (added, removed) = file.counts();
    signed(added, removed, file.cut > 0)
}

fn signed(added: usize, removed: usize, is_cut: bool) -> Markup {
    html! { span.counts {
        @if is_cut { "over " }
        span.plus { "+" (words::number(added as u64)) } " " span.minus { "−" (words::number(removed as u64)) }
    } }
}

/// A file's name, and then its folder.
fn name(file: &FileDiff) -> Markup {
    let (folder, name) = file.path.rsplit_once('/').unwrap_or(("", &file.path));
    html! { span.name { (lines::visible(name)) " " span.quiet { (lines::visible(folder)) } } }
}
