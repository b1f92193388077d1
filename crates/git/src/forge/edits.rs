//! Who has last edited a comment. An app that may write can change anyone's, and it keeps its author's name.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::json;

use super::http::unreadable;
use super::issues::Actor;
use super::{Account, Forge, ForgeError, ForgeResult};

const EDITS: &str =
    "query($ids: [ID!]!) { nodes(ids: $ids) { ... on Comment { id lastEditedAt editor { __typename login } } } }";
/// How many ids GitHub takes in one query.
const AT_ONCE: usize = 100;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Edit {
    id: String,
    last_edited_at: Option<Timestamp>,
    editor: Option<Actor>,
}

impl Forge {
    /// Those of the comments and reviews with these ids whose last editor is not trusted, each with that one's name.
    pub(super) fn edited_by_others(&self, ids: &[&str]) -> ForgeResult<BTreeMap<String, String>> {
        let mut found = BTreeMap::new();
        for ids in ids.chunks(AT_ONCE) {
            let data = match self.graphql(EDITS, json!({"ids": ids})) {
                Err(ForgeError::Refused { status: 404, .. }) => {
                    return Err(ForgeError::Unavailable("a comment was deleted while it was read".into()));
                }
                data => data?,
            };
            for Edit { id, last_edited_at, editor } in Vec::<Edit>::deserialize(&data["nodes"]).map_err(unreadable)? {
                let editor = editor.map(Account::from);
                if last_edited_at.is_some() && !self.trusts(editor.as_ref())? {
                    found.insert(id, editor.map_or_else(|| "ghost".into(), |editor| editor.login));
                }
            }
        }
        Ok(found)
    }
}
