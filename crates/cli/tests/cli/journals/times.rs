//! Moves the times in a recording, so that its deadlines stand the same on whatever day it is restored.

use jiff::civil::DateTime;
use jiff::{SignedDuration, Timestamp};

/// How long ago a restored recording seems to have been made. Shorter waits are over, and longer ones are not.
const AGE: SignedDuration = SignedDuration::from_hours(1);

/// A number is taken for a time in milliseconds if it is this near to the recording's.
const NEAR: SignedDuration = SignedDuration::from_hours(24 * 30);

const DATE_TIME: &str = "%Y-%m-%dT%H:%M:%S";

/// Moves every time in `text` by the same whole number of seconds, so that `recorded_at` is [`AGE`] ago.
pub fn bring_forward(text: &str, recorded_at: Timestamp) -> String {
    let shift = SignedDuration::from_secs(Timestamp::now().as_second() - recorded_at.as_second()) - AGE;
    shift_date_times(&shift_milliseconds(text, recorded_at, shift), shift)
}

fn shift_milliseconds(text: &str, recorded_at: Timestamp, shift: SignedDuration) -> String {
    let is_separator = |c: char| !c.is_ascii_alphanumeric();
    let mut shifted = String::new();
    for piece in text.split_inclusive(is_separator) {
        let word = piece.trim_end_matches(is_separator);
        match word.parse::<i64>() {
            Ok(at) if u128::from(at.abs_diff(recorded_at.as_millisecond())) < NEAR.as_millis().unsigned_abs() => {
                shifted += &(at + shift.as_secs() * 1000).to_string();
                shifted += &piece[word.len()..];
            }
            _ => shifted += piece,
        }
    }
    shifted
}

/// Shifts each `2030-01-31T12:00:00`. A fraction that follows it stays.
fn shift_date_times(text: &str, shift: SignedDuration) -> String {
    let mut shifted = text.to_owned();
    for (middle, _) in text.match_indices('T') {
        let range = middle.saturating_sub("2030-01-31".len())..middle + "T12:00:00".len();
        if let Some(candidate) = text.get(range.clone())
            && let Ok(at) = DateTime::strptime(DATE_TIME, candidate)
        {
            shifted.replace_range(range, &(at + shift).strftime(DATE_TIME).to_string());
        }
    }
    shifted
}
