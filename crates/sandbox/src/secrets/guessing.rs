//! Tells secrets that nobody has declared from settings and plain words, by their names and their looks.

use rondo_spec::withheld::Strength;

use super::{SHORTEST_REAL_SECRET, SHORTEST_SECRET};

/// How the words end that make a name a password's.
const PASSWORD_ENDINGS: [&str; 7] = ["KEY", "PASS", "PASSWD", "PASSWORD", "PWD", "SECRET", "TOKEN"];
/// The last words of names that say something about a secret, as `TOKEN_TTL` and `KEY_PATH` do.
const SETTING_WORDS: [&str; 16] = [
    "ALGORITHM",
    "DIR",
    "EXPIRY",
    "FIELD",
    "FILE",
    "HEADER",
    "IN",
    "LENGTH",
    "NAME",
    "PATH",
    "POLICY",
    "PREFIX",
    "TIMEOUT",
    "TTL",
    "TYPE",
    "URL",
];

/// Whether a variable is named like a key, token, secret or password.
pub fn sounds_secret(name: &str) -> bool {
    let name = name.to_ascii_uppercase();
    ["KEY", "TOKEN", "SECRET", "PASSWORD"].iter().any(|word| name.contains(word))
}

/// What kind of secret a variable holds that is not declared as one, if any.
pub fn strength_of_variable(name: &str, value: &str) -> Option<Strength> {
    if !sounds_secret(name) {
        return None;
    }
    let words = words_of(name);
    let is_setting = words.last().is_some_and(|last| SETTING_WORDS.contains(&last.as_str()));
    let is_password = !is_setting && words.iter().any(|word| is_password_word(word)) && !is_plain_word(value);
    Some(if is_password || value.len() >= SHORTEST_REAL_SECRET { Strength::Real } else { Strength::Guessed })
}

/// What gives away the secrets of one line: a password in a URL, and the value in `API_KEY=…` or `"token": "…"`.
pub fn secrets_in_line(line: &str) -> Vec<&str> {
    let mut found = Vec::from_iter(assigned_secret(line.trim().trim_start_matches("export ")));
    if let Some((_, url)) = line.split_once("://") {
        let url = url.split([' ', '"', '\'']).next().unwrap_or_default();
        found.extend(url.split_once('@').and_then(|(login, _)| {
            let (user, password) = login.split_once(':').filter(|_| !login.contains('/'))?;
            telltale(user, password, login)
        }));
        found.extend(url.split(['?', '&', ';']).skip(1).filter_map(assigned_secret));
    }
    found
}

/// What gives away the value of `NAME=value` or `"name": "value"`, if the name is a secret's.
fn assigned_secret(assignment: &str) -> Option<&str> {
    let (name, rest) = assignment.split_once(['=', ':'])?;
    let rest = rest.trim_start();
    let (from, value) = match rest.strip_prefix(['"', '\'']) {
        Some(quoted) => (quoted, quoted.split(&rest[..1]).next()?),
        None => (rest, rest.split([' ', '\t', ',']).next()?),
    };
    let both = &assignment[..assignment.len() - from.len() + value.len()];
    let (words, telltale) = (words_of(name), telltale(name, value, both)?);
    let (last, is_long) = (words.last()?.as_str(), value.len() >= SHORTEST_REAL_SECRET);
    if SETTING_WORDS.contains(&last) {
        return Some(telltale).filter(|_| last == "URL" && is_long && words.iter().any(|word| word == "SECRET"));
    }
    if is_password_word(last) || (sounds_secret(name) && is_long && !value.contains("://")) {
        return Some(telltale);
    }
    // The name does not tell `DB_PASSWORD_PROD` from `PASSWORD_HASHER`, so the value counts only beside it.
    words.iter().any(|word| is_password_word(word)).then_some(both)
}

fn is_password_word(word: &str) -> bool {
    word != "BYPASS" && PASSWORD_ENDINGS.iter().any(|ending| word.ends_with(ending))
}

/// The words of `DB_PASSWORD2` or `dbPassword`, in capitals.
fn words_of(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    for (before, letter) in " ".chars().chain(name.chars()).zip(name.chars()) {
        if before.is_ascii_lowercase() && letter.is_ascii_uppercase() {
            spaced.push(' ');
        }
        spaced.push(if letter.is_ascii_alphabetic() { letter.to_ascii_uppercase() } else { ' ' });
    }
    spaced.split_whitespace().map(String::from).collect()
}

