//! The short forms of jobs and steps, written out in the long ones before anything reads them.
//!
//! A short step with a mistake is left as it is, and the reader of steps reports it.

use serde_json::json;

use super::DefinitionKind;
use crate::diagnostic::Span;
use crate::frozen::CHECK;
use crate::script;
use crate::yaml::Document;
use crate::yaml::tree::{Map, Tree};

/// The keys of which a step has exactly one.
pub(super) const BODIES: [&str; 9] =
    ["target", "spec", "parallel", "fan_out", "loop", "steps", "agent", "run", "approve"];
const DEFAULT_ROUNDS: u64 = 4;

/// Whether a document is a job without a header. Its `kind` is then the job's own, such as `subroutine`.
pub(super) fn is_bare_job(document: &Document) -> bool {
    let has_header = document.peek(&["kind"]).is_some_and(|(kind, _)| kind.parse::<DefinitionKind>().is_ok());
    document.has_key(&["steps"]) && !has_header
}

/// Gives a job without a header its header, with the name of the file at `path`.
pub(super) fn with_header(document: Document, path: &str) -> Document {
    let file = path.rsplit('/').next().unwrap_or_default();
    let name = file.rsplit_once('.').map_or(file, |(stem, _)| stem);
    document.rewritten(|root| {
        let Some(mut spec) = root.map() else { return root };
        let place = spec.place_of("steps").unwrap_or(root.span());
        if spec.place_of("state").is_none() {
            spec = spec.with("state", Tree::new("enabled", place));
        }
        Map::new(root.span())
            .with("schemaVersion", Tree::new(2, place))
            .with("kind", Tree::new("Job", place))
            .with("metadata", Tree::new(json!({"name": name}), place))
            .with("spec", spec)
            .into()
    })
}

/// Writes out the short steps of a job. Any other document stays as it is.
pub(super) fn with_long_steps(document: Document) -> Document {
    document.rewritten(|root| root.at("spec", |spec| spec.at("steps", steps)))
}

fn steps(list: Tree) -> Tree {
    list.each(step)
}

fn step(written: Tree) -> Tree {
    let written = written
        .at("steps", steps)
        .at("loop", |body| body.at("steps", steps))
        .at("parallel", |body| body.at("branches", steps))
        .at("fan_out", |body| body.at("worker", step));
    written.map().and_then(long_form).map_or(written, Tree::from)
}

/// The long form of a short step that is sound.
fn long_form(step: Map) -> Option<Map> {
    let [body] = *Vec::from_iter(BODIES.into_iter().filter(|body| step.place_of(body).is_some())) else { return None };
    let text = step.get(body).filter(is_filled)?;
    let place = text.span();
    let of_type = |name: &str| Map::new(place).with("type", Tree::new(name, place));
    let step = step.without(body);
    match (body, step.get("until")) {
        ("agent", None) => Some(step.with("spec", of_type("agent_loop").with("instruction", text))),
        ("agent", Some(check)) => until(step, of_type("agent_loop").with("instruction", text), &check),
        ("run", None) => {
            let script = Tree::new(script::strict(text.text()?), place);
            Some(step.with("spec", action("local_shell", Map::new(place).with("script", script), place)))
        }
        ("approve", None) => {
            let given = step.get("default_input").map_or(Some(Map::new(place)), |input| input.map())?;
            if given.place_of("prompt").is_some() {
                return None;
            }
            Some(step.with("default_input", given.with("prompt", text)).with("spec", of_type("approval")))
        }
        _ => None,
    }
}

fn is_filled(value: &Tree) -> bool {
    value.text().is_some_and(|text| !text.trim().is_empty())
}

/// The `spec` of an action.
fn action(name: &str, config: Map, place: Span) -> Map {
    Map::new(place)
        .with("type", Tree::new("deterministic", place))
        .with("action", Tree::new(name, place))
        .with("config", config)
}

/// A loop of the agent and its check. The step keeps its id and modifiers, and has the agent's last output.
fn until(step: Map, agent: Map, until: &Tree) -> Option<Map> {
    let (command, rounds) = match until.map() {
        Some(map) if map.keys().any(|key| !["run", "max_rounds", "stage"].contains(&key)) => return None,
        Some(map) => {
            (map.get("run")?, map.get("max_rounds").map_or(Some(DEFAULT_ROUNDS), |rounds| rounds.json().as_u64())?)
        }
        None => (until.clone(), DEFAULT_ROUNDS),
    };
    let earlier = step.get("continue");
    let names_other =
        |earlier: &Tree| is_filled(earlier) && step.get("id").is_none_or(|id| id.text() != earlier.text());
    let is_taken = step.get("output").is_some() || earlier.as_ref().is_some_and(|earlier| !names_other(earlier));
    if !is_filled(&command) || !(1..=u32::MAX.into()).contains(&rounds) || is_taken {
        return None;
    }
    let place = until.span();
    let id = step.get("id").unwrap_or(Tree::new("", place));
    let [agent_id, check_id] = ["agent", "check"].map(|part| format!("{}-{part}", id.text().unwrap_or_default()));
    let output_of =
        |id: &str| if id.contains('\'') { format!("steps[\"{id}\"].output") } else { format!("steps['{id}'].output") };
    let (of_agent, of_check) = (output_of(&agent_id), output_of(&check_id));

    let report = format!("{of_check}.report | default('The check failed.')");
    let (continued, message) = match earlier {
        Some(earlier) => (earlier, format!("{{{{ ({report}) if iteration > 0 else '' }}}}")),
        None => (Tree::new(agent_id.as_str(), place), format!("{{{{ {report} }}}}")),
    };
    let agent = Map::new(place)
        .with("id", Tree::new(agent_id.as_str(), id.span()))
        .with("continue", Map::new(place).with("step", continued).with("message", Tree::new(message, place)))
        .with_entry_of(&step, "default_input")
        .with_entry_of(&step, "secrets")
        .with_entry_of(&step, "fsProfile")
        .with("spec", agent);
    let name = command.text().unwrap_or_default().trim().lines().next().unwrap_or_default();
    let failure = format!(
        "`{}` still failed after {rounds} round{}\n{{{{ {of_check}.report | default('') }}}}",
        name.replace("{{", "{{ '{{' }}"),
        if rounds == 1 { "" } else { "s" }
    );
    let command_place = command.span();
    let mut config = Map::new(command_place).with("command", command);
    if let Some(until) = until.map() {
        config = config.with_entry_of(&until, "stage");
    }
    let check = Map::new(place)
        .with("id", Tree::new(check_id, id.span()))
        .with_entry_of(&step, "default_input")
        .with_entry_of(&step, "secrets")
        .with("spec", action(CHECK, config, command_place));
    let rounds = Map::new(place)
        .with("max_iterations", Tree::new(rounds, place))
        .with("break_when", Tree::new(format!("{{{{ {of_check}.passed }}}}"), place))
        .with("exhausted_message", Tree::new(failure, place))
        .with("steps", Tree::list([agent.into(), check.into()], place));
    let step =
        step.without("until").without("continue").without("default_input").without("fsProfile").without("secrets");
    Some(step.with("loop", rounds).with("output", Tree::new(format!("{{{{ {of_agent} }}}}"), place)))
}
