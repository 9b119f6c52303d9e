//! What a team's server last said that it enforces in a project, which decides what happens while it is down.

use std::path::PathBuf;

use crate::config::{Home, Project, Server};
use crate::os::files;
use crate::protocol::ServerRules;

pub struct KnownRules {
    path: PathBuf,
    /// None until the server has answered once.
    pub rules: Option<ServerRules>,
}

impl KnownRules {
    pub fn read(home: &Home, server: &Server, project: &Project) -> Self {
        let path = home.server_rules(&server.url, project.main_root());
        let rules = std::fs::read(&path)
            .ok()
            .and_then(|json| serde_json::from_slice(&json).ok());
        Self { path, rules }
    }

    pub fn update(&mut self, latest: ServerRules) {
        if self.rules.replace(latest) != Some(latest)
            && let Err(error) = files::store(&self.path, serde_json::json!(latest).to_string())
        {
            tracing::debug!("the server's rules were not saved: {error}");
        }
    }
}
