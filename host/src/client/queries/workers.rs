//! Finds a worker's workspace, and starts its process.

use std::path::{Component, Path};
use std::process::{Command, Stdio};

use crate::client::machine::Machine;
use crate::client::relaunch;
use crate::config::variables;
use crate::domain::{Code, Result, WorkerKind};
use crate::os::{desktop, files, liveness, process, random};
use crate::protocol::queries::{FindWorkspace, Launch, Launched, Workspace};
use crate::{conventions, hosts};

pub fn find_workspace(query: &FindWorkspace, machine: &Machine) -> Result<Workspace> {
    let id = query.host.unwrap_or(hosts::installed()[0].id());
    hosts::of(id).program()?;
    let cwd = &machine.project.cwd;
    let written = cwd.join(query.path.as_deref().unwrap_or(cwd));
    let Some(path) = written
        .canonicalize()
        .ok()
        .filter(|path| path.is_dir() && path.to_str().is_some())
    else {
        return Code::NotFound.refuse(
            format!("The workspace {} is no folder.", written.display()),
            "Name one that exists.",
        );
    };
    let host = conventions::of(id);
    let is_guarded = |part: Component| {
        [".git"]
            .iter()
            .chain(host.project_folders)
            .any(|name| part.as_os_str() == *name)
    };
    let below = path
        .ancestors()
        .take_while(|folder| folder.starts_with(cwd) && folder != cwd);
    Ok(Workspace {
        host: id,
        is_callers: path
            .strip_prefix(cwd)
            .is_ok_and(|rest| !rest.components().any(is_guarded)),
        nested_settings: below
            .map(|folder| folder.join(host.project_config))
            .find(|file| file.exists()),
        path,
    })
}

pub fn launch(query: &Launch, machine: &Machine) -> Result<Launched> {
    machine.require_no_database("Starting a worker")?;
    let home = &machine.environment.home;
    let ticket = random::word()?;
    let mut command = relaunch::hcx(home)?;
    command
        .args(["run-worker", &query.name.to_string(), &ticket])
        .current_dir(&query.spec.workspace);
    command
        .env(
            conventions::of(query.spec.host).program_variable,
            hosts::of(query.spec.host).program()?,
        )
        .env_remove("HCX_AGENT");
    // A worker's task is in this scope, whichever scope its workspace would have by itself.
    command.envs(
        query
            .spec
            .assignment
            .map(|_| ("HCX_SCOPE", &query.spec.scope.0)),
    );
    if query.spec.kind == WorkerKind::Interactive {
        let script = home.worker_file(&query.name, "command");
        write_script(&script, &command)?;
        return Ok(Launched {
            ticket,
            ..show(query, &script)?
        });
    }
    let process = liveness::identify(process::detach(&mut command)?);
    Ok(Launched {
        ticket,
        process,
        command: None,
        started: true,
    })
}

fn quoted(word: impl AsRef<std::ffi::OsStr>) -> String {
    shlex::try_quote(&word.as_ref().to_string_lossy())
        .unwrap_or_default()
        .into()
}

/// Writes a script that runs `command`. A new terminal has its own environment, so the script sets
/// this one. It holds no text from an agent.
fn write_script(path: &Path, command: &Command) -> Result<()> {
    let mut script = String::from("#!/bin/sh\nrm -f -- \"$0\"\n");
    let of_threads = conventions::ALL
        .iter()
        .flat_map(|host| host.thread_variables)
        .copied();
    for name in variables()
        .iter()
        .map(String::as_str)
        .chain(["PATH", "HOME"])
        .chain(conventions::ALL.map(|host| host.program_variable))
        .chain(of_threads)
    {
        let set = command
            .get_envs()
            .find(|(key, _)| *key == name)
            .map(|(_, value)| value.map(Into::into));
        script += &match set.unwrap_or_else(|| std::env::var_os(name)) {
            Some(value) => format!("export {name}={}\n", quoted(value)),
            None => format!("unset {name}\n"),
        };
    }
    let words: Vec<_> = [command.get_program()]
        .into_iter()
        .chain(command.get_args())
        .map(quoted)
        .collect();
    script += &format!(
        "cd {} && exec {}\n",
        quoted(command.get_current_dir().unwrap_or(".".as_ref())),
        words.join(" ")
    );
    files::store(path, script)?;
    files::make_executable(path)
}

/// Starts an interactive Codex where the person can see it, or else says how they can start it.
fn show(query: &Launch, script: &Path) -> Result<Launched> {
    let shown = |command, started| Launched {
        command,
        started,
        ..Launched::default()
    };
    if query.open_terminal
        && let Some((program, arguments)) = desktop::terminal()
    {
        let mut terminal = hosts::anonymous(program);
        terminal.args(arguments);
        process::in_own_group(&mut terminal);
        process::detach(
            terminal
                .arg(script)
                .stdin(Stdio::null())
                .stdout(Stdio::null())
                .stderr(Stdio::null()),
        )?;
        return Ok(shown(None, true));
    }
    // tmux reads a dot as the start of a pane's number.
    let session = format!("hcx-{}", query.name).replace('.', "-");
    let mut tmux = hosts::anonymous("tmux");
    tmux.args(["new-session", "-d", "-P", "-F", "#{session_name}"])
        .stdin(Stdio::null());
    let is_taken = Command::new("tmux")
        .args(["has-session", "-t", &format!("={session}")])
        .output()
        .is_ok_and(|it| it.status.success());
    let started = tmux
        .args(if is_taken {
            vec![]
        } else {
            vec!["-s", &session]
        })
        .arg("/bin/sh")
        .arg(script)
        .output();
    Ok(
        match started.ok().filter(|output| output.status.success()) {
            Some(output) => shown(
                Some(format!(
                    "tmux attach -t {}",
                    quoted(String::from_utf8_lossy(&output.stdout).trim())
                )),
                true,
            ),
            None => shown(Some(quoted(script)), false),
        },
    )
}
