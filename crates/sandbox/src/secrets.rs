//! Masks the values of secret variables in text, JSON, outcomes and streams.
//!
//! What only people read gets a plain mask. A value that a later step may read is sealed instead: its masks have tags,
//! by which whoever has the same secrets restores it.

mod dotenv;
#[cfg(any(test, feature = "fuzz"))]
pub mod fuzz;
mod guessing;
mod in_files;
mod looks;
mod sealing;

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::io::{self, Read};
use std::sync::Arc;

use aho_corasick::{AhoCorasick, MatchKind};
use rondo_machine::{AgentQuestion, Code, Continuation, Ending, Failure, Outcome, Pause, Payload, Reason};
use rondo_spec::withheld::{Masks, Strength};
use serde_json::Value;

pub use self::guessing::{is_plain_word, sounds_secret, strength_of_variable};
pub use self::in_files::{SecretInFile, secrets_in_file};

/// What stands in a secret's place.
const MASK: &str = "[masked]";
/// The length of the shortest value that is masked. A shorter one, such as `true`, would garble ordinary output.
pub const SHORTEST_SECRET: usize = 6;

/// A value that only its variable's name marks as a secret is a real one from this length on, whatever it looks like.
/// Shorter ones, such as a test database's password, may be words that source and prose have anyway.
pub const SHORTEST_REAL_SECRET: usize = 20;

/// A value to mask, and how it is known to be a secret.
pub type Secret = (String, Strength);

/// A set of values to mask. It is cheap to clone.
#[derive(Clone, Default)]
pub struct Secrets(Option<Arc<Patterns>>);

/// Every way in which the secrets may be written, and a search for all of them at once.
struct Patterns {
    spellings: Vec<String>,
    /// The tagged mask of each spelling.
    masks: Vec<String>,
    strengths: Vec<Strength>,
    of_store: Masks,
    finder: AhoCorasick,
    /// Some of the values, each with the words that say where it is from.
    origins: Vec<(String, String)>,
}

impl Secrets {
    /// Masks `values`, also where they are escaped for JSON.
    pub fn new(values: impl IntoIterator<Item = String>) -> Result<Self, Failure> {
        Self::sealing_with("", values.into_iter().map(|value| (value, Strength::Real)))
    }

    /// The same, for values that are stored. `key` goes into the tags, so that no outside text can name a secret.
    pub fn sealing_with(key: &str, values: impl IntoIterator<Item = Secret>) -> Result<Self, Failure> {
        let mut spellings = Vec::new();
        for (value, strength) in values.into_iter().filter(|(value, _)| value.trim().len() >= SHORTEST_SECRET) {
            let strength = if value.len() >= SHORTEST_REAL_SECRET { Strength::Real } else { strength };
            // An agent's event stream holds JSON text inside JSON text.
            let escaped = escape(value.trim());
            spellings.extend([value.trim().to_owned(), escape(&escaped), escaped].map(|spelling| (spelling, strength)));
        }
        if spellings.is_empty() {
            return Ok(Self(None));
        }
        spellings.sort();
        // Of a value that is given twice, this keeps the real one.
        spellings.dedup_by(|later, first| later.0 == first.0);
        let masks = spellings.iter().map(|(spelling, strength)| sealing::mask_of(key, spelling, *strength)).collect();
        let (spellings, strengths): (Vec<_>, _) = spellings.into_iter().unzip();
        let finder = (AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(&spellings))
            .map_err(|error| Failure::new(Code::Setup, format!("cannot mask the declared secrets: {error}")))?;
        Ok(Self(Some(Arc::new(Patterns {
            spellings,
            masks,
            strengths,
            of_store: Masks::of(key),
            finder,
            origins: Vec::new(),
        }))))
    }

    /// Masks `values`, and knows the origin that is given with some of them.
    pub fn with_origins(values: Vec<(String, Option<String>)>) -> Result<Self, Failure> {
        let mut secrets = Self::new(values.iter().map(|(value, _)| value.clone()))?;
        if let Some(patterns) = secrets.0.as_mut().and_then(Arc::get_mut) {
            patterns.origins = values.into_iter().filter_map(|(value, origin)| Some((value, origin?))).collect();
        }
        Ok(secrets)
    }

