//! Pages of a run's events. Each goes on from the one before, so that reading them all replays the journal only twice.

use std::collections::VecDeque;
use std::sync::Mutex;

use rondo_runtime::lock::locked;
use rondo_runtime::{Caller, Result, Run};

use super::events::{EventFeed, RunEvent};
use super::request::{Page, Paging};

/// How many runs keep their place.
const MOST_BOOKMARKS: usize = 8;

/// The places in the runs whose events were last listed, the latest first.
#[derive(Default)]
pub struct EventPages(Mutex<VecDeque<Bookmark>>);

/// Where the last page of a run ended.
struct Bookmark {
    run: String,
    /// At the end of the journal, for the total.
    counter: EventFeed,
    reader: EventFeed,
    /// What the reader has come past from `first` on.
    events: VecDeque<RunEvent>,
    /// The id of the first event that can be had without starting over.
    first: u64,
}

impl EventPages {
    /// A page of a run's events, oldest first.
    pub fn list(&self, caller: &Caller, run: &Run, paging: Paging) -> Result<Page<RunEvent>> {
        let (first, limit) = (u64::from(paging.offset) + 1, paging.limit as usize);
        let new_reader = || EventFeed::new(caller, run, first..u64::MAX);
        let mut bookmark = match self.take(&run.id) {
            Some(bookmark) if bookmark.first <= first => bookmark,
            known => {
                let counter = known.map_or_else(|| EventFeed::new(caller, run, 0..0), |it| Ok(it.counter))?;
                Bookmark { run: run.id.clone(), counter, reader: new_reader()?, events: VecDeque::new(), first }
            }
        };
        bookmark.first = first;
        let mut has_more = true;
        loop {
            bookmark.events.extend(bookmark.reader.take());
            bookmark.events.retain(|event| event.id >= first);
            if bookmark.events.len() >= limit || !has_more {
                break;
            }
            has_more = bookmark.reader.read(caller)?;
        }
        while bookmark.counter.read(caller)? {}
        let page =
            Page { items: bookmark.events.iter().take(limit).cloned().collect(), total: bookmark.counter.count() };
        let mut bookmarks = locked(&self.0);
        bookmarks.push_front(bookmark);
        bookmarks.truncate(MOST_BOOKMARKS);
        Ok(page)
    }

    fn take(&self, run: &str) -> Option<Bookmark> {
        let mut bookmarks = locked(&self.0);
        let at = bookmarks.iter().position(|bookmark| bookmark.run == run)?;
        bookmarks.remove(at)
    }
}
