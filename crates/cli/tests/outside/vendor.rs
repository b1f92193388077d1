//! Points each pinned agent CLI at a scripted model server, and knows what its tools are called.

use std::collections::VecDeque;
use std::fs;
use std::path::Path;
use std::sync::Mutex;

use rondo_testkit::{ModelRequest, ModelServer, Project, Reply};
use serde_json::{Value, json};

use crate::installed;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Vendor {
    Claude,
    Codex,
    Gemini,
    Opencode,
}

/// One test for each vendor, in a module named after the behaviour.
macro_rules! on_each {
    ($behaviour:ident: $($name:ident = $vendor:ident),+) => {
        mod $behaviour {
            $(#[test]
            fn $name() {
                super::$behaviour(super::Vendor::$vendor);
            })+
        }
    };
    ($behaviour:ident) => {
        on_each!($behaviour: claude = Claude, codex = Codex, gemini = Gemini, opencode = Opencode);
    };
}
pub(crate) use on_each;

/// Gives `replies` to the agent's turns. A request without tools is the CLI's own errand, such as naming a session.
pub fn model(replies: impl IntoIterator<Item = Reply>) -> ModelServer {
    let replies = Mutex::new(replies.into_iter().collect::<VecDeque<_>>());
    ModelServer::start(move |request| {
        if request.tools().is_empty() {
            return Reply::text("A title").usage(0, 0);
        }
        let next = replies.lock().unwrap().pop_front();
        next.unwrap_or_else(|| Reply::error(400, "invalid_request_error", "the script has no more replies"))
    })
}

/// The requests that were the agent's turns.
pub fn turns(server: &ModelServer) -> Vec<ModelRequest> {
    server.requests().into_iter().filter(|request| !request.tools().is_empty()).collect()
}

impl Vendor {
    pub fn name(self) -> &'static str {
        ["claude", "codex", "gemini", "opencode"][self as usize]
    }

    /// As a crew names it. Codex offers MCP tools directly only to a model that it does not know.
    pub fn model(self) -> &'static str {
        ["claude-sonnet-5-6", "scripted", "gemini-2.5-pro", "mock/scripted"][self as usize]
    }

    /// The folders of `node_modules` that it needs.
    pub fn packages(self) -> &'static [&'static str] {
        match self {
            Self::Claude => &["@anthropic-ai"],
            Self::Codex => &["@openai"],
            Self::Gemini => &["@google", "@lydell"],
            Self::Opencode => &["opencode-ai", "opencode-linux-x64", "opencode-linux-x64-baseline"],
        }
    }

    /// Installs the CLI in `project` under bubblewrap, as the default crew, which has the CLI's name.
    pub fn hire(self, project: &Project, server: &ModelServer) {
        self.hire_at(project, server.url());
    }

    /// The same for a model at `url`.
    pub fn hire_at(self, project: &Project, url: &str) {
        let name = self.name();
        project.link(name, &installed(&format!(".bin/{name}")));
        for needed in ["node", "bwrap"].into_iter().filter(|needed| !project.bin().join(needed).exists()) {
            project.allow(needed);
        }
        let settings = |file: &str, text: String| {
            let path = project.user_home().join(file);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        };
        let env = match self {
            // A subscription's token, since only a subscription has usage limits.
            Self::Claude => json!({
                "ANTHROPIC_BASE_URL": url, "CLAUDE_CODE_OAUTH_TOKEN": "dummy", "DISABLE_TELEMETRY": "1",
                "DISABLE_AUTOUPDATER": "1", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            }),
            Self::Codex => {
                let config = format!(
                    "check_for_update_on_startup = false\nanalytics.enabled = false\nfeedback.enabled = false\n\
                     model_provider = 'mock'\n[model_providers.mock]\nname = 'mock'\nbase_url = '{url}/v1'\n\
                     env_key = 'MOCK_API_KEY'\nwire_api = 'responses'"
                );
                settings(".codex/config.toml", config);
                json!({"MOCK_API_KEY": "dummy"})
            }
            Self::Gemini => {
                let config = json!({
                    "security": {"auth": {"selectedType": "gemini-api-key"}},
                    "privacy": {"usageStatisticsEnabled": false}, "general": {"enableAutoUpdate": false},
                });
                settings(".gemini/settings.json", config.to_string());
                json!({"GOOGLE_GEMINI_BASE_URL": url, "GEMINI_API_KEY": "dummy", "GEMINI_TELEMETRY_ENABLED": "false"})
            }
            Self::Opencode => {
                let config = json!({"enabled_providers": ["mock"], "provider": {"mock": {
                    "npm": "@ai-sdk/openai-compatible",
                    "options": {"baseURL": format!("{url}/v1"), "apiKey": "dummy"},
                    "models": {"scripted": {
                        "cost": {"input": 1, "output": 2}, "limit": {"context": 100_000, "output": 1000},
                        "variants": {"low": {"reasoningEffort": "low"}, "high": {"reasoningEffort": "high"}},
                    }},
                }}});
                settings(".config/opencode/opencode.json", config.to_string());
                let quiet = ["AUTOUPDATE", "MODELS_FETCH", "SHARE", "LSP_DOWNLOAD", "DEFAULT_PLUGINS"];
                quiet.map(|what| (format!("OPENCODE_DISABLE_{what}"), "1")).into_iter().collect()
            }
        };
        let env: String =
            env.as_object().unwrap().iter().map(|(key, value)| format!("env.{key} = {value}\n")).collect();
        project.config(&format!(
            "workflow.default_crew = '{name}'\nexecution.sandbox = 'required'\n\
             [crews.{name}]\nprovider = '{name}'\nmodel = '{}'\n{env}",
            self.model()
        ));
    }

    /// A call of one of Rondo's tools.
    pub fn call(self, tool: &str, arguments: Value) -> Reply {
        self.call_of("rondo", &tool.replace('.', "_"), arguments)
    }

    /// A call of a tool of the MCP server with this name.
    pub fn call_of(self, server: &str, tool: &str, arguments: Value) -> Reply {
        let name = match self {
            Self::Claude => format!("mcp__{server}__{tool}"),
            Self::Codex => format!("mcp__{server}/{tool}"),
            Self::Gemini => format!("mcp_{server}_{tool}"),
            Self::Opencode => format!("{server}_{tool}"),
        };
        Reply::tool(name, arguments)
    }

    pub fn shell(self, script: &str) -> Reply {
        match self {
            Self::Claude => Reply::tool("Bash", json!({"command": script})),
            Self::Codex => Reply::tool("exec_command", json!({"cmd": script, "login": false})),
            Self::Gemini => Reply::tool("run_shell_command", json!({"command": script})),
            Self::Opencode => Reply::tool("bash", json!({"command": script, "description": "A command"})),
        }
    }

    /// Makes a file that holds `written`, with the CLI's own tool. Codex has none for this model, so it uses its shell.
    pub fn write(self, path: &Path) -> Reply {
        match self {
            Self::Claude => Reply::tool("Write", json!({"file_path": path, "content": "written"})),
            Self::Codex => self.shell(&format!("printf written > '{}'", path.display())),
            Self::Gemini => Reply::tool("write_file", json!({"file_path": path, "content": "written"})),
            Self::Opencode => Reply::tool("write", json!({"filePath": path, "content": "written"})),
        }
    }
}
