//! What a launch spends from: a provider's account, which may be out of quota, and a share of the run's budget.

use rondo_agents::{AgentCall, pauses_at_cost, pauses_at_tokens};
use rondo_exec::Request;
use rondo_machine::{Ending, Failure, Metering, Millis, Outcome, Pause, PauseScope, Reason, Share, Work};
use rondo_spec::config::{Config, Crew, Provider};
use rondo_store::ShareRequest;

use super::prepare::{Preparer, player};
use crate::definitions::crews;

/// A pause that ends sooner than this is waited out, since another crew would have to begin the step again.
const WORTH_A_FALLBACK_MS: i64 = 10_000;

/// The provider account that a launch spends from.
#[derive(Debug, Clone)]
pub struct Account {
    /// The name under which the whole account is paused.
    whole: String,
    /// The name under which it is paused for the launch's model alone.
    model: String,
    /// Whether another crew may take the launch during a pause.
    has_fallback: bool,
}

impl Account {
    /// The account of a launch that calls a model.
    pub fn of(request: &Request) -> Option<Self> {
        match (&request.agent, &request.launch.work) {
            (Some(call), _) => Some(Self::of_crew(&call.crew)),
            (None, Work::Loop(work)) => {
                let endpoint = player(work)?.endpoint.as_ref()?;
                let whole = crews::model_account(endpoint);
                Some(Self { model: format!("{whole} {}", endpoint.name), whole, has_fallback: false })
            }
            _ => None,
        }
    }

    fn of_crew(crew: &Crew) -> Self {
        let whole = crews::account(crew);
        let model = format!("{whole} {}", crew.model.as_deref().unwrap_or_default());
        Self { whole, model, has_fallback: !crew.fallback.is_empty() }
    }

    /// Ends `pause` at once if another crew can take the launch, which is then prepared again.
    fn shorten(&self, pause: &mut Pause, now: Millis) {
        if self.has_fallback && pause.until - now > WORTH_A_FALLBACK_MS {
            pause.until = now;
        }
    }
}

impl Preparer {
    /// The longest pause that covers the account.
    fn pause_of(&self, account: &Account, now: Millis) -> Result<Option<Pause>, rondo_store::Error> {
        let store = &self.runtime.store;
        let pauses = [store.pause_of(&account.whole, now)?, store.pause_of(&account.model, now)?];
        Ok(pauses.into_iter().flatten().max_by_key(|pause| pause.until))
    }

    /// How long a launch on this account must be put off, if at all.
    pub fn held_back(&self, account: &Account) -> Result<Option<Pause>, rondo_store::Error> {
        let now = self.runtime.now();
        let mut pause = self.pause_of(account, now)?;
        if let Some(pause) = &mut pause {
            account.shorten(pause, now);
        }
        Ok(pause)
    }

    /// Holds back the other launches that a provider's refusal concerns.
    pub fn note_quota(&self, account: Option<&Account>, outcome: &mut Outcome) {
        let (Some(account), Ending::Again(continuation)) = (account, &mut outcome.ending) else { return };
        let Reason::Quota(pause) = &mut continuation.reason else { return };
        let name = match pause.scope {
            PauseScope::Account => &account.whole,
            PauseScope::Model => &account.model,
            PauseScope::Launch => return,
        };
        // If this is lost, they only find the limit for themselves.
        if self.runtime.store.pause_account(name, pause).is_ok() {
            account.shorten(pause, self.runtime.now());
        }
    }

    /// Gives a call to the first of its crew and that crew's fallbacks that has quota. If none has, it goes to the one
    /// whose pause ends first, and waits for that. A call that is `bound_to` a provider goes to no other.
    pub(super) fn with_fallback(
        &self,
        config: &Config,
        mut call: AgentCall,
        bound_to: Option<Provider>,
    ) -> Result<AgentCall, Failure> {
        if call.crew.fallback.is_empty() {
            return Ok(call);
        }
        let (now, fallback) = (self.runtime.now(), call.crew.fallback.clone());
        let others = fallback.iter().filter_map(|name| Some((name.clone(), config.crew(name).ok()?)));
        let mut candidates = Vec::new();
        for (name, crew) in [(call.crew_name.clone(), call.crew.clone())].into_iter().chain(others) {
            let pause = self.pause_of(&Account::of_crew(&crew), now)?;
            let free_at = pause.map(|pause| pause.until).filter(|until| until - now > WORTH_A_FALLBACK_MS);
            candidates.push((free_at, name, crew));
        }
        candidates.retain(|(_, _, crew)| bound_to.is_none_or(|provider| crew.provider == provider));
        let Some((free_at, name, crew)) = candidates.into_iter().min_by_key(|(free_at, ..)| *free_at) else {
            return Ok(call);
        };
        call.crew = Crew { fallback: if free_at.is_none() { fallback } else { Vec::new() }, ..crew };
        if name != call.crew_name {
            call.fallback_for = Some(std::mem::replace(&mut call.crew_name, name));
        }
        Ok(call)
    }

    /// Sets a share of the budget aside for a launch that calls a model. `None` if it must wait until another has ended.
    pub fn reserve_share(
        &self,
        request: &Request,
        spending_launches: usize,
    ) -> Result<Option<Share>, rondo_store::Error> {
        let metering = |is_live| if is_live { Metering::Live } else { Metering::AtEnd };
        let (crew, cost, tokens) = match (&request.agent, &request.launch.work) {
            (Some(call), _) => {
                (&call.crew_name, metering(pauses_at_cost(&call.crew)), metering(pauses_at_tokens(&call.crew)))
            }
            (None, Work::Loop(work)) if let Some(player) = player(work) => {
                (&player.requested_model, Metering::AtEnd, Metering::AtEnd)
            }
            _ => return Ok(Some(Share::default())),
        };
        let request = ShareRequest { launch: request.launch.id, crew, cost, tokens, spending_launches };
        self.runtime.store.reserve_share(&self.run, request, self.runtime.now())
    }
}
