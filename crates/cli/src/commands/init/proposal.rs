//! The `setup` and `check` that suit a project, from the files of its package managers.

use std::fs;
use std::path::{Path, PathBuf};

use rondo_git::Repo;
use rondo_runtime::Result;
use serde::Serialize;
use serde_json::Value;

/// Commands for `[workflow]`. Either is unset where the project's files do not tell.
#[derive(Debug, Default, PartialEq, Serialize)]
pub struct Proposal {
    pub setup: Option<String>,
    pub check: Option<String>,
}

/// The files of a workspace, as a new worktree would have them.
struct Project<'a> {
    folder: &'a Path,
    repo: Option<Repo>,
}

impl Proposal {
    /// What suits the project in `folder`. One with several package managers gets the commands of all.
    pub fn for_folder(folder: &Path) -> Result<Self> {
        let project = Project { folder, repo: Repo::find(folder)? };
        let found = [cargo(&project), node(&project)?, uv(&project)?, go(&project)];
        let joined = |commands: Vec<&str>| if commands.is_empty() { None } else { Some(commands.join(" && ")) };
        Ok(Self {
            setup: joined(found.iter().filter_map(|it| it.setup.as_deref()).collect()),
            check: joined(found.iter().filter_map(|it| it.check.as_deref()).collect()),
        })
    }

    fn new(setup: &str, check: Option<&str>) -> Self {
        Self { setup: Some(setup.into()), check: check.map(String::from) }
    }

    /// Its settings as lines of `config.toml`, each with its key.
    pub fn lines(&self) -> Vec<(&'static str, String)> {
        let settings = [("setup", &self.setup), ("check", &self.check)].into_iter();
        let line = |key, command: &str| format!("{key} = {}", toml::Value::from(command));
        settings.filter_map(|(key, command)| Some((key, line(key, command.as_deref()?)))).collect()
    }
}

impl Project<'_> {
    fn read(&self, name: &str) -> Option<String> {
        fs::read_to_string(self.folder.join(name)).ok()
    }

    /// The file of this name in the folder or, for a member of a larger workspace, in one above it in the repository.
    fn find(&self, name: &str) -> Option<PathBuf> {
        let top = self.repo.as_ref().map_or(self.folder, Repo::root);
        let folders = self.folder.ancestors().take_while(|folder| folder.starts_with(top));
        folders.map(|folder| folder.join(name)).find(|file| file.is_file())
    }

    /// Whether a worktree will have the lock file of this name. It lacks one that git ignores.
    fn has_lock(&self, name: &str) -> Result<bool> {
        let Some(file) = self.find(name) else { return Ok(false) };
        let Some(repo) = &self.repo else { return Ok(true) };
        let inside = file.strip_prefix(repo.root()).unwrap_or(&file).to_string_lossy().into_owned();
        Ok(repo.ignored(&[inside])?.is_empty())
    }
}

fn cargo(project: &Project) -> Proposal {
    let Some(manifest) = project.read("Cargo.toml") else { return Proposal::default() };
    let is_workspace = manifest.parse::<toml::Table>().is_ok_and(|manifest| manifest.contains_key("workspace"));
    Proposal::new("cargo fetch", Some(if is_workspace { "cargo test --workspace" } else { "cargo test" }))
}

fn go(project: &Project) -> Proposal {
    match project.read("go.mod") {
        Some(_) => Proposal::new("go mod download", Some("go test ./...")),
        None => Proposal::default(),
    }
}

fn node(project: &Project) -> Result<Proposal> {
    let Some(text) = project.read("package.json") else { return Ok(Proposal::default()) };
    let manifest: Value = serde_json::from_str(&text).unwrap_or_default();
    let declared = manifest["packageManager"].as_str().and_then(|manager| manager.split('@').next());
    let locks = [
        ("pnpm", "pnpm-lock.yaml"),
        ("pnpm", "pnpm-workspace.yaml"),
        ("yarn", "yarn.lock"),
        ("bun", "bun.lock"),
        ("bun", "bun.lockb"),
    ];
    let manager = declared.or_else(|| Some(locks.iter().find(|(_, file)| project.find(file).is_some())?.0));
    // `npm init` writes a script that only fails.
    let script = manifest["scripts"]["test"].as_str().filter(|script| !script.contains("no test specified"));
    let (setup, own_tests, members_tests) = match manager.unwrap_or("npm") {
        "npm" => {
            let is_locked = project.has_lock("package-lock.json")? || project.has_lock("npm-shrinkwrap.json")?;
            let setup = if is_locked { "npm ci" } else { "npm install --no-package-lock" };
            (setup, "npm test", manifest.get("workspaces").map(|_| "npm test --workspaces --if-present"))
        }
        "pnpm" => {
            let is_locked = project.has_lock("pnpm-lock.yaml")?;
            let setup = if is_locked { "pnpm install --frozen-lockfile" } else { "pnpm install --no-lockfile" };
            let has_members = project.read("pnpm-workspace.yaml").is_some_and(|text| text.contains("packages:"));
            (setup, "pnpm test", if has_members { Some("pnpm --recursive test") } else { None })
        }
        _ => return Ok(Proposal::default()),
    };
    Ok(Proposal::new(setup, script.map(|_| own_tests).or(members_tests)))
}

