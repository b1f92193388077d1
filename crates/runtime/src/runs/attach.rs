//! A person takes over an agent's conversation, from a terminal that may be anywhere.

use std::{fs, io};

use rondo_exec::attach::{Channel, Input};
use rondo_machine::{Attachment, Event, Reason, StepKind, StepPath, StepRecord, Wait};
use rondo_spec::config::Provider;
use serde::{Deserialize, Serialize};

use super::steer::{agent_under_way, latest_record};
use crate::access::Role;
use crate::{Caller, Error, Result, Run, RunStatus, Subject, engine, random_hex};

/// The file in a channel that holds its [`Holder`].
const HOLDER: &str = "holder.json";
const MAX_KIND_BYTES: usize = 64;

/// A person's hold on a step. It lapses when nothing has been sent for [`rondo_exec::attach::LEASE`].
pub struct Attached<'a> {
    caller: &'a Caller,
    run: &'a Run,
    pub id: String,
    pub step: StepPath,
    channel: Channel,
}

/// Whose a channel is.
#[derive(Serialize, Deserialize)]
struct Holder {
    by: String,
    step: StepPath,
}

/// Where an attachment stands.
#[derive(Debug, Clone, Serialize, utoipa::ToSchema)]
pub struct AttachmentView {
    pub id: String,
    pub step: StepPath,
    pub status: AttachmentStatus,
    /// Why it never opened, or ended other than by the person's wish.
    pub notes: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum AttachmentStatus {
    /// The agent has yet to come to a halt, or its interface to show anything.
    Pausing,
    Open,
    /// The interface has ended, and the step goes on.
    Closed,
    /// It never opened.
    Failed,
}

impl AttachmentStatus {
    pub fn has_ended(self) -> bool {
        matches!(self, Self::Closed | Self::Failed)
    }
}

/// Asks the agent at or inside `step` to pause. It does so at its next call of a tool, or at the end of its turn, and its
/// interface opens once [`Input::Terminal`] has been sent.
pub fn attach<'a>(caller: &'a Caller, run: &'a Run, step: Option<&str>) -> Result<Attached<'a>> {
    caller.check(Role::Operator, &run.workspace)?;
    let record = agent_under_way(caller, run, step)?;
    if let Some(why) = why_closed(&record) {
        return Err(Error::refused(format!("the conversation of `{}` cannot be opened: {why}", record.path))
            .with_hint(format!("`rondo steer {} TEXT` reaches it", run.id)));
    }
    if run.status == RunStatus::Interrupted {
        let hint = format!("run `rondo resume {} --detach` first", run.id);
        return Err(Error::refused(format!("nothing is driving run {}", run.id)).with_hint(hint));
    }
    let (id, holder) = (random_hex::<8>()?, Holder { by: caller.name(), step: record.path });
    let channel = Channel::at(&caller.runtime.home.run_dir(&run.id), &id);
    channel.create()?;
    fs::write(channel.dir().join(HOLDER), serde_json::to_vec(&holder).map_err(io::Error::from)?)?;
    let attachment = Attachment { id: id.clone(), by: holder.by };
    let attached = Attached { caller, run, id, step: holder.step, channel };
    attached.post(&Event::Attached { path: attached.step.clone(), attachment })?;
    Ok(attached)
}

/// The attachment with this id, if it is the caller's own and they have not left it.
pub fn attachment<'a>(caller: &'a Caller, run: &'a Run, id: &str) -> Result<Attached<'a>> {
    caller.check(Role::Operator, &run.workspace)?;
    let channel = Channel::at(&caller.runtime.home.run_dir(&run.id), id);
    let is_plain = id.bytes().all(|digit| digit.is_ascii_hexdigit());
    let stored = if is_plain { fs::read(channel.dir().join(HOLDER)).ok() } else { None };
    match stored.and_then(|bytes| serde_json::from_slice(&bytes).ok()) {
        Some(Holder { by, step }) if by == caller.name() => Ok(Attached { caller, run, id: id.into(), step, channel }),
        _ => Err(Error::not_found(Subject::Attachment, id)),
    }
}

/// Refuses what cannot be the type of a terminal.
pub fn check_terminal_kind(kind: &str) -> Result<()> {
    let is_plain = kind.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.+".contains(&byte));
    if !is_plain || !(1..=MAX_KIND_BYTES).contains(&kind.len()) {
        return Err(Error::field("terminal", "it is a name as in TERM, such as `xterm-256color`"));
    }
    Ok(())
}

/// Why the step has no conversation to open now, if so.
fn why_closed(record: &StepRecord) -> Option<String> {
    let provider = record.launches.iter().rev().find_map(|launch| launch.facts.as_ref()?.provider.as_deref());
    let has_interface = |name: &str| name.parse::<Provider>().is_ok_and(rondo_agents::has_interface);
    Some(match (provider, &record.wait) {
        _ if record.kind != StepKind::Agent => "it is a turn of a loop activity".into(),
        (Some(name), _) if !has_interface(name) => format!("the provider `{name}` has no terminal interface"),
        (_, None) => return None,
        (_, Some(wait)) => why_not_running(wait),
    })
}

fn why_not_running(wait: &Wait) -> String {
    match wait {
        Wait::Attached { by } => format!("{by} is attached to it already"),
        Wait::Person { .. } => "its agent waits for `rondo answer`".into(),
        Wait::Budget(limit) => format!("it waits for more budget ({limit})"),
        _ => "its agent is not running".into(),
    }
}

impl Attached<'_> {
    /// Passes on what came from the person's terminal.
    pub fn send(&self, input: &Input) -> Result<()> {
        if let Input::Terminal { kind, .. } = input {
            check_terminal_kind(kind)?;
        }
        Ok(self.channel.send(input)?)
    }