/// What to look for to find the secret `value`. A plain word counts only together with its name, which is `both`, and
/// not at all if it repeats that name, as a default does, or only refers to a variable.
fn telltale<'a>(name: &str, value: &'a str, both: &'a str) -> Option<&'a str> {
    let is_variable = value.strip_prefix('$').is_some_and(|name| {
        name.starts_with('{') || name.bytes().all(|byte| byte.is_ascii_uppercase() || byte == b'_')
    });
    if value.len() < SHORTEST_SECRET || is_variable || name.to_ascii_lowercase().contains(&value.to_ascii_lowercase()) {
        return None;
    }
    Some(if is_plain_word(value) { both } else { value })
}

/// Whether source and prose may have `value` anyway, as they have `postgres` or `8080`.
pub fn is_plain_word(value: &str) -> bool {
    let is_plain = value.bytes().all(|byte| byte.is_ascii_digit())
        || value.bytes().all(|byte| byte.is_ascii_lowercase() || b"_-./".contains(&byte))
        || is_camel_case(value);
    is_plain && value.len() < SHORTEST_REAL_SECRET
}

/// Whether `value` is a few words such as `createdAt`, and not random letters.
fn is_camel_case(value: &str) -> bool {
    value.bytes().all(|byte| byte.is_ascii_alphabetic()) && value.bytes().filter(u8::is_ascii_uppercase).count() <= 2
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_variable_holds_a_real_secret_unless_it_is_a_plain_word_or_a_setting() {
        for (name, value, expected) in [
            ("DB_PASSWORD", "Xk9#mQ2vLp7w", Some(Strength::Real)),
            ("DB_PASSWORD_PROD", "decoy2decoy2", Some(Strength::Real)),
            ("KEYS", "a value of twenty characters", Some(Strength::Real)),
            ("POSTGRES_PASSWORD", "postgres", Some(Strength::Guessed)),
            ("MAX_THINKING_TOKENS", "100000", Some(Strength::Guessed)),
            ("TOKEN_TTL", "15minutes", Some(Strength::Guessed)),
            ("KEYBOARD", "en_US.UTF-8", Some(Strength::Guessed)),
            ("JAVA_HOME", "/opt/Java21", None),
        ] {
            assert_eq!(strength_of_variable(name, value), expected, "{name}");
        }
    }

    #[test]
    fn passwords_are_told_from_settings_and_defaults() {
        let cases = [
            ("DB_PASSWORD=decoy2decoy2 # prod", Some("decoy2decoy2")),
            (r#"  "smtp_pwd": "Decoy-1","#, Some("Decoy-1")),
            ("export DB_PASS=sunshine # prod", Some("DB_PASS=sunshine")),
            ("SECRET_KEY_BASE=0123456789abcdef0123", Some("0123456789abcdef0123")),
            ("URL=db://app:Decoy-1@db/app", Some("Decoy-1")),
            ("URL=db://app:sunshine@db/app", Some("app:sunshine")),
            ("URL=postgres://postgres:postgres@localhost:5432/app", None),
            ("POSTGRES_PASSWORD=postgres", None),
            ("DB_PASSWORD_PROD=decoy2decoy2", Some("DB_PASSWORD_PROD=decoy2decoy2")),
            ("PASSWORD_HASHER=argon2id", Some("PASSWORD_HASHER=argon2id")),
            ("JWTSECRET=Decoy-1", Some("Decoy-1")),
            ("SECRET_HOOK_URL=https://example.com/decoy", Some("https://example.com/decoy")),
            ("DB_PASSWORD2=Decoy-1", Some("Decoy-1")),
            ("PGPASSWORD=Decoy-1", Some("Decoy-1")),
            ("authToken: Decoy-1", Some("Decoy-1")),
            (r#"DB_PASSWORD="my Decoy-1""#, Some("my Decoy-1")),
            ("URL=db://db/app?user=app&password=Decoy-1&ssl=1", Some("Decoy-1")),
            ("URL=db://app:${DB_PASSWORD}@db", None),
            ("SORT_KEY=createdAt", Some("SORT_KEY=createdAt")),
            ("CACHE_BYPASS=enabled", None),
            ("JWT_PRIVATE_KEY_PATH=config/keys/private.pem", None),
            ("TOKEN_TTL=15minutes", None),
            ("KEY_PREFIX=myapp_", None),
            ("TOKEN_URL=https://login.example.com/token", None),
        ];
        for (line, expected) in cases {
            assert_eq!(secrets_in_line(line).first().copied(), expected, "{line}");
        }
    }
}
