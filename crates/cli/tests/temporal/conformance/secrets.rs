//! Secrets that Rondo finds in files, on both drivers.

use super::*;

cases! {
    a_secret_from_a_file_reaches_no_log_and_no_commit
}

fn a_secret_from_a_file_reaches_no_log_and_no_commit(project: &Rig) -> Value {
    // Each host has a clone with settings and private files of its own, which `setup` fills here.
    let setup = r#"git config http.https://example.invalid/.extraheader 'Token: Decoy-1'
        echo .env >> "$(git rev-parse --git-common-dir)/info/exclude"
        echo API_KEY=Decoy-x7Kq2mZ2 > "$RONDO_WORKSPACE/.env""#;
    project.config(&format!("workflow.setup = {}", Value::from(setup)));
    let values =
        r#"$(git config --get-urlmatch http.extraheader https://example.invalid/) $(cat "$RONDO_WORKSPACE/.env")"#;
    agent(
        project,
        &format!(
            r#"said="{values}"; echo "$said" >&2
            case $ENVELOPE in *'holds the value of a secret'*) echo mended > notes ;; *) echo "$said" > notes ;; esac
            reply "{{\"said\": \"$said\"}}""#
        ),
    );
    project.job(
        "job",
        "isolation: worktree
steps:
- {id: a, agent: Go.}
- {id: commit, target: 'activity:git_commit', default_input: {message: '{{ steps.a.output.said }}'}}
- {id: show, run: 'git log -1 --format=%s; cat notes'}",
    );
    let run = project.json(&["run", "job"]);
    let logs = project.rondo(&["logs", "last", "a"]).exits(0).stdout;
    assert!(!format!("{run} {logs}").contains("Decoy"), "{run} {logs}");
    assert_eq!(run["output"]["stdout"], "Token: [masked] API_KEY=[masked]\nmended\n");
    run["output"]["stdout"].clone()
}
