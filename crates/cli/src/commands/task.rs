//! `rondo task`.

mod display;

use rondo_runtime::tasks::{self, TaskFilter};
use rondo_runtime::{Caller, Error, Result, definitions};
use rondo_spec::policy::check_requirement;
use rondo_spec::task::{ContextFile, NewTask, Priority, Status, TaskError, TaskPatch};

use crate::app::{App, Global};
use crate::exit::Exit;
use crate::terminal::{Text, note, warn};

/// Add, list, show, search and update tasks
#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Add a task to the backlog, and print its id
    Add(Add),
    /// List this workspace's tasks, newest first
    List {
        /// Only tasks whose text holds all these words
        #[arg(long, value_name = "WORDS")]
        search: Option<String>,
        #[command(flatten)]
        filter: Filter,
    },
    /// List the tasks whose text, comments or context files hold all the words
    Search {
        #[arg(required = true)]
        words: Vec<String>,
        #[command(flatten)]
        filter: Filter,
    },
    /// Show a task, with its comments and history
    Show { id: String },
    /// Change, move, approve or comment on tasks
    ///
    /// A list replaces the old one, and an empty value clears a field.
    Update(Update),
}

#[derive(clap::Args)]
struct Add {
    /// The same as --title
    #[arg(value_name = "TITLE", required_unless_present = "title", conflicts_with = "title")]
    bare_title: Option<String>,
    #[command(flatten)]
    fields: Fields,
    /// Tools that its agent needs, comma-separated or repeated. They cannot be changed later
    #[arg(long, value_name = "TOOLS")]
    required_tools: Vec<String>,
}

#[derive(clap::Args)]
struct Update {
    /// If the change is refused for one of them, none is changed
    #[arg(value_name = "ID", required = true)]
    ids: Vec<String>,
    #[command(flatten)]
    fields: Fields,
    /// proposed, backlog, someday, in-progress, review, blocked, rejected, done or archived
    #[arg(long)]
    status: Option<Status>,
    /// What was done, and how it was verified
    #[arg(long, alias = "summary", value_name = "TEXT", allow_hyphen_values = true)]
    execution_summary: Option<String>,
    /// Add a comment
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    comment: Option<String>,
    /// Move it from proposed to backlog, or from review to done
    #[arg(long)]
    approve: bool,
    /// Set --status whatever the rules say; its history records this
    #[arg(long)]
    force: bool,
    // Known only so that it can be refused with the reason.
    #[arg(long, hide = true)]
    required_tools: Option<Vec<String>>,
}

#[derive(clap::Args)]
struct Fields {
    /// One line
    #[arg(long, allow_hyphen_values = true)]
    title: Option<String>,
    /// What is wanted, and why
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    description: Option<String>,
    /// Something that holds when it is done; repeat for each
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    acceptance_criteria: Option<Vec<String>>,
    /// How to carry it out
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    plan: Option<String>,
    /// What it touches, from the workspace's root: PATH, dir:PATH or symbol:PATH#NAME
    #[arg(long, visible_alias = "context", value_name = "PATHS", value_delimiter = ',')]
    context_files: Option<Vec<String>>,
    /// Tasks that must be done first
    #[arg(long, visible_alias = "depends-on", value_name = "IDS", value_delimiter = ',')]
    dependencies: Option<Vec<String>>,
    /// low, medium, high or critical
    #[arg(long)]
    priority: Option<Priority>,
    /// Labels to filter by
    #[arg(long, alias = "tag", value_delimiter = ',')]
    tags: Option<Vec<String>>,
    /// The crew that works on it
    #[arg(long)]
    crew: Option<String>,
}

#[derive(clap::Args)]
struct Filter {
    /// Only tasks with one of these statuses, such as `proposed,review`
    #[arg(long, value_delimiter = ',')]
    status: Vec<Status>,
    /// Only tasks of this priority
    #[arg(long)]
    priority: Option<Priority>,
    /// Only tasks with all these tags
    #[arg(long, alias = "tag", value_delimiter = ',')]
    tags: Vec<String>,
    #[command(flatten)]
    limit: super::Limit,
}

