//! Whatever the repository's shape, and whatever agents and users do, what lands is what was checked and approved, and
//! holds only what the steps wrote.
//!
//! The judge is plain git. A twin of the repository gets only the agents' edits, and `git add --all` there says what
//! must land. `RONDO_SEEDS=300 cargo test --test cli changes::property` searches further.

use fastrand::Rng;

use super::*;

/// Marks all that must reach no commit.
const FOREIGN: &str = "not-the-runs";

const FILES: &str = r#"mkdir -p src/deep docs services/api
    for name in src/one src/two src/deep/three docs/guide services/api/app users users_too pinned.lock 'a b*é'; do
        { seq 5; echo "$name"; } > "$name"
    done
    printf 'hidden/\n.env\n.orbit\n' > .gitignore"#;

const SHAPES: &[&str] = &[
    "git config core.autocrlf true",
    "echo 'src/** text eol=crlf' >> .gitattributes",
    "git config filter.case.clean 'tr A-Z a-z'; git config filter.case.smudge 'tr a-z A-Z'
        echo 'docs/* filter=case' >> .gitattributes",
    "git config core.fileMode false",
    "git config core.splitIndex true",
    "git config feature.manyFiles true",
    "git config status.showUntrackedFiles no",
    "git config diff.noprefix true; git config diff.renames copies; git config color.diff always",
    "echo '*.local' >> .git/info/exclude",
    "mkdir hidden; echo kept > hidden/tracked; git add --force hidden/tracked",
    "ln -s src/one link",
];

/// What agents do to the files. Each may meet what any other has left.
const EDITS: &[&str] = &[
    "echo $N >> src/one",
    "echo $N >> docs/guide",
    "echo $N >> 'a b*é'",
    "mkdir -p new/er; echo $N > new/er/file$N",
    "rm -rf new",
    "rm -rf src/two",
    "mv src/one src/moved",
    "chmod +x services/api/app",
    "rm -f link; ln -s docs link",
    "rm -rf src/two; mkdir src/two; echo $N > src/two/inner",
    "rm -rf src/deep; echo $N > src/deep",
    "rm -rf src/deep; ln -s ../docs src/deep",
    r"printf '\0\377%s' $N > picture",
    r"echo $N > ':(top)line
        break'",
    ": > empty",
    "cp -p docs/guide old; tr 1 $N < old > docs/guide; touch -r old docs/guide; rm old",
    "cp src/two old && echo $N > src/two && mv old src/two",
    "echo '*.sql -diff' >> .gitattributes; echo $N > schema.sql",
    "mkdir -p hidden; echo $N >> hidden/tracked",
    "echo $N > notes.local",
    "echo $N > scratch.txt",
    "echo scratch.txt >> .gitignore; git rm -qf --cached scratch.txt",
    "echo '!.env' >> .gitignore",
];

/// What agents do with git, none of which changes a file. Those after the first two need a worktree of their own.
const GIT_HABITS: &[&str] = &[
    "git add src",
    "git update-index --assume-unchanged docs/guide",
    "git add --all",
    "git add --all; git commit -qm Mine",
    "git commit -qam Mine",
    "git add src; git commit -qm Mine; git reset -q HEAD~$(git log -1 --format=%s | grep -c Mine)",
    "echo x > passing; git add passing; git commit -qm Mine passing; rm passing",
    "git switch -qc mine-$N",
    "git rm -q --cached services/api/app",
];

/// What users do in their checkout.
const USERS: &[&str] = &[
    "echo not-the-runs > diary$N",
    "echo not-the-runs >> users",
    "echo not-the-runs > src/staged$N; git add src/staged$N",
    "rm -f users_too",
    "git gc --quiet --prune=now",
];

const SETUPS: &[&str] = &[
    "mkdir -p .venv/lib; echo not-the-runs | tee .venv/pyvenv.cfg > .venv/lib/a.py",
    "echo not-the-runs >> pinned.lock",
    "echo not-the-runs > src/generated",
];

#[derive(Debug, Clone, Copy, PartialEq)]
enum Place {
    Checkout,
    Isolated,
    MadeByAStep,
}

#[derive(Debug)]
struct Case {
    place: Place,
    shape: String,
    setup: String,
    /// For each agent step, its edits alone, and with its use of git.
    agents: [(String, String); 2],
    user_before: String,
    user_meanwhile: String,
    base_moves: bool,
}

/// Up to `most` of `all`, as a script. Each has a digit of its own in place of `$N`.
fn some(rng: &mut Rng, all: &[&str], most: usize) -> String {
    let count = rng.usize(..=most);
    (0..count).map(|_| format!("{}\n", all[rng.usize(..all.len())].replace("$N", &rng.u8(2..10).to_string()))).collect()
}

