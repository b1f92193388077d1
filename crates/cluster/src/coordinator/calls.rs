//! What a launch on a worker needs of the store while it runs: blobs, logs, mail, a terminal, tools and the audit trail.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;

use rondo_exec::Host;
use rondo_exec::attach::Channel;
use rondo_exec::gate::Tools;
use rondo_machine::{BlobRef, Blobs, Bytes, Code, Event, Failure, Launch, Mail};
use rondo_runtime::tools::{Session, StepHost};
use rondo_runtime::{Error, Result, Subject, Workspace};
use rondo_sandbox::logs;
use serde_json::{Value, json};

use super::Coordinator;
use crate::wire::{Asks, Claim, FromPerson, HostCall, LogPlace, ToPerson};

impl Coordinator {
    pub(crate) fn put_blob(&self, bytes: &[u8]) -> Result<BlobRef> {
        Ok(self.store.blobs.put(bytes)?)
    }

    pub(crate) fn get_blob(&self, blob: &BlobRef) -> Result<Vec<u8>> {
        self.store.blobs.get(blob).map_err(|error| match error.kind() {
            io::ErrorKind::NotFound | io::ErrorKind::Other => Error::not_found(Subject::Blob, &blob.0),
            _ => error.into(),
        })
    }

    /// Writes a piece of a launch's log, and gives the log's length here, from which the worker goes on. Gives `None`
    /// once the launch is not that host's.
    pub(crate) fn add_log(&self, claim: &Claim, place: &LogPlace, bytes: &[u8]) -> Result<Option<u64>> {
        let LogPlace { name, offset } = place;
        if !logs::ALL.contains(&name.as_str()) {
            return Err(Error::not_found(Subject::Log, name));
        }
        if !self.with_run(&claim.run, |loaded| Ok(loaded.claimed(claim).is_some()))? {
            return Ok(None);
        }
        let dir = self.runtime.home().launch_dir(&claim.run, claim.launch);
        fs::create_dir_all(&dir)?;
        let file = File::options().write(true).create(true).truncate(false).open(dir.join(name))?;
        if *offset <= file.metadata()?.len() {
            file.write_all_at(bytes, *offset)?;
        }
        Ok(Some(file.metadata()?.len()))
    }

    /// Journals which messages have reached a launch's agent, and gives its mail. `None` once it is not that host's.
    pub(crate) fn exchange_mail(&self, claim: &Claim, delivered: Vec<String>) -> Result<Option<Mail>> {
        self.with_run(&claim.run, |loaded| {
            let Some(pending) = loaded.claimed(claim) else { return Ok(None) };
            let (path, mail) = (pending.launch.path.clone(), pending.launch.mail.clone());
            if !delivered.is_empty() {
                for id in delivered {
                    loaded.journal.apply(Event::Delivered { path: path.clone(), id });
                }
                loaded.commit()?;
            }
            Ok(Some(mail))
        })
    }

    /// Passes the screen of a launch's interface to its person, and gives their input. `None` once they have left.
    pub(crate) fn relay_terminal(&self, claim: &Claim, sent: &ToPerson) -> Result<Option<FromPerson>> {
        self.with_run(&claim.run, |loaded| {
            let Some(id) = loaded.claimed(claim).and_then(|pending| pending.launch.attachment()) else {
                return Ok(None);
            };
            let channel = Channel::at(&self.runtime.home().run_dir(&claim.run), id);
            let exchange = || -> io::Result<FromPerson> {
                if channel.screen_length()? == sent.screen_offset {
                    channel.add_to_screen(&sent.screen.0)?;
                }
                let input = Bytes(channel.input_from(sent.input_offset)?);
                Ok(FromPerson { input, screen_length: channel.screen_length()? })
            };
            Ok(exchange().ok())
        })
    }

    /// Answers a launch's call. One that was answered before gets the same answer.
    pub fn call(&self, claim: &Claim, HostCall { id, asks }: HostCall) -> Result<Result<Value, Failure>> {
        let found = self.with_run(&claim.run, |loaded| {
            let Some(pending) = loaded.claimed(claim) else { return Ok(None) };
            Ok(Some((loaded.preparer.run.key, loaded.preparer.workspace.clone(), pending.launch.clone())))
        })?;
        let Some((run_key, workspace, launch)) = found else {
            return Ok(Err(Failure::new(Code::Cancelled, "this step has ended, or has moved to another host")));
        };
        if let Some(answer) = self.store.answer_to_call(run_key, claim.launch, &id)? {
            return Ok(answer);
        }
        // For a crash before the answer is noted: what adds a task or starts a run does so once by itself.
        let once = format!("{}/{}/{id}", claim.run, claim.launch);
        let answer = self.answer(&claim.run, &workspace, &launch, asks, once);
        self.store.note_call(run_key, claim.launch, &id, &answer)?;
        Ok(answer)
    }

    fn answer(
        &self,
        run: &str,
        workspace: &Workspace,
        launch: &Launch,
        asks: Asks,
        once: String,
    ) -> Result<Value, Failure> {
        let host = StepHost::new(self.runtime.clone(), workspace.clone(), run, launch);
        let shell = Session::of_step(&self.runtime, workspace, run, launch.path.as_str());
        match asks {
            Asks::Tool { name, arguments } => host.call_tool_once(&name, arguments, Some(once)),
            Asks::ShellTool { name, arguments } => shell.once(once).call(&name, arguments),
            Asks::ShellTools => Ok(json!(shell.list()?)),
            Asks::Receipt(pending) => Ok(host.receipt(pending)?.into()),
            Asks::HostRules => Ok(json!(host.host_rules()?)),
            Asks::LearnHost(name) => host.learn_host(&name).map(|()| Value::Null),
            Asks::Audit(event) => {
                host.audit(event)?;
                Ok(Value::Null)
            }
        }
    }
}
