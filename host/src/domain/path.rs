//! Paths that are known to lie inside a project.

use std::path::{Component, Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A normalised path from the project root, which is itself `.`.
#[derive(
    Clone,
    Debug,
    derive_more::Display,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    JsonSchema,
)]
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
    pub fn root() -> Self {
        Self(".".into())
    }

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

    /// A file's name need not be UTF-8. Each byte that is not is spelled as U+FFFD and two hex digits, and so is each
    /// byte of a real U+FFFD, so that [`Self::to_bytes`] gives the name back.
    pub fn from_bytes(name: &[u8]) -> Self {
        let spelled = |bytes: &[u8]| {
            bytes
                .iter()
                .map(|byte| format!("\u{fffd}{byte:02x}"))
                .collect::<String>()
        };
        let chunks = name.utf8_chunks().map(|chunk| {
            chunk
                .valid()
                .replace('\u{fffd}', &spelled("\u{fffd}".as_bytes()))
                + &spelled(chunk.invalid())
        });
        Self(chunks.collect())
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let mut parts = self.0.split('\u{fffd}');
        let mut name = parts.next().unwrap_or_default().as_bytes().to_vec();
        for part in parts {
            let (digits, rest) = part.split_at_checked(2).unwrap_or_default();
            // Whatever spelling a path from another machine has, it must not turn into a `/` or a `.` here.
            name.push(u8::from_str_radix(digits, 16).unwrap_or(u8::MAX).max(0x80));
            name.extend(rest.as_bytes());
        }
        name
    }

    pub fn contains(&self, other: &Self) -> bool {
        self.0 == "." || Path::new(&other.0).starts_with(&self.0)
    }

    /// Whether it is one of these paths, or lies under one.
    pub fn is_in_any(&self, paths: &[Self]) -> bool {
        paths.iter().any(|path| path.contains(self))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}
