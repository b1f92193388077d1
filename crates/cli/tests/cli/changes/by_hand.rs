//! What a person does around a run, for the tests of repositories as people have them.

use std::path::Path;
use std::process::Command;

use rondo_testkit::{Project, Ran, Running};

/// Runs a script in `folder` with the user's own home, and gives what it prints.
#[track_caller]
pub fn by_hand(project: &Project, folder: &Path, script: &str) -> String {
    let mut shell = Command::new("/bin/sh");
    shell.args(["-ec", script]).current_dir(folder).env_clear().env("GIT_CONFIG_NOSYSTEM", "1");
    let output = shell.env("HOME", project.user_home()).env("PATH", project.bin()).output().unwrap();
    assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).trim_end().to_owned()
}

/// Gives the user an identity for every repository, and makes the project's jobs theirs, to run anywhere.
pub fn for_any_repository(project: &Project) {
    let script = "git config --global user.name Test; git config --global user.email test@example.com
        git config --global init.defaultBranch main
        if [ -d .orbit ]; then mv .orbit/resources ../rondo-home/; rmdir .orbit; fi";
    by_hand(project, project.path(), script);
}

pub fn rondo_in(project: &Project, folder: &Path, arguments: &[&str]) -> Ran {
    Running::start(project.command(arguments).current_dir(folder)).wait()
}
