//! Repositories of every shape take a change from an agent to the base branch.

use super::by_hand::*;
use super::*;

/// Edits a file, and adds one beside it and one where a sparse checkout hides the others.
const EDIT: &str = "echo edited >> src/app; echo new > src/new; mkdir -p docs; echo new > docs/new";
const DELIVERED: &str = "docs/new\nsrc/app\nsrc/new";
/// Fills the current repository.
const FILL: &str = "mkdir -p src docs; echo app > src/app; echo guide > docs/guide; echo old > docs/old
    git add -A; git commit -qm First; echo more >> docs/guide; git commit -qam Second";
/// Moves the base, in files that a sparse checkout hides.
const MEANWHILE: &str = "git worktree add -q --detach \"$HOME/other\"; (cd \"$HOME/other\"; git sparse-checkout disable
    echo meanwhile >> docs/guide; echo added > docs/added; rm docs/old; git add -A; git commit -qm Meanwhile)
    git merge -q --ff-only \"$(git -C \"$HOME/other\" rev-parse HEAD)\"; git worktree remove --force \"$HOME/other\"";

/// A project with the jobs `apart` and `here`, and the folder `work` that `script` makes. It can call `fill`.
fn shaped(agent: &str, script: &str) -> (Project, PathBuf) {
    let project = with_agent(agent);
    let again = ASK.replace("id: ask", "id: again");
    project.job("apart", &format!("isolation: worktree\nsteps: [{AGENT}, {ASK}, {COMMIT}, {MERGE}, {REMOVE}]"));
    project.job("here", &format!("steps: [{AGENT}, {ASK}, {COMMIT}, {again}]"));
    for_any_repository(&project);
    by_hand(&project, &project.beside(""), &format!("fill() {{ {FILL}; }}\n{script}"));
    let work = project.beside("work");
    (project, work)
}

/// Delivers from a worktree over a base that has moved, from one that was deleted, and in the checkout.
#[track_caller]
fn delivers(script: &str) -> (Project, PathBuf) {
    let (project, work) = shaped(EDIT, script);
    let (hand, rondo) = (|script| by_hand(&project, &work, script), |words| rondo_in(&project, &work, words));
    let start = hand("git rev-parse HEAD");
    let back = format!("git reset -q --hard {start}");
    let last_commit = "git diff-tree -r --no-commit-id --name-only HEAD";

    rondo(&["run", "apart"]).exits(3);
    hand(MEANWHILE);
    rondo(&["approve", "last"]).exits(0);
    assert_eq!((hand(last_commit).as_str(), hand("git status --porcelain").as_str()), (DELIVERED, ""));
    assert_eq!(hand("git log -1 --format=%s HEAD^"), "Meanwhile");
    assert_eq!(fs::read_dir(project.home().join("worktrees")).unwrap().count(), 0);

    hand(&back);
    let run = rondo(&["run", "apart", "--json"]).exits(3).json();
    fs::remove_dir_all(run["worktree"].as_str().unwrap()).unwrap();
    rondo(&["approve", "last"]).exits(0);
    assert_eq!(hand(last_commit), DELIVERED);

    hand(&back);
    rondo(&["run", "here"]).exits(3);
    hand(MEANWHILE);
    rondo(&["resume", "last"]);
    if hand("git log -1 --format=%s") == "Meanwhile" {
        // The first is refused as outdated, and asks anew.
        rondo(&["approve", "last"]);
    }
    if hand("git log -1 --format=%s") == "Meanwhile" {
        rondo(&["approve", "last"]).exits(3);
    }
    assert_eq!((hand(last_commit).as_str(), hand("git status --porcelain").as_str()), (DELIVERED, ""));
    let shown = rondo(&["show", "last"]).stdout;
    assert!(!shown.contains("nothing that a step wrote"), "{shown}");
    (project, work)
}

/// A new repository that `init` makes, and `then` changes once it is filled.
fn made(init: &str, then: &str) -> String {
    format!("git init -q {init} work; cd work; fill; {then}")
}

#[test]
fn a_sparse_checkout_keeps_what_it_hides() {
    for how in ["src", "--sparse-index src", "--no-cone /src/"] {
        let (project, work) = delivers(&made("", &format!("git sparse-checkout set {how}")));
        assert_eq!(by_hand(&project, &work, "git show HEAD:docs/guide"), "guide\nmore\nmeanwhile");
    }
}

/// Whether this git is new enough to keep refs in a reftable.
fn has_reftable() -> bool {
    let help = std::process::Command::new("git").args(["init", "-h"]).output().unwrap();
    String::from_utf8_lossy(&[help.stdout, help.stderr].concat()).contains("ref-format")
}

#[test]
fn refs_may_be_in_a_reftable_whose_stale_lock_is_cleared() {
    if !has_reftable() {
        return;
    }
    let (project, work) = delivers(&made("--ref-format=reftable", ""));
    by_hand(&project, &work, "touch -t 202001010000 .git/reftable/tables.list.lock");
    rondo_in(&project, &work, &["run", "apart"]).exits(3);
}

#[test]
fn objects_may_be_named_by_sha_256() {
    delivers(&made("--object-format=sha256", ""));
}

#[test]
fn settings_of_the_index_hide_no_edit() {
    let settings = "git config core.fileMode false; git config core.splitIndex true; git update-index --split-index
        git config core.untrackedCache true; git config index.version 4; git config status.showUntrackedFiles no";
    delivers(&made("", settings));

    let (project, work) = shaped(EDIT, &made("", "git config core.ignoreStat true"));
    rondo_in(&project, &work, &["run", "apart"]).exits(3);
    rondo_in(&project, &work, &["diff", "last"]).exits(0).prints("+edited");
}

