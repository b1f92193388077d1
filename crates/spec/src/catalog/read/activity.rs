//! An activity's `spec`: what all types share, actions, approvals and quizzes.

use std::mem::discriminant;

use serde_json::{Value, json};

use super::{Context, USE_A_CREW, agent, description, json_schema, loops};
use crate::activity::{Access, Action, Activity, Kind};
use crate::config::check_backend;
use crate::diagnostic::one_of;
use crate::keys;
use crate::keys::{Key, among, any, choice, defined, flag, list, map, map_of, names, number, text, when, with};
use crate::quiz::{Question, Quiz};
use crate::vocabulary::ActionInfo;
use crate::yaml::{Field, Fields};

#[derive(Clone, Copy)]
enum Type {
    Agent,
    Action,
    Loop(loops::Pattern),
    Approval,
    Quiz,
}

const TYPES: [(&str, Type); 7] = [
    ("agent_loop", Type::Agent),
    ("deterministic", Type::Action),
    ("direct_loop", Type::Loop(loops::Pattern::Direct)),
    ("refinement_loop", Type::Loop(loops::Pattern::Refinement)),
    ("roundtable_loop", Type::Loop(loops::Pattern::Roundtable)),
    ("approval", Type::Approval),
    ("quiz", Type::Quiz),
];
const SHARED: &[Key] = keys! {
    /// What carries it out: an agent, a registered action, personas in a loop, or a person. It selects the other keys.
    Required "type": choice(&TYPES),
    /// What it is for, as listings show it. Only an inline activity may leave it out.
    Optional "description": text(),
    /// A JSON Schema that the step's input must meet.
    Optional "input_schema_json": json_schema(),
    /// A JSON Schema that the output of an `agent_loop` or `deterministic` activity must meet.
    Optional "output_schema_json": json_schema(),
    /// What an `agent_loop` may do in its folder. `reviewer` is read-only; the others, and the default, may edit.
    Optional "fsProfile": choice(&PROFILES),
    /// Retired. Agents always run through a CLI.
    Optional "backend": with(among(["cli"]), json!({"doNotSuggest": true})),
};
const OF_ACTIONS: &[Key] = keys! {
    /// The action to run.
    Required "action": defined("action"),
    /// The action's settings. Never templated: values go in the step's `default_input`.
    Optional "config": map_of(any()),
};
const OF_APPROVALS: &[Key] = keys! {
    /// An approval has no settings. Its request is the step's input, led by `prompt`.
    Optional "config": map(&[]),
};
const OF_QUIZZES: &[Key] = keys! {
    /// Holds the quiz.
    Required "config": map(QUIZ_CONFIG),
};
const OF_PEOPLE: &[Key] = keys! {
    /// a person carries out this activity; remove the key
    Inert "harness": any(),
    /// a person carries out this activity; remove the key
    Inert "model_id": any(),
};
const QUIZ_CONFIG: &[Key] = keys! {
    /// What the person is asked.
    Required "quiz": map(QUIZ),
};
const QUIZ: &[Key] = keys! {
    /// Asked in this order.
    Required "questions": list(map(QUESTION)),
    /// Shown above the questions.
    Optional "title": text(),
    /// The share of scored questions that must be right, such as 0.8.
    Optional "pass_score": number(0.0..=1.0),
};
const QUESTION: &[Key] = keys! {
    /// The key of its answer.
    Required "id": text(),
    /// The question.
    Required "prompt": text(),
    /// Whether it must be answered. Default: true.
    Optional "required": flag(),
    /// The choices. Without them the answer is free text.
    Optional "options": list(text()),
    /// Whether several options may be chosen. Default: false.
    Optional "multiple": flag(),
    /// The right answer, or a list. It makes the question scored, and is never shown to the person answering.
    Optional "answer": any(),
};
pub(super) const PROFILES: [(&str, Access); 3] =
    [("implementer", Access::Write), ("reviewer", Access::ReadOnly), ("unrestricted", Access::Write)];
const FOR_LOOPS: &str = "it is for loop activities; a crew picks the provider and model of an `agent_loop`";
/// The hint for a `type` inside any `config`, whose shape the `type` beside it selects.
pub(super) const NO_INNER_TYPE: [(&str, &str); 1] = [("type", "the `type` beside `config` selects its shape")];

