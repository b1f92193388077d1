//! Tells by its looks whether a value could stand in source or data by chance.

use super::SHORTEST_REAL_SECRET;

/// How the tokens of well-known services begin.
const TOKEN_PREFIXES: [&str; 24] = [
    "AIza",
    "AKIA",
    "ASIA",
    "SG.",
    "dop_v1_",
    "eyJ",
    "gho_",
    "ghp_",
    "ghr_",
    "ghs_",
    "ghu_",
    "github_pat_",
    "glpat-",
    "hf_",
    "npm_",
    "pypi-",
    "rk_live_",
    "shpat_",
    "sk-",
    "sk_live_",
    "sk_test_",
    "whsec_",
    "xapp-",
    "xox",
];

/// Whether `value` is long, or plainly random.
pub(super) fn is_unlikely_by_chance(value: &str) -> bool {
    value.len() >= SHORTEST_REAL_SECRET || (value.len() >= 10 && is_random(value))
}

/// Whether `value` has a long stretch of random letters and digits, as keys do and names, versions and UUIDs do not.
pub(super) fn has_random_run(value: &str) -> bool {
    value.split(|it: char| !it.is_ascii_alphanumeric()).any(|run| run.len() >= 16 && is_random(run))
}

/// Whether `word` has the shape of a well-known service's token.
pub(super) fn is_known_token(word: &str) -> bool {
    let is_more_than_words = |rest: &str| rest.bytes().any(|byte| byte.is_ascii_digit() || byte.is_ascii_uppercase());
    word.len() >= SHORTEST_REAL_SECRET
        && TOKEN_PREFIXES.iter().any(|prefix| word.strip_prefix(prefix).is_some_and(is_more_than_words))
}

/// Whether letters, capitals and digits take turns more often than in `Passw0rd123` or `getUserByName`.
fn is_random(value: &str) -> bool {
    let bytes = value.as_bytes();
    let is_turn = |pair: &&[u8]| {
        let (one, next) = (pair[0], pair[1]);
        (one.is_ascii_alphabetic() && next.is_ascii_digit())
            || (one.is_ascii_digit() && next.is_ascii_alphabetic())
            || (one.is_ascii_lowercase() && next.is_ascii_uppercase())
    };
    let turns = bytes.windows(2).filter(is_turn).count();
    let capitals = bytes.iter().filter(|byte| byte.is_ascii_uppercase()).count();
    let is_mixed = bytes.iter().any(u8::is_ascii_digit) || capitals * 3 >= bytes.len();
    is_mixed && turns >= 4 && turns * 5 >= bytes.len()
}
