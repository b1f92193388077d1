//! The agent's side of the gate.

use std::io::{self, BufReader, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};

use rondo_machine::{Code, Failure};
use serde_json::Value;

use super::{Ask, SOCKET_VARIABLE, Tool, Tools};

pub struct Client {
    socket: PathBuf,
}

impl Client {
    pub fn at(socket: &Path) -> Self {
        Self { socket: socket.to_owned() }
    }

    /// The gate of the agent that this process runs under, also when it was started with a cleared environment.
    pub fn from_env() -> Option<Self> {
        rondo_sandbox::process::inherited(SOCKET_VARIABLE).map(|socket| Self { socket: socket.into() })
    }

    pub(super) fn ask(&self, ask: &Ask) -> Result<Value, Failure> {
        let exchange = || -> io::Result<Result<Value, Failure>> {
            let mut stream = UnixStream::connect(&self.socket)?;
            stream.write_all(&serde_json::to_vec(ask)?)?;
            stream.shutdown(Shutdown::Write)?;
            Ok(serde_json::from_reader(BufReader::new(stream))?)
        };
        exchange().map_err(|error| {
            Failure::new(Code::Io, format!("cannot reach the step's tools at {}: {error}", self.socket.display()))
                .with_hint("they are served only while the step's agent runs")
        })?
    }
}

impl Tools for Client {
    fn list(&self) -> Result<Vec<Tool>, Failure> {
        Ok(serde_json::from_value(self.ask(&Ask::List)?).map_err(io::Error::from)?)
    }

    fn call(&self, name: &str, arguments: Value) -> Result<Value, Failure> {
        self.ask(&Ask::Call { name: name.into(), arguments })
    }
}
