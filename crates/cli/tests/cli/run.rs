//! Starting runs, and looking at them afterwards.

use rondo_testkit::step;

use crate::project;

#[test]
fn a_shell_steps_stdout_is_the_result() {
    let project = project();
    project.shell("greet", r#"echo "hello $INPUT_NAME""#);
    project.job("hello", "steps: [{id: greet, target: 'activity:greet'}]");
    let ran = project.rondo(&["run", "hello", "--input", "name=you"]).exits(0).tells("greet: completed");
    assert_eq!(ran.stdout, "hello you\n");
    assert_eq!(step(&project.show("last"), "greet")["status"], "completed");
}
