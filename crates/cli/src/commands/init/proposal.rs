//! The settings that suit a project, mostly from the files of its package managers.

use std::fs;
use std::path::{Path, PathBuf};

use rondo_git::Repo;
use rondo_git::forge::Forge;
use rondo_runtime::Result;
use rondo_spec::config::PullRequests;
use serde::Serialize;
use serde_json::Value;

/// A first line that commitlint's conventional rules accept.
const CONVENTIONAL: &str = "chore: {{ title | lower }}{{ ' (' ~ task_id ~ ')' if task_id else '' }}";

/// Settings for `[workflow]`. Each is unset where the project's files do not tell.
#[derive(Debug, Default, PartialEq, Serialize)]
pub struct Proposal {
    pub setup: Option<String>,
    pub check: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub commit_message: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ship_mode: Option<String>,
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
        let found = [cargo(&project)?, node(&project)?, uv(&project)?, go(&project)];
        let joined = |commands: Vec<&str>| if commands.is_empty() { None } else { Some(commands.join(" && ")) };
        Ok(Self {
            setup: joined(found.iter().filter_map(|it| it.setup.as_deref()).collect()),
            check: joined(found.iter().filter_map(|it| it.check.as_deref()).collect()),
            commit_message: project.uses_commitlint().then(|| CONVENTIONAL.into()),
            ship_mode: project.has_remote_without_forge()?.then(|| "local".into()),
        })
    }

    fn new(setup: &str, check: Option<&str>) -> Self {
        Self { setup: Some(setup.into()), check: check.map(String::from), ..Self::default() }
    }

    /// Its settings as lines of `config.toml`, each with its key.
    pub fn lines(&self) -> Vec<(&'static str, String)> {
        let settings = [
            ("setup", &self.setup),
            ("check", &self.check),
            ("commit_message", &self.commit_message),
            ("ship_mode", &self.ship_mode),
        ];
        let line = |key, command: &str| format!("{key} = {}", toml::Value::from(command));
        settings.into_iter().filter_map(|(key, command)| Some((key, line(key, command.as_deref()?)))).collect()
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

    /// Whether a worktree will have the lock file of this name. It lacks one that git ignores, or that was not
    /// added together with its `manifest`.
    fn has_lock(&self, name: &str, manifest: &str) -> Result<bool> {
        let Some(file) = self.find(name) else { return Ok(false) };
        let Some(repo) = &self.repo else { return Ok(true) };
        let inside = file.strip_prefix(repo.root()).unwrap_or(&file).to_string_lossy().into_owned();
        let tracked = repo.tracked_files()?;
        if tracked.iter().any(|known| Path::new(&inside).with_file_name(manifest) == Path::new(known)) {
            return Ok(tracked.contains(&inside));
        }
        Ok(repo.ignored(&[inside])?.is_empty())
    }

    fn uses_commitlint(&self) -> bool {
        let manifest: Value = serde_json::from_str(&self.read("package.json").unwrap_or_default()).unwrap_or_default();
        let is_its_file = |name: &str| name.starts_with(".commitlintrc") || name.starts_with("commitlint.config.");
        let mut entries = fs::read_dir(self.folder).into_iter().flatten().flatten();
        manifest["commitlint"].is_object() || entries.any(|entry| is_its_file(&entry.file_name().to_string_lossy()))
    }

    /// Whether a ship would try for a pull request, and have nowhere to open it.
    fn has_remote_without_forge(&self) -> Result<bool> {
        let Some(repo) = &self.repo else { return Ok(false) };
        Ok(repo.remote()?.is_some() && Forge::of(repo, &PullRequests::default()).is_err())
    }
}

fn cargo(project: &Project) -> Result<Proposal> {
    let Some(manifest) = project.read("Cargo.toml") else { return Ok(Proposal::default()) };
    let mut check = String::from("cargo test");
    if manifest.parse::<toml::Table>().is_ok_and(|manifest| manifest.contains_key("workspace")) {
        check += " --workspace";
    }
    // Otherwise Cargo would update a stale lock file for itself, and the commit would land with it.
    if project.has_lock("Cargo.lock", "Cargo.toml")? {
        check += " --locked";
    }
    Ok(Proposal::new("cargo fetch", Some(&check)))
}

