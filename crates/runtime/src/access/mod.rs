//! Who is calling, and what they may do. Every check of a role or a workspace is made by [`Caller`].

mod caller;
mod moves;
mod once;
mod sessions;
mod tokens;
mod users;
mod workspaces;

pub use rondo_store::{Role, Token};

pub use self::caller::Caller;
pub(crate) use self::moves::{after_moves, require_in_place};
pub use self::once::{once, reply_to};
pub use self::sessions::{
    SESSION_LIFETIME, begin_local_session, begin_session, end_all_sessions, end_session, session_caller, session_realm,
};
pub use self::tokens::{authenticate, create_token, is_still_valid, revoke_token, tokens};
pub use self::users::{change_user_defaults, user_defaults};
pub use self::workspaces::{add_workspace, choose_workspace, likely_workspaces, workspace, workspace_at, workspaces};
