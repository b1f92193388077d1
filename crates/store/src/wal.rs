//! The size of the write-ahead log. A commit that writes over the log syncs sooner than one that makes it longer.

use std::fs::File;
use std::io::{self, Write};

use crate::Result;
use crate::sql::Transaction;

/// After how many pages the log starts over.
pub(crate) const PAGES: u32 = 384;
/// What the log holds for each page, beside the page itself.
const FRAME_HEADER: u32 = 24;

/// Gives the log its full length at once, in zeros, which SQLite reads as the log's end. The transaction's write lock
/// keeps everyone else from adding to the log meanwhile.
pub(crate) fn lengthen(transaction: &Transaction) -> Result<()> {
    let page: u32 = transaction.query_row("PRAGMA page_size", [], |row| row.get(0))?;
    let append = || -> io::Result<()> {
        let mut log = File::options().append(true).open(format!("{}-wal", transaction.path().unwrap_or_default()))?;
        let lacking = u64::from(PAGES * (page + FRAME_HEADER)).saturating_sub(log.metadata()?.len());
        log.write_all(&vec![0; lacking as usize])
    };
    // It only saves time. On a full disk, the commit says so.
    let _ = append();
    Ok(())
}
