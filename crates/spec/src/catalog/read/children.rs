//! Steps that start other jobs.

use super::steps::Steps;
use crate::catalog::DefinitionKind;
use crate::frozen::{CALL, DETACH};
use crate::yaml::Field;

impl<'a> Steps<'a, '_> {
    /// Warns if the step starts runs of a job side by side, and that job takes them one at a time only by default.
    pub(super) fn note_child(&mut self, action: &str, input: Field<'a>, at: usize) {
        let waits = match action {
            CALL => true,
            DETACH => false,
            _ => return,
        };
        let Some(field) = input.children().into_iter().find(|field| field.key() == "job_name") else { return };
        let Some(name) = field.as_text() else { return };
        // Its text is enough. Reading it as a job might lead back here.
        let Ok(child) = self.context.catalog.find(DefinitionKind::Job, name) else { return };
        if child.has_spec_key("max_active_runs") {
            return;
        }
        let earlier = self.starters.entry(name).or_default();
        let overlaps = self.flow.overlaps_itself(at, waits)
            || earlier.last().is_some_and(|other| !waits || self.flow.are_branches(*other, at));
        earlier.push(at);
        if overlaps {
            let step = self.flow.label(at);
            field
                .warn(format!("{step} starts runs of `{name}` side by side, but they will run one at a time"))
                .hint(format!("`max_active_runs` is 1 by default: set it in `{name}`, to 0 for no limit"));
        }
    }
}
