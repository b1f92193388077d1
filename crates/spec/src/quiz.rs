//! A quiz: its questions, and the checking and scoring of answers.

#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use unicode_normalization::UnicodeNormalization;

use crate::Object;
use crate::suggest::{choices, listed};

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
    /// The right answer, never shown to the person answering. A list is the whole set to choose under `multiple`;
    /// otherwise any one of it is right.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub answer: Option<Value>,
}

/// A mistake in a quiz's definition.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct QuizFault {
    /// The index of the question; unset for the quiz itself.
    pub question: Option<usize>,
    pub key: &'static str,
    pub message: String,
}

/// The outcome of valid answers. It does not say which were wrong.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Grade {
    /// By question id: text, or a list of it under `multiple`.
    pub answers: Object,
    /// From 0 to 1; unset when no question has an `answer`.
    pub score: Option<f64>,
    pub passed: bool,
}

/// Answers that cannot be graded, with every reason. The quiz stays open.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{}", .0.join("; "))]
pub struct InvalidAnswers(pub Vec<String>);

/// Whether a definition, or a part of one, holds a quiz at any depth.
///
/// It looks at what was written, so it also finds a quiz whose `type` or other keys are misspelt or misplaced.
pub fn is_in(written: &Value) -> bool {
    let fields = match written {
        Value::Array(items) => return items.iter().any(is_in),
        Value::Object(fields) => fields,
        _ => return false,
    };
    let is_quiz = written["type"] == "quiz" || written["config"].get("quiz").is_some();
    let is_answered_question = fields.contains_key("prompt") && fields.contains_key("answer");
    if is_quiz || is_answered_question {
        return true;
    }
    fields.iter().any(|(key, value)| match key.as_str() {
        // The keys of a JSON Schema are the author's own names for values.
        "input_schema_json" | "output_schema_json" | "output_contract" => false,
        "quiz" | "questions" => has_answer(value) || is_in(value),
        _ => is_in(value),
    })
}

/// Whether there is a key `answer` or `answers` at any depth.
fn has_answer(written: &Value) -> bool {
    match written {
        Value::Array(items) => items.iter().any(has_answer),
        Value::Object(fields) => {
            fields.iter().any(|(key, value)| key == "answer" || key == "answers" || has_answer(value))
        }
        _ => false,
    }
}

impl Quiz {
    /// Every mistake in its definition.
    pub fn faults(&self) -> Vec<QuizFault> {
        let mut faults = Vec::new();
        let mut ids = BTreeSet::new();
        for (index, question) in self.questions.iter().enumerate() {
            if !ids.insert(&question.id) {
                let message = format!("two questions are `{}`", question.id);
                faults.push(QuizFault { question: Some(index), key: "id", message });
            }
            for (key, message) in question.faults() {
                faults.push(QuizFault { question: Some(index), key, message });
            }
        }
        let message = match self.pass_score {
            Some(score) if !(0.0..=1.0).contains(&score) => "`pass_score` is a share from 0 to 1, such as 0.8",
            Some(_) if self.scored().next().is_none() => "`pass_score` needs a question with an `answer`",
            _ => return faults,
        };
        faults.push(QuizFault { question: None, key: "pass_score", message: message.into() });
        faults
    }

    /// The quiz as the person answering may see it.
    pub fn public(&self) -> Self {
        let questions = self.questions.iter().map(|question| Question { answer: None, ..question.clone() }).collect();
        Self { questions, title: self.title.clone(), pass_score: self.pass_score }
    }

    /// Checks and scores `answers`, an object keyed by question id.
    pub fn grade(&self, answers: &Value) -> Result<Grade, InvalidAnswers> {
        let ids = || self.questions.iter().map(|question| question.id.as_str());
        let Some(given) = answers.as_object() else {
            return Err(InvalidAnswers(vec![format!("answers are a JSON object with the keys {}", listed(ids()))]));
        };
        let unknown = given.keys().filter(|key| ids().all(|id| id != *key));
        let mut errors: Vec<_> =
            unknown.map(|key| format!("there is no question `{key}`: {}", choices(key, ids()))).collect();
        let (mut answers, mut right) = (Object::new(), 0);
        for question in &self.questions {
            match question.accept(given.get(&question.id).unwrap_or(&Value::Null)) {
                Ok(Value::Null) => {}
                Ok(answer) => {
                    right += usize::from(question.is_right(&answer));
                    answers.insert(question.id.clone(), answer);
                }
                Err(error) => errors.push(error),
            }
        }
        if !errors.is_empty() {
            return Err(InvalidAnswers(errors));
        }
        let scored = self.scored().count();
        let score = if scored > 0 { Some(right as f64 / scored as f64) } else { None };
        Ok(Grade { answers, score, passed: score.zip(self.pass_score).is_none_or(|(score, needed)| score >= needed) })
    }

