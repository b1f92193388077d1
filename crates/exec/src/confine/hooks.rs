//! Confines the hooks that git runs for a launch.

use std::path::PathBuf;
use std::process::Command;

use rondo_git::{ConfinedHooks, HookConfiner};
use rondo_machine::Failure;

use super::homes::Homes;
use super::{Confined, Origin, Purpose, Task, make_scratch};
use crate::Context;

/// The sandbox for hooks, under a launch's settings.
pub(crate) struct HookSandbox(pub Context);

impl HookConfiner for HookSandbox {
    fn folder(&self) -> PathBuf {
        Homes::of(&self.0.request).beside("hooks")
    }

    fn confine(
        &self,
        hooks: &ConfinedHooks,
        work: &mut dyn FnMut(&Command) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        let (context, root) = (&self.0, hooks.repo.root());
        let scratch = make_scratch(&context.dir)?;
        let failed = scratch.path().join(".hook-failed");
        let python = hooks.repo.python_of_pre_commit()?;
        let confined = Confined::open(
            context,
            Task {
                hooks: Some(hooks),
                hook_python: python.as_deref(),
                scratch: Some(scratch.path()),
                ..Task::new(Purpose::Hook, Origin::Changed, root)
            },
        )?;
        let is_rondos = context.request.is_rondos(root);
        let mut shell =
            if is_rondos { context.command_in("/bin/sh", root) } else { context.command_outside_worktrees("/bin/sh") };
        // Through a shell, which also runs a script that names no interpreter.
        shell.args(["-c", r#""$@" || { status=$?; : > "$0"; exit $status; }"#]).arg(&failed).current_dir(root);
        let wrapped = confined.wrap(context, shell)?;
        let result = confined.guarding(|| work(&wrapped.command));
        if !failed.exists() {
            context.refusals.forget_lacking();
        }
        result
    }
}
