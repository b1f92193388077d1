//! The variables that choose where a CLI sends the code and who pays, which a child gets only if they are declared.

use std::collections::BTreeSet;

use rondo_machine::{Code, Failure};
use rondo_spec::config::{Crew, Env, Provider};

/// A way to send a CLI's calls somewhere else.
pub(super) struct Route {
    /// The variables that choose it.
    pub switches: &'static [&'static str],
    /// What the names of its settings and credentials begin with.
    pub companions: &'static [&'static str],
}

/// The variables that hold no key and tell a CLI where its settings are and where to send its calls.
pub fn setting_variables() -> BTreeSet<&'static str> {
    let of_provider = |provider| {
        let switches = super::driver(provider).routes.iter().flat_map(|route| route.switches).copied();
        super::state::layouts(provider).iter().map(|state| state.variable).chain(switches)
    };
    Provider::ALL.into_iter().flat_map(of_provider).collect()
}

/// The names of this process's variables that are switched on.
fn exported() -> Vec<String> {
    let is_on = |value: &std::ffi::OsStr| !["", "0", "false"].iter().any(|off| value.eq_ignore_ascii_case(off));
    std::env::vars_os().filter(|(_, value)| is_on(value)).filter_map(|(name, _)| name.into_string().ok()).collect()
}

fn is_declared(name: &str, crew: &Crew, env: &Env) -> bool {
    crew.env.contains_key(name) || env.pass.iter().chain(&env.secrets).any(|declared| declared == name)
}

/// The line of `config.toml` that passes `names` besides those that are passed already.
fn pass_line(names: &BTreeSet<&str>, env: &Env) -> String {
    let all: Vec<_> = env.pass.iter().map(String::as_str).chain(names.iter().copied()).collect();
    format!("`env.pass = {all:?}` under `[execution]` in your config.toml")
}

/// Refuses a crew whose program would miss an exported setting, and so call another service than it does in the shell.
pub fn check_route(crew_name: &str, crew: &Crew, env: &Env) -> Result<(), Failure> {
    check_route_with(crew_name, crew, env, &exported())
}

fn check_route_with(crew_name: &str, crew: &Crew, env: &Env, exported: &[String]) -> Result<(), Failure> {
    for route in super::driver(crew.provider).routes {
        // A crew that sets a switch itself has chosen, and brings its own credentials.
        let is_left_open = |name: &&&str| exported.iter().any(|it| it == **name) && !crew.env.contains_key(**name);
        let Some(switch) = route.switches.iter().find(is_left_open) else { continue };
        let belongs =
            |name: &str| route.switches.contains(&name) || route.companions.iter().any(|start| name.starts_with(start));
        let dropped: BTreeSet<_> =
            exported.iter().map(String::as_str).filter(|name| belongs(name) && !is_declared(name, crew, env)).collect();
        if !dropped.is_empty() {
            let names = Vec::from_iter(dropped.iter().copied()).join(", ");
            let message = format!(
                "{switch} is exported, but crew `{crew_name}` would not get {names}, and so would use another service or account"
            );
            let hint = format!(
                "to use it, set {}; to do without it, set `env.{switch} = \"\"` under `[crews.{crew_name}]`",
                pass_line(&dropped, env)
            );
            return Err(Failure::new(Code::Setup, message).with_hint(hint));
        }
    }
    Ok(())
}

/// What to do about a failed login. It names a key that is exported and does not reach the program.
pub(crate) fn login_hint(crew: &Crew, env: &Env) -> String {
    let (driver, exported) = (super::driver(crew.provider), exported());
    let is_dropped = |name: &&&str| exported.iter().any(|it| it == **name) && !is_declared(name, crew, env);
    match driver.keys.iter().find(is_dropped) {
        // Codex stores this key at login, and reads only its own variable.
        Some(&"OPENAI_API_KEY") if crew.provider == Provider::Codex => {
            "OPENAI_API_KEY is exported, but Codex needs a login: run `printenv OPENAI_API_KEY | codex login --with-api-key`".into()
        }
        Some(key) => {
            let line = pass_line(&BTreeSet::from([*key]), env);
            format!("{key} is exported, but reaches an agent only if you declare it: set {line}")
        }
        None => driver.login.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_exported_route_needs_its_credentials_passed_too_unless_the_crew_chooses() {
        let exported = ["CLAUDE_CODE_USE_BEDROCK", "AWS_PROFILE", "EDITOR"].map(String::from);
        let check = |crew: &Crew, pass: &[&str]| {
            let env = Env { pass: pass.iter().map(|name| name.to_string()).collect(), ..Env::default() };
            check_route_with("mine", crew, &env, &exported).map_err(|failure| failure.hint.unwrap())
        };
        let mut crew = Crew::of(Provider::Claude);
        assert!(check(&crew, &[]).unwrap_err().contains(r#"["AWS_PROFILE", "CLAUDE_CODE_USE_BEDROCK"]"#));
        assert!(check(&crew, &["CLAUDE_CODE_USE_BEDROCK"]).unwrap_err().contains("AWS_PROFILE"));
        assert_eq!(check(&crew, &["CLAUDE_CODE_USE_BEDROCK", "AWS_PROFILE"]), Ok(()));
        assert_eq!(check(&Crew::of(Provider::Codex), &[]), Ok(()));
        crew.env.insert("CLAUDE_CODE_USE_BEDROCK".into(), String::new());
        assert_eq!(check(&crew, &[]), Ok(()));
    }
}