fn go(project: &Project) -> Proposal {
    match project.read("go.mod") {
        // Go's cache of results does not see what a test's subprocesses read.
        Some(_) => Proposal::new("go mod download", Some("go test -count=1 ./...")),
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
    let manager = manager.unwrap_or("npm");
    let (setup, own_tests, members_tests) = match manager {
        "npm" => {
            let is_locked = project.has_lock("package-lock.json", "package.json")?
                || project.has_lock("npm-shrinkwrap.json", "package.json")?;
            let setup = if is_locked { "npm ci" } else { "npm install --no-package-lock" };
            (setup, "npm test", manifest.get("workspaces").map(|_| "npm test --workspaces --if-present"))
        }
        "pnpm" => {
            let is_locked = project.has_lock("pnpm-lock.yaml", "package.json")?;
            let setup = if is_locked { "pnpm install --frozen-lockfile" } else { "pnpm install --no-lockfile" };
            let has_members = project.read("pnpm-workspace.yaml").is_some_and(|text| text.contains("packages:"));
            (setup, "pnpm test", if has_members { Some("pnpm --recursive test") } else { None })
        }
        _ => return Ok(Proposal::default()),
    };
    // One that mends the files itself would pass a commit that is still at fault.
    let lint = manifest["scripts"]["lint"].as_str().filter(|lint| !lint.contains("--fix") && !lint.contains("--write"));
    let lint = lint.map(|_| format!("{manager} run lint && ")).unwrap_or_default();
    let check = script.map(|_| own_tests).or(members_tests).map(|tests| lint + tests);
    Ok(Proposal::new(setup, check.as_deref()))
}

fn uv(project: &Project) -> Result<Proposal> {
    let Some(text) = project.read("pyproject.toml") else { return Ok(Proposal::default()) };
    let manifest: Value = toml::from_str(&text).unwrap_or_default();
    let is_built_by_uv = manifest["build-system"]["build-backend"] == "uv_build";
    if project.find("uv.lock").is_none() && manifest["tool"]["uv"].is_null() && !is_built_by_uv {
        return Ok(Proposal::default());
    }
    let locked = if project.has_lock("uv.lock", "pyproject.toml")? { " --locked" } else { "" };
    let (option, tests) = match pytest_option(&manifest) {
        Some(option) => (option, Some("pytest")),
        // Discovery from the top passes over a folder that is no package.
        None if project.folder.join("tests/__init__.py").is_file() => {
            (String::new(), Some("python -m unittest discover"))
        }
        None if project.folder.join("tests").is_dir() => (String::new(), Some("python -m unittest discover -s tests")),
        None => (String::new(), None),
    };
    let run = format!("uv run{locked}{option}");
    let has_ruff_settings = manifest["tool"]["ruff"].is_object() || project.read("ruff.toml").is_some();
    let has_ruff = has_ruff_settings && is_installed_anyway(&manifest, "ruff");
    let lint = if has_ruff { format!("{run} ruff check --no-fix && ") } else { String::new() };
    let check = tests.map(|tests| format!("{lint}{run} {tests}"));
    Ok(Proposal::new(&format!("uv sync{locked}{option}"), check.as_deref()))
}

/// Whether a list of requirements has `package`, or a plugin that is named after it and so brings it along.
fn requires(list: &Value, package: &str) -> bool {
    list.as_array().into_iter().flatten().filter_map(Value::as_str).any(|requirement| requirement.starts_with(package))
}

/// Whether uv installs `package` without being told of a group or an extra.
fn is_installed_anyway(manifest: &Value, package: &str) -> bool {
    let settings = &manifest["tool"]["uv"];
    let is_default = |group: &str| match &settings["default-groups"] {
        Value::Array(names) => names.iter().any(|name| name == group),
        other => other == "all" || group == "dev",
    };
    let groups = manifest["dependency-groups"].as_object().into_iter().flatten();
    let groups = groups.map(|(name, list)| (name.as_str(), list)).chain([("dev", &settings["dev-dependencies"])]);
    let mut lists = groups.filter(|(name, _)| is_default(name)).map(|(_, list)| list);
    requires(&manifest["project"]["dependencies"], package) || lists.any(|list| requires(list, package))
}

/// The option, with a space before it, that has uv install pytest. Empty if it does so anyway, and unset if the project
/// does not use pytest.
fn pytest_option(manifest: &Value) -> Option<String> {
    if is_installed_anyway(manifest, "pytest") {
        return Some(String::new());
    }
    let (groups, project) = (&manifest["dependency-groups"], &manifest["project"]);
    // The name goes into a shell command.
    let is_plain = |name: &str| name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
    [("group", groups), ("extra", &project["optional-dependencies"])].into_iter().find_map(|(option, lists)| {
        let (name, _) = lists.as_object()?.iter().find(|(name, list)| is_plain(name) && requires(list, "pytest"))?;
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
        let Proposal { setup, check, .. } = Proposal::for_folder(repo.path()).unwrap();
        format!("{} | {}", setup.unwrap_or_default(), check.unwrap_or_default())
    }

    const TESTED: (&str, &str) = ("package.json", r#"{"scripts": {"test": "node --test"}}"#);

    #[test]
    fn cargo_and_go_projects_get_their_tools_own_commands() {
        assert_eq!(proposed(&[]), " | ");
        assert_eq!(proposed(&[("Cargo.toml", "[package]")]), "cargo fetch | cargo test");
        assert_eq!(
            proposed(&[("Cargo.toml", "[workspace]"), ("go.mod", "module x")]),
            "cargo fetch && go mod download | cargo test --workspace && go test -count=1 ./..."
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
        assert_eq!(with("dependency-groups.dev = ['pytest>=8']"), "uv sync --locked | uv run --locked pytest");
        assert_eq!(
            with("project.optional-dependencies.test = ['pytest']"),
            "uv sync --locked --extra test | uv run --locked --extra test pytest"
        );
        assert_eq!(with("dependency-groups.'a; b' = ['pytest']"), "uv sync --locked | ");
        assert_eq!(proposed(&[("pyproject.toml", "[tool.poetry]")]), " | ");
    }

    #[test]
    fn cargo_may_not_update_a_lock_file_that_is_tracked() {
        let repo = TestRepo::new();
        let check = || Proposal::for_folder(repo.path()).unwrap().check.unwrap();
        repo.commit("Cargo.toml", "[package]");
        repo.write("Cargo.lock", "");
        assert_eq!(check(), "cargo test");
        repo.commit("Cargo.lock", "");
        assert_eq!(check(), "cargo test --locked");
    }

    #[test]
    fn the_check_begins_with_the_projects_linter_unless_that_edits_files() {
        let node = |lint: &str| {
            proposed(&[("package.json", &format!(r#"{{"scripts": {{"test": "node --test", "lint": "{lint}"}}}}"#))])
        };
        assert!(node("eslint .").ends_with("| npm run lint && npm test"));
        assert!(node("eslint --fix .").ends_with("| npm test"));
        let python = "dependency-groups = {dev = ['ruff'], tests = ['pytest']}\n\
                      tool = {ruff = {}, uv = {default-groups = ['dev', 'tests']}}";
        assert_eq!(proposed(&[("pyproject.toml", python)]), "uv sync | uv run ruff check --no-fix && uv run pytest");
    }
}
