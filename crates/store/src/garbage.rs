//! Finds the blobs that nothing refers to.

use std::collections::HashSet;
use std::fs;
use std::path::PathBuf;
use std::time::SystemTime;

use rusqlite::types::ValueRef;

use crate::sql::Sql;
use crate::{Result, Store};

impl Store {
    /// The files of blobs last stored before `cutoff` that no row names, directly or through other blobs.
    ///
    /// It looks for names in all text, so a new table or format cannot hide one.
    pub fn unused_blobs(&self, cutoff: SystemTime) -> Result<Vec<PathBuf>> {
        let dir = self.blobs.dir();
        let (mut unseen, mut live) = (HashSet::new(), Vec::new());
        for entry in fs::read_dir(dir).into_iter().flatten() {
            let entry = entry?;
            let name = entry.file_name().to_string_lossy().into_owned();
            if entry.metadata().and_then(|file| file.modified()).is_ok_and(|stored| stored < cutoff) {
                unseen.insert(name);
            } else {
                live.push(name);
            }
        }
        if unseen.is_empty() {
            return Ok(Vec::new());
        }
        let connection = self.read();
        let tables: Vec<String> =
            connection.all("SELECT name FROM sqlite_schema WHERE type = 'table'", [], |row| row.get(0))?;
        for table in tables {
            connection.all(&format!("SELECT * FROM \"{table}\""), [], |row| {
                for column in 0..row.as_ref().column_count() {
                    if let ValueRef::Text(text) | ValueRef::Blob(text) = row.get_ref(column)? {
                        live.extend(take_named(text, &mut unseen));
                    }
                }
                Ok(())
            })?;
        }
        drop(connection);
        while !unseen.is_empty()
            && let Some(name) = live.pop()
        {
            // A temporary file may have become its blob by now.
            let text = fs::read(dir.join(&name))
                .or_else(|error| if name.starts_with('.') { Ok(Vec::new()) } else { Err(error) })?;
            live.extend(take_named(&text, &mut unseen));
        }
        Ok(unseen.iter().map(|name| dir.join(name)).collect())
    }
}

/// Takes out of `unseen` the blobs that `text` names.
fn take_named(text: &[u8], unseen: &mut HashSet<String>) -> Vec<String> {
    let words = text.split(|byte| !byte.is_ascii_hexdigit()).filter(|word| word.len() == 64);
    words.filter_map(|word| unseen.take(str::from_utf8(word).ok()?)).collect()
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use rondo_machine::{AuditEvent, Blobs};
    use serde_json::json;

    use super::*;
    use crate::NewAuditEntry;

    #[test]
    fn only_old_blobs_that_no_row_reaches_are_unused() {
        let dir = tempfile::tempdir().unwrap();
        let store = Store::open(dir.path()).unwrap();
        let [inner, orphan] = [b"inner", b"stray"].map(|bytes| store.blobs.put(bytes).unwrap());
        let outer = store.blobs.put(json!({"diff": inner}).to_string().as_bytes()).unwrap();
        let event = &AuditEvent::ToolCalled { tool: "t".into(), arguments: json!({"blob": outer}), by: None };
        store.record_audit(&NewAuditEntry { at: 0, workspace: "w", run: None, step: None, event }).unwrap();

        let hour = Duration::from_secs(3600);
        assert_eq!(store.unused_blobs(SystemTime::now() + hour).unwrap(), [store.blobs.dir().join(orphan.0)]);
        assert!(store.unused_blobs(SystemTime::now() - hour).unwrap().is_empty());
    }
}
