//! `rondo check`.

use std::path::{Path, PathBuf};

use rondo_runtime::{Error, Result, definitions, schedule};
use rondo_spec::catalog::{Layer, Origin};
use rondo_spec::diagnostic::Severity;
use serde_json::json;

use crate::app::{App, Global};
use crate::exit::Exit;
use crate::terminal::{self, Text, Tone, format, note};

/// Folders of YAML files that are not definitions.
const OTHER_YAML: [&str; 2] = [".orbit/routines", ".orbit/tests"];

/// Report every mistake in definitions, routines, tests and the configuration
#[derive(clap::Args)]
pub struct Args {
    /// Check only these files and folders, and what they use
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
}

pub fn run(Args { paths }: Args, global: Global) -> Result<Exit> {
    let app = global.open()?;
    let catalog = definitions::catalog(&app.caller, &app.workspace, &paths)?;
    let is_chosen = |origin: &Origin| match origin.layer {
        Layer::Given => !OTHER_YAML.iter().any(|folder| Path::new(&origin.path).starts_with(folder)),
        Layer::Builtin => false,
        _ => paths.is_empty(),
    };
    let mut checked = catalog.all().filter(|definition| is_chosen(&definition.origin)).count();
    let mut diagnostics = catalog.check_where(is_chosen);

    let given: Vec<_> = paths.iter().filter_map(|path| path.canonicalize().ok()).collect();
    let is_given =
        |file: &str| paths.is_empty() || given.iter().any(|it| app.workspace.root.join(file).starts_with(it));
    let routines = schedule::routines(&app.caller, &app.workspace)?;
    checked += routines.sound.iter().filter(|(file, _)| is_given(file)).count();
    let tests = rondo_scenario::load(&app.caller, &app.workspace, &[])?;
    checked += tests.files().filter(|file| is_given(file)).count();
    let others = routines.diagnostics.into_iter().chain(tests.diagnostics);
    diagnostics.extend(others.filter(|diagnostic| is_given(&diagnostic.file)));
    let settings = if paths.is_empty() { of_configuration(&app) } else { Vec::new() };
    if !paths.is_empty() && checked == 0 && diagnostics.is_empty() {
        return Err(Error::invalid("there is no definition to check there").with_hint("name .yaml or .yml files"));
    }

    let severities = diagnostics.iter().map(|found| found.severity).chain(settings.iter().map(|found| found.severity));
    let errors = severities.filter(|severity| *severity == Severity::Error).count();
    let warnings = diagnostics.len() + settings.len() - errors;
    if !global.json {
        diagnostics.iter().for_each(note);
        for ConfigFinding { severity, message } in &settings {
            if *severity == Severity::Error { note(terminal::error(message)) } else { terminal::warn(message) }
        }
    }
    let value = json!({
        "ok": errors == 0, "checked": checked, "errors": errors, "warnings": warnings,
        "diagnostics": diagnostics, "config": settings,
    });
    global.print(&value, || {
        let errors =
            if errors == 0 { Tone::Good.on("no errors") } else { Tone::Bad.on(format::count(errors, "error")) };
        let warnings =
            if warnings > 0 { Tone::Caution.on(format::count(warnings, "warning")) } else { Text::default() };
        Text::from(format!("Checked {}: ", format::count(checked, "definition"))) + Text::join([errors, warnings], ", ")
    });
    Ok(if errors == 0 { Exit::Done } else { Exit::Invalid })
}

/// A mistake or a warning in the configuration. Its message says where.
#[derive(serde::Serialize)]
struct ConfigFinding {
    severity: Severity,
    message: String,
}

/// Reads the configuration, and gives what is wrong with it.
fn of_configuration(app: &App) -> Vec<ConfigFinding> {
    let about = |severity, message: &str| ConfigFinding { severity, message: message.into() };
    let config = match definitions::config(&app.caller, &app.workspace) {
        Ok(config) => config,
        Err(error) => return vec![about(Severity::Error, &error.message)],
    };
    let mut findings = Vec::from_iter(config.warnings.iter().map(|warning| about(Severity::Warning, warning)));
    if let Some(Err(refusal)) = config.workflow.check.as_deref().map(rondo_exec::refuse_hidden_failure) {
        let said = Vec::from_iter(std::iter::once(refusal.message).chain(refusal.hint)).join(": ");
        findings.push(about(Severity::Error, &format!("in `[workflow] check`, {said}")));
    }
    findings
}
