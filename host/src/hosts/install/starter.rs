//! What `hcx init` puts into the project's `hcx.toml`.

use std::path::Path;

use toml_edit::{DocumentMut, Item};

use crate::config::user_file::table_in;
use crate::config::{Check, Isolation, Settings, test_command};
use crate::domain::Mission;
use crate::hosts::setup::{Install, Place};

const TEMPLATE: &str = include_str!("../../../assets/starter.toml");
const ISOLATE_HEADING: &str = "## An isolated task works in a copy of the project, which needs these ignored files too.\n[isolate]\n";
const ROLES_COMMENT: &str =
    "## A role runs on its first model. List a stronger one after it, and a retry may use that.\n";

#[derive(Clone)]
pub struct Starter {
    test_command: Option<Vec<&'static str>>,
    /// Present if the check is to be switched on.
    check: Option<Check>,
    choices: Vec<RoleChoice>,
    isolation: Isolation,
}

/// One list in a role's table.
#[derive(Clone)]
struct RoleChoice {
    role: String,
    key: &'static str,
    values: Vec<String>,
}

impl Starter {
    pub fn new(root: &Path, install: &Install) -> Self {
        let mut starter = Self {
            test_command: test_command::find(root),
            check: install.check.clone(),
            choices: vec![],
            isolation: Isolation::usual(root),
        };
        if install.is_flat {
            // The director spawns workers, with no coordinator in between.
            starter.choose(
                Mission::DIRECTOR_ROLE,
                "may_spawn",
                vec!["luna".into(), "reviewer".into()],
            );
        }
        starter
    }

    pub fn choose(&mut self, role: &str, key: &'static str, values: Vec<String>) {
        let role = role.into();
        self.choices.push(RoleChoice { role, key, values });
    }

    fn sets_roles(&self) -> bool {
        !self.choices.is_empty()
    }

    /// What the user may still have to do about the settings that `hcx init` has written.
    pub fn steps(&self, place: &Place, is_team: bool) -> crate::domain::Result<Vec<String>> {
        let mut steps = Vec::new();
        let overruled = self.overruled(&Settings::load(&place.home, &place.project)?);
        if is_team && self.sets_roles() {
            steps.push(
                "Copy [roles] from .codex/hcx.toml to the team's server, whose settings decide."
                    .into(),
            );
        } else if !overruled.is_empty() {
            steps.push(format!("Widen {} in the file that `hcx config` names. A project can only narrow what is set there.", crate::domain::text::join(overruled)));
        }
        Ok(steps)
    }

    /// Names each choice that is not in force. A project can only narrow a list that the user's own file has set.
    fn overruled(&self, settings: &Settings) -> Vec<String> {
        let is_in_force = |choice: &&RoleChoice| {
            let role = serde_json::json!(settings.roles.get(&choice.role));
            role[choice.key][0].as_str() == choice.values.first().map(String::as_str)
        };
        let overruled = self.choices.iter().filter(|choice| !is_in_force(choice));
        overruled
            .map(|it| format!("roles.{}.{}", it.role, it.key))
            .collect()
    }

    /// The text of a new file. All but its presets, and what a private copy needs, is commented out.
    pub(super) fn template(&self) -> String {
        let lists = toml_edit::ser::to_string(&self.isolation).unwrap_or_default();
        let isolate = if lists.is_empty() {
            lists
        } else {
            format!("{ISOLATE_HEADING}{lists}\n")
        };
        TEMPLATE.replace("{{isolate}}", &isolate).replace(
            "{{check}}",
            &test_command::as_comment(
                self.test_command
                    .as_deref()
                    .unwrap_or(&["your-test-command"]),
            ),
        )
    }

    /// Sets the check and the chosen lists in a file's text, and leaves the rest as it was written.
    pub(super) fn apply(&self, text: &str) -> Result<String, String> {
        let text = &self
            .check
            .as_ref()
            .map_or(text.into(), |check| test_command::switch_on(text, check));
        if !self.sets_roles() {
            return Ok(text.into());
        }
        let mut document: DocumentMut = text
            .parse()
            .map_err(|it: toml_edit::TomlError| it.to_string())?;
        // In a file with no table, new ones would come ahead of the comments at its end.
        let mut preamble = String::new();
        if document.iter().all(|(key, _)| key == "presets") {
            preamble = format!("{}\n\n{ROLES_COMMENT}", text.trim_end());
            document = DocumentMut::new();
        }
        for choice in &self.choices {
            let role = table_in(table_in(document.as_table_mut(), "roles")?, &choice.role)?;
            let mut list = toml_edit::Value::from_iter(&choice.values);
            match role.get_mut(choice.key).and_then(Item::as_value_mut) {
                Some(earlier) => {
                    *list.decor_mut() = earlier.decor().clone();
                    *earlier = list;
                }
                None => _ = role.insert(choice.key, list.into()),
            }
        }
        Ok(format!("{}{document}", preamble.trim_start()))
    }
}
