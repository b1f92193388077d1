//! Brings into sight the programs that `PATH` leads to, with what they need to run, and nothing else of a home.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::{env, fs};

use super::user::folder_named_by;
use super::{Furnishings, Item, UserHome};
use crate::confine::{FileRules, is_everybodys};

/// What programs in a `bin` folder look for beside it.
const BESIDE_PROGRAMS: [&str; 6] = ["include", "lib", "lib64", "libexec", "pyvenv.cfg", "share"];
/// What marks a folder as one installation and nothing else: of Homebrew, conda, Go or Java.
const INSTALLATIONS: [&str; 4] = ["Cellar", "conda-meta", "pkg/tool", "lib/modules"];
/// Where version managers look for their toolchains in a home, and the variable that can move each.
const MANAGED: [(&str, Option<&str>); 9] = [
    (".asdf", Some("ASDF_DATA_DIR")),
    (".local/lib", None),
    (".local/share/mise", Some("MISE_DATA_DIR")),
    (".nvm", Some("NVM_DIR")),
    (".pyenv", Some("PYENV_ROOT")),
    (".rbenv", Some("RBENV_ROOT")),
    (".rustup", Some("RUSTUP_HOME")),
    (".tool-versions", None),
    (".volta", Some("VOLTA_HOME")),
];
const UV_PYTHONS: &str = ".local/share/uv/python";

/// Adds toolchains to the rules of one sandbox.
pub struct Toolchains<'a> {
    files: &'a mut FileRules,
    user: &'a UserHome,
    /// The user's checkout, which is no installation, whatever it looks like.
    checkout: &'a Path,
    seen: BTreeSet<PathBuf>,
}

impl<'a> Toolchains<'a> {
    pub fn new(files: &'a mut FileRules, user: &'a UserHome, checkout: &'a Path) -> Self {
        Self { files, user, checkout, seen: BTreeSet::new() }
    }

    /// Adds each folder of a search path.
    pub fn add_search_path(&mut self, path: &OsStr) {
        for folder in env::split_paths(path).filter(|folder| folder.is_absolute()) {
            self.add_folder(&folder);
        }
    }

    /// Adds what a variable that the user passes on names, such as `JAVA_HOME` or a certificate.
    pub fn add_named(&mut self, value: &OsStr) {
        for path in env::split_paths(value).filter(|path| path.is_absolute()) {
            if !is_everybodys(&path) {
                self.show(&path);
            }
        }
    }

    /// Adds what the user's version managers have installed, and links it into a private home.
    pub fn add_managed(&mut self, home: &mut Furnishings) {
        for (usual, variable) in MANAGED {
            let own = variable.and_then(folder_named_by).unwrap_or_else(|| self.user.place_of(usual));
            if own.exists() && self.show(&own) {
                home.insert(usual.into(), Item::Link(own));
            }
        }
        // One by one, so that uv can install others beside them.
        let pythons = folder_named_by("UV_PYTHON_INSTALL_DIR").unwrap_or_else(|| self.user.place_of(UV_PYTHONS));
        if self.show(&pythons) {
            for python in entries(&pythons).filter(|python| python.path().join("bin").exists()) {
                home.insert(Path::new(UV_PYTHONS).join(python.file_name()), Item::Link(python.path()));
            }
        }
    }

    /// Adds a program, and the installation that it belongs to.
    pub fn add_program(&mut self, program: &Path) {
        let Ok(real) = program.canonicalize() else { return };
        if !self.files.shows(&real) {
            if let Some(packages) = real.ancestors().filter(|folder| folder.ends_with("node_modules")).last() {
                self.show(packages);
            } else if let Some(folder) =
                real.parent().filter(|folder| folder.ends_with("bin") || folder.ends_with("shims"))
            {
                self.add_folder(folder);
            }
        }
        if real.is_file() {
            self.files.read(program);
        }
    }

    /// Adds a file or folder, unless it holds the home or the checkout. Gives whether it did.
    pub fn show(&mut self, path: &Path) -> bool {
        let may_show = path.exists() && !self.is_private(path);
        if may_show {
            self.files.read(path);
        }
        may_show
    }

