//! `git_merge`.

use rondo_machine::{Ending, Failure};
use serde::Deserialize;
use serde_json::{Value, json};

use super::delivery::{self, Way};
use super::forge;
use super::land::with_delivered;
use crate::{Context, actions};

#[derive(Default, Deserialize)]
#[serde(default)]
struct Input {
    strategy: Strategy,
}

#[derive(Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Strategy {
    #[default]
    FastForward,
    PrMerge,
}

pub fn run(context: &Context, _: &Value) -> Result<Ending, Failure> {
    let Input { strategy } = actions::input(context)?;
    let mut delivery =
        delivery::begin(context, Way { is_remote: strategy == Strategy::PrMerge, takes_repairs: false })?;
    if strategy == Strategy::PrMerge {
        return forge::merge::run(context, &delivery);
    }
    let (branch, delivered) = delivery.merge()?;
    context.done(&with_delivered(json!({"merged": true, "head": branch, "base": delivery.base()}), Some(&delivered)))
}
