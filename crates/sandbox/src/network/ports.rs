//! The TCP ports of a command under Landlock, whose rules name ports and no addresses.

use std::collections::BTreeSet;
use std::fs;
use std::ops::RangeInclusive;

/// The state of a socket that listens, in the kernel's tables.
const LISTENING: &str = "0A";

/// The ports that may be connected to: `allowed`, and those that the command's own servers may be given.
pub(super) fn within_reach(allowed: impl Iterator<Item = u16>) -> Vec<RangeInclusive<u16>> {
    let mut ranges: Vec<_> = allowed.map(|port| port..=port).collect();
    let Some(given_out) = ports_given_out() else { return ranges };
    let mut next = Some(*given_out.start());
    for &taken in listening_ports().range(given_out.clone()) {
        ranges.extend(next.filter(|first| *first < taken).map(|first| first..=taken - 1));
        next = taken.checked_add(1);
    }
    ranges.extend(next.map(|first| first..=*given_out.end()).filter(|rest| !rest.is_empty()));
    ranges
}

/// The ports from which Linux picks for a server that asks for any.
fn ports_given_out() -> Option<RangeInclusive<u16>> {
    let range = fs::read_to_string("/proc/sys/net/ipv4/ip_local_port_range").ok()?;
    let mut ends = range.split_whitespace().map(|end| end.parse().ok());
    Some(ends.next()??..=ends.next()??)
}

/// The ports on which something on this machine listens now.
fn listening_ports() -> BTreeSet<u16> {
    let tables = ["/proc/net/tcp", "/proc/net/tcp6"].map(|table| fs::read_to_string(table).unwrap_or_default());
    let port_of = |line: &str| {
        let [_, local, _, LISTENING, ..] = line.split_whitespace().collect::<Vec<_>>()[..] else { return None };
        u16::from_str_radix(local.rsplit_once(':')?.1, 16).ok()
    };
    tables.iter().flat_map(|table| table.lines()).filter_map(port_of).collect()
}
