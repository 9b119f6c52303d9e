//! Paths as people type them.

use crate::config::Project;
use crate::domain::{Code, ProjectPath, Result};

/// Each from the project's root, or as it was typed if it lies outside. A link is meant itself, so none is followed.
pub fn from_root(typed: &[String]) -> Result<Vec<String>> {
    let project = Project::find(".".as_ref())?;
    let place = |path: &String| {
        ProjectPath::within(&project.root, &project.cwd.join(path))
            .map_or(path.clone(), |inside| inside.to_string())
    };
    Ok(typed.iter().map(place).collect())
}

pub fn inside(typed: &[String]) -> Result<Vec<ProjectPath>> {
    let inside = |path: String| {
        ProjectPath::try_from(path.clone()).map_err(|_| {
            Code::InvalidArgument.error(
                format!("{path} is outside the project."),
                "Name it as `hcx diff --stat` does.",
            )
        })
    };
    from_root(typed)?.into_iter().map(inside).collect()
}
