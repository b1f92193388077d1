//! Requests to GitHub through `gh api`: conditional, paged, and with rate limits told from other refusals.
//!
//! Replies go to no log, since they hold what anyone has written.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom};
use std::time::Duration;

use jiff::Timestamp;
use rondo_machine::{Code, Failure};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::locate::{gh, missing_gh};
use super::{Forge, ForgeError, ForgeResult};

/// What `gh` exits with when it is not logged in.
const NOT_LOGGED_IN: i32 = 4;
/// `gh` itself would wait for ever.
const PATIENCE: Duration = Duration::from_secs(60);
/// GitHub asks for at least this after a rate limit that names no time.
const LEAST_PAUSE: Duration = Duration::from_secs(60);
/// How much of a reply is read. Of a longer one, which can only be a log, it is the end.
const BODY_LIMIT: u64 = 32 << 20;
/// Later releases of `gh` print no log without this option, and earlier ones refuse it.
const ALLOW_ESCAPES: &str = "--allow-escape-sequences";
/// The fields of requests that hold text for people.
const PROSE: [&str; 4] = ["body", "commit_message", "commit_title", "title"];

/// What GitHub answered, by route, so that the next request can ask only for a change.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Answers(BTreeMap<String, Answer>);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Answer {
    etag: Option<String>,
    /// Only the fields that were read.
    body: Value,
    has_next_page: bool,
}

pub(super) struct Reply {
    status: u16,
    /// By their names in lower case.
    headers: BTreeMap<String, String>,
    body: Vec<u8>,
}

impl Forge {
    /// Reads `route`, which is below the project's own.
    pub(super) fn get<T: Serialize + DeserializeOwned>(&self, route: &str) -> ForgeResult<T> {
        Ok(self.get_page(route)?.0)
    }

    /// Reads all pages of a list, and takes the items out of each with `items`.
    pub(super) fn get_all<P: Serialize + DeserializeOwned, T>(
        &self,
        route: &str,
        items: impl Fn(P) -> Vec<T>,
    ) -> ForgeResult<Vec<T>> {
        const PER_PAGE: usize = 100;
        let (joint, mut all) = (if route.contains('?') { '&' } else { '?' }, Vec::new());
        for number in 1.. {
            let (page, has_next) = self.get_page(&format!("{route}{joint}per_page={PER_PAGE}&page={number}"))?;
            let page = items(page);
            // A full page stays the same when the list grows, so what was remembered of it may not tell of the next.
            let goes_on = has_next || page.len() == PER_PAGE;
            all.extend(page);
            if !goes_on {
                break;
            }
        }
        Ok(all)
    }

    fn get_page<T: Serialize + DeserializeOwned>(&self, route: &str) -> ForgeResult<(T, bool)> {
        // Two readers of one route keep different fields.
        let key = format!("{route} {}", std::any::type_name::<T>());
        let known = self.answers.borrow().0.get(&key).or(self.earlier.borrow().0.get(&key)).cloned();
        let known = known.filter(|known| T::deserialize(&known.body).is_ok());
        let condition =
            known.as_ref().and_then(|known| Some(format!("--header=If-None-Match: {}", known.etag.as_ref()?)));
        let reply = self.request("GET", &self.address(route), condition.as_deref(), None)?;
        let answer = match known {
            Some(known) if reply.status == 304 => known,
            _ => Answer {
                etag: reply.headers.get("etag").cloned(),
                body: json!(reply.json::<T>()?),
                has_next_page: reply.headers.get("link").is_some_and(|links| links.contains("rel=\"next\"")),
            },
        };
        let read = (T::deserialize(&answer.body).map_err(unreadable)?, answer.has_next_page);
        self.answers.borrow_mut().0.insert(key, answer);
        Ok(read)
    }

    /// Reads a route that gives text.
    pub(super) fn get_text(&self, route: &str) -> ForgeResult<String> {
        Ok(String::from_utf8_lossy(&self.request("GET", &self.address(route), None, None)?.body).into_owned())
    }

    /// Changes something. It is sent once, since a request whose reply is lost may have taken effect.
    pub(super) fn send<T: DeserializeOwned>(&self, method: &str, route: &str, body: &Value) -> ForgeResult<T> {
        self.request(method, &self.address(route), None, Some(&self.without_secrets(body)))?.json()
    }

    /// `body` with the launch's real secrets masked in the fields that people read.
    fn without_secrets(&self, body: &Value) -> Value {
        let mut body = body.clone();
        let Some(options) = &self.repo.options else { return body };
        for name in PROSE {
            if let Some(text) = body.get_mut(name) {
                *text = options.supervision.secrets.mask_real(text.take());
            }
        }
        body
    }

