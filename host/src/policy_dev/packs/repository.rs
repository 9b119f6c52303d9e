//! A pack's git repository. It is cloned with the user's own git, and so with their credentials and proxy.

use std::path::Path;
use std::process::{Command, Stdio};

use tempfile::TempDir;

use crate::config::packs::CommitId;
use crate::domain::text::clip;
use crate::domain::{Code, Error, Result};
use crate::os::process;

/// A pack's address as a person types it: `URL` or `URL@REV`.
#[derive(Debug, PartialEq)]
pub struct Address {
    pub url: String,
    pub rev: Option<String>,
}

impl Address {
    /// None if it names no repository, and so may name a component.
    pub fn parse(typed: &str) -> Option<Self> {
        // An `@` before the path belongs to a user's name.
        let path_start = match (typed.split_once("://"), typed.split_once(':')) {
            (Some((scheme, rest)), _) => {
                Some(scheme.len() + 3 + rest.find('/').unwrap_or(rest.len()))
            }
            (_, Some((host, _))) if !host.contains('/') && !Path::new(typed).exists() => {
                Some(host.len())
            }
            _ => None,
        };
        let at = match path_start {
            Some(start) => typed[start..].rfind('@').map(|index| start + index),
            None if Path::new(typed).exists() => None,
            None => typed.rfind('@'),
        };
        let (url, rev) = at.map_or((typed, None), |at| {
            (&typed[..at], Some(typed[at + 1..].to_owned()))
        });
        if path_start.is_some() {
            return Some(Self {
                url: url.into(),
                rev,
            });
        }
        let folder = Path::new(url).canonicalize().ok()?;
        let is_repository = folder.join(".git").exists() || folder.join("HEAD").is_file();
        is_repository.then(|| Self {
            url: folder.to_string_lossy().into(),
            rev,
        })
    }

    pub fn name(&self) -> &str {
        let path = self
            .url
            .trim_end_matches('/')
            .trim_end_matches(".git")
            .trim_end_matches('/');
        path.rsplit(['/', ':']).next().unwrap_or_default()
    }

    /// The URL goes into a settings file, which is often committed.
    pub fn has_credentials(&self) -> bool {
        let Some((scheme, rest)) = self.url.split_once("://") else {
            return false;
        };
        let user = rest
            .split('/')
            .next()
            .and_then(|authority| authority.rsplit_once('@'));
        user.is_some_and(|(user, _)| scheme.starts_with("http") || user.contains(':'))
    }
}

/// A bare clone that lasts as long as this value.
pub struct Repository {
    folder: TempDir,
    url: String,
}

impl Repository {
    pub fn clone_from(url: &str) -> Result<Self> {
        let folder =
            tempfile::tempdir().map_err(|cause| Error::storage(&std::env::temp_dir(), cause))?;
        let mut clone = git();
        clone
            .args(["clone", "--quiet", "--bare", "--template=", "--", url])
            .arg(folder.path());
        run(clone).map_err(|error| Error {
            hint: format!("Check that `git clone {url}` works for you."),
            ..error
        })?;
        Ok(Self {
            folder,
            url: url.into(),
        })
    }

    fn git(&self, arguments: &[&str]) -> Result<String> {
        let mut command = git();
        command
            .arg("--git-dir")
            .arg(self.folder.path())
            .args(arguments);
        run(command)
    }

    /// The commit that a branch, a tag or a commit's id names. None stands for the default branch.
    pub fn resolve(&self, rev: Option<&str>) -> Result<CommitId> {
        let rev = rev.unwrap_or("HEAD");
        let find = || {
            self.git(&[
                "rev-parse",
                "--verify",
                "--quiet",
                "--end-of-options",
                &format!("{rev}^{{commit}}"),
            ])
            .ok()?
            .trim()
            .parse()
            .ok()
        };
        // A commit that no branch or tag leads to any longer may still be had by its id.
        let fetched = || {
            rev.parse::<CommitId>().ok()?;
            self.git(&["fetch", "--quiet", "--", &self.url, rev]).ok()?;
            find()
        };
        find().or_else(fetched).ok_or_else(|| {
            Code::NotFound.error(format!("The pack's repository has no {rev:?}."), if rev == "HEAD" { "Commit the pack's files, or name a branch." } else { "Name one of its branches, tags or commits. `hcx policy update --to REV` moves a pin." })
        })
    }

