//! Confines a program with the sandbox of macOS.

use std::ffi::OsString;
use std::process::Command;

use super::NetworkRules;
use super::rules::{FileRules, Rule};

pub(super) const PROGRAM: &str = "/usr/bin/sandbox-exec";

/// The command up to the program that it is to run. In a profile the last rule that matches holds.
pub(super) fn command(files: &FileRules, network: &NetworkRules) -> Command {
    let mut command = Command::new(PROGRAM);
    let mut profile =
        String::from(r#"(version 1)(allow default)(deny file-write*)(allow file-write* (subpath "/dev"))"#);
    profile += "(deny appleevent-send)(deny lsopen)(deny network-outbound (remote unix-socket))";
    if network.tcp_ports.is_some() {
        profile += r#"(deny network-outbound)(allow network-outbound (remote tcp "localhost:*"))"#;
    } else {
        profile += r#"(allow network-outbound (literal "/private/var/run/mDNSResponder"))"#;
    }
    for (number, (path, rule)) in files.paths.iter().enumerate() {
        // As a parameter, so that no path is read as part of the profile.
        let mut parameter = OsString::from(format!("P{number}="));
        parameter.push(path);
        command.arg("-D").arg(parameter);
        let (read, write) = match rule {
            Rule::Hidden | Rule::Scratch | Rule::Substitute(_) => ("deny", "deny"),
            Rule::Read => ("allow", "deny"),
            Rule::Write | Rule::Private(_) => ("allow", "allow"),
        };
        let place = format!(r#"(subpath (param "P{number}"))"#);
        profile += &format!("({read} file-read-data {place})({write} file-write* network-outbound {place})");
    }
    profile += "(allow file-read-data (vnode-type DIRECTORY))";
    command.arg("-p").arg(profile);
    command
}