impl Type {
    /// The keys of this type, beyond the shared ones.
    fn keys(self) -> Vec<Key> {
        match self {
            Self::Agent => agent::KEYS.into(),
            Self::Action => OF_ACTIONS.into(),
            Self::Loop(_) => [loops::KEYS, loops::SCOPE].concat(),
            Self::Approval => [OF_APPROVALS, OF_PEOPLE].concat(),
            Self::Quiz => [OF_QUIZZES, OF_PEOPLE].concat(),
        }
    }
}

/// The schema of an activity's `spec`, in which `type` selects the keys, and `action` those of `config`.
pub(super) fn schema(actions: &[ActionInfo]) -> Value {
    let by_type = TYPES.chunk_by(|(_, a), (_, b)| discriminant(a) == discriminant(b)).map(|alike| {
        let mut own = map(&alike[0].1.keys());
        // These are described once, outside the cases.
        SHARED.iter().for_each(|key| own["properties"][key.name] = json!({"doNotSuggest": true}));
        when("type", &Vec::from_iter(alike.iter().map(|(name, _)| *name)), own)
    });
    let config = |actions: &[&str], keys| {
        let config = with(map(keys), json!({"type": ["object", "null"]}));
        when("action", actions, json!({"properties": {"config": config}}))
    };
    let (plain, configured): (Vec<&ActionInfo>, _) = actions.iter().partition(|action| action.config_keys.is_empty());
    let by_action = configured.into_iter().map(|action| config(&[action.name], action.config_keys));
    let others = config(&Vec::from_iter(plain.iter().map(|action| action.name)), &[]);
    let cases: Value = by_type.chain(by_action).chain([others]).collect();
    with(map(SHARED), json!({"additionalProperties": true, "allOf": cases}))
}

impl Context<'_> {
    pub(super) fn activity(&self, spec: Field<'_>, id: String, name: &str, inline: bool) -> Option<Activity> {
        let fields = spec.map()?;
        let chosen = fields.written("type").and_then(|field| field.choice(&TYPES));
        // Until the type is known, a key of any type may be right.
        let mut known = Vec::from(SHARED);
        for key in chosen.map_or_else(|| TYPES.iter().flat_map(|(_, any)| any.keys()).collect(), Type::keys) {
            if known.iter().all(|other| other.name != key.name) {
                known.push(key);
            }
        }
        let fields = fields.keyed(&known, &[USE_A_CREW, ("harness", FOR_LOOPS), ("model_id", FOR_LOOPS)]);
        if fields.written("type").is_none() && !fields.misspelt("type") {
            spec.error(format!("{spec} needs `type`")).hint(format!("use {}", one_of(TYPES.map(|(name, _)| name))));
        }
        if !inline {
            fields.require("description");
        }
        if let Some(field) = fields.get("backend")
            && let Some(Err(message)) = field.text().map(check_backend)
        {
            field.error(message);
        }
        let description = description(&fields);
        let input_schema = fields.get("input_schema_json").and_then(|field| self.schema(field));
        let output_schema = fields.get("output_schema_json").and_then(|field| self.schema(field));
        let mut kind = match chosen? {
            Type::Agent => Kind::Agent(self.agent(&fields)),
            Type::Action => Kind::Action(self.action(&fields)?),
            Type::Loop(pattern) => Kind::Loop(self.loop_activity(&fields, pattern)?),
            Type::Approval => {
                fields.get("config").and_then(Field::map).map(|config| config.keyed(&[], &NO_INNER_TYPE));
                Kind::Approval
            }
            Type::Quiz => {
                Kind::Quiz(quiz(fields.require("config")?.map()?.keyed(QUIZ_CONFIG, &NO_INNER_TYPE).require("quiz")?)?)
            }
        };
        if let Some(field) = fields.get("output_schema_json")
            && !matches!(kind, Kind::Agent(_) | Kind::Action(_))
        {
            field
                .refuse(format!(
                    "the output of type `{}` has a fixed shape, so it takes no `output_schema_json`",
                    kind.type_name()
                ))
                .hint("remove it; a loop's `result` is checked by an `output_contract` of type `json`");
        }
        if let Some(profile) = fields.get("fsProfile") {
            narrow(&mut kind, profile);
        }
        Some(Activity { id, name: name.to_owned(), description, input_schema, output_schema, kind })
    }

    fn action(&self, fields: &Fields<'_>) -> Option<Action> {
        let field = fields.require("action")?;
        let (name, actions) = (field.filled()?, &self.catalog.vocabulary.actions);
        let Some(info) = actions.iter().find(|action| action.name == name) else {
            let names = || actions.iter().map(|action| action.name);
            field
                .error(format!("unknown action `{name}`"))
                .suggest(name, names())
                .hint(format!("use {}", one_of(names())));
            return None;
        };
        let (written, known) = (fields.get("config"), names(info.config_keys));
        let keys = match written {
            Some(config) => Some(config.map()?.keyed(info.config_keys, &NO_INNER_TYPE)),
            None if fields.misspelt("config") => return None,
            None => None,
        };
        let mut config = written.map_or(Value::Null, Field::json);
        // Unknown keys have been reported, and would only confuse the action's own check.
        if let Value::Object(object) = &mut config {
            object.retain(|key, _| known.contains(&key.as_str()));
            for key in info.config_keys {
                if let Some(field) = keys.as_ref().and_then(|keys| keys.written(key.name)) {
                    object.insert(key.name.into(), setting(field, &(key.value)()));
                }
            }
        }
        let misspelt = keys.iter().any(|keys| known.iter().any(|key| keys.misspelt(key)));
        for fault in (info.check_config)(&config) {
            match fault.key.and_then(|key| keys.as_ref()?.written(key)) {
                Some(place) => _ = place.error(fault.message).maybe_hint(fault.hint),
                // What is missing is most likely the misspelt key.
                None if misspelt => {}
                None => _ = written.unwrap_or(field).error(fault.message).maybe_hint(fault.hint),
            }
        }
        Some(Action { action: name.to_owned(), config })
    }
}

