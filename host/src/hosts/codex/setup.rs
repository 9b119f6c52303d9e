//! Runs an install or an uninstall, and says what the person must still do.

use serde_json::json;

use super::app_server::AppServer;
use super::catalogue::Catalogue;
use super::equip::flag;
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

    let changes = Edits::apply(*dry_run, |edits| {
        installer.install(edits)?;
        if install.registers_plugin && !dry_run {
            installer.register_plugin(edits)?;
        }
        if let Some(show) = install.trust_hooks.filter(|_| !dry_run) {
            installer.trust_hooks(edits, &[], |hooks| {
                hooks
                    .iter()
                    .for_each(|hook| show(&format!("`{}` as {}", hook.command, hook.key)))
            })?;
        }
        Ok(())
    })?;

    let mut trust = match (install.trust_hooks, dry_run) {
        (Some(_), _) => Trust::Hooks,
        (None, true) => Trust::Nothing,
        (None, false) => installer.trust(),
    };
    let is_loaded = !matches!(route, Route::Plugin { .. }) || install.registers_plugin;
    if trust != Trust::Hooks
        && !dry_run
        && is_loaded
        && super::program::find().is_ok()
        && install.offers_trust.is_some_and(|accepts| accepts())
    {
        // Codex lists a project's hooks only if it trusts the project. Whether it should is for Codex itself to ask.
        let trusting = flag(
            "projects",
            &json!({ site.project.main_root().to_string_lossy(): { "trust_level": "trusted" } }),
        );
        Edits::apply(false, |edits| {
            installer.trust_hooks(edits, &trusting, |_| ())
        })?;
        trust = installer.trust();
    }
    let mut steps = Vec::from_iter(trust_step(route, trust).map(String::from));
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

    if let Some(starter) = installer.starter.as_ref().filter(|_| !dry_run) {
        steps.extend(starter.steps(&site.place(), install.is_team)?);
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
    let ask = || AppServer::start(&site.project.root)?.catalogue();
    // A new project gets them unasked, if a Codex that has been used can say which they are. A team's server decides its own.
    let is_new =
        !site.project.settings_file().exists() && !install.is_team && site.codex_home.exists();
    let catalogue = if install.uses_newest_models {
        Some(ask()?)
    } else {
        is_new.then(ask).and_then(Result::ok)
    };
    if let Some(catalogue) = catalogue {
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

fn trust_step(route: &Route, trust: Trust) -> Option<&'static str> {
    match (trust, route) {
        (Trust::Hooks, _) => None,
        (Trust::Nothing, Route::Project) => {
            Some("Start `codex` here, and trust the project and its hooks. Until then hcx is off.")
        }
        _ => Some(
            "Trust the hooks: type /hooks in Codex, or run this again with --trust-hooks. Until then hcx is off.",
        ),
    }
}
