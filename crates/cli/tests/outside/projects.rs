//! Small projects that real package managers set up and check inside the sandbox, and real hook managers commit.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use rondo_testkit::{Project, Registry, Running, git};
use serde_json::Value;

use crate::host::Mechanism;

/// A folder under the one that `scripts/install-tools` fills.
fn tool(path: &str) -> PathBuf {
    crate::installed("").with_file_name(path)
}

/// A user's project, with toolchains on `PATH` where they are installed.
struct Work {
    project: Project,
    path: Vec<PathBuf>,
}

impl Work {
    fn new(mechanism: Mechanism, files: &[(&str, &str)]) -> Self {
        let project = crate::project();
        mechanism.provide(&project);
        files.iter().for_each(|(path, text)| project.write(path, text));
        project
            .job("job", "isolation: worktree\nsteps: [{id: agent, agent: Work.}, {id: land, target: 'activity:land'}]");
        let own = ["projects/node_modules/.bin", "python-projects/bin", "go/bin", "git-lfs/bin"].map(tool);
        // Not the machine's PATH, which could lead to an agent's CLI.
        let mut path: Vec<_> = [project.bin()].into_iter().chain(own).collect();
        path.push(Path::new(env!("CARGO")).parent().unwrap().into());
        let is_missing = |name: &&str| !path.iter().any(|folder| folder.join(name).exists());
        let needed = ["node", "npm", "npx", "cc", "as", "ld", "go", "git-lfs", "tar", "gzip", "realpath"];
        needed.into_iter().filter(is_missing).for_each(|name| project.allow(name));
        Self { project, path }
    }

    fn with_path<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        command.env("PATH", env::join_paths(&self.path).unwrap())
    }

    /// Runs a script in the checkout, as the user.
    fn by_hand(&self, script: &str) -> String {
        let mut shell = Command::new("/bin/sh");
        shell.args(["-ec", script]).current_dir(self.project.path()).env_clear().env("HOME", self.project.user_home());
        Running::start(self.with_path(&mut shell)).wait().exits(0).stdout
    }

    fn in_home(&self, path: &str, text: &str) {
        let file = self.project.user_home().join(path);
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(file, text).unwrap();
    }

    /// Commits all, and lands a change by an agent that runs `agent`.
    fn land(&self, agent: &str) -> Value {
        self.by_hand("git add --all; git commit --quiet --no-verify --message Begin");
        self.project.crew("crew", &format!("set -e; {{ {agent}; }} >&2; echo done > change; reply '{{}}'"));
        let mut command = self.project.command(&["run", "job", "--input", "prompt=Change it", "--json"]);
        let ran = Running::start(self.with_path(&mut command)).wait();
        assert!(self.project.path().join("change").exists(), "{ran}\n{}", self.project.rondo(&["logs", "last"]).stdout);
        ran.exits(0).json()
    }

    /// The same for an agent that runs `check`, which must also pass on the base and on the change.
    fn land_checked(&self, setup: &str, check: &str) {
        self.project.config(&format!("[workflow]\nsetup = '''{setup}'''\ncheck = '''{check}'''"));
        self.land(check);
        let receipt = self.project.rondo(&["receipt", "last"]).exits(0).prints("passed").stdout;
        assert!(!receipt.contains("failed"), "{receipt}");
    }
}

#[test]
fn a_cargo_project_is_set_up_and_checked() {
    for mechanism in Mechanism::ALL {
        let work = Work::new(
            mechanism,
            &[(".gitignore", "target\n"), ("src/lib.rs", "#[test] fn works() { library::work() }")],
        );
        let library = work.project.user_home().join("library");
        work.in_home("library/Cargo.toml", "[package]\nname = 'library'\nedition = '2021'\n[lib]\npath = 'lib.rs'");
        work.in_home("library/lib.rs", "pub fn work() {}");
        for arguments in ["init -q", "add .", "-c user.name=t -c user.email=t@example.com commit -qm library"] {
            git(&library, &arguments.split(' ').collect::<Vec<_>>());
        }
        let dependency = format!("library = {{git = 'file://{}'}}", library.display());
        work.project
            .write("Cargo.toml", &format!("[package]\nname = 'app'\nedition = '2021'\n[dependencies]\n{dependency}"));
        work.in_home(".cargo/config.toml", "alias.mine = 'test --lib --offline'");
        work.project.config("execution.readable = ['~/library']");
        work.by_hand("cargo generate-lockfile --quiet");
        work.land_checked("cargo fetch --locked", "cargo mine");
    }
}

