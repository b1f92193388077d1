//! Tasks and agents for tests that ship.

use serde_json::Value;

use crate::Project;

impl Project {
    /// Files a task as a person, and gives its id.
    pub fn add_task(&self, fields: Value) -> String {
        let task = self.json(&["tool", "call", "orbit.task.add", &fields.to_string()]);
        task["id"].as_str().expect("a task has an id").to_owned()
    }

    pub fn task(&self, id: &str) -> Value {
        self.json(&["task", "show", id])
    }

    /// A [`Self::crew`] that runs `review` in steps of that name, and otherwise `implement` and reports success.
    /// Each launch adds `TASK STEP` to `$HOME/launches`.
    pub fn shipping_crew(&self, implement: &str, review: &str) {
        let script = format!(
            r#"echo "$ORBIT_TASK_ID ${{RONDO_STEP##*/}}" >> "$HOME/launches"
            if [ "${{RONDO_STEP##*/}}" = review ]; then
                {review}
            else
                {implement}
                reply '{{"summary":"Did it"}}'
            fi"#
        );
        self.crew("shipper", &script);
    }
}