    /// The `data` of a GraphQL query or mutation.
    pub(super) fn graphql(&self, query: &str, variables: Value) -> ForgeResult<Value> {
        let reply = self.request("POST", "graphql", None, Some(&json!({"query": query, "variables": variables})))?;
        let mut answer: Value = reply.json()?;
        let Some(error) = answer["errors"].get(0) else { return Ok(answer["data"].take()) };
        let message = error["message"].as_str().unwrap_or_default().to_owned();
        Err(match error["type"].as_str() {
            Some("RATE_LIMITED" | "RATE_LIMIT") => ForgeError::Limited(reply.pause().unwrap_or(LEAST_PAUSE)),
            Some("NOT_FOUND") => ForgeError::Refused { status: 404, message },
            Some("FORBIDDEN") => ForgeError::Refused { status: 403, message },
            _ if message.starts_with("Something went wrong") => ForgeError::Unavailable(message),
            _ => ForgeError::Refused { status: 422, message },
        })
    }

    /// The variables with which a GraphQL query names an issue or a pull request.
    pub(super) fn naming(&self, number: u64) -> Value {
        json!({"owner": self.project.owner, "name": self.project.name, "number": number})
    }

    fn address(&self, route: &str) -> String {
        format!("repos/{}{route}", self.project)
    }

    /// Gives the reply if its status is below 400.
    fn request(&self, method: &str, address: &str, option: Option<&str>, body: Option<&Value>) -> ForgeResult<Reply> {
        let mut arguments = vec!["api", "--include", "--hostname", &self.project.host, "--method", method];
        arguments.extend(option);
        if body.is_some() {
            arguments.extend(["--input", "-"]);
        }
        arguments.push(address);
        let command = gh(&self.repo, arguments).stdin(body.map(Value::to_string).unwrap_or_default());
        self.requests.set(self.requests.get() + 1);
        let started = command.output_within(PATIENCE);
        let (output, stdout) =
            started.map_err(|failure| if failure.code == Code::Setup { missing_gh() } else { failure })?;
        if method == "GET" && option.is_none() && !output.succeeded() && output.stderr.contains(ALLOW_ESCAPES) {
            return self.request(method, address, Some(ALLOW_ESCAPES), body);
        }
        let reply = Reply::read(BufReader::new(stdout))?;
        if output.code == Some(NOT_LOGGED_IN) || reply.as_ref().is_some_and(|reply| reply.status == 401) {
            let failure = Failure::new(Code::Authentication, "`gh` is not logged in to GitHub");
            return Err(failure.with_hint("run `gh auth login` or set GH_TOKEN, then resume the run").into());
        }
        // `gh` fails for each status above 299 and for GraphQL's errors. Any other failure has cut the reply short.
        let is_whole = |reply: &Reply| output.succeeded() || reply.status > 299 || address == "graphql";
        let Some(reply) = reply.filter(is_whole) else {
            let said = output.stderr.lines().find(|line| !line.trim().is_empty());
            return Err(ForgeError::Unavailable(said.unwrap_or("no reply came in time").into()));
        };
        if let Some(allowance) = reply.number("x-ratelimit-limit").filter(|_| address != "graphql") {
            self.hourly_allowance.set(u32::try_from(allowance).ok());
        }
        reply.unless_refused().map_err(|error| match error {
            // The route tells which permission the token lacks.
            ForgeError::Refused { status: 403, message } => {
                let route = address.split('?').next().unwrap_or(address);
                ForgeError::Refused { status: 403, message: format!("{message}, for {method} {route}") }
            }
            other => other,
        })
    }
}

impl Reply {
    /// Reads what `gh api --include` has printed. `None` if no reply came.
    pub(super) fn read(mut printed: impl BufRead + Seek) -> std::io::Result<Option<Self>> {
        let mut lines = (&mut printed).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
        let Some(status) = lines.next().and_then(|line| line.split(' ').nth(1)?.parse().ok()) else { return Ok(None) };
        let header = |line: String| line.split_once(": ").map(|(name, value)| (name.to_lowercase(), value.to_owned()));
        let headers = lines.filter_map(header).collect();
        let (start, end) = (printed.stream_position()?, printed.seek(SeekFrom::End(0))?);
        printed.seek(SeekFrom::Start(start.max(end.saturating_sub(BODY_LIMIT))))?;
        let mut body = Vec::new();
        printed.take(BODY_LIMIT).read_to_end(&mut body)?;
        Ok(Some(Self { status, headers, body }))
    }

