//! The person's own editor.

use std::path::{Path, PathBuf};
use std::process::Command;

use rondo_runtime::{Error, Result};

/// With more changed files than this, the editor is given their folder.
const MOST_FILES: usize = 20;

/// The command line in `VISUAL` or `EDITOR`.
pub fn configured() -> Result<String> {
    let named = |variable| std::env::var(variable).ok().filter(|command| !command.trim().is_empty());
    named("VISUAL").or_else(|| named("EDITOR")).ok_or_else(|| {
        Error::invalid("`--edit` needs an editor, and neither VISUAL nor EDITOR is set")
            .with_hint("set one to a command that ends when you are done, such as `vim` or `code --wait`")
    })
}

/// Runs `editor` in `folder` on `files`, and waits for it.
pub fn edit(editor: &str, folder: &Path, files: &[PathBuf]) -> Result<()> {
    let mut command = Command::new("/bin/sh");
    command.args(["-c", &format!("{editor} \"$@\""), editor]).current_dir(folder);
    if files.is_empty() || files.len() > MOST_FILES {
        command.arg(folder);
    } else {
        command.args(files);
    }
    let status = command.status()?;
    if !status.success() {
        return Err(Error::refused(format!("the editor failed ({status}), so nothing was approved"))
            .with_hint("what you saved is still there, and the step still waits"));
    }
    Ok(())
}
