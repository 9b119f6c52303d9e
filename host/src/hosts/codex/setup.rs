//! Runs an install or an uninstall, and says what the person must still do.

use super::app_server::AppServer;
use super::catalogue::Catalogue;
use super::install::{Installer, Site, Trust};
use crate::config::Settings;
use crate::config::edits::Edits;
use crate::domain::{Mission, Result};
use crate::hosts::install::Starter;
use crate::hosts::setup::{Install, Installed, Route, Uninstall};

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
        steps.extend(starter.steps(&site.place(), !had_settings, install.is_team)?);
    }

    Ok(Installed {
        changes,
        kept: installer.kept,
        steps,
    })
}

pub fn uninstall(site: &Site, uninstall: &Uninstall) -> Result<Installed> {
    let mut installer = Installer::as_installed(site, uninstall.route.clone())?;
    let changes = Edits::apply(uninstall.dry_run, |edits| {
        installer.uninstall(edits, uninstall)
    })?;
    Ok(Installed {
        changes,
        kept: installer.kept,
        steps: vec![],
    })
}

fn starter(site: &Site, install: &Install) -> Result<Starter> {
    let mut starter = Starter::new(&site.project.root, install);
    if install.uses_newest_models {
        let catalogue = AppServer::start(&site.project.root)?.catalogue()?;
        use_newest_models(
            &mut starter,
            &Settings::load(&site.home, &site.project)?,
            &catalogue,
        );
    }
    Ok(starter)
}

fn use_newest_models(starter: &mut Starter, settings: &Settings, catalogue: &Catalogue) {
    for (name, role) in &settings.roles {
        let newest = |model: &String| catalogue.newest(model).map_or(model, |it| &it.name).clone();
        // The user starts the director, most often on Codex's default model.
        let default = catalogue
            .default_model()
            .filter(|_| name == Mission::DIRECTOR_ROLE);
        let mut models = Vec::new();
        for model in role
            .models
            .iter()
            .map(newest)
            .chain(default.map(|it| it.name.clone()))
        {
            if !models.contains(&model) {
                models.push(model);
            }
        }

        let mut efforts = role.efforts.clone();
        for model in models.iter().filter_map(|model| catalogue.find(model)) {
            efforts.retain(|effort| model.efforts().any(|it| it == effort));
        }
        if models != role.models {
            starter.choose(name, "models", models);
        }
        if efforts != role.efforts && !efforts.is_empty() {
            starter.choose(name, "efforts", efforts);
        }
    }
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
