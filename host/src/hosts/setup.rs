//! What installing hcx into a host, and examining that install, take and give.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::config::edits::Change;
use crate::config::{Check, Home, Project, Settings};
use crate::domain::Result;

pub struct Place {
    pub home: Home,
    pub project: Project,
}

impl Place {
    pub fn here(home: Home) -> Result<Self> {
        Ok(Self {
            home,
            project: Project::find(".".as_ref())?,
        })
    }

    /// The settings whose roles an install by this route serves.
    pub fn settings(&self, route: &Route) -> Result<Settings> {
        if *route == Route::Project {
            Settings::load(&self.home, &self.project)
        } else {
            Settings::of_user(&self.home)
        }
    }

    /// A manifest names the files of any further roles, so broken settings need not stand in the way of an uninstall.
    pub fn settings_or_defaults(&self, route: &Route) -> Result<Settings> {
        self.settings(route).or_else(|_| Settings::defaults())
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Route {
    Project,
    User,
    Plugin { name: String, root: PathBuf },
}

impl Route {
    pub fn default_plugin(home: &Home) -> Self {
        Self::Plugin {
            name: "hcx-local".into(),
            root: home.root.join("marketplace"),
        }
    }
}

pub struct Install {
    pub route: Route,
    pub dry_run: bool,
    /// Present if the host's trust in hcx's hooks is to be recorded. It is shown each hook first.
    pub trust_hooks: Option<fn(&str)>,
    /// Asks the person whether that trust is to be recorded, if it is missing.
    pub offers_trust: Option<fn() -> bool>,
    /// Whether the host is to block tool calls while hcx cannot run.
    pub fails_closed: bool,
    /// Whether a plugin is registered with the host too.
    pub registers_plugin: bool,
    /// Whether the director is to spawn workers itself.
    pub is_flat: bool,
    /// Whether the roles are to get the newest models that the host lists.
    pub uses_newest_models: bool,
    /// Whether a team's server decides the settings.
    pub is_team: bool,
    /// The project's tests, once they have been seen to pass.
    pub check: Option<Check>,
}

pub struct Uninstall {
    pub route: Route,
    pub dry_run: bool,
    /// Whether another host stays set up, and so still needs the project's settings.
    pub leaves_a_host: bool,
}

#[derive(Default)]
pub struct Installed {
    pub changes: BTreeMap<PathBuf, Change>,
    /// The files that were left as the user has them.
    pub kept: Vec<PathBuf>,
    /// What the person must still do, in order.
    pub steps: Vec<String>,
}

impl Installed {
    pub fn extend(&mut self, more: Self) {
        self.changes.extend(more.changes);
        self.kept.extend(more.kept);
        self.steps.extend(more.steps);
    }
}

/// An MCP server that a host reaches over HTTP.
#[derive(Deserialize)]
pub struct HttpServer {
    pub url: String,
    pub bearer_token_env_var: Option<String>,
    pub http_headers: Option<BTreeMap<String, String>>,
}

/// The checks that need hcx's own client, which this layer does not know.
pub struct Trials {
    /// Tests that a hook's command really denies what it should.
    pub enforcement: fn(&str) -> Result<String>,
    /// Tests that the hooks use the team server that the host calls directly.
    pub same_server: fn(&HttpServer, &Project) -> Result<String>,
}
