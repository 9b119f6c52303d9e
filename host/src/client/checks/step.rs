//! Runs one check, inside a sandbox or outside it.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::client::machine::Machine;
use crate::config::Check;
use crate::domain::{Code, Digest, Error, HostId, Result};
use crate::os::process::{Exit, Group, Tail};
use crate::os::{confinement, process};
use crate::{conventions, hosts};

const DEFAULT_TIMEOUT_SECONDS: u32 = 600;
/// If a check prints more than this, only the end is kept.
const MAX_OUTPUT_BYTES: usize = 1 << 20;

/// What programs print when the sandbox denies them a file or the network, in lower case.
const SIGNS_OF_THE_SANDBOX: [&str; 17] = [
    "read-only file system",
    "permission denied",
    "operation not permitted",
    "network is unreachable",
    "connection refused",
    "could not resolve",
    "couldn't resolve",
    "name resolution",
    "failed to lookup",
    "cannot assign requested address",
    "erofs",
    "eperm",
    "eacces",
    "enetunreach",
    "eai_again",
    "econnrefused",
    "bwrap:",
];

#[derive(Clone, Serialize, Deserialize)]
pub struct Step {
    check: Check,
    confinement: Confinement,
    name: String,
}

#[derive(Clone, Serialize, Deserialize)]
enum Confinement {
    /// The host and its program, whose sandbox it runs in, or why there is none. Then it runs in hcx's own, where that works.
    Sandbox(Result<(HostId, PathBuf)>),
    Exempt {
        /// Whether a `cwd` or an `env` that is not the user's own was left out.
        is_stripped: bool,
    },
}

impl Step {
    /// Only the user's own settings on this machine can take a check out of the sandbox.
    pub fn new(machine: &Machine, name: &str, check: &Check) -> Self {
        let settings = &machine.settings;
        let mut check = check.clone();
        let confinement = if settings.unsandboxed.contains(&check.run) {
            // The user has let out one command. Another folder or environment could turn it into any other.
            let is_stripped = check.has_cwd_or_env() && !settings.is_users(&check);
            if is_stripped {
                check.cwd = None;
                check.env.clear();
            }
            Confinement::Exempt { is_stripped }
        } else {
            let host = HostId::default();
            Confinement::Sandbox(hosts::of(host).program().map(|program| (host, program)))
        };
        Self {
            check,
            confinement,
            name: name.into(),
        }
    }

    pub fn identity(&self) -> Digest {
        self.check.identity()
    }

    fn how_to_exempt(&self) -> String {
        let name = shlex::try_quote(&self.name).unwrap_or_default();
        format!("To run it unsandboxed, the user can run `hcx check {name} --exempt`.")
    }

    /// The command that runs the check in this worktree. An error means that it cannot start.
    pub fn command(&self, root: &Path) -> Result<Command> {
        let mut check = self.check.clone();
        let paths = super::variables::with_values(root, |name| {
            self.check
                .env
                .get(name)
                .cloned()
                .or_else(|| std::env::var(name).ok())
        });
        check
            .env
            .extend(paths.into_iter().map(|(name, value)| (name.into(), value)));
        Self {
            check,
            ..self.clone()
        }
        .command_as_it_is(root)
    }

    fn command_as_it_is(&self, root: &Path) -> Result<Command> {
        let folder = self
            .check
            .cwd
            .as_ref()
            .map_or(root.into(), |cwd| root.join(cwd.as_str()));
        if !folder.is_dir() {
            return Code::NotFound.refuse(
                format!("Its cwd, {}, is no folder.", folder.display()),
                "Correct `cwd` in the settings.",
            );
        }
        let (name, arguments) = self
            .check
            .run
            .split_first()
            .map_or(("", &[][..]), |(name, rest)| (name.as_str(), rest));
        // The program is looked for first, since the sandbox would report a missing one as an ordinary failure.
        let path = self
            .check
            .env
            .get("PATH")
            .map(Into::into)
            .or_else(|| std::env::var_os("PATH"));
        let path = path.and_then(|path| {
            std::env::join_paths(std::env::split_paths(&path).map(|entry| folder.join(entry))).ok()
        });
        let found = which::which_in(name, path, &folder)
            .map_err(|cause| process::unstartable(name, cause))?;
        let mut command;
        match &self.confinement {
            Confinement::Sandbox(Ok((host, program))) => {
                let isolated = isolated()?;
                command = hosts::of(*host)
                    .sandboxed(
                        program,
                        root,
                        isolated.is_some(),
                        &self.argv_in_sandbox(&folder),
                    )
                    .ok_or_else(|| process::unstartable(program, "it has no sandbox"))?;
                if let Some(mut isolated) = isolated {
                    isolated.arg(command.get_program()).args(command.get_args());
                    command = isolated;
                }
                command.current_dir(root);
            }
            Confinement::Sandbox(Err(missing)) => {
                let Some(own) = own_sandbox(root)? else {
                    return Code::NotFound.refuse(format!("It needs Codex's sandbox, since hcx's own does not work on this system. {}", missing.message), format!("{} {}", missing.hint, self.how_to_exempt()));
                };
                command = own;
                command.args(self.argv_in_sandbox(&folder));
            }
            Confinement::Exempt { .. } => {
                command = hosts::anonymous(found);
                command
                    .args(arguments)
                    .envs(&self.check.env)
                    .current_dir(folder);
            }
        }
        Ok(command)
    }

