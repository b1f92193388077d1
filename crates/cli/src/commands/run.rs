//! `rondo run`.

use rondo_machine::StepKind;
use rondo_runtime::runs::{self, AgentPreview, Draft, Input, NewRun};
use rondo_runtime::{Error, Result};
use rondo_spec::job::Isolation;
use rondo_spec::loops::{Harness, Scope};
use serde_json::{Value, json};

use crate::app::Global;
use crate::arguments::key_value;
use crate::drive::{Detach, warn_of};
use crate::exit::Exit;
use crate::terminal::{Table, Text, Tone};

/// Run a job or one activity, and print its result
#[derive(clap::Args)]
pub struct Args {
    /// A job's name, a YAML file, or `activity:NAME`
    #[arg(value_name = "JOB")]
    source: String,
    /// The job's name in `run job NAME`
    #[arg(hide = true)]
    name: Option<String>,
    /// One input value. It takes the type that the job's schema or default gives KEY, and is otherwise text
    #[arg(long, value_name = "KEY=VALUE", value_parser = key_value)]
    input: Vec<(String, String)>,
    /// Input as a JSON object, under any `--input`
    #[arg(long, value_name = "JSON|@FILE")]
    input_json: Option<String>,
    /// A task that the run works on
    #[arg(long, value_name = "ID")]
    task: Vec<String>,
    /// The crew of agent steps that name none
    #[arg(long)]
    crew: Option<String>,
    /// The harness of loop activities: louie, claude_cli, codex_cli, gemini or opencode
    #[arg(long)]
    harness: Option<Harness>,
    /// The model of loop activities
    #[arg(long)]
    model: Option<String>,
    #[command(flatten)]
    budget: super::BudgetOption,
    #[command(flatten)]
    detach: Detach,
    /// Stay until the run ends or waits, which is the default
    #[arg(long, conflicts_with = "detach")]
    wait: bool,
    /// Show the steps, crews, models and tools, and start nothing
    #[arg(long, conflicts_with = "detach")]
    dry_run: bool,
}

impl Args {
    /// The files that the arguments name.
    pub fn files(&self) -> Vec<&str> {
        let job = Some(self.name.as_deref().unwrap_or(&self.source)).filter(|source| is_path(source));
        job.into_iter().chain(self.input_json.as_deref().and_then(|given| given.strip_prefix('@'))).collect()
    }
}

/// Whether it may stand for a file, and not for a name.
fn is_path(source: &str) -> bool {
    source.contains('/') || [".yaml", ".yml"].iter().any(|ending| source.to_ascii_lowercase().ends_with(ending))
}

pub fn run(args: Args, global: Global) -> Result<Exit> {
    let source = match args.name {
        None => args.source,
        Some(name) if args.source == "job" => name,
        Some(extra) => {
            return Err(Error::invalid(format!("unexpected argument `{extra}`"))
                .with_hint("give input with `--input KEY=VALUE`, and quote a value that has spaces"));
        }
    };
    let values = match args.input_json.map(|given| global.json_argument("--input-json", &given)).transpose()? {
        Some(Value::Object(values)) => values,
        Some(_) => return Err(Error::invalid(r#"--input-json must be an object, such as {"key": "value"}"#)),
        None => Default::default(),
    };
    let mut new = NewRun {
        source,
        input: Input { values, text: args.input },
        tasks: args.task,
        crew: args.crew,
        scope: Scope { harness: args.harness, model_id: args.model },
        budget: args.budget.read()?,
        ..NewRun::default()
    };
    let app = global.open()?;
    if let Some(client) = &global.remote
        && is_path(&new.source)
    {
        new.source = client.keep_file(&new.source)?;
    }
    if args.dry_run {
        let draft = runs::draft(&app.caller, &app.workspace, &new)?;
        warn_of(&draft.diagnostics, &draft.warnings);
        let Draft { job, input, steps, warnings, .. } = &draft;
        let value = json!({
            "job": job.job.name, "input": input, "isolation": job.isolation, "budget": job.job.budget,
            "steps": steps, "warnings": warnings,
        });
        global.print(&value, || plan(&draft));
        return Ok(Exit::Done);
    }
    let created = runs::create(&app.caller, &app.workspace, &new)?;
    warn_of(&created.diagnostics, &created.warnings);
    args.detach.finish(&app, created.handle)
}

/// What `--dry-run` prints.
fn plan(draft: &Draft) -> Text {
    let place = if draft.job.isolation == Isolation::Worktree { "a worktree of its own" } else { "the checkout" };
    let mut rows = Vec::new();
    for step in &draft.steps {
        let activity = step.activity.as_ref().filter(|name| **name != step.id).map(|name| format!("activity:{name}"));
        let name = Text::from("  ".repeat(step.depth + 1)) + Tone::Strong.on(&step.id);
        let mut about = activity.map(Text::from).into_iter().chain(step.agents.iter().flat_map(describe));
        rows.push([name, kind_name(step.kind).into(), about.next().unwrap_or_default()]);
        rows.extend(about.map(|line| [Text::default(), Text::default(), line]));
    }
    let head = Tone::Strong.on(&draft.job.job.name) + format!(" would run in {place}. Nothing was started.");
    Text::lines([head, Tone::Faint.on("input: ") + json!(draft.input).to_string() + "\n", Table::bare(rows).into()])
}

fn kind_name(kind: StepKind) -> String {
    json!(kind).as_str().unwrap_or_default().to_owned()
}

fn describe(agent: &AgentPreview) -> Vec<Text> {
    let fact = |name: &str, value: &str| Tone::Faint.on(format!("{name} ")) + value;
    let known = |name, value: &Option<String>| value.as_ref().map(|value| fact(name, value)).unwrap_or_default();
    let model = agent.model.clone().or_else(|| agent.provider.as_ref().map(|_| "the provider's default".into()));
    if let Some(member) = &agent.member {
        return vec![Text::join(
            [fact("agent", member), known("harness", &agent.provider), known("model", &model)],
            "  ",
        )];
    }
    let crew = fact("crew", agent.crew.as_deref().unwrap_or("chosen when the step starts"));
    let facts = [crew, known("provider", &agent.provider), known("model", &model), known("effort", &agent.effort)];
    let tools = fact("Rondo's tools", &if agent.tools.is_empty() { "none".into() } else { agent.tools.join(", ") });
    [Text::join(facts, "  "), tools].into_iter().chain(agent.notes.iter().map(|note| fact("note", note))).collect()
}
