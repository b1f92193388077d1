//! Loop activities: personas in roles, stop conditions and an output contract.

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, IntoStaticStr, VariantArray};

use crate::schema::Schema;
use crate::suggest::unknown;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct LoopActivity {
    pub roles: Roles<Member>,
    pub stop: StopConditions,
    pub contract: OutputContract,
    /// Whether each round's change must pass `[workflow] check`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub check: bool,
    /// The Activity scope.
    pub scope: Scope,
}

/// Who takes part. A wrong number of any role cannot be expressed.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", suffix = "_loop")]
pub enum Roles<A> {
    Direct { generator: A },
    Refinement { generator: A, reviewers: Vec<A> },
    Roundtable { generators: Vec<A>, aggregator: A },
}

/// An agent as a definition declares it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Member {
    /// Unique in the activity, and usable in a step path. Derived from the persona when not given.
    pub id: String,
    pub persona_id: String,
    pub model_id: Option<String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct StopConditions {
    /// Unset: one round.
    pub max_iterations: Option<u32>,
    pub max_tokens: Option<u64>,
    pub timeout_seconds: Option<u64>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct OutputContract {
    pub description: String,
    pub shape: Shape,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Shape {
    Text,
    Json(Schema),
    Files(Vec<String>),
}

/// One level of the precedence for harness and model: Activity, Pipeline or User.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Scope {
    pub harness: Option<Harness>,
    pub model_id: Option<String>,
}

/// What carries out a loop's turns.
#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    utoipa::ToSchema,
    Display,
    EnumString,
    IntoStaticStr,
    VariantArray,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", parse_err_ty = String, parse_err_fn = unknown_harness)]
pub enum Harness {
    /// Calls the model's API, and Rondo applies the plan.
    Louie,
    #[strum(to_string = "claude_cli", serialize = "claude")]
    ClaudeCli,
    #[strum(to_string = "codex_cli", serialize = "codex")]
    CodexCli,
    Gemini,
    Opencode,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Persona {
    pub id: String,
    pub name: String,
    pub description: String,
    pub instructions: String,
}

impl Harness {
    /// Every variant, in the order of declaration.
    pub const ALL: [Self; Self::VARIANTS.len()] = *Self::VARIANTS.first_chunk().unwrap();

    pub fn name(self) -> &'static str {
        self.into()
    }
}

/// The error for text that names no harness.
fn unknown_harness(name: &str) -> String {
    unknown("harness", name, Harness::ALL.map(Harness::name))
}

impl Scope {
    /// This scope, with what it leaves unset taken from `outer`.
    pub fn or(&self, outer: &Self) -> Self {
        Self {
            harness: self.harness.or(outer.harness),
            model_id: self.model_id.clone().or_else(|| outer.model_id.clone()),
        }
    }
}

impl<A> Roles<A> {
    /// The `type` of an activity with these roles, such as `direct_loop`.
    pub fn type_name(&self) -> &'static str {
        self.into()
    }

    /// The agent whose plan is applied.
    pub fn writer(&self) -> &A {
        match self {
            Self::Direct { generator } | Self::Refinement { generator, .. } => generator,
            Self::Roundtable { aggregator, .. } => aggregator,
        }
    }

    pub fn proposers(&self) -> &[A] {
        match self {
            Self::Roundtable { generators, .. } => generators,
            _ => &[],
        }
    }

    pub fn reviewers(&self) -> &[A] {
        match self {
            Self::Refinement { reviewers, .. } => reviewers,
            _ => &[],
        }
    }

    /// The same roles, with each agent replaced.
    pub fn try_map<B, E>(&self, f: impl Fn(&A) -> Result<B, E>) -> Result<Roles<B>, E> {
        let each = |agents: &[A]| agents.iter().map(&f).collect::<Result<_, _>>();
        Ok(match self {
            Self::Direct { generator } => Roles::Direct { generator: f(generator)? },
            Self::Refinement { generator, reviewers } => {
                Roles::Refinement { generator: f(generator)?, reviewers: each(reviewers)? }
            }
            Self::Roundtable { generators, aggregator } => {
                Roles::Roundtable { generators: each(generators)?, aggregator: f(aggregator)? }
            }
        })
    }

    /// Everyone, in the order of their turns.
    pub fn iter(&self) -> impl Iterator<Item = &A> {
        self.proposers().iter().chain([self.writer()]).chain(self.reviewers())
    }
}
