//! What must hold of any text as a package manager's settings. The function panics where it does not.

use super::package_settings::{Format, has_password_in_url, without_credentials};

const DECOY: &str = "decoy-5f1c9a";

/// Puts credentials beside `text`, and takes them out again.
pub fn settings(text: &str) {
    if text.contains("5f1c9a") {
        return;
    }
    let lines = format!("{text}\n//a.example/:_authToken={DECOY}\nregistry=https://me:{DECOY}@a.example/\n{text}");
    let cleaned = without_credentials(&lines, Format::Lines).expect("any text has lines");
    assert!(!cleaned.contains(DECOY) && !has_password_in_url(&cleaned), "{cleaned}");

    let toml = format!("a-token = '{DECOY}'\na-list = [{{ url = 'https://me:{DECOY}@a.example/' }}]\n{text}");
    if let Some(cleaned) = without_credentials(&toml, Format::Toml) {
        assert!(!cleaned.contains(DECOY), "{cleaned}");
        assert!(cleaned.parse::<toml::Table>().is_ok(), "what is left is no TOML: {cleaned}");
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn no_text_around_a_credential_lets_it_through() {
        rondo_testkit::mangled_seeds("settings").iter().for_each(|text| super::settings(text));
    }
}
