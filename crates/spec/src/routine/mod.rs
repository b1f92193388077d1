//! Routines: a job, and when the clock or a label on an issue starts it.

use croner::Cron;
use croner::parser::{CronParser, FixedTimeRule, Seconds, Year};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::Object;
use crate::catalog::{self, Catalog};
use crate::diagnostic::{Diagnostic, Severity, SourceFile};
use crate::keys;
use crate::keys::{Key, among, any, choice, document, flag, map, map_of, text, whole, with};
use crate::yaml::{self, Field, Fields};

/// How long after its time a slot still counts as on time.
const GRACE: SignedDuration = SignedDuration::from_secs(120);
const WEEK_MINUTES: u32 = 10_080;

const KEYS: &[Key] = keys! {
    /// The version of the format, which is 1 for routines.
    Required "schemaVersion": among([1]),
    /// Lowercase letters, digits, `-` and `_`. Unique in the workspace.
    Required "name": with(text(), json!({"pattern": "^[a-z0-9][a-z0-9_-]*$"})),
    /// What it is for.
    Optional "description": text(),
    /// With false it never fires. With true, the default, it still needs `rondo routine enable`.
    Optional "enabled": flag(),
    /// When it fires.
    Required "trigger": with(map(TRIGGER), json!({"anyOf": [{"required": ["cron"]}, {"required": ["issues"]}]})),
    /// The job to start, as `job:NAME`.
    Required "target": with(text(), json!({"pattern": "^job:"})),
    /// Laid over the job's `default_input`.
    Optional "input": map_of(any()),
    /// What to do about runs that last or fail.
    Optional "policy": map(POLICY),
    /// a routine fires on the hosts where `rondo routine enable` was run
    Inert "hosts": any(),
};
const TRIGGER: &[Key] = keys! {
    /// Minute, hour, day of month, month and day of week, as in "30 2 * * 1-5".
    Optional "cron": text(),
    /// In place of `cron`: it fires each time that somebody with write permission puts a label on an issue.
    Optional "issues": map(ISSUES),
    /// An IANA name, such as `Europe/Berlin`. Default: the host's.
    Optional "timezone": text(),
    /// A slot is missed after two minutes. `catch_up_once` makes one run for any number of them. Default: skip.
    Optional "missed_run": choice(&CATCHES_UP),
};
const ISSUES: &[Key] = keys! {
    /// The label's name.
    Required "label": text(),
};
const POLICY: &[Key] = keys! {
    /// `forbid`, the default, skips a slot while the last run has not ended.
    Optional "overlap": choice(&MAY_OVERLAP),
    /// After this long, an unfinished run no longer makes slots skip. It is not cancelled. Default: 60.
    Optional "timeout_minutes": whole(1..=WEEK_MINUTES),
    /// A retry resumes the failed run, so finished steps are not repeated.
    Optional "retries": map(RETRIES),
};
const RETRIES: &[Key] = keys! {
    /// The most retries of one run. Default: 0.
    Optional "max": whole(0..=100),
    /// The wait before each. Default: 2.
    Optional "backoff_minutes": whole(0..=WEEK_MINUTES),
};
const CATCHES_UP: [(&str, bool); 2] = [("skip", false), ("catch_up_once", true)];
const MAY_OVERLAP: [(&str, bool); 2] = [("forbid", false), ("allow", true)];

#[derive(Debug, Clone)]
pub struct Routine {
    pub name: String,
    pub description: String,
    pub enabled: bool,
    pub trigger: Trigger,
    pub job: String,
    pub input: Object,
    pub may_overlap: bool,
    /// How long an unfinished run keeps the next from starting.
    pub timeout: SignedDuration,
    pub max_retries: u32,
    pub backoff: SignedDuration,
}

/// What starts a routine's job.
#[derive(Debug, Clone)]
pub enum Trigger {
    Clock(Box<Schedule>),
    /// That this label is put on an issue.
    Label(String),
}

