//! The commands that install hcx into Codex and take it out.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde_json::json;

use super::output::{BOLD, Output, paint, paragraph, remark};
use crate::codex::app_server::AppServer;
use crate::codex::install::{Installer, Route, Site, Starter, Trust};
use crate::config::edits::{Change, Edits};
use crate::config::{Environment, Settings};
use crate::domain::text::{self, printable};
use crate::domain::{Code, Error, Result};

#[derive(clap::Args)]
pub struct Init {
    /// Set the roles' models in .codex/hcx.toml, from Codex's catalogue
    #[arg(long, value_name = "WHICH", ignore_case = true)]
    models: Option<Models>,
    /// Have the director spawn workers itself, with no coordinators
    #[arg(long)]
    flat: bool,
    #[command(flatten)]
    options: Options,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Models {
    /// The newest of each role's kind
    Latest,
}

/// The flags of every route.
#[derive(clap::Args)]
struct Options {
    /// Show the changes, and make none
    #[arg(long)]
    dry_run: bool,
    /// Also record Codex's trust in hcx's hooks, and in no others
    #[arg(long)]
    trust_hooks: bool,
}

#[derive(clap::Args)]
pub struct Install {
    /// Install into CODEX_HOME, for every project (`hcx init` sets up just one)
    #[arg(long, required = true)]
    user: bool,
    /// Have Codex block tool calls while hcx cannot run (Codex 0.177 or later)
    #[arg(long)]
    fail_closed: bool,
    #[command(flatten)]
    options: Options,
}

#[derive(clap::Args)]
pub struct InstallPlugin {
    /// Write the files, and only print the commands that register them
    #[arg(long, conflicts_with = "trust_hooks")]
    no_codex: bool,
    /// The name of the local marketplace that holds the plugin
    #[arg(long, value_name = "NAME", default_value = "hcx-local")]
    marketplace_name: String,
    /// The folder for that marketplace [default: `marketplace` in hcx's home]
    #[arg(long, value_name = "DIR")]
    marketplace_root: Option<PathBuf>,
    #[command(flatten)]
    options: Options,
}

#[derive(clap::Args)]
pub struct Uninstall {
    /// Undo `hcx install --user` [default: undo `hcx init`]
    #[arg(long, conflicts_with = "plugin")]
    user: bool,
    /// Undo `hcx install-plugin`
    #[arg(long)]
    plugin: bool,
    /// Show the changes, and make none
    #[arg(long)]
    dry_run: bool,
}

/// What an install does besides writing its usual files.
enum Extra {
    None,
    ProjectSettings(Starter),
    RegisterPlugin,
    FailClosed,
}

impl Init {
    pub fn run(self, output: &Output) -> Result<()> {
        let site = Site::here(Environment::home()?)?;
        let mut steps = Vec::new();
        if which::which("hcx").is_err() {
            steps.push(
                "Put hcx on your PATH: these files run it by name, so that a team can share them."
                    .into(),
            );
        }
        let mut starter = Starter::for_project(&site.project.root);
        if self.flat {
            starter.flatten();
        }
        if let Some(Models::Latest) = self.models {
            let catalogue = AppServer::start(&site.project.root)?.catalogue()?;
            starter.use_newest_models(&Settings::load(&site.home, &site.project)?, &catalogue);
        }
        self.options.install(
            output,
            &site,
            Route::Project,
            Extra::ProjectSettings(starter),
            steps,
        )
    }
}

/// What the user may still have to do about the settings that `hcx init` has written.
fn settings_steps(
    site: &Site,
    starter: &Starter,
    is_new: bool,
    is_team: bool,
) -> Result<Vec<String>> {
    let mut steps = Vec::new();
    let overruled = starter.overruled(&Settings::load(&site.home, &site.project)?);
    if is_team && starter.sets_roles() {
        steps.push(
            "Copy [roles] from .codex/hcx.toml to the team's server, whose settings decide.".into(),
        );
    } else if !overruled.is_empty() {
        steps.push(format!(
            "Widen {} in the file that `hcx config` names. A project can only narrow what is set there.",
            text::join(overruled)
        ));
    }
    if is_new {
        let check = match &starter.test_command {
            Some(command) => format!("`{}`", command.join(" ")),
            None => "your tests".into(),
        };
        steps.push(format!("Optional: in .codex/hcx.toml, switch on a spending limit, and {check} as the check for \"done\"."));
    }
    Ok(steps)
}

fn trust_steps(route: &Route, trust: Trust) -> Vec<String> {
    let mut steps = Vec::new();
    if *route == Route::Project && trust == Trust::Nothing {
        steps.push(
            "Trust the project: start `codex` here and accept. Until then Codex ignores .codex/."
                .into(),
        );
    }
    if trust != Trust::Hooks {
        steps.push("Trust the hooks: type /hooks in Codex, or run this again with --trust-hooks. Until then Codex skips them without a word.".into());
    }
    steps
}

impl Options {
    fn install(
        &self,
        output: &Output,
        site: &Site,
        route: Route,
        extra: Extra,
        mut steps: Vec<String>,
    ) -> Result<()> {
        let mut installer = Installer::new(site, route.clone())?;
        installer.fails_closed = matches!(extra, Extra::FailClosed);
        if let Extra::ProjectSettings(starter) = &extra {
            installer.starter = Some(starter.clone());
        }
        let had_settings = site.project.settings_file().exists();
        let changes = Edits::apply(self.dry_run, |edits| {
            installer.install(edits)?;
            if matches!(extra, Extra::RegisterPlugin) && !self.dry_run {
                installer.register_plugin(edits)?;
            }
            if self.trust_hooks && !self.dry_run {
                installer.trust_hooks(edits, |hooks| {
                    hooks.iter().for_each(|hook| {
                        remark(
                            BOLD,
                            "trusting",
                            &format!("`{}` as {}", hook.command, hook.key),
                        )
                    });
                })?;
            }
            Ok(())
        })?;
        let server = Environment::load()
            .and_then(|environment| Settings::server(&environment))
            .unwrap_or_default();
        let trust = match (self.trust_hooks, self.dry_run) {
            (true, _) => Trust::Hooks,
            (false, true) => Trust::Nothing,
            (false, false) => installer.trust(),
        };
        steps.extend(trust_steps(&route, trust));
        if route == Route::Project && site.has_uncommitted_hooks() {
            steps.push(
                "Commit .codex and .agents. Until then `codex --worktree` starts without hcx."
                    .into(),
            );
        }
        if let Some(starter) = installer.starter.as_ref().filter(|_| !self.dry_run) {
            steps.extend(settings_steps(
                site,
                starter,
                !had_settings,
                server.is_some(),
            )?);
        }
        let skill = if matches!(route, Route::Plugin { .. }) {
            "$hcx:prism"
        } else {
            "$prism"
        };
        steps.push(format!(
            "Check it with `hcx doctor`, then type `{skill} <mission>` in Codex."
        ));
        let place = server.map_or(
            format!("in {}, on this machine only", site.home.root.display()),
            |it| format!("on {}", it.url),
        );
        let stored = format!(
            "hcx stores missions, their files, token counts and memories {place}. It also keeps your prompts there for 30 days, \
             less what looks like a secret: HCX_CAPTURE_PROMPTS=false turns that off."
        );
        report(
            output,
            self.dry_run,
            &changes,
            &installer.kept,
            &steps,
            &stored,
        )
    }
}

impl Install {
    pub fn run(self, output: &Output) -> Result<()> {
        self.options.install(
            output,
            &Site::here(Environment::home()?)?,
            Route::User,
            if self.fail_closed {
                Extra::FailClosed
            } else {
                Extra::None
            },
            vec![],
        )
    }
}

impl InstallPlugin {
    pub fn run(self, output: &Output) -> Result<()> {
        let site = Site::here(Environment::home()?)?;
        let name = self.marketplace_name;
        if !name.starts_with(|c: char| c.is_ascii_alphanumeric())
            || !name
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
        {
            return Code::InvalidArgument.refuse(
                format!("{name:?} cannot name a marketplace."),
                "Use letters, digits, `-` and `_`.",
            );
        }
        let root = self
            .marketplace_root
            .unwrap_or_else(|| site.home.root.join("marketplace"));
        let root = std::path::absolute(&root).map_err(|cause| Error::storage(&root, cause))?;
        let quoted = shlex::try_quote(&root.to_string_lossy())
            .unwrap_or_default()
            .into_owned();
        let by_hand = format!(
            "Register it: codex plugin marketplace add {quoted} && codex plugin add hcx@{name}"
        );
        self.options.install(
            output,
            &site,
            Route::Plugin { name, root },
            if self.no_codex {
                Extra::None
            } else {
                Extra::RegisterPlugin
            },
            self.no_codex.then_some(by_hand).into_iter().collect(),
        )
    }
}

impl Uninstall {
    pub fn run(self, output: &Output) -> Result<()> {
        let site = Site::here(Environment::home()?)?;
        let route = if self.plugin {
            site.default_plugin()
        } else if self.user {
            Route::User
        } else {
            Route::Project
        };
        let mut installer = Installer::as_installed(&site, route)?;
        let changes = Edits::apply(self.dry_run, |edits| installer.uninstall(edits))?;
        report(
            output,
            self.dry_run,
            &changes,
            &installer.kept,
            &[],
            &format!("The ledger stays in {}.", site.home.root.display()),
        )
    }
}

fn report(
    output: &Output,
    dry_run: bool,
    changes: &BTreeMap<PathBuf, Change>,
    kept: &[PathBuf],
    steps: &[String],
    note: &str,
) -> Result<()> {
    let mut text = String::new();
    let mut listed = Vec::new();
    for (path, Change { before, after, .. }) in changes {
        let action = if after.is_none() {
            "removed"
        } else if before.is_none() {
            "created"
        } else {
            "updated"
        };
        let name = path.to_string_lossy();
        let [before, after] = [before, after].map(|it| it.as_deref().unwrap_or_default());
        let diff = dry_run.then(|| {
            similar::TextDiff::from_lines(before, after)
                .unified_diff()
                .header(&name, &name)
                .to_string()
        });
        text += &format!(
            "{}\n",
            diff.as_deref()
                .map_or_else(|| format!("{action} {}", printable(&name)), paragraph)
        );
        listed.push(json!({ "path": name, "action": action, "diff": diff }));
    }
    let kept: Vec<_> = kept.iter().map(|path| path.to_string_lossy()).collect();
    text.extend(
        kept.iter()
            .map(|path| format!("kept {}, which is not as hcx wrote it\n", printable(path))),
    );
    text += if changes.is_empty() {
        "No file needed changing.\n"
    } else if dry_run {
        "\nThis was a dry run: nothing was written.\n"
    } else {
        ""
    };
    if !dry_run {
        text += &format!("\n{}\n", printable(note));
        text.extend((!steps.is_empty()).then(|| format!("\n{}\n", paint(BOLD, "Next:"))));
        text.extend(
            steps
                .iter()
                .zip(1..)
                .map(|(step, number)| format!("  {number}. {}\n", printable(step))),
        );
    }
    output.show(
        &json!({ "dry_run": dry_run, "changes": listed, "kept": kept, "next_steps": steps }),
        || text,
    )
}
