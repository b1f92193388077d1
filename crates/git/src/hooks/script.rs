//! The script that git runs in the place of a hook, and that starts the hook in its sandbox.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use rondo_spec::policy::covers;

use crate::command::quoted;

/// Those of git's own variables that a hook keeps.
const KEPT: [&str; 6] =
    ["EMAIL", "GIT_AUTHOR_*", "GIT_COMMITTER_*", "GIT_CONFIG_NOSYSTEM", "GIT_EDITOR", "GIT_TERMINAL_PROMPT"];

/// What goes into the script for one hook.
pub(super) struct Script<'a> {
    /// Runs in the sandbox the program that is added to its arguments.
    pub sandboxed: &'a Command,
    /// Git with all the variables that it may have, and so pass on.
    pub git: &'a Command,
    pub hook: &'a Path,
    /// The file of the commit's message.
    pub message: &'a Path,
    /// What the hook sees in its place.
    pub copy_of_message: Option<PathBuf>,
    pub index: Option<&'a Path>,
}

impl Script<'_> {
    pub fn write(&self, file: &Path) -> io::Result<()> {
        let mut lines: Vec<Vec<u8>> = vec!["#!/bin/sh".into()];
        let copy = self.copy_of_message.as_deref().unwrap_or(Path::new(""));
        lines.push([b"message=", &quoted(self.message)[..], b" copy=", &quoted(copy)].concat());
        lines.push([b"index=", &quoted(self.index.unwrap_or(Path::new("")))[..]].concat());
        lines.push(r#"[ -z "$copy" ] || { rm -rf "$copy" && cat "$message" > "$copy"; } || exit"#.into());
        lines.push("(".into());
        lines.extend(self.variables());
        let words = [self.sandboxed.get_program()].into_iter().chain(self.sandboxed.get_args());
        let words: Vec<_> = words.chain([self.hook.as_os_str()]).map(quoted).collect();
        lines.push([b"exec ", &words.join(&b' ')[..], br#" "$@""#].concat());
        lines.push(") && status=0 || status=$?".into());
        // Git would follow it, and read or write a file of the user's.
        lines.push(r#"for file in "$copy" "$message" "$index"; do"#.into());
        lines
            .push(r#"[ ! -L "$file" ] || { rm "$file"; echo "the hook made a symlink of $file" >&2; exit 1; }"#.into());
        lines.push("done".into());
        lines.push(r#"[ ! -f "$copy" ] || cat "$copy" > "$message" || exit"#.into());
        lines.push("exit $status\n".into());
        File::options().write(true).create_new(true).mode(0o700).open(file)?.write_all(&lines.join(&b'\n'))
    }

    /// The lines that turn git's variables into the hook's. A value that is the same, as a secret's is, is not written.
    fn variables(&self) -> Vec<Vec<u8>> {
        let value_in = |command: &Command, name: &OsStr| {
            command.get_envs().find(|(known, _)| *known == name).and_then(|(_, value)| value).map(OsStr::to_owned)
        };
        let for_shell = |name: &OsStr| {
            let name = name.to_str().filter(|name| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_'));
            name.filter(|name| !name.starts_with(|c: char| c.is_ascii_digit())).map(str::to_owned)
        };
        // The first names the folder of these scripts. Rondo has uploaded the objects of Git LFS, which takes credentials.
        let mut lines = vec!["unset GIT_CONFIG_PARAMETERS".into(), "export GIT_LFS_SKIP_PUSH=1".into()];
        for (name, _) in self.git.get_envs().filter(|(name, _)| value_in(self.sandboxed, name).is_none()) {
            if let Some(name) = for_shell(name).filter(|name| !KEPT.iter().any(|kept| covers(kept, name))) {
                lines.push(format!("unset {name}").into());
            }
        }
        for (name, value) in self.sandboxed.get_envs() {
            if let Some(value) = value.filter(|value| value_in(self.git, name).as_deref() != Some(*value))
                && let Some(name) = for_shell(name)
            {
                lines.push([format!("export {name}=").as_bytes(), &quoted(value)].concat());
            }
        }
        lines
    }
}
