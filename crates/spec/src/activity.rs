//! An activity: one reusable unit of work.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::config::Effort;
use crate::loops::LoopActivity;
use crate::policy::ToolPolicy;
use crate::quiz::Quiz;
use crate::schema::Schema;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Activity {
    /// Its id, derived from origin and name, or from job and step when inline.
    pub id: String,
    /// Its name, which is the step's id when inline.
    pub name: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub description: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub input_schema: Option<Schema>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output_schema: Option<Schema>,
    pub kind: Kind,
}

/// What carries out an activity.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Agent(Agent),
    Action(Action),
    Loop(LoopActivity),
    Approval,
    Quiz(Quiz),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Action {
    pub action: String,
    pub config: Value,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Agent {
    pub instruction: String,
    pub policy: ToolPolicy,
    pub on_denial: OnDenial,
    pub programs: Programs,
    pub access: Access,
    /// The CLI to run. Like `model` and `effort`, it applies only when no crew is named or configured.
    pub provider: Option<String>,
    pub model: Option<String>,
    pub effort: Option<Effort>,
    pub wall_clock_timeout_seconds: u64,
    /// The longest time without output. Unset: `[execution] idle_timeout_seconds`.
    pub idle_timeout_seconds: Option<u64>,
    /// Which of the servers in the repository's `.mcp.json` it gets. Unset: all.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mcp_servers: Option<Vec<String>>,
}

/// What becomes of an agent after a call that its policy denies.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::IntoStaticStr, strum::VariantArray)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum OnDenial {
    Terminate,
    Continue,
}

/// What `proc.spawn` may start.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Programs {
    Only(Vec<String>),
    AllBut(Vec<String>),
}

/// What an agent's own tools may do in its working folder (`fsProfile`).
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Access {
    Write,
    ReadOnly,
}

impl Agent {
    pub const DEFAULT_TIMEOUT_SECONDS: u64 = 3 * 60 * 60;
}

impl Activity {
    /// The action that it runs, if it runs one.
    pub fn action(&self) -> Option<&Action> {
        match &self.kind {
            Kind::Action(action) => Some(action),
            _ => None,
        }
    }

    pub fn action_name(&self) -> Option<&str> {
        Some(&self.action()?.action)
    }

    /// Whether it runs the action of this name.
    pub fn runs(&self, action: &str) -> bool {
        self.action_name() == Some(action)
    }

    /// Whether it starts a child run.
    pub fn starts_run(&self) -> bool {
        self.runs(crate::frozen::CALL) || self.runs(crate::frozen::DETACH)
    }

    /// Whether it is a check that is about a stage of the work only, and so does not hold for what is delivered.
    pub fn checks_a_stage(&self) -> bool {
        self.action().is_some_and(|it| it.action == crate::frozen::CHECK && it.config["stage"] == true)
    }
}

impl Kind {
    /// The `type` as a definition spells it.
    pub fn type_name(&self) -> &'static str {
        match self {
            Self::Agent(_) => "agent_loop",
            Self::Action(_) => "deterministic",
            Self::Loop(activity) => activity.roles.type_name(),
            Self::Approval => "approval",
            Self::Quiz(_) => "quiz",
        }
    }
}