impl Case {
    fn of(seed: u64) -> Self {
        let rng = &mut Rng::with_seed(seed);
        let place = [Place::Checkout, Place::Isolated, Place::MadeByAStep][seed as usize % 3];
        let habits = if place == Place::Checkout { &GIT_HABITS[..2] } else { GIT_HABITS };
        let agents = [0, 1].map(|step| {
            let [first, second] = [(); 2].map(|()| some(rng, EDITS, 4));
            let first = format!("echo {step} >> surely\n{first}");
            (format!("{first}{second}"), format!("{first}{}{second}{}", some(rng, habits, 1), some(rng, habits, 1)))
        });
        Self {
            place,
            shape: some(rng, SHAPES, 4),
            setup: some(rng, SETUPS, 3),
            agents,
            user_before: some(rng, USERS, 3),
            user_meanwhile: some(rng, USERS, 2),
            base_moves: place != Place::Checkout && rng.bool(),
        }
    }

    /// A project of this shape with its job, and its twin in `../twin`.
    fn project(&self) -> Project {
        let [first, second] = [0, 1].map(|step| &self.agents[step].1);
        let in_root = r#"cd "$(git rev-parse --show-toplevel)"; set +e; exec 3>&1 1>&2"#;
        let project =
            with_agent(&format!("{in_root}\nif [ \"$RONDO_STEP\" = work ]; then\n{first}else\n{second}fi\nexec 1>&3"));
        let commit = "git add --all; git commit -qm Shape; git ls-files -z | xargs -0 rm; git checkout -q .";
        project.paste(&format!("{FILES}\n{}\n{commit}; cp -a . ../twin", self.shape)).exits(0);
        project.write(".env", FOREIGN);
        let check = format!("echo {FOREIGN} > report.xml");
        project.config(&format!(
            "[workflow]\ncopy = ['.env']\ncheck = '{check}'\nsetup = {}",
            Value::from(format!("{}true", self.setup))
        ));
        let (second, recheck) = (AGENT.replace("id: work", "id: more"), CHECK.replace("id: check", "id: recheck"));
        let steps = [AGENT, CHECK, &second, &recheck, ASK, COMMIT];
        match self.place {
            Place::Checkout => job(&project, &steps),
            Place::Isolated => isolated(&project, &[&steps[..], &[MERGE]].concat()),
            Place::MadeByAStep => job(&project, &[&[SET_UP], &steps[..], &[MERGE]].concat()),
        }
        project
    }
}

/// What differs between two trees, with the modes and contents.
fn difference(project: &Project, from: &str, to: &str) -> String {
    project.git(&["diff-tree", "-r", "--no-renames", from, to])
}

/// The user's own work, as it is on disk and in their index.
fn users_work(project: &Project) -> String {
    let mine = "users users_too .env diary? src/staged?";
    project.paste(&format!("cat {mine}; git ls-files --stage users users_too 'src/staged?'")).stdout
}

fn holds(case: &Case) {
    let project = case.project();
    let start = head(&project);
    project.paste(&case.user_before);
    project.rondo(&["run", "job"]).exits(3);
    project.paste(&case.user_meanwhile);
    if case.base_moves {
        project.paste("echo x > meanwhile; git add meanwhile; git commit -qm Meanwhile meanwhile").exits(0);
    }
    let (base, before) = (head(&project), users_work(&project));
    project.paste("rondo diff last > ../patch").exits(0);
    let mut decided = project.rondo(&["approve", "last"]);
    // An edit in the folder that a person was asked about makes it ask again.
    if case.place == Place::Checkout && decided.stderr.contains("the files changed") {
        decided = project.rondo(&["approve", "last"]);
    }
    decided.exits(0);

    let edits = format!("{}{}", case.agents[0].0, case.agents[1].0);
    let landed = difference(&project, &base, "main");
    let written = format!("cd ../twin; {edits}\ngit add --all; git diff-tree -r --no-renames HEAD $(git write-tree)");
    assert_eq!(landed, project.paste(&written).exits(0).stdout.trim_end(), "what landed, and what the steps wrote");

    let run = project.show("last");
    for evidence in ["ask", "recheck"] {
        let tree = rondo_testkit::step(&run, evidence)["output"]["tree"].as_str().unwrap();
        assert_eq!(landed, difference(&project, &start, tree), "what landed, and what `{evidence}` was about");
    }
    let apply =
        format!("export GIT_INDEX_FILE=../index; git read-tree {start}; git apply --cached ../patch && git write-tree");
    let shown = project.paste(&apply).exits(0).stdout;
    assert_eq!(landed, difference(&project, &start, shown.trim()), "what landed, and what `rondo diff` showed");

    let history = project.git(&["log", "--patch", "--text", "--no-color", &format!("{base}..main")]);
    assert!(!history.contains(FOREIGN), "{history}");
    assert_eq!(users_work(&project), before);
}

#[test]
fn what_lands_is_what_the_steps_wrote_and_what_was_checked_and_approved() {
    let seeds = std::env::var("RONDO_SEEDS").map_or(9, |count| count.parse().unwrap());
    let mut failed = Vec::new();
    for seed in 0..seeds {
        let case = Case::of(seed);
        if std::panic::catch_unwind(|| holds(&case)).is_err() {
            eprintln!("seed {seed}: {case:#?}");
            failed.push(seed);
        }
    }
    assert!(failed.is_empty(), "the seeds {failed:?} failed");
}
