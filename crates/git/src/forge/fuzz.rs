//! What must hold of any text that comes from the forge or goes to it. The function panics where it does not.

use std::io::Cursor;

use super::http::Reply;
use super::text::{LOG_BYTES, as_shown, end_of_log, is_invisible, label, quiet};
use super::{ForgeError, Project};

/// Reads `text` as a reply, an address, an issue, a log and an agent's comment.
pub fn forge(text: &str) {
    match Reply::read(Cursor::new(text)).expect("memory can be read").map(Reply::unless_refused) {
        Some(Ok(reply)) => drop(reply.json::<serde_json::Value>()),
        Some(Err(ForgeError::Limited(pause))) => assert!((2..=3601).contains(&pause.as_secs()), "{pause:?}"),
        _ => {}
    }

    // Each part becomes an argument of `gh`, or a part of a route.
    for project in Project::of_remote_url(text).into_iter().chain(Project::of_page(text).map(|(project, _)| project)) {
        for part in [&project.host, &project.owner, &project.name] {
            let is_plain = part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
            assert!(is_plain && !matches!(part.as_str(), "" | "." | ".."), "{project:?}");
        }
        assert!(!project.host.starts_with('-'), "{project:?}");
        assert_eq!(Project::of_page(&format!("https://{}/{project}/pull/1", project.host)), Some((project, 1)));
    }

    assert!(!as_shown(text).contains(is_invisible));
    if !text.contains("5f1c9a") {
        assert!(!as_shown(&format!("{text}\n<!-- 5f1c9a -->\n{text}")).contains("5f1c9a"));
    }
    assert!(!label(text).contains(|c: char| c.is_control() || is_invisible(c)));
    let end = end_of_log(text);
    assert!(end.len() <= LOG_BYTES && !end.contains(|c: char| c.is_control() && !matches!(c, '\n' | '\t')));

    let posted = quiet(text);
    assert!(posted.split('@').skip(1).all(|after| after.starts_with(is_invisible)), "a mention: {posted}");
    assert!(!posted.contains("<!--") && !posted.lines().any(|line| line.trim_start().starts_with('/')), "{posted}");
}

#[cfg(test)]
mod tests {
    #[test]
    fn any_text_is_read_without_harm() {
        rondo_testkit::mangled_seeds("forge").iter().for_each(|text| super::forge(text));
    }
}
