//! The user's settings for package managers, with or without their credentials.

use std::fs;

use toml::{Table, Value};

use super::{Furnishings, Item, UserHome};
use crate::confine::FileRules;

/// How credentials are taken out of a file.
#[derive(Clone, Copy)]
pub(super) enum Format {
    /// A setting to a line, as in INI and simple YAML.
    Lines,
    Toml,
    /// They cannot be: the file is little else, or is a program.
    Whole,
}

const FILES: [(&str, Format); 25] = [
    (".bunfig.toml", Format::Toml),
    (".bundle/config", Format::Lines),
    (".cargo/config", Format::Toml),
    (".cargo/config.toml", Format::Toml),
    (".cargo/credentials", Format::Whole),
    (".cargo/credentials.toml", Format::Whole),
    (".condarc", Format::Lines),
    (".config/go/env", Format::Lines),
    (".config/mise/config.toml", Format::Toml),
    (".config/pip/pip.conf", Format::Lines),
    (".config/pnpm/config.yaml", Format::Lines),
    (".config/pnpm/rc", Format::Lines),
    (".config/pypoetry/auth.toml", Format::Whole),
    (".config/pypoetry/config.toml", Format::Toml),
    (".config/uv/uv.toml", Format::Toml),
    (".gemrc", Format::Lines),
    (".git-credentials", Format::Whole),
    (".gradle/gradle.properties", Format::Lines),
    (".gradle/init.gradle", Format::Whole),
    (".m2/settings.xml", Format::Whole),
    (".netrc", Format::Whole),
    (".npmrc", Format::Lines),
    (".pip/pip.conf", Format::Lines),
    (".yarnrc", Format::Lines),
    (".yarnrc.yml", Format::Lines),
];

/// Whether a program gets the credentials in the user's settings.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Credentials {
    Given,
    Withheld,
}

/// Puts the user's settings in a private home. One that the user lacks is removed there.
pub fn add_package_settings(user: &UserHome, credentials: Credentials, files: &mut FileRules, home: &mut Furnishings) {
    for (path, format) in FILES {
        let own = user.place_of(path);
        let item = match fs::read_to_string(&own) {
            Ok(_) if credentials == Credentials::Given => {
                files.read(&own);
                Item::Link(own)
            }
            Ok(text) => without_credentials(&text, format).map_or(Item::Nothing, |text| Item::File(text.into())),
            Err(_) => Item::Nothing,
        };
        home.insert(path.into(), item);
    }
}

impl UserHome {
    /// The user's settings for Cargo, if they hold no credentials. Cargo looks for them above its working folder too,
    /// and stops at a file that it can see and not read.
    pub fn harmless_cargo_settings(&self) -> impl Iterator<Item = std::path::PathBuf> {
        let is_harmless = |text: String| {
            let table = |text: &str| text.parse::<Table>().ok();
            without_credentials(&text, Format::Toml).is_some_and(|cleaned| table(&cleaned) == table(&text))
        };
        let files = [".cargo/config", ".cargo/config.toml"].map(|path| self.root.join(path));
        files.into_iter().filter(move |file| fs::read_to_string(file).is_ok_and(is_harmless))
    }
}

/// `None` if the whole file is withheld.
pub(super) fn without_credentials(text: &str, format: Format) -> Option<String> {
    match format {
        Format::Lines => Some(clean_lines(text)),
        Format::Toml => {
            let mut table: Table = text.parse().ok()?;
            clean_table(&mut table);
            Some(table.to_string())
        }
        Format::Whole => None,
    }
}

