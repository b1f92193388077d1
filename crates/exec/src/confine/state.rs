//! Gives an agent's program folders of its own in the place of the user's, such as `~/.claude`.
//!
//! It may write them as it likes, and its sessions stay there. The user's settings are linked in anew for each launch, and
//! cannot be written. Only a refreshed login goes back.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

use rondo_agents::StateFolder;
use rondo_machine::{Code, Failure};
use rondo_sandbox::home::{Furnishings, Item, Login};

use super::homes::Homes;
use super::view::{View, furnish};

/// How often logins are compared. A refresh spends the old token, which the user's own sessions still hold.
const SYNC_EVERY: Duration = Duration::from_secs(1);
/// The skills that several programs read.
const SHARED_SKILLS: &str = ".agents/skills";

/// The private state folders of one launch's program.
#[derive(Default)]
pub(super) struct ProgramState {
    logins: Vec<Login>,
    /// The folder that holds its sessions.
    pub sessions: Option<PathBuf>,
}

impl ProgramState {
    /// Prepares a stand-in for each of `folders`, and adds it to `view`.
    pub fn prepare(folders: &[StateFolder], homes: &Homes, view: &mut View) -> Result<Self, Failure> {
        let mut state = Self::default();
        for folder in folders {
            let (base, inside) = (homes.state_folder(&folder.path), Path::new(folder.layout.inside));
            let mut contents = settings(folder, view);
            if let Some((name, content)) = folder.excerpt_of_notebook() {
                contents.insert(name.into(), Item::File(content));
            }
            let mut contents: Furnishings =
                contents.into_iter().map(|(path, item)| (inside.join(path), item)).collect();
            // It makes the folder, which a link must not find missing.
            contents.insert(inside.join(".rondo"), Item::File(Vec::new()));
            furnish(&base, &contents)?;
            let login =
                |name: &&str| Login { own: folder.path.join(name), folder: base.clone(), name: inside.join(name) };
            state.logins.extend(folder.layout.logins.iter().map(login));

            let private: PathBuf = base.join(inside).components().collect();
            view.files.write(&base);
            view.furnishings.insert(folder.layout.usual_place(), Item::Link(private.clone()));
            if folder.follows_variable {
                view.set(folder.layout.variable, &base);
            }
            state.sessions.get_or_insert(private);
        }
        let skills = view.user.place_of(SHARED_SKILLS);
        if !folders.is_empty() && skills.exists() {
            view.files.read(&skills);
            view.furnishings.insert(SHARED_SKILLS.into(), Item::Link(skills));
        }
        state.each_login(Login::reset)?;
        Ok(state)
    }

    /// Does `work`, and keeps the logins in step meanwhile and afterwards. The second result is that of the last time.
    pub fn during<T>(&self, work: impl FnOnce() -> T) -> (T, Result<(), Failure>) {
        if self.logins.is_empty() {
            return (work(), Ok(()));
        }
        let (at_work, ended) = channel::<()>();
        let result = std::thread::scope(|scope| {
            scope.spawn(move || {
                while ended.recv_timeout(SYNC_EVERY) == Err(RecvTimeoutError::Timeout) {
                    let _ = self.each_login(Login::sync);
                }
            });
            let _at_work = at_work;
            work()
        });
        (result, self.each_login(Login::sync))
    }

    fn each_login(&self, act: fn(&Login) -> std::io::Result<()>) -> Result<(), Failure> {
        self.logins.iter().try_for_each(|login| {
            act(login).map_err(|error| {
                let message = format!("cannot keep the agent's login in step with {}: {error}", login.own.display());
                Failure::new(Code::Io, message).with_hint("make that file readable, and its folder writable")
            })
        })
    }
}

/// Links to the user's settings in `folder`, which come into sight. One that the user lacks is removed.
fn settings(folder: &StateFolder, view: &mut View) -> Furnishings {
    let mut links = Furnishings::new();
    for name in folder.layout.settings {
        for path in matching(&folder.path, Path::new(name)) {
            let own = folder.path.join(&path);
            view.files.read(&own);
            // A skill is often a link to where its author keeps it.
            if path.file_name().is_some_and(|name| name == "skills") {
                fs::read_dir(&own)
                    .into_iter()
                    .flatten()
                    .flatten()
                    .for_each(|skill| _ = view.toolchains().show(&skill.path()));
            }
            links.insert(path, if own.exists() { Item::Link(own) } else { Item::Nothing });
        }
    }
    links
}

/// The paths in `folder` that fit a name with a `*`, hidden ones aside, or else that name.
fn matching(folder: &Path, name: &Path) -> Vec<PathBuf> {
    let pattern = name.file_name().unwrap_or_default().to_string_lossy();
    let Some((start, end)) = pattern.split_once('*') else { return vec![name.into()] };
    let entries = fs::read_dir(folder.join(name.with_file_name(""))).into_iter().flatten().flatten();
    let names = entries.filter_map(|entry| entry.file_name().into_string().ok());
    let fits = |found: &String| !found.starts_with('.') && found.starts_with(start) && found.ends_with(end);
    names.filter(fits).map(|found| name.with_file_name(found)).collect()
}
