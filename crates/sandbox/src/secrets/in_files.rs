//! Finds the secrets in a private file, such as `.env`. Nobody has declared them, so only a value counts that source and
//! data are unlikely to have by chance.

use super::SHORTEST_REAL_SECRET;
use super::dotenv::{Setting, settings_in};
use super::guessing::{names_public, names_secret};
use super::looks::{has_random_run, is_known_token, is_unlikely_by_chance};

/// In a longer file, such as a lock file, a value that only looks random is a checksum.
const LONGEST_SETTINGS: usize = 64 << 10;
/// How the first line of every OpenSSH key begins. That line holds nothing private.
const OPENSSH_START: &str = "b3BlbnNzaC1rZXktdjE";

/// A secret, or one line of it.
#[derive(Debug, PartialEq)]
pub struct SecretInFile {
    /// The setting that holds it.
    pub name: Option<String>,
    pub value: String,
}

/// The secrets in the text of a file.
pub fn secrets_in_file(text: &str) -> Vec<SecretInFile> {
    let mut search = Search { found: Vec::new(), goes_by_looks: text.len() <= LONGEST_SETTINGS };
    let text = search.without_pem(text.trim_start_matches('\u{feff}'));
    let settings = settings_in(&text);
    // A file of one word, such as `master.key`, is a key.
    if let [Setting { name: None, value }] = settings[..]
        && !value.contains(char::is_whitespace)
        && !value.contains("://")
        && !value.ends_with('=')
        && !text.trim_start().starts_with('#')
    {
        search.add_if_unlikely(None, value);
    }
    for Setting { name, value } in settings {
        search.setting(name, value);
        // A value may be a whole JSON document.
        if value.starts_with('{') {
            for inner in settings_in(value) {
                search.setting(inner.name, inner.value);
            }
        }
    }
    search.found
}

struct Search {
    found: Vec<SecretInFile>,
    /// Whether a long random value counts under any name.
    goes_by_looks: bool,
}

impl Search {
    fn add(&mut self, name: Option<&str>, value: &str) {
        if !self.found.iter().any(|known| value == known.value) {
            self.found.push(SecretInFile { name: name.map(String::from), value: value.into() });
        }
    }

    fn add_if_unlikely(&mut self, name: Option<&str>, value: &str) {
        if is_unlikely_by_chance(value) && !refers_to_variable(value) {
            self.add(name, value);
        }
    }

    /// Notes the lines of the private keys in `text`, and gives it without its PEM blocks.
    fn without_pem(&mut self, text: &str) -> String {
        let (mut kept, mut rest) = (String::new(), text);
        while let Some((before, block)) = rest.split_once("-----BEGIN ")
            && let Some((label, block)) = block.split_once("-----")
        {
            kept += before;
            let (body, after) = match block.split_once("-----END ") {
                Some((body, end)) => (body, end.split_once("-----").map_or(end, |(_, after)| after)),
                None => ("", block),
            };
            if !label.contains("CERTIFICATE") && !label.contains("PUBLIC") {
                let line = format!("{}-", before.rsplit('\n').next().unwrap_or_default());
                let name = settings_in(&line).last().and_then(|setting| setting.name);
                for word in lines_of(body).flat_map(str::split_whitespace) {
                    if word.len() >= SHORTEST_REAL_SECRET && !word.starts_with(OPENSSH_START) {
                        self.add(name, word);
                    }
                }
            }
            rest = after;
        }
        kept + rest
    }

    fn setting(&mut self, name: Option<&str>, value: &str) {
        let is_public = name.is_some_and(names_public);
        let is_secret = !is_public && name.is_some_and(names_secret) && !value.starts_with('{');
        for line in lines_of(value).map(str::trim) {
            let is_url = line.contains("://");
            let is_named_url = name.is_some_and(|name| name.to_ascii_uppercase().contains("SECRET"));
            if is_secret && !is_path(line) && (!is_url || is_named_url) {
                self.add_if_unlikely(name, line);
                // As a program gets it.
                self.add_if_unlikely(name, &line.replace("\\\"", "\"").replace("\\$", "$").replace("\\\\", "\\"));
            }
            for word in line.split(|it: char| it.is_whitespace() || "\"'`,".contains(it)) {
                match word.split_once("://") {
                    Some((_, address)) if !is_public => self.address(name, address),
                    Some(_) => {}
                    None => self.word(name, word, is_public),
                }
            }
        }
    }

    /// Notes the tokens and the long random values in `word`.
    fn word(&mut self, name: Option<&str>, word: &str, is_public: bool) {
        for piece in word.split(|it: char| !it.is_ascii_alphanumeric() && !"+/_.-".contains(it)) {
            let is_random = self.goes_by_looks && piece.len() >= SHORTEST_REAL_SECRET && has_random_run(piece);
            if !is_public && !is_path(piece) && (is_random || is_known_token(piece)) {
                self.add(name, piece);
            }
        }
    }

    /// Notes the secrets of a URL, which is given without its scheme: its login, and the keys in its path and query.
    fn address(&mut self, name: Option<&str>, address: &str) {
        let (host, path) = address.split_once(['/', '?', ';']).unwrap_or((address, ""));
        if let Some((login, _)) = host.rsplit_once('@') {
            let (user, password) = login.split_once(':').unwrap_or(("", login));
            self.add_if_unlikely(name, password);
            self.word(name, user, false);
        }
        let is_webhook = [name.unwrap_or_default(), address].iter().any(|it| it.to_ascii_lowercase().contains("hook"));
        for part in path.split(['/', '?', '&', ';']) {
            let is_more_than_words = part.bytes().any(|byte| byte.is_ascii_digit() || byte.is_ascii_uppercase());
            match part.split_once('=') {
                Some((key, value)) if names_secret(key) => self.add_if_unlikely(name, value),
                None if is_webhook && is_more_than_words => self.add_if_unlikely(name, part),
                _ => self.word(name, part, false),
            }
        }
    }
}