#[test]
fn npm_and_pnpm_projects_get_private_packages_in_setup_and_keep_them_without_the_token() {
    for (mechanism, (lock, setup, check)) in Mechanism::ALL.into_iter().flat_map(|mechanism| {
        [
            (mechanism, ("npm install --package-lock-only", "npm ci", "npm test")),
            (mechanism, ("pnpm install --lockfile-only", "pnpm install --frozen-lockfile", "pnpm test")),
        ]
    }) {
        let manifest = r#"{"dependencies": {"library": "1.0.0"}, "scripts": {"test": "node -e 'require(`library`)'"}}"#;
        let work = Work::new(mechanism, &[(".gitignore", "node_modules\n"), ("package.json", manifest)]);
        work.in_home("package/package.json", r#"{"name": "library", "version": "1.0.0"}"#);
        work.in_home("package/index.js", "");
        work.by_hand("cd; tar czf library.tgz package");
        let digest =
            r#"node -p 'crypto.createHash("sha512").update(fs.readFileSync(0)).digest("base64")' < ~/library.tgz"#;
        let archive = fs::read(work.project.user_home().join("library.tgz")).unwrap();
        let registry = Registry::of_npm("library", archive, work.by_hand(digest).trim(), "DECOY");
        work.project.config(&format!("execution.allow_ports = [{}]", registry.url().rsplit(':').next().unwrap()));
        let place = registry.url().trim_start_matches("http:");
        let quiet = "audit=false\nfund=false\nupdate-notifier=false";
        work.in_home(".npmrc", &format!("registry={}/\n{place}/:_authToken=DECOY\n{quiet}\n", registry.url()));
        work.by_hand(lock);
        work.land_checked(setup, check);
    }
}

#[test]
fn a_uv_project_is_set_up_and_checked() {
    for mechanism in Mechanism::ALL {
        let manifest = "[project]\nname = 'app'\nversion = '1'\nrequires-python = '>=3.8'\ndependencies = ['library']";
        let work = Work::new(mechanism, &[(".gitignore", ".venv\n"), ("pyproject.toml", manifest)]);
        for (path, text) in [
            ("wheel/module.py", ""),
            ("wheel/library-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: library\nVersion: 1\n"),
            ("wheel/library-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"),
            ("wheel/library-1.dist-info/RECORD", ""),
        ] {
            work.in_home(path, text);
        }
        work.project.link("python3", "/usr/bin/python3".as_ref());
        let wheels = work.project.user_home().join("wheels");
        work.in_home(
            ".config/uv/uv.toml",
            &format!("python-downloads = 'never'\nno-index = true\nfind-links = ['{}']", wheels.display()),
        );
        work.project.config("execution.readable = ['~/wheels']");
        work.by_hand(
            "mkdir ~/wheels; (cd ~/wheel; python3 -m zipfile -c ~/wheels/library-1-py3-none-any.whl *); uv lock",
        );
        work.land_checked("uv sync --locked", "uv run python -c 'import module' ");
    }
}

#[test]
fn a_go_project_is_set_up_and_checked() {
    // The first build compiles much of Go's own library, so the second mechanism starts with its cache.
    let mut cache: Option<(Work, PathBuf)> = None;
    for mechanism in Mechanism::ALL {
        let test =
            "package app\nimport (\"testing\"; \"example.com/library\")\nfunc TestWork(*testing.T) { library.Work() }";
        let manifest = "module app\ngo 1.18\nrequire example.com/library v1.0.0\n";
        let work = Work::new(mechanism, &[("go.mod", manifest), ("app_test.go", test)]);
        for (path, text) in [
            ("source/example.com/library@v1.0.0/go.mod", "module example.com/library\n"),
            ("source/example.com/library@v1.0.0/library.go", "package library\nfunc Work() {}"),
            ("modules/example.com/library/@v/v1.0.0.mod", "module example.com/library\n"),
            ("modules/example.com/library/@v/v1.0.0.info", r#"{"Version": "v1.0.0"}"#),
        ] {
            work.in_home(path, text);
        }
        let modules = work.project.user_home().join("modules");
        let settings = "GOSUMDB=off\nGOTOOLCHAIN=local\nGOFLAGS=-modcacherw\nCGO_ENABLED=0";
        work.in_home(".config/go/env", &format!("GOPROXY=file://{}\n{settings}\n", modules.display()));
        let zip = "import glob, sys, zipfile\nwith zipfile.ZipFile(sys.argv[1], \"w\") as it: [it.write(f) for f in glob.glob(\"*/*/*\")]";
        work.by_hand(&format!(
            "(cd ~/source; python3 -c '{zip}' ~/modules/example.com/library/@v/v1.0.0.zip); go mod tidy"
        ));
        work.project.config("execution.readable = ['~/modules']");
        let homes = work.project.home().join("homes").join(work.project.workspace_id());
        if let Some((_, built)) = &cache {
            fs::create_dir_all(homes.join("base/.cache")).unwrap();
            fs::rename(built, homes.join("base/.cache/go-build")).unwrap();
        }
        work.land_checked("go mod download", "go test -vet=off ./...");
        cache = Some((work, homes.join("base/.cache/go-build")));
    }
}

#[test]
fn husky_runs_lint_staged_and_what_it_reformats_lands() {
    for mechanism in Mechanism::ALL {
        let manifest = r#"{"lint-staged": {"*.txt": "sed -i s/untidy/tidy/"}}"#;
        let work =
            Work::new(mechanism, &[("package.json", manifest), (".husky/pre-commit", "lint-staged\n"), ("mine", "")]);
        work.by_hand("husky; git add mine; git stash --quiet; git pack-refs --all");
        work.land("echo untidy > note.txt");
        assert_eq!(work.project.read("note.txt"), "tidy\n");
        assert_eq!(work.project.git(&["stash", "list"]).lines().count(), 1);
    }
}

#[test]
fn what_lint_staged_refuses_goes_back_to_the_agent_whole() {
    for mechanism in Mechanism::ALL {
        let manifest = r#"{"lint-staged": {"*.txt": "sh lint"}}"#;
        let lint = r#"if grep -q untidy "$@"; then echo 'no-untidy' >&2; exit 1; fi"#;
        let work =
            Work::new(mechanism, &[("package.json", manifest), (".husky/pre-commit", "lint-staged\n"), ("lint", lint)]);
        work.by_hand("husky");
        work.project.job("job", "isolation: worktree\nsteps: [{id: agent, agent: Work.}, {id: pack, run: git pack-refs --all}, {id: land, target: 'activity:land'}]");
        work.land(
            "case $ENVELOPE in *'git error'*) false ;; *no-untidy*) sed -i s/un// note.txt ;; \
             *) echo untidy > note.txt ;; esac",
        );
        assert_eq!(work.project.read("note.txt"), "tidy\n");
    }
}

#[test]
fn a_hook_sees_the_new_commit_of_a_packed_branch_and_its_stash_is_kept() {
    let work = Work::new(Mechanism::ALL[0], &[("mine", "old")]);
    work.by_hand("git add --all; git commit --quiet --message Begin; git pack-refs --all; echo edited > mine");
    work.project.hook("post-commit", "git stash --quiet; git log -1 --format=%s > seen");
    let commit = "{id: commit, target: 'activity:git_commit', default_input: {message: New}}";
    work.project.job("job", &format!("steps: [{{id: write, run: touch new}}, {commit}]"));
    work.project.rondo(&["run", "job"]).exits(0);
    assert_eq!([work.project.read("seen"), work.project.read("mine")], ["New\n", "edited\n"]);
    let stash = work.project.git(&["for-each-ref", "--format=%(objectname)", "refs/rondo/hook-stashes"]);
    assert_eq!(work.project.git(&["show", &format!("{stash}:mine")]), "edited");
}

#[test]
fn pre_commit_runs_its_hooks_and_what_they_reformat_lands() {
    for mechanism in Mechanism::ALL {
        let hook = "{id: tidy, name: tidy, entry: sed -i s/untidy/tidy/, language: system, files: txt$}";
        let mut work =
            Work::new(mechanism, &[(".pre-commit-config.yaml", &format!("repos: [{{repo: local, hooks: [{hook}]}}]"))]);
        // Installed in the checkout's own environment, and not on PATH.
        work.path.retain(|folder| !folder.ends_with("python-projects/bin"));
        work.project.write(".gitignore", ".venv\n");
        let environment = tool("python-projects");
        work.by_hand(&format!(
            "git config --unset core.hooksPath; cp -a '{}' .venv; .venv/bin/python -m pre_commit install",
            environment.display()
        ));
        work.land("echo untidy > note.txt");
        assert_eq!(work.project.read("note.txt"), "tidy\n");
        work.project.rondo(&["logs", "last"]).prints("fetching pre-commit's hooks");
    }
}

#[test]
fn git_status_works_in_a_worktree_with_git_lfs_and_its_objects_are_pushed() {
    for mechanism in Mechanism::ALL {
        let work = Work::new(mechanism, &[("large.bin", "first")]);
        let remote = work.project.beside("remote.git");
        work.by_hand("git lfs install; git lfs track '*.bin'; git init --quiet --bare ../remote.git");
        work.project.git(&["remote", "add", "origin", &format!("file://{}", remote.display())]);
        let steps = "{id: agent, agent: Work.}, {id: land, target: 'activity:land', default_input: {mode: local}}, \
                     {id: push, target: 'activity:git_push'}";
        work.project.job("job", &format!("isolation: worktree\nsteps: [{steps}]"));
        work.land("grep first large.bin; printf other > large.bin; git status --short | grep large.bin");
        assert_eq!(work.project.read("large.bin"), "other");
        let objects = walkdir::WalkDir::new(remote.join("lfs/objects")).into_iter().flatten();
        assert!(objects.filter_map(|entry| fs::read(entry.path()).ok()).any(|content| content == b"other"));
    }
}
