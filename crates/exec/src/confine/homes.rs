//! The private homes of a workspace.
//!
//! What one program leaves in a home, such as a cache or a setting, the next may run. So there is a home for each degree
//! of trust, and files move only from more to less.

use std::io;
use std::path::{Path, PathBuf};

use rondo_sandbox::home::{Furnishings, Item, PrivateFolder, Sharing, hand_down};

use crate::Request;
use crate::path_name::name_of;

/// Where in a home tools install programs, and the packages that those and Python run.
pub(super) const INSTALLED_PROGRAMS: [&str; 3] = [".local/bin", ".cargo/bin", "go/bin"];
const INSTALLED_PACKAGES: [&str; 4] = [".local/lib", ".local/pipx", ".local/share/pipx", ".local/share/uv/tools"];

/// Who shares a home.
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub(super) enum Trust {
    /// `setup` on the untouched base, with the user's credentials for packages.
    Setup,
    /// The check on the untouched base.
    Base,
    /// `setup` and the check on a run's commit in the clean folder, which must not find what an agent has installed.
    Clean,
    /// Agents, and all else that runs their code.
    Work,
}

/// The folder that holds one workspace's homes.
pub(super) struct Homes(PathBuf);

impl Homes {
    pub fn of(request: &Request) -> Self {
        Self(Self::all(request).join(name_of(&request.workspace)))
    }

    /// The folder that holds those of every workspace.
    pub fn all(request: &Request) -> PathBuf {
        request.worktrees_root.with_file_name("homes")
    }

    pub fn home(&self, trust: Trust) -> PathBuf {
        self.0.join(<&str>::from(trust))
    }

    /// What stands in for the state folder that the user has at `own`.
    pub fn state_folder(&self, own: &Path) -> PathBuf {
        self.0.join("state").join(name_of(own))
    }

    /// A path that only Rondo writes.
    pub fn beside(&self, name: &str) -> PathBuf {
        self.0.join(name)
    }

    /// Gives the less trusted homes what a program has put in that of `trust`, but for what was `furnished`.
    pub fn hand_down(&self, trust: Trust, furnished: &Furnishings) -> io::Result<()> {
        let heirs: &[_] = match trust {
            Trust::Setup => {
                &[(Trust::Base, Sharing::Link), (Trust::Clean, Sharing::Copy), (Trust::Work, Sharing::Copy)]
            }
            Trust::Base => &[(Trust::Clean, Sharing::Copy), (Trust::Work, Sharing::Copy)],
            Trust::Clean | Trust::Work => &[],
        };
        heirs
            .iter()
            .try_for_each(|(heir, sharing)| hand_down(&self.home(trust), &self.home(*heir), furnished, *sharing))
    }
}

/// Whether the workspace's homes, which may have been deleted, hold what a check on an untouched base left.
pub(crate) fn has_checked_a_base(request: &Request) -> bool {
    Homes::of(request).home(Trust::Base).exists()
}

/// The folder that notes for which commands the base has filled the workspace's homes. It goes when they do.
pub(crate) fn learned_folder(request: &Request) -> PathBuf {
    Homes::of(request).beside("learned")
}

/// Takes from the clean folder's home what earlier commits have installed there, since they may never have landed. Caches
/// stay, and what the untouched base has installed comes back.
pub(crate) fn uninstall_from_clean_home(request: &Request) -> io::Result<()> {
    let homes = Homes::of(request);
    let (base, clean) = (homes.home(Trust::Base), homes.home(Trust::Clean));
    let is_there = |folder: &&str| clean.join(folder).symlink_metadata().is_ok();
    let installed = Vec::from_iter(INSTALLED_PROGRAMS.into_iter().chain(INSTALLED_PACKAGES).filter(is_there));
    for folder in &installed {
        PrivateFolder::open(&clean)?.put(Path::new(folder), &Item::Nothing)?;
    }
    if installed.iter().any(|folder| base.join(folder).exists()) {
        hand_down(&base, &clean, &Furnishings::new(), Sharing::Copy)?;
    }
    Ok(())
}
