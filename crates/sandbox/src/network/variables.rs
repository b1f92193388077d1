//! The variables that send a command's programs to the proxy, in place of those that name the user's own.

use std::process::Command;

use hyper_util::client::proxy::matcher::Matcher;

/// Those that hold the proxy's address. A package manager's own goes before a proxy in its settings, which is out of reach.
const ADDRESSES: [&str; 10] = [
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "http_proxy",
    "https_proxy",
    "npm_config_proxy",
    "npm_config_https_proxy",
    "YARN_HTTP_PROXY",
    "YARN_HTTPS_PROXY",
    "CARGO_HTTP_PROXY",
    "PIP_PROXY",
];
const EXCEPTIONS: [&str; 2] = ["NO_PROXY", "no_proxy"];
/// Has Node's own `fetch` read the others.
const NODE: &str = "NODE_USE_ENV_PROXY";
/// Java reads none of them, and takes properties from this.
const JAVA: &str = "JAVA_TOOL_OPTIONS";
/// The name that goes with the proxy's password.
const USER: &str = "rondo";

/// All that a program needs to find the proxy. Whatever starts one with a cleared environment must pass them on.
pub fn variables() -> impl Iterator<Item = &'static str> {
    ADDRESSES.into_iter().chain(EXCEPTIONS).chain([NODE, JAVA])
}

/// The proxy that `command` would use by itself.
pub(super) fn users_proxy(command: &Command) -> Matcher {
    let either = |name: &str| value(command, &name.to_lowercase()).or_else(|| value(command, name)).unwrap_or_default();
    let proxies = Matcher::builder().all(either("ALL_PROXY")).http(either("HTTP_PROXY")).https(either("HTTPS_PROXY"));
    proxies.no(either("NO_PROXY")).build()
}

pub(super) fn proxy_url(port: u16, password: Option<&str>) -> String {
    let credentials = password.map(|password| format!("{USER}:{password}@")).unwrap_or_default();
    format!("http://{credentials}127.0.0.1:{port}")
}

/// Sends `command` to the proxy on `port` for all but loopback, where its own servers are.
pub(super) fn point_at_proxy(command: &mut Command, port: u16, password: Option<&str>) {
    let mut java = Vec::from_iter(value(command, JAVA));
    for scheme in ["http", "https"] {
        java.push(format!("-D{scheme}.proxyHost=127.0.0.1 -D{scheme}.proxyPort={port}"));
        java.extend(
            password.map(|password| format!("-D{scheme}.proxyUser={USER} -D{scheme}.proxyPassword={password}")),
        );
    }
    java.extend(password.map(|_| "-Djdk.http.auth.tunneling.disabledSchemes=".into()));
    java.push("-Daether.connector.http.useSystemProperties=true".into());

    command.env_remove("ALL_PROXY").env_remove("all_proxy");
    command.envs(ADDRESSES.map(|name| (name, proxy_url(port, password))));
    command.envs(EXCEPTIONS.map(|name| (name, "localhost,127.0.0.1,::1")));
    command.env(NODE, "1").env(JAVA, java.join(" "));
}

/// What `command` has for the variable `name`, unless that is empty.
fn value(command: &Command, name: &str) -> Option<String> {
    let (_, value) = command.get_envs().find(|(known, _)| *known == name)?;
    value?.to_str().filter(|value| !value.is_empty()).map(String::from)
}
