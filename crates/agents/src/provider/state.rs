//! Where each provider's program keeps its settings, login and sessions.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use rondo_spec::config::{Crew, Provider};
use serde_json::{Map, Value};

use super::variable;

/// A folder in which a program keeps its state: `inside` the one that `variable` names, or else `base` in the home.
#[derive(Debug)]
pub struct StateLayout {
    pub variable: &'static str,
    base: &'static str,
    pub inside: &'static str,
    /// What the user has told the program: settings, instructions, skills and the like. A name may have one `*`.
    pub settings: &'static [&'static str],
    /// The files of JSON that hold a login, which the program refreshes.
    pub logins: &'static [&'static str],
    /// A file of settings that the program also writes. It lies in the home itself unless `variable` is set.
    pub notebook: Option<&'static str>,
}

const fn layout(variable: &'static str, base: &'static str, inside: &'static str) -> StateLayout {
    StateLayout { variable, base, inside, settings: &[], logins: &[], notebook: None }
}

#[rustfmt::skip]
const CLAUDE: &[StateLayout] = &[StateLayout {
    settings: &[
        "settings.json", "settings.local.json", "CLAUDE.md", "agents", "commands", "hooks", "output-styles", "plugins",
        "rules", "scripts", "skills", "*.md", "*.sh", "*.py",
    ],
    logins: &[".credentials.json"],
    notebook: Some(".claude.json"),
    ..layout("CLAUDE_CONFIG_DIR", ".claude", "")
}];

#[rustfmt::skip]
const CODEX: &[StateLayout] = &[StateLayout {
    settings: &[
        "config.toml", "hooks.json", "AGENTS.md", "AGENTS.override.md", ".env", "agents", "hooks", "plugins", "prompts",
        "rules", "skills/*", "*.md", "*.toml",
    ],
    logins: &["auth.json", ".credentials.json"],
    ..layout("CODEX_HOME", ".codex", "")
}];

#[rustfmt::skip]
const GEMINI: &[StateLayout] = &[StateLayout {
    settings: &[
        "settings.json", "GEMINI.md", ".env", "agents", "commands", "extensions", "hooks", "policies", "skills",
        "google_accounts.json", "gemini-credentials.json", "trustedFolders.json", "*.md",
    ],
    logins: &["oauth_creds.json"],
    ..layout("GEMINI_CLI_HOME", "", ".gemini")
}];

#[rustfmt::skip]
const OPENCODE: &[StateLayout] = &[
    StateLayout { logins: &["auth.json", "mcp-auth.json"], ..layout("XDG_DATA_HOME", ".local/share", "opencode") },
    StateLayout { settings: &["model.json*"], ..layout("XDG_STATE_HOME", ".local/state", "opencode") },
    StateLayout {
        settings: &[
            "opencode.json", "opencode.jsonc", "config.json", "AGENTS.md", "agent", "agents", "command", "commands", "mode",
            "modes", "plugin", "plugins", "prompts", "skill", "skills", "tool", "tools", "node_modules*", "package*.json",
            "*.md",
        ],
        ..layout("XDG_CONFIG_HOME", ".config", "opencode")
    },
    layout("XDG_CACHE_HOME", ".cache", "opencode"),
];

/// One of a crew's state folders.
#[derive(Debug)]
pub struct StateFolder {
    pub layout: &'static StateLayout,
    /// Where the user has it.
    pub path: PathBuf,
    /// Where the user has the layout's notebook.
    notebook: Option<PathBuf>,
    /// Whether the program must be told of another place by the variable. If not, it looks in its home. A variable of
    /// XDG also moves the files of every other program, and so is set only if the crew does.
    pub follows_variable: bool,
}

/// What a notebook needs for the login, and for the program not to greet a new user. The rest holds the user's other
/// projects, and their MCP servers with the keys.
const OF_NOTEBOOK: [&str; 7] = [
    "customApiKeyResponses",
    "hasCompletedOnboarding",
    "lastOnboardingVersion",
    "oauthAccount",
    "primaryApiKey",
    "theme",
    "userID",
];

impl StateFolder {
    /// The name of the user's notebook, and what an agent gets of it.
    pub fn excerpt_of_notebook(&self) -> Option<(&'static str, Vec<u8>)> {
        let mut entries: Map<String, Value> =
            serde_json::from_slice(&std::fs::read(self.notebook.as_ref()?).ok()?).ok()?;
        entries.retain(|key, _| OF_NOTEBOOK.contains(&key.as_str()));
        Some((self.layout.notebook?, Value::Object(entries).to_string().into()))
    }
}

impl StateLayout {
    /// Where the folder usually is in a home.
    pub fn usual_place(&self) -> PathBuf {
        Path::new(self.base).join(self.inside).components().collect()
    }

    fn find(&'static self, crew: &Crew) -> Option<StateFolder> {
        let named = variable(crew, self.variable).map(PathBuf::from);
        let home = variable(crew, "HOME").map(PathBuf::from);
        let base = named.clone().or_else(|| Some(home.as_ref()?.join(self.base)))?;
        Some(StateFolder {
            layout: self,
            path: base.join(self.inside).components().collect(),
            notebook: self.notebook.and_then(|name| Some(named.or(home)?.join(name))),
            follows_variable: !self.variable.starts_with("XDG_") || crew.env.contains_key(self.variable),
        })
    }
}

pub(super) fn layouts(provider: Provider) -> &'static [StateLayout] {
    match provider {
        Provider::Claude => CLAUDE,
        Provider::Codex => CODEX,
        Provider::Gemini => GEMINI,
        Provider::Opencode => OPENCODE,
        Provider::Acp | Provider::Command => &[],
    }
}

/// The state folders of the crew's program. The first holds its sessions.
pub(crate) fn folders(crew: &Crew) -> Vec<StateFolder> {
    layouts(crew.provider).iter().filter_map(|layout| layout.find(crew)).collect()
}

/// The variables that move the program's state, without which it would not find the user's login.
pub(super) fn variables(crew: &Crew) -> impl Iterator<Item = (&'static str, OsString)> {
    layouts(crew.provider).iter().filter_map(|layout| Some((layout.variable, variable(crew, layout.variable)?)))
}