    /// `cwd` and `env` are applied by programs inside the sandbox. Given to Codex itself, they would decide what it
    /// loads, and which folder it leaves writable.
    fn argv_in_sandbox(&self, folder: &Path) -> Vec<String> {
        let mut argv = Vec::new();
        if self.check.has_cwd_or_env() {
            argv.push("/usr/bin/env".into());
            argv.extend(
                self.check
                    .env
                    .iter()
                    .map(|(name, value)| format!("{name}={value}")),
            );
            argv.extend(["/bin/sh", "-c", r#"cd "$0" && exec "$@""#].map(String::from));
            argv.push(folder.to_string_lossy().into());
        }
        argv.extend(self.check.run.clone());
        argv
    }

    /// Returns its exit code and the end of its output. An error means that it did not start.
    pub fn run(
        &self,
        root: &Path,
        is_abandoned: impl Fn() -> bool,
    ) -> Result<(Option<i32>, Vec<u8>)> {
        let mut command = self.command(root)?;
        let failed = |cause| Error::storage(root, cause);
        let (reader, writer) = std::io::pipe().map_err(failed)?;
        command
            .env_remove(crate::conventions::CHECKS_VARIABLE)
            .stdin(Stdio::null())
            .stderr(writer.try_clone().map_err(failed)?)
            .stdout(writer);
        let group = Group::start(command)?;
        let output = Tail::follow(reader, MAX_OUTPUT_BYTES);
        let seconds = self
            .check
            .timeout_seconds
            .map_or(DEFAULT_TIMEOUT_SECONDS, u32::from);
        let exit = group.wait_unless(Duration::from_secs(seconds.into()), is_abandoned);
        let mut output = output.finish();
        let (exit_code, remark) = match exit {
            Exit::Code(0) => (Some(0), None),
            Exit::Code(code) => (Some(code), self.likely_cause(&output)),
            Exit::TimedOut => (None, Some(format!("It timed out after {seconds} s."))),
            Exit::Killed => (None, Some("It was killed by a signal.".into())),
        };
        output.extend(
            remark
                .map(|remark| format!("\n[hcx] {remark}\n"))
                .unwrap_or_default()
                .bytes(),
        );
        Ok((exit_code, output))
    }

    /// A cause of a failure that lies in how hcx ran the check.
    fn likely_cause(&self, output: &[u8]) -> Option<String> {
        let output = String::from_utf8_lossy(output).to_lowercase();
        match self.confinement {
            Confinement::Sandbox(_)
                if SIGNS_OF_THE_SANDBOX
                    .iter()
                    .any(|sign| output.contains(sign)) =>
            {
                Some(format!(
                    "It ran with no outside network and a read-only home folder. {}",
                    self.how_to_exempt()
                ))
            }
            _ => self.stripped_notice(),
        }
    }

    pub fn stripped_notice(&self) -> Option<String> {
        let notice = "It runs outside the sandbox, so its `cwd` and `env` are left out. They apply there only from the user's own settings.";
        matches!(self.confinement, Confinement::Exempt { is_stripped: true }).then(|| notice.into())
    }
}

/// The start of a command line that gives a program loopback and no other network. None where the system does not allow that,
/// and a check then has no network at all.
fn isolated() -> Result<Option<Command>> {
    let command = || -> Result<_> {
        let mut command = hosts::anonymous(process::own_program()?);
        command.args(["with-loopback", "--"]);
        Ok(command)
    };
    command()?
        .output()
        .is_ok_and(|trial| trial.status.success())
        .then(command)
        .transpose()
}

/// The start of a command line that runs a program in hcx's own sandbox, if this system allows that.
fn own_sandbox(root: &Path) -> Result<Option<Command>> {
    let command = || -> Result<_> {
        let mut command = hosts::anonymous(process::own_program()?);
        command
            .args(["with-loopback", "--"])
            .arg(process::own_program()?)
            .arg("confine")
            .arg(root)
            .current_dir(root);
        for path in hosts::ALL.iter().flat_map(|host| host.denied_places(root)) {
            command.arg("--hide").arg(path);
        }
        command.arg("--");
        Ok(command)
    };
    (confinement::IS_SUPPORTED
        && command()?
            .output()
            .is_ok_and(|trial| trial.status.success()))
    .then(command)
    .transpose()
}

/// The inside of [`own_sandbox`]. A check must not write what git or a host would later run outside it.
pub fn confine(root: &Path, hidden: &[PathBuf], command: &[std::ffi::OsString]) -> Result<()> {
    let folders = conventions::ALL
        .iter()
        .flat_map(|host| host.project_folders)
        .chain(&[".git", ".mcp.json"]);
    let guarded: Vec<_> = folders
        .map(|name| root.join(name))
        .chain([crate::config::Environment::home()?.root])
        .collect();
    confinement::run(root, &guarded, hidden, command)
        .map_err(|cause| process::unstartable("the sandbox", cause))
}
