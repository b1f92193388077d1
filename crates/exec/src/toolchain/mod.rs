//! Has the programs of a step in a worktree load the worktree's code. Rondo's own search paths were set for the
//! checkout, and a check that followed them would test files that no agent has touched.

pub(crate) mod python;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{env, fs};

use rondo_git::Repo;
use rondo_machine::{Code, Failure};

use crate::Request;

/// The variables besides `PATH` that say where code is loaded from.
const SEARCH_PATHS: [&str; 11] = [
    "BUNDLE_GEMFILE",
    "CLASSPATH",
    "DYLD_LIBRARY_PATH",
    "GOPATH",
    "LD_LIBRARY_PATH",
    "MYPYPATH",
    "NODE_PATH",
    "PERL5LIB",
    "PKG_CONFIG_PATH",
    "PYTHONPATH",
    "RUBYLIB",
];
/// The variables that name a virtual environment.
const ENVIRONMENTS: [&str; 2] = ["VIRTUAL_ENV", "UV_PROJECT_ENVIRONMENT"];
/// The usual names of a project's own virtual environment.
const OWN_ENVIRONMENTS: [&str; 2] = [".venv", "venv"];

/// The search paths of the steps in one worktree.
pub(crate) struct Toolchain<'a> {
    request: &'a Request,
    checkout: &'a Path,
    worktree: &'a Path,
}

impl<'a> Toolchain<'a> {
    pub fn new(request: &'a Request, worktree: &'a Path) -> Self {
        Self { request, checkout: request.checkout(), worktree }
    }

    /// The variables that steps inherit, with the worktree's folders in place of the checkout's.
    pub fn variables(&self) -> Vec<(&'static str, OsString)> {
        let mut variables = Vec::new();
        for name in ["PATH"].into_iter().chain(SEARCH_PATHS).chain(ENVIRONMENTS) {
            let entries = self.inherited(name);
            let moved: Vec<_> = entries.iter().flat_map(|entry| self.in_place_of(name, entry)).collect();
            if moved != entries
                && let Ok(value) = env::join_paths(moved)
            {
                variables.push((name, value));
            }
        }
        variables
    }

    /// Fails if steps would run the checkout's code, and the worktree has nothing to put in its place.
    pub fn refuse_leading_back(&self) -> Result<(), Failure> {
        let path = self.inherited("PATH");
        let mut prefixes: Vec<_> = path.iter().flat_map(|entry| python::prefixes_of(entry)).collect();
        prefixes.extend(ENVIRONMENTS.iter().flat_map(|name| self.inherited(name)));
        for prefix in prefixes.iter().filter(|prefix| self.imports_checkout(prefix)) {
            let own = self.environment_for(prefix);
            if !python::is_environment(&own) || self.imports_checkout(&own) {
                return Err(editable_install(prefix));
            }
        }
        if let Some(own) = self.own_environments().find(|own| self.imports_checkout(own)) {
            return Err(editable_install(&own));
        }
        for entry in path.iter().filter(|entry| self.counterpart(entry).is_some_and(|own| !own.exists())) {
            if let Some(program) = self.link_to_source(entry)? {
                let message = format!(
                    "{} is on PATH and leads to the checkout's own code, so steps would run that in place of the worktree's",
                    program.display()
                );
                return Err(Failure::new(Code::Setup, message).with_hint(
                    "have `setup` under [workflow] install it in each worktree, such as `setup = \"npm ci\"`, or take it off PATH; then resume the run",
                ));
            }
        }
        Ok(())
    }

    /// The entries of a variable, if steps inherit it.
    fn inherited(&self, name: &str) -> Vec<PathBuf> {
        let is_passed = name == "PATH" || self.request.execution.env.pass.iter().any(|passed| passed == name);
        env::var_os(name).filter(|_| is_passed).map(|value| env::split_paths(&value).collect()).unwrap_or_default()
    }

