//! Keeps a template from giving away a real secret that it has cut or changed, which no mask would cover afterwards.
//!
//! A template that reads one is worked out twice, on the clear text and on the masked. If the masked result gives the
//! clear one when its masks are taken off, the secret has only been passed on. Otherwise the clear result is dropped.

use rondo_spec::expr::{Condition, ExprError, Template};
use rondo_spec::schema::Schema;
use serde_json::Value;

use super::View;

const CHANGES_SECRET: &str = "a template cuts or changes text that holds a secret, and its result would be stored \
    unmasked or be wrong; pass the text on whole, and work on it in a command";
const FAILS_ON_SECRET: &str = "a template fails on text that holds a secret, and the reason would show that secret; \
    pass the text on whole, and work on it in a command";

/// Who gets a template's result.
#[derive(Clone, Copy)]
pub(super) enum Reader {
    /// An agent or a person, who is shown masks anyway, so that a result from the masked text will do.
    SeesMasks,
    /// Perhaps a command, which must get the true result or none.
    Any,
}

/// What some work gave on the clear text and, if that holds a real secret, on the masked.
type Both<T> = (Result<T, ExprError>, Option<Result<T, ExprError>>);

impl View<'_> {
    pub(super) fn render(&self, template: &Template, reader: Reader) -> Result<Value, ExprError> {
        self.safe_value(reader, || template.render(self))
    }

    pub(super) fn render_items(&self, template: &Template) -> Result<Vec<Value>, ExprError> {
        match self.safe_value(Reader::Any, || template.render_items(self).map(Value::Array))? {
            Value::Array(items) => Ok(items),
            _ => unreachable!("the work gives a list"),
        }
    }

    /// Whether a condition holds on the clear text. A yes or no shows no secret, but an error may.
    pub(super) fn holds(&self, condition: &Condition) -> Result<bool, ExprError> {
        match self.on_both(|| condition.holds(self)) {
            (Ok(holds), _) => Ok(holds),
            (Err(error), None) | (Err(_), Some(Err(error))) => Err(error),
            (Err(_), Some(Ok(_))) => Err(ExprError(FAILS_ON_SECRET.into())),
        }
    }

    /// Why `input` does not fit `schema`, in words that quote it sealed. `None` if it holds no secret.
    pub(super) fn misfit_without_secrets(&self, schema: &Schema, input: &Value) -> Option<String> {
        let support = self.evaluator.support.as_ref().filter(|_| self.has_read_secrets.get())?;
        Some(match schema.validate(&support.seal(input.clone())) {
            Err(why) => why.to_string(),
            Ok(_) => "a value that holds a secret is at fault".into(),
        })
    }

    fn safe_value(&self, reader: Reader, work: impl Fn() -> Result<Value, ExprError>) -> Result<Value, ExprError> {
        let (clear, masked) = self.on_both(work);
        let (Some(masked), Some(support)) = (masked, &self.evaluator.support) else { return clear };
        match (clear, masked, reader) {
            (Ok(clear), Ok(masked), _) if support.restore(masked.clone()) == clear => Ok(clear),
            (Ok(_), Ok(masked), Reader::SeesMasks) => Ok(masked),
            (Ok(_), _, _) if self.given_up.get().is_none() => Err(ExprError(CHANGES_SECRET.into())),
            (_, Err(error), _) => Err(error),
            (_, Ok(_), _) => Err(ExprError(FAILS_ON_SECRET.into())),
        }
    }

    fn on_both<T>(&self, work: impl Fn() -> Result<T, ExprError>) -> Both<T> {
        self.has_read_real_secret.set(false);
        let clear = work();
        // The error of work that was given up quotes no value.
        if !self.has_read_real_secret.get() || self.given_up.get().is_some() {
            return (clear, None);
        }
        self.reads_masked.set(true);
        let masked = work();
        self.reads_masked.set(false);
        (clear, Some(masked))
    }
}
