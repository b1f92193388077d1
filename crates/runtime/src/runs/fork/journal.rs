//! Makes the events that a fork keeps its own, so that none leads it to its origin's worktrees or branches.

use rondo_machine::{BlobRef, Blobs, Entry, Event, Payload, Worktree};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::Result;

/// How a payload in a blob begins, and how long the name is that follows.
const BLOB: &str = r#"{"blob":""#;
const BLOB_NAME_LENGTH: usize = 64;

/// Puts a fork's worktrees and branches in place of its origin's, wherever a value names them. A later step may be
/// given any of those values as its `workspace_path` or as the branch to push.
pub(super) struct Renamer<'a> {
    blobs: &'a dyn Blobs,
    /// Pieces of JSON text, each with what it becomes.
    names: Vec<(String, String)>,
}

impl<'a> Renamer<'a> {
    /// The origin's id is replaced only within those names. Alone, it may name something that a kept step has made.
    pub fn new<'w>(
        blobs: &'a dyn Blobs,
        origin: &str,
        fork: &str,
        worktrees: impl Iterator<Item = &'w Worktree>,
    ) -> Self {
        let branches = worktrees.filter_map(|worktree| {
            let prefix = Value::from(worktree.branch.split_once(origin)?.0).to_string();
            Some(prefix[1..prefix.len() - 1].to_owned()).filter(|prefix| !prefix.is_empty())
        });
        let mut prefixes: Vec<_> =
            ["worktrees/", "rondo/", r#""worktree":""#].map(String::from).into_iter().chain(branches).collect();
        prefixes.sort();
        prefixes.dedup();
        Self {
            blobs,
            names: prefixes.iter().map(|prefix| (format!("{prefix}{origin}"), format!("{prefix}{fork}"))).collect(),
        }
    }

    pub fn rename<T: Serialize + DeserializeOwned>(&self, value: &T) -> Result<T> {
        let mut text = self.in_text(&serde_json::to_string(value).map_err(std::io::Error::from)?);
        let named = text.split(BLOB).skip(1).filter_map(|rest| rest.get(..BLOB_NAME_LENGTH));
        for name in
            Vec::from_iter(named.filter(|name| name.bytes().all(|byte| byte.is_ascii_hexdigit())).map(String::from))
        {
            // A step's own output may look like the name of a blob.
            let Some(stored) = self.blobs.get(&BlobRef(name.clone())).ok().and_then(|it| String::from_utf8(it).ok())
            else {
                continue;
            };
            let renamed = self.in_text(&stored);
            if renamed != stored {
                text = text.replace(&name, &self.blobs.put(renamed.as_bytes())?.0);
            }
        }
        Ok(serde_json::from_str(&text).map_err(std::io::Error::from)?)
    }

    /// A kept event as the fork's journal holds it. `input` is the fork's.
    pub fn entry(&self, Entry { at, event }: &Entry, input: &Payload) -> Result<Entry> {
        let event = match event {
            Event::Started { .. } => Event::Started { input: input.clone() },
            Event::Reloaded { .. } => event.clone(),
            _ => self.rename(event)?,
        };
        Ok(Entry { at: *at, event })
    }

    fn in_text(&self, text: &str) -> String {
        self.names.iter().fold(text.to_owned(), |text, (old, new)| text.replace(old, new))
    }
}
