//! Has git run filters and merge drivers confined. The user configures them, but they start in an agent's working tree
//! and often run its scripts.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{LazyLock, Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use crate::Repo;
use crate::command::quoted;

/// The settings whose values are commands. `hook` is for the hooks that newer versions of git take from there.
const KEYS: &str = r"^(filter\..*\.(clean|smudge|process)|merge\..*\.driver|hook\..*\.command)$";
/// The filters that fetch and store files with the user's credentials, and run nothing of the working tree.
const TRUSTED: [&str; 2] = ["git-lfs ", "git-annex "];
/// The git commands that run none, and so need not look.
const WITHOUT_DRIVERS: [&str; 12] = [
    "check-ignore",
    "check-ref-format",
    "commit-tree",
    "config",
    "diff-tree",
    "for-each-ref",
    "ls-tree",
    "merge-base",
    "remote",
    "rev-list",
    "rev-parse",
    "var",
];
/// What git replaces in the command of a filter, and of a merge driver. It quotes those that may hold anything.
const OF_FILTER: &str = "f";
const OF_MERGE: &str = "OABLPSXY";
const QUOTED_BY_GIT: &str = "fPSXY";
/// How long the settings of a working tree are taken to stay as they were read.
const FRESH: Duration = Duration::from_secs(5);

/// Gives the command line that runs a [`Driver`] confined, or nothing if the user has turned confinement off.
pub type DriverRunner = fn() -> Option<Vec<String>>;

static RUNNER: OnceLock<DriverRunner> = OnceLock::new();

/// From now on, has git run each driver through what `runner` gives. It is for the whole process, since git also looks
/// at an agent's files when no launch is under way.
pub fn confine_drivers(runner: DriverRunner) {
    let _ = RUNNER.set(runner);
}

/// One run of a filter or a merge driver.
#[derive(Debug, PartialEq)]
pub struct Driver {
    /// What git would have given to the shell.
    pub script: String,
    /// Whether it has to write the working tree, where git puts the versions that are to be merged.
    pub writes: bool,
}

impl Driver {
    /// Reads the arguments that git adds to the runner's: the section of the setting, its command, and what git has put
    /// for each placeholder.
    pub fn from_arguments(arguments: &[String]) -> Option<Self> {
        let [section, command, rest @ ..] = arguments else { return None };
        let letters = placeholders(section);
        let (values, added) = rest.split_at_checked(letters.len())?;
        let text = |word: &String| String::from_utf8_lossy(&quoted(word)).into_owned();
        let mut script = String::new();
        let mut characters = command.chars().peekable();
        while let Some(character) = characters.next() {
            let is_placeholder =
                |next: &char| character == '%' && !letters.is_empty() && (*next == '%' || letters.contains(*next));
            match characters.next_if(is_placeholder).and_then(|letter| Some((letter, &values[letters.find(letter)?]))) {
                Some((letter, value)) if QUOTED_BY_GIT.contains(letter) => script += &text(value),
                Some((_, value)) => script += value,
                None => script.push(character),
            }
        }
        for word in added {
            script += &format!(" {}", text(word));
        }
        Some(Self { script, writes: matches!(section.as_str(), "merge" | "hook") })
    }
}

fn placeholders(section: &str) -> &'static str {
    match section {
        "filter" => OF_FILTER,
        "merge" => OF_MERGE,
        _ => "",
    }
}

/// The setting that has `runner` run `command` for `key`.
fn redirected(runner: &[String], key: &str, command: &str) -> String {
    // Git gives a long-running filter's command to the shell as it is.
    let section = if key.ends_with(".process") { "process" } else { key.split('.').next().unwrap_or_default() };
    let is_expanded = !placeholders(section).is_empty();
    let words = runner.iter().map(String::as_str).chain([section, command]);
    let words: Vec<_> = words.map(|word| String::from_utf8_lossy(&quoted(word)).into_owned()).collect();
    let line = if is_expanded { words.join(" ").replace('%', "%%") } else { words.join(" ") };
    let values: String = placeholders(section).chars().map(|letter| format!(" %{letter}")).collect();
    format!("{key}={line}{values}")
}

impl Repo {
    /// The keys and commands of the drivers that are not trusted.
    pub(crate) fn drivers(&self) -> Vec<(String, String)> {
        let found = self.git(["config", "-z", "--get-regexp", KEYS]).output().map(|output| output.names());
        // The last value of a key holds.
        let by_key: HashMap<_, _> = found.iter().flatten().filter_map(|entry| entry.split_once('\n')).collect();
        let is_plain = |command: &str| command.chars().all(|c| c.is_ascii_alphanumeric() || " -%".contains(c));
        let is_trusted = |command: &str| {
            command.is_empty() || (is_plain(command) && TRUSTED.iter().any(|name| command.starts_with(name)))
        };
        by_key
            .into_iter()
            .filter(|(_, command)| !is_trusted(command))
            .map(|(key, it)| (key.into(), it.into()))
            .collect()
    }

    /// The settings under which the git command `verb` runs its drivers confined.
    pub(crate) fn driver_settings(&self, verb: &str) -> Vec<String> {
        type ByRoot = HashMap<PathBuf, (Instant, Vec<String>)>;
        static KNOWN: LazyLock<Mutex<ByRoot>> = LazyLock::new(Mutex::default);
        let Some(runner) = RUNNER.get().filter(|_| !WITHOUT_DRIVERS.contains(&verb)) else { return Vec::new() };
        let mut known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
        known.retain(|_, (read_at, _)| read_at.elapsed() < FRESH);
        let (_, settings) = known.entry(self.root.clone()).or_insert_with(|| {
            let of_drivers = |runner: Vec<String>| {
                self.drivers().iter().map(|(key, command)| redirected(&runner, key, command)).collect()
            };
            (Instant::now(), runner().map(of_drivers).unwrap_or_default())
        });
        settings.clone()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_driver_gets_its_placeholders_as_git_would_have_given_them() {
        let script = |arguments: &[&str]| {
            Driver::from_arguments(&arguments.iter().map(|word| word.to_string()).collect::<Vec<_>>()).unwrap().script
        };
        assert_eq!(script(&["filter", "tidy %f 100%% %d", "it's; here"]), r"tidy 'it'\''s; here' 100% %d");
        assert_eq!(
            script(&["merge", "join \"%A\" %B %P", "o", "a", "b", "7", "p q", "s", "x", "y"]),
            "join \"a\" b 'p q'"
        );
        assert_eq!(
            redirected(&["run".into()], "filter.a.clean", "tidy %f"),
            "filter.a.clean='run' 'filter' 'tidy %%f' %f"
        );
    }
}
