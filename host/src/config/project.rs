//! The project around a working directory, and the scope that keys its rows.

use std::path::{Path, PathBuf};

use serde::Serialize;

use super::{Environment, Home};
use crate::conventions::{SETTINGS_FILE, SETTINGS_FOLDER};
use crate::domain::{Code, Error, ProjectPath, Result, Scope};
use crate::os::files::{self, read_if_present};

#[derive(Clone, Debug)]
pub struct Project {
    /// The top of this worktree, with links resolved.
    pub root: PathBuf,
    pub cwd: PathBuf,
    /// The git folder that all worktrees share.
    common_dir: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ScopeSource {
    Environment,
    Binding,
    Origin,
    Path,
}

impl Project {
    pub fn find(cwd: &Path) -> Result<Self> {
        let cwd = cwd.canonicalize().map_err(|cause| {
            let message = format!(
                "Cannot enter the working directory {}: {cause}.",
                cwd.display()
            );
            Code::NotFound.error(message, "Run from inside the project.")
        })?;
        if let Ok((found, _)) = gix_discover::upwards(&cwd)
            && let (git_dir, Some(root)) = found.into_repository_and_work_tree_directories()
        {
            let shared = gix_discover::path::from_plain_file(&git_dir.join("commondir"))
                .and_then(Result::ok);
            let common_dir = git_dir.join(shared.unwrap_or_default()).canonicalize().ok();
            return Ok(Self {
                root: root.canonicalize().unwrap_or(root),
                cwd,
                common_dir,
            });
        }
        // The folder of that name in the user's home is the host's own, and marks no project.
        let user = std::env::home_dir().and_then(|home| home.canonicalize().ok());
        let marked = cwd
            .ancestors()
            .find(|dir| is_marked(dir) && Some(*dir) != user.as_deref());
        Ok(Self {
            root: marked.unwrap_or(&cwd).into(),
            cwd,
            common_dir: None,
        })
    }

    /// A linked worktree that has no settings goes by its main checkout's, which may not have been committed yet. A private copy always
    /// goes by its original's, since an agent can edit its own.
    pub fn settings_file(&self) -> PathBuf {
        if let Some(original) = self.original() {
            return original.settings_file();
        }
        let [own, main] = [&self.root, self.main_root()].map(|root| root.join(SETTINGS_FILE));
        if own != main && !own.exists() && main.exists() {
            main
        } else {
            own
        }
    }

    /// If this is a private copy, the project that it lies in.
    pub fn original(&self) -> Option<Self> {
        Self::find(crate::domain::around_copy(&self.root)?).ok()
    }

    /// Every file on which the project's root and its scopes depend.
    pub fn sources(&self, home: &Home) -> Vec<PathBuf> {
        // Outside git, a repository or a settings folder could appear in any folder above.
        let folders = self
            .cwd
            .ancestors()
            .filter(|folder| self.common_dir.is_none() || folder.starts_with(&self.root));
        let marks: &[&str] = if self.common_dir.is_some() {
            &[".git"]
        } else {
            &[".git", SETTINGS_FOLDER]
        };
        let mut sources =
            Vec::from_iter(folders.flat_map(|folder| marks.iter().map(|mark| folder.join(mark))));
        sources.extend(self.common_dir.as_ref().map(|folder| folder.join("config")));
        sources.extend([&self.root, self.main_root()].map(|root| root.join(SETTINGS_FILE)));
        sources.extend([
            self.binding(home),
            self.earlier_bindings(home),
            home.scope_binding(self.main_root()),
        ]);
        sources
    }

    pub fn scope(&self, environment: &Environment) -> Result<(Scope, ScopeSource)> {
        if let Some(scope) = &environment.scope {
            return Ok((scope.clone(), ScopeSource::Environment));
        }
        // The second file is how a project that was first used outside git keeps its scope after
        // `git init`.
        for binding in [
            self.binding(&environment.home),
            environment.home.scope_binding(self.main_root()),
        ] {
            if let Some(scope) = read_if_present(&binding)?.filter(|scope| !scope.trim().is_empty())
            {
                return Ok((Scope(scope.trim().into()), ScopeSource::Binding));
            }
        }
        Ok(self.own_scope())
    }

    /// The scope that it has when nothing binds it.
    pub fn own_scope(&self) -> (Scope, ScopeSource) {
        match self.origin() {
            Some(origin) => (origin, ScopeSource::Origin),
            None => (
                Scope(format!("path:{}", self.main_root().display())),
                ScopeSource::Path,
            ),
        }
    }

    /// The scopes under which a team's server may know this repository, whatever workstream it is bound to now.
    pub fn rule_scopes(&self, environment: &Environment) -> Result<Vec<Scope>> {
        let earlier =
            read_if_present(&self.earlier_bindings(&environment.home))?.unwrap_or_default();
        let earlier = earlier.lines().map(|name| Scope(name.into()));
        Ok(environment
            .scope
            .clone()
            .into_iter()
            .chain([self.own_scope().0])
            .chain(earlier)
            .collect())
    }