    /// A piece of what the interface has printed, from the byte at `offset` on.
    pub fn screen_from(&self, offset: u64) -> Result<Vec<u8>> {
        Ok(self.channel.screen_from(offset)?)
    }

    /// Once it says that the interface has ended, the screen is whole.
    pub fn view(&self) -> Result<AttachmentView> {
        let (status, notes) = self.standing()?;
        Ok(AttachmentView { id: self.id.clone(), step: self.step.clone(), status, notes })
    }

    fn standing(&self) -> Result<(AttachmentStatus, Vec<String>)> {
        let Self { caller, run, id, step, .. } = self;
        let run_status = engine::current(&caller.runtime, &run.id)?.status;
        let record = latest_record(caller, run, step)?.ok_or_else(|| Error::not_found(Subject::Step, step.as_str()))?;
        let opens_it =
            |reason: &Option<Reason>| matches!(reason, Some(Reason::Opened { attachment, .. }) if attachment == id);
        let failed = |why: String| (AttachmentStatus::Failed, vec![why]);
        Ok(match (record.launches.into_iter().rfind(|launch| opens_it(&launch.reason)), record.wait) {
            (Some(launch), _) if launch.finished_at.is_some() => {
                let notes = launch.facts.into_iter().flat_map(|facts| facts.notes).chain(launch.error).collect();
                let was_open = self.channel.screen_length()? > 0;
                (if was_open { AttachmentStatus::Closed } else { AttachmentStatus::Failed }, notes)
            }
            _ if run_status == RunStatus::Interrupted => failed(format!("nothing is driving run {} any more", run.id)),
            (Some(_), _) if self.channel.screen_length()? > 0 => (AttachmentStatus::Open, Vec::new()),
            _ if record.status.has_ended() => failed("it ended before it could be paused".into()),
            (Some(_), _) | (_, None | Some(Wait::Worker(_) | Wait::Retry { .. })) => {
                (AttachmentStatus::Pausing, Vec::new())
            }
            (_, Some(Wait::Attached { by })) if by == caller.name() => (AttachmentStatus::Pausing, Vec::new()),
            (_, Some(wait)) => failed(why_not_running(&wait)),
        })
    }

    /// Ends the interface if it is open, and lets the step go on.
    pub fn leave(self) -> Result<()> {
        self.channel.remove();
        if self.caller.runtime.stored_run(&self.run.id)?.status.has_ended() {
            return Ok(());
        }
        self.post(&Event::Detached { path: self.step.clone(), id: self.id.clone() })
    }

    fn post(&self, event: &Event) -> Result<()> {
        let runtime = &self.caller.runtime;
        runtime.store.post_for_later(self.run.key, event, runtime.now())?;
        engine::wake(runtime, self.run)
    }
}