    /// What one entry of the variable `name` becomes.
    fn in_place_of(&self, name: &str, entry: &Path) -> Vec<PathBuf> {
        if ENVIRONMENTS.contains(&name) && self.imports_checkout(entry) {
            return vec![self.environment_for(entry)];
        }
        if name == "PATH"
            && let Some(prefix) = python::prefixes_of(entry).iter().find(|prefix| self.imports_checkout(prefix))
        {
            let own = self.environment_for(prefix).join("bin");
            // A whole installation has other programs too, and `setup` needs its Python.
            return if python::is_environment(prefix) { vec![own] } else { vec![own, entry.into()] };
        }
        match self.counterpart(entry) {
            Some(own) if own.exists() => vec![own],
            // Until a step makes the folder, the checkout's serves. It is not tracked, so it holds no source.
            Some(own) if name.ends_with("PATH") => vec![own, entry.into()],
            _ => vec![entry.into()],
        }
    }

    /// The same place in the worktree, for one in the checkout.
    fn counterpart(&self, path: &Path) -> Option<PathBuf> {
        if path.is_relative() {
            return None;
        }
        let real = path.canonicalize().unwrap_or_else(|_| path.into());
        // The worktrees may be kept inside the checkout.
        if self.request.worktrees_root.canonicalize().is_ok_and(|all| real.starts_with(all)) {
            return None;
        }
        let inside = real.strip_prefix(self.checkout).or_else(|_| path.strip_prefix(self.checkout)).ok()?;
        Some(self.worktree.join(inside).components().collect())
    }

    /// Whether the Python at `prefix` has an editable install of something that the worktree has too.
    fn imports_checkout(&self, prefix: &Path) -> bool {
        python::editable_sources(prefix).iter().any(|source| self.counterpart(source).is_some_and(|own| own.exists()))
    }

    fn own_environments(&self) -> impl Iterator<Item = PathBuf> {
        let folder = self.request.folder_in(self.worktree);
        OWN_ENVIRONMENTS.into_iter().map(move |name| folder.join(name))
    }

    /// The worktree's environment that takes the place of the one at `prefix`, or where `setup` is expected to make it.
    fn environment_for(&self, prefix: &Path) -> PathBuf {
        let places: Vec<_> = self.counterpart(prefix).into_iter().chain(self.own_environments()).collect();
        places.iter().find(|place| python::is_environment(place)).unwrap_or(&places[0]).clone()
    }

    /// A program in `folder` that is a symlink to a tracked file of the checkout.
    fn link_to_source(&self, folder: &Path) -> Result<Option<PathBuf>, Failure> {
        let programs = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
        let links: Vec<_> = programs.filter(|program| program.is_symlink()).collect();
        if links.is_empty() {
            return Ok(None);
        }
        let tracked = Repo::open(self.worktree)?.tracked_files()?;
        let is_tracked = |own: PathBuf| {
            let inside = own.strip_prefix(self.worktree).unwrap_or(&own).to_string_lossy().into_owned();
            tracked.binary_search(&inside).is_ok()
        };
        Ok(links.into_iter().find(|link| self.counterpart(link).is_some_and(is_tracked)))
    }
}

fn editable_install(prefix: &Path) -> Failure {
    let message = format!(
        "the Python environment {} has an editable install of the checkout, so steps would test that in place of the worktree",
        prefix.display()
    );
    Failure::new(Code::Setup, message).with_hint(
        "give each worktree its own, under [workflow]: `setup = \"python3 -m venv .venv && .venv/bin/pip install -e .\"`, with your test tools, or `setup = \"uv sync\"`; then resume the run",
    )
}

/// The content of a file that is text, and small enough to be a script or a setting.
pub(crate) fn small_text(file: &Path) -> Option<String> {
    const LARGEST: u64 = 1 << 20;
    if file.metadata().ok()?.len() > LARGEST {
        return None;
    }
    fs::read_to_string(file).ok().filter(|text| !text.contains('\0'))
}