    fn add_folder(&mut self, folder: &Path) {
        let Ok(real) = folder.canonicalize() else { return };
        if let Some(prefix) = real.parent().filter(|prefix| !self.files.shows(prefix) && !self.is_private(prefix)) {
            let is_whole = real.ends_with("shims") || INSTALLATIONS.iter().any(|mark| prefix.join(mark).exists());
            // Programs keep their users' data in `~/.local/share`.
            let is_local = prefix.ends_with(".local");
            // The `lib` of another project is its source.
            let is_project = prefix.join(".git").exists();
            if is_whole && !is_local {
                self.show(prefix);
            } else if real.ends_with("bin") && !is_project {
                for name in BESIDE_PROGRAMS.into_iter().filter(|name| !is_local || *name != "share") {
                    self.show(&prefix.join(name));
                }
            }
        }
        // The system's own folders are large, and few of their links lead anywhere else.
        let is_systems = ["/usr/bin", "/usr/sbin", "/bin", "/sbin"].map(Path::new).contains(&real.as_path());
        if self.show(folder) && self.seen.insert(real.clone()) {
            for link in entries(&real).filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink())) {
                if !is_systems || self.leads_out_of_sight(&link.path()) {
                    self.add_program(&link.path());
                }
            }
        }
    }

    /// Whether `link` names a hidden path, itself or through a second link, as those in `/etc/alternatives` are.
    fn leads_out_of_sight(&self, link: &Path) -> bool {
        let target_of = |link: &Path| fs::read_link(link).ok().filter(|target| target.is_absolute());
        let mut targets = std::iter::successors(target_of(link), |link| target_of(link)).take(2);
        targets.any(|target| !self.files.shows(&target))
    }

    fn is_private(&self, path: &Path) -> bool {
        self.user.is_within(path) || path.canonicalize().is_ok_and(|real| self.checkout.starts_with(real))
    }
}

fn entries(folder: &Path) -> impl Iterator<Item = fs::DirEntry> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten()
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn each_managers_programs_come_into_sight_and_the_rest_of_the_home_does_not() {
        let scratch = tempfile::tempdir().unwrap();
        let home = scratch.path().canonicalize().unwrap();
        let shown = [
            ".cargo/bin/rustup",
            ".nvm/versions/node/v20/lib/node_modules/npm/index.js",
            ".pyenv/versions/3.12/bin/python",
            ".local/share/mise/installs/go/1/bin/go",
            ".local/share/uv/tools/ruff/bin/ruff",
            ".local/share/uv/tools/ruff/pyvenv.cfg",
            ".local/share/uv/python/cpython-3.12/bin/python",
            ".local/share/uv/python/cpython-3.12/lib/os.py",
            ".linuxbrew/Cellar/jq/1/bin/jq",
            ".linuxbrew/etc/openssl/cert.pem",
            "project/bin/tool",
            "other/bin/script",
        ];
        let hidden = [
            ".ssh/id",
            ".cargo/credentials.toml",
            ".cargo/registry/cache",
            ".local/share/keyrings/login",
            "lib/notes",
            "project/.env",
            "project/lib/secrets.rb",
            "other/.git/HEAD",
            "other/lib/secrets.rb",
        ];
        let path = [
            ".cargo/bin",
            ".nvm/versions/node/v20/bin",
            ".pyenv/shims",
            ".local/share/mise/shims",
            ".local/bin",
            ".linuxbrew/bin",
            "bin",
            "project/bin",
            "project",
            "",
        ]
        .map(|folder| home.join(folder));
        path.iter().for_each(|folder| fs::create_dir_all(folder).unwrap());
        for file in shown.iter().chain(&hidden).map(|file| home.join(file)) {
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            fs::write(file, "").unwrap();
        }
        symlink(home.join(shown[4]), home.join(".local/bin/ruff")).unwrap();
        symlink(home.join(shown[6]), home.join(".local/share/uv/tools/ruff/bin/python")).unwrap();
        symlink(home.join("other/bin/script"), home.join(".local/bin/script")).unwrap();
        symlink(home.join(".ssh"), home.join("bin/keys")).unwrap();

        let mut files = FileRules::default();
        files.hide(&home);
        let (user, checkout) = (UserHome::at(home.clone()), home.join("project"));
        Toolchains::new(&mut files, &user, &checkout).add_search_path(&env::join_paths(path).unwrap());
        let in_sight: Vec<_> = shown.into_iter().chain(hidden).filter(|file| files.shows(&home.join(file))).collect();
        assert_eq!(in_sight, shown);
    }
}
