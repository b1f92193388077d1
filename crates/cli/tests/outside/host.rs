//! The kinds of machine on which confinement is proved: which mechanism it has, and who runs Rondo there.

use std::fs;
use std::os::unix::fs::{PermissionsExt, lchown, symlink};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use rondo_testkit::Project;
use tempfile::TempDir;

const RONDO: &str = env!("CARGO_BIN_EXE_rondo");
const NOBODY: u32 = 65534;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Mechanism {
    Bubblewrap,
    Landlock,
}

impl Mechanism {
    pub const ALL: [Self; 2] = [Self::Bubblewrap, Self::Landlock];

    pub fn name(self) -> &'static str {
        ["bubblewrap", "landlock"][self as usize]
    }

    /// Leaves `project` with the default setting, and this as the best that it finds.
    pub fn provide(self, project: &Project) {
        project.config("execution.sandbox = 'auto'");
        let _ = fs::remove_file(project.bin().join("bwrap"));
        if self == Self::Bubblewrap {
            project.allow("bwrap");
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum User {
    /// Whoever runs the tests, which in CI is root.
    Own,
    Ordinary,
}

/// A project whose Rondo keeps its files where it does by default: in the user's home.
pub struct Host {
    pub project: Project,
    /// Set if the project is to be run by another user than the tests. It holds the programs, which may be installed
    /// where only root can enter.
    programs: Option<TempDir>,
}

impl Host {
    pub fn of(user: User) -> Self {
        let changes_user = user == User::Ordinary && rustix::process::geteuid().is_root();
        let programs = changes_user.then(|| TempDir::new().unwrap());
        let mut binary = PathBuf::from(RONDO);
        if let Some(folder) = &programs {
            fs::set_permissions(folder, fs::Permissions::from_mode(0o755)).unwrap();
            binary = folder.path().join("rondo");
            share(Path::new(RONDO), &binary);
        }
        let project = Project::new(binary);
        let settings = project.user_home().join(".config/rondo");
        fs::create_dir_all(&settings).unwrap();
        symlink(project.home().join("config.toml"), settings.join("config.toml")).unwrap();
        Self { project, programs }
    }

    /// Makes the npm packages in the folders `packages` reachable for the user, and the program `name` of theirs.
    pub fn reinstall(&self, name: &str, packages: &[&str]) {
        let Some(folder) = &self.programs else { return };
        let (old, new) = (crate::installed("").canonicalize().unwrap(), folder.path().join("node_modules"));
        fs::create_dir(&new).unwrap();
        packages.iter().filter(|name| old.join(name).exists()).for_each(|name| share(&old.join(name), &new.join(name)));
        let link = self.project.bin().join(name);
        let program = new.join(link.canonicalize().unwrap().strip_prefix(&old).unwrap());
        fs::remove_file(link).unwrap();
        self.project.link(name, &program);
    }

    /// The binary, as the user starts it. All of the project becomes that user's.
    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = self.project.command(arguments);
        command.env_remove("RONDO_HOME");
        if self.programs.is_some() {
            for entry in walkdir::WalkDir::new(self.project.beside("")) {
                lchown(entry.unwrap().path(), Some(NOBODY), Some(NOBODY)).unwrap();
            }
        }
        self.as_user(&mut command);
        command
    }

    pub fn as_user<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        if self.programs.is_some() { command.uid(NOBODY).gid(NOBODY) } else { command }
    }
}

/// Gives a file or folder a second place: by hard links if it can, since the CLIs are large.
fn share(from: &Path, to: &Path) {
    let copy = |option| Command::new("cp").args([option, "-T"]).args([from, to]).output().unwrap().status.success();
    assert!(copy("-al") || copy("-a"), "cannot copy {}", from.display());
}