fn clean_lines(text: &str) -> String {
    let mut kept = String::new();
    // The indentation of a setting that was left out. What is indented further belongs to it.
    let mut left_out_at = None;
    for line in text.split(['\n', '\r']) {
        let setting = line.trim_start();
        let indentation = line.len() - setting.len();
        if setting.is_empty() || setting.starts_with(['#', ';']) || left_out_at.is_some_and(|at| indentation > at) {
            continue;
        }
        let (key, value) = setting.split_once(['=', ' ']).unwrap_or((setting, ""));
        let value = value.trim_start_matches(['=', ' ']).trim_matches(['"', '\'']);
        let names_variable = value
            .strip_prefix("${")
            .and_then(|rest| rest.strip_suffix('}'))
            .is_some_and(|name| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_'));
        // Bundler names such a setting after its host, and gives it `user:password`.
        let is_bundlers = key.starts_with("BUNDLE_") && key.contains("__") && !value.contains("://");
        let is_inline = value.starts_with(['{', '[']) && names_credential(value);
        let is_credential = is_bundlers || is_inline || names_credential(name_of(key));
        left_out_at = if is_credential && !names_variable { Some(indentation) } else { None };
        if left_out_at.is_none() {
            kept += &without_passwords_in_urls(line);
            kept.push('\n');
        }
    }
    kept
}

/// A key without the registry that npm puts before it, as in `//example.com/:_authToken`.
fn name_of(key: &str) -> &str {
    key.trim_end_matches(':').rsplit(':').next().unwrap_or(key)
}

fn clean_table(table: &mut Table) {
    table.retain(|key, value| value.is_table() || value.is_bool() || !names_credential(key));
    table.iter_mut().for_each(|(_, value)| clean_value(value));
}

fn clean_value(value: &mut Value) {
    match value {
        Value::String(text) => *text = without_passwords_in_urls(text),
        Value::Array(items) => items.iter_mut().for_each(clean_value),
        Value::Table(table) => clean_table(table),
        _ => {}
    }
}

fn names_credential(key: &str) -> bool {
    let key = key.to_lowercase();
    ["auth", "token", "pass", "secret", "key", "credential", "username"].iter().any(|word| key.contains(word))
}

/// Whether `text` holds a web address with a user or a password in it.
pub fn has_password_in_url(text: &str) -> bool {
    without_passwords_in_urls(text) != text
}

/// `text` without the `user:password@` of each address in it. The user of SSH is no secret, and stays.
pub fn without_passwords_in_urls(text: &str) -> String {
    let mut pieces = text.split("://");
    let mut cleaned = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let authority = piece.split(|c: char| c == '/' || c.is_whitespace()).next().unwrap_or_default();
        let host = authority.rfind('@').filter(|_| !cleaned.ends_with("ssh")).map_or(0, |at| at + 1);
        cleaned += "://";
        cleaned += &piece[host..];
    }
    cleaned
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn mirrors_stay_and_credentials_go() {
        for (format, text, expected) in [
            (
                Format::Lines,
                "registry=https://keys.example/npm/\n//keys.example/npm/:_authToken=DECOY\n; _auth=DECOY\n\
                 @tokens:registry=https://me:DECOY@b.example/\r\n_password = DECOY\n//c.example/:_authToken=${NPM_TOKEN}",
                "registry=https://keys.example/npm/\n@tokens:registry=https://b.example/\n\
                 //c.example/:_authToken=${NPM_TOKEN}\n",
            ),
            (
                Format::Lines,
                "[global]\nextra-index-url =\n    https://DECOY@a.example/simple\n    https://me:DE@COY@b.example\n",
                "[global]\nextra-index-url =\n    https://a.example/simple\n    https://b.example\n",
            ),
            (
                Format::Lines,
                "npmScopes:\n  a:\n    npmAuthToken: >\n      DECOY\n    npmRegistryServer: \"https://a.example\"\n  \
                 b: {npmAuthIdent: DECOY}\nBUNDLE_GEMS__EXAMPLE__COM: \"me:DECOY\"\n",
                "npmScopes:\n  a:\n    npmRegistryServer: \"https://a.example\"\n",
            ),
            (
                Format::Toml,
                "registries.keys = {index = 'sparse+https://me:DECOY@a.example/', token = '''\nDECOY'''}",
                "[registries.keys]\nindex = \"sparse+https://a.example/\"\n",
            ),
            (Format::Lines, "fund=false\r_auth=DECOY\r", "fund=false\n"),
            (Format::Toml, "[[index]]\nurl = 'ssh://git@a.example/'", "[[index]]\nurl = \"ssh://git@a.example/\"\n"),
        ] {
            assert_eq!(without_credentials(text, format).unwrap(), expected);
        }
        assert_eq!(without_credentials("token = 'DECOY", Format::Toml), None);
    }
}
