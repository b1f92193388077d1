//! What the client and the server's copy of the binary say to each other, as lines of JSON.

use std::collections::BTreeMap;

use rondo_exec::attach::Input;
use rondo_machine::{Bytes, FileContent};
use rondo_runtime::runs::FilesToEdit;
use serde::{Deserialize, Serialize};

use crate::terminal::Screen;

/// A command, with what the server must know of the client to carry it out.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Request {
    /// Without the program's name.
    pub arguments: Vec<String>,
    /// The text of each file that the arguments name.
    pub files: BTreeMap<String, String>,
    /// An id, a name or a root.
    pub workspace: Option<String>,
    /// The git remotes of the client's checkout.
    pub remotes: Vec<String>,
    pub screen: Screen,
    /// The command has already begun this run, so only follow it.
    pub follow: Option<String>,
}

/// From the client, while the command is under way.
#[derive(Serialize, Deserialize)]
#[serde(tag = "type", content = "value", rename_all = "snake_case")]
pub enum Message {
    CtrlC,
    /// Unset at the end of the input.
    Line(Option<String>),
    /// What has come from a terminal that is lent. Unset once its person has gone.
    Input(Option<Input>),
    /// What the person has changed in the files of a [`Frame::Edit`].
    Edited(Vec<FileContent>),
}

/// To the client.
#[derive(Serialize, Deserialize)]
#[serde(tag = "type", content = "value", rename_all = "snake_case")]
pub enum Frame {
    Stdout(String),
    /// Output that is not UTF-8, such as part of a patch.
    StdoutBytes(Vec<u8>),
    Stderr(String),
    /// The run to follow if the connection breaks.
    Run(String),
    DiscardTyped,
    /// Asks for a [`Message::Line`].
    ReadLine,
    /// Asks for a [`Message::Input`] for each key, until [`Self::TakeBack`].
    Lend,
    /// What an agent's interface has printed.
    Show(Bytes),
    TakeBack,
    /// Asks for [`Message::Edited`].
    Edit(Box<FilesToEdit>),
    /// The run has those edits.
    DiscardCopy,
    Exit(crate::exit::Exit),
}
