//! `rondo worker`.

use std::num::NonZeroU32;

use rondo_runtime::engine::workers::roster::Offer;
use rondo_runtime::{Error, Result};

use crate::app::Global;
use crate::exit::Exit;
use crate::temporal;

/// Carry out the steps of a server whose runs are on Temporal. The token is in RONDO_TOKEN
#[derive(clap::Args)]
pub struct Args {
    /// The address of `rondo serve`
    #[arg(long, value_name = "URL", env = "RONDO_SERVER", hide_env_values = true)]
    server: String,
    /// A git remote to clone and take steps for; may be repeated
    #[arg(long, value_name = "REMOTE")]
    repo: Vec<String>,
    /// How many steps to run at once
    #[arg(long, value_name = "N", default_value = "4", value_parser = clap::value_parser!(u32).range(1..=1024))]
    capacity: u32,
}

pub fn run(args: Args, global: Global) -> Result<Exit> {
    temporal::require()?;
    let token = std::env::var("RONDO_TOKEN").ok().filter(|token| !token.trim().is_empty()).ok_or_else(|| {
        Error::invalid("RONDO_TOKEN is not set")
            .with_hint("on the server, `rondo token create --user NAME --role worker` makes a token for it")
    })?;
    let capacity = NonZeroU32::new(args.capacity).unwrap_or(NonZeroU32::MIN);
    temporal::work(&args.server, &token, &args.repo, capacity, |offer| global.print(offer, || describe(offer)))?;
    Ok(Exit::Done)
}

fn describe(Offer { host, capacity, repos, crews }: &Offer) -> String {
    format!("Worker {host} takes {capacity} at once.\nRepositories: {}\nCrews: {}", listed(repos), listed(crews))
}

pub(super) fn listed(names: &[String]) -> String {
    if names.is_empty() { "none".into() } else { names.join(", ") }
}
