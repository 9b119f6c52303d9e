//! Runs an install or an uninstall, and says what the person must still do.

use super::app_server::AppServer;
use super::install::{Installer, Site, Starter, Trust};
use crate::config::Settings;
use crate::config::edits::Edits;
use crate::domain::{Result, text};
use crate::hosts::setup::{Install, Installed, Route};

pub fn install(site: &Site, install: &Install) -> Result<Installed> {
    let Install { route, dry_run, .. } = install;
    let mut installer = Installer::new(site, route.clone())?;
    installer.fails_closed = install.fails_closed;
    if *route == Route::Project {
        installer.starter = Some(starter(site, install)?);
    }
    let had_settings = site.project.settings_file().exists();
    let changes = Edits::apply(*dry_run, |edits| {
        installer.install(edits)?;
        if install.registers_plugin && !dry_run {
            installer.register_plugin(edits)?;
        }
        if let Some(show) = install.trust_hooks.filter(|_| !dry_run) {
            installer.trust_hooks(edits, |hooks| {
                hooks
                    .iter()
                    .for_each(|hook| show(&format!("`{}` as {}", hook.command, hook.key)))
            })?;
        }
        Ok(())
    })?;

    let trust = match (install.trust_hooks, dry_run) {
        (Some(_), _) => Trust::Hooks,
        (None, true) => Trust::Nothing,
        (None, false) => installer.trust(),
    };
    let mut steps = trust_steps(route, trust);
    if let Route::Plugin { name, root } = route
        && !install.registers_plugin
    {
        let quoted = shlex::try_quote(&root.to_string_lossy())
            .unwrap_or_default()
            .into_owned();
        steps.insert(
            0,
            format!(
                "Register it: codex plugin marketplace add {quoted} && codex plugin add hcx@{name}"
            ),
        );
    }
    if *route == Route::Project && site.has_uncommitted_hooks() {
        steps.push(
            "Commit .codex and .agents. Until then `codex --worktree` starts without hcx.".into(),
        );
    }
    if let Some(starter) = installer.starter.as_ref().filter(|_| !dry_run) {
        steps.extend(settings_steps(
            site,
            starter,
            !had_settings,
            install.is_team,
        )?);
    }
    let skill = if matches!(route, Route::Plugin { .. }) {
        "$hcx:prism"
    } else {
        "$prism"
    };
    steps.push(format!(
        "Check it with `hcx doctor`, then use Codex as usual. `hcx undo` takes a turn back, and `{skill} <mission>` starts a larger job."
    ));
    Ok(Installed {
        changes,
        kept: installer.kept,
        steps,
    })
}

pub fn uninstall(site: &Site, route: Route, dry_run: bool) -> Result<Installed> {
    let mut installer = Installer::as_installed(site, route)?;
    let changes = Edits::apply(dry_run, |edits| installer.uninstall(edits))?;
    Ok(Installed {
        changes,
        kept: installer.kept,
        steps: vec![],
    })
}

fn starter(site: &Site, install: &Install) -> Result<Starter> {
    let mut starter = Starter::for_project(&site.project.root);
    starter.check.clone_from(&install.check);
    if install.is_flat {
        starter.flatten();
    }
    if install.uses_newest_models {
        let catalogue = AppServer::start(&site.project.root)?.catalogue()?;
        starter.use_newest_models(&Settings::load(&site.home, &site.project)?, &catalogue);
    }
    Ok(starter)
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
        steps.push(format!("Widen {} in the file that `hcx config` names. A project can only narrow what is set there.", text::join(overruled)));
    }
    if is_new {
        let check = if starter.test_command.is_some() {
            ""
        } else {
            ", and your tests as the check for \"done\""
        };
        steps.push(format!(
            "Optional: in .codex/hcx.toml, switch on a spending limit{check}."
        ));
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
