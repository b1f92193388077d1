//! Which providers exist, and which efforts, harnesses and backends go with them.

use super::{Effort, Provider};
use crate::loops::Harness;

/// Providers that Orbit has and Rondo lacks. A crew of one is refused when used, so that it blocks no other crew.
pub(crate) const FOREIGN_PROVIDERS: [&str; 9] =
    ["grok", "xai", "copilot", "antigravity", "muse", "cursor", "pi", "ollama", "openai_compat"];

impl Provider {
    /// The vendor whose CLI has this name.
    pub fn vendor(name: &str) -> Option<Self> {
        Self::VENDORS.into_iter().find(|vendor| vendor.name() == name)
    }

    pub fn check_effort(self, effort: Effort) -> Result<(), String> {
        match self {
            Self::Gemini => Err(format!("provider `gemini` takes no effort; remove the effort `{effort}`")),
            _ => Ok(()),
        }
    }
}

impl Harness {
    /// The provider that carries out its turns; `None` when Rondo calls the model itself.
    pub fn provider(self) -> Option<Provider> {
        match self {
            Self::Louie => None,
            Self::ClaudeCli => Some(Provider::Claude),
            Self::CodexCli => Some(Provider::Codex),
            Self::Gemini => Some(Provider::Gemini),
            Self::Opencode => Some(Provider::Opencode),
        }
    }
}

/// Checks the retired `backend` selector: `cli` is what always happens, and nothing else can.
pub fn check_backend(backend: &str) -> Result<(), String> {
    match backend {
        "cli" => Ok(()),
        _ => Err(format!(
            "backend `{backend}` is retired, since agents always run through a CLI; remove `backend`, \
             or call a model's API from a loop activity with the `louie` harness"
        )),
    }
}
