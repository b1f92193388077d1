//! The server's side: this process carries out one command for a client.

use std::io::{self, Write};
use std::path::{Component, Path, PathBuf};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex};

use rondo_machine::FileContent;
use rondo_runtime::access::{self, Role, Token};
use rondo_runtime::lock::locked;
use rondo_runtime::runs::FilesToEdit;
use rondo_runtime::{Caller, Error, Home, Result, Run, Runtime, Workspace, digest};
use rondo_sandbox::Stop;
use serde::Deserialize;

use super::relay::RelayedTerminal;
use super::wire::{Frame, Message, Request};
use super::workspace;
use crate::exit::Exit;
use crate::interrupt::ctrl_c;
use crate::terminal::{self, warn};

/// A command that the server has handed to this process, with the token that it came with.
pub struct Order {
    token: Token,
    request: Request,
    terminal: Arc<RelayedTerminal>,
}

/// The client whose command this process carries out.
pub struct RemoteClient {
    /// The holder of its token.
    pub caller: Caller,
    /// Requested by its Ctrl-C, and when it is gone.
    pub leaving: Stop,
    request: Request,
    terminal: Arc<RelayedTerminal>,
    /// What it has changed in the files that it was given to edit.
    edits: Mutex<Receiver<Vec<FileContent>>>,
}

impl Order {
    /// Reads the server's first line. From then on, this process's terminal is the client's.
    pub fn receive() -> Result<Self> {
        #[derive(Deserialize)]
        struct FirstLine {
            token: Token,
            request: Request,
        }
        let line = io::stdin().lines().next().transpose()?.unwrap_or_default();
        let FirstLine { token, request } = serde_json::from_str(&line).map_err(Error::invalid)?;
        let terminal = Arc::new(RelayedTerminal::start(request.screen));
        terminal::redirect(terminal.clone());
        Ok(Self { token, request, terminal })
    }

    /// The command's arguments, without the program's name.
    pub fn arguments(&self) -> &[String] {
        &self.request.arguments
    }

    /// Opens the store as the holder of the token, and starts to listen to the client. `drives` says that the command
    /// drives runs.
    pub fn accept(&self, drives: bool) -> Result<Arc<RemoteClient>> {
        let (edited, edits) = mpsc::channel();
        let client = Arc::new(RemoteClient {
            caller: Caller::of_token(&Runtime::open(Home::locate()?)?, &self.token),
            leaving: Stop::default(),
            request: self.request.clone(),
            terminal: self.terminal.clone(),
            edits: Mutex::new(edits),
        });
        if drives {
            self.terminal.stop_waiting_for_reader();
        }
        let listener = client.clone();
        std::thread::spawn(move || listener.listen(&edited));
        Ok(client)
    }

    /// Tells the client how the command ended.
    pub fn finish(self, exit: Exit) {
        self.terminal.send(Frame::Exit(exit));
    }
}

impl RemoteClient {
    /// The workspace that it means, of those that it reaches.
    pub fn workspace(&self) -> Result<Workspace> {
        let named = self.request.workspace.as_deref();
        let among = match named {
            Some(_) => access::workspaces(&self.caller)?,
            None => access::likely_workspaces(&self.caller)?,
        };
        workspace::choose(among, named, &self.request.remotes)
    }

    /// The run that its command had begun when its last connection broke.
    pub fn run_to_follow(&self) -> Option<&str> {
        self.request.follow.as_deref()
    }

    /// Tells it which run to follow if the connection breaks.
    pub fn announce(&self, run: &Run) {
        self.terminal.send(Frame::Run(run.id.clone()));
    }

    /// The text of a file that it sent. Its arguments can name no others.
    pub fn file(&self, name: &str) -> Result<&str> {
        let text = self.request.files.get(name).map(String::as_str);
        text.ok_or_else(|| Error::file(Path::new(name), &"the client did not send it"))
    }

    /// Puts a file of definitions that it sent where a run can be made from it, and gives the path.
    pub fn keep_file(&self, name: &str) -> Result<String> {
        let text = self.file(name)?;
        let folder = self.caller.runtime().home().sent().join(&digest(text.as_bytes())[..24]);
        let inside = Path::new(name).components().filter(|part| matches!(part, Component::Normal(_)));
        let path: PathBuf = folder.components().chain(inside).collect();
        let parent = path.parent().unwrap_or(&folder);
        std::fs::create_dir_all(parent)?;
        // Another command may be reading the same file.
        let mut file = tempfile::NamedTempFile::new_in(parent)?;
        file.write_all(text.as_bytes())?;
        file.persist(&path).map_err(io::Error::from)?;
        self.terminal.hide_folder(format!("{}/", folder.display()));
        Ok(path.display().to_string())
    }

    /// Has its person edit a copy of `files` on their machine, and gives what they have changed.
    pub fn edit(&self, files: &FilesToEdit) -> Result<Vec<FileContent>> {
        self.terminal.send(Frame::Edit(Box::new(files.clone())));
        locked(&self.edits).recv().map_err(|_| Error::refused("the client left without sending its edits"))
    }

    /// Tells it that the run has those edits.
    pub fn discard_copy(&self) {
        self.terminal.send(Frame::DiscardCopy);
    }

    /// Takes in its messages until it is gone.
    fn listen(&self, edited: &Sender<Vec<FileContent>>) {
        for line in io::stdin().lines().map_while(io::Result::ok) {
            match serde_json::from_str(&line) {
                Ok(Message::Line(line)) => self.terminal.type_line(line),
                Ok(Message::Input(input)) => self.terminal.pass_on(input),
                Ok(Message::Edited(files)) => _ = edited.send(files),
                Ok(Message::CtrlC) => self.interrupt(),
                Err(_) => {}
            }
        }
        self.terminal.end_input();
        terminal::close_stdout();
        self.leaving.request();
    }

    /// Acts on its Ctrl-C. A client that may not cancel runs only leaves.
    fn interrupt(&self) {
        if !self.caller.may(Role::Operator) {
            warn("the run goes on, since cancelling it needs the role `operator`");
            return self.terminal.send(Frame::Exit(Exit::Cancelled));
        }
        if let Ok(ctrl_c) = ctrl_c() {
            ctrl_c.request();
        }
        self.leaving.request();
    }
}

/// Whether the run was made from a file that a client sent, whose later edits the server cannot see.
pub fn was_sent(home: &Home, run: &Run) -> bool {
    Path::new(&run.setup.source).starts_with(home.sent())
}
