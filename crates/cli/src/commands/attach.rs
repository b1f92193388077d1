//! `rondo attach`.

use std::sync::mpsc::RecvTimeoutError;
use std::time::{Duration, Instant};

use rondo_exec::attach::Input;
use rondo_runtime::runs::{self, Attached, AttachmentStatus, AttachmentView};
use rondo_runtime::{Error, Result};

use super::RunName;
use crate::app::Global;
use crate::exit::Exit;
use crate::standing;
use crate::terminal::{self, Screen, Tone, note, warn};

/// How often the screen is looked at, and how often the run.
const SCREEN_EVERY: Duration = Duration::from_millis(10);
const RUN_EVERY: Duration = Duration::from_millis(250);
const CTRL_C: u8 = 3;

/// Pause a running agent, and open its conversation in its CLI's own interface. The run goes on when you leave
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    run: RunName,
    /// The path or id of the agent's step, when several are under way
    step: Option<String>,
}

pub fn run(args: Args, global: Global) -> Result<Exit> {
    let app = global.open()?;
    let run = app.find_run(&args.run.name)?;
    let screen = Screen::current();
    if global.json || !screen.is_attended || !screen.stdout_is_terminal {
        return Err(Error::invalid("`rondo attach` needs a terminal, and takes no `--json`")
            .with_hint(format!("`rondo steer {} TEXT` reaches the agent without one", run.id)));
    }
    let attached = runs::attach(&app.caller, &run, args.step.as_deref())?;
    let step = attached.step.clone();
    note(Tone::Faint.on(format!("Pausing `{step}`, as soon as its agent is not waiting for the model.")));
    let ended = talk(&attached);
    terminal::current().take_back();
    attached.leave()?;
    let Some(AttachmentView { status, notes, .. }) = ended? else { return Ok(Exit::Cancelled) };
    if status == AttachmentStatus::Failed {
        return Err(Error::refused(format!("the conversation of `{step}` was not opened: {}", notes.join("; ")))
            .with_hint(format!("`rondo show {}` tells where the run stands", run.id)));
    }
    if !notes.is_empty() {
        notes.iter().for_each(warn);
        note("The files stay as they are.");
        note(standing::next([(format!("rondo show {}", run.id), "see where the run stands")]));
        return Ok(Exit::Done);
    }
    note(runs::why_left(&app.caller, &run)?.unwrap_or_else(|| format!("`{step}` goes on with the files as they are.")));
    note(standing::next([(format!("rondo logs {} -f", run.id), "follow it")]));
    Ok(Exit::Done)
}

/// Carries keys and the screen until the interface has ended. `None` if the person went away first.
fn talk(attached: &Attached) -> Result<Option<AttachmentView>> {
    let terminal = terminal::current();
    let keyboard = terminal.lend()?;
    let (mut shown, mut looked_at) = (0, Instant::now());
    loop {
        match keyboard.recv_timeout(SCREEN_EVERY) {
            // What is typed before the interface shows is not meant for it.
            Ok(Some(Input::Keys(keys))) if shown == 0 => {
                if keys.0.contains(&CTRL_C) {
                    return Ok(None);
                }
            }
            Ok(Some(input)) => attached.send(&input)?,
            Err(RecvTimeoutError::Timeout) => {}
            Ok(None) | Err(RecvTimeoutError::Disconnected) => return Ok(None),
        }
        let mut ended = None;
        if looked_at.elapsed() >= RUN_EVERY {
            (ended, looked_at) = (Some(attached.view()?).filter(|view| view.status.has_ended()), Instant::now());
        }
        let printed = attached.screen_from(shown)?;
        if !printed.is_empty() {
            terminal.show(&printed)?;
            shown += printed.len() as u64;
        } else if ended.is_some() {
            return Ok(ended);
        }
    }
}
