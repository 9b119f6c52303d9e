//! Randomness from the operating system.

use crate::domain::{Code, Error, Result};

/// Returns 40 random hex digits, for a secret or a unique id.
pub fn word() -> Result<String> {
    let mut bytes = [0; 20];
    getrandom::fill(&mut bytes).map_err(unavailable)?;
    Ok(hex::encode(bytes))
}

/// A number from 0 to 1, for spreading retries out. It is 0 if the system has no randomness.
pub fn fraction() -> f32 {
    f32::from(getrandom::u32().unwrap_or(0) as u8) / 256.0
}

pub fn number() -> Result<u32> {
    getrandom::u32().map_err(unavailable)
}

fn unavailable(cause: getrandom::Error) -> Error {
    Code::StorageError.error(format!("No randomness: {cause}."), "Try again.")
}
