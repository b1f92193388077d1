//! Reads issues, and refuses one whose text nobody with write permission has written or vouched for.

use jiff::Timestamp;
use rondo_machine::{Code, Failure};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::http::{query, unreadable};
use super::text::{as_shown, visible};
use super::trust::User;
use super::{Account, Forge, ForgeError, ForgeResult, Issue, Labelling, Listed, Withdrawal};

/// The text comes in one reply with the time of its last edit, so that no edit can fall between the two.
const ISSUE: &str = "query($owner: String!, $name: String!, $number: Int!) {
  repository(owner: $owner, name: $name) { issue(number: $number) {
    url state title body lastEditedAt author { __typename login } editor { __typename login } } } }";
const STATE: &str = "query($owner: String!, $name: String!, $number: Int!) {
  repository(owner: $owner, name: $name) { issue(number: $number) { state } } }";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Text {
    url: String,
    state: String,
    title: String,
    body: String,
    last_edited_at: Option<Timestamp>,
    author: Option<Actor>,
    editor: Option<Actor>,
}

/// An account, as GitHub's GraphQL API gives it.
#[derive(Deserialize)]
pub(super) struct Actor {
    #[serde(rename = "__typename")]
    kind: String,
    login: String,
}

impl From<Actor> for Account {
    fn from(Actor { kind, login }: Actor) -> Self {
        // Here a bot's name lacks its ending, and could pass for a person's.
        let login = if kind == "Bot" && !login.ends_with("[bot]") { format!("{login}[bot]") } else { login };
        Self { login, is_bot: kind != "User" }
    }
}

#[derive(Serialize, Deserialize)]
struct Event {
    id: u64,
    event: String,
    actor: Option<User>,
    created_at: Timestamp,
    label: Option<Label>,
}

#[derive(Serialize, Deserialize)]
struct Label {
    name: String,
}

impl Event {
    fn account(&self) -> Option<Account> {
        self.actor.clone().map(Account::from)
    }
}

impl Forge {
    /// The open issues that have `label`.
    pub fn labelled(&self, label: &str) -> ForgeResult<Vec<Listed>> {
        #[derive(Serialize, Deserialize)]
        struct Entry {
            number: u64,
            updated_at: Timestamp,
            pull_request: Option<Value>,
        }
        let route = format!("/issues?{}", query(&[("state", "open"), ("labels", label), ("direction", "asc")]));
        let issues = self.get_all(&route, |page: Vec<Entry>| page)?.into_iter().filter(|it| it.pull_request.is_none());
        Ok(issues.map(|Entry { number, updated_at, .. }| Listed { number, updated_at }).collect())
    }

    /// When the issue got `label`, whoever gave it. `None` if its history does not say that it has it.
    pub fn labelling(&self, number: u64, label: &str) -> ForgeResult<Option<Labelling>> {
        let events = self.events(number)?;
        Ok(labelling_in(&events, label).map(|event| Labelling { id: event.id, at: event.created_at }))
    }

    /// The issue, with the comments of trusted accounts. With a `label`, a trusted account must have given it that one.
    ///
    /// Fails with [`Code::Policy`] unless its title and body are a trusted account's own, or are as they stood when one
    /// put `label` on it. No other label vouches for anything: `spam` is no consent.
    pub fn issue(&self, number: u64, label: Option<&str>) -> ForgeResult<Issue> {
        let missing = || Failure::new(Code::InvalidInput, format!("{} has no issue {number}", self.project));
        let mut data = match self.graphql(ISSUE, self.naming(number)) {
            Err(ForgeError::Refused { status: 404, .. }) => return Err(missing().into()),
            data => data?,
        };
        let text = Text::deserialize(data["repository"]["issue"].take()).map_err(unreadable)?;
        // After the text, so that they hold each renaming that it shows.
        let events = self.events(number)?;
        let refusal = |why: &str, remedy: &str| {
            let hint =
                format!("read it, and {remedy}. `trusted` under [workflow.pull_requests] lists further accounts");
            ForgeError::Failed(Failure::new(Code::Policy, format!("issue {number} {why}")).with_hint(hint))
        };
        let labelling = label.map(|label| self.trusted_labelling(&events, label)).transpose()?.flatten();
        if let (Some(label), None) = (label, labelling) {
            let why = format!("did not get the label `{label}` from somebody with write permission");
            return Err(refusal(&why, "take the label off and put it on again"));
        }
        // Times are in seconds, so a change in the second of the labelling counts as after it.
        let is_vouched = |at: Timestamp| labelling.is_some_and(|labelling| at < labelling.created_at);
        let (author, editor) = (text.author.map(Account::from), text.editor.map(Account::from));
        let is_own_text =
            self.trusts(author.as_ref())? && (text.last_edited_at.is_none() || self.trusts(editor.as_ref())?);
        let mut is_sound = is_own_text || text.last_edited_at.map_or(labelling.is_some(), is_vouched);
        for renaming in events.iter().filter(|event| event.event == "renamed" && !is_vouched(event.created_at)) {
            is_sound &= self.trusts(renaming.account().as_ref())?;
        }
        let voucher = match labelling {
            Some(labelling) if is_sound => labelling.account(),
            None if is_sound => author,
            Some(_) => {
                return Err(refusal("was edited after it was labelled", "take the label off and put it on again"));
            }
            None => {
                let remedy = "vouch for it: put a label on it, and name that with `--label` or the input `label`";
                return Err(refusal("has text from somebody without write permission", remedy));
            }
        };
        Ok(Issue {
            number,
            url: text.url,
            is_open: text.state == "OPEN",
            title: visible(&text.title),
            body: if is_own_text { text.body } else { as_shown(&text.body) },
            comments: self.trusted_remarks(number)?,
            vouched_by: voucher.map(|account| account.login).unwrap_or_default(),
        })
    }

    /// What says that work on the issue is no longer wanted. `label` is the one that started the work.
    pub fn withdrawal(&self, number: u64, label: Option<&str>) -> ForgeResult<Option<Withdrawal>> {
        if self.graphql(STATE, self.naming(number))?["repository"]["issue"]["state"] != "OPEN" {
            return Ok(Some(Withdrawal::Closed));
        }
        let Some(label) = label else { return Ok(None) };
        let is_labelled = self.trusted_labelling(&self.events(number)?, label)?.is_some();
        Ok((!is_labelled).then(|| Withdrawal::Unlabelled(label.into())))
    }

    fn trusted_labelling<'a>(&self, events: &'a [Event], label: &str) -> ForgeResult<Option<&'a Event>> {
        let Some(event) = labelling_in(events, label) else { return Ok(None) };
        Ok(self.trusts(event.account().as_ref())?.then_some(event))
    }

    /// Oldest first.
    fn events(&self, number: u64) -> ForgeResult<Vec<Event>> {
        let mut events = self.get_all(&format!("/issues/{number}/events"), |page: Vec<Event>| page)?;
        events.sort_by_key(|event| (event.created_at, event.id));
        Ok(events)
    }
}

/// The event that put on `label`, if the issue still has that.
fn labelling_in<'a>(events: &'a [Event], label: &str) -> Option<&'a Event> {
    let is_about_it =
        |event: &&Event| event.label.as_ref().is_some_and(|it| it.name.to_lowercase() == label.to_lowercase());
    events.iter().rfind(is_about_it).filter(|event| event.event == "labeled")
}
