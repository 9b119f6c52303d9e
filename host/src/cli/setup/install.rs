//! The commands that install hcx into Codex and take it out.

use std::path::PathBuf;

use serde_json::json;

use crate::cli::terminal::keyboard;
use crate::cli::terminal::output::{BOLD, Output, paint, paragraph, remark};
use crate::cli::terminal::shell::{Identity, one_of};
use crate::config::edits::Change;
use crate::config::{Environment, Settings};
use crate::domain::text::printable;
use crate::domain::{Code, Error, HostId, Result};
use crate::hosts::setup;
use crate::hosts::setup::{Installed, Place, Route};
use crate::{conventions, hosts};

#[derive(clap::Args)]
pub struct Init {
    /// Set the roles' models from Codex's catalogue, as a new project's are
    #[arg(long, value_name = "WHICH", ignore_case = true)]
    models: Option<Models>,
    /// Have the director spawn workers itself, with no coordinators
    #[arg(long)]
    flat: bool,
    /// Do not try the project's tests
    #[arg(long)]
    no_check: bool,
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
    /// The agents to set up; give it once for each [default: those that are installed]
    #[arg(long, value_parser = one_of::<HostId>(), value_delimiter = ',')]
    host: Vec<HostId>,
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
    /// The agents to take it out of [default: all]
    #[arg(long, value_parser = one_of::<HostId>(), value_delimiter = ',')]
    host: Vec<HostId>,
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

impl Init {
    pub fn run(self, output: &Output) -> Result<()> {
        Identity::require_operator("set hcx up")?;
        let (check, advice) =
            match super::first_check::try_tests(self.no_check || self.options.dry_run) {
                Ok(check) => (check, None),
                Err(advice) => (None, Some(advice)),
            };
        let install = setup::Install {
            is_flat: self.flat,
            check,
            uses_newest_models: self.models.is_some(),
            ..self.options.of(Route::Project)
        };
        let proposal = (!self.options.dry_run)
            .then(crate::cli::spending::proposal::advice)
            .flatten();
        install_and_report(
            output,
            self.options.hosts(),
            install,
            proposal.into_iter().chain(advice).collect(),
        )
    }
}

impl Options {
    fn hosts(&self) -> Vec<&'static dyn hosts::Host> {
        if self.host.is_empty() {
            hosts::installed()
        } else {
            self.host.iter().copied().map(hosts::of).collect()
        }
    }

    fn of(&self, route: Route) -> setup::Install {
        let show: fn(&str) = |hook| remark(BOLD, "trusting", hook);
        setup::Install {
            route,
            dry_run: self.dry_run,
            trust_hooks: self.trust_hooks.then_some(show),
            offers_trust: keyboard::is_attended().then_some(|| {
                keyboard::agrees("Codex runs hcx's hooks only once you trust them. Trust them now?")
            }),
            fails_closed: false,
            registers_plugin: false,
            is_flat: false,
            uses_newest_models: false,
            is_team: false,
            check: None,
        }
    }
}

fn install_and_report(
    output: &Output,
    hosts: Vec<&dyn hosts::Host>,
    mut install: setup::Install,
    advice: Vec<String>,
) -> Result<()> {
    let place = Place::here(Environment::home()?)?;
    let server = Environment::load()
        .and_then(|environment| Settings::server(&environment))
        .unwrap_or_default();
    install.is_team = server.is_some();
    let mut installed = Installed::default();
    for host in &hosts {
        installed.extend(host.install(&place, &install)?);
    }
    let names = Vec::from_iter(hosts.iter().map(|host| host.name())).join(" and ");
    let plugin = if matches!(install.route, Route::Plugin { .. }) {
        "hcx:"
    } else {
        ""
    };
    let calls = hosts.iter().map(|host| {
        format!(
            "`{}{plugin}prism <mission>`",
            conventions::of(host.id()).skill_sign
        )
    });
    installed.steps.push(format!(
        "Use {names} as usual. `hcx undo` takes a turn back, and {} starts a larger job.",
        Vec::from_iter(calls).join(" or ")
    ));
    if install.route == Route::Project && which::which("hcx").is_err() {
        installed.steps.insert(
            0,
            "Put hcx on your PATH: these files run it by name, so that a team can share them."
                .into(),
        );
    }

    let storage = server.map_or(
        format!("in {}, on this machine only", place.home.root.display()),
        |it| format!("on {}", it.url),
    );
    let stored = format!(
        "hcx keeps its records {storage}. They include your prompts for 30 days, less what looks like a secret: \
         HCX_CAPTURE_PROMPTS=false turns that off. The snapshots for `hcx undo` never leave this machine."
    );
    let stored = [stored]
        .into_iter()
        .chain(advice)
        .collect::<Vec<_>>()
        .join("\n\n");
    report(output, install.dry_run, &installed, &stored)
}

impl Install {
    pub fn run(self, output: &Output) -> Result<()> {
        Identity::require_operator("set hcx up")?;
        install_and_report(
            output,
            self.options.hosts(),
            setup::Install {
                fails_closed: self.fail_closed,
                ..self.options.of(Route::User)
            },
            vec![],
        )
    }
}

impl InstallPlugin {
    pub fn run(self, output: &Output) -> Result<()> {
        Identity::require_operator("set hcx up")?;
        let home = Environment::home()?;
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
            .unwrap_or_else(|| home.root.join("marketplace"));
        let root = std::path::absolute(&root).map_err(|cause| Error::storage(&root, cause))?;
        install_and_report(
            output,
            self.options
                .host
                .first()
                .map_or(vec![hosts::ALL[0]], |_| self.options.hosts()),
            setup::Install {
                registers_plugin: !self.no_codex,
                ..self.options.of(Route::Plugin { name, root })
            },
            vec![],
        )
    }
}

impl Uninstall {
    pub fn run(self, output: &Output) -> Result<()> {
        let place = Place::here(Environment::home()?)?;
        let route = match self {
            Self { plugin: true, .. } => Route::default_plugin(&place.home),
            Self { user: true, .. } => Route::User,
            _ => Route::Project,
        };
        Identity::require_operator("take hcx out")?;
        let (named, others): (Vec<_>, Vec<_>) = hosts::ALL
            .into_iter()
            .partition(|host| self.host.is_empty() || self.host.contains(&host.id()));
        let uninstall = setup::Uninstall {
            route,
            dry_run: self.dry_run,
            leaves_a_host: others.iter().any(|host| host.is_set_up(&place)),
        };
        let mut removed = Installed::default();
        for host in named {
            removed.extend(host.uninstall(&place, &uninstall)?);
        }
        report(
            output,
            self.dry_run,
            &removed,
            &format!("The ledger stays in {}.", place.home.root.display()),
        )
    }
}

fn report(output: &Output, dry_run: bool, installed: &Installed, note: &str) -> Result<()> {
    let Installed {
        changes,
        kept,
        steps,
    } = installed;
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
        text += &format!("\n{}\n", paragraph(note));
        // The rest can wait until this one is done, and `hcx doctor` or a second run then names them.
        text.extend(
            steps
                .first()
                .map(|step| format!("\n{} {}\n", paint(BOLD, "Next:"), printable(step))),
        );
    }
    output.show(
        &json!({ "dry_run": dry_run, "changes": listed, "kept": kept, "next_steps": steps }),
        || text,
    )
}