    pub(super) fn unless_refused(self) -> ForgeResult<Self> {
        if self.status < 400 {
            return Ok(self);
        }
        let said: Value = serde_json::from_slice(&self.body).unwrap_or_default();
        let details =
            said["errors"].as_array().into_iter().flatten().map(|error| error.get("message").unwrap_or(error));
        let parts = Vec::from_iter([&said["message"]].into_iter().chain(details).filter_map(Value::as_str));
        let message = if parts.is_empty() { format!("HTTP {}", self.status) } else { parts.join(": ") };
        Err(match (self.status, self.pause()) {
            (403 | 429, Some(pause)) => ForgeError::Limited(pause),
            (429, None) => ForgeError::Limited(LEAST_PAUSE),
            (403, None) if message.contains("rate limit") => ForgeError::Limited(LEAST_PAUSE),
            (500.., _) => ForgeError::Unavailable(message),
            (status, _) => ForgeError::Refused { status, message },
        })
    }

    /// For how long the headers say to send nothing.
    fn pause(&self) -> Option<Duration> {
        let until_reset = || {
            let reset = self.number("x-ratelimit-reset").filter(|_| self.number("x-ratelimit-remaining") == Some(0))?;
            Some(reset.saturating_sub(Timestamp::now().as_second()))
        };
        // A clock that is wrong must neither have it ask again at once, nor wait for days.
        Some(Duration::from_secs(self.number("retry-after").or_else(until_reset)?.clamp(1, 3600).unsigned_abs() + 1))
    }

    fn number(&self, header: &str) -> Option<i64> {
        self.headers.get(header)?.parse().ok()
    }

    pub(super) fn json<T: DeserializeOwned>(&self) -> ForgeResult<T> {
        let body: &[u8] = if self.body.trim_ascii().is_empty() { b"null" } else { &self.body };
        serde_json::from_slice(body).map_err(|error| match error.is_data() {
            true => unreadable(error),
            false => ForgeError::Unavailable("its reply was cut short, or is no JSON".into()),
        })
    }
}

/// The reply's own text stays out of the message, which an agent may come to read.
pub(super) fn unreadable(error: serde_json::Error) -> ForgeError {
    let place = format!("line {}, column {}", error.line(), error.column());
    Failure::new(Code::Failed, format!("GitHub's reply does not have the form that it documents, at {place}")).into()
}

/// `pairs` as the query of an address.
pub(super) fn query(pairs: &[(&str, &str)]) -> String {
    serde_urlencoded::to_string(pairs).unwrap_or_default()
}

/// `text` as a part of an address's path. Its slashes stay.
pub(super) fn in_path(text: &str) -> String {
    query(&[("", text)])[1..].replace('+', "%20").replace("%2F", "/")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refusal(printed: &str) -> Option<ForgeError> {
        Reply::read(std::io::Cursor::new(printed)).unwrap().unwrap().unless_refused().err()
    }

    #[test]
    fn a_rate_limit_is_told_from_a_refusal_and_an_outage() {
        let seconds = |printed: &str| match refusal(printed) {
            Some(ForgeError::Limited(pause)) => Some(pause.as_secs()),
            _ => None,
        };
        assert_eq!(seconds("HTTP/2.0 403 Forbidden\nRetry-After: 30\r\n\r\n{}"), Some(31));
        let used_up = "HTTP/2.0 403 Forbidden\nX-Ratelimit-Remaining: 0\r\nX-Ratelimit-Reset: 99999999999\r\n\r\n{}";
        assert_eq!(seconds(used_up), Some(3601));
        assert_eq!(seconds("HTTP/2.0 403 Forbidden\n\r\n{\"message\": \"a secondary rate limit\"}"), Some(60));
        assert_eq!(seconds("HTTP/2.0 429 Too Many Requests\n\r\n"), Some(60));
        let forbidden =
            "HTTP/2.0 403 Forbidden\nX-Ratelimit-Remaining: 9\r\nX-Ratelimit-Reset: 1\r\n\r\n{\"message\": \"No\"}";
        assert!(matches!(refusal(forbidden), Some(ForgeError::Refused { status: 403, message }) if message == "No"));
        assert!(matches!(refusal("HTTP/2.0 502 Bad Gateway\n\r\n<html>"), Some(ForgeError::Unavailable(_))));
        assert!(refusal("HTTP/2.0 304 Not Modified\nEtag: \"a\"\r\n\r\n").is_none());
    }

    #[test]
    fn a_name_stays_text_in_an_address() {
        assert_eq!(in_path("fix/a b#?{owner}:repo"), "fix/a%20b%23%3F%7Bowner%7D%3Arepo");
    }
}
