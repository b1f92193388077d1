//! What checks and reviews held against the rounds of a loop, so that its failure can speak of the work.

use super::Progress;
use crate::{CheckPlace, Code, Evidence, Failure, Machine, StepPath};

/// What the rounds of one loop have come to.
#[derive(Debug, Default)]
pub(crate) struct Objections {
    /// The latest word on the current round, if that is against it.
    open: Option<Objection>,
    /// What the last round to end was faulted for.
    last: Option<Objection>,
    failed_checks: u32,
    faulted_reviews: u32,
}

#[derive(Debug)]
enum Objection {
    Check(Failure),
    Review(Vec<String>),
}

impl Objections {
    /// Takes in what a launch of the current round has found.
    fn note(&mut self, evidence: &Evidence) {
        match evidence {
            Evidence::Check(check) if check.place != CheckPlace::Base => {
                self.open = check.failure.clone().map(Objection::Check);
            }
            Evidence::Review(review) if review.approved && review.findings.is_empty() => self.open = None,
            Evidence::Review(review) => self.open = Some(Objection::Review(review.findings.clone())),
            _ => {}
        }
    }

    /// Closes the current round.
    pub fn end_round(&mut self) {
        self.last = self.open.take();
        match self.last {
            Some(Objection::Check(_)) => self.failed_checks += 1,
            Some(Objection::Review(_)) => self.faulted_reviews += 1,
            None => {}
        }
    }

    /// Why the loop did not come to an end in `rounds` rounds, if a check or a review says.
    pub fn failure(&self, rounds: u32, is_base_red: bool) -> Option<Failure> {
        let when = |count: u32| match rounds {
            1 => String::new(),
            _ if count == rounds => format!(" in all {rounds} rounds"),
            _ => format!(" in the last of {rounds} rounds"),
        };
        Some(match self.last.as_ref()? {
            Objection::Check(failed) => {
                let message = format!("the check failed{}: {failed}", when(self.failed_checks));
                let hint = if is_base_red {
                    "the base fails the check too, without this change; mend that first, or resume for more rounds"
                } else {
                    "a resume allows more rounds"
                };
                Failure { stderr: failed.stderr.clone(), ..Failure::new(Code::Exhausted, message).with_hint(hint) }
            }
            Objection::Review(findings) => {
                Failure::new(Code::Exhausted, format!("the review found faults{}", when(self.faulted_reviews)))
                    .with_stderr(findings.join("\n"))
                    .with_hint("a resume allows more rounds")
            }
        })
    }
}

impl Machine {
    /// Tells the loops around `path` what a launch there has found.
    pub(crate) fn note_evidence(&mut self, path: &StepPath, evidence: &Evidence) {
        if let Evidence::Check(check) = evidence
            && check.place == CheckPlace::Base
        {
            self.state.is_base_red = check.failure.is_some();
        }
        for around in self.state.nodes.lineage(path).map(|(path, _)| path.clone()).collect::<Vec<_>>() {
            match self.state.nodes.get_mut(&around).map(|node| &mut node.progress) {
                Some(Progress::Passes(passes)) => passes.objections.note(evidence),
                Some(Progress::Rounds(rounds)) => rounds.objections.note(evidence),
                _ => {}
            }
        }
    }
}
