//! A host that carries out launches for a server, with which it shares only a git remote.

mod host;
mod launch;
mod link;
mod localize;

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rondo_exec::agent::locate_from;
use rondo_exec::git::{Repo, Site, remote_key};
use rondo_spec::config::{Config, Provider};

pub use self::host::RemoteHost;
pub use self::link::Link;
use crate::access::random_hex;
use crate::gc::entries;
use crate::home::maker_of;
use crate::jobs::{Job, Jobs};
use crate::lock::{Mode, try_lock};
use crate::wire::{Hello, Needs};
use crate::{Error, ErrorKind, Home, Result, Workspace};

pub struct Worker {
    /// Its name, which lasts as long as its home.
    pub host: String,
    pub hello: Hello,
    pub capacity: NonZeroU32,
    /// Each repository and crew that it has, alone and together.
    pub serves: Vec<Needs>,
    /// Its clones, by their remote's key.
    clones: BTreeMap<String, PathBuf>,
    /// The user's, for the configuration and for what agents must not see.
    user: Home,
    home: Home,
    link: Arc<Link>,
    jobs: Jobs,
    _alone: File,
}

impl Home {
    /// Apart from the user's own runs, which the same machine may have.
    pub(crate) fn of_worker(&self) -> Self {
        Self { data: self.data.join("worker"), config: self.config.clone() }
    }
}

impl Worker {
    /// Greets the server, clones what is not here yet, and takes up the launches that an earlier process left.
    pub fn open(user: Home, link: Link, remotes: &[String], capacity: NonZeroU32) -> Result<Arc<Self>> {
        let home = user.of_worker();
        home.create()?;
        let _alone = try_lock(&home.lock_file("worker"), Mode::Alone)?.ok_or_else(|| {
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
            let path = home.data.join("repos").join(&rondo_store::digest(key.as_bytes())[..12]);
            fs::create_dir_all(home.data.join("repos"))?;
            let clone = Repo::replicate(remote, &path).map_err(|failure| {
                let error = Error::from(failure);
                Error { kind: ErrorKind::Invalid, message: format!("repository {key}: {error}"), ..error }
            })?;
            serves.extend(needs_met(Some(&key), &read_config(&home, clone.root())?, clone.root()));
            clones.insert(key, clone.root().to_owned());
        }
        let (host, serves, link, jobs) = (name(&home)?, serves.into_iter().collect(), link.into(), Jobs::default());
        let worker = Arc::new(Self { host, hello, capacity, serves, clones, user, home, link, jobs, _alone });
        for dir in entries(&worker.home.store().join("runs")).iter().flat_map(|run| entries(run)) {
            if let (run, Ok(launch)) = (file_name(dir.parent().unwrap_or(&dir)), file_name(&dir).parse()) {
                worker.attend(&run, launch, false).doubt();
            }
        }
        Ok(worker)
    }

    /// A launch that `is_shared` with other workers is handed back if there is no seat for it.
    pub fn attend(self: &Arc<Self>, run: &str, launch: u64, is_shared: bool) -> Arc<Job> {
        let (this, id) = (self.clone(), run.to_owned());
        self.jobs.attach(run, launch, move |job| launch::attend(&this, id, launch, is_shared, job))
    }

    /// Removes the files of runs that are over. An error of the kind `Refused` means that the server turns it away.
    pub fn sweep(&self) -> Result<()> {
        let paths = [entries(&self.home.worktrees()), entries(&self.home.store().join("runs"))].concat();
        let spent: Vec<String> =
            self.link.ask("spent", &BTreeSet::from_iter(paths.iter().map(|path| maker_of(path))))?;
        for path in paths.iter().filter(|path| spent.contains(&maker_of(path))) {
            let removed = if path.is_dir() { Site::discard(path) } else { fs::remove_file(path).map_err(Into::into) };
            if let Err(error) = removed {
                tracing::warn!(%error, path = %path.display(), "cannot remove");
            }
        }
        Ok(())
    }
}

/// The user's configuration, under that of the repository at `root`.
fn read_config(home: &Home, root: &Path) -> Result<Config> {
    home.read_config(&Workspace { id: String::new(), root: root.into() })
}

/// A crew counts if its program is installed here.
fn needs_met(repo: Option<&String>, config: &Config, folder: &Path) -> Vec<Needs> {
    let names = config.crews.keys().map(String::as_str).chain(Provider::VENDORS.map(Provider::name));
    let found = names.filter(|name| config.crew(name).is_ok_and(|crew| locate_from(&crew, folder).is_ok()));
    found.map(|name| Some(name.into())).chain([None]).map(|crew| Needs { repo: repo.cloned(), crew }).collect()
}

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
