//! What model calls consumed.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Usage {
    /// The tokens read, cached ones included.
    pub input_tokens: u64,
    /// The part of `input_tokens` that came from the provider's cache.
    #[serde(skip_serializing_if = "is_zero")]
    pub cached_input_tokens: u64,
    /// The tokens written, reasoning included.
    pub output_tokens: u64,
    /// The cost of those calls whose cost is known.
    pub known_cost_usd: f64,
    pub unpriced_calls: u32,
    /// Calls that did not say how many tokens they used.
    #[serde(skip_serializing_if = "is_zero")]
    pub uncounted_calls: u32,
    /// Calls whose cached input was priced as other input, so that their cost is an upper bound.
    #[serde(skip_serializing_if = "is_zero")]
    pub overpriced_calls: u32,
}

fn is_zero<T: Default + PartialEq>(count: &T) -> bool {
    *count == T::default()
}

impl Usage {
    /// The usage of one call that read nothing from a cache.
    pub fn call(input_tokens: u64, output_tokens: u64, cost_usd: Option<f64>) -> Self {
        Self {
            input_tokens,
            output_tokens,
            known_cost_usd: cost_usd.unwrap_or(0.0),
            unpriced_calls: cost_usd.is_none().into(),
            ..Self::default()
        }
    }

    /// The tokens that count towards `max_tokens`: all but cached input, which an agent reads again with every call.
    pub fn tokens(&self) -> u64 {
        self.input_tokens.saturating_sub(self.cached_input_tokens).saturating_add(self.output_tokens)
    }

    /// The whole cost; `None` when any call's cost is unknown, so that it never reads as zero.
    pub fn cost_usd(&self) -> Option<f64> {
        if self.unpriced_calls == 0 { Some(self.known_cost_usd) } else { None }
    }

    pub fn is_zero(&self) -> bool {
        *self == Self::default()
    }
}

impl std::ops::AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        self.input_tokens = self.input_tokens.saturating_add(other.input_tokens);
        self.output_tokens = self.output_tokens.saturating_add(other.output_tokens);
        self.known_cost_usd += other.known_cost_usd;
        self.unpriced_calls += other.unpriced_calls;
        self.cached_input_tokens = self.cached_input_tokens.saturating_add(other.cached_input_tokens);
        self.uncounted_calls += other.uncounted_calls;
        self.overpriced_calls += other.overpriced_calls;
    }
}
