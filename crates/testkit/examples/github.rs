//! Serves a bare repository as GitHub on loopback, for trying Rondo's pull requests by hand.
//!
//! `cargo run --example github -- /path/to/origin.git [/path/to/fork.git]`

use rondo_testkit::GitHub;

fn main() {
    let paths: Result<Vec<_>, _> = std::env::args_os().skip(1).map(std::fs::canonicalize).collect();
    let Ok([remote, forks @ ..]) = paths.as_deref() else {
        eprintln!("usage: github BARE_REPOSITORY [BARE_FORK]");
        std::process::exit(2);
    };
    let mut github = GitHub::serving(remote);
    let variables = github.env().into_iter().filter(|(name, _)| *name != "HTTPS_PROXY");
    let exports = String::from_iter(variables.map(|(name, value)| format!(" {name}={value}")));
    if let Some(fork) = forks.first() {
        github = github.with_fork(fork);
        println!("In a clone of {}:\n\n  export NO_PROXY=127.0.0.1{exports}", fork.display());
        for (name, owner, path) in [("origin", "tester", fork), ("upstream", "acme", remote)] {
            let url = format!("http://github.localhost/{owner}/widgets.git");
            println!("  git config remote.{name}.url {url}\n  git config 'url.{}.insteadOf' {url}", path.display());
        }
        println!("  git config remote.upstream.fetch '+refs/heads/*:refs/remotes/upstream/*'\n");
    } else {
        println!("In a clone of {}:\n\n  export GH_REPO=acme/widgets NO_PROXY=127.0.0.1{exports}\n", remote.display());
    }
    println!("To play people and CI:\n\n  curl {}/control/issue -d '{{\"title\": \"Fix it\"}}'\n", github.url());
    println!("{}", GitHub::VERBS);
    loop {
        std::thread::park();
    }
}
