//! Seeded random jobs, stopped or cancelled after every event.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};

use fastrand::Rng;

use super::*;

/// `RONDO_SEEDS=2000 cargo test -p rondo-machine random` searches further.
fn seeds() -> std::ops::Range<u64> {
    0..std::env::var("RONDO_SEEDS").map_or(24, |count| count.parse().unwrap())
}

struct Author {
    rng: Rng,
    steps: u32,
}

impl Author {
    fn pick(&mut self, choices: &[&str]) -> String {
        choices[self.rng.usize(..choices.len())].into()
    }

    fn sometimes(&mut self, one_in: u32, text: &str) -> String {
        if self.rng.u32(..one_in) == 0 { format!("{text},") } else { String::new() }
    }

    fn job(&mut self) -> String {
        let is_graph = self.rng.u32(..3) == 0;
        let (mut steps, mut ids) = (Vec::new(), Vec::<String>::new());
        for _ in 0..self.rng.u32(2..5) {
            let mut edges = Vec::new();
            for id in ids.iter().filter(|_| is_graph) {
                let edge = format!("{{step: {id}, condition: {}}}", self.pick(&["success", "success", "failure"]));
                edges.extend(self.rng.bool().then_some(edge));
            }
            let reads = ids.last().filter(|_| !is_graph).cloned();
            ids.push(format!("s{}", self.steps));
            let more = if edges.is_empty() { String::new() } else { format!("depends_on: [{}],", edges.join(",")) };
            steps.push(self.step(3, reads.as_deref(), &more));
        }
        if is_graph {
            self.rng.shuffle(&mut steps);
        }
        let extras = [
            "recovery_activity: mend",
            "failure_activity: alarm",
            "isolation: worktree",
            "budget: {max_tokens: 150}",
            "output: '{{ steps.s0.output | default(0) }}'",
        ];
        format!("{} steps: [{}]", extras.map(|extra| self.sometimes(4, extra)).concat(), steps.join(",\n"))
    }

    /// `reads` is a step whose result this one can see.
    fn step(&mut self, depth: u32, reads: Option<&str>, more: &str) -> String {
        let id = format!("s{}", self.steps);
        self.steps += 1;
        let when = reads.map_or("when: false".into(), |id| format!("when: '{{{{ steps.{id}.status }}}} == completed'"));
        let modifiers = [
            (7, when.as_str()),
            (4, "retry: {max_attempts: 2}"),
            (6, "timeout_seconds: 7"),
            (8, "recovery_activity: mend"),
            (5, "continue_on_error: true"),
        ];
        let modifiers = modifiers.map(|(one_in, text)| self.sometimes(one_in, text)).concat();
        let isolation = self.pick(&["", "merge: false,", "merge: repair,"]) + "isolation: worktree";
        let modifiers = modifiers + &self.sometimes(5, &isolation);
        let mode = self.pick(&["all", "all", "any", "quorum, n: 2"]);
        let join = format!("join: {{{} mode: {mode}}}", self.sometimes(3, "cancel_rest: true"));
        let body = match self.rng.u32(..if depth == 0 || self.steps > 4 { 3 } else { 6 }) {
            0 => format!("do: {}", self.pick(&["gate", "quiz", "refine", "table"])),
            1 | 2 => {
                let read =
                    reads.map(|id| format!(", default_input: {{v: '{{{{ steps.{id}.output | default(0) }}}}'}}"));
                format!("do: work{}", read.unwrap_or_default())
            }
            3 => {
                let branches = [(); 2].map(|()| self.step(depth - 1, reads, ""));
                format!("parallel: {{{join}, branches: [{}]}}", branches.join(","))
            }
            4 => {
                let (workers, worker) = (self.rng.u32(1..3), self.step(depth - 1, reads, ""));
                format!("fan_in: {{{join}}}, fan_out: {{items: [x, y], max_workers: {workers}, worker: {worker}}}")
            }
            _ => {
                let first = format!("s{}", self.steps);
                let steps = [self.step(depth - 1, reads, ""), self.step(0, Some(&first), "")].join(",");
                let until =
                    format!("break_when: '{{{{ steps.{first}.output | default(0) | string | length is odd }}}}'");
                let extras = self.sometimes(2, &until) + &self.sometimes(3, "items: [x, y]");
                let policy = self.pick(&["continue", "fail"]);
                format!("loop: {{max_iterations: 2, on_exhausted: {policy}, {extras} steps: [{steps}]}}")
            }
        };
        format!("{{id: {id}, {more} {modifiers} {body}}}")
    }
}

