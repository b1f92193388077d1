//! A driver with a virtual clock, for which a [`World`] plays every launch and every person.
//!
//! What happens at the same moment happens in the order in which the steps started, so a run is the same each time.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};
use std::io;
use std::sync::Arc;

use rondo_spec::frozen::FrozenJob;

use crate::{
    BlobRef, Blobs, Code, Command, Entry, Evaluator, Event, Failure, Launch, Machine, Message, Millis, Mismatch,
    Outcome, Standing, StepPath, StepRecord, Unexpected, Unresolved, Wait,
};

/// Everything outside the machine. `None` is an answer that never comes.
pub trait World {
    /// Called once for each launch, however often the engine restarts.
    fn launch(&mut self, launch: &Launch) -> Option<Answer>;
    /// Called once for each question to a person.
    fn ask(&mut self, step: &StepRecord) -> Option<Answer>;
    /// Called after [`Self::launch`]: what people tell that launch's agent as it begins.
    fn steer(&mut self, _launch: &Launch) -> Vec<Message> {
        Vec::new()
    }
}

/// How a launch or question ends, and when.
#[derive(Debug, Clone)]
pub struct Answer {
    /// How long it takes. A launch that takes longer than it is allowed times out instead.
    pub after_ms: u64,
    pub outcome: Outcome,
}

/// Blobs that are kept in memory.
#[derive(Debug, Default)]
pub struct MemoryBlobs(RefCell<Vec<Vec<u8>>>);

