//! Providers, efforts and harnesses as people spell them.

use super::{Effort, Provider};
use crate::loops::Harness;
use crate::suggest::spelt_by_name;

/// Providers that Orbit has and Rondo lacks. A crew of one is refused when used, so that it blocks no other crew.
pub(crate) const FOREIGN_PROVIDERS: [&str; 9] =
    ["grok", "xai", "copilot", "antigravity", "muse", "cursor", "pi", "ollama", "openai_compat"];

spelt_by_name!(Provider, "provider", "anthropic" => Self::Claude, "openai" | "chatgpt" => Self::Codex, "google" => Self::Gemini);
spelt_by_name!(Effort, "effort");
spelt_by_name!(Harness, "harness", "claude" => Self::ClaudeCli, "codex" => Self::CodexCli);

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

impl Effort {
    pub const ALL: [Self; 5] = [Self::Low, Self::Medium, Self::High, Self::Xhigh, Self::Max];
}

impl Harness {
    pub const ALL: [Self; 5] = [Self::Louie, Self::ClaudeCli, Self::CodexCli, Self::Gemini, Self::Opencode];

    pub fn name(self) -> &'static str {
        match self {
            Self::Louie => "louie",
            Self::ClaudeCli => "claude_cli",
            Self::CodexCli => "codex_cli",
            Self::Gemini => "gemini",
            Self::Opencode => "opencode",
        }
    }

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

/// The retired `backend` selector: `cli` is what always happens, and nothing else can.
pub fn check_backend(backend: &str) -> Result<(), String> {
    match backend {
        "cli" => Ok(()),
        _ => Err(format!(
            "backend `{backend}` is retired, since agents always run through a CLI; remove `backend`, \
             or call a model's API from a loop activity with the `louie` harness"
        )),
    }
}
