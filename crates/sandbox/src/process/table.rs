//! Reads the system's table of live processes.

/// The variable that marks a process as part of a step, wherever it ends up in the process tree.
pub const TAG: &str = "RONDO_TREE";

/// One live process.
pub(super) struct Entry {
    pub pid: i32,
    pub parent: i32,
    pub group: i32,
    pub is_bubblewrap: bool,
    /// What the variable that was asked about held when the process started.
    pub value: Option<String>,
}

/// Whether this process, or one above it, belongs to a step. Clearing the environment does not change the answer.
pub fn inside_step() -> bool {
    inherited(TAG).is_some()
}

/// The value of `variable` in this process, or in the nearest one above it that has it.
pub fn inherited(variable: &str) -> Option<String> {
    let mut process = entry(rustix::process::getpid().as_raw_pid(), variable)?;
    while process.value.is_none() && process.parent > 0 {
        process = entry(process.parent, variable)?;
    }
    process.value
}

/// Every live process, with its value of `variable`.
#[cfg(target_os = "linux")]
pub(super) fn read(variable: &str) -> Vec<Entry> {
    let names = std::fs::read_dir("/proc").into_iter().flatten().flatten();
    names.filter_map(|name| entry(name.file_name().to_str()?.parse().ok()?, variable)).collect()
}

/// The process `pid`, if it is alive.
#[cfg(target_os = "linux")]
fn entry(pid: i32, variable: &str) -> Option<Entry> {
    let stat = std::fs::read(format!("/proc/{pid}/stat")).ok()?;
    // The program's name comes first, in parentheses, and may hold anything.
    let mut fields = str::from_utf8(stat.rsplit(|&byte| byte == b')').next()?).ok()?.split_whitespace();
    let has_exited = matches!(fields.next()?, "Z" | "X");
    if has_exited {
        return None;
    }
    let (parent, group) = (fields.next()?.parse().ok()?, fields.next()?.parse().ok()?);
    let environment = std::fs::read(format!("/proc/{pid}/environ")).unwrap_or_default();
    let value = value_of(variable, String::from_utf8_lossy(&environment).split('\0'));
    Some(Entry { pid, parent, group, is_bubblewrap: stat.starts_with(format!("{pid} (bwrap)").as_bytes()), value })
}

/// Every live process, with its value of `variable`.
#[cfg(not(target_os = "linux"))]
pub(super) fn read(variable: &str) -> Vec<Entry> {
    ps("-A", variable)
}

/// The process `pid`, if it is alive.
#[cfg(not(target_os = "linux"))]
fn entry(pid: i32, variable: &str) -> Option<Entry> {
    ps(&format!("-p{pid}"), variable).pop()
}

/// The live processes that `ps` lists for `selection`.
#[cfg(not(target_os = "linux"))]
fn ps(selection: &str, variable: &str) -> Vec<Entry> {
    let arguments = [selection, "-Eww", "-o", "pid=,ppid=,pgid=,stat=,command="];
    let Ok(listing) = std::process::Command::new("/bin/ps").args(arguments).output() else { return Vec::new() };
    let entry = |line: &str| {
        let mut words = line.split_whitespace();
        let (pid, parent, group) =
            (words.next()?.parse().ok()?, words.next()?.parse().ok()?, words.next()?.parse().ok()?);
        let has_exited = words.next()?.starts_with('Z');
        if has_exited {
            return None;
        }
        Some(Entry { pid, parent, group, is_bubblewrap: false, value: value_of(variable, words) })
    };
    String::from_utf8_lossy(&listing.stdout).lines().filter_map(entry).collect()
}

/// The value of `name` among `NAME=value` words.
fn value_of<'a>(name: &str, mut variables: impl Iterator<Item = &'a str>) -> Option<String> {
    variables.find_map(|variable| variable.strip_prefix(name)?.strip_prefix('=')).map(str::to_owned)
}