    pub fn is_tag(&self, rev: &str) -> bool {
        self.git(&[
            "show-ref",
            "--verify",
            "--quiet",
            &format!("refs/tags/{rev}"),
        ])
        .is_ok()
    }

    pub fn check_out(&self, commit: &CommitId, into: &Path) -> Result<()> {
        let mut command = git();
        // A link could lead out of the pack, so it becomes a plain file.
        command
            .args(["-c", "core.symlinks=false", "--git-dir"])
            .arg(self.folder.path())
            .arg("--work-tree")
            .arg(into);
        command.args(["read-tree", "--reset", "-u", &commit.to_string()]);
        run(command).map(drop)
    }

    /// One line for each commit, marked `>` if the move adds it and `<` if it drops it.
    pub fn commits_between(&self, old: &CommitId, new: &CommitId) -> Result<Vec<String>> {
        let log = self.git(&[
            "log",
            "--no-show-signature",
            "--left-right",
            "--format=%m %h %s",
            &format!("{old}...{new}"),
        ])?;
        Ok(log.lines().map(String::from).collect())
    }

    /// The files that differ, and the whole change to `file`.
    pub fn diff(&self, old: &CommitId, new: &CommitId, file: &str) -> Result<String> {
        let (old, new) = (old.to_string(), new.to_string());
        Ok(self.git(&["diff-tree", "--stat", &old, &new])?
            + &self.git(&["diff-tree", "--patch", "--text", &old, &new, "--", file])?)
    }
}

fn git() -> Command {
    let mut command = Command::new("git");
    // These would point it at the project's repository, as they do when hcx runs in one of git's hooks.
    for variable in [
        "GIT_DIR",
        "GIT_WORK_TREE",
        "GIT_INDEX_FILE",
        "GIT_OBJECT_DIRECTORY",
    ] {
        command.env_remove(variable);
    }
    // A project's settings may name any URL, and the `ext` transport would run it as a command.
    command
        .args([
            "-c",
            "protocol.ext.allow=never",
            "-c",
            "core.hooksPath=/dev/null",
        ])
        .args(crate::os::git::NO_FSMONITOR);
    command
}

fn run(mut command: Command) -> Result<String> {
    let output = command
        .stdin(Stdio::inherit())
        .output()
        .map_err(|cause| process::unstartable("git", cause))?;
    if output.status.success() {
        return Ok(String::from_utf8_lossy(&output.stdout).into());
    }
    let said = String::from_utf8_lossy(&output.stderr);
    Code::NotFound.refuse(
        format!("git could not read the pack: {}", clip(said.trim(), 1_000)),
        "Check its URL and its commit.",
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_gives_its_url_its_revision_and_a_name() {
        for (typed, url, rev, has_credentials) in [
            (
                "https://example.com/team/rules.git",
                "https://example.com/team/rules.git",
                None,
                false,
            ),
            (
                "https://example.com/team/rules@v1",
                "https://example.com/team/rules",
                Some("v1"),
                false,
            ),
            (
                "git@example.com:team/rules.git",
                "git@example.com:team/rules.git",
                None,
                false,
            ),
            (
                "git@example.com:rules@next/2",
                "git@example.com:rules",
                Some("next/2"),
                false,
            ),
            (
                "ssh://git@example.com/rules/",
                "ssh://git@example.com/rules/",
                None,
                false,
            ),
            (
                "https://token@example.com/rules",
                "https://token@example.com/rules",
                None,
                true,
            ),
            (
                "file:///srv/rules@main",
                "file:///srv/rules",
                Some("main"),
                false,
            ),
        ] {
            let address = Address::parse(typed).unwrap();
            assert_eq!(
                (
                    address.url.as_str(),
                    address.rev.as_deref(),
                    address.name(),
                    address.has_credentials()
                ),
                (url, rev, "rules", has_credentials)
            );
        }
        assert_eq!(Address::parse("absent/policy.wasm"), None);
    }
}
