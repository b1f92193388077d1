//! Reads the values of arguments.

use std::io::Read;
use std::path::Path;

use rondo_runtime::{Error, Result};

/// Reads a file on this machine, up to a byte past `limit`.
pub fn read_file(file: &str, limit: usize) -> Result<Vec<u8>> {
    // It may be a pipe, which has no length to ask for.
    let (most, mut bytes) = (limit as u64 + 1, Vec::new());
    let read = std::fs::File::open(file).and_then(|opened| opened.take(most).read_to_end(&mut bytes));
    read.map_err(|error| Error::file(Path::new(file), &error))?;
    Ok(bytes)
}

/// Parses `KEY=VALUE` for clap.
pub fn key_value(given: &str) -> Result<(String, String), &'static str> {
    match given.split_once('=') {
        Some((key, value)) if !key.is_empty() => Ok((key.into(), value.into())),
        _ => Err("write it as KEY=VALUE"),
    }
}
