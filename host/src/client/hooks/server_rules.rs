//! What a team's server last said that it enforces in a project, which decides what happens while it is down.

use std::path::PathBuf;

use serde_json::{Value, json};

use super::deletions;
use super::invocation::{Invocation, place_edits};
use crate::config::{Home, PolicySpec, Project, Server};
use crate::os::files;
use crate::policy::v1::tool_gate;
use crate::policy::{Facts, Occasion, Policies, Request};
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

    /// `written` is present when the server's `[[rules]]` have changed. They are stored first, so that no digest names rules that are missing.
    pub fn update(&mut self, latest: ServerRules, written: Option<&Value>) {
        let saved = written
            .map_or(Ok(()), |rules| {
                files::store(&self.written_file(), rules.to_string())
            })
            .and_then(|()| {
                if self.rules.replace(latest) == Some(latest) {
                    Ok(())
                } else {
                    files::store(&self.path, json!(latest).to_string())
                }
            });
        if let Err(error) = saved {
            tracing::debug!("the server's rules were not saved: {error}");
        }
    }

    fn written_file(&self) -> PathBuf {
        self.path.with_extension("rules")
    }

    /// Why the server's `[[rules]]` stop this call, if they do. Nobody can be asked about it now, so a rule that asks stops it too.
    pub fn objection(
        &self,
        home: &Home,
        project: &Project,
        has_history: bool,
        hook: &Invocation,
    ) -> Option<String> {
        self.rules?.written?;
        let mut event = hook.event.clone();
        place_edits(&mut event, project);
        let tool = event
            .tool_call()
            .filter(|tool| tool.action.meets_tool_gate())?;
        let Ok(Some(written)) = files::read_json(&self.written_file()) else {
            return Some("The team's server is down, and this machine's copy of its rules is damaged. Tell the user.".into());
        };
        let mut input = hook.payload.tool_input();
        deletions::add_to(&mut input, home, project, has_history);
        let facts = Facts {
            place: input.place,
            unsaved_paths: input.unsaved,
            ..Facts::default()
        };
        let request = Request::Tool(tool_gate::Request {
            tool: tool.name.clone(),
            input: input.json,
            command: input.command,
            paths: tool.action.edits().into(),
        });
        let ruling = Policies::new(home, &[PolicySpec::of_rules("rules", written)]).rule(
            &request,
            facts,
            Default::default(),
            Occasion::OutOfMission,
        );
        let denial = ruling.denial?;
        Some(if ruling.asks.is_empty() {
            denial.to_string()
        } else {
            format!(
                "{} Nobody can approve it while the team's server is down. Tell the user.",
                denial.message
            )
        })
    }
}
