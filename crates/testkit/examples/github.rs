//! Serves a bare repository as GitHub on loopback, for trying Rondo's pull requests by hand.
//!
//! `cargo run --example github -- /path/to/origin.git`

use rondo_testkit::GitHub;

fn main() {
    let Some(remote) = std::env::args_os().nth(1).and_then(|path| std::fs::canonicalize(path).ok()) else {
        eprintln!("usage: github BARE_REPOSITORY");
        std::process::exit(2);
    };
    let github = GitHub::serving(&remote);
    let variables = github.env().into_iter().filter(|(name, _)| *name != "HTTPS_PROXY");
    let exports = String::from_iter(variables.map(|(name, value)| format!(" {name}={value}")));
    println!("In a clone of {}:\n\n  export GH_REPO=acme/widgets NO_PROXY=127.0.0.1{exports}\n", remote.display());
    println!("To play people and CI:\n\n  curl {}/control/issue -d '{{\"title\": \"Fix it\"}}'\n", github.url());
    println!("{}", GitHub::VERBS);
    loop {
        std::thread::park();
    }
}