    /// The known origins of the secrets that `text` holds.
    pub fn origins_in(&self, text: &str) -> BTreeSet<String> {
        let origins = self.0.iter().flat_map(|patterns| &patterns.origins);
        origins.filter(|(value, _)| text.contains(value.as_str())).map(|(_, origin)| origin.clone()).collect()
    }

    /// Whether there is nothing to mask.
    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    /// A masker for output that arrives in pieces.
    pub(crate) fn stream(&self) -> MaskedStream {
        MaskedStream { secrets: self.clone(), held: Vec::new() }
    }

    /// `text` with each secret replaced.
    pub fn mask_text<'a>(&self, text: &'a str) -> Cow<'a, str> {
        match self.found_in(text.as_bytes()) {
            Some(patterns) => patterns.finder.replace_all(text, &vec![MASK; patterns.spellings.len()]).into(),
            None => text.into(),
        }
    }

    /// Seals an inline payload. A blob has to be sealed when it is stored.
    pub fn mask_payload(&self, payload: Payload) -> Payload {
        match &payload {
            Payload::Json(text) => match self.mask_json(text.get().as_bytes()) {
                Some(masked) => Payload::inline(&masked),
                None => payload,
            },
            Payload::Blob(_) => payload,
        }
    }

    /// Masks an outcome's output, error and conversation.
    pub fn mask_outcome(&self, outcome: Outcome) -> Outcome {
        let payload = |payload| self.mask_payload(payload);
        let text = |text: String| self.mask_text(&text).into_owned();
        let ending = match outcome.ending {
            Ending::Done(output) => Ending::Done(payload(output)),
            // It holds only names of files, which must still name them when the answer comes.
            Ending::Ask(files) => Ending::Ask(files),
            Ending::AskHosts(hosts) => Ending::AskHosts(hosts),
            Ending::Wait(awaited) => Ending::Wait(awaited),
            Ending::Reviewed { approved, output } => Ending::Reviewed { approved, output: payload(output) },
            Ending::Failed { error: Failure { code, message, hint, stderr }, output } => Ending::Failed {
                error: Failure { code, message: text(message), hint: hint.map(text), stderr: stderr.map(text) },
                output: output.map(payload),
            },
            Ending::Again(Continuation { reason, conversation }) => Ending::Again(Continuation {
                reason: match reason {
                    Reason::Repair(why) => Reason::Repair(text(why)),
                    Reason::LeftOut(what) => Reason::LeftOut(text(what)),
                    Reason::Asked(AgentQuestion { question, options }) => Reason::Asked(AgentQuestion {
                        question: text(question),
                        options: options.into_iter().map(text).collect(),
                    }),
                    Reason::Quota(pause) => Reason::Quota(Pause { said: pause.said.map(text), ..pause }),
                    other => other,
                },
                conversation: conversation.map(payload),
            }),
        };
        let evidence = outcome.evidence.into_iter().map(|found| found.masked(|it| self.mask_text(it).into())).collect();
        Outcome { ending, conversation: outcome.conversation.map(payload), evidence, ..outcome }
    }

    /// The spellings of secrets that occur in `content`, each by a number of its own. It is read in pieces.
    pub fn held_by(&self, mut content: impl Read) -> io::Result<BTreeSet<usize>> {
        let mut found = BTreeSet::new();
        let Some(patterns) = &self.0 else { return Ok(found) };
        let mut window = Vec::new();
        while content.by_ref().take(1 << 20).read_to_end(&mut window)? > 0 {
            found.extend(patterns.finder.find_iter(&window).map(|secret| secret.pattern().as_usize()));
            // A secret may begin in this piece and end in the next.
            window.drain(..window.len().saturating_sub(patterns.finder.max_pattern_len()));
        }
        Ok(found)
    }

    /// The patterns, if `bytes` hold a secret.
    fn found_in(&self, bytes: &[u8]) -> Option<&Patterns> {
        self.0.as_deref().filter(|patterns| patterns.finder.is_match(bytes))
    }

    /// Parses `bytes` and seals the value, since sealing the text itself could break its syntax. `None` unless they are
    /// JSON that holds a secret.
    pub fn mask_json(&self, bytes: &[u8]) -> Option<Value> {
        self.found_in(bytes)?;
        serde_json::from_slice(bytes).ok().map(|value| self.seal(value))
    }

    /// Masks the strings, numbers and keys in `value`, at any depth.
    pub fn mask_value(&self, value: Value) -> Value {
        match value {
            Value::String(text) => self.mask_text(&text).into(),
            Value::Number(number) if self.found_in(number.to_string().as_bytes()).is_some() => MASK.into(),
            Value::Array(items) => items.into_iter().map(|item| self.mask_value(item)).collect(),
            Value::Object(fields) => fields
                .into_iter()
                .map(|(key, item)| (self.mask_text(&key).into_owned(), self.mask_value(item)))
                .collect(),
            other => other,
        }
    }

    /// `bytes` with each secret replaced.
    pub fn mask_bytes<'a>(&self, bytes: &'a [u8]) -> Cow<'a, [u8]> {
        match self.found_in(bytes) {
            Some(patterns) => patterns.finder.replace_all_bytes(bytes, &vec![MASK; patterns.spellings.len()]).into(),
            None => bytes.into(),
        }
    }
}

