//! The hosts that a crew's program needs for its model and its login.
//!
//! They are read only from what is the user's: the crew, the variables that are passed, and the program's settings outside
//! any repository.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use rondo_spec::config::{Crew, Env, HostPattern, Provider};
use serde_json::Value;

const ANTHROPIC: &[&str] = &["api.anthropic.com", "platform.claude.com"];
const OPENAI: &[&str] = &["api.openai.com", "chatgpt.com", "auth.openai.com"];
const GOOGLE: &[&str] = &[
    "generativelanguage.googleapis.com",
    "cloudcode-pa.googleapis.com",
    "oauth2.googleapis.com",
    "www.googleapis.com",
];
const GITHUB: &[&str] = &["github.com", "api.github.com", "raw.githubusercontent.com"];
/// OpenCode's providers, by its names for them. Its own list of models tells the hosts of the others.
const OPENCODE_PROVIDERS: &[(&str, &[&str])] = &[
    ("anthropic", ANTHROPIC),
    ("openai", OPENAI),
    ("google", GOOGLE),
    ("opencode", &["opencode.ai"]),
    ("openrouter", &["openrouter.ai"]),
    ("github-copilot", &["*.githubcopilot.com"]),
    ("groq", &["api.groq.com"]),
    ("mistral", &["api.mistral.ai"]),
    ("xai", &["api.x.ai"]),
];
/// Where a company keeps its settings for Claude Code and for Codex.
const MANAGED_CLAUDE: [&str; 2] =
    ["/etc/claude-code/managed-settings.json", "/Library/Application Support/ClaudeCode/managed-settings.json"];
const MANAGED_CODEX: [&str; 2] = ["/etc/codex/config.toml", "/etc/codex/managed_config.toml"];

/// What the crew's agents may reach without its being listed.
pub fn hosts(crew: &Crew, env: &Env) -> Vec<HostPattern> {
    let passed = env.pass.iter().chain(&env.secrets).filter_map(|name| Some((name.clone(), std::env::var(name).ok()?)));
    let mut found = Found { crew, variables: passed.chain(crew.env.clone()).collect(), hosts: crew.hosts.clone() };
    match crew.provider {
        Provider::Claude => found.add_claude(),
        Provider::Codex => found.add_codex(),
        Provider::Gemini => found.add_gemini(),
        Provider::Opencode => found.add_opencode(),
        Provider::Acp | Provider::Command => {}
    }
    found.add_endpoints_in_variables();
    found.hosts
}

/// The hosts that a provider's program calls for its own ends, and works without. Nobody is told when they are refused.
#[derive(Default)]
pub struct Errands {
    /// Those for telemetry and updates.
    pub always: &'static [&'static str],
    /// Those that it calls once as it starts, and that its agent may want as well.
    pub at_start: &'static [&'static str],
    /// Those that its terminal interface calls, for plugins and news.
    pub in_interface: &'static [&'static str],
}

impl Errands {
    pub fn of(provider: Provider) -> Self {
        match provider {
            Provider::Claude => Self {
                always: &[
                    "http-intake.logs.us5.datadoghq.com",
                    "browser-intake-us5-datadoghq.com",
                    "downloads.claude.ai",
                    "mcp-proxy.anthropic.com",
                ],
                at_start: &[],
                in_interface: GITHUB,
            },
            // It looks for its list of plugins.
            Provider::Codex => Self {
                always: &["ab.chatgpt.com", "statsigapi.net"],
                at_start: &["github.com", "api.github.com"],
                in_interface: GITHUB,
            },
            Provider::Gemini => Self { always: &["play.googleapis.com"], ..Self::default() },
            Provider::Opencode | Provider::Acp | Provider::Command => Self::default(),
        }
    }
}

struct Found<'a> {
    crew: &'a Crew,
    /// Those that the program gets.
    variables: BTreeMap<String, String>,
    hosts: Vec<HostPattern>,
}

