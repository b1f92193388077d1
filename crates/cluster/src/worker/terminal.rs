//! Keeps the channel of an attached interface in step with the server's, where its person is.

use std::time::{Duration, Instant};

use rondo_exec::attach::Channel;
use rondo_machine::Bytes;
use rondo_runtime::Result;
use rondo_sandbox::Stop;

use super::Worker;
use crate::wire::{Claim, FromPerson, ToPerson};

/// The pause between two exchanges while the screen changes, and once it has not for [`LULL`].
const BUSY_PAUSE: Duration = Duration::from_millis(30);
const IDLE_PAUSE: Duration = Duration::from_millis(150);
const LULL: Duration = Duration::from_secs(3);

impl Worker {
    /// Does `work`, which is the launch that opens an interface for the attachment `id`.
    pub(super) fn relaying<T>(&self, claim: &Claim, id: &str, work: impl FnOnce() -> T) -> Result<T> {
        let (channel, done) = (Channel::at(&self.home.run_dir(&claim.run), id), Stop::default());
        channel.create()?;
        Ok(std::thread::scope(|scope| {
            scope.spawn(|| {
                if let Err(error) = self.relay(claim, &channel, &done) {
                    tracing::warn!(%error, run = claim.run, "cannot relay a terminal");
                }
                channel.remove();
            });
            let worked = work();
            done.request();
            worked
        }))
    }

    /// Returns when the person has left, or the work is `done` and the server has all of its screen.
    fn relay(&self, claim: &Claim, channel: &Channel, done: &Stop) -> Result<()> {
        let (mut screen_offset, mut shown_at) = (0, Instant::now());
        loop {
            let is_last = done.is_requested();
            let screen = Bytes(channel.screen_from(screen_offset)?);
            let sent = ToPerson { screen, screen_offset, input_offset: channel.input_length()? };
            let answer: Option<FromPerson> = self.link.ask("terminal", &(claim, &sent))?;
            let Some(FromPerson { input, screen_length }) = answer else { return Ok(()) };
            channel.add_input(&input.0)?;
            screen_offset = screen_length;
            if !sent.screen.0.is_empty() {
                shown_at = Instant::now();
            } else if is_last {
                return Ok(());
            }
            let _ = done.sleep(if shown_at.elapsed() < LULL { BUSY_PAUSE } else { IDLE_PAUSE });
        }
    }
}
