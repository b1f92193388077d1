//! Which values of an environment file hold back a commit, by who could read the file.

use crate::host::Mechanism;

const KEY: &str = "Decoy7Kq2mZ9pX4vB8nR3tW6";

#[test]
fn a_key_holds_back_a_commit_only_if_a_step_could_read_its_file() {
    let check = "{id: c, target: 'activity:workflow_check'},";
    for (isolation, step, setting, is_held) in [
        ("worktree", check, "", false),
        ("none", "", "", false),
        ("none", check, "", true),
        ("worktree", "{id: s, run: 'true'},", "", true),
        ("worktree", "", "workflow.copy = ['.env']", true),
        ("worktree", "", "execution.readable = ['.env']", true),
    ] {
        let project = crate::project();
        Mechanism::Bubblewrap.provide(&project);
        project.commit(".gitignore", ".env\n");
        project.write(".env", &format!("ANY={KEY}\n"));
        project.config("workflow.check = 'true'");
        project.config(setting);
        project.crew("crew", &format!("echo {KEY} > made; reply '{{}}'"));
        let steps = format!("[{{id: a, agent: Go.}}, {step} {{id: commit, target: 'activity:git_commit'}}]");
        project.job("job", &format!("isolation: {isolation}\nsteps: {steps}"));
        let ran = project.rondo(&["run", "job"]).to_string();
        assert_eq!(ran.contains("nothing was committed: ANY of .env"), is_held, "{isolation} {step} {setting}: {ran}");
        assert_eq!(project.show("last")["status"] == "completed", !is_held, "{ran}");
    }
}
