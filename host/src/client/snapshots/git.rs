//! Runs git, on the private repository or on the user's.
//!
//! The private repository has its own index, objects and settings. It never reads the user's settings, so it knows of
//! none of their hooks or filters.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use tempfile::TempDir;

use crate::domain::{Code, Error, Result};
use crate::os::{files, process};

const SETTINGS: [&str; 7] = [
    "core.bare=false",
    "core.fsync=none",
    "core.compression=1",
    // Otherwise git passes over names that mean something special on Windows, and edits to them would go unseen.
    "core.protectNTFS=false",
    "core.quotePath=false",
    "index.skipHash=true",
    "gc.auto=0",
];

#[derive(Clone)]
pub struct Git {
    /// The top of the worktree.
    pub root: PathBuf,
    /// The private repository.
    pub dir: PathBuf,
    /// The user's object folder, if the worktree is in git.
    pub borrowed: Option<PathBuf>,
    /// The scratch index of the commands that need one.
    pub index: Option<PathBuf>,
    pub deadline: Instant,
}

impl Git {
    /// Runs git on the private repository alone. Whatever stores an object goes through here. If git saw the user's
    /// objects, it would skip those that they have, and would update the times of their files.
    pub fn own(&self, arguments: &[&str], input: &[u8]) -> Result<Vec<u8>> {
        self.run(self.private_command(), arguments, input)
    }

    /// Like [`Self::own`], but able to read the user's objects too.
    pub fn borrowing(&self, arguments: &[&str], input: &[u8]) -> Result<Vec<u8>> {
        let mut command = self.private_command();
        if let Some(folder) = &self.borrowed {
            // The quotes keep a colon in the path from ending it.
            let escaped = folder
                .to_string_lossy()
                .replace('\\', "\\\\")
                .replace('"', "\\\"");
            command.env("GIT_ALTERNATE_OBJECT_DIRECTORIES", format!("\"{escaped}\""));
        }
        self.run(command, arguments, input)
    }

    /// Runs a command that only reads on the user's repository in `folder`.
    pub fn users(&self, folder: &Path, arguments: &[&str]) -> Result<Vec<u8>> {
        self.run(crate::os::git::reading(folder), arguments, b"")
    }

    pub fn init(&self, object_format: &str) -> Result<()> {
        let mut command = self.command();
        command
            .env("GIT_CONFIG_NOSYSTEM", "1")
            .env("GIT_DIR", &self.dir);
        self.run(
            command,
            &[
                "init",
                "--quiet",
                "--bare",
                "--template=",
                "--object-format",
                object_format,
            ],
            b"",
        )
        .map(drop)
    }

    fn private_command(&self) -> Command {
        let mut command = self.command();
        command
            .env("GIT_CONFIG_NOSYSTEM", "1")
            .env("GIT_DIR", &self.dir)
            .env(
                "GIT_WORK_TREE",
                if self.root.is_dir() {
                    &self.root
                } else {
                    &self.dir
                },
            );
        command.envs(self.index.iter().map(|index| ("GIT_INDEX_FILE", index)));
        command.args(SETTINGS.iter().flat_map(|setting| ["-c", setting]));
        command
    }

    fn command(&self) -> Command {
        let mut command = crate::os::git::with_clean_environment();
        // A diff needs only the private repository, and can be made when the worktree is gone.
        command.current_dir(
            self.root
                .ancestors()
                .find(|it| it.is_dir())
                .unwrap_or(&self.root),
        );
        command
    }

    fn run(&self, mut command: Command, arguments: &[&str], input: &[u8]) -> Result<Vec<u8>> {
        command.args(arguments);
        match process::output_by(command, input, self.deadline)? {
            Some(output) if output.is_success => Ok(output.stdout),
            Some(output) => Code::StorageError.refuse(
                format!("git failed: {}", line(&output.stderr)),
                "Try again.",
            ),
            None => Code::Busy.refuse("git took too long.", "Try again."),
        }
    }

    /// Where a file is, given its name from the top of the worktree.
    pub fn locate(&self, name: &[u8]) -> PathBuf {
        self.root.join(files::path_of_bytes(name))
    }

    /// A folder that is removed when it is dropped.
    pub fn scratch(&self) -> Result<TempDir> {
        tempfile::tempdir_in(&self.dir).map_err(|cause| Error::storage(&self.dir, cause))
    }

    pub fn with_index(&self, index: &Path) -> Self {
        Self {
            index: Some(index.into()),
            ..self.clone()
        }
    }
}

/// The fields of git's output under `-z`.
pub fn fields(output: &[u8]) -> impl Iterator<Item = &[u8]> {
    output
        .split(|&byte| byte == 0)
        .filter(|field| !field.is_empty())
}

/// Splits a field such as `100644 <digest> 0\t<name>` into its description and its name.
pub fn split_name(field: &[u8]) -> Option<(&str, &[u8])> {
    let tab = memchr::memchr(b'\t', field)?;
    Some((str::from_utf8(&field[..tab]).ok()?, &field[tab + 1..]))
}

/// A list of names as git reads it under `-z`.
pub fn name_list(names: &[impl AsRef<[u8]>]) -> Vec<u8> {
    names
        .iter()
        .flat_map(|name| [name.as_ref(), b"\0"])
        .flatten()
        .copied()
        .collect()
}

pub fn line(output: &[u8]) -> String {
    String::from_utf8_lossy(output).trim_end().into()
}

/// Runs two steps at once. Each spends its time waiting for a git process.
pub fn side_by_side<A: Send, B>(
    first: impl FnOnce() -> A + Send,
    second: impl FnOnce() -> B,
) -> (A, B) {
    std::thread::scope(|scope| {
        let first = scope.spawn(first);
        let second = second();
        (
            first
                .join()
                .unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
            second,
        )
    })
}