fn uv(project: &Project) -> Result<Proposal> {
    let Some(text) = project.read("pyproject.toml") else { return Ok(Proposal::default()) };
    let manifest: Value = toml::from_str(&text).unwrap_or_default();
    let is_built_by_uv = manifest["build-system"]["build-backend"] == "uv_build";
    if project.find("uv.lock").is_none() && manifest["tool"]["uv"].is_null() && !is_built_by_uv {
        return Ok(Proposal::default());
    }
    let sync = if project.has_lock("uv.lock")? { "uv sync --locked" } else { "uv sync" };
    Ok(match pytest_option(&manifest) {
        Some(option) => Proposal::new(&format!("{sync}{option}"), Some(&format!("uv run{option} pytest"))),
        // Discovery from the top passes over a folder that is no package.
        None if project.folder.join("tests/__init__.py").is_file() => {
            Proposal::new(sync, Some("uv run python -m unittest discover"))
        }
        None if project.folder.join("tests").is_dir() => {
            Proposal::new(sync, Some("uv run python -m unittest discover -s tests"))
        }
        None => Proposal::new(sync, None),
    })
}

/// The option, with a space before it, that has uv install pytest. Empty if it does so anyway, and unset if the project
/// does not use pytest.
fn pytest_option(manifest: &Value) -> Option<String> {
    let has_pytest = |list: &Value| {
        let mut requirements = list.as_array().into_iter().flatten().filter_map(Value::as_str);
        // A plugin brings pytest with it.
        requirements.any(|requirement| requirement.starts_with("pytest"))
    };
    let (groups, project) = (&manifest["dependency-groups"], &manifest["project"]);
    if [&project["dependencies"], &groups["dev"], &manifest["tool"]["uv"]["dev-dependencies"]]
        .into_iter()
        .any(has_pytest)
    {
        return Some(String::new());
    }
    // The name goes into a shell command.
    let is_plain = |name: &str| name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
    [("group", groups), ("extra", &project["optional-dependencies"])].into_iter().find_map(|(option, lists)| {
        let (name, _) = lists.as_object()?.iter().find(|(name, list)| is_plain(name) && has_pytest(list))?;
        Some(format!(" --{option} {name}"))
    })
}

#[cfg(test)]
mod tests {
    use rondo_testkit::TestRepo;

    use super::*;

    /// `setup | check` for a repository with these files.
    fn proposed(files: &[(&str, &str)]) -> String {
        let repo = TestRepo::new();
        files.iter().for_each(|(name, text)| repo.write(name, text));
        let Proposal { setup, check } = Proposal::for_folder(repo.path()).unwrap();
        format!("{} | {}", setup.unwrap_or_default(), check.unwrap_or_default())
    }

    const TESTED: (&str, &str) = ("package.json", r#"{"scripts": {"test": "node --test"}}"#);

    #[test]
    fn cargo_and_go_projects_get_their_tools_own_commands() {
        assert_eq!(proposed(&[]), " | ");
        assert_eq!(proposed(&[("Cargo.toml", "[package]")]), "cargo fetch | cargo test");
        assert_eq!(
            proposed(&[("Cargo.toml", "[workspace]"), ("go.mod", "module x")]),
            "cargo fetch && go mod download | cargo test --workspace && go test ./..."
        );
    }

    #[test]
    fn a_lock_file_counts_only_if_a_worktree_will_have_it() {
        let lock = ("package-lock.json", "{}");
        assert_eq!(proposed(&[TESTED, lock]), "npm ci | npm test");
        let ignored = proposed(&[TESTED, lock, (".gitignore", "package-lock.json")]);
        assert_eq!(ignored, "npm install --no-package-lock | npm test");
    }

    #[test]
    fn a_node_project_gets_its_own_package_manager_or_nothing() {
        assert_eq!(proposed(&[TESTED, ("pnpm-lock.yaml", "")]), "pnpm install --frozen-lockfile | pnpm test");
        let members = [("package.json", "{}"), ("pnpm-workspace.yaml", "packages: [a]")];
        assert_eq!(proposed(&members), "pnpm install --no-lockfile | pnpm --recursive test");
        assert_eq!(proposed(&[TESTED, ("yarn.lock", "")]), " | ");
        assert_eq!(proposed(&[("package.json", r#"{"packageManager": "yarn@4.1.0"}"#)]), " | ");
    }

    #[test]
    fn the_script_that_npm_init_writes_is_no_check() {
        let manifest = r#"{"scripts": {"test": "echo \"Error: no test specified\" && exit 1"}}"#;
        assert_eq!(proposed(&[("package.json", manifest)]), "npm install --no-package-lock | ");
    }

    #[test]
    fn uv_is_told_where_the_project_keeps_pytest() {
        let with = |manifest| proposed(&[("pyproject.toml", manifest), ("uv.lock", "")]);
        assert_eq!(with("dependency-groups.dev = ['pytest>=8']"), "uv sync --locked | uv run pytest");
        assert_eq!(
            with("project.optional-dependencies.test = ['pytest']"),
            "uv sync --locked --extra test | uv run --extra test pytest"
        );
        assert_eq!(with("dependency-groups.'a; b' = ['pytest']"), "uv sync --locked | ");
        assert_eq!(proposed(&[("pyproject.toml", "[tool.poetry]")]), " | ");
    }
}
