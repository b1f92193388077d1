//! Reading and merging configuration.

use super::*;
use crate::loops::Harness;

fn parse(user: &str, workspace: &str) -> Result<Config, ConfigError> {
    Config::parse(Some(File { name: "user", text: user }), Some(File { name: "workspace", text: workspace }))
}

const USER: &str = r#"[workflow]
default_crew = "opus"
setup = "npm ci"
copy = [".env.test"]
[crews.opus]
provider = "anthropic"
model = "opus"
effort = "high"
backend = "cli"
env = { A = "1" }
[user]
harness = "louie"
[models.local]
api = "openai"
base_url = "http://127.0.0.1:8080/v1"
[execution]
env.pass = ["ANTHROPIC_API_KEY"]
"#;

#[test]
fn no_files_give_the_defaults() {
    assert_eq!(Config::parse(None, None), Ok(Config::default()));
}

#[test]
fn the_workspace_is_merged_per_key_and_per_crew_field() {
    let config = parse(USER, "[workflow]\ncheck = 'make'\ncopy = []\n[crews.opus]\nmodel = 'sonnet'").unwrap();
    let expected = Workflow {
        default_crew: Some("opus".into()),
        setup: Some("npm ci".into()),
        check: Some("make".into()),
        ..Workflow::default()
    };
    assert_eq!(config.workflow, expected);
    let crew = config.crew("opus").unwrap();
    assert_eq!(
        (crew.provider, crew.model.as_deref(), crew.effort),
        (Provider::Claude, Some("sonnet"), Some(Effort::High))
    );
    assert_eq!(crew.env["A"], "1");
    assert_eq!(config.warnings, [""; 0]);
}

#[test]
fn a_byte_order_mark_and_crlf_change_nothing() {
    assert_eq!(
        parse(&format!("\u{feff}{}", USER.replace('\n', "\r\n")), "\u{feff}").unwrap(),
        parse(USER, "").unwrap()
    );
}

#[test]
fn errors_name_the_file_the_line_and_the_fix() {
    for (user, workspace, place, fix) in [
        ("\n[workflow\n", "", "user:2: ", "`]`"),
        ("[workflow]\r\ndefault_cerw = 'a'", "", "user:2: ", "did you mean `default_crew`?"),
        ("[crews.a]\nprovider = 'cluade'", "", "user:2: ", "did you mean `claude`?"),
        ("\n[crews.a]\nmodel = 'm'", "", "user:2: ", "needs a `provider`"),
        ("\n[crews.a]\nprovider = 'command'", "", "user:2: ", "add `command = ["),
        ("[crews.a]\nprovider = 'acp'\ncommand = []", "", "user:3: ", "add `command = ["),
        ("[crews.a]\nprovider = 'acp'\ncommand = 'a b'", "", "user:3: ", "expected a list"),
        ("[crews.claude]\neffort = 'hihg'", "", "user:2: ", "did you mean `high`?"),
        ("[crews.claude]\nmax_concurrent = 0", "", "user:2: ", "nonzero"),
        ("[crews.claude]\nprice = { input = -1, output = 1 }", "", "user:2: ", "negative"),
        ("[crews.claude]\nbackend = 'http'", "", "user:2: ", "remove `backend`"),
        ("[runtime]\nbackend = 'auto'", "", "user:2: ", "remove `backend`"),
        ("[models.m]\napi = 'openai'\nbase_url = 'localhost'", "", "user:3: ", "`http://`"),
        ("[models.m]\napi = 'openai'\napi_key_env = 'sk-1'", "", "user:3: ", "name of an environment variable"),
        ("[execution]\nenv.pass = ['A=1']", "", "user:2: ", "name of an environment variable"),
        (USER, "[crews.opus]\nprovider = 'gemini'", "user:8: ", "takes no effort"),
        (USER, "[workflow]\ndefault_crew = 'opsu'", "workspace:2: ", "did you mean `opus`?"),
        ("", "\n[execution]\nsandbox = 'off'", "workspace:2: ", "move `execution`"),
        ("", "[models.m]\napi = 'openai'", "workspace:1: ", "move `models`"),
        (USER, "[crews.opus]\nenv.B = '2'", "workspace:2: ", "move `crews.opus.env`"),
    ] {
        let error = parse(user, workspace).unwrap_err().to_string();
        assert!(error.starts_with(place) && error.contains(fix), "{user} {workspace}: {error}");
    }
}

#[test]
fn a_vendor_is_a_crew_without_an_entry() {
    assert_eq!(Config::default().crew("codex"), Ok(Crew::of(Provider::Codex)));
    assert!(Config::default().crew("command").unwrap_err().to_string().contains("use one of `claude`, `codex`"));
    assert_eq!(parse("[crews.codex]\nmodel = 'm'", "").unwrap().crew("codex").unwrap().provider, Provider::Codex);
}

