//! A host that carries out launches for a server, with which it shares only a git remote.

mod host;
mod launch;
mod link;
mod localize;
mod terminal;

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rondo_agents::locate_from;
use rondo_exec::WorktreeName;
use rondo_git::{Repo, discard_worktree, remote_key};
use rondo_runtime::engine::workers::roster::Offer;
use rondo_runtime::lock::{Mode, try_lock};
use rondo_runtime::{Error, ErrorKind, Home, Result, Workspace, definitions, digest, entries, random_hex};
use rondo_spec::config::{Config, Provider};

pub use self::host::RemoteHost;
pub use self::link::Link;
use crate::threads::{LaunchThread, LaunchThreads};
use crate::wire::{Hello, Needs};

/// What `rondo worker` has and can do. A home has one at a time.
pub struct Worker {
    /// Its name, which lasts as long as its home.
    pub host: String,
    pub(crate) hello: Hello,
    /// How many launches it takes at once.
    pub capacity: NonZeroU32,
    /// Each repository and crew that it has, alone and together.
    pub serves: Vec<Needs>,
    /// Its clones, by their remote's key.
    clones: BTreeMap<String, PathBuf>,
    /// The user's, for the configuration and for what agents must not see.
    user: Home,
    home: Home,
    link: Arc<Link>,
    threads: LaunchThreads,
    _lock: File,
}

impl Worker {
    /// Greets the server, clones what is not here yet, and takes up the launches that an earlier process left.
    pub fn open(user: Home, link: Link, remotes: &[String], capacity: NonZeroU32) -> Result<Arc<Self>> {
        let home = worker_home(&user);
        home.create()?;
        let _lock = try_lock(&home.lock_file("worker"), Mode::Alone)?.ok_or_else(|| {
            Error::refused(format!("another worker is using {}", home.data.display()))
                .with_hint("raise its `--capacity`, or give this one its own RONDO_HOME")
        })?;
        let config = read_config(&home, &home.data)?;
        let mut hello: Hello = link.ask("hello", &())?;
        hello.temporal = config.temporal.clone().unwrap_or(hello.temporal);
        link.save(&home)?;

        let mut serves = BTreeSet::from_iter(needs_met(None, &config, &home.data));
        let mut clones = BTreeMap::new();
        for remote in remotes {
            let key = remote_key(remote, &std::env::current_dir()?);
            let path = home.data.join("repos").join(&digest(key.as_bytes())[..12]);
            fs::create_dir_all(home.data.join("repos"))?;
            let clone = Repo::replicate(remote, &path).map_err(|failure| {
                let error = Error::from(failure);
                Error { kind: ErrorKind::Invalid, message: format!("repository {key}: {error}"), ..error }
            })?;
            serves.extend(needs_met(Some(&key), &read_config(&home, clone.root())?, clone.root()));
            clones.insert(key, clone.root().to_owned());
        }
        let worker = Arc::new(Self {
            host: name(&home)?,
            hello,
            capacity,
            serves: serves.into_iter().collect(),
            clones,
            user,
            home,
            link: link.into(),
            threads: LaunchThreads::default(),
            _lock,
        });
        for run_dir in entries(&worker.home.store().join("runs")) {
            for launch in entries(&run_dir).iter().filter_map(|dir| file_name(dir).parse().ok()) {
                worker.attend(&file_name(&run_dir), launch, false).note_lost_activity();
            }
        }
        Ok(worker)
    }

    /// Carries out a launch, or finds it under way. One that `is_shared` with other workers is handed back if there is
    /// no seat for it.
    pub(crate) fn attend(self: &Arc<Self>, run: &str, launch: u64, is_shared: bool) -> Arc<LaunchThread> {
        let (this, id) = (self.clone(), run.to_owned());
        self.threads.attach(run, launch, move |thread| launch::attend(&this, id, launch, is_shared, thread))
    }

    /// What it takes steps for.
    pub fn offer(&self) -> Offer {
        let crews = BTreeSet::from_iter(self.serves.iter().filter_map(|needs| needs.crew.clone()));
        Offer {
            host: self.host.clone(),
            capacity: self.capacity.get(),
            repos: self.clones.keys().cloned().collect(),
            crews: crews.into_iter().collect(),
        }
    }

    /// Tells the server that it is alive. Only `rondo doctor` depends on that, so a failure stops nothing.
    pub(crate) fn report_alive(&self) {
        if let Ok(offer) = serde_json::to_vec(&self.offer()) {
            let _ = self.link.try_send("alive", &offer);
        }
    }

    /// Removes the files of runs that are over. An error of the kind `Refused` means that the server turns it away.
    pub(crate) fn sweep(&self) -> Result<()> {
        let paths = [entries(&self.home.worktrees()), entries(&self.home.store().join("runs"))].concat();
        let run_of = |path: &PathBuf| WorktreeName::of_path(path).run_id().to_owned();
        let removable: Vec<String> = self.link.ask("spent", &BTreeSet::from_iter(paths.iter().map(run_of)))?;
        for path in paths.iter().filter(|path| removable.contains(&run_of(path))) {
            let removed =
                if path.is_dir() { discard_worktree(path) } else { fs::remove_file(path).map_err(Into::into) };
            if let Err(error) = removed {
                tracing::warn!(%error, path = %path.display(), "cannot remove");
            }
        }
        for (clone, run) in self.clones.values().flat_map(|clone| removable.iter().map(move |run| (clone, run))) {
            if let Err(error) = Repo::open(clone).and_then(|repo| repo.forget_shared(run)) {
                tracing::warn!(%error, run, "cannot remove the branches of isolated steps");
            }
        }
        Ok(())
    }
}

/// Where a worker keeps its data: apart from the user's own runs, which the same machine may have.
fn worker_home(user: &Home) -> Home {
    Home { data: user.data.join("worker"), config: user.config.clone() }
}

/// The user's configuration, under that of the repository at `root`.
fn read_config(home: &Home, root: &Path) -> Result<Config> {
    definitions::read_config(home, &Workspace { id: String::new(), root: root.into() })
}

/// The needs that this host meets in `repo`. A crew counts if its program is installed here.
fn needs_met(repo: Option<&String>, config: &Config, folder: &Path) -> Vec<Needs> {
    let names = config.crews.keys().map(String::as_str).chain(Provider::VENDORS.map(Provider::name));
    let found = names.filter(|name| config.crew(name).is_ok_and(|crew| locate_from(&crew, folder).is_ok()));
    found.map(|name| Some(name.into())).chain([None]).map(|crew| Needs { repo: repo.cloned(), crew }).collect()
}

/// The worker's name, which is made up at its first start.
fn name(home: &Home) -> Result<String> {
    let file = home.store().join("name");
    if !file.exists() {
        let machine = rustix::system::uname().nodename().to_string_lossy().into_owned();
        let machine: String = machine.chars().take_while(|c| c.is_ascii_alphanumeric() || *c == '-').take(40).collect();
        fs::write(&file, format!("{machine}-{}", random_hex::<3>()?))?;
    }
    Ok(fs::read_to_string(file)?)
}

fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}
