//! Tells secrets that nobody has declared from settings and plain words, by their names and their looks.

use rondo_spec::withheld::Strength;

use super::SHORTEST_REAL_SECRET;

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

/// Whether a file's setting of this name holds a key or a password, and does not only say something about one.
pub(super) fn names_secret(name: &str) -> bool {
    let words = words_of(name);
    match words.last().map(String::as_str) {
        Some("URL") => words.iter().any(|word| word == "SECRET"),
        Some(last) if SETTING_WORDS.contains(&last) => false,
        _ => words.iter().any(|word| is_password_word(word) || ["KEYS", "SECRETS", "TOKENS"].contains(&word.as_str())),
    }
}

/// Whether the name says that its value is meant for everyone, as `NEXT_PUBLIC_MAP_KEY` does.
pub(super) fn names_public(name: &str) -> bool {
    let words = words_of(name);
    let has = |wanted: &[&str]| words.iter().any(|word| wanted.contains(&word.as_str()));
    has(&["PUBLIC", "PUBLISHABLE"]) && !has(&["PASSWORD", "PRIVATE", "SECRET"])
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
}