impl Found<'_> {
    fn add_claude(&mut self) {
        self.add(ANTHROPIC);
        let own = self.folder("CLAUDE_CONFIG_DIR", ".claude").join("settings.json");
        for file in [own].into_iter().chain(MANAGED_CLAUDE.map(PathBuf::from)) {
            let settings = read_json(&file);
            let set = settings["env"].as_object().into_iter().flatten();
            let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), String::from);
            self.variables.extend(set.map(|(name, value)| (name.clone(), text(value))));
        }
        if self.is_on("CLAUDE_CODE_USE_BEDROCK") || self.is_on("CLAUDE_CODE_USE_MANTLE") {
            self.add_bedrock();
        }
        if self.is_on("CLAUDE_CODE_USE_VERTEX") {
            self.add_vertex();
        }
        if self.is_on("CLAUDE_CODE_USE_FOUNDRY") {
            self.add(["login.microsoftonline.com"]);
            self.add(
                self.variables.get("ANTHROPIC_FOUNDRY_RESOURCE").map(|name| format!("{name}.services.ai.azure.com")),
            );
        }
    }

    fn add_codex(&mut self) {
        self.add(OPENAI);
        let own = self.folder("CODEX_HOME", ".codex").join("config.toml");
        for file in [own].into_iter().chain(MANAGED_CODEX.map(PathBuf::from)) {
            self.add_base_urls(&fs::read_to_string(file).unwrap_or_default());
        }
    }

    fn add_gemini(&mut self) {
        self.add(GOOGLE);
        self.add_vertex();
        self.add_base_urls(
            &fs::read_to_string(self.folder("GEMINI_CLI_HOME", "").join(".gemini/.env")).unwrap_or_default(),
        );
    }

    fn add_opencode(&mut self) {
        self.add(["models.opencode.ai"]);
        let mut folders = vec![self.folder("XDG_CONFIG_HOME", ".config").join("opencode")];
        folders.extend(self.variables.get("OPENCODE_CONFIG_DIR").map(PathBuf::from));
        let names = ["config.json", "opencode.json", "opencode.jsonc"];
        let mut files: Vec<_> = folders.iter().flat_map(|folder| names.map(|name| folder.join(name))).collect();
        files.extend(self.variables.get("OPENCODE_CONFIG").map(PathBuf::from));
        // A relative path would be the repository's.
        let read = files.iter().filter(|file| file.is_absolute()).filter_map(|file| fs::read_to_string(file).ok());
        for settings in Vec::from_iter(read.chain(self.variables.get("OPENCODE_CONFIG_CONTENT").cloned())) {
            self.add_base_urls(&settings);
        }

        // Without a model it picks among those that it is logged in to, or has a key for.
        let providers: Vec<String> = match self.crew.model.as_ref().and_then(|model| model.split_once('/')) {
            Some((provider, _)) => vec![provider.into()],
            None => {
                let logins = read_json(&self.folder("XDG_DATA_HOME", ".local/share").join("opencode/auth.json"));
                let logged_in = logins.as_object().into_iter().flat_map(|logins| logins.keys().cloned());
                OPENCODE_PROVIDERS.iter().map(|(name, _)| name.to_string()).chain(logged_in).collect()
            }
        };
        for provider in providers {
            match OPENCODE_PROVIDERS.iter().find(|(name, _)| *name == provider) {
                Some((_, hosts)) => self.add(*hosts),
                None if provider == "amazon-bedrock" => self.add_bedrock(),
                None if provider.starts_with("google-vertex") => self.add_vertex(),
                None => {
                    let models = read_json(&self.folder("XDG_CACHE_HOME", ".cache").join("opencode/models.json"));
                    self.hosts.extend(models[&provider]["api"].as_str().and_then(HostPattern::of_url));
                }
            }
        }
    }

    fn add_bedrock(&mut self) {
        let named = ["AWS_REGION", "AWS_DEFAULT_REGION"].into_iter().find_map(|name| self.variables.get(name));
        let region = named.map_or("us-east-1", String::as_str).to_owned();
        let services = ["bedrock", "bedrock-runtime", "sts", "oidc", "portal.sso"];
        self.add(services.map(|service| format!("{service}.{region}.amazonaws.com")));
        self.add([format!("bedrock-mantle.{region}.api.aws")]);
    }

    fn add_vertex(&mut self) {
        self.add(["aiplatform.googleapis.com", "oauth2.googleapis.com", "sts.googleapis.com"]);
        let is_region = |name: &str| {
            matches!(name, "CLOUD_ML_REGION" | "GOOGLE_CLOUD_LOCATION") || name.starts_with("VERTEX_REGION_")
        };
        let regions = self.variables.iter().filter(|(name, _)| is_region(name));
        self.add(Vec::from_iter(regions.map(|(_, region)| format!("{region}-aiplatform.googleapis.com"))));
    }

    /// Adds the URLs in the crew's own variables, and in others that tell some provider's program where to call. Any
    /// other that is passed is meant for the project.
    fn add_endpoints_in_variables(&mut self) {
        let routes = || Provider::ALL.into_iter().flat_map(|provider| super::driver(provider).routes);
        let is_of_route = |name: &str| {
            routes()
                .flat_map(|route| route.switches.iter().chain(route.companions))
                .any(|start| name.starts_with(start))
        };
        for (name, value) in &self.variables {
            if (self.crew.env.contains_key(name) || is_of_route(name)) && !name.to_uppercase().ends_with("_PROXY") {
                self.hosts.extend(HostPattern::of_url(value));
            }
        }
    }

    /// Adds the value of each key that ends in `base_url` or `baseURL`, in TOML, in JSON with comments or in a `.env`.
    fn add_base_urls(&mut self, settings: &str) {
        let lines =
            settings.lines().map(str::trim_start).filter(|line| !line.starts_with('#') && !line.starts_with("//"));
        for line in lines {
            let line = line.to_ascii_lowercase().replace("base_url", "baseurl");
            let values =
                line.split("baseurl").skip(1).map(|rest| rest.trim_start_matches([' ', '\t', '"', '\'', ':', '=']));
            let urls = values.filter_map(|value| value.split([' ', '"', '\'']).next());
            self.hosts.extend(urls.filter_map(HostPattern::of_url));
        }
    }

    fn add(&mut self, names: impl IntoIterator<Item = impl AsRef<str>>) {
        self.hosts.extend(names.into_iter().filter_map(|name| name.as_ref().parse().ok()));
    }

    fn is_on(&self, name: &str) -> bool {
        self.variables.get(name).is_some_and(|value| !["", "0", "false"].contains(&value.as_str()))
    }

    /// The folder that `variable` names, or else `default` in the home folder.
    fn folder(&self, variable: &str, default: &str) -> PathBuf {
        let named = |name| super::variable(self.crew, name).map(PathBuf::from).filter(|path| path.is_absolute());
        named(variable).unwrap_or_else(|| named("HOME").unwrap_or_else(|| "/".into()).join(default))
    }
}

