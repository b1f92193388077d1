//! Works out and prepares the sandbox for one task of a launch.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use rondo_agents::AgentProgram;
use rondo_git::{Repo, StoredCredentials};
use rondo_machine::Failure;
use rondo_sandbox::confine::{Mechanism, Sandbox};
use rondo_sandbox::home::{Credentials, Item, PrivateFolder, UserHome};

use super::choice::require_hidden;
use super::homes::{Homes, Trust};
use super::state::ProgramState;
use super::view::View;
use super::{Inside, Purpose, Task, make_scratch};
use crate::program::installed_program;
use crate::{Context, PrivateFiles, Request};

pub(super) fn prepare(context: &Context, task: &Task, mechanism: Mechanism) -> Result<Inside, Failure> {
    let request = &context.request;
    let (homes, trust) = (Homes::of(request), Trust::of(task.purpose, task.origin));
    // With mounts all homes have one path, since tools record it in the working tree.
    let home = homes.home(if mechanism.has_mounts() { Trust::Work } else { trust });
    for folder in [&home, &homes.home(trust)] {
        PrivateFolder::open(folder)?;
    }
    let own_scratch = if task.scratch.is_none() { Some(make_scratch(&context.dir)?) } else { None };
    let scratch = task.scratch.or(own_scratch.as_ref().map(|folder| folder.path())).unwrap_or(&home);
    let repo = Repo::find(task.folder)?;
    let stored = StoredCredentials::around(task.folder)?;
    require_hidden(&stored, Some(&mechanism))?;
    let start =
        if request.folder.starts_with(task.folder) { request.folder.clone() } else { request.folder_in(task.folder) };
    let config = request.workspace.join(".orbit/config.toml");

    let mut view = View::of_system(request.checkout(), &hidden(request));
    view.files.write_private(&home, &homes.home(trust));
    view.move_home(&home, scratch);
    view.add_writable(&request.execution, &request.workspace);
    view.add_working_folder(task.folder, repo.as_ref(), task.access)?;
    view.files.protect(&config);
    // A check or a hook in the checkout is the user's own command, and needs them as it does when the user runs it.
    if let Some(repo) = repo.as_ref().filter(|repo| task.purpose == Purpose::Agent && !request.is_rondos(repo.root())) {
        view.hide_env_files(&env_files_of(repo, request)?, repo.root(), request, &mechanism)?;
    }
    let state = match task.program {
        Some(program) => ProgramState::prepare(&program.state_folders(), &homes, &mut view)?,
        None => ProgramState::default(),
    };
    let credentials = if trust == Trust::Setup { Credentials::Given } else { Credentials::Withheld };
    view.add_readable(&request.execution, &request.workspace, &mechanism, credentials);
    add_git_settings(&mut view, task, &homes, credentials)?;
    if task.purpose != Purpose::Hook {
        view.keep_lfs_objects_in_home(&request.execution);
    }
    if let Some(program) = task.program {
        add_crew(&mut view, program);
    }
    for path in task.readable {
        view.files.read(path);
    }
    if !mechanism.has_mounts() {
        // A virtual environment, say, leads to where `setup` put its Python.
        for trusted in [Trust::Setup, Trust::Base].into_iter().take_while(|other| *other != trust) {
            view.files.read(&homes.home(trusted));
        }
    }
    if let Some(hooks) = task.hooks {
        hooks.grant(&mut view.files, &mechanism, &stored)?;
    }
    if let Some(folder) = task.hook_python.and_then(Path::parent) {
        view.toolchains().add_search_path(folder.as_os_str());
    }
    let mut temporary = Vec::from_iter(own_scratch);
    let needs_copy = task.purpose == Purpose::Setup || (task.hooks.is_none() && !stored.is_empty());
    if let Some(repo) = repo.as_ref().filter(|_| needs_copy && mechanism.has_mounts()) {
        let stage = tempfile::tempdir_in(homes.beside(""))?;
        let copy = stage.path().join("git");
        if task.purpose == Purpose::Setup {
            repo.show_copy_of_settings(&copy, &stored, &mut view.files)?;
        } else {
            repo.show_without_credentials(&copy, &stored, &mut view.files)?;
        }
        temporary.push(stage);
    }
    view.furnish(&homes.home(trust))?;

    let View { files, furnishings, variables, programs, .. } = view;
    let sandbox = Sandbox::new(mechanism, installed_program()?, files);
    Ok(Inside { sandbox, variables, programs, homes, furnishings, state, repo, start, config, _temporary: temporary })
}

/// The ignored environment files of one of the user's working trees, but for those that `copy` gives to agents anyway.
fn env_files_of(repo: &Repo, request: &Request) -> Result<Vec<PathBuf>, Failure> {
    let mut files = PrivateFiles::of(request);
    // `workspace_path` may lead to another one than the checkout.
    if request.checkout() != repo.root() {
        files.workspace = repo.root();
    }
    files.not_copied(&request.run_id)
}

/// Rondo's own files, other runs' and the checkout. A task's own folder is then brought back into sight.
fn hidden(request: &Request) -> Vec<PathBuf> {
    let mut hidden = request.hidden.clone();
    hidden.extend([request.worktrees_root.clone(), request.clean_folders(), Homes::all(request)]);
    hidden.extend(Some(request.checkout().to_owned()).filter(|checkout| !UserHome::find().is_within(checkout)));
    hidden
}

fn add_git_settings(view: &mut View, task: &Task, homes: &Homes, credentials: Credentials) -> Result<(), Failure> {
    let settings = view.git_settings(task.folder, credentials);
    let item = if credentials == Credentials::Given {
        // Outside the home, which less trusted programs may be able to read.
        let file = homes.beside("gitconfig");
        if fs::read(&file).ok().as_deref() != Some(settings.as_bytes()) {
            let mut draft = tempfile::NamedTempFile::new_in(homes.beside(""))?;
            draft.write_all(settings.as_bytes())?;
            draft.persist(&file).map_err(std::io::Error::from)?;
        }
        view.files.read(&file);
        Item::Link(file)
    } else {
        Item::File(settings.into())
    };
    view.furnishings.entry(".gitconfig".into()).or_insert(item);
    Ok(())
}

/// Adds the crew's program and the files that its command and variables name. A repository's crew gets none: it could name
/// any file of the user's.
fn add_crew(view: &mut View, program: &AgentProgram) {
    let crew = program.crew();
    let state_variables: Vec<_> = program.state_folders().iter().map(|folder| folder.layout.variable).collect();
    let mut toolchains = view.toolchains();
    for (name, value) in &crew.env {
        if name == "PATH" {
            toolchains.add_search_path(value.as_ref());
        } else if name != "HOME" && !name.starts_with("XDG_") && !state_variables.contains(&name.as_str()) {
            toolchains.add_named(value.as_ref());
        }
    }
    if !crew.command_is_workspaces {
        let named = crew.command.iter().map(Path::new).filter(|path| path.is_absolute() && path.is_file());
        named.for_each(|file| toolchains.add_program(file));
    }
}
