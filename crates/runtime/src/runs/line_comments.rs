//! Checks comments on lines against the change that they are about.

use rondo_machine::LineComment;

use super::read_diff;
use crate::{Error, Result};

const MOST_COMMENTS: usize = 100;
const MOST_CHARS: usize = 4000;
/// How much of a long line is quoted.
const QUOTED_CHARS: usize = 300;

/// `comments`, each with its line quoted from `diff`. One that brings its own quote may be about an earlier version of
/// the files; any other must name a file of the change.
pub fn place_comments(comments: &[LineComment], diff: &str) -> Result<Vec<LineComment>> {
    let fault = |reason: String| Err(Error::field("line_comments", reason));
    if comments.len() > MOST_COMMENTS {
        return fault(format!("a decision takes at most {MOST_COMMENTS} comments on lines"));
    }
    let (files, mut placed) = (read_diff(diff), Vec::new());
    for comment in comments {
        let LineComment { path, line, side, text, quote } = comment;
        if *line == 0 || path.is_empty() || path.len() > MOST_CHARS {
            return fault("each comment needs a file, and a line from 1 on".into());
        }
        if text.trim().is_empty() || text.chars().count() > MOST_CHARS {
            return fault(format!("the comment on {path}:{line} must have from 1 to 4,000 characters"));
        }
        let quote = match (quote, files.iter().find(|file| file.path == *path)) {
            (Some(quote), _) => Some(quote.as_str()),
            (None, Some(file)) => file.lines.iter().find(|it| it.kind.number(*side) == Some(*line)).map(|it| it.text),
            (None, None) => return fault(format!("the change has no file `{path}`")),
        };
        let quote = quote.map(|quote| quote.lines().next().unwrap_or_default().chars().take(QUOTED_CHARS).collect());
        placed.push(LineComment { quote, ..comment.clone() });
    }
    Ok(placed)
}
