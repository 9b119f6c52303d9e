//! Policy packs: git repositories of settings and components, each pinned to a commit by the file that names it.
//!
//! This only reads the copies that `hcx policy fetch` has made. Nothing here runs git, so no hook waits for a network.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

use super::Home;
use super::file::{ADMINISTRATORS_FILE, File, Owner};
pub use super::pin::{CommitId, Pin};
use super::settings::Mode;
use crate::domain::Result;
use crate::os::files::read_if_present;

/// The settings file at the top of a pack.
pub const PACK_FILE: &str = "hcx.toml";

impl Pin {
    /// The packs that a settings file names.
    pub fn all_in(file: &Path) -> Result<BTreeMap<String, Self>> {
        Ok(File::read(file.into())?.packs)
    }

    /// Where the copy is for the settings file that names it. An administrator's is where the user cannot change it.
    pub fn folder(&self, home: &Home, named_in: &Path) -> PathBuf {
        let store = if named_in == ADMINISTRATORS_FILE {
            named_in.with_file_name("packs")
        } else {
            home.root.join("packs")
        };
        store.join(self.commit.to_string())
    }
}

/// The packs that `file` names, each as one more file of the same owner.
pub(super) fn layers_of(home: &Home, file: &File) -> Result<Vec<File>> {
    let mut layers = Vec::new();
    for (name, pin) in file.packs.iter().filter(|(_, pin)| pin.mode != Mode::Off) {
        let path = pin.folder(home, &file.path).join(PACK_FILE);
        let mut layer = match read_if_present(&path)? {
            Some(text) => parse(path, &text)?,
            None => File {
                path,
                is_missing: true,
                ..File::default()
            },
        };
        if pin.mode == Mode::Monitor {
            layer = monitored(layer);
        }
        layers.push(File {
            owner: file.owner,
            pack: Some(name.clone()),
            ..layer
        });
    }
    Ok(layers)
}

/// Reads a pack's settings. What runs a program outside the sandbox, or sends data elsewhere, is not for a pack to set.
pub(super) fn parse(path: PathBuf, text: &str) -> Result<File> {
    let file = File {
        owner: Owner::User,
        ..File::parse(path, text)?
    };
    let keys = [
        ("packs", !file.packs.is_empty()),
        ("sandbox", file.sandbox.exempt.is_some()),
        ("notify", !file.notify.is_empty()),
        ("server", file.server.is_some()),
        ("scopes", !file.scopes.is_empty()),
        ("projects", !file.projects.is_empty()),
        ("history", file.history != Default::default()),
    ];
    if let Some((key, _)) = keys.into_iter().find(|(_, is_set)| *is_set) {
        return Err(file.invalid(
            format!("a pack cannot set {key}"),
            "Take it out of the pack.",
        ));
    }
    if let Some(path) = file
        .policies
        .values()
        .filter_map(|entry| entry.path.as_ref())
        .find(|path| !stays_inside(path))
    {
        return Err(file.invalid(
            format!("{} is outside the pack", path.display()),
            "Commit the component in the pack.",
        ));
    }
    Ok(file)
}

pub fn stays_inside(path: &Path) -> bool {
    path.components()
        .all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
}

/// Entries for built-in policies are dropped, since monitor mode would weaken those and not just watch them.
fn monitored(mut file: File) -> File {
    file.policies
        .retain(|_, entry| entry.path.is_some() && entry.mode != Some(Mode::Off));
    for entry in file.policies.values_mut() {
        entry.mode = Some(Mode::Monitor);
    }
    File {
        path: file.path,
        policies: file.policies,
        rules: file.rules,
        presets: file.presets,
        is_missing: file.is_missing,
        is_monitored: true,
        ..File::default()
    }
}