/// The value of an action's setting. Where `schema` takes text or a number alike, as for a command's argument, a number
/// keeps its digits as written.
fn setting(field: Field<'_>, schema: &Value) -> Value {
    let takes_words = schema["type"].as_array().is_some_and(|types| types.contains(&"string".into()));
    let children = field.children().into_iter();
    match field.spelling() {
        Some(written) if takes_words => written.into(),
        _ if field.is_list() => children.map(|item| setting(item, &schema["items"])).collect(),
        _ if field.is_map() => {
            children.map(|entry| (entry.key(), setting(entry, &schema["additionalProperties"]))).collect()
        }
        _ => field.json(),
    }
}

/// Applies an `fsProfile`, which can take access away and never give it.
pub(super) fn narrow(kind: &mut Kind, profile: Field<'_>) {
    let Some(access) = profile.choice(&PROFILES) else { return };
    match (kind, access) {
        (Kind::Agent(agent), Access::ReadOnly) => agent.access = access,
        (Kind::Agent(agent), Access::Write) if agent.access == Access::ReadOnly => {
            let hint = "remove `fsProfile` here, or change it in the activity";
            profile.error("a step cannot widen the `fsProfile` of a read-only activity").hint(hint);
        }
        (Kind::Agent(_), Access::Write) => {}
        (Kind::Loop(_), Access::ReadOnly) => {
            let hint = "use an `agent_loop` for work that must not change files";
            profile.error("a loop activity cannot be made read-only").hint(hint);
        }
        _ => profile.ignore("it governs only an `agent_loop`; remove the key"),
    }
}

fn quiz(field: Field<'_>) -> Option<Quiz> {
    let fields = field.keyed(QUIZ)?;
    let (title, pass_score) = (
        fields.string("title"),
        fields.get("pass_score").and_then(|score| score.json().as_f64().or_else(|| score.expected("a number"))),
    );
    let list = fields.require("questions")?;
    let quiz = Quiz { title, pass_score, questions: list.each(question)? };
    let questions = list.children();
    for fault in quiz.faults() {
        let owner = fault.question.and_then(|index| questions.get(index).copied()).unwrap_or(field);
        owner.map().and_then(|keys| keys.written(fault.key)).unwrap_or(owner).error(fault.message);
    }
    Some(quiz)
}

fn question(field: Field<'_>) -> Option<Question> {
    let fields = field.keyed(QUESTION)?;
    let [id, prompt] = ["id", "prompt"].map(|key| fields.require(key)?.text().map(str::to_owned));
    let options = fields.get("options").map(|list| list.each(|option| option.text().map(str::to_owned)));
    let (required, multiple) = (fields.get("required").and_then(Field::flag).unwrap_or(true), fields.flag("multiple"));
    let answer = fields.get("answer").map(Field::json);
    Some(Question {
        id: id?,
        prompt: prompt?,
        required,
        options: options.unwrap_or(Some(Vec::new()))?,
        multiple,
        answer,
    })
}