/// `text` as it stands between the quotes of a JSON string.
fn escape(text: &str) -> String {
    let quoted = Value::from(text).to_string();
    quoted[1..quoted.len() - 1].to_owned()
}

/// Masks output that arrives in pieces. It holds back only what may be the start of a secret, so logs stay live.
pub(crate) struct MaskedStream {
    secrets: Secrets,
    held: Vec<u8>,
}

/// A piece of a stream, as a log gets it and as a later step does.
pub(crate) struct Piece<'a> {
    pub masked: Cow<'a, [u8]>,
    pub sealed: Cow<'a, [u8]>,
}

impl MaskedStream {
    /// Takes the next piece, and gives what can be shown so far.
    pub fn push<'a>(&mut self, chunk: &'a [u8]) -> Piece<'a> {
        let Some(patterns) = &self.secrets.0 else { return Piece { masked: chunk.into(), sealed: chunk.into() } };
        self.held.extend_from_slice(chunk);
        let text = &self.held;
        let unsettled = (text.len().saturating_sub(patterns.finder.max_pattern_len())..text.len())
            .find(|&at| patterns.spellings.iter().any(|secret| secret.as_bytes().starts_with(&text[at..])))
            .unwrap_or(text.len());
        let straddling = patterns.finder.find_iter(text).find(|found| found.end() > unsettled);
        let settled = straddling.map_or(unsettled, |found| found.start().min(unsettled));
        self.release(settled)
    }

    /// Gives what was held back, at the end of the stream.
    pub fn finish(&mut self) -> Piece<'static> {
        self.release(self.held.len())
    }

    fn release(&mut self, length: usize) -> Piece<'static> {
        let bytes: Vec<u8> = self.held.drain(..length).collect();
        let masked = self.secrets.mask_bytes(&bytes).into_owned().into();
        Piece { masked, sealed: self.secrets.seal_bytes(&bytes).into_owned().into() }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn secrets(values: &[&str]) -> Secrets {
        Secrets::new(values.iter().map(|value| value.to_string())).unwrap()
    }

    #[test]
    fn a_secret_is_masked_however_the_stream_is_split() {
        let secrets = secrets(&["abcabd", "abcabd-long", "long-tail"]);
        let text = b"abcabcabd abcabd-long-tail abcabd-lo long-tail abcabd";
        for size in 1..=text.len() {
            let mut stream = secrets.stream();
            let mut shown: Vec<u8> =
                text.chunks(size).flat_map(|chunk| stream.push(chunk).masked.into_owned()).collect();
            shown.extend(stream.finish().masked.iter());
            assert_eq!(String::from_utf8(shown).unwrap(), "abc[masked] [masked]-tail [masked]-lo [masked] [masked]");
        }
    }

    #[test]
    fn output_that_cannot_start_a_secret_is_not_held_back() {
        assert_eq!(&*secrets(&["hunter22"]).stream().push(b"building\n").masked, b"building\n");
    }

    #[test]
    fn json_escaped_spellings_are_masked() {
        let secret = "pa\"ss\\word\nline two";
        let event = json!({"text": json!({"key": secret}).to_string()}).to_string();
        assert_eq!(secrets(&[secret]).mask_text(&event), r#"{"text":"{\"key\":\"[masked]\"}"}"#);
    }

    #[test]
    fn a_very_short_value_is_left_alone() {
        assert_eq!(secrets(&["true"]).mask_text(r#"{"ok":true}"#), r#"{"ok":true}"#);
    }
}
