//! What is secret in the text of a private file, such as `.env`.

use std::collections::BTreeSet;
use std::path::Path;
use std::{fs, io};

use rondo_git::Repo;
use rondo_machine::{Code, Failure};
use rondo_sandbox::{SecretInFile, secrets_in_file};
use rondo_spec::config::Env;
use serde::{Deserialize, Serialize};

use crate::plan::path::is_env_file;

/// A larger file holds no settings, unless it is named as an environment file.
const LARGEST: u64 = 1 << 20;

/// A secret from a file.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Found {
    pub value: String,
    /// The words that name it in a message, such as `API_KEY of .env`. A whole text goes by the secrets in it.
    pub origin: Option<String>,
    /// The settings for which it counts. It is empty if any of them has no name.
    pub names: Vec<String>,
}

impl Found {
    /// Whether the user has said that it is no secret.
    pub fn is_public(&self, env: &Env) -> bool {
        !self.names.is_empty() && self.names.iter().all(|name| env.public.contains(name))
    }
}

/// A private file that was read.
pub(super) struct PrivateText {
    /// Its path from the root of its working tree.
    name: String,
    text: String,
    candidates: Vec<SecretInFile>,
}

impl PrivateText {
    /// Reads `file`, which lies under `root`. One that is gone, or is no text, holds nothing.
    pub fn read(root: &Path, file: &Path) -> Result<Self, Failure> {
        let name = file.strip_prefix(root).unwrap_or(file).to_string_lossy().into_owned();
        let is_settings = |found: fs::Metadata| found.is_file() && (found.len() <= LARGEST || is_env_file(&name));
        let read = file.metadata().and_then(|found| if is_settings(found) { fs::read(file) } else { Ok(Vec::new()) });
        let text = match read {
            Ok(bytes) => text_of(&bytes),
            Err(error) if error.kind() == io::ErrorKind::NotFound => String::new(),
            Err(error) => {
                return Err(Failure::new(Code::Io, format!("cannot read {}: {error}", file.display()))
                    .with_hint("make it readable or move it out of the checkout, then resume the run"));
            }
        };
        Ok(Self { name, candidates: secrets_in_file(&text), text })
    }

    /// Its secret values but for the `public` ones and, if there is any, its whole text.
    pub fn secrets(&self, public: &BTreeSet<String>) -> Vec<Found> {
        let found = |SecretInFile { name, value }: &SecretInFile| Found {
            value: value.clone(),
            origin: Some(format!("{} of {}", name.as_deref().unwrap_or("a value"), self.name)),
            names: Vec::from_iter(name.clone()),
        };
        let mut secrets = Vec::from_iter(self.candidates.iter().filter(|it| !public.contains(&it.value)).map(found));
        // The other lines may hold passwords that are too plain to count alone.
        if !secrets.is_empty() && self.text.trim().contains('\n') {
            let names: Option<Vec<_>> = secrets.iter().map(|found| found.names.first().cloned()).collect();
            secrets.push(Found { value: self.text.clone(), origin: None, names: names.unwrap_or_default() });
        }
        secrets
    }
}

/// The values of `texts` that `repo` has anyway, as it has the placeholders of an example file.
pub(super) fn public_in(repo: &Repo, texts: &[PrivateText]) -> Result<BTreeSet<String>, Failure> {
    let values = Vec::from_iter(texts.iter().flat_map(|text| &text.candidates).map(|it| it.value.as_str()));
    Ok(repo.mentioned(&values)?.into_iter().map(String::from).collect())
}

/// The text in `bytes`, which Windows PowerShell writes as UTF-16. It is empty if they are binary.
fn text_of(bytes: &[u8]) -> String {
    let utf16 = |units: &[u8], unit: fn([u8; 2]) -> u16| {
        String::from_utf16_lossy(&Vec::from_iter(units.chunks_exact(2).map(|pair| unit([pair[0], pair[1]]))))
    };
    match bytes {
        [0xff, 0xfe, units @ ..] => utf16(units, u16::from_le_bytes),
        [0xfe, 0xff, units @ ..] => utf16(units, u16::from_be_bytes),
        _ if bytes.contains(&0) => String::new(),
        _ => String::from_utf8_lossy(bytes).into_owned(),
    }
}
