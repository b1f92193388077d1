//! The actions and tools that definitions may name. Their owners pass them in.

use serde_json::Value;

use crate::keys::Key;
use crate::policy::ToolInfo;

#[derive(Debug, Clone, Default)]
pub struct Vocabulary {
    pub actions: Vec<ActionInfo>,
    pub tools: Vec<ToolInfo>,
}

#[derive(Debug, Clone, Copy)]
pub struct ActionInfo {
    pub name: &'static str,
    /// The keys that `config` may hold.
    pub config_keys: &'static [Key],
    /// Finds what else is wrong with a `config`.
    pub check_config: fn(&Value) -> Vec<ConfigFault>,
    /// Whether it may change files in its working folder.
    pub writes: bool,
}

impl ActionInfo {
    /// An action that takes no `config` and changes no file.
    pub const fn plain(name: &'static str) -> Self {
        Self { name, config_keys: &[], check_config: |_| Vec::new(), writes: false }
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ConfigFault {
    /// The key of `config` to point at; unset for the whole of it.
    pub key: Option<&'static str>,
    pub message: String,
    pub hint: Option<String>,
}
