//! Which of the branches and items that began after a fork's first step it keeps all the same: those that had nothing
//! to do with the files of any step that runs again.

use std::collections::BTreeMap;

use rondo_machine::{PastStep, StepPath};

use super::files::{Place, Visit};

/// When a step that runs again first used a place, and first wrote there, as positions in the journal.
#[derive(Clone, Copy)]
struct Touched {
    used: usize,
    written: usize,
}

/// Those of `later` that neither saw what a step which runs again wrote, nor wrote where one had looked.
pub(super) fn independent<'a>(later: &[&'a PastStep], visits: &BTreeMap<Place, Vec<Visit>>) -> Vec<&'a PastStep> {
    let mut own: BTreeMap<&StepPath, Vec<(&Place, &Visit)>> = later.iter().map(|it| (&it.path, Vec::new())).collect();
    let mut touched = BTreeMap::new();
    for (place, visits) in visits {
        for visit in visits.iter().filter(|visit| !visit.is_kept && visit.uses_files) {
            let mut around = std::iter::successors(Some(visit.step.clone()), StepPath::parent);
            match around.find(|path| own.contains_key(path)).and_then(|sibling| own.get_mut(&sibling)) {
                Some(its_visits) => its_visits.push((place, visit)),
                None => touch(&mut touched, place, visit),
            }
        }
    }
    let mut kept = Vec::new();
    for sibling in later {
        let visits = own.remove(&sibling.path).unwrap_or_default();
        let depends = |(place, visit): &(&Place, &Visit)| {
            touched.get(place).is_some_and(|first| visit.ended > if visit.writes { first.used } else { first.written })
        };
        if visits.iter().any(depends) {
            visits.into_iter().for_each(|(place, visit)| touch(&mut touched, place, visit));
        } else {
            kept.push(*sibling);
        }
    }
    kept
}

fn touch<'a>(touched: &mut BTreeMap<&'a Place, Touched>, place: &'a Place, visit: &Visit) {
    let first = touched.entry(place).or_insert(Touched { used: usize::MAX, written: usize::MAX });
    first.used = first.used.min(visit.began);
    if visit.writes {
        first.written = first.written.min(visit.began);
    }
}

/// Counts as readers the launches that could have written in a worktree and did not. Those that overlap are judged
/// together. `start` is the commit that it began with, and `visits` are in the order in which they began.
pub(super) fn spot_readers(start: &str, visits: &mut [Visit]) {
    let mut groups: Vec<(usize, Vec<&mut Visit>)> = Vec::new();
    for visit in visits.iter_mut().filter(|visit| visit.writes) {
        match groups.last_mut() {
            Some((ended, group)) if visit.began < *ended => {
                *ended = visit.ended.max(*ended);
                group.push(visit);
            }
            _ => groups.push((visit.ended, vec![visit])),
        }
    }
    let (mut commit, mut ignored) = (start.to_owned(), None);
    for (ended, mut group) in groups {
        group.sort_by_key(|visit| visit.ended);
        let mut is_quiet = ended < usize::MAX && group.iter().any(|visit| visit.checkpoint.is_some());
        for visit in &group {
            is_quiet &= visit.is_watched;
            let Some(checkpoint) = &visit.checkpoint else { continue };
            is_quiet &= checkpoint.commit == commit && visit.ignored == ignored;
            commit.clone_from(&checkpoint.commit);
            ignored.clone_from(&visit.ignored);
        }
        if is_quiet {
            group.into_iter().for_each(|visit| visit.writes = false);
        }
    }
}
