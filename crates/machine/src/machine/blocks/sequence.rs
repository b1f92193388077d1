//! `steps`: steps in order, as the body of another.

use rondo_spec::job::Sequence;
use serde_json::Value;

use super::{Poll, Progress};
use crate::machine::state::{Phase, Query};
use crate::{Machine, Payload, StepPath, StepResult};

#[derive(Debug, Default)]
pub(crate) struct SequenceProgress {
    /// Every step before this one has ended.
    pub(super) cursor: usize,
    last_output: Option<Payload>,
}

/// The progress at the start of an attempt, which goes on at the step that failed.
pub(super) fn open(earlier: Progress) -> Progress {
    if let Progress::Sequence(_) = earlier { earlier } else { Progress::Sequence(SequenceProgress::default()) }
}

impl Machine {
    pub(super) fn advance_sequence(&mut self, path: &StepPath, sequence: &Sequence) -> Poll<StepResult> {
        while let Some(step) = sequence.steps.get(self.sequence_progress(path).cursor) {
            let Some(result) = self.next_in_line(path, None, &step.id)? else { return Ok(None) };
            let progress = self.sequence_progress(path);
            progress.cursor += 1;
            if let StepResult::Completed(output) = result {
                progress.last_output = Some(output);
            }
        }
        if sequence.output.is_some() {
            self.enter(path, Phase::Evaluating(Query::Output));
            return Ok(None);
        }
        let output = self.sequence_progress(path).last_output.clone();
        Ok(Some(StepResult::Completed(output.unwrap_or_else(|| Payload::inline(&Value::Null)))))
    }

    fn sequence_progress(&mut self, path: &StepPath) -> &mut SequenceProgress {
        match &mut self.node_mut(path).progress {
            Progress::Sequence(progress) => progress,
            _ => unreachable!("a sequence is opened before it advances"),
        }
    }
}