/// Answers by chance, and alike for the same call of the same step.
struct Dice {
    seed: u64,
    calls: HashMap<StepPath, u32>,
    launches: HashSet<u64>,
    /// The step that last entered each lane.
    lanes: BTreeMap<Lane, StepPath>,
}

impl Dice {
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
    fn seeded(job: &Arc<FrozenJob>, seed: u64) -> Self {
        Self::new(
            job.clone(),
            &json!({}),
            Dice { seed, calls: HashMap::new(), launches: HashSet::new(), lanes: BTreeMap::new() },
        )
    }

    /// One event, with a user who raises a spent budget and resumes a failed run twice.
    fn cycle(&mut self) -> bool {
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
    fn finish(mut self) -> Self {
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

fn spec_of(seed: u64) -> String {
    Author { rng: Rng::with_seed(seed), steps: 0 }.job()
}

/// Jobs to reload in place of that of `seed`: small edits of it, and other jobs with the same ids.
fn edits_of(seed: u64) -> Vec<Arc<FrozenJob>> {
    let spec = spec_of(seed);
    let mut specs = vec![spec_of(seed + 1), spec_of(seed + 2), spec.replace("s1", "renamed")];
    for (old, new) in [
        ("[x, y]", "[y, z]"),
        ("do: work", "do: mend"),
        ("do: work", "do: gate"),
        ("do: quiz", "do: quiz, default_input: {v: 1}"),
        ("do: refine", "do: table"),
        ("recovery_activity: mend,", ""),
        ("failure_activity: alarm,", ""),
        ("isolation: worktree,", ""),
        ("merge: false,", ""),
        ("max_iterations: 2", "max_iterations: 3"),
        ("condition: failure", "condition: success"),
    ] {
        if let Some((before, after)) = spec.rsplit_once(old) {
            specs.push(format!("{before}{new}{after}"));
        }
    }
    // Without `isolation`, a step can have no `merge`.
    specs.retain(|spec| {
        spec.matches("merge: ").count()
            == spec.matches("false,isolation").count() + spec.matches("repair,isolation").count()
    });
    specs.iter().map(|spec| job(spec)).collect()
}

/// Names the seed and its job when a check fails.
fn for_each_job(mut check: impl FnMut(&Arc<FrozenJob>, u64)) {
    for seed in seeds() {
        let spec = spec_of(seed);
        let checked = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| check(&job(&spec), seed)));
        assert!(checked.is_ok(), "seed {seed}: {spec}");
    }
}

#[test]
fn stopping_after_every_event_changes_nothing() {
    let (mut kinds, mut endings) = (BTreeSet::new(), BTreeSet::new());
    for_each_job(|job, seed| {
        let calm = Run::seeded(job, seed).finish();
        let mut run = Run::seeded(job, seed);
        while {
            run.sim.restart(0).unwrap();
            run.cycle()
        } {}
        assert_eq!(run.sim.journal, calm.sim.journal);
        assert_eq!((run.result(), run.sim.records()), (calm.result(), calm.sim.records()));
        kinds.extend(calm.sim.records().iter().map(|record| format!("{:?}", record.kind)));
        endings.insert(calm.result().status().name());
    });
    assert_eq!((kinds.len(), endings), (11, ["completed", "failed"].into()), "the jobs are varied: {kinds:?}");
}

/// All that a machine remembers but its counters, as text, since its nodes cannot be compared.
fn state_of(machine: &Machine) -> String {
    let state = &machine.state;
    let nodes = Vec::from_iter(state.nodes.iter());
    let rest = (&state.input, state.budget, state.shared, state.excused_calls, &state.clock, state.loads, &state.lanes);
    format!("{nodes:?} {rest:?} {:?}", machine.outstanding())
}

#[test]
fn replay_gives_the_live_state_of_a_release_that_numbers_alike_or_differently() {
    for_each_job(|job, seed| {
        for widest_gap in [0, 9] {
            let mut rng = Rng::with_seed(seed);
            let mut run = Run::seeded(job, seed);
            loop {
                let mut replayed = Machine::new(job.clone()).unwrap();
                for entry in &run.sim.journal {
                    replayed.replay(entry).unwrap();
                }
                replayed.reconcile(&Vec::from_iter(run.sim.records().into_iter().cloned())).unwrap();
                assert_eq!(state_of(&replayed), state_of(&run.sim.machine));
                let highest = run.world.launches.iter().max().copied().unwrap_or(0);
                assert!(replayed.state.last_number >= highest, "launch {highest} would be numbered again");

                // The live machine plays the other release, which leaves gaps between its numbers.
                run.sim.machine.state.last_number += rng.u64(..=widest_gap);
                run.sim.machine.state.next_serial += rng.u64(..=widest_gap);
                if !run.cycle() {
                    break;
                }
            }
        }
    });
}

#[test]
fn an_outage_cancellation_or_reload_after_any_event_repeats_no_finished_step() {
    for_each_job(|job, seed| {
        for events in 0..Run::seeded(job, seed).finish().sim.journal.len() {
            let mut run = Run::seeded(job, seed);
            for _ in 0..events {
                run.cycle();
            }
            if run.sim.apply(Event::CancelRequested).is_ok() && events % 2 == 0 {
                run.sim.restart(HOUR).unwrap();
            }
            let launches = run.world.launches.len();
            run = run.go();
            assert_eq!(run.world.launches.len(), launches, "a launch followed the cancellation");
            if events % 3 == 0 {
                run.sim.apply(Event::Reloaded { job: job.clone() }).unwrap();
            }
            run.finish();
        }
    });
}

#[test]
fn a_sound_run_is_no_mismatch_after_any_event() {
    let mut reloads = 0;
    for_each_job(|job, seed| {
        let edits = edits_of(seed);
        for round in 0..4 {
            let mut rng = Rng::with_seed(seed * 4 + round);
            let mut run = Run::seeded(job, seed + round);
            loop {
                match rng.u32(..24) {
                    0 => drop(run.sim.apply(Event::CancelRequested)),
                    1..8 => {
                        let job = edits[rng.usize(..edits.len())].clone();
                        reloads += u32::from(run.sim.apply(Event::Reloaded { job }).is_ok());
                    }
                    _ => {}
                }
                run.sim.restart(rng.i64(0..2) * SECOND).unwrap();
                if !run.cycle() {
                    break;
                }
            }
        }
    });
    assert!(reloads > 100, "only {reloads} reloads were accepted");
}

#[test]
fn a_run_goes_on_to_its_end_after_a_recorded_reload_that_would_be_refused_today() {
    let mut refused_today = 0;
    for_each_job(|job, seed| {
        let edits = edits_of(seed);
        for events in 0..Run::seeded(job, seed).finish().sim.journal.len() {
            let mut run = Run::seeded(job, seed);
            for _ in 0..events {
                run.cycle();
            }
            let job = edits[events % edits.len()].clone();
            let conflicts = run.sim.machine.plan_reload(&job).err().unwrap_or_default();
            // No machine can give a block other members while it waits for those that it began with.
            if conflicts.iter().any(|conflict| matches!(conflict, ReloadConflict::Regrouped(_))) {
                continue;
            }
            let is_allowed = conflicts.is_empty();
            let taken = run.sim.take_as_recorded(Event::Reloaded { job });
            assert!(taken.is_ok() || !is_allowed, "{taken:?}");
            refused_today += u32::from(taken.is_ok() && !is_allowed);
            while run.cycle() {}
            run.result();
            run.sim.restart(0).unwrap();
        }
    });
    assert!(refused_today > 50, "only {refused_today} such reloads were tried");
}

/// Takes a fork to its end through restarts, and checks that it has spent only on its own launches.
fn finish_fork(run: &Run<Dice>, past: &Past, cut: &Cut, seed: u64) -> Run<Dice> {
    let is_kept = |ended: Option<usize>| ended.is_some_and(|position| cut.keeps(position));
    // A later item that is kept whole may have had the lane of one that runs again.
    let is_whole = |it: &crate::PastLaunch| {
        let step = it.launch.path.parent().and_then(|step| past.find(step.as_str()));
        step.is_some_and(|step| step.has_completed && is_kept(step.ended))
    };
    let kept = past.launches.iter().filter(|it| is_kept(it.ended) && !is_whole(it));
    let lanes = kept.filter_map(|crate::PastLaunch { launch, .. }| match &launch.work {
        Work::Chore(chore) if let Chore::Enter { lane, .. } = &**chore => Some((lane.clone(), launch.path.parent()?)),
        _ => None,
    });
    let dice = Dice { seed, calls: HashMap::new(), launches: HashSet::new(), lanes: lanes.collect() };
    let mut fork = run.forked(past, cut, dice);
    while fork.cycle() {
        if fork.sim.journal.len().is_multiple_of(7) {
            fork.sim.restart(0).unwrap();
        }
    }
    let mut spent = Usage::default();
    for (position, entry) in fork.sim.journal.iter().enumerate() {
        if let Event::Finished { launch, outcome, .. } = &entry.event {
            if position > cut.entries.len() {
                spent += outcome.usage;
            } else {
                assert!(!fork.world.launches.contains(launch), "launch {launch} was numbered again");
            }
        }
    }
    assert_eq!(fork.sim.machine.usage(), spent);
    fork.result();
    fork
}

#[test]
fn a_fork_from_any_step_runs_that_step_and_repeats_none_that_it_keeps() {
    let (mut forks, mut with_branches, mut with_later) = (0, 0, 0);
    for_each_job(|job, seed| {
        let run = Run::seeded(job, seed).finish();
        let past = run.past_of(job);
        for step in &past.steps {
            let later = past.later_siblings(&step.point());
            let cut = match past.cut_keeping(&step.point(), job, &later) {
                Ok(cut) => cut,
                Err(conflicts) => {
                    assert_eq!(conflicts, [ReloadConflict::NothingLeft]);
                    let was_resumed = past.journal[step.began..].iter().any(|entry| entry.event == Event::Resumed);
                    assert!(step.ended == Some(step.began) || was_resumed, "`{}` did not end the run", step.path);
                    continue;
                }
            };
            let is_of_step = |entry: &Entry| entry.event.path().is_some_and(|path| path.is_within(&step.path));
            assert!(!cut.entries.iter().any(is_of_step), "`{}` was kept", step.path);
            assert_eq!(cut.entries[..=step.began], run.sim.journal[..=step.began]);
            let fork = finish_fork(&run, &past, &cut, seed + 1).finish();
            forks += 1;
            with_later += u32::from(later.iter().any(|it| it.ended.is_some_and(|position| cut.keeps(position))));
            with_branches += u32::from(cut.entries.len() > step.began + 1);

            let past = fork.past_of(job);
            if let Some(Ok(cut)) = past.steps.last().map(|last| past.cut(&last.point(), job)) {
                finish_fork(&fork, &past, &cut, seed + 2).finish();
            }
        }
    });
    assert!(forks > 100 && with_branches > 5, "only {forks} forks were made, {with_branches} with kept branches");
    assert!(with_later > 5, "only {with_later} forks kept a later branch or item");
}

#[test]
fn a_fork_of_a_reloaded_run_takes_changed_definitions_from_where_they_first_differ() {
    let (mut forks, mut refused) = (0, 0);
    for_each_job(|job, seed| {
        let (edits, mut rng) = (edits_of(seed), Rng::with_seed(seed));
        for is_reloaded in [false, true] {
            let mut run = Run::seeded(job, seed);
            while run.cycle() {
                if is_reloaded && rng.u32(..8) == 0 {
                    let _ = run.sim.apply(Event::Reloaded { job: edits[rng.usize(..edits.len())].clone() });
                }
            }
            let past = run.past_of(job);
            for edit in edits.iter().filter(|edit| !past.differs_throughout(edit)) {
                let Some(point) = past.first_change(edit) else { continue };
                match past.cut(&point, edit) {
                    Ok(cut) => {
                        assert_eq!(finish_fork(&run, &past, &cut, seed + 1).sim.machine.job(), edit);
                        forks += 1;
                    }
                    Err(_) => refused += 1,
                }
            }
        }
    });
    assert!(forks > 100 && refused * 10 < forks, "{forks} forks were made, and {refused} refused");
}

/// Steers, attaches to or leaves one of the steps under way. The machine refuses that for one without an agent.
fn interfere(run: &mut Run<Dice>, rng: &mut Rng) {
    let open = Vec::from_iter(run.sim.records().into_iter().filter(|record| !record.status.has_ended()));
    let Some(StepRecord { path, attempts, .. }) = open.last().copied().cloned() else { return };
    let held = run.sim.machine.node(&path).attachment.clone();
    let (id, by) = (run.sim.journal.len().to_string(), "ann".to_owned());
    let event = match (rng.u32(..8), held) {
        (0, _) => {
            let message = Message { id, by, text: "Left.".into(), answers: None };
            Event::Steered { path, attempt: attempts, message }
        }
        (1, _) => Event::Attached { path, attachment: Attachment { id, by } },
        (2, Some(held)) => Event::Detached { path, id: held.id },
        _ => return,
    };
    let _ = run.sim.apply(event);
}

#[test]
fn people_steer_and_attach_at_any_moment_and_each_message_and_attachment_is_had_once_by_its_step() {
    let (mut delivered, mut opened) = (0, 0);
    for_each_job(|job, seed| {
        let play = |restarts: bool| {
            let (mut run, mut rng) = (Run::seeded(job, seed), Rng::with_seed(seed));
            while run.cycle() {
                interfere(&mut run, &mut rng);
                if restarts {
                    run.sim.restart(0).unwrap();
                }
            }
            run.finish()
        };
        let (calm, run) = (play(false), play(true));
        assert_eq!(run.sim.journal, calm.sim.journal);

        let (mut messages, mut attachments) = (HashMap::new(), HashMap::new());
        for entry in &run.sim.journal {
            match &entry.event {
                Event::Steered { path, message, .. } => drop(messages.insert(&message.id, path)),
                Event::Attached { path, attachment } => drop(attachments.insert(attachment.id.clone(), path)),
                Event::Delivered { path, id } => {
                    assert_eq!(messages.remove(id), Some(path));
                    delivered += 1;
                }
                _ => {}
            }
        }
        for PastLaunch { launch, .. } in run.past_of(job).launches {
            if let Some(id) = launch.attachment() {
                assert_eq!((attachments.remove(id), launch.timeout_ms), (Some(&launch.path), None));
                opened += 1;
            }
        }
    });
    assert!(delivered > 10 && opened > 10, "only {delivered} messages were delivered, and {opened} interfaces opened");
}