/// Null if the file is missing or is no JSON, which its program will report.
fn read_json(file: &Path) -> Value {
    fs::read(file).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok()).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The hosts of a crew whose home holds `files`.
    fn hosts_of(
        provider: Provider,
        model: Option<&str>,
        variables: &[(&str, &str)],
        files: &[(&str, &str)],
    ) -> Vec<String> {
        let home = tempfile::tempdir().unwrap();
        for (name, text) in files {
            let path = home.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        let mut crew = Crew { model: model.map(String::from), ..Crew::of(provider) };
        let folders = ["CLAUDE_CONFIG_DIR", "CODEX_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_CACHE_HOME"];
        crew.env.extend(folders.map(|name| (name.to_owned(), home.path().display().to_string())));
        crew.env.extend(variables.iter().map(|(name, value)| (name.to_string(), value.to_string())));
        hosts(&crew, &Env::default()).into_iter().map(String::from).collect()
    }

    fn has(hosts: &[String], wanted: &[&str]) -> bool {
        wanted.iter().all(|host| hosts.iter().any(|known| known == host))
    }

    #[test]
    fn a_command_gets_only_the_endpoints_in_its_variables() {
        let variables = [("MY_LLM", "http://localhost:8080/v1"), ("https_proxy", "http://proxy.test:3128")];
        assert_eq!(hosts_of(Provider::Command, None, &variables, &[]), ["localhost:8080"]);
    }

    #[test]
    fn endpoints_and_clouds_are_found_in_the_users_settings() {
        let settings = r#"{"env": {"ANTHROPIC_BASE_URL": "https://gate.test", "CLAUDE_CODE_USE_BEDROCK": 1,
            "AWS_REGION": "eu-west-1", "APP_URL": "http://localhost:3000"}}"#;
        let claude = hosts_of(Provider::Claude, None, &[], &[("settings.json", settings)]);
        assert!(has(&claude, &["api.anthropic.com", "gate.test:443", "bedrock-runtime.eu-west-1.amazonaws.com"]));
        assert!(!has(&claude, &["localhost:3000"]), "{claude:?}");

        let settings =
            "# base_url = 'https://old.test'\n[model_providers.a]\nbase_url = \"http://a.test:81/v1\" # mine";
        let codex = hosts_of(Provider::Codex, None, &[], &[("config.toml", settings)]);
        assert!(has(&codex, &["auth.openai.com", "a.test:81"]) && !has(&codex, &["old.test:443"]), "{codex:?}");
    }

    #[test]
    fn opencode_gets_the_hosts_of_its_models_provider() {
        let files = [
            (
                "opencode/opencode.jsonc",
                "// mine\n{\"provider\": {\"a\": {\"options\": {\"baseURL\": \"https://a.test/v1\"}}}}",
            ),
            ("opencode/models.json", r#"{"b": {"api": "https://b.test/v1"}, "c": {"api": "https://c.test/v1"}}"#),
        ];
        assert_eq!(
            hosts_of(Provider::Opencode, Some("b/m"), &[], &files),
            ["models.opencode.ai", "a.test:443", "b.test:443"]
        );
    }
}
