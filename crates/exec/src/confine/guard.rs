//! Puts back the settings that would run outside, where the sandbox cannot keep them from being written.

use std::path::Path;

use rondo_git::{Repo, some_of};
use rondo_machine::{Code, Failure};
use rondo_sandbox::confine::{Guarded, Mechanism, Sandbox};

/// Those settings as they were before a command.
pub(super) struct Guard(Guarded);

impl Guard {
    /// Remembers what a command in `sandbox` can write of git's settings for `repo` and for `folder`, where steps start,
    /// and of Rondo's in `config`.
    pub fn before(
        sandbox: &Sandbox,
        repo: Option<&Repo>,
        folder: &Path,
        config: Option<&Path>,
    ) -> Result<Self, Failure> {
        let protects = *sandbox.mechanism() != Mechanism::Landlock;
        let is_exposed = |path: &Path| {
            sandbox.files().lies_in_writable_folder(path) && !(protects && path.symlink_metadata().is_ok())
        };
        // Rondo's git would take a new repository there for the step's own.
        let mut paths: Vec<_> = folder.ancestors().map(|folder| folder.join(".git")).collect();
        paths.extend(config.map(Path::to_owned));
        if let Some(repo) = repo.filter(|_| !protects) {
            paths.extend(repo.settings_files()?);
        }
        let mut guarded = Guarded::default();
        for path in paths.iter().filter(|path| is_exposed(path)) {
            if path.ends_with("hooks") { guarded.add_folder(path) } else { guarded.add(path) }
        }
        // Nor may a symlink take the place of a folder on the way.
        let on_the_way = folder.ancestors().chain(config.and_then(Path::parent));
        for path in on_the_way.filter(|path| sandbox.files().lies_in_writable_folder(path)) {
            guarded.add_place_of_folder(path);
        }
        Ok(Self(guarded))
    }

    /// Puts back what has changed, and then fails.
    pub fn after(self) -> Result<(), Failure> {
        let changed: Vec<_> = self.0.restore()?.iter().map(|path| path.display().to_string()).collect();
        if changed.is_empty() {
            return Ok(());
        }
        let message =
            format!("settings that run outside the sandbox were changed, and put back: {}", some_of(&changed));
        Err(Failure::new(Code::Policy, message).with_hint(
            "the changed ones lie beside them as *.rondo-refused. If the edit was yours, make it again; then resume the run",
        ))
    }
}
