//! What the `hcx policy` commands share: reading their arguments, and showing a verdict.

use std::path::Path;

use serde_json::{Map, Value};

use crate::cli::terminal::output::{GREEN, RED, YELLOW, excerpt, paint, with_progress};
use crate::config::{Environment, Project, Settings};
use crate::domain::{Code, PolicyVerdict, Result};
use crate::policy::{Gate, Policy as Component};
use crate::policy_dev::panel::Panel;

/// Compiles the component in a file or a built folder, unless that was done before.
pub fn open(path: &Path) -> Result<Component> {
    let home = Environment::home()?;
    let file = crate::policy_dev::component_at(path)?;
    with_progress("Compiling", || Component::open(&home, &file)).map_err(|cause| {
        Code::InvalidArgument.error(
            format!("{} is no hcx policy: {cause}.", file.display()),
            "Make one with `hcx policy new` and `hcx policy build`.",
        )
    })
}

/// Every policy in force that has this name. Where a file has the name too, the file is meant.
pub fn in_force_as(name: &Path) -> Result<Panel> {
    if crate::policy_dev::component_at(name)?.exists() {
        return Ok(Panel::default());
    }
    let home = Environment::home()?;
    let settings = Settings::load(&home, &Project::find(".".as_ref())?)?;
    let named = settings
        .policies
        .iter()
        .filter(|spec| name.as_os_str() == spec.name.as_str());
    Ok(Panel(with_progress("Loading", || {
        named.map(|spec| Component::load(&home, spec)).collect()
    })))
}

pub fn open_or_in_force(path: &Path) -> Result<Panel> {
    let panel = in_force_as(path)?;
    match panel.0.is_empty() {
        true if path == "rules" && !path.exists() => Code::NotFound.refuse(
            "No settings file here has rules.",
            "Add a [[rules]] table to .codex/hcx.toml.",
        ),
        true => Ok(Panel(vec![open(path)?])),
        false => Ok(panel),
    }
}

pub fn gate(name: &str) -> Result<Gate, String> {
    Gate::named(name).ok_or_else(|| {
        format!(
            "expected one of: {}",
            crate::domain::text::join(Gate::ALL.iter().map(|gate| gate.name()))
        )
    })
}

pub fn object(text: &str) -> serde_json::Result<Map<String, Value>> {
    serde_json::from_str(text)
}

pub fn describe(verdict: PolicyVerdict, rule: Option<&str>, message: Option<&str>) -> String {
    let style = match verdict {
        PolicyVerdict::Allow => GREEN,
        PolicyVerdict::Warn | PolicyVerdict::Ask => YELLOW,
        _ => RED,
    };
    let rule = rule
        .map(|rule| format!(" ({})", excerpt(rule, 100)))
        .unwrap_or_default();
    let message = message
        .map(|message| format!(" {}", excerpt(message, 1_000)))
        .unwrap_or_default();
    format!("{}{rule}{message}", paint(style, verdict))
}
