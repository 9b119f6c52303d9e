//! Where a team makes a policy: scaffolding, building, testing, and adding it to the settings.

pub mod build;
pub mod cases;
pub mod packs;
pub mod panel;
pub mod registry;
pub mod scaffold;

use std::path::{Path, PathBuf};

use crate::domain::{Error, Result};

/// What a policy's folder and its component are called.
pub fn name_of(folder: &Path) -> Result<String> {
    let folder = folder
        .canonicalize()
        .map_err(|cause| missing(folder, cause))?;
    Ok(folder
        .file_name()
        .unwrap_or("policy".as_ref())
        .to_string_lossy()
        .into())
}

/// `path` itself, or the component that `build` wrote into that folder.
pub fn component_at(path: &Path) -> Result<PathBuf> {
    Ok(if path.is_dir() {
        path.join(format!("{}.wasm", name_of(path)?))
    } else {
        path.into()
    })
}

fn missing(path: &Path, cause: std::io::Error) -> Error {
    crate::domain::Code::NotFound.error(
        format!("Cannot read {}: {cause}.", path.display()),
        "Check the path.",
    )
}
