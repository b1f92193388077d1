//! Why the forge gave no answer, told apart by what can be done about it.

use std::time::Duration;

use rondo_machine::{Code, Failure};

pub type ForgeResult<T> = Result<T, ForgeError>;

#[derive(Debug)]
pub enum ForgeError {
    /// It takes no requests for this long.
    Limited(Duration),
    /// It could not be reached, or broke down. The request may have taken effect all the same.
    Unavailable(String),
    /// It has understood the request, and said no.
    Refused {
        status: u16,
        message: String,
    },
    Failed(Failure),
}

impl From<Failure> for ForgeError {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

impl From<std::io::Error> for ForgeError {
    fn from(error: std::io::Error) -> Self {
        Self::Failed(error.into())
    }
}

impl From<ForgeError> for Failure {
    fn from(error: ForgeError) -> Self {
        match error {
            ForgeError::Limited(pause) => {
                let minutes = pause.as_secs().div_ceil(60);
                Self::new(Code::Failed, format!("GitHub's rate limit is reached for the next {minutes} min"))
                    .with_hint("try again after that")
            }
            ForgeError::Unavailable(why) => {
                Self::new(Code::Failed, format!("GitHub did not answer: {why}")).with_hint("try again in a moment")
            }
            ForgeError::Refused { status, message } => {
                let failure = Self::new(Code::Failed, format!("GitHub refused: {message} (HTTP {status})"));
                match status {
                    403 | 404 => failure.with_hint("check that it exists, and that the login of `gh` may reach it"),
                    _ => failure,
                }
            }
            ForgeError::Failed(failure) => failure,
        }
    }
}
