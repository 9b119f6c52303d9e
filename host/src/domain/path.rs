use std::path::{Component, Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A normalised path from the project root, which is itself `.`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct ProjectPath(String);

/// A path may come from another machine and be joined to a root on this one, so it must not be able
/// to lead outside.
impl TryFrom<String> for ProjectPath {
    type Error = &'static str;

    fn try_from(path: String) -> Result<Self, Self::Error> {
        let stays_inside = Path::new(&path)
            .components()
            .all(|part| matches!(part, Component::Normal(_) | Component::CurDir));
        if stays_inside {
            Ok(Self(path))
        } else {
            Err("expected a path inside the project")
        }
    }
}

impl ProjectPath {
    /// None when `absolute`, read without following links, is outside `root`.
    pub fn within(root: &Path, absolute: &Path) -> Option<Self> {
        let mut normal = PathBuf::new();
        for component in absolute.components() {
            match component {
                Component::ParentDir => _ = normal.pop(),
                other => normal.push(other),
            }
        }
        let relative = normal.strip_prefix(root).ok()?.to_string_lossy();
        Some(Self(if relative.is_empty() {
            ".".into()
        } else {
            relative.into()
        }))
    }

    pub fn contains(&self, other: &Self) -> bool {
        self.0 == "." || Path::new(&other.0).starts_with(&self.0)
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}