#[derive(Debug, Clone)]
pub struct Schedule {
    pub cron: Cron,
    /// Unset: the host's.
    pub timezone: Option<TimeZone>,
    /// `missed_run: catch_up_once`.
    pub catches_up: bool,
}

/// The latest slot that has come.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Firing {
    Due(Timestamp),
    Missed(Timestamp),
}

impl Routine {
    pub fn json_schema() -> Value {
        document("Rondo routine", map(KEYS))
    }

    /// The routines of one file that have no mistakes. `taken` says where another routine already has a name.
    pub fn parse(
        file: &SourceFile,
        catalog: &Catalog,
        taken: &dyn Fn(&str) -> Option<String>,
    ) -> (Vec<Self>, Vec<Diagnostic>) {
        let (mut routines, mut diagnostics) = (Vec::<Self>::new(), Vec::new());
        for document in yaml::parse(file) {
            let here = |name: &str| {
                let is_taken = routines.iter().any(|other| other.name == name);
                if is_taken { Some(file.path().to_owned()) } else { None }
            };
            let (routine, found) =
                document.read(file, |root| read(root, catalog, &|name| taken(name).or_else(|| here(name))));
            routines.extend(routine);
            diagnostics.extend(found);
        }
        if routines.is_empty() && diagnostics.is_empty() {
            diagnostics.push(Diagnostic::about(Severity::Warning, file.path(), "the file holds no routine"));
        }
        (routines, diagnostics)
    }
}

impl Schedule {
    /// The latest slot after `seen` and up to `now`. However many were missed, there is at most one.
    pub fn slot(&self, seen: Timestamp, now: Timestamp, host: &TimeZone) -> Option<Firing> {
        let slot = self.cron.find_previous_occurrence(&self.zoned(now, host), true).ok()?.timestamp();
        if slot <= seen {
            return None;
        }
        let is_due = self.catches_up || now.duration_since(slot) <= GRACE;
        Some(if is_due { Firing::Due(slot) } else { Firing::Missed(slot) })
    }

    /// The first slot after `now`.
    pub fn next_after(&self, now: Timestamp, host: &TimeZone) -> Option<jiff::ZonedDateTime> {
        self.cron.find_next_occurrence(&self.zoned(now, host), false).ok()
    }

    /// `time` in the routine's zone. It is cut to whole seconds, since the search would carry a fraction into the slot.
    fn zoned(&self, time: Timestamp, host: &TimeZone) -> jiff::ZonedDateTime {
        Timestamp::from_second(time.as_second())
            .unwrap_or(time)
            .to_zoned_datetime(self.timezone.as_ref().unwrap_or(host).clone())
    }
}

fn read(root: Field<'_>, catalog: &Catalog, taken: &dyn Fn(&str) -> Option<String>) -> Option<Routine> {
    let fields = root.keyed(KEYS)?;
    if let Some(version) = fields.require("schemaVersion").filter(|version| version.json() != 1) {
        version.error("a routine has `schemaVersion: 1`");
    }
    let name = fields.require("name").and_then(|field| name(field, taken));
    let job = fields.require("target").and_then(|field| target(field, catalog));
    let trigger = fields.require("trigger").and_then(Field::map).and_then(trigger);
    let policy = fields.get("policy").and_then(|policy| policy.keyed(POLICY));
    let retries = policy.as_ref().and_then(|policy| policy.get("retries")?.keyed(RETRIES));
    let minutes = |within: &Option<Fields>, key, least: u32, default| {
        SignedDuration::from_mins(
            within.as_ref().and_then(|map| map.whole(key, least..=WEEK_MINUTES)).unwrap_or(default).into(),
        )
    };
    Some(Routine {
        description: fields.string("description").unwrap_or_default(),
        enabled: fields.get("enabled").and_then(Field::flag).unwrap_or(true),
        input: match fields.get("input").and_then(Field::map).map(|input| input.field.data()) {
            Some(Value::Object(input)) => input,
            _ => Object::new(),
        },
        may_overlap: policy.as_ref().and_then(|map| map.choice("overlap", &MAY_OVERLAP)) == Some(true),
        timeout: minutes(&policy, "timeout_minutes", 1, 60),
        max_retries: retries.as_ref().and_then(|retries| retries.whole("max", 0..=100)).unwrap_or(0),
        backoff: minutes(&retries, "backoff_minutes", 0, 2),
        name: name?,
        trigger: trigger?,
        job: job?,
    })
}

