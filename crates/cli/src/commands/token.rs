//! `rondo token`.

use std::path::Path;

use rondo_runtime::access::{self, Role, Token};
use rondo_runtime::{Caller, ErrorKind, Result, Workspace};
use serde_json::json;

use crate::app::Global;
use crate::exit::Exit;
use crate::terminal::{Table, Text, format, note};

/// Create, list and revoke tokens for the HTTP API
#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Print a new token, which is shown only this once
    Create {
        /// Who acts with it, as changelogs and decisions record
        #[arg(long, value_name = "NAME")]
        user: String,
        /// `viewer` reads, `approver` also decides, and `operator` does everything, so it can run commands on this host. `worker` is only for `rondo worker`
        #[arg(long, default_value = "operator")]
        role: Role,
        /// Limit it to this workspace, by id or folder; may be repeated
        #[arg(long, value_name = "ID|FOLDER")]
        workspace: Vec<String>,
    },
    /// List the tokens, without their secrets
    List,
    /// Make a token stop working at once
    Revoke {
        /// As `rondo token list` shows it
        id: String,
    },
}

pub fn run(args: Args, global: Global) -> Result<Exit> {
    // The current folder is not registered: a second workspace would make every client name one.
    let caller = global.caller()?;
    match args.action {
        Action::Create { user, role, workspace } => {
            let workspaces = workspace.iter().map(|name| find_workspace(&caller, name)).collect::<Result<Vec<_>>>()?;
            let (token, secret) = access::create_token(&caller, &user, role, &workspaces)?;
            let mut shown = json!(token);
            shown["token"] = secret.as_str().into();
            global.print(&shown, || secret);
            note(format!("Created {} for {} as {}. It cannot be shown again.", token.id, token.user, role.name()));
        }
        Action::List => {
            let tokens = access::tokens(&caller)?;
            let row = |token: &Token| {
                let workspaces = token.workspaces.as_ref().map_or("all".into(), |ids| ids.join(", "));
                let (id, user) = (token.id.clone(), token.user.clone());
                [id, user, token.role.name().into(), format::time(token.created_at), workspaces].map(Text::from)
            };
            global.print(&tokens, || {
                Table::new(["TOKEN", "USER", "ROLE", "CREATED", "WORKSPACES"], tokens.iter().map(row))
            });
            if tokens.is_empty() && !global.json {
                note("No tokens. `rondo token create --user NAME` makes one.");
            }
        }
        Action::Revoke { id } => {
            let token = access::revoke_token(&caller, &id)?;
            global.print(&token, || format!("Revoked {} of {}.", token.id, token.user));
        }
    }
    Ok(Exit::Done)
}

/// The workspace with this id, or else the one that holds this folder.
fn find_workspace(caller: &Caller, name: &str) -> Result<Workspace> {
    match access::workspace(caller, name) {
        Err(error) if matches!(error.kind, ErrorKind::NotFound(_)) => access::workspace_at(caller, Path::new(name)),
        found => found,
    }
}
