//! Whether Claude Code really runs hcx's hooks. It drops them without a word, so it is started to see.

use std::path::Path;
use std::time::{Duration, Instant};

use serde_json::Value;

use super::{install, program, settings};
use crate::config::variables;
use crate::domain::{Error, Result};
use crate::hosts::anonymous;
use crate::hosts::finding::{Findings, Health, problem};
use crate::hosts::setup::{Place, Route};
use crate::os::process;

const REINSTALL: &str =
    "Run `hcx init --host claude`, or `hcx install --user --host claude` for all projects.";
/// Names a file that hcx's hook is to create, and do nothing else.
pub const PROBE_VARIABLE: &str = "HCX_PROBE";

/// Starts a session in `folder` that sends no request, and returns whether hcx's hook ran in it.
pub fn runs_hooks(folder: &Path, flags: &[String]) -> Result<bool> {
    let scratch =
        tempfile::tempdir().map_err(|cause| Error::storage(&std::env::temp_dir(), cause))?;
    let mut claude = anonymous(program::find()?);
    variables()
        .iter()
        .filter(|name| name.starts_with("HCX_"))
        .for_each(|name| _ = claude.env_remove(name));
    claude
        .arg("--init-only")
        .args(flags)
        .current_dir(folder)
        .env(PROBE_VARIABLE, scratch.path().join("ran"))
        .env("HCX_HOME", scratch.path().join("home"));
    process::output_by(claude, b"", Instant::now() + Duration::from_secs(60))?;
    Ok(scratch.path().join("ran").exists())
}

pub fn diagnose(place: &Place, findings: &mut Findings) {
    let found = program::find();
    findings.note(
        "claude",
        Health::Fail,
        found.clone().map(|path| path.display().to_string()),
    );
    if found.is_err() {
        return;
    }
    findings.note("claude hooks", Health::Fail, hooks(place));
    let root = &place.project.root;
    let all = settings::files_of(root).map(|file| settings::read(&file));
    let [managed, local, _, user] = &all;
    let in_subfolders = match [managed, local, user].into_iter().any(settings::has_hooks) {
        true => Ok("The hooks also load when Claude Code starts in a subfolder.".into()),
        false => problem(
            "A Claude Code that starts in a subfolder loads none of hcx's hooks.",
            REINSTALL,
        ),
    };
    findings.note("claude subfolders", Health::Warn, in_subfolders);
    let has_server = [root.join(".mcp.json"), program::state_file()]
        .iter()
        .any(|file| settings::read(file)["mcpServers"]["hcx"].is_object());
    findings.note(
        "claude server",
        Health::Fail,
        if has_server {
            Ok("It is listed.".into())
        } else {
            problem("Claude Code has no MCP server named hcx.", REINSTALL)
        },
    );
    let sandbox = match all
        .iter()
        .find_map(|file| file["sandbox"]["enabled"].as_bool())
    {
        Some(true) => Ok("It is on.".into()),
        _ => problem(
            "It is off, so a script that an agent runs can change hcx's settings and its ledger.",
            "Type /sandbox in Claude Code.",
        ),
    };
    findings.note("claude sandbox", Health::Warn, sandbox);
}

fn hooks(place: &Place) -> Result<String> {
    let project = &place.project;
    // Starting Claude Code runs every hook of the project's, so the person must have had a hand in those.
    let is_known =
        settings::is_trusted(project) || install::manifest_file(place, &Route::Project).exists();
    let flags = if is_known {
        vec![]
    } else {
        ["--setting-sources", "user"].map(String::from).to_vec()
    };
    let files = settings::files_of(&project.root);
    let sets = |key: &str| files.iter().find(|file| settings::read(file)[key] == true);
    if let Some((key, file)) = ["disableAllHooks", "allowManagedHooksOnly"]
        .into_iter()
        .find_map(|key| Some((key, sets(key)?)))
        .filter(|_| !settings::has_hooks(&settings::read(&files[0])))
    {
        return problem(
            format!(
                "{} sets {key}, so Claude Code drops hcx's hooks.",
                file.display()
            ),
            "Remove it.",
        );
    }
    if runs_hooks(&project.cwd, &flags)? {
        return Ok("Claude Code started here, and ran hcx's hook.".into());
    }
    let mentions_hcx = |file: &&std::path::PathBuf| {
        std::fs::read_to_string(file).is_ok_and(|text| text.contains("HCX_HOST"))
    };
    match files.iter().find(mentions_hcx) {
        None => problem("Claude Code has none of hcx's hooks.", REINSTALL),
        Some(file) if settings::read(file) == Value::Null => problem(
            format!(
                "{} is not valid JSON, so Claude Code ignores it.",
                file.display()
            ),
            "Correct it.",
        ),
        Some(_) if !is_known => problem(
            "This project is not trusted, so its hooks were not tried.",
            "Start `claude` here and accept, or run `hcx init --host claude`.",
        ),
        Some(_) if which::which("hcx").is_err() => problem(
            "The hooks run hcx by its name, and it is not on the PATH.",
            "Put it there.",
        ),
        Some(file) if project.cwd != project.root && file.ends_with(settings::SHARED) => problem(
            "Claude Code loads none of hcx's hooks when it starts in this subfolder.",
            REINSTALL,
        ),
        Some(file) => problem(
            format!(
                "Claude Code ignores {}, as it does when one value there is invalid.",
                file.display()
            ),
            "`claude doctor` names the value.",
        ),
    }
}
