//! Inputs with which an ordinary test calls a fuzz target.

use std::path::Path;

const MANGLED: usize = 1000;

/// The fuzzer's seeds for `target`, and always the same splices of them. They are read as `scripts/fuzz` reads them.
pub fn mangled_seeds(target: &str) -> Vec<String> {
    let file = Path::new(env!("CARGO_MANIFEST_DIR")).join("../fuzz/seeds").join(target);
    let text = std::fs::read_to_string(file).expect("the target has seeds").replace('␍', "\r").replace('␛', "\x1b");
    let seeds = Vec::from_iter(text.trim_end_matches('\n').split("\n\n").map(str::as_bytes));
    let mut inputs = Vec::from_iter(seeds.iter().map(|seed| seed.to_vec()));
    let mut random = fastrand::Rng::with_seed(0);
    for _ in 0..MANGLED {
        let mut input = seeds[random.usize(..seeds.len())].to_vec();
        for _ in 0..random.usize(1..4) {
            let other = seeds[random.usize(..seeds.len())];
            let piece = other[random.usize(..other.len())..].iter().take(random.usize(..24)).copied();
            let at = random.usize(..=input.len());
            input.splice(at..input.len().min(at + random.usize(..8)), piece);
        }
        inputs.push(input);
    }
    inputs.iter().map(|input| String::from_utf8_lossy(input).into_owned()).collect()
}