fn trigger(fields: Fields<'_>) -> Option<Trigger> {
    let instead = "Rondo starts routines by the clock or by a label; use `cron` or `issues`";
    let fields = fields.keyed(TRIGGER, &[("state", instead), ("deliveries_landed", instead)]);
    let Some(issues) = fields.get("issues") else {
        let cron = fields.require("cron").and_then(cron);
        let timezone = fields.get("timezone").and_then(timezone);
        let catches_up = fields.choice("missed_run", &CATCHES_UP) == Some(true);
        return Some(Trigger::Clock(Box::new(Schedule { cron: cron?, timezone, catches_up })));
    };
    for field in ["cron", "timezone", "missed_run"].into_iter().filter_map(|key| fields.get(key)) {
        field.refuse(format!("`{}` does not go with `issues`", field.key())).hint("a routine has one trigger");
    }
    let field = issues.keyed(ISSUES)?.require("label")?;
    let label = field.filled()?;
    if label.contains(',') {
        field.error("issues cannot be found by a label with a comma").hint("use another label");
    }
    Some(Trigger::Label(label.into()))
}

fn name(field: Field<'_>, taken: &dyn Fn(&str) -> Option<String>) -> Option<String> {
    let name = field.text()?;
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    if !name.starts_with(is_plain) || !name.chars().all(|c| is_plain(c) || c == '-' || c == '_') {
        field.error("a routine's name has lowercase letters, digits, `-` and `_`, and begins with a letter or digit");
    } else if let Some(file) = taken(name) {
        field.error(format!("there is already a routine `{name}` in {file}")).hint("rename one of them");
    }
    Some(name.into())
}

fn target(field: Field<'_>, catalog: &Catalog) -> Option<String> {
    let written = field.text()?;
    let Some(job) = written.strip_prefix("job:") else {
        field
            .error("a routine's `target` is `job:<name>`")
            .hint(format!("for a job of that name, write `job:{written}`"));
        return None;
    };
    match catalog.job(job).err() {
        None => return Some(job.into()),
        Some(catalog::Error::Invalid(_)) => {
            field.error(format!("job `{job}` has mistakes")).hint("`rondo check` lists them")
        }
        Some(error) => field.error(error.to_string()).maybe_hint(error.hint()),
    };
    None
}

fn cron(field: Field<'_>) -> Option<Cron> {
    // As in Vixie cron, `0 1,13 * * *` is a fixed time: it fires once when the clocks change.
    let parser = CronParser::builder()
        .seconds(Seconds::Disallowed)
        .year(Year::Disallowed)
        .fixed_time_rule(FixedTimeRule::NoWildcard);
    let hint = "give five fields: minute, hour, day of month, month, day of week, as in \"30 2 * * 1-5\"";
    let cron = parser
        .build()
        .parse(field.text()?)
        .map_err(|why| field.error(format!("this is not a schedule: {why}")).hint(hint))
        .ok()?;
    if cron.find_next_occurrence(&Timestamp::UNIX_EPOCH.to_zoned_datetime(TimeZone::UTC), true).is_err() {
        field.error("no date fits this schedule").hint(hint);
    }
    Some(cron)
}

fn timezone(field: Field<'_>) -> Option<TimeZone> {
    let name = field.text()?;
    let unknown =
        |_| field.error(format!("unknown time zone `{name}`")).hint("use an IANA name, such as `Europe/Berlin`");
    TimeZone::get(name).map_err(unknown).ok()
}

#[cfg(test)]
mod tests;