/// Why a journal did not bring the run back.
#[derive(Debug, thiserror::Error)]
pub enum ReplayError {
    #[error("a stored event is unreadable: {0}")]
    Unreadable(#[from] serde_json::Error),
    #[error(transparent)]
    Unresolved(#[from] Unresolved),
    #[error(transparent)]
    Mismatch(#[from] Mismatch),
    #[error(transparent)]
    Unexpected(#[from] Unexpected),
}

/// When something is due: the time, the serial of its step, and its launch or question (zero for a timer).
type Due = (Millis, u64, u64);

/// One run, with all that an engine and a store would hold for it.
pub struct Simulation<'a> {
    pub machine: Machine,
    pub now: Millis,
    pub journal: Vec<Entry>,
    first_job: Arc<FrozenJob>,
    evaluator: Evaluator,
    blobs: &'a dyn Blobs,
    records: HashMap<StepPath, StepRecord>,
    /// The last records of steps whose path a later step has taken. A store keeps these too.
    superseded: Vec<StepRecord>,
    /// What the engine holds in memory, and loses when it stops.
    evaluations: BTreeMap<u64, StepPath>,
    launches: BTreeMap<u64, Launch>,
    /// What outlives the engine, as step processes and people do. Timers are here too, and are set again.
    due: BTreeMap<Due, Event>,
    running: HashMap<u64, (Due, StepPath)>,
    /// Messages on their way to agents, which take no time.
    post: VecDeque<Event>,
    unasked: BTreeMap<u64, StepRecord>,
    asked: HashSet<u64>,
}

impl Blobs for MemoryBlobs {
    fn put(&self, bytes: &[u8]) -> io::Result<BlobRef> {
        let mut blobs = self.0.borrow_mut();
        blobs.push(bytes.to_vec());
        Ok(BlobRef((blobs.len() - 1).to_string()))
    }

    fn get(&self, blob: &BlobRef) -> io::Result<Vec<u8>> {
        let found = blob.0.parse().ok().and_then(|at: usize| self.0.borrow().get(at).cloned());
        found.ok_or_else(|| io::ErrorKind::NotFound.into())
    }
}

impl<'a> Simulation<'a> {
    pub fn new(job: Arc<FrozenJob>, run_id: &str, blobs: &'a dyn Blobs) -> Result<Self, Unresolved> {
        Ok(Self {
            machine: Machine::new(job.clone())?,
            now: 0,
            journal: Vec::new(),
            first_job: job,
            evaluator: Evaluator::new(run_id),
            blobs,
            records: HashMap::new(),
            superseded: Vec::new(),
            evaluations: BTreeMap::new(),
            launches: BTreeMap::new(),
            due: BTreeMap::new(),
            running: HashMap::new(),
            post: VecDeque::new(),
            unasked: BTreeMap::new(),
            asked: HashSet::new(),
        })
    }

    /// The latest record of every step, in the order in which they started.
    pub fn records(&self) -> Vec<&StepRecord> {
        let mut records: Vec<_> = self.records.values().collect();
        records.sort_by_key(|record| record.serial);
        records
    }

    /// Applies an event from outside the run, such as its start or a cancellation.
    pub fn apply(&mut self, event: Event) -> Result<(), Unexpected> {
        self.apply_at(self.now, event)
    }

    /// Applies the next event. False when nothing more will happen by itself.
    pub fn advance(&mut self, world: &mut dyn World) -> bool {
        while let Some((_, path)) = self.evaluations.pop_first() {
            // The longest delay that a retry allows, since the worst case is what a test should meet.
            let event = self.evaluator.evaluate(&self.machine, self.blobs, &path, |bound| bound);
            if event.is_some_and(|event| self.apply(event).is_ok()) {
                return true;
            }
        }
        self.consult(world);
        while let Some(event) = self.post.pop_front() {
            if self.apply(event).is_ok() {
                return true;
            }
        }
        while let Some(((at, _, id), event)) = self.due.pop_first() {
            self.running.remove(&id);
            if self.apply_at(at.max(self.now), event).is_ok() {
                return true;
            }
        }
        false
    }

    /// Loses the engine for `gap_ms`, and brings the run back from its job, journal and records as stored.
    pub fn restart(&mut self, gap_ms: i64) -> Result<(), ReplayError> {
        fn stored<T: serde::Serialize + serde::de::DeserializeOwned>(value: &T) -> serde_json::Result<T> {
            serde_json::from_str(&serde_json::to_string(value)?)
        }
        self.machine = Machine::new(stored(&self.first_job)?)?;
        for Entry { at, event } in &self.journal {
            self.machine.replay(&Entry { at: *at, event: stored(event)? })?;
        }
        let records: Vec<_> = self.superseded.iter().chain(self.records.values()).cloned().collect();
        self.machine.reconcile(&stored(&records)?)?;
        self.evaluations.clear();
        self.launches.clear();
        self.due.retain(|_, event| !matches!(event, Event::Woke { .. }));
        self.now += gap_ms;
        if gap_ms > 0 && self.machine.standing() == Standing::Working {
            self.apply(Event::Recovered)?;
        }
        self.take(self.machine.outstanding());
        Ok(())
    }

    /// Takes up a fork, with the journal and the records that it is stored with.
    #[cfg(test)]
    pub(crate) fn begin_with(&mut self, mut journal: Vec<Entry>, records: Vec<StepRecord>) -> Result<(), ReplayError> {
        let last = journal.pop().expect("a fork's journal ends with its mark");
        (self.now, self.journal) = (last.at, journal);
        self.commit(last, records);
        self.restart(0)
    }

    /// Takes an event that a release with other rules accepted.
    #[cfg(test)]
    pub(crate) fn take_as_recorded(&mut self, event: Event) -> Result<(), Mismatch> {
        let entry = Entry { at: self.now, event };
        let records = self.machine.replay_with_records(&entry)?;
        self.commit(entry, records);
        self.take(self.machine.outstanding());
        Ok(())
    }

    fn apply_at(&mut self, at: Millis, event: Event) -> Result<(), Unexpected> {
        let entry = Entry { at, event };
        let commands = self.machine.apply(&entry)?;
        self.now = at;
        let records = self.machine.take_records();
        self.commit(entry, records);
        self.take(commands);
        Ok(())
    }

    /// Keeps an event and the records that it changed, as a store would.
    fn commit(&mut self, entry: Entry, records: Vec<StepRecord>) {
        self.journal.push(entry);
        for record in records {
            if let Some(Wait::Person { question, .. }) = record.wait
                && self.asked.insert(question)
            {
                self.unasked.insert(question, record.clone());
            }
            let serial = record.serial;
            if let Some(earlier) = self.records.insert(record.path.clone(), record)
                && earlier.serial != serial
            {
                self.superseded.push(earlier);
            }
        }
    }

    /// Notes what each command asks for.
    fn take(&mut self, commands: Vec<Command>) {
        for command in commands {
            match command {
                Command::Evaluate(path) => drop(self.evaluations.insert(self.serial(&path), path)),
                Command::Wake { path, at } => drop(self.due.insert((at, self.serial(&path), 0), Event::Woke { path })),
                Command::Launch(launch) if self.running.contains_key(&launch.id) => {}
                Command::Launch(launch) => drop(self.launches.insert(launch.id, *launch)),
                Command::Stop { launch } => self.stop(launch),
                Command::Tell { path, launch, mail } if self.running.contains_key(&launch) => {
                    self.deliver(&path, &mail.queued);
                }
                Command::Tell { launch, mail, .. } => {
                    if let Some(unbegun) = self.launches.get_mut(&launch) {
                        unbegun.mail = *mail;
                    }
                }
            }
        }
    }

    /// Has the agent at `path` hear these messages. The machine refuses to be told so twice.
    fn deliver(&mut self, path: &StepPath, messages: &[Message]) {
        self.post
            .extend(messages.iter().map(|message| Event::Delivered { path: path.clone(), id: message.id.clone() }));
    }

    /// Cancels a launch. One that is over already keeps its result, and one that has not begun never does.
    fn stop(&mut self, id: u64) {
        let path = match (self.launches.remove(&id), self.running.get(&id).cloned()) {
            (Some(launch), _) => launch.path,
            (None, Some((due, path))) if due.0 > self.now => {
                self.due.remove(&due);
                path
            }
            _ => return,
        };
        self.finish(path, id, Some(Answer { after_ms: 0, outcome: Failure::cancelled().into() }));
    }

    /// Asks the world about each new launch and question.
    fn consult(&mut self, world: &mut dyn World) {
        while let Some((id, launch)) = self.launches.pop_first() {
            let answer = match (world.launch(&launch), launch.timeout_ms) {
                (answer, Some(limit)) if answer.as_ref().is_none_or(|answer| answer.after_ms > limit) => {
                    Some(Answer { after_ms: limit, outcome: Failure::new(Code::Timeout, "timed out").into() })
                }
                (answer, _) => answer,
            };
            let messages = world.steer(&launch);
            for message in messages.iter().cloned() {
                self.post.push_back(Event::Steered { path: launch.path.clone(), attempt: launch.attempt, message });
            }
            self.deliver(&launch.path, &[launch.mail.queued.clone(), messages].concat());
            self.finish(launch.path, id, answer);
        }
        while let Some((question, record)) = self.unasked.pop_first() {
            let is_open = self.records.get(&record.path).is_some_and(|latest| latest.wait.is_some());
            if is_open && let Some(Answer { after_ms, outcome }) = world.ask(&record) {
                let due = (self.now.saturating_add_unsigned(after_ms), record.serial, question);
                self.due.insert(due, Event::Decided { path: record.path, question, ending: outcome.ending });
            }
        }
    }

    /// Sets the time at which a launch ends. Without an answer it never does.
    fn finish(&mut self, path: StepPath, launch: u64, answer: Option<Answer>) {
        let at = self.now.saturating_add_unsigned(answer.as_ref().map_or(u64::MAX, |answer| answer.after_ms));
        let due = (at, self.serial(&path), launch);
        self.running.insert(launch, (due, path.clone()));
        if let Some(answer) = answer {
            self.due.insert(due, Event::Finished { path, launch, outcome: answer.outcome });
        }
    }

    /// A step's place in the order of starts. The job itself has no record, and comes first.
    fn serial(&self, path: &StepPath) -> u64 {
        self.records.get(path).map_or(0, |record| record.serial)
    }
}
