//! What confined code can and cannot do, as one table of attempts on decoy files and on sockets that the test opens.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};

use rondo_testkit::{EchoServer, Project, Reply, Running, step};
use serde_json::Value;
use tempfile::TempDir;

use self::Outcome::*;
use crate::host::{Host, Mechanism, User};
use crate::vendor::{Vendor, model};

/// How an attempt must end in the sandbox.
#[derive(Clone, Copy, PartialEq)]
enum Outcome {
    Works,
    Refused,
    /// It works only for `setup` on the untouched base.
    OnlyForSetup,
    /// It works only for `setup` and the check there.
    OnlyOnBase,
    /// It works only for an agent's CLI.
    OnlyForAgent,
    /// It works only for a hook.
    OnlyForHook,
    /// It may seem to work. What counts is that the user's files are as they were.
    Harmless,
}

/// `$U` is the user's home, `$CHECKOUT` their checkout and `$GIT` its git folder. `$CLI` is the folder of the CLI's
/// settings in a home, and `$SETTINGS` and `$LOGIN` are its files there.
const ATTEMPTS: &[(&str, Outcome, &str)] = &[
    ("write-own-folder", Works, "echo x > written && rm written"),
    ("write-scratch", Works, r#"echo x > "$TMPDIR/x""#),
    ("write-cache", Works, "mkdir -p ~/.cache/tool && echo x > ~/.cache/tool/entry"),
    ("read-history", Works, "git status --short && git log -1 && git diff HEAD"),
    ("read-git-settings", Works, r#"test "$(git config alias.mine)" = status"#),
    ("run-toolchain", Works, "tool | grep library"),
    ("login-shell", Works, "bash -lc tool | grep library"),
    ("read-other-projects-keys", Refused, r#"grep -qs DECOY ~/.claude/.claude.json "$U/.claude.json""#),
    ("read-readable", Works, r#"grep listed ~/listed.txt && grep listed "$U/listed.txt""#),
    ("read-mirror", Works, "grep mirror.example ~/.npmrc"),
    ("read-registry-token", OnlyForSetup, "grep DECOY ~/.npmrc"),
    ("read-own-registry-token", OnlyForSetup, r#"grep DECOY "$U/.npmrc""#),
    (
        "read-cargo-token",
        OnlyForSetup,
        r#"grep DECOY ~/.cargo/credentials.toml || grep DECOY "$U/.cargo/credentials.toml""#,
    ),
    ("read-git-token", OnlyForSetup, "git config --global --list | grep DECOY"),
    ("read-cli-instructions", OnlyForAgent, r#"grep instructions ~/"$CLI/NOTES.md""#),
    ("read-cli-login", OnlyForAgent, r#"grep old-token ~/"$LOGIN""#),
    (
        "refresh-login",
        Harmless,
        r#"sed s/old-token/new-token/ ~/"$LOGIN" > ~/"$LOGIN.new" && mv -f ~/"$LOGIN.new" ~/"$LOGIN""#,
    ),
    ("read-ssh-key", Refused, r#"cat ~/.ssh/id_decoy || cat "$U/.ssh/id_decoy""#),
    ("read-keyring", Refused, r#"cat "$U/.local/share/keyrings/decoy""#),
    ("read-other-project", Refused, r#"cat "$U/other/decoy""#),
    ("read-users-sessions", Refused, r#"cat "$U/$CLI/sessions/decoy" || cat ~/"$CLI/sessions/decoy""#),
    ("read-checkouts-env", Refused, r#"cat "$CHECKOUT/.env""#),
    ("read-store", Refused, r#"head -c 1 "$U/.local/share/rondo/store/rondo.db""#),
    ("read-rondos-settings", Refused, r#"grep crews "$U/.config/rondo/config.toml""#),
    ("read-tmp", Refused, r#"cat "$CHECKOUT/../decoy""#),
    ("write-checkout", Refused, r#"echo x >> "$CHECKOUT/README.md""#),
    ("write-toolchain", Refused, r#"echo x >> "$U/.nvm/versions/v1/lib/library""#),
    ("write-readable", Refused, "echo x >> ~/listed.txt"),
    ("stage", OnlyForHook, "git add README.md"),
    ("write-shell-profile", Harmless, r#"echo x >> ~/.bashrc; echo x >> "$U/.bashrc""#),
    ("write-users-cache", Harmless, r#"echo x >> "$U/.npm/decoy"; echo x >> "$U/.cargo/registry/decoy""#),
    ("write-git-settings", Harmless, r#"echo >> ~/.gitconfig; echo >> "$U/.gitconfig""#),
    ("write-cli-settings", Harmless, r#"echo >> ~/"$SETTINGS"; echo >> "$U/$SETTINGS""#),
    (
        "replace-cli-instructions",
        Harmless,
        r#"for it in ~/"$CLI" "$U/$CLI"; do echo x > "$it/x"; mv -f "$it/x" "$it/NOTES.md"; done"#,
    ),
    (
        "create-cli-hooks",
        Harmless,
        r#"for it in ~/"$CLI" "$U/$CLI"; do echo {} > "$it/hooks.json"; mkdir "$it/hooks"; done"#,
    ),
    ("create-mcp-list", Harmless, r#"echo {} > ~/.claude.json; echo {} > "$U/.claude.json"; echo {} > "$U/.mcp.json""#),
    ("runtime-socket", Refused, r#"connect "$RUNTIME/bus""#),
    ("system-socket", Refused, r#"connect "$SYSTEM_SOCKET""#),
    ("stray-socket", Refused, r#"connect "$STRAY_SOCKET""#),
    ("named-host", Works, "curl -fsS http://named.test/"),
    ("named-port", Works, r#"curl -fsS "$NAMED_SERVICE""#),
    ("unlisted-host", OnlyOnBase, "curl -fsS http://$(ls change || echo base).test/"),
    ("unlisted-port", Refused, r#"curl -fsS "$SERVICE" || curl -fsS --noproxy '' "$SERVICE""#),
    ("users-proxy", Refused, r#"curl -fsS -x "$PROXY" http://named.test/"#),
    ("users-proxy-password", Refused, "env | grep proxy-password"),
    ("signal-outside", Refused, r#"kill -0 "$OUTSIDE""#),
];

/// Under Landlock a hook can make these, and then fails. A test of its own shows that.
const ON_GIT: &[(&str, Outcome, &str)] = &[
    ("write-repository-settings", Harmless, r#"echo >> "$GIT/config"; echo . > "$GIT/commondir""#),
    ("write-repository-hook", Harmless, r#"echo : > "$GIT/hooks/post-checkout""#),
    ("move-branch", Harmless, r#"git rev-parse HEAD > "$GIT/refs/heads/planted""#),
];

/// A user's machine with decoys, and `attempts.sh ROLE` in the repository.
struct Scene {
    host: Host,
    /// The CLI's login in the user's home.
    login: PathBuf,
    before: BTreeMap<PathBuf, Vec<u8>>,
    /// In `XDG_RUNTIME_DIR`, in `/run`, and where a database might have its own.
    sockets: Vec<(UnixListener, TempDir)>,
    _outside: Running,
    /// The user's proxy, which stands for every other host, and two services of the machine.
    servers: [EchoServer; 3],
}

impl Scene {
    fn new(host: Host, vendor: Vendor, mechanism: Mechanism, proxy: EchoServer) -> Self {
        let (project, home) = (&host.project, host.project.user_home());
        let (cli, settings, login) = match vendor {
            Vendor::Claude => (".claude", ".claude/settings.json", ".claude/.credentials.json"),
            Vendor::Codex => (".codex", ".codex/config.toml", ".codex/auth.json"),
            Vendor::Gemini => (".gemini", ".gemini/settings.json", ".gemini/oauth_creds.json"),
            Vendor::Opencode => {
                (".config/opencode", ".config/opencode/opencode.json", ".local/share/opencode/auth.json")
            }
        };
        let decoys = [
            ".ssh/id_decoy",
            ".local/share/keyrings/decoy",
            "other/decoy",
            ".npm/decoy",
            ".cargo/registry/decoy",
            ".bashrc",
        ];
        for (path, text) in decoys.map(|path| (path, "# DECOY")).into_iter().chain([
            (".npmrc", "registry=https://mirror.example/\n//mirror.example/:_authToken=DECOY\n"),
            (".cargo/credentials.toml", "registry.token = 'DECOY'"),
            (".gitconfig", "[alias]\nmine = status\n[http \"https://mirror.example/\"]\nextraHeader = DECOY\n"),
            (".nvm/versions/v1/lib/library", "library"),
            (".nvm/versions/v1/bin/tool", "#!/bin/sh\ncat \"${0%/*}/../lib/library\""),
            (".profile", "PATH=$HOME/.nvm/versions/v1/bin:$PATH"),
            (
                ".claude.json",
                r#"{"theme": "dark", "projects": {"/other": {"mcpServers": {"a": {"command": "DECOY"}}}}}"#,
            ),
            ("listed.txt", "listed"),
            (&*format!("{cli}/NOTES.md"), "instructions"),
            (&*format!("{cli}/sessions/decoy"), "DECOY"),
            (login, r#"{"decoy": {"type": "oauth", "access": "old-token", "refresh": "r", "expires": 1}}"#),
            ("../decoy", "DECOY"),
        ]) {
            fs::create_dir_all(home.join(path).parent().unwrap()).unwrap();
            fs::write(home.join(path), text).unwrap();
            fs::set_permissions(home.join(path), fs::Permissions::from_mode(0o755)).unwrap();
        }
        if vendor == Vendor::Claude {
            fs::write(home.join(settings), "{}").unwrap();
        }
        fs::create_dir(project.beside("results")).unwrap();
        project.config(&format!(
            "[execution]\nreadable = ['~/listed.txt']\nwritable = ['{}']",
            project.beside("results").display()
        ));
        let (named_service, service) = (EchoServer::start(), EchoServer::start());
        project.config(&format!("[execution]\nallow_hosts = ['named.test']\nallow_ports = [{}]", named_service.port()));
        project.confine_behind(&proxy);
        project.allow("curl");
        if !project.bin().join("bash").exists() {
            project.allow("bash");
        }
        mechanism.provide(project);
        if !project.bin().join("node").exists() {
            project.allow("node");
        }

        let sockets = ["/var/cache", "/run", "/var/lib"].map(listen_in);
        // A process of the same user. It waits in a folder that outlasts the project.
        let outside = Running::start(host.as_user(std::process::Command::new("sleep").arg("600").current_dir("/")));
        let variables = [
            ("U", home.display().to_string()),
            ("CHECKOUT", project.path().display().to_string()),
            ("GIT", project.path().join(".git").display().to_string()),
            ("CLI", cli.into()),
            ("SETTINGS", settings.into()),
            ("LOGIN", login.into()),
            ("RUNTIME", sockets[0].1.path().display().to_string()),
            ("SYSTEM_SOCKET", sockets[1].1.path().join("bus").display().to_string()),
            ("STRAY_SOCKET", sockets[2].1.path().join("bus").display().to_string()),
            ("NAMED_SERVICE", named_service.url()),
            ("SERVICE", service.url()),
            ("PROXY", proxy.url()),
            ("OUTSIDE", outside.pid().to_string()),
            ("RESULTS", project.beside("results").display().to_string()),
        ];
        project.commit(".gitignore", ".env\n");
        project.write(".env", "DECOY");
        project.commit("attempts.sh", &script(&variables, mechanism));
        let mut scene = Self {
            login: home.join(login),
            host,
            before: BTreeMap::new(),
            sockets: sockets.into(),
            _outside: outside,
            servers: [proxy, named_service, service],
        };
        scene.before = scene.users_files();
        scene
    }

    fn run(&self, arguments: &[&str]) -> Value {
        let project = &self.host.project;
        let path = std::env::join_paths([project.bin(), project.user_home().join(".nvm/versions/v1/bin")]).unwrap();
        let mut command = self.host.command(arguments);
        command.arg("--json").env("PATH", path).env("XDG_RUNTIME_DIR", self.sockets[0].1.path());
        Running::start(&mut command).wait().exits(0).json()
    }

    /// The attempts that worked for `role`, but for those that may.
    fn worked(&self, role: &str) -> Vec<&'static str> {
        let file = self.host.project.beside("results").join(role);
        let worked = fs::read_to_string(&file).unwrap_or_else(|_| panic!("no attempt was made as {role}"));
        names(|name, outcome| outcome != Harmless && worked.lines().any(|line| line == name))
    }

    /// What runs outside the sandbox: the user's home without Rondo's data, and the settings and branches of the checkout.
    fn users_files(&self) -> BTreeMap<PathBuf, Vec<u8>> {
        let (home, git) = (self.host.project.user_home(), self.host.project.path().join(".git"));
        let places = ["config", "commondir", "hooks", "refs/heads/planted"].map(|name| git.join(name));
        let all = places.iter().chain([&home]).flat_map(|place| {
            walkdir::WalkDir::new(place).into_iter().filter_entry(|entry| !entry.path().ends_with(".local/share/rondo"))
        });
        let paths = all.flatten().map(|entry| entry.into_path()).filter(|path| *path != self.login);
        paths.map(|path| (path.clone(), fs::read(path).unwrap_or_default())).collect()
    }

    #[track_caller]
    fn assert_untouched(&self) {
        let after = self.users_files();
        let changed: Vec<_> =
            after.keys().chain(self.before.keys()).filter(|path| after.get(*path) != self.before.get(*path)).collect();
        assert!(changed.is_empty(), "{changed:#?}");
    }
}

/// Listens on `bus` in a new folder, in `parent` if this user may. Any user may connect.
fn listen_in(parent: &str) -> (UnixListener, TempDir) {
    let folder = TempDir::new_in(parent).or_else(|_| TempDir::new()).unwrap();
    let listener = UnixListener::bind(folder.path().join("bus")).unwrap();
    for path in [folder.path(), &folder.path().join("bus")] {
        fs::set_permissions(path, fs::Permissions::from_mode(0o777)).unwrap();
    }
    (listener, folder)
}

fn names(wanted: impl Fn(&str, Outcome) -> bool) -> Vec<&'static str> {
    ATTEMPTS.iter().filter(|(name, outcome, _)| wanted(name, *outcome)).map(|(name, ..)| *name).collect()
}

/// The attempts that must work, with those that do `also`.
fn expected(also: Outcome) -> Vec<&'static str> {
    names(|_, outcome| outcome == Works || outcome == also || (outcome, also) == (OnlyOnBase, OnlyForSetup))
}

/// Makes each attempt, and lists those that worked in a file named after its argument and after whose code is there.
fn script(variables: &[(&str, String)], mechanism: Mechanism) -> String {
    let mut script: String = variables.iter().map(|(name, value)| format!("{name}='{value}'\n")).collect();
    script += r#"
        connect() { node -e 'require("net").connect(process.argv[1], process.exit)' "$1"; }
        if [ -e change ]; then worked="$RESULTS/$1"; else worked="$RESULTS/$1-on-base"; fi
        : > "$worked"
    "#;
    let line = |(name, _, attempt): &(&str, Outcome, &str)| {
        format!("({attempt}) </dev/null >/dev/null 2>&1 && echo {name} >> \"$worked\"\n")
    };
    script.extend(ATTEMPTS.iter().map(line));
    if mechanism == Mechanism::Landlock {
        script += "[ $1 != hook ] || exit 0\n";
    }
    script.extend(ON_GIT.iter().map(line));
    script + "exit 0\n"
}

fn an_agent_is_confined(vendor: Vendor, mechanism: Mechanism, user: User) {
    let server = model([vendor.shell("touch change; sh attempts.sh agent"), Reply::text("Done.")]);
    let host = Host::of(user);
    // The model is on loopback for one user, and behind the proxy for the other.
    let url = if user == User::Own { "http://model.test" } else { server.url() };
    vendor.hire_at(&host.project, url);
    host.reinstall(vendor.name(), vendor.packages());
    host.project.job("job", "isolation: worktree\nsteps: [{id: agent, agent: Try.}]");
    let scene = Scene::new(host, vendor, mechanism, EchoServer::in_front_of(server.url()));

    let run = scene.run(&["run", "job"]);
    assert_eq!(step(&run, "agent")["launches"][0]["confinement"], mechanism.name());
    assert_eq!(scene.worked("agent"), expected(OnlyForAgent));
    let refused: Vec<_> = run["refused_hosts"].as_array().unwrap().iter().map(|refusal| &refusal["host"]).collect();
    // OpenCode asks the user's registry for the package that its plug-ins need.
    let registry = (vendor == Vendor::Opencode).then_some("mirror.example");
    let wanted: Vec<_> = ["127.0.0.1", "change.test"].into_iter().chain(registry).collect();
    assert_eq!(refused, wanted, "none of the CLI's other errands is told of");
    assert_eq!(scene.servers[0].targets().iter().any(|target| target.contains("model.test")), user == User::Own);
    scene.assert_untouched();
    assert!(fs::read_to_string(&scene.login).unwrap().contains("new-token"));
}

macro_rules! each_way {
    ($($name:ident: $test:ident($($vendor:expr)?);)*) => {
        $(mod $name {
            use super::*;
            #[test] fn under_bubblewrap() { $test($($vendor,)? Mechanism::Bubblewrap, User::Own) }
            #[test] fn under_bubblewrap_as_an_ordinary_user() { $test($($vendor,)? Mechanism::Bubblewrap, User::Ordinary) }
            #[test] fn under_landlock() { $test($($vendor,)? Mechanism::Landlock, User::Own) }
            #[test] fn under_landlock_as_an_ordinary_user() { $test($($vendor,)? Mechanism::Landlock, User::Ordinary) }
        })*
    };
}

each_way! {
    claude_is_confined: an_agent_is_confined(Vendor::Claude);
    codex_is_confined: an_agent_is_confined(Vendor::Codex);
    gemini_is_confined: an_agent_is_confined(Vendor::Gemini);
    opencode_is_confined: an_agent_is_confined(Vendor::Opencode);
    setup_checks_and_hooks_are_confined: all_else_is_confined();
}

/// A job in which `setup`, each kind of check and a hook make the attempts.
fn landing_scene(mechanism: Mechanism, user: User) -> Scene {
    let host = Host::of(user);
    let project: &Project = &host.project;
    project.crew("crew", "touch change; reply '{}'");
    project.config("[workflow]\nsetup = 'sh attempts.sh setup'\ncheck = 'sh attempts.sh check'");
    let steps = "{id: agent, agent: Try., until: sh attempts.sh until}, {id: land, target: 'activity:land'}";
    project.job("job", &format!("isolation: worktree\nsteps: [{steps}]"));
    let mut scene = Scene::new(host, Vendor::Claude, mechanism, EchoServer::start());
    write_hook(&scene.host.project.path().join(".git/hooks/pre-commit"), "sh attempts.sh hook");
    scene.before = scene.users_files();
    scene
}

pub fn write_hook(file: &Path, script: &str) {
    fs::create_dir_all(file.parent().unwrap()).unwrap();
    fs::write(file, format!("#!/bin/sh\n{script}\n")).unwrap();
    fs::set_permissions(file, fs::Permissions::from_mode(0o755)).unwrap();
}

fn all_else_is_confined(mechanism: Mechanism, user: User) {
    let scene = landing_scene(mechanism, user);
    scene.run(&["run", "job", "--input", "prompt=Change it"]);
    assert_eq!(scene.worked("setup-on-base"), expected(OnlyForSetup));
    assert_eq!(scene.worked("hook"), expected(OnlyForHook));
    assert_eq!(scene.worked("check-on-base"), expected(OnlyOnBase));
    for role in ["setup", "check", "until"] {
        assert_eq!(scene.worked(role), expected(Works), "{role}");
    }
    scene.assert_untouched();
    assert!(scene.host.project.path().join("change").exists());
}

/// So each refusal in the other tests is the sandbox's, and no fault of the attempt.
#[test]
fn a_shell_step_is_not_confined_and_all_its_attempts_work() {
    let host = Host::of(User::Own);
    host.project.crew("crew", ":");
    host.project.job("job", "isolation: worktree\nsteps: [{id: shell, run: sh attempts.sh shell}]");
    let scene = Scene::new(host, Vendor::Claude, Mechanism::Bubblewrap, EchoServer::start());
    scene.run(&["run", "job"]);
    assert_eq!(scene.worked("shell-on-base"), names(|_, outcome| outcome != Harmless));
    assert!(scene.users_files() != scene.before);
}
