//! Shell source that a definition or a setting holds.

/// `script`, made to stop at its first failing line, since only the last would count otherwise. Lines keep their numbers.
pub fn strict(script: &str) -> String {
    if script.trim().contains('\n') { format!("set -e; {script}") } else { script.to_owned() }
}
