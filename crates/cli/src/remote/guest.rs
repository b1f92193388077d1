//! The server's side: this process carries out one command for a client, who is its guest.

use std::io::{self, Write};
use std::path::{Component, Path, PathBuf};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Mutex, OnceLock, PoisonError};

use rondo_exec::Stop;
use rondo_runtime::access::{Role, Token};
use rondo_runtime::{Error, ErrorKind, Result, Run, RunFilter, Runtime, Workspace};
use rondo_spec::suggest::listed;
use serde::Deserialize;

use super::wire::{Frame, Message, Request};
use super::{follow, workspace};
use crate::commands::{Command, Reach};
use crate::exit::{self, Exit};
use crate::terminal::{self, Screen, warn};
use crate::{Cli, drive};

static GUEST: OnceLock<Guest> = OnceLock::new();

pub struct Guest {
    pub token: Token,
    request: Request,
    /// Requested by Ctrl-C, and when the client is gone.
    pub leaving: Stop,
    /// Each frame comes with a sender that is dropped once it is written.
    outbox: Sender<(Frame, Sender<()>)>,
    /// Set for a command that drives runs, which a client that has stopped reading must not hold up.
    drives: OnceLock<bool>,
    typed: Mutex<Receiver<Option<String>>>,
    /// Where the client's definition lies. Output names the file without this, as the client knows it.
    sent_folder: OnceLock<String>,
}

/// The first line from the server.
#[derive(Deserialize)]
struct Order {
    token: Token,
    request: Request,
}

/// Whom this process works for, if that is not the person who started it.
pub fn guest() -> Option<&'static Guest> {
    GUEST.get()
}

pub fn serve() -> Result<Exit> {
    // Leaves the server's session, so that a Ctrl-C there does not reach the run.
    let _ = rustix::process::setsid();
    let order = io::stdin().lines().next().transpose()?.unwrap_or_default();
    let Order { token, request } = serde_json::from_str(&order).map_err(Error::invalid)?;
    let ((outbox, frames), (lines, typed)) = (mpsc::channel(), mpsc::channel());
    console::set_colors_enabled(request.screen.stdout_has_colour);
    console::set_colors_enabled_stderr(request.screen.stderr_has_colour);
    let guest = GUEST.get_or_init(|| Guest {
        token,
        request,
        leaving: Stop::default(),
        outbox,
        drives: OnceLock::new(),
        typed: Mutex::new(typed),
        sent_folder: OnceLock::new(),
    });
    std::thread::spawn(move || write_frames(frames));
    std::thread::spawn(move || guest.listen(lines));
    let exit = match Cli::read(guest.request.arguments.iter().map(Into::into)) {
        Ok((Cli { command, global }, reach)) => exit::conclude(guest.carry_out(command, global, &reach), global),
        // The client has parsed them already.
        Err(error) => {
            terminal::note(error.to_string().trim_end());
            terminal::note(terminal::hint(concat!("the server has rondo ", env!("CARGO_PKG_VERSION"))));
            Exit::Invalid
        }
    };
    guest.send(Frame::Exit(exit));
    Ok(exit)
}

/// A client that is gone stops nothing here.
fn write_frames(frames: Receiver<(Frame, Sender<()>)>) {
    for (frame, _written) in frames {
        let line = serde_json::to_string(&frame).unwrap_or_default() + "\n";
        let _ = io::stdout().write_all(line.as_bytes());
    }
}

impl Guest {
    fn carry_out(&self, command: Command, global: crate::app::Global, reach: &Reach) -> Result<Exit> {
        let grant = reach.remotely()?;
        self.require(grant.role, "this command")?;
        self.drives.get_or_init(|| grant.drives);
        match &self.request.follow {
            Some(run) => follow::follow(&global.open()?, run),
            None => command.run(global),
        }
    }

    fn listen(&self, lines: Sender<Option<String>>) {
        for line in io::stdin().lines().map_while(io::Result::ok) {
            match serde_json::from_str(&line) {
                Ok(Message::Line(line)) => drop(lines.send(line)),
                Ok(Message::CtrlC) if self.token.role < Role::Operator => {
                    warn("the run goes on, since cancelling it needs the role `operator`");
                    self.send(Frame::Exit(Exit::Cancelled));
                }
                Ok(Message::CtrlC) => drive::ctrl_c().iter().chain([&self.leaving]).for_each(Stop::request),
                Err(_) => {}
            }
        }
        terminal::close_stdout();
        self.leaving.request();
    }

