//! Finds the MCP servers that an agent gets from its repository.

use std::path::Path;

use rondo_agents::mcp_servers::{DeclaredServers, left_out};
use rondo_git::Repo;
use rondo_machine::{Code, Failure};
use rondo_spec::activity::Agent;
use rondo_spec::suggest::choices;

use crate::{Context, Request};

const FILE: &str = ".mcp.json";

/// The servers that the base commit declares, as far as the activity wants them. Adds a note for what is left out.
pub(super) fn of(
    context: &Context,
    agent: &Agent,
    is_confined: bool,
    notes: &mut Vec<String>,
) -> Result<DeclaredServers, Failure> {
    if agent.mcp_servers.as_ref().is_some_and(Vec::is_empty) {
        return Ok(DeclaredServers::default());
    }
    let (mut servers, faults) = read(&context.request)?;
    if let Some(wanted) = &agent.mcp_servers {
        if let Some(name) = wanted.iter().find(|name| !servers.names().any(|declared| declared == *name)) {
            let message = format!("`mcp_servers` names `{name}`, which the base commit's {FILE} does not declare");
            let hint = match faults.first() {
                Some(fault) => fault.clone(),
                None if servers.names().next().is_none() => format!("commit a {FILE} that does, and start a new run"),
                None => choices(name, servers.names()),
            };
            return Err(Failure::new(Code::Setup, message).with_hint(hint));
        }
        servers.narrow(wanted);
    }
    notes.extend(faults);
    // A CLI's own sandbox does not hold its servers, and the agent can edit their code.
    if !is_confined && context.request.execution.confines() {
        notes.extend(servers.take_programs().iter().map(|name| left_out(name, "no sandbox here could hold it")));
    }
    Ok(servers)
}

/// The servers in the file at the repository's root and in the one in the workspace's folder, which wins, and what is
/// wrong with either file. They come from the commit, since an agent can write the files.
fn read(request: &Request) -> Result<(DeclaredServers, Vec<String>), Failure> {
    let (mut servers, mut faults) = (DeclaredServers::default(), Vec::new());
    let Some(commit) = &request.base_commit else { return Ok((servers, faults)) };
    let Some(repo) = Repo::find(&request.workspace)? else { return Ok((servers, faults)) };
    let mut paths = vec![Path::new(FILE).to_owned(), request.subfolder.join(FILE)];
    paths.dedup();
    for path in paths {
        if let Some(Err(fault)) = repo.file_in(commit, &path)?.map(|bytes| servers.add_file(&bytes)) {
            faults.push(format!("the base commit's {} is left out: it {fault}", path.display()));
        }
    }
    Ok((servers, faults))
}
