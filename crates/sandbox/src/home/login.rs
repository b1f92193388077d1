//! Keeps a confined program's copy of a login in step with the user's own file.
//!
//! The program gets a copy, since it may refresh a login by renaming a new file over it, and the folder of the user's file
//! also holds settings.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use serde_json::{Map, Value};
use sha2::{Digest, Sha256};

use super::folder::{Item, PrivateFolder};

/// A file of JSON that holds a login.
pub struct Login {
    /// The user's file.
    pub own: PathBuf,
    /// The private folder that holds the copy.
    pub folder: PathBuf,
    /// The path of the copy in it.
    pub name: PathBuf,
}

impl Login {
    /// Passes a refresh on, whichever side has made it. If both have, the user's holds.
    pub fn sync(&self) -> io::Result<()> {
        self.exchange(false)
    }

    /// The same, and undoes any other change to the copy.
    pub fn reset(&self) -> io::Result<()> {
        self.exchange(true)
    }

    fn exchange(&self, resets: bool) -> io::Result<()> {
        let folder = PrivateFolder::open(&self.folder)?;
        // Beside the folder, out of the program's reach: a digest of the user's file as it was last seen.
        let record = self.folder.with_added_extension(self.name.file_name().unwrap_or_default());
        let lock = File::options().append(true).create(true).open(&record)?;
        lock.lock()?;
        let mut own = match fs::read(&self.own) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return folder.put(&self.name, &Item::Nothing),
            own => own?,
        };
        let is_new = fs::read(&record)? != Sha256::digest(&own)[..];
        let refreshed = if is_new { None } else { folder.read(&self.name).and_then(|copy| refresh(&own, &copy)) };
        if let Some(refreshed) = &refreshed {
            replace(&self.own, refreshed)?;
            own.clone_from(refreshed);
        }
        if is_new || resets {
            folder.put(&self.name, &Item::File(own.clone()))?;
        }
        if is_new || refreshed.is_some() {
            fs::write(&record, Sha256::digest(&own))?;
        }
        Ok(())
    }
}

/// `own` with the tokens of `copy`, if they differ.
fn refresh(own: &[u8], copy: &[u8]) -> Option<Vec<u8>> {
    let (before, copy): (Map<_, _>, Map<_, _>) =
        (serde_json::from_slice(own).ok()?, serde_json::from_slice(copy).ok()?);
    let mut after = before.clone();
    take_tokens(&mut after, &copy);
    if after == before { None } else { serde_json::to_vec_pretty(&after).ok() }
}

/// Takes only tokens and their times. Other fields can name a program to run, or a server to take settings from.
fn take_tokens(own: &mut Map<String, Value>, copy: &Map<String, Value>) {
    for (key, value) in copy {
        let name = key.to_lowercase();
        let has = |words: &[&str]| words.iter().any(|word| name.contains(word));
        let is_token = has(&["token", "access", "refresh", "expir"]) && !has(&["url", "uri", "endpoint"]);
        match (own.get_mut(key), value) {
            (Some(Value::Object(own)), Value::Object(copy)) => take_tokens(own, copy),
            (_, Value::String(text)) if text.is_empty() => {}
            (_, Value::String(_) | Value::Number(_)) if is_token => _ = own.insert(key.clone(), value.clone()),
            _ => {}
        }
    }
}

fn replace(file: &Path, content: &[u8]) -> io::Result<()> {
    crate::files::replace(&file.canonicalize()?, content)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_tokens_reach_the_users_login_and_the_users_own_refresh_reaches_the_copy() {
        let scratch = tempfile::tempdir().unwrap();
        let login =
            Login { own: scratch.path().join("own"), folder: scratch.path().join("private"), name: "auth.json".into() };
        let copy = login.folder.join(&login.name);
        let write = |file: &Path, value: Value| fs::write(file, value.to_string()).unwrap();
        let read = |file: &Path| serde_json::from_slice::<Value>(&fs::read(file).unwrap()).unwrap();
        let with = |token: &str| json!({"vendor": {"type": "oauth", "access": token}});

        write(&login.own, with("first"));
        login.reset().unwrap();
        write(
            &copy,
            json!({"vendor": {"type": "program", "access": "second", "token_url": "x"}, "other": {"token": "x"}}),
        );
        login.sync().unwrap();
        assert_eq!(read(&login.own), with("second"));
        login.reset().unwrap();
        assert_eq!(read(&copy), with("second"));

        write(&login.own, with("third"));
        login.sync().unwrap();
        assert_eq!(read(&copy), with("third"));

        fs::write(&copy, "{").unwrap();
        login.sync().unwrap();
        assert_eq!(read(&login.own), with("third"));

        fs::remove_file(&login.own).unwrap();
        login.sync().unwrap();
        assert!(!copy.exists() && !login.own.exists());
    }
}
