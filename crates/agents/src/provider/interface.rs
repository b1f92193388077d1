//! A program's own terminal interface, opened for a person. What it spends is followed, and ends it at the budget.

use std::os::fd::OwnedFd;
use std::process::Command;
use std::time::{Duration, Instant};

use rondo_machine::{Failure, Usage};
use rondo_sandbox::process::{Flow, Options, Stdin};

use super::invocation::Invocation;
use crate::conversation::Conversation;
use crate::report::{Tally, TurnReport};

/// For how long a cost or a count of tokens may be unknown under a limit on it. Programs write them down a moment late.
const LONGEST_UNKNOWN: Duration = Duration::from_secs(15);

/// The terminal at which a person sits.
pub struct PersonsTerminal<'a> {
    pub device: OwnedFd,
    /// Its type, as `TERM` names it.
    pub kind: &'a str,
    pub has_left: &'a dyn Fn() -> bool,
}

/// An interface that has ended.
pub struct ClosedInterface {
    /// What the next turn goes on from.
    pub conversation: Conversation,
    pub usage: Usage,
    /// What the person should know of its end.
    pub notes: Vec<String>,
}

/// How to open one session of a program.
pub(crate) struct Interface {
    pub command: Command,
    pub meter: Box<dyn Meter>,
}

/// Finds out from a program's own files what its interface spends.
pub(crate) trait Meter {
    /// Brings `report` up to date, while the interface is open.
    fn read(&mut self, invocation: &Invocation, report: &mut TurnReport);

    /// The same once it has ended. Gives what the session's own totals have gained, where that may not be all.
    fn close(&mut self, invocation: &Invocation, report: &mut TurnReport) -> Option<Tally> {
        self.read(invocation, report);
        None
    }
}

impl Interface {
    /// Runs the interface until the person leaves it, or it has spent the launch's share of the budget.
    pub fn run(self, invocation: &Invocation, terminal: PersonsTerminal) -> Result<ClosedInterface, Failure> {
        let Self { mut command, mut meter } = self;
        command.env("TERM", terminal.kind);
        let (share, price) = (invocation.runner.share(), invocation.crew().price);
        let mut conversation = invocation.conversation.clone();
        conversation.has_counted_interface = false;
        invocation.runner.save_conversation(&conversation)?;
        let mut report = TurnReport { session: conversation.session.clone(), ..TurnReport::default() };
        let (mut stopped_for, mut known_at) = (None, Instant::now());
        let mut is_cut_off = false;
        let on_tick = &mut || {
            if stopped_for.is_none() && share.limits_spending() {
                meter.read(invocation, &mut report);
                let usage = nothing_if_idle(conversation.usage_of(&report, price));
                let lacks_cost = share.cost_usd.is_some() && usage.unpriced_calls > 0;
                if !lacks_cost && usage.uncounted_calls == 0 {
                    known_at = Instant::now();
                }
                if share.is_used_up(usage) {
                    stopped_for = Some("the interface was closed, since it had spent its share of the budget");
                } else if known_at.elapsed() > LONGEST_UNKNOWN {
                    stopped_for = Some("the interface was closed, since it did not tell what it spent of the budget");
                }
            }
            is_cut_off |= stopped_for.is_some() || (terminal.has_left)();
            if is_cut_off { Flow::EndAfter(Duration::ZERO) } else { Flow::Continue }
        };
        let options = Options { stdin: Stdin::Terminal(terminal.device), on_tick: Some(on_tick), ..Options::default() };
        let finished = invocation.runner.run(command, options);

        // No interface tells of a call that is under way.
        report.has_uncounted_call |= is_cut_off;
        let usage = match meter.close(invocation, &mut report) {
            Some(saved) => conversation.advance_by(&report, saved, price),
            None => conversation.advance(&report, price),
        };
        conversation.has_counted_interface = true;
        let failure = finished.map_or_else(Some, |finished| finished.failure(invocation.name()));
        let notes = stopped_for.map(String::from).into_iter().chain(failure.map(|failure| failure.message)).collect();
        Ok(ClosedInterface { conversation, usage: nothing_if_idle(usage), notes })
    }
}

/// `usage`, without the unknown price of calls that were never made.
fn nothing_if_idle(usage: Usage) -> Usage {
    let is_idle = usage.input_tokens == 0 && usage.output_tokens == 0 && usage.uncounted_calls == 0;
    if is_idle { Usage { unpriced_calls: 0, ..usage } } else { usage }
}
