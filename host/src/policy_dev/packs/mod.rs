//! Fetching a pack, and keeping the copy that the settings read.

pub mod repository;

use std::path::Path;

use toml_edit::{DocumentMut, value};

use crate::config::packs::{PACK_FILE, Pin, stays_inside};
use crate::config::{Home, PolicySource, PolicySpec, Settings, parse_toml};
use crate::domain::{Code, Digest, Error, Result};
use crate::os::files::{read_if_present, write_atomically};
use crate::policy::Policy;
use repository::Repository;

/// The pack's settings, with a digest for each component. Its author may leave those out, since the commit pins the bytes.
fn pinned_settings(folder: &Path) -> Result<String> {
    let path = folder.join(PACK_FILE);
    let Some(text) = read_if_present(&path)? else {
        return Code::InvalidArgument.refuse(
            format!("That is no policy pack: it has no {PACK_FILE} at its top."),
            "Start one with `hcx policy new --pack`.",
        );
    };
    parse_toml::<serde::de::IgnoredAny>(PACK_FILE.as_ref(), &text)?;
    let mut document: DocumentMut = text.parse().map_err(|cause| Error::storage(&path, cause))?;
    let policies = document
        .get_mut("policies")
        .and_then(|it| it.as_table_like_mut());
    for entry in policies
        .into_iter()
        .flat_map(|it| it.iter_mut())
        .filter_map(|(_, entry)| entry.as_table_like_mut())
    {
        let component = entry
            .get("path")
            .and_then(|it| it.as_str())
            .map(Path::new)
            .filter(|path| stays_inside(path));
        if let Some(component) = component.filter(|_| !entry.contains_key("sha256")) {
            let bytes = PolicySource::read_file(&folder.join(component)).map_err(|_| {
                Code::InvalidArgument.error(
                    format!(
                        "The pack names {}, which is not in it.",
                        component.display()
                    ),
                    "Build it, and commit it to the pack.",
                )
            })?;
            entry.insert("sha256", value(Digest::of(bytes).to_string()));
        }
    }
    Ok(document.to_string())
}

/// The policies that the pack in this folder adds or configures, each of which must load.
pub fn policies_in(home: &Home, folder: &Path) -> Result<Vec<Policy>> {
    let defaults = Settings::defaults()?.policies;
    let specs = Settings::of_pack(folder, &pinned_settings(folder)?)?.policies;
    let load = |spec: &PolicySpec| {
        let policy = Policy::load(home, spec);
        match policy.fault() {
            Some(fault) => Code::InvalidArgument.refuse(
                format!("The pack's policy {} does not load: {fault}.", spec.name),
                "Correct it in the pack.",
            ),
            None => Ok(policy),
        }
    };
    specs
        .iter()
        .filter(|spec| !defaults.contains(spec))
        .map(load)
        .collect()
}

/// Puts the pinned commit's files in their place, once they have been found sound. A reader sees all of them or none.
pub fn install(
    home: &Home,
    repository: &Repository,
    pin: &Pin,
    named_in: &Path,
) -> Result<Vec<Policy>> {
    let folder = pin.folder(home, named_in);
    if let Ok(policies) = policies_in(home, &folder) {
        return Ok(policies);
    }
    let failed = |cause| Error::storage(&folder, cause);
    let store = folder.parent().unwrap_or(&folder);
    let scratch = std::fs::create_dir_all(store)
        .and_then(|()| tempfile::tempdir_in(store))
        .map_err(failed)?;
    let draft = scratch.path().join("pack");
    std::fs::create_dir(&draft).map_err(failed)?;
    repository.check_out(&pin.commit, &draft)?;

    // The scratch folder's name would mean nothing to the pack's author.
    policies_in(home, &draft).map_err(|error| Error {
        message: format!(
            "In the pack's commit {:.12}: {}",
            pin.commit.to_string(),
            error.message.replace(&format!("{}/", draft.display()), "")
        ),
        ..error
    })?;
    write_atomically(&draft.join(PACK_FILE), pinned_settings(&draft)?.as_bytes())
        .map_err(failed)?;
    // A damaged copy makes way. If another process has put a sound one there meanwhile, that serves as well.
    _ = std::fs::rename(&folder, scratch.path().join("damaged"));
    if let Err(cause) = std::fs::rename(&draft, &folder)
        && !folder.exists()
    {
        return Err(failed(cause));
    }
    policies_in(home, &folder)
}
