//! What must hold of any text as a private file. The function panics where it does not.

use super::secrets_in_file;

const DECOY: &str = "Decoy7Kq2mZ9pX4vB8nR3tW6";

/// Searches `text`, and then the same after a line with a key.
pub fn dotenv(text: &str) {
    for secret in secrets_in_file(text) {
        assert!(!secret.value.trim().is_empty(), "a blank secret would be found in every file");
    }
    let found = secrets_in_file(&format!("API_KEY={DECOY}\n{text}"));
    assert!(found.iter().any(|secret| secret.value == DECOY), "later lines have hidden the key: {found:?}");
}

#[cfg(test)]
mod tests {
    #[test]
    fn no_text_after_a_key_hides_it() {
        rondo_testkit::mangled_seeds("dotenv").iter().for_each(|text| super::dotenv(text));
    }
}
