//! One look at a pull request, and the wait that may follow it.
//!
//! A step that waits holds no process. The tick compares the pull request with what the step has seen, and wakes it when
//! that has changed. The step then looks for itself, so every decision rests on one fresh look.

use std::time::{Duration, SystemTime};

use rondo_git::Repo;
use rondo_git::forge::{Forge, ForgeError, ForgeResult, Glance, PullState};
use rondo_machine::{Awaited, Code, Continuation, Ending, Failure, Payload, Reason};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::news::{Follower, PullRequestNews, Waiting, key_of};
use super::{forge_of, number_of};
use crate::Context;
use crate::actions::git::{wanted, working_tree};

/// The pause after the forge has first not answered. Each further one is twice as long.
const FIRST_PAUSE: Duration = Duration::from_secs(2);
const LONGEST_PAUSE: Duration = Duration::from_secs(900);

/// What a step keeps from one look to the next. It may be lost, as by a resume, so nothing is done twice without it.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Memo {
    /// The commit that the rest is about, and when it was first seen.
    pub head: String,
    pub since: Option<SystemTime>,
    /// The pipelines that have been told to run again.
    pub reruns: Vec<u64>,
    /// The checks that have been seen to fail on the base too.
    pub failed_on_base: Vec<String>,
    /// Whether it has been in the forge's merge queue.
    pub was_queued: bool,
    /// Whether the pull request's receipt has been seen to be about this commit.
    pub has_receipt: bool,
    /// How often in a row the forge has not answered.
    outages: u32,
}

impl Memo {
    /// For how long the commit has been known.
    pub fn age(&self) -> Duration {
        self.since.and_then(|since| since.elapsed().ok()).unwrap_or_default()
    }
}

/// What follows from a look.
pub enum Next {
    Done(Value),
    Wait(Pause),
}

pub struct Pause {
    /// It reads on from "waiting for".
    pub about: String,
    /// Whether it waits for a machine, and not for a person.
    pub is_soon: bool,
    /// When to look again even if nothing seems to have changed.
    pub again_in: Option<Duration>,
}

impl Pause {
    pub fn for_machine(about: impl Into<String>) -> Self {
        Self { about: about.into(), is_soon: true, again_in: None }
    }

    pub fn for_person(about: impl Into<String>) -> Self {
        Self { is_soon: false, ..Self::for_machine(about) }
    }

    pub fn at_most(self, time: Duration) -> Self {
        Self { again_in: Some(time), ..self }
    }
}

impl From<Pause> for ForgeResult<Next> {
    fn from(pause: Pause) -> Self {
        Ok(Next::Wait(pause))
    }
}

/// A step's look at its pull request.
pub struct Look<'a> {
    pub context: &'a Context,
    pub repo: &'a Repo,
    pub forge: &'a Forge,
    pub glance: Glance,
    pub memo: &'a mut Memo,
    pub follower: Option<Follower>,
}

/// Does `work` with the forge. While that is away or takes no requests, the step waits and then does it again.
pub fn patiently(
    context: &Context,
    work: impl FnOnce(&Repo, &Forge, &mut Memo) -> ForgeResult<Next>,
) -> Result<Ending, Failure> {
    let mut memo: Memo = match &context.request.launch.continuation {
        Some(Continuation { reason: Reason::Woken, conversation: Some(memo) }) => memo.load(&*context.host)?,
        _ => Memo::default(),
    };
    let repo = working_tree(context)?;
    let outages = std::mem::take(&mut memo.outages);
    let pause = match work(&repo, &forge_of(context, &repo)?, &mut memo) {
        Ok(Next::Done(output)) => return context.done(&output),
        Ok(Next::Wait(pause)) => pause,
        Err(ForgeError::Limited(time)) => rate_limit(time),
        Err(ForgeError::Unavailable(why)) => {
            memo.outages = outages + 1;
            let time = FIRST_PAUSE.saturating_mul(2_u32.saturating_pow(outages)).min(LONGEST_PAUSE);
            Pause::for_machine(format!("GitHub to answer ({why})")).at_most(time)
        }
        Err(other) => return Err(other.into()),
    };
    wait(context, pause, &memo)
}

/// The ending of work that is safe to repeat. After a rate limit the step waits, and is then launched again.
pub fn past_rate_limits(context: &Context, ended: ForgeResult<Ending>) -> Result<Ending, Failure> {
    match ended {
        Err(ForgeError::Limited(time)) => wait(context, rate_limit(time), &Memo::default()),
        other => Ok(other?),
    }
}

fn rate_limit(time: Duration) -> Pause {
    Pause::for_machine("the end of GitHub's rate limit").at_most(time)
}

fn wait(context: &Context, Pause { about, again_in, .. }: Pause, memo: &Memo) -> Result<Ending, Failure> {
    Ok(Ending::Wait(Awaited::News {
        key: key_of(context),
        about,
        again_in_ms: again_in.map(|time| time.as_millis() as u64),
        memo: Payload::store(&json!(memo), &*context.host)?,
    }))
}

/// Looks at the step's pull request, has `decide` say what follows, and tells the store of both.
pub fn watch(context: &Context, decide: impl FnOnce(&mut Look) -> ForgeResult<Next>) -> Result<Ending, Failure> {
    patiently(context, |repo, forge, memo| {
        let glance = forge.glance(number_of(context, repo, forge)?)?;
        if memo.head != glance.pull.head_sha {
            *memo = Memo { head: glance.pull.head_sha.clone(), since: Some(SystemTime::now()), ..Memo::default() };
        }
        super::require_own(forge, &glance.pull)?;
        let mut look = Look { context, repo, forge, glance, memo, follower: None };
        let mut next = if_wanted(&mut look, decide);
        let Look { glance, follower, .. } = look;
        let mut news = PullRequestNews { follower, ..PullRequestNews::of(context, repo, forge, &glance.pull)? };
        if let Ok(Next::Wait(Pause { about, is_soon, .. })) = &mut next {
            let launch = context.request.launch.id;
            news.waiting = Some(Waiting { launch, about: about.clone(), seen: glance.seen(), is_soon: *is_soon });
            *about += &format!(" (pull request {})", glance.pull.number);
        }
        news.checks = Some(glance.checks);
        news.tell(context)?;
        next
    })
}

/// Has `decide` say what follows, unless the work has been taken back. No merge queue may go on with it then.
fn if_wanted(look: &mut Look, decide: impl FnOnce(&mut Look) -> ForgeResult<Next>) -> ForgeResult<Next> {
    if look.glance.pull.state != PullState::Open {
        return decide(look);
    }
    match wanted::require(look.context) {
        Ok(()) => decide(look),
        Err(ForgeError::Failed(failure)) if failure.code == Code::Rejected => {
            let queue = look.forge.merge_queue(look.glance.pull.number)?;
            // It may be its own merge that has just closed the issue.
            if !queue.is_still_open {
                return Pause::for_machine("another look").at_most(FIRST_PAUSE).into();
            }
            look.forge.leave_queue(&queue)?;
            Err(failure.into())
        }
        Err(other) => Err(other),
    }
}
