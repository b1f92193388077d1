//! A world that answers by chance, and a user who takes a run in it to its end.

use std::collections::{BTreeMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};

use super::*;

/// Answers by chance, and alike for the same call of the same step.
pub(super) struct Dice {
    seed: u64,
    calls: HashMap<StepPath, u32>,
    pub launches: HashSet<u64>,
    /// The step that last entered each lane.
    lanes: BTreeMap<Lane, StepPath>,
}

impl Dice {
    pub fn new(seed: u64, lanes: BTreeMap<Lane, StepPath>) -> Self {
        Self { seed, calls: HashMap::new(), launches: HashSet::new(), lanes }
    }

    fn roll(&mut self, path: &StepPath, success: impl FnOnce(&mut Rng) -> Answer) -> Option<Answer> {
        let calls = self.calls.entry(path.clone()).or_default();
        *calls += 1;
        let mut hasher = DefaultHasher::new();
        (self.seed, path, calls).hash(&mut hasher);
        let rng = &mut Rng::with_seed(hasher.finish());
        let answer = match rng.u32(..24) {
            0..3 => fail(),
            3 => fail_as(Code::Rejected),
            _ => success(rng),
        };
        Some(answer.after(rng.u64(..4)))
    }
}

impl World for Dice {
    fn launch(&mut self, launch: &Launch) -> Option<Answer> {
        assert!(self.launches.insert(launch.id), "launch {} was started twice", launch.id);
        let step = launch.path.parent().unwrap_or_default();
        if let Some(Worktree { branch, path, .. }) = launch.worktree.as_deref() {
            let lane = serde_json::from_str(path.to_str().unwrap()).unwrap();
            assert!(launch.path.is_within(&branch.as_str().into()), "`{}` works for `{branch}`", launch.path);
            assert_eq!(self.lanes.get(&lane).map(StepPath::as_str), Some(&**branch), "`{}` lost its lane", launch.path);
        }
        if let Work::Chore(chore) = &launch.work {
            let mut answer = done(json!(step));
            match &**chore {
                Chore::Enter { lane, .. } => {
                    self.lanes.insert(lane.clone(), step.clone());
                    let (path, branch) = (json!(lane).to_string().into(), step.to_string());
                    let worktree = Worktree { path, branch, base: None, base_sha: String::new() };
                    answer.outcome.folder = Some(Box::new(FolderChange::Isolated(worktree)));
                }
                Chore::Remove { lane } => drop(self.lanes.remove(lane)),
                _ => {}
            }
            return self.roll(&launch.path, |rng| match (rng.u32(..6), &**chore) {
                (0, Chore::Merge { .. }) => fail_as(Code::SentBack),
                (0, Chore::Keep { .. }) => {
                    answer.outcome.folder = Some(Box::new(FolderChange::Occupied));
                    answer
                }
                _ => answer,
            });
        }
        if launch.mail.must_pause || launch.attachment().is_some() {
            return self.roll(&launch.path, |_| again(Reason::Attached));
        }
        self.roll(&launch.path, |rng| {
            let answer = match (rng.u32(..16), &launch.work) {
                (0, _) => again(Reason::Repair("unusable".into())),
                (1, _) => again(Reason::Quota(crate::Pause::until(rng.i64(0..60 * SECOND)))),
                (_, Work::Loop(LoopWork { part: Part::Review(_), .. })) => review(rng.u32(..3) > 0),
                _ => done(json!(rng.u32(..30))),
            };
            answer.using(rng.u64(..30), None)
        })
    }

    fn ask(&mut self, step: &StepRecord) -> Option<Answer> {
        self.roll(&step.path, |_| ok())
    }
}

impl Run<Dice> {
    pub(super) fn seeded(job: &Arc<FrozenJob>, seed: u64) -> Self {
        Self::new(job.clone(), &json!({}), Dice::new(seed, BTreeMap::new()))
    }

    /// One event, with a user who raises a spent budget and resumes a failed run twice.
    pub(super) fn cycle(&mut self) -> bool {
        if self.sim.advance(&mut self.world) {
            return true;
        }
        let resumes = self.sim.journal.iter().filter(|entry| entry.event == Event::Resumed).count();
        if self.sim.machine.waits().any(|(_, wait)| matches!(wait, Wait::Budget(_))) {
            let max_tokens = Some(self.sim.machine.usage().tokens() + 150);
            let budget = rondo_spec::job::Budget { max_tokens, ..Default::default() };
            return self.sim.apply(Event::BudgetSet { budget, accepts_by_limit: true }).is_ok();
        }
        resumes < 2 && self.sim.apply(Event::Resumed).is_ok()
    }

    /// Runs to the end, and checks what must hold of any run.
    pub(super) fn finish(mut self) -> Self {
        while self.cycle() {}
        self.result();
        assert_eq!((self.sim.machine.outstanding(), self.sim.machine.state.loads), (vec![], [0; 4]));
        assert_eq!(self.sim.records().into_iter().find(|record| !record.status.has_ended()), None);
        let mut finished = HashSet::new();
        for entry in &self.sim.journal {
            let (path, ending) = match &entry.event {
                Event::Finished { path, outcome, .. } => (path, &outcome.ending),
                Event::Decided { path, ending, .. } => (path, ending),
                _ => continue,
            };
            assert!(!finished.contains(path), "`{path}` ran again after it had finished");
            // Hooks, chores and `keep` run anew for each failure, and the files are recorded before their approval.
            let recurs = path.name().starts_with('@') && path.as_str() != StepPath::WORKTREE
                || path.name() == "keep"
                || (self.step(path.as_str()).kind == StepKind::Approval
                    && matches!(entry.event, Event::Finished { .. }));
            if matches!(ending, Ending::Done(_) | Ending::Reviewed { .. }) && !recurs {
                finished.insert(path);
            }
        }
        self
    }
}
