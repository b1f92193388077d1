//! Names and secrets that nobody can guess.

use crate::{Error, ErrorKind, Result};

/// Random text of twice as many hexadecimal digits as `BYTES`.
pub fn random_hex<const BYTES: usize>() -> Result<String> {
    let mut bytes = [0; BYTES];
    getrandom::fill(&mut bytes).map_err(|error| Error::new(ErrorKind::Internal, error))?;
    Ok(hex::encode(bytes))
}
