//! Which files each route writes, and with what.

use std::path::PathBuf;

use serde_json::json;

use super::entries::CodexEntries;
use crate::config::{Home, Project, Settings, server_variables};
use crate::domain::{Code, Digest, Result};
use crate::hosts::codex::app_server::Hook;
use crate::hosts::codex::{hooks_file, program};
use crate::hosts::install::{Part, SKILLS, profiles};
use crate::hosts::setup::{Place, Route};
use crate::os::files::read_if_present;

/// The places that an install concerns.
pub struct Site {
    pub home: Home,
    pub project: Project,
    pub codex_home: PathBuf,
}

impl Site {
    pub fn at(place: &Place) -> Result<Self> {
        Ok(Self {
            home: place.home.clone(),
            project: place.project.clone(),
            codex_home: program::home()?,
        })
    }

    /// Whether this is a git repository whose last commit lacks hcx's hooks or its MCP server.
    pub fn has_uncommitted_hooks(&self) -> bool {
        let git = |arguments: &[&str]| {
            crate::os::git::reading(&self.project.root)
                .args(arguments)
                .output()
                .is_ok_and(|it| it.status.success())
        };
        let is_committed = |file: &&str| git(&["grep", "--quiet", "hcx", "HEAD", "--", file]);
        git(&["rev-parse", "--git-dir"])
            && ![".codex/hooks.json", ".codex/config.toml"]
                .iter()
                .all(is_committed)
    }

    /// Codex reads the first of these files that a folder has, and `AGENTS.md` comes before the others. So hcx makes none
    /// where that would hide one. Teammates' Codex may be set to read `CLAUDE.md`, whatever this one is.
    pub(super) fn has_fallback_instructions(&self) -> bool {
        let configs = [&self.codex_home, &self.project.root.join(".codex")].map(|folder| {
            read_if_present(&folder.join("config.toml"))
                .ok()??
                .parse::<toml_edit::DocumentMut>()
                .ok()
        });
        let lists = configs
            .iter()
            .flatten()
            .filter_map(|config| config.get("project_doc_fallback_filenames")?.as_array());
        let mut names = lists
            .flatten()
            .filter_map(|name| name.as_str())
            .chain(["CLAUDE.md"]);
        names.any(|name| name != "AGENTS.md" && self.project.root.join(name).is_file())
    }

    pub(super) fn manifest(&self, route: &Route) -> PathBuf {
        let kind = if matches!(route, Route::Plugin { .. }) {
            "plugin"
        } else {
            "files"
        };
        let place = Digest::of(self.codex_folder(route).as_os_str().as_encoded_bytes());
        self.home
            .root
            .join("installs")
            .join(format!("{kind}-{place}.json"))
    }

    fn codex_folder(&self, route: &Route) -> PathBuf {
        if *route == Route::Project {
            self.project.root.join(".codex")
        } else {
            self.codex_home.clone()
        }
    }

    /// How the installed files name hcx. A project's files are shared with people whose hcx lies
    /// elsewhere, so they use the bare name. The user's own files use this program's path.
    pub fn program(&self, route: &Route) -> Result<String> {
        if *route == Route::Project {
            return Ok("hcx".into());
        }
        let own = std::env::current_exe()
            .ok()
            .and_then(|own| own.into_os_string().into_string().ok());
        own.filter(|own| own.ends_with("/hcx")).ok_or_else(|| {
            Code::InvalidState.error(
                "This program's path is not UTF-8, or it is not named hcx.",
                "Move or rename it, and run it again.",
            )
        })
    }

    pub fn hook_command(&self, route: &Route) -> Result<String> {
        let quoted = shlex::try_join([self.program(route)?.as_str(), "hook"]);
        quoted.map_err(|cause| Code::InvalidState.error(cause, "Move hcx to a plainer path."))
    }

    pub(super) fn owns(&self, route: &Route, hook: &Hook) -> bool {
        match route {
            Route::Plugin { name, .. } => hook.plugin_id == Some(format!("hcx@{name}")),
            _ => {
                hook.source_path.canonicalize().ok()
                    == self
                        .codex_folder(route)
                        .join("hooks.json")
                        .canonicalize()
                        .ok()
            }
        }
    }

    pub fn place(&self) -> Place {
        Place {
            home: self.home.clone(),
            project: self.project.clone(),
        }
    }

    pub(super) fn parts(
        &self,
        route: &Route,
        settings: &Settings,
        fails_closed: bool,
    ) -> Result<Vec<(PathBuf, Part<CodexEntries>)>> {
        let folder = self.codex_folder(route);
        let program = self.program(route)?;
        let command = self.hook_command(route)?;
        let config = |program, underneath| {
            (
                folder.join("config.toml"),
                Part::Entries(CodexEntries::Config {
                    program,
                    underneath,
                }),
            )
        };
        let hooks = (
            folder.join("hooks.json"),
            Part::Entries(CodexEntries::Hooks {
                command: command.clone(),
                fails_closed,
            }),
        );
        let (mut parts, skills) = match route {
            Route::Project => {
                let underneath = read_if_present(&self.codex_home.join("config.toml"))
                    .ok()
                    .flatten()
                    .unwrap_or_default();
                let block = (
                    self.project.root.join("AGENTS.md"),
                    Part::Entries(CodexEntries::Block),
                );
                (
                    vec![config(Some(program), underneath), hooks, block],
                    self.project.root.join(".agents/skills"),
                )
            }
            Route::User => (
                vec![config(Some(program), String::new()), hooks],
                folder.join("skills"),
            ),
            Route::Plugin { name, root } => {
                let plugin = root.join("plugins/hcx");
                let source = json!({ "name": "hcx", "source": { "source": "local", "path": "./plugins/hcx" } });
                let server = json!({ "command": program, "args": ["mcp"], "default_tools_approval_mode": "approve", "env_vars": server_variables() });
                let about = json!({ "name": "hcx", "version": env!("CARGO_PKG_VERSION"), "description": env!("CARGO_PKG_DESCRIPTION") });
                let whole = |value: serde_json::Value| Part::Whole(format!("{value:#}\n"));
                let parts = vec![
                    config(None, String::new()),
                    (
                        root.join(".agents/plugins/marketplace.json"),
                        whole(json!({ "name": name, "plugins": [source] })),
                    ),
                    (plugin.join(".codex-plugin/plugin.json"), whole(about)),
                    (
                        plugin.join(".mcp.json"),
                        whole(json!({ "mcpServers": { "hcx": server } })),
                    ),
                    (
                        plugin.join("hooks/hooks.json"),
                        Part::Whole(hooks_file::template(&command)),
                    ),
                ];
                (parts, plugin.join("skills"))
            }
        };
        let profiles = profiles(settings).into_iter();
        parts.extend(profiles.map(|(name, text)| {
            (
                folder.join(format!("agents/{name}.toml")),
                Part::Whole(text),
            )
        }));
        parts.extend(
            SKILLS.iter().map(|&(name, text)| {
                (skills.join(name).join("SKILL.md"), Part::Whole(text.into()))
            }),
        );
        Ok(parts)
    }
}