/// The lines of a value, whether their ends are real or written as `\n`.
fn lines_of(value: &str) -> impl Iterator<Item = &str> {
    value.split(['\n', '\r']).flat_map(|line| line.split("\\n")).map(|line| line.trim_end_matches("\\r"))
}

fn refers_to_variable(value: &str) -> bool {
    value.strip_prefix('$').is_some_and(|name| {
        name.starts_with(['{', '(']) || name.bytes().all(|byte| byte.is_ascii_uppercase() || byte == b'_')
    })
}

/// Whether `value` names a file. Base64 may begin with a slash too, but hardly with a folder's name.
fn is_path(value: &str) -> bool {
    let first_folder = value.strip_prefix('/').and_then(|rest| rest.split_once('/')).map(|(folder, _)| folder);
    let is_word = |folder: &str| folder.len() >= 3 && folder.bytes().skip(1).all(|byte| byte.is_ascii_lowercase());
    ["./", "../", "~/"].iter().any(|start| value.starts_with(start)) || first_folder.is_some_and(is_word)
}

#[cfg(test)]
mod tests {
    use super::*;

    const RANDOM: &str = "Decoy7Kq2mZ9pX4vB8nR3tW6";

    fn values(text: &str) -> Vec<String> {
        secrets_in_file(text).into_iter().map(|secret| secret.value).collect()
    }

    #[test]
    fn an_ordinary_development_file_holds_no_secret() {
        let text = format!(
            "NODE_ENV=development\nPOSTGRES_PASSWORD=password123\nCACHE_KEY=uuid-v7\nREDIS_PASSWORD=test1234
            SA_PASSWORD=YourStrong!Passw0rd\nURL=postgres://postgres:postgres@localhost:5432/app_development
            OTHER=db://app:${{THE_DATABASE_PASSWORD}}@db\nJWT_PRIVATE_KEY_PATH=config/keys/private.pem
            TOKEN_URL=https://login.example.com/token\nMODEL=llama3-70b-8192-v2-fp16-q4km\nSSH_KEY=~/.ssh/id_ed25519_of_work
            TENANT=3f2b8c1e-9a4d-4e7b-8c2f-1d5e6a7b8c9d\nHANDLER=getUserByIdAndNameFromDb\nNEXT_PUBLIC_MAP_KEY={RANDOM}
            WEBHOOK_URL=http://localhost:3000/api/incoming-payment-events\nA_LONG_NAME_OF_AN_EMPTY_KEY=
            CA=\"-----BEGIN CERTIFICATE-----\n{RANDOM}\n-----END CERTIFICATE-----\""
        );
        assert_eq!(values(&text), [""; 0]);
    }

    #[test]
    fn a_random_value_counts_under_any_name_and_wherever_it_stands() {
        for form in [
            "ANY=@@",
            "@@",
            "@@==",
            "# OLD=@@",
            "A=1 # was @@",
            "DSN=https://@@@o1.example.invalid/1",
            "URL=db://app:@@@db/app",
            "URL=https://example.invalid/a/@@?b=c",
            "URL=https://example.invalid?sig=@@&b=c",
            "//example.invalid/:_authToken=@@",
            "ALL='{\n  \"port\": 1,\n  \"a\": \"@@\"\n}'",
            "{\"a\":{\"port\":1,\"b\":\"@@\"}}",
        ] {
            assert_eq!(values(&form.replacen("@@", RANDOM, 1)), [RANDOM], "{form}");
        }
    }

    #[test]
    fn a_long_or_random_password_a_token_and_a_webhook_count() {
        for (form, value) in [
            ("DB_PASSWORD=@@ # prod", "Xk9#mQ2vLp7w"),
            ("  \"smtp_pwd\": \"@@\",", "a decoy of several words"),
            ("URL=db://db/app?user=app&password=@@&ssl=1", "k9mQ2vLp7w"),
            ("GITHUB_PAT=@@", "ghp_Decoy0123456789abcdefghijklmnopqrstu"),
            ("SLACK=https://hooks.example.invalid/services/T0/B0/@@", "Decoy0123456789abcdef"),
            ("SENTRY_DSN=https://@@@o1.example.invalid/1", "decoy0123456789abcdef0123"),
        ] {
            assert_eq!(values(&form.replacen("@@", value, 1)), [value], "{form}");
        }
    }

    #[test]
    fn each_line_of_a_private_key_counts_and_its_header_does_not() {
        let lines = ["MIIDecoyDecoyDecoyDecoyDecoy", "DecoyDecoyDecoyDecoy/AAAA=="];
        for end in ["\n", "\r\n", "\\n", " "] {
            let key = ["-----BEGIN PRIVATE KEY-----", lines[0], lines[1], "-----END PRIVATE KEY-----"].join(end);
            let expected = lines.map(|line| SecretInFile { name: Some("SIGNER".into()), value: line.into() });
            assert_eq!(secrets_in_file(&format!("A=1\nSIGNER=\"{key}\"\nB=2\n")), expected, "{end:?}");
            assert_eq!(values(&key), lines, "{end:?}");
        }
    }
}