#[test]
fn a_filter_finds_its_key_in_the_git_folder_of_a_worktree() {
    let crypt = r#"git init -q work; cd work; mkdir .git/crypt; echo n-za-m > .git/crypt/key
        for way in clean smudge; do
            git config --global filter.crypt.$way 'key=$(cat "$(git rev-parse --git-dir)/crypt/key") && tr a-z $key'
        done
        git config filter.crypt.required true; echo 'src/* filter=crypt' > .gitattributes; fill"#;
    let (project, work) = shaped(EDIT, crypt);
    rondo_in(&project, &work, &["run", "apart"]).exits(3);
    by_hand(&project, &work, "echo meanwhile >> docs/guide; git commit -qam Meanwhile");
    rondo_in(&project, &work, &["approve", "last"]).exits(0);
    assert_eq!(by_hand(&project, &work, "cat src/app; git show HEAD:src/app"), "app\nedited\nncc\nrqvgrq");
    assert!(!by_hand(&project, &work, "git log --all --patch").contains("edited"));

    by_hand(&project, &work, "rm .git/crypt/key; touch -t 202001010000 src/*; git config filter.crypt.clean cat");
    rondo_in(&project, &work, &["run", "apart"]).exits(1).tells("filter");
}

#[test]
fn a_filter_may_keep_the_contents_outside_git() {
    let large = r#"git init -q work; cd work; mkdir .git/large; store='"$(git rev-parse --git-common-dir)/large"'
        git config filter.large.clean "t=\$(mktemp); cat > \$t; id=\$(git hash-object --no-filters \$t); mv \$t $store/\$id; echo \$id"
        git config filter.large.smudge "cat $store/\$(cat)"
        git config filter.large.required true; echo 'src/* filter=large' > .gitattributes; fill"#;
    let (project, work) = delivers(large);
    assert_eq!(by_hand(&project, &work, "cat .git/large/$(git show HEAD:src/app)"), "app\nedited");
}

#[test]
fn line_endings_are_converted_as_git_is_told() {
    let (project, work) = delivers(&made("", "git config core.autocrlf true; rm -r src docs; git checkout -q ."));
    assert_eq!(by_hand(&project, &work, "git show HEAD:src/app"), "app\nedited");
}

#[test]
fn a_file_that_git_sees_as_changed_once_checked_out_is_refused_before_the_agent_starts() {
    let unconverted = r"printf 'a\r\n' > dos; git add dos; git commit -qm Dos; echo 'dos text' > .gitattributes
        git add .gitattributes; git commit -qm Attributes";
    let (project, work) = shaped(r#"touch "$HOME/spent""#, &made("", unconverted));
    rondo_in(&project, &work, &["run", "apart"]).exits(1).tells("dos").tells("--renormalize");
    rondo_in(&project, &work, &["resume", "last"]).exits(1).tells("--renormalize");
    assert!(!project.user_home().join("spent").exists());
}

#[test]
fn a_clone_may_be_shallow_or_partial() {
    let source = "git init -q source; (cd source; fill; git config uploadpack.allowFilter true)";
    for how in ["--depth=1", "--filter=blob:none"] {
        delivers(&format!(r#"{source}; git clone -q {how} "file://$PWD/source" work"#));
    }
}

#[test]
fn the_git_folder_may_be_elsewhere() {
    delivers(&made("--separate-git-dir kept.git", ""));
    delivers(&format!("mkdir kept; {}", made("--separate-git-dir kept/.git", r#"git config core.worktree "$PWD""#)));
}

#[test]
fn the_workspace_may_be_a_linked_worktree_also_of_a_bare_repository() {
    let source = "git init -q source; (cd source; fill)";
    delivers(&format!("{source}; git -C source worktree add -q -b feature ../work"));
    delivers(&format!("{source}; git clone -q --bare source bare.git; git -C bare.git worktree add -q ../work main"));
}

#[test]
fn the_workspace_may_be_a_submodule_that_is_reached_through_a_symlink() {
    delivers(
        "git init -q source; (cd source; fill); git init -q outer
        git -C outer -c protocol.file.allow=always submodule -q add ../source inner; ln -s outer/inner work
        mv rondo-home real-home; ln -s real-home rondo-home",
    );
}

#[test]
fn a_name_need_not_be_utf_8() {
    if cfg!(target_os = "macos") {
        return;
    }
    let agent = r#"echo edited >> "$(printf 'old\377')"; echo new > "$(printf 'new\376')""#;
    let (project, work) =
        shaped(agent, &made("", r#"echo old > "$(printf 'old\377')"; git add -A; git commit -qm Odd"#));
    rondo_in(&project, &work, &["run", "apart"]).exits(3);
    rondo_in(&project, &work, &["approve", "last"]).exits(0);
    assert_eq!(by_hand(&project, &work, "cat new* old*; git status --porcelain"), "new\nold\nedited");

    let odd =
        r#"mkdir "$(printf '../odd\377')"; cd ../odd*; git init -q; RONDO_HOME=../rondo-home rondo runs 2>&1 || true"#;
    assert!(by_hand(&project, &work, odd).contains("not UTF-8"));
}

#[test]
fn a_git_folder_whose_files_are_elsewhere_is_refused_with_the_cause() {
    let (project, work) = shaped(EDIT, &made("", r#"mkdir ../files; git config core.worktree "$PWD/../files""#));
    for job in ["apart", "here"] {
        let refused = rondo_in(&project, &work, &["run", job]);
        assert!(refused.stderr.contains("core.worktree"), "{}", refused.stderr);
    }
    assert!(!work.join("src/new").exists());
}
