//! Resolves the paths that an agent names, and stores the files at them.

use cap_std::ambient_authority;
use cap_std::fs::Dir;

use super::fingerprint;
use crate::client::machine::Machine;
use crate::config::Project;
use crate::domain::{Code, Error, ProjectPath, Result, Stored};
use crate::protocol::queries::{Locate, Refresh, StoreFiles, StoredFiles};
use crate::store::{Artifacts, Staged};

pub fn locate_prefixes(query: &Locate, machine: &Machine) -> Result<Vec<Vec<ProjectPath>>> {
    let locate = |written: &String| {
        let prefix = ["/**/*", "/**", "/*"]
            .iter()
            .find_map(|glob| written.strip_suffix(glob))
            .unwrap_or(written);
        if prefix.contains(['*', '?']) || prefix.trim().is_empty() {
            let message = format!("writes: {written:?} is not a path prefix.");
            return Code::InvalidArgument.refuse(
                message,
                "Name files or folders. Patterns go in write_patterns.",
            );
        }
        machine.locate(prefix)
    };
    query
        .prefixes
        .iter()
        .map(|list| list.iter().map(locate).collect())
        .collect()
}

pub fn store(query: &StoreFiles, machine: &Machine) -> Result<StoredFiles> {
    if let Some(workspace) = &query.workspace {
        machine.require_own(workspace)?;
    }
    let workspace = query
        .workspace
        .as_ref()
        .map(|it| Project::find(&it.root))
        .transpose()?;
    let root = &workspace.as_ref().unwrap_or(&machine.project).root;
    let staged = query
        .paths
        .iter()
        .map(|written| machine.stage_file(written, workspace.as_ref()))
        .collect::<Result<Vec<_>>>()?;
    let files = Vec::from_iter(
        staged
            .iter()
            .map(|(path, staged)| (path.clone(), staged.content)),
    );
    machine.keep_all(staged.into_iter().map(|(_, staged)| staged).collect())?;
    let changed = query.changed.as_ref().is_some_and(|(prefixes, since)| {
        let watched: Vec<_> = files
            .iter()
            .map(|(path, _)| path)
            .chain(prefixes)
            .cloned()
            .collect();
        fingerprint::changed_since(root, &watched, *since)
    });
    Ok(StoredFiles { files, changed })
}

pub fn refresh(query: &Refresh, machine: &Machine) -> Result<Vec<(ProjectPath, Option<Stored>)>> {
    machine.require_own(&query.workplace)?;
    let changed = query.files.iter().filter_map(|file| {
        match machine.stage_from(&query.workplace.root, &file.path, file.path.as_str()) {
            Ok(staged) if staged.content.sha256 == file.sha256 => None,
            Err(fault) if fault.is_fault() => Some(Err(fault)),
            staged => Some(
                staged
                    .ok()
                    .map(|it| machine.keep(it))
                    .transpose()
                    .map(|it| (file.path.clone(), it)),
            ),
        }
    });
    changed.collect()
}

impl Machine {
    /// Resolves a path that an agent wrote, from its working directory. hcx's replies give paths
    /// from the project's root, so a path that exists only there is taken from the root.
    fn locate(&self, written: &str) -> Result<ProjectPath> {
        let from_root = self.project.root.join(written);
        if !self.project.cwd.join(written).exists() && from_root.exists() {
            return self.project.locate(&from_root.to_string_lossy());
        }
        self.project.locate(written)
    }

    fn stage_file(
        &self,
        written: &str,
        workspace: Option<&Project>,
    ) -> Result<(ProjectPath, Staged)> {
        let path = match workspace {
            // A worker may name a file of its workspace from its own folder, or from the workspace's root.
            Some(workspace) => workspace
                .locate(&self.project.cwd.join(written).to_string_lossy())
                .or_else(|_| workspace.locate(written))?,
            None => self.locate(written)?,
        };
        let root = &workspace.unwrap_or(&self.project).root;
        self.stage_from(root, &path, written)
            .map(|staged| (path, staged))
    }

    fn stage_from(
        &self,
        root: &std::path::Path,
        path: &ProjectPath,
        written: &str,
    ) -> Result<Staged> {
        let unreadable = |cause: std::io::Error| match cause.kind() {
            std::io::ErrorKind::NotFound => Code::NotFound.error(
                format!("There is no file {written}."),
                "Check the path. Leave out files that you deleted.",
            ),
            _ => Code::InvalidArgument.error(
                format!("Cannot read {written}: {cause}."),
                "Name a readable file in the project.",
            ),
        };
        // The file is opened through the root, so that a link which is swapped in after the path
        // was resolved cannot lead outside.
        let root = Dir::open_ambient_dir(root, ambient_authority())
            .map_err(|cause| Error::storage(root, cause))?;
        let metadata = root.metadata(path.as_str()).map_err(unreadable)?;
        if !metadata.is_file() {
            return Code::InvalidArgument.refuse(
                format!("{written} is not a file."),
                "Name each file by itself.",
            );
        }
        Artifacts::require_size(written, metadata.len(), self.environment.max_artifact_bytes)?;
        self.stage(written, root.open(path.as_str()).map_err(unreadable)?)
    }
}
