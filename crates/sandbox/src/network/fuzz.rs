//! What must hold of any text as the first line of a request to the proxy. The function panics where it does not.

use hyper::Request;
use rondo_spec::config::{HostName, HostPattern};

use super::proxy::destination;

/// Reads `text` as `METHOD TARGET`. It connects to nothing.
pub fn proxy(text: &str) {
    let Some((method, target)) = text.split_once(' ') else { return };
    let Ok(request) = Request::builder().method(method).uri(target).body(()) else { return };
    let Some(to) = destination(&request) else { return };
    // The name goes into a header, and into a command that a person is told to paste.
    let name = to.host.as_str();
    let is_plain = name.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || "-_.:[]".contains(c));
    assert!(is_plain && !name.starts_with('-'), "{name:?}");
    assert_eq!(name.parse::<HostName>().as_ref(), Ok(&to.host), "a host has a second spelling");
    // What is sent on, and what a person allows, is the destination that was checked.
    let onward = Request::connect(to.to_string()).body(()).expect("a destination can be asked for");
    assert_eq!(destination(&onward).as_ref(), Some(&to));
    assert!(HostPattern::try_from(to.to_string()).ok().is_none_or(|allowed| allowed.matches(&to)), "{to}");
}

#[cfg(test)]
mod tests {
    #[test]
    fn any_request_names_one_plain_destination_or_none() {
        rondo_testkit::mangled_seeds("proxy").iter().for_each(|text| super::proxy(text));
    }
}
