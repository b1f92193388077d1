//! Finds Rondo's own program.

use std::io;
use std::path::PathBuf;

/// Where this program is on disk. After an upgrade, the new release is there.
pub fn installed_program() -> io::Result<PathBuf> {
    let path = std::env::current_exe()?;
    Ok(path.to_str().and_then(|path| path.strip_suffix(" (deleted)")).map(PathBuf::from).unwrap_or(path))
}