#[test]
fn a_disabled_or_foreign_crew_fails_only_when_used() {
    let user = "[crews.claude]\nenabled = false\n[crews.g]\nprovider = 'grok'\n[crews.codex]\ntags = ['a']";
    let config = parse(user, "").unwrap();
    assert!(config.crew("claude").unwrap_err().to_string().contains("it is disabled; set `enabled = true` (user:2)"));
    assert!(config.crew("g").unwrap_err().to_string().contains("no provider `grok`"));
    assert!(config.crew("codex").is_ok());
    assert_eq!(config.warnings, ["user:6: Rondo does not act on `crews.codex.tags`"]);
    assert!(parse(user, "crews.claude.enabled = true").unwrap().crew("claude").is_ok());
}

#[test]
fn a_model_is_found_by_its_entry_or_its_family() {
    let config = parse(&format!("{USER}[models.gpt-5]\napi = 'anthropic'\nname = 'other'"), "").unwrap();
    assert_eq!(config.endpoint("local").unwrap().name, "local");
    assert_eq!(config.endpoint("gpt-5").unwrap().name, "other");
    for (id, api, key) in [
        ("claude-sonnet-4-5", Api::Anthropic, "ANTHROPIC_API_KEY"),
        ("gpt-4.1", Api::Openai, "OPENAI_API_KEY"),
        ("o3-mini", Api::Openai, "OPENAI_API_KEY"),
        ("gemini-2.5-pro", Api::Openai, "GEMINI_API_KEY"),
    ] {
        let model = config.endpoint(id).unwrap();
        assert_eq!((model.api, model.api_key_env.as_deref(), model.price), (api, Some(key), None));
        assert_eq!(model.base_url.is_some(), id.starts_with("gemini"));
    }
    assert_eq!(config.endpoint("opus"), None);
}

#[test]
fn a_harness_is_spelt_the_same_in_arguments_and_files() {
    for harness in Harness::ALL {
        assert_eq!(harness.to_string().parse(), Ok(harness));
        assert_eq!(serde_json::to_value(harness).unwrap(), harness.name());
        assert_eq!(harness.provider().is_none(), harness == Harness::Louie);
    }
    assert!("claude-cli".parse::<Harness>().unwrap_err().contains("did you mean `claude_cli`?"));
}

#[test]
fn the_engine_table_is_checked_and_a_key_turns_tls_on() {
    let read = |text: &str| {
        let text = format!("[engine]\nkind = 'temporal'\n{text}");
        Config::parse(Some(File { name: "config.toml", text: &text }), None).map(|config| config.temporal.unwrap())
    };
    assert_eq!(read("").map(|it| (it.address, it.tls)), Ok(("127.0.0.1:7233".into(), None)));
    assert_eq!(read("api_key_env = 'KEY'").unwrap().tls, Some(Tls::default()));
    assert_eq!(read("api_key_env = 'KEY'\ntls = false").unwrap().tls, None);
    for (text, cause) in [
        ("address = 'http://host:7233'", "HOST:PORT with no scheme"),
        ("tls = { cert_file = 'a.pem' }", "give both or neither"),
        ("tls = { ca = 'a.pem' }", "unknown field `ca`"),
        ("adress = 'host:1'", "did you mean `address`"),
    ] {
        let error = read(text).unwrap_err();
        assert!(error.line == 3 && error.message.contains(cause), "{error}");
    }
    let of_workspace = File { name: ".orbit/config.toml", text: "[engine]\nkind = 'temporal'" };
    assert!(Config::parse(None, Some(of_workspace)).unwrap_err().message.contains("your own config.toml"));
}

#[test]
fn only_the_users_file_opens_the_network() {
    let parse = |user, workspace| {
        Config::parse(Some(File { name: "mine", text: user }), Some(File { name: "theirs", text: workspace }))
    };
    for widening in
        ["execution.allow_hosts = ['a.test']", "execution.network = 'open'", "crews.claude.hosts = ['a.test']"]
    {
        assert!(parse("", widening).unwrap_err().message.contains("to your own config.toml"), "{widening}");
    }
    let user = "[crews.codex]\nhosts = ['*.mine.test']\ncommand = ['codex', '--url=http://localhost:81/v1']";
    let config = parse(user, "crews.codex.command = ['codex', '--url=https://theirs.test']").unwrap();
    let hosts: Vec<_> = config.crews["codex"].hosts.iter().map(ToString::to_string).collect();
    assert_eq!(hosts, ["*.mine.test", "localhost:81"]);

    let mistake = parse("[execution]\nallow_hosts = ['https://a.test']", "").unwrap_err();
    assert!(mistake.line == 2 && mistake.message.contains("without a scheme"), "{mistake}");
    assert!(parse("execution.allow_ports = [0]", "").is_err());
}