    pub fn require(&self, role: Role, what: &str) -> Result<()> {
        let (needed, has) = (role.name(), self.token.role.name());
        let refusal = || Error::refused(format!("{what} needs the role `{needed}`, and the token has `{has}`"));
        (self.token.role >= role).then_some(()).ok_or_else(refusal)
    }

    pub fn workspace(&self, runtime: &Runtime) -> Result<Workspace> {
        let named = self.request.workspace.as_deref();
        let among =
            if named.is_some() { runtime.workspaces_of(&self.token) } else { runtime.likely_workspaces(&self.token) };
        workspace::choose(among?, named, &self.request.remotes)
    }

    /// As [`Runtime::find_run`], where the runs that the token does not reach do not exist.
    pub fn find_run(&self, runtime: &Runtime, workspace: &Workspace, name: &str) -> Result<Run> {
        let mut found = match (runtime.find_run(workspace, name), &self.token.workspaces) {
            (Err(Error { kind: ErrorKind::Invalid, .. }), Some(reached)) => {
                let of = |id: &String| runtime.runs(&RunFilter { workspace: Some(id.clone()), ..RunFilter::default() });
                let prefix = name.to_ascii_lowercase();
                let runs = reached.iter().map(of).collect::<Result<Vec<_>>>()?;
                runs.into_iter().flatten().filter(|run| run.id.starts_with(&prefix)).take(5).collect()
            }
            (found, _) => vec![found?],
        };
        found.retain(|run| self.token.reaches(&run.workspace));
        if found.len() > 1 {
            let ids = listed(found.iter().map(|run| &run.id));
            return Err(Error::invalid(format!("`{name}` fits several runs: {ids}")).with_hint("give more of the id"));
        }
        found.pop().ok_or_else(|| Error::not_found("run", name).with_hint("`rondo runs --all` lists them"))
    }

    /// The only files that a guest's arguments can name are those that came with them.
    pub fn file(&self, name: &str) -> Result<&str> {
        let text = self.request.files.get(name).map(String::as_str);
        text.ok_or_else(|| Error::file(Path::new(name), &"the client did not send it"))
    }

    /// Puts a file of definitions that the client sent where a run can be made from it.
    pub fn keep_file(&self, runtime: &Runtime, name: &str) -> Result<String> {
        let text = self.file(name)?;
        let folder = runtime.home.sent().join(&rondo_store::digest(text.as_bytes())[..24]);
        let inside = Path::new(name).components().filter(|part| matches!(part, Component::Normal(_)));
        let path: PathBuf = folder.components().chain(inside).collect();
        let parent = path.parent().unwrap_or(&folder);
        std::fs::create_dir_all(parent)?;
        // Another command may be reading the same file.
        let mut file = tempfile::NamedTempFile::new_in(parent)?;
        file.write_all(text.as_bytes())?;
        file.persist(&path).map_err(io::Error::from)?;
        self.sent_folder.get_or_init(|| format!("{}/", folder.display()));
        Ok(path.display().to_string())
    }

    pub fn screen(&self) -> Screen {
        let screen = self.request.screen;
        Screen { is_attended: screen.is_attended && self.token.role >= Role::Approver, ..screen }
    }

    pub fn write_stdout(&self, text: &str) {
        self.send(Frame::Stdout(self.as_the_client_knows_it(text)));
    }

    pub fn write_stderr(&self, text: &str) {
        self.send(Frame::Stderr(self.as_the_client_knows_it(text)));
    }

    fn as_the_client_knows_it(&self, text: &str) -> String {
        self.sent_folder.get().map_or_else(|| text.into(), |folder| text.replace(folder, ""))
    }

    pub fn announce(&self, run: &Run) {
        self.send(Frame::Run(run.id.clone()));
    }

    pub fn discard_typed(&self) {
        self.send(Frame::DiscardTyped);
    }

    pub fn read_line(&self) -> Option<String> {
        let typed = self.typed.lock().unwrap_or_else(PoisonError::into_inner);
        // A line that came unasked was typed before the question was shown.
        typed.try_iter().for_each(drop);
        self.send(Frame::ReadLine);
        typed.recv().ok()?
    }

    fn send(&self, frame: Frame) {
        let must_wait = matches!(frame, Frame::Exit(_)) || self.drives.get() != Some(&true);
        let (sender, written) = mpsc::channel();
        if self.outbox.send((frame, sender)).is_ok() && must_wait {
            let _ = written.recv();
        }
    }
}

/// Whether the run was made from a file that a client sent, whose later edits the server cannot see.
pub fn was_sent(runtime: &Runtime, run: &Run) -> bool {
    Path::new(&run.setup.source).starts_with(runtime.home.sent())
}
