//! Reads what git's diff commands print under `--raw -z`, without renames.

use crate::command::GitOutput;

/// One file that differs.
pub(crate) struct RawChange<'a> {
    pub path: &'a [u8],
    pub before: Side<'a>,
    pub after: Side<'a>,
}

/// A file on one side of a diff. Its mode and object are zeros if that side lacks it.
#[derive(Clone, Copy)]
pub(crate) struct Side<'a> {
    pub mode: &'a str,
    pub object: &'a str,
}

impl Side<'_> {
    pub fn is_absent(self) -> bool {
        self.mode == "000000"
    }

    pub fn is_submodule(self) -> bool {
        self.mode == "160000"
    }

    /// The mode and the object, as `git update-index --index-info` takes them.
    pub fn index_info(self) -> String {
        format!("{} {}", self.mode, self.object)
    }
}

impl GitOutput {
    /// The files of a raw diff.
    pub(crate) fn raw_changes(&self) -> Vec<RawChange<'_>> {
        let (mut entries, mut changes) = (self.entries(), Vec::new());
        while let (Some(facts), Some(path)) = (entries.next(), entries.next()) {
            let facts = str::from_utf8(facts).unwrap_or_default().trim_start_matches(':');
            if let [old_mode, new_mode, old_object, new_object, _] = Vec::from_iter(facts.split(' '))[..] {
                let (before, after) =
                    (Side { mode: old_mode, object: old_object }, Side { mode: new_mode, object: new_object });
                changes.push(RawChange { path, before, after });
            }
        }
        changes
    }
}
