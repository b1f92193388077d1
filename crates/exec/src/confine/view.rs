//! What every confined program sees of the machine: the system, toolchains, some settings, and its working tree.

use std::env;
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};

use rondo_git::{Repo, UserSettings};
use rondo_machine::{Code, Failure};
use rondo_sandbox::confine::{FileRules, Mechanism};
use rondo_sandbox::home::{Credentials, Furnishings, Item, PrivateFolder, Toolchains, UserHome, add_package_settings};
use rondo_spec::activity::Access;
use rondo_spec::config::Execution;

use super::homes::INSTALLED_PROGRAMS;
use crate::Request;

/// The inherited variables that name files which a program needs.
const NAMING_FILES: [&str; 3] = ["SSL_CERT_DIR", "SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS"];
/// What git reads in a home besides its settings.
const OF_GIT: [&str; 2] = [".config/git/attributes", ".config/git/ignore"];

/// The variable that holds `PATH` for a login shell, whose system profile may reset that. Codex starts such shells.
pub(super) const SEARCH_PATH: &str = "RONDO_SEARCH_PATH";

/// A sandbox's files as they are being worked out.
pub(super) struct View {
    pub user: UserHome,
    pub files: FileRules,
    /// What Rondo puts in the private home.
    pub furnishings: Furnishings,
    /// The variables to set, or to remove.
    pub variables: Vec<(OsString, Option<OsString>)>,
    /// The folders to add at the end of `PATH`.
    pub programs: Vec<PathBuf>,
    /// The root of the user's checkout.
    checkout: PathBuf,
    /// Whether the repository uses Git LFS.
    has_lfs: bool,
    home: PathBuf,
}

impl View {
    /// The system, without the user's files or `hidden`.
    pub fn of_system(checkout: &Path, hidden: &[PathBuf]) -> Self {
        let (user, mut files) = (UserHome::find(), FileRules::of_system());
        let runtime = env::var_os("XDG_RUNTIME_DIR").map(PathBuf::from).filter(|path| path.is_absolute());
        for folder in runtime.as_deref().into_iter().chain(user.moved_folders()) {
            files.hide(folder);
        }
        // Some programs go by the system's record of the user's home, and not by HOME.
        files.replace_with_scratch(&user.root);
        for path in hidden {
            files.hide(path);
        }
        let (furnishings, variables, programs) = Default::default();
        Self {
            user,
            files,
            furnishings,
            variables,
            programs,
            checkout: checkout.into(),
            has_lfs: false,
            home: PathBuf::new(),
        }
    }

    pub fn set(&mut self, name: &str, value: impl Into<OsString>) {
        self.variables.push((name.into(), Some(value.into())));
    }

