//! What a launch on a worker needs of the store while it runs: blobs, logs, tools and the audit trail.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;

use rondo_exec::Host;
use rondo_exec::gate::Tools;
use rondo_exec::logs;
use rondo_machine::{BlobRef, Blobs, Code, Failure};
use serde_json::{Value, json};

use super::Coordinator;
use crate::tools::Session;
use crate::wire::{Asks, Call, Claim, LogPlace};
use crate::{Error, Result};

impl Coordinator {
    pub fn put_blob(&self, bytes: &[u8]) -> Result<BlobRef> {
        Ok(self.runtime.store.blobs.put(bytes)?)
    }

    pub fn get_blob(&self, name: String) -> Result<Vec<u8>> {
        self.runtime.store.blobs.get(&BlobRef(name.clone())).map_err(|error| match error.kind() {
            std::io::ErrorKind::NotFound | std::io::ErrorKind::Other => Error::not_found("blob", &name),
            _ => error.into(),
        })
    }

    /// Gives the log's length here, from which the worker goes on. `None` once the launch is not its host's.
    pub fn add_log(&self, claim: &Claim, LogPlace { name, offset }: &LogPlace, bytes: &[u8]) -> Result<Option<u64>> {
        if !logs::ALL.contains(&name.as_str()) {
            return Err(Error::not_found("log", name));
        }
        if !self.with_run(&claim.run, |live| Ok(live.own(claim).is_some()))? {
            return Ok(None);
        }
        let dir = self.runtime.home.launch_dir(&claim.run, claim.launch);
        fs::create_dir_all(&dir)?;
        let file = File::options().write(true).create(true).truncate(false).open(dir.join(name))?;
        if *offset <= file.metadata()?.len() {
            file.write_all_at(bytes, *offset)?;
        }
        Ok(Some(file.metadata()?.len()))
    }

    /// A call that was answered before gets the same answer.
    pub fn call(&self, claim: &Claim, Call { id, asks }: Call) -> Result<Result<Value, Failure>> {
        let found = self.with_run(&claim.run, |live| {
            Ok(live.own(claim).map(|pending| (live.setting.host(&pending.launch), live.setting.run.key)))
        })?;
        let Some((mut host, run)) = found else {
            return Ok(Err(Failure::new(Code::Cancelled, "this step has ended, or has moved to another host")));
        };
        if let Some(answer) = self.runtime.store.answer_to_call(run, claim.launch, &id)? {
            return Ok(answer);
        }
        // For a crash before the answer is noted: what adds a task or starts a run does so once by itself.
        host.once = Some(format!("{}/{}/{id}", claim.run, claim.launch));
        let mut shell = Session::of_step(&self.runtime, &host.workspace, &claim.run, host.step.as_str());
        shell.once.clone_from(&host.once);
        let answer = match asks {
            Asks::Tool { name, arguments } => host.call_tool(&name, arguments),
            Asks::ShellTool { name, arguments } => shell.call(&name, arguments),
            Asks::ShellTools => shell.list().map(|tools| json!(tools)),
            Asks::Audit { event, detail } => host.audit(&event, detail).map(|()| Value::Null),
        };
        self.runtime.store.note_call(run, claim.launch, &id, &answer)?;
        Ok(answer)
    }
}