    pub(crate) fn scored(&self) -> impl Iterator<Item = &Question> {
        self.questions.iter().filter(|question| question.answer.is_some())
    }
}

impl Question {
    /// One answer as it is recorded (null for none), or why it is not valid. It reveals nothing about `answer`.
    pub fn accept(&self, given: &Value) -> Result<Value, String> {
        let id = &self.id;
        let texts = texts(given).ok_or_else(|| format!("the answer to `{id}` must be text"))?;
        let mut chosen = Vec::new();
        for text in texts {
            let choice = if self.options.is_empty() { Some(&text) } else { self.option(&text) };
            let choice =
                choice.ok_or_else(|| format!("`{text}` is not an option of `{id}`: {}", listed(&self.options)))?;
            if !chosen.contains(choice) {
                chosen.push(choice.clone());
            }
        }
        match chosen.as_slice() {
            [] if self.required => Err(format!("`{id}` needs an answer")),
            [] => Ok(Value::Null),
            _ if self.multiple => Ok(chosen.into()),
            [only] => Ok(only.as_str().into()),
            _ => Err(format!("`{id}` takes one answer")),
        }
    }

    /// The option that `text` names. Letter case matters only where it tells two options apart.
    fn option(&self, text: &str) -> Option<&String> {
        let exact = self.options.iter().find(|option| composed(option) == composed(text));
        exact.or_else(|| self.options.iter().find(|option| folded(option) == folded(text)))
    }

    fn is_right(&self, given: &Value) -> bool {
        let set = |value: &Value| -> BTreeSet<String> {
            let texts = texts(value).into_iter().flatten();
            texts.map(|text| self.option(&text).cloned().unwrap_or_else(|| folded(&text))).collect()
        };
        let Some(answer) = &self.answer else { return false };
        if self.multiple { set(given) == set(answer) } else { set(given).is_subset(&set(answer)) }
    }

    fn faults(&self) -> Vec<(&'static str, String)> {
        let mut faults = Vec::new();
        for (key, text) in [("id", &self.id), ("prompt", &self.prompt)] {
            if text.trim().is_empty() {
                faults.push((key, format!("a question's `{key}` cannot be empty")));
            }
        }
        let distinct: BTreeSet<_> =
            self.options.iter().map(|option| composed(option)).filter(|o| !o.is_empty()).collect();
        if distinct.len() < self.options.len() {
            faults.push(("options", "`options` must differ from each other, and none can be empty".into()));
        }
        if self.multiple && self.options.is_empty() {
            faults.push(("multiple", "`multiple` needs `options` to choose from".into()));
        }
        match self.answer.as_ref().map(|answer| texts(answer).filter(|texts| !texts.is_empty())) {
            Some(None) => faults.push(("answer", "`answer` is text, or a list of it, and is not empty".into())),
            Some(Some(texts)) if !self.options.is_empty() => {
                let strays = texts.iter().filter(|text| self.option(text).is_none());
                faults.extend(strays.map(|text| ("answer", format!("the answer `{text}` is not one of `options`"))));
            }
            _ => {}
        }
        faults
    }
}

/// `text` trimmed and in composed form. Keyboards and editors differ in whether an accent is a character of its own.
fn composed(text: &str) -> String {
    text.trim().nfc().collect()
}

fn folded(text: &str) -> String {
    composed(&text.to_lowercase())
}

/// A scalar or a list of them as trimmed texts, without the blank ones.
fn texts(value: &Value) -> Option<Vec<String>> {
    let values = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    let texts = values.iter().map(|value| match value {
        Value::Null => Some(String::new()),
        Value::String(text) => Some(text.trim().to_owned()),
        Value::Bool(_) | Value::Number(_) => Some(value.to_string()),
        Value::Array(_) | Value::Object(_) => None,
    });
    texts.filter(|text| text.as_deref() != Some("")).collect()
}