    pub fn toolchains(&mut self) -> Toolchains<'_> {
        Toolchains::new(&mut self.files, &self.user, &self.checkout)
    }

    /// Makes `home` the home, and `scratch` the folder for temporary files.
    pub fn move_home(&mut self, home: &Path, scratch: &Path) {
        self.files.write(scratch);
        self.home = home.into();
        self.set("HOME", home);
        self.set("TMPDIR", scratch);
        self.variables.extend(UserHome::variables().chain(["RONDO_HOME"]).map(|name| (name.into(), None)));
        self.programs = INSTALLED_PROGRAMS.map(|folder| home.join(folder)).into();
        for profile in [".profile", ".zprofile"] {
            let script = format!("export PATH=\"${{{SEARCH_PATH}:-$PATH}}\"\n");
            self.furnishings.insert(profile.into(), Item::File(script.into()));
        }
        // An edit through a hard link would change the cache for later runs.
        self.set("UV_LINK_MODE", "copy");
    }

    /// Adds `folder`. Of the repository that holds it, the rest can be read, and git's own files only read.
    pub fn add_working_folder(&mut self, folder: &Path, repo: Option<&Repo>, access: Access) -> Result<(), Failure> {
        if self.user.is_within(folder) {
            let message =
                format!("{} holds your home folder, so a sandbox around it would hide nothing", folder.display());
            return Err(Failure::new(Code::Setup, message).with_hint(
                "work in a folder inside it. In a container that is itself the boundary, set `sandbox = \"off\"` under \
                 [execution] in your config.toml",
            ));
        }
        if access == Access::Write {
            self.files.write(folder);
        } else {
            self.files.protect(folder);
        }
        self.files.read(folder);
        self.files.protect(&folder.join(".git"));
        // Mise runs nothing in a folder that it has not been told to trust.
        self.set("MISE_TRUSTED_CONFIG_PATHS", repo.map_or(folder, Repo::root));
        let Some(repo) = repo else { return Ok(()) };
        if !self.user.is_within(repo.root()) {
            self.files.read(repo.root());
        }
        let common = repo.common_dir()?;
        let borrowed = std::fs::read_to_string(common.join("objects/info/alternates")).unwrap_or_default();
        for path in
            borrowed.lines().map(|line| common.join("objects").join(line)).filter(|path| path.join("pack").is_dir())
        {
            self.files.read(&path);
        }
        self.files.read(&common);
        self.files.protect(&common);
        self.has_lfs = common.join("lfs").exists();
        Ok(())
    }

    /// Puts the environment files of the working tree at `root` out of sight, but for those that the user's own file
    /// names, or names a folder of that tree around. Fails where that cannot be done.
    pub fn hide_env_files(
        &mut self,
        files: &[PathBuf],
        root: &Path,
        request: &Request,
        mechanism: &Mechanism,
    ) -> Result<(), Failure> {
        let named = request.execution.readable.iter().chain(&request.execution.writable);
        let named = Vec::from_iter(
            named.filter_map(|path| locate(path, &self.user.root, &request.workspace).canonicalize().ok()),
        );
        for file in files {
            let Ok(real) = file.canonicalize() else { continue };
            if named.iter().any(|path| *path == real || (path.starts_with(root) && real.starts_with(path))) {
                continue;
            }
            if !mechanism.has_mounts() && self.files.lies_in_writable_folder(&real) {
                let message = format!(
                    "without bubblewrap, {} cannot be hidden from an agent that writes its folder",
                    file.display()
                );
                return Err(Failure::new(Code::Setup, message).with_hint(
                    "give the job `isolation: worktree`, or install the package `bubblewrap`. To let agents read the file, \
                     list it in `readable` under [execution] in your config.toml",
                ));
            }
            self.files.hide(file);
        }
        Ok(())
    }

    /// Has Git LFS use the private home. Even `git status` makes it store objects, and the git folder cannot be written.
    pub fn keep_lfs_objects_in_home(&mut self, execution: &Execution) {
        if !self.has_lfs {
            return;
        }
        let passed =
            env::var("GIT_CONFIG_COUNT").ok().filter(|_| execution.env.pass.iter().any(|it| it == "GIT_CONFIG_COUNT"));
        let count: u32 = passed.and_then(|count| count.parse().ok()).unwrap_or(0);
        self.set("GIT_CONFIG_COUNT", count.saturating_add(1).to_string());
        self.set(&format!("GIT_CONFIG_KEY_{count}"), "lfs.storage");
        self.set(&format!("GIT_CONFIG_VALUE_{count}"), self.home.join(".cache/git-lfs"));
    }

    /// Adds what the user's own file allows to be written. A relative path starts at `workspace`.
    pub fn add_writable(&mut self, execution: &Execution, workspace: &Path) {
        for path in &execution.writable {
            let path = locate(path, &self.user.root, workspace);
            // The program could not make it. A name with an extension is taken for a file.
            if path.extension().is_none() {
                let _ = std::fs::create_dir_all(&path);
            }
            self.files.write(&path);
            self.link(&path);
        }
    }

    /// Adds the toolchains, the settings of package managers, and what the user's own file allows to be read.
    pub fn add_readable(
        &mut self,
        execution: &Execution,
        workspace: &Path,
        mechanism: &Mechanism,
        credentials: Credentials,
    ) {
        self.files.read(Path::new("/etc/resolv.conf"));
        let mut toolchains = Toolchains::new(&mut self.files, &self.user, &self.checkout);
        toolchains.add_managed(&mut self.furnishings);
        toolchains.add_search_path(&env::var_os("PATH").unwrap_or_default());
        let passed = execution.env.pass.iter().map(String::as_str).chain(NAMING_FILES);
        for value in passed.filter_map(env::var_os) {
            toolchains.add_named(&value);
        }
        let mut settings = Furnishings::new();
        add_package_settings(&self.user, credentials, &mut self.files, &mut settings);
        // What lies in a folder of the user's that is linked there stays as it is.
        settings.retain(|path, _| !path.ancestors().any(|folder| self.furnishings.contains_key(folder)));
        self.furnishings.extend(settings);
        if !mechanism.has_mounts() {
            self.user.harmless_cargo_settings().for_each(|file| self.files.read(&file));
        }
        for path in &execution.readable {
            let path = locate(path, &self.user.root, workspace);
            self.files.read(&path);
            self.link(&path);
        }
    }

    /// Adds the files that the user's settings for git name, and gives those settings.
    pub fn git_settings(&mut self, folder: &Path, credentials: Credentials) -> String {
        let UserSettings { text, files } = UserSettings::in_folder(folder, credentials);
        let named: Vec<_> = files
            .iter()
            .filter(|path| path.starts_with(['/', '~']))
            .map(|it| locate(it, &self.user.root, folder))
            .collect();
        for file in named.into_iter().chain(OF_GIT.map(|path| self.user.place_of(path))).filter(|file| file.is_file()) {
            self.files.read(&file);
            self.link(&file);
        }
        text
    }

    /// Puts Rondo's files in the home that is really at `home`.
    pub fn furnish(&self, home: &Path) -> Result<(), Failure> {
        furnish(home, &self.furnishings)
    }

    /// Has a path of the user's home show at its usual place in the private one.
    fn link(&mut self, path: &Path) {
        let Some(usual) = self.user.usual_place(path).filter(|_| path.exists()) else { return };
        let is_link = |folder: &Path| matches!(self.furnishings.get(folder), Some(Item::Link(_)));
        if !usual.ancestors().any(is_link) {
            self.furnishings.retain(|other, _| !other.starts_with(&usual));
            self.furnishings.insert(usual, Item::Link(path.into()));
        }
    }
}

/// Puts `furnishings` in a folder that confined programs write.
pub(super) fn furnish(folder: &Path, furnishings: &Furnishings) -> Result<(), Failure> {
    let put_all = || -> io::Result<()> {
        let opened = PrivateFolder::open(folder)?;
        furnishings.iter().try_for_each(|(path, item)| opened.put(path, item))
    };
    put_all().map_err(|error| {
        Failure::new(Code::Io, format!("cannot prepare the sandbox's folder {}: {error}", folder.display()))
            .with_hint("delete that folder, which holds only caches and agents' sessions, then resume the run")
    })
}

/// The place that a path in the user's settings names: `~` is their `home`, and a relative one starts at `from`.
pub(crate) fn locate(path: &str, home: &Path, from: &Path) -> PathBuf {
    Path::new(path).strip_prefix("~").map_or_else(|_| from.join(path), |rest| home.join(rest))
}
