//! Turns a policy's source into a component, with its language's usual tools.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::Value;

use super::scaffold::{self, Language};
use crate::domain::{Code, Error, Result};
use crate::os::files::write_atomically;

const TARGET: &str = "wasm32-unknown-unknown";

/// Returns the path of the component.
pub fn build(folder: &Path) -> Result<PathBuf> {
    let languages = [Language::Rust, Language::Js, Language::Python];
    let Some(language) = languages
        .into_iter()
        .find(|language| folder.join(language.source()).is_file())
    else {
        let message = format!(
            "{} holds no src/lib.rs, policy.js or policy.py.",
            folder.display()
        );
        return Code::NotFound.refuse(message, "Start one with `hcx policy new`.");
    };
    scaffold::supply(folder, language)?;
    let component = super::component_at(folder)?;
    let folder = &std::path::absolute(folder).map_err(|cause| Error::storage(folder, cause))?;
    let output = std::path::absolute(&component).map_err(|cause| Error::storage(folder, cause))?;
    let tool = |local: &str, name: &str| {
        let found = which::which(folder.join(local).join(name)).or_else(|_| which::which(name));
        let hint = format!("In {}, run: {}", folder.display(), language.setup());
        found
            .map(Command::new)
            .map_err(|_| Code::NotFound.error(format!("{name} is not installed."), hint))
    };
    match language {
        Language::Rust => build_rust(folder, &output)?,
        // QuickJS makes a component an eighth of the size that the default engine does, and hcx
        // reads the component on every call.
        Language::Js => drop(run(
            tool("node_modules/.bin", "jco")?
                .args([
                    "componentize",
                    "policy.js",
                    "--wit",
                    "wit",
                    "-n",
                    "component",
                    "--backend",
                    "quickjs",
                ])
                .args([
                    "--backend-qjs-disable-async",
                    "--backend-qjs-stub-wasi",
                    "-o",
                ])
                .arg(&output),
            folder,
        )?),
        Language::Python => drop(run(
            tool(".venv/bin", "componentize-py")?
                .args([
                    "-d",
                    "wit",
                    "-w",
                    "component",
                    "componentize",
                    "--stub-wasi",
                    "policy",
                    "-o",
                ])
                .arg(&output),
            folder,
        )?),
    }
    Ok(component)
}

fn build_rust(folder: &Path, output: &Path) -> Result<()> {
    if which::which("cargo").is_err() {
        return Code::NotFound.refuse(
            "cargo is not installed.",
            format!(
                "Install Rust from https://rustup.rs, then run: {}",
                Language::Rust.setup()
            ),
        );
    }
    let rustc = std::env::var_os("RUSTC").unwrap_or("rustc".into());
    if !Path::new(
        run(
            Command::new(rustc).args(["--print", "target-libdir", "--target", TARGET]),
            folder,
        )?
        .trim(),
    )
    .is_dir()
    {
        return Code::NotFound.refuse(
            format!("Rust's {TARGET} target is not installed."),
            format!("Run: {}", Language::Rust.setup()),
        );
    }
    let log = run(
        Command::new("cargo").args([
            "build",
            "--release",
            "--target",
            TARGET,
            "--message-format",
            "json-render-diagnostics",
        ]),
        folder,
    )?;
    let messages = log
        .lines()
        .filter_map(|line| serde_json::from_str::<Value>(line).ok());
    let mut built = messages
        .flat_map(|it| it["filenames"].as_array().cloned().unwrap_or_default())
        .filter_map(|it| it.as_str().map(PathBuf::from));
    let Some(module) = built.rfind(|file| file.extension().is_some_and(|kind| kind == "wasm"))
    else {
        return Code::InvalidArgument.refuse(
            "cargo built no .wasm file.",
            "Set `crate-type = [\"cdylib\"]` under [lib].",
        );
    };
    let module = std::fs::read(&module).map_err(|cause| Error::storage(&module, cause))?;
    let component = wit_component::ComponentEncoder::default()
        .validate(true)
        .module(&module)
        .and_then(|mut encoder| encoder.encode());
    let component = component.map_err(|cause| {
        Code::InvalidArgument.error(
            format!("The module is no component: {cause:#}."),
            "Export a gate with hcx_policy::gate!, and import nothing else.",
        )
    })?;
    write_atomically(output, &component).map_err(|cause| Error::storage(output, cause))
}

/// Runs a build tool and returns its stdout. Its progress and errors go straight to the person.
fn run(command: &mut Command, folder: &Path) -> Result<String> {
    let name = Path::new(command.get_program())
        .file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .into_owned();
    let failed = |cause: String| {
        Code::InvalidState.refuse(
            format!("{name} failed: {cause}."),
            "Correct what it reported, and build again.",
        )
    };
    match command
        .current_dir(folder)
        .stderr(Stdio::inherit())
        .output()
    {
        Ok(output) if output.status.success() => Ok(String::from_utf8_lossy(&output.stdout).into()),
        Ok(output) => failed(output.status.to_string()),
        Err(cause) => failed(cause.to_string()),
    }
}
