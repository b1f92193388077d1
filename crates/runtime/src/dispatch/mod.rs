//! Gives each launch a thread, which prepares it, hands it to `exec`, and reports back.

pub(crate) mod crew;
mod prepare;
mod turns;

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::Duration;

use rondo_exec::{Context, Stop, step_process};
use rondo_machine::{Code, Command, Ending, Event, Failure, Launch, Outcome, Reason, StepRecord};

use self::prepare::Preparation;
use self::turns::LoopFolders;
use crate::host::StepHost;
use crate::{Result, Run, Runtime, Workspace};

pub(crate) struct Dispatcher {
    shared: Arc<Shared>,
    events: Receiver<Event>,
    running: HashMap<u64, Stop>,
}

/// What all launches of a run have in common.
struct Shared {
    runtime: Runtime,
    run: Run,
    workspace: Workspace,
    loop_folders: LoopFolders,
    events: Sender<Event>,
}

impl Dispatcher {
    pub fn new(runtime: &Runtime, run: &Run) -> Result<Self> {
        let (sender, events) = mpsc::channel();
        let shared = Shared {
            workspace: runtime.workspace_of(run)?,
            runtime: runtime.clone(),
            run: run.clone(),
            loop_folders: LoopFolders::default(),
            events: sender,
        };
        Ok(Self { shared: Arc::new(shared), events, running: HashMap::new() })
    }

    pub fn carry_out(&mut self, commands: Vec<Command>) {
        // Stops come first, so that a launch that is stopped in the same batch never starts.
        let mut launches = Vec::new();
        for command in commands {
            match command {
                Command::Launch(launch) if !self.running.contains_key(&launch.id) => {
                    launches.push((self.running.entry(launch.id).or_default().clone(), launch));
                }
                Command::Stop { launch } => self.running.get(&launch).into_iter().for_each(Stop::request),
                _ => {}
            }
        }
        for (stop, launch) in launches {
            let shared = self.shared.clone();
            let (path, id) = (launch.path.clone(), launch.id);
            if let Err(error) =
                std::thread::Builder::new().spawn(move || shared.events.send(shared.attend(&launch, &stop)).is_ok())
            {
                let _ =
                    self.shared.events.send(Event::Finished { path, launch: id, outcome: Failure::from(error).into() });
            }
        }
    }

    /// Waits for one event, and takes with it all that are ready, so that they share a commit.
    pub fn receive(&mut self, patience: Duration) -> Vec<Event> {
        let events: Vec<_> = self.events.recv_timeout(patience).into_iter().chain(self.events.try_iter()).collect();
        for event in &events {
            if let Event::Finished { launch, .. } | Event::Deferred { launch, .. } = event {
                self.running.remove(launch);
            }
        }
        events
    }

    /// Frees the folders that these steps held, if they have ended.
    pub fn release(&self, records: &[StepRecord]) {
        self.shared
            .loop_folders
            .release(records.iter().filter(|record| record.status.has_ended()).map(|record| &record.path));
    }
}

impl Shared {
    fn host(&self, launch: &Launch) -> StepHost {
        StepHost::new(self.runtime.clone(), self.workspace.clone(), &self.run.id, launch)
    }

    fn attend(&self, launch: &Launch, stop: &Stop) -> Event {
        let mut preparation = Preparation::new(self, launch, stop);
        let outcome = catch_unwind(AssertUnwindSafe(|| self.execute(&mut preparation, launch, stop)))
            .unwrap_or_else(|_| Failure::new(Code::Failed, "Rondo itself failed while running this step").into());
        let (path, id) = (launch.path.clone(), launch.id);
        if let Some(until) = preparation.deferred_until {
            return Event::Deferred { path, launch: id, until };
        }
        if let Ending::Again(continuation) = &outcome.ending
            && let Reason::Quota { until } = continuation.reason
            && let Some(account) = &preparation.account
        {
            // If this is lost, other steps only find the limit for themselves.
            let _ = self.runtime.store.pause_account(account, until);
        }
        Event::Finished { path, launch: id, outcome }
    }

    fn execute(&self, preparation: &mut Preparation, launch: &Launch, stop: &Stop) -> Outcome {
        let dir = self.runtime.home.launch_dir(&self.run.id, launch.id);
        if !rondo_exec::runs_in_process(launch) {
            return step_process::run(&dir, || preparation.request(), stop);
        }
        if stop.is_requested() {
            return Failure::cancelled().into();
        }
        let host = Arc::new(self.host(launch));
        let context = preparation.request().and_then(|request| Context::new(request, dir, host, stop.clone()));
        context.map_or_else(Outcome::from, |context| rondo_exec::execute(&context))
    }
}
