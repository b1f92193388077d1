//! Large values, each in a file named for its content.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use rondo_machine::{BlobRef, Blobs};
use sha2::{Digest, Sha256};

#[derive(Debug, Clone)]
pub struct BlobDir(PathBuf);

/// The SHA-256 of `bytes`, in hex.
pub fn digest(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}

/// What is inside the error for a blob whose file is gone.
#[derive(Debug, thiserror::Error)]
#[error("blob {0} is missing from the store")]
pub(crate) struct MissingBlob(String);

fn unreadable(blob: &BlobRef, error: &io::Error) -> io::Error {
    match error.kind() {
        kind @ io::ErrorKind::NotFound => io::Error::new(kind, MissingBlob(blob.0.clone())),
        kind => io::Error::new(kind, format!("blob {}: {error}", blob.0)),
    }
}

impl BlobDir {
    pub(crate) fn new(dir: PathBuf) -> Self {
        Self(dir)
    }

    /// The first `length` bytes of a blob.
    pub fn beginning(&self, blob: &BlobRef, length: u64) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        File::open(self.path_of(blob)?)
            .map_err(|error| unreadable(blob, &error))?
            .take(length)
            .read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    fn path_of(&self, blob: &BlobRef) -> io::Result<PathBuf> {
        if !blob.0.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return Err(io::Error::other(format!("`{}` is not the name of a blob", blob.0)));
        }
        Ok(self.0.join(&blob.0))
    }

    pub fn dir(&self) -> &Path {
        &self.0
    }
}

impl Blobs for BlobDir {
    fn put(&self, bytes: &[u8]) -> io::Result<BlobRef> {
        let name = digest(bytes);
        let path = self.0.join(&name);
        if let Ok(existing) = File::open(&path) {
            // Marks it as in use, for the time until the journal refers to it.
            existing.set_modified(SystemTime::now())?;
        } else {
            fs::create_dir_all(&self.0)?;
            let mut file = tempfile::NamedTempFile::new_in(&self.0)?;
            file.write_all(bytes)?;
            file.as_file().sync_all()?;
            file.persist(&path)?;
            File::open(&self.0)?.sync_all()?;
        }
        Ok(BlobRef(name))
    }

    fn get(&self, blob: &BlobRef) -> io::Result<Vec<u8>> {
        fs::read(self.path_of(blob)?).map_err(|error| unreadable(blob, &error))
    }
}