    /// Replaces the binding, or with None removes it.
    pub fn rebind(&self, home: &Home, scope: Option<&Scope>) -> Result<()> {
        let Some(scope) = scope else {
            let files = [
                self.binding(home),
                home.scope_binding(self.main_root()),
                self.earlier_bindings(home),
            ];
            let mut present = files.into_iter().filter(|file| file.exists());
            return present.try_for_each(|file| {
                std::fs::remove_file(&file).map_err(|cause| Error::storage(&file, cause))
            });
        };
        let earlier = read_if_present(&self.earlier_bindings(home))?.unwrap_or_default();
        if let Some(replaced) = read_if_present(&self.binding(home))?
            && !earlier.lines().any(|name| name == replaced.trim())
        {
            files::store(
                &self.earlier_bindings(home),
                format!("{earlier}{}\n", replaced.trim()),
            )?;
        }
        files::store(&self.binding(home), format!("{}\n", scope.0))
    }

    /// Whether hcx has ever stored anything for this repository.
    pub fn has_been_used(&self, home: &Home) -> bool {
        self.binding(home).exists()
    }

    /// Whether `root` is a worktree of this repository, or of another clone of its remote.
    pub fn shares_repository_with(&self, root: &Path) -> bool {
        // An agent can rewrite a copy's remote, so a copy goes by the worktree that it lies in.
        let is_real = root
            .canonicalize()
            .map_or(!root.exists(), |real| real == root);
        if let Some(around) = crate::domain::around_copy(root).filter(|_| is_real) {
            return root == self.root || self.shares_repository_with(around);
        }
        Self::find(root)
            .is_ok_and(|other| other.root == root && other.own_scope() == self.own_scope())
    }

    /// Lists the scopes that it was bound to before, oldest first.
    fn earlier_bindings(&self, home: &Home) -> PathBuf {
        self.binding(home).with_extension("earlier")
    }

    /// Pins the scope, so that a later change of remote or folder name loses nothing.
    pub fn bind(&self, home: &Home, scope: &Scope) -> Result<()> {
        let binding = self.binding(home);
        if binding.exists() {
            Ok(())
        } else {
            self.rebind(home, Some(scope))
        }
    }

    fn binding(&self, home: &Home) -> PathBuf {
        self.common_dir.as_ref().map_or_else(
            || home.scope_binding(&self.root),
            |dir| dir.join("hcx/scope"),
        )
    }

    pub fn main_root(&self) -> &Path {
        match &self.common_dir {
            Some(dir) => dir
                .parent()
                .filter(|_| dir.ends_with(".git"))
                .unwrap_or(dir),
            None => &self.root,
        }
    }

    fn origin(&self) -> Option<Scope> {
        let file = self.common_dir.as_ref()?.join("config");
        let config =
            gix_config::File::from_path_no_includes(file, gix_config::Source::Local).ok()?;
        scope_of_remote(&config.string("remote.origin.url")?.to_string())
    }

    /// Where a path from the working directory lies in the project. Links are followed as far as it exists.
    pub fn locate(&self, written: &str) -> Result<ProjectPath> {
        let absolute = self.cwd.join(written);
        let resolved = absolute.ancestors().find_map(|existing| {
            Some(
                existing
                    .canonicalize()
                    .ok()?
                    .join(absolute.strip_prefix(existing).ok()?),
            )
        });
        resolved
            .and_then(|path| ProjectPath::within(&self.root, &path))
            .ok_or_else(|| {
                let hint = format!("Name a path inside {}.", self.root.display());
                Code::Forbidden.error(format!("{written} leads outside the project."), hint)
            })
    }
}

/// A host's sandbox may leave an empty settings folder in the folders that it may write, and anyone can fill the one in `/tmp`.
fn is_marked(folder: &Path) -> bool {
    folder
        .join(SETTINGS_FOLDER)
        .read_dir()
        .is_ok_and(|mut entries| entries.next().is_some())
        && folder
            .metadata()
            .is_ok_and(|it| !files::is_shared_folder(&it))
}

/// None for a remote on the local disk, which names no project elsewhere.
fn scope_of_remote(remote: &str) -> Option<Scope> {
    let url = gix_url::parse(remote).ok()?;
    let port = url
        .port
        .filter(|&port| Some(port) != url.scheme.default_port());
    let port = port.map(|port| format!(":{port}")).unwrap_or_default();
    let path = url.path.to_string().to_lowercase();
    let path = path.trim_matches('/');
    let host = url.host().filter(|host| !host.is_empty())?.to_lowercase();
    Some(Scope(format!(
        "git:{host}{port}/{}",
        path.strip_suffix(".git").unwrap_or(path)
    )))
}

#[cfg(test)]
mod tests {
    #[test]
    fn spellings_of_a_remote_share_a_scope() {
        for (remote, scope) in [
            (
                "git@Example.com:Team/App.git",
                Some("git:example.com/team/app"),
            ),
            (
                "https://user:secret@example.com:443/team/app.git/",
                Some("git:example.com/team/app"),
            ),
            (
                "ssh://git@example.com:22/team/app",
                Some("git:example.com/team/app"),
            ),
            (
                "ssh://git@example.com:2222/team/app",
                Some("git:example.com:2222/team/app"),
            ),
            ("/srv/git/app.git", None),
            ("file:///srv/git/app.git", None),
        ] {
            assert_eq!(
                super::scope_of_remote(remote)
                    .map(|scope| scope.0)
                    .as_deref(),
                scope,
                "{remote}"
            );
        }
    }
}
