//! A quiz: its questions, and the checking and scoring of answers.

use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Quiz {
    pub title: Option<String>,
    pub questions: Vec<Question>,
    /// The share of scored questions, from 0 to 1, that must be right.
    pub pass_score: Option<f64>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Question {
    pub id: String,
    pub prompt: String,
    pub required: bool,
    pub options: Vec<String>,
    pub multiple: bool,
    /// Never shown to the person answering.
    pub answer: Option<Value>,
}
