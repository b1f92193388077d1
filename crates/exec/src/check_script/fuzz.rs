//! What must hold of any text as a check. The function panics where it does not.

use super::refuse_hidden_failure;
use super::tokens::{self, Token};

/// Splits `text`, and then judges it after a pipeline that hides a failure.
pub fn check(text: &str) {
    let mut rest = text;
    for token in tokens::of(text) {
        let (Token::Word(part) | Token::Operator(part)) = token;
        // That one may stand for a line break.
        if part != ";" {
            assert!(!part.is_empty(), "an empty token");
            rest = rest.split_once(part).unwrap_or_else(|| panic!("{part:?} is out of order")).1;
        }
    }
    let _ = refuse_hidden_failure(text);
    let after = refuse_hidden_failure(&format!("t | tail\nif true; then :; fi\n{text}"));
    assert!(after.is_err(), "later lines have hidden the pipeline");
}

#[cfg(test)]
mod tests {
    #[test]
    fn no_text_after_a_pipeline_hides_it() {
        rondo_testkit::mangled_seeds("check").iter().for_each(|text| super::check(text));
    }
}
