//! The `[packs]` table of a settings file.

use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::{DeserializeFromStr, SerializeDisplay};

use super::settings::Mode;

/// A commit's full id. It becomes the name of a folder and an argument of git, so nothing else is accepted.
#[derive(
    Clone, Debug, PartialEq, derive_more::Display, SerializeDisplay, DeserializeFromStr, JsonSchema,
)]
#[schemars(with = "String")]
pub struct CommitId(String);

impl FromStr for CommitId {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let is_full_id =
            [40, 64].contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_hexdigit());
        is_full_id
            .then(|| Self(text.to_ascii_lowercase()))
            .ok_or("expected a commit's full id, which `hcx policy add URL` writes")
    }
}

#[derive(Clone, Debug, Deserialize, JsonSchema, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Pin {
    /// The pack's git repository.
    pub url: String,
    /// What is in force.
    pub commit: CommitId,
    /// The branch or tag that it came from. With none, `hcx policy update` follows the default branch.
    pub rev: Option<String>,
    /// In monitor mode its rules and components are only recorded, and its other settings do not apply.
    #[serde(default)]
    pub mode: Mode,
}