pub fn run(args: Args, global: Global) -> Result<Exit> {
    let (app, session) = global.open_session()?;
    match args.command {
        Command::Add(args) => add(&app, args, session.caller())?,
        Command::List { search, filter } => list(&app, search, filter)?,
        Command::Search { words, filter } => list(&app, Some(words.join(" ")), filter)?,
        Command::Show { id } => {
            let task = tasks::get(&app.caller, &app.workspace, &id)?;
            let pull_request = rondo_runtime::pull_requests::of_task(&app.caller, &app.workspace, &task.id)?;
            global.print(&task, || display::whole(&task, pull_request.as_ref()));
        }
        Command::Update(args) => update(&app, args, session.caller())?,
    }
    Ok(Exit::Done)
}

fn add(app: &App, args: Add, by: &Caller) -> Result<()> {
    let given = args.fields.into_patch()?;
    let new = NewTask {
        title: given.title.or(args.bare_title).unwrap_or_default(),
        description: given.description.unwrap_or_default(),
        acceptance_criteria: given.acceptance_criteria.unwrap_or_default(),
        priority: given.priority.unwrap_or_default(),
        tags: given.tags.unwrap_or_default(),
        plan: given.plan.unwrap_or_default(),
        context_files: given.context_files.unwrap_or_default(),
        required_tools: args.required_tools,
        dependencies: given.dependencies.unwrap_or_default(),
        crew: given.crew,
    };
    let registry = definitions::vocabulary(by.runtime())?.tools;
    let task = tasks::add(by, &app.workspace, new, None)?;
    for tool in task.required_tools() {
        if let Err(reason) = check_requirement(tool, &registry) {
            warn(format!("no agent will be launched for {}: it requires `{tool}`, but {reason}", task.id));
        }
    }
    app.global.print(&task, || &task.id);
    Ok(())
}

fn update(app: &App, args: Update, by: &Caller) -> Result<()> {
    let Update { ids, fields, status, execution_summary, comment, approve, force, required_tools } = args;
    if required_tools.is_some() {
        return Err(Error::refused(TaskError::RequiredToolsFixed));
    }
    let patch = TaskPatch { status, execution_summary, comment, approve, force, ..fields.into_patch()? };
    if patch == TaskPatch::default() {
        return Err(Error::invalid("nothing to change was given").with_hint("see `rondo task update --help`"));
    }
    let updated = tasks::update_all(by, &app.workspace, &ids, &patch)?;
    let headings = || Text::lines(updated.iter().map(display::heading));
    if ids.len() == 1 {
        app.global.print(&updated[0], headings);
    } else {
        app.global.print(&updated, headings);
    }
    Ok(())
}

fn list(app: &App, query: Option<String>, filter: Filter) -> Result<()> {
    let Filter { status, priority, tags, limit } = filter;
    let tasks = tasks::list(&app.caller, &app.workspace, &TaskFilter { status, priority, tags, query })?;
    limit.show(&tasks, |tasks| app.global.print(&tasks, || display::table(tasks)));
    if tasks.is_empty() && !app.global.json {
        note("No tasks to list. `rondo task add TITLE` adds one.");
    }
    Ok(())
}

impl Fields {
    fn into_patch(self) -> Result<TaskPatch> {
        let Self { title, description, acceptance_criteria, plan, context_files, dependencies, priority, tags, crew } =
            self;
        let parse = |paths: Vec<String>| -> Result<Vec<ContextFile>> {
            paths.iter().filter(|path| !path.is_empty()).map(|path| path.parse().map_err(Error::invalid)).collect()
        };
        let context_files = context_files.map(parse).transpose()?;
        let rest = TaskPatch::default();
        Ok(TaskPatch {
            title,
            description,
            acceptance_criteria,
            plan,
            context_files,
            dependencies,
            priority,
            tags,
            crew,
            ..rest
        })
    }
}
