//! The files that make the system run `rondo tick` each minute.

use std::collections::BTreeSet;
use std::fs::{File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use rondo_sandbox::BASE_ENVIRONMENT;
use rondo_spec::config::Env;

use crate::{Error, Result};

/// What a tick needs from the installing shell besides what every child gets and the agent CLIs' settings.
const KEPT_VARIABLES: [&str; 3] = ["SSH_AUTH_SOCK", "GIT_SSH_COMMAND", "GH_CONFIG_DIR"];
/// Those of the base environment that belong to one login or terminal.
const OF_THE_SESSION: [&str; 6] = ["HOME", "USER", "LOGNAME", "SHELL", "TERM", "TMPDIR"];

#[derive(Debug)]
pub struct Timer {
    pub files: Vec<(PathBuf, String)>,
    /// The program and arguments that switch it on.
    pub activate: Vec<String>,
    /// The secrets that steps get from the installing shell, and will not get from the timer.
    pub left_out: Vec<String>,
}

impl Timer {
    /// Writes a systemd user timer, or on macOS a launchd agent. It keeps those of `env` that are no secrets.
    pub fn install(env: &Env) -> Result<Self> {
        let dirs = directories::BaseDirs::new()
            .ok_or_else(|| Error::invalid("there is no home folder").with_hint("set HOME"))?;
        let program = rondo_exec::step_process::installed_program()?.display().to_string();
        let value = |name: &str| match name {
            "RONDO_HOME" => Some(std::path::absolute(std::env::var_os(name)?).ok()?.display().to_string()),
            _ => std::env::var(name).ok(),
        };
        let mut names: BTreeSet<&str> = rondo_agents::setting_variables();
        names.extend(BASE_ENVIRONMENT.iter().filter(|name| !OF_THE_SESSION.contains(name)));
        names.extend(KEPT_VARIABLES);
        let secrets = Vec::from_iter(rondo_exec::secret_names(env));
        names.extend(env.pass.iter().map(String::as_str).filter(|name| !secrets.contains(name)));
        let variables: Vec<_> = names.into_iter().filter_map(|name| Some((name, value(name)?))).collect();
        let timer = if cfg!(target_os = "macos") {
            launchd(&dirs.home_dir().join("Library/LaunchAgents"), &program, &variables)
        } else {
            systemd(&dirs.config_dir().join("systemd/user"), &program, &variables)
        };
        for (path, text) in &timer.files {
            let written =
                path.parent().map_or(Ok(()), std::fs::create_dir_all).and_then(|()| write_private(path, text));
            written.map_err(|error| Error::refused(format!("cannot write {}: {error}", path.display())))?;
        }
        let left_out = secrets.into_iter().filter(|name| value(name).is_some()).map(String::from).collect();
        Ok(Timer { left_out, ..timer })
    }
}

/// Writes a file that only this user can read, since a proxy's address may hold a password.
fn write_private(path: &Path, text: &str) -> io::Result<()> {
    let mut file = File::create(path)?;
    file.set_permissions(Permissions::from_mode(0o600))?;
    file.write_all(text.as_bytes())
}

fn systemd(dir: &Path, program: &str, variables: &[(&str, String)]) -> Timer {
    let quoted = |text: &str| {
        format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n").replace('%', "%%"))
    };
    let environment: String =
        variables.iter().map(|(name, value)| format!("Environment={}\n", quoted(&format!("{name}={value}")))).collect();
    let service = format!(
        "[Unit]\nDescription=Rondo's clock\n\n[Service]\nType=oneshot\nExecStart={} tick\n{environment}\
         # Runs that a tick starts outlive it.\nKillMode=process\n",
        quoted(program)
    );
    let timer = "[Unit]\nDescription=Rondo's clock, each minute\n\n[Timer]\nOnCalendar=minutely\nAccuracySec=1s\n\n\
                 [Install]\nWantedBy=timers.target\n";
    Timer {
        files: vec![(dir.join("rondo-tick.service"), service), (dir.join("rondo-tick.timer"), timer.into())],
        activate: ["systemctl", "--user", "enable", "--now", "rondo-tick.timer"].map(String::from).into(),
        left_out: Vec::new(),
    }
}

fn launchd(dir: &Path, program: &str, variables: &[(&str, String)]) -> Timer {
    let string = |text: &str| {
        format!("<string>{}</string>", text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;"))
    };
    let environment: String =
        variables.iter().map(|(name, value)| format!("    <key>{name}</key>{}\n", string(value))).collect();
    let plist = format!(
        r#"<?xml version="1.0" encoding="UTF-8"?>
<plist version="1.0">
<dict>
  <key>Label</key><string>rondo.tick</string>
  <key>ProgramArguments</key><array>{}<string>tick</string></array>
  <key>StartInterval</key><integer>60</integer>
  <key>AbandonProcessGroup</key><true/>
  <key>EnvironmentVariables</key>
  <dict>
{environment}  </dict>
</dict>
</plist>
"#,
        string(program)
    );
    let path = dir.join("rondo.tick.plist");
    Timer {
        activate: vec!["launchctl".into(), "load".into(), "-w".into(), path.display().to_string()],
        files: vec![(path, plist)],
        left_out: Vec::new(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_timers_keep_the_path_as_text_and_let_runs_outlive_the_tick() {
        let variables = [("PATH", "/a b/100%:/x&\"y\"".to_owned())];
        let service = &systemd(Path::new("/units"), "/my bin/rondo", &variables).files[0].1;
        assert!(
            service.contains("ExecStart=\"/my bin/rondo\" tick\nEnvironment=\"PATH=/a b/100%%:/x&\\\"y\\\"\"\n"),
            "{service}"
        );
        assert!(service.contains("\nKillMode=process\n"));
        let plist = &launchd(Path::new("/agents"), "/my bin/rondo", &variables).files[0].1;
        assert!(plist.contains("<key>PATH</key><string>/a b/100%:/x&amp;\"y\"</string>"), "{plist}");
        assert!(plist.contains("<key>AbandonProcessGroup</key><true/>"));
    }
}
