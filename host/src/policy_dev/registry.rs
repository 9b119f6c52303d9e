//! Adds a component to a settings file, or takes one out, keeping the rest of the file as it was written.

use std::path::{Path, PathBuf};

use serde_json::{Map, Value};
use toml_edit::{DocumentMut, Item, Table, TableLike, value};

use crate::config::edits::{Edits, edit_text};
use crate::config::{Mode, PolicySource, PolicySpec, Settings, parse_toml};
use crate::domain::{Code, Error, Result};
use crate::os::files::{read_if_present, write_atomically};
use crate::policy::Policy;

fn place_of(name: &str) -> String {
    format!("policies/{name}.wasm")
}

fn change_policies(
    file: &Path,
    edits: &mut Edits,
    change: impl FnOnce(&mut dyn TableLike) -> Result<(), String>,
) -> Result<()> {
    let text = edit_text(file, &edits.read(file)?.unwrap_or_default(), |text| {
        let mut document: DocumentMut = text
            .parse()
            .map_err(|cause: toml_edit::TomlError| cause.to_string())?;
        let mut implicit = Table::new();
        implicit.set_implicit(true);
        change(
            document
                .entry("policies")
                .or_insert(implicit.into())
                .as_table_like_mut()
                .ok_or("policies is not a table")?,
        )?;
        Ok(document.to_string())
    })?;
    edits.write(file, Some(&text))
}

/// What `file` already says of the policy: its entry, as JSON.
pub fn entry(file: &Path, name: &str) -> Result<Value> {
    let text = read_if_present(file)?.unwrap_or_default();
    Ok(parse_toml::<Value>(file, &text)?["policies"][name].clone())
}

/// Copies the component beside `file` and pins it there. What is not given stays as it was. Returns the copy's path.
pub fn add(
    file: &Path,
    policy: &Policy,
    mode: Option<Mode>,
    settings: Option<Map<String, Value>>,
) -> Result<PathBuf> {
    let PolicySpec {
        name,
        source: PolicySource::File {
            path: source,
            sha256,
        },
        ..
    } = &policy.spec
    else {
        return Code::InvalidArgument.refuse(
            "A built-in policy needs no adding.",
            "Set its mode in the settings.",
        );
    };
    let is_plain = name.starts_with(char::is_alphanumeric)
        && name.len() <= 64
        && name
            .chars()
            .all(|c| c.is_alphanumeric() || "-_".contains(c));
    if !is_plain || Settings::is_built_in(name) {
        return Code::InvalidArgument.refuse(
            format!("{name:?} cannot name your policy."),
            "Pass --name with letters, digits, `-` and `_`, unlike a built-in's.",
        );
    }
    let copy = file.with_file_name(place_of(name));
    Edits::apply(false, |edits| {
        change_policies(file, edits, |policies| {
            if !policies.contains_key(name) {
                policies.insert(name, Table::new().into());
            }
            let entry = policies
                .get_mut(name)
                .and_then(Item::as_table_like_mut)
                .ok_or(format!("policies.{name} is not a table"))?;
            let mode = mode
                .or((!entry.contains_key("mode")).then(Mode::default))
                .map(|mode| ("mode", value(mode.to_string())));
            let settings = settings.map(|it| {
                serde::Serialize::serialize(&it, toml_edit::ser::ValueSerializer::new())
                    .map(|it| ("settings", value(it)))
            });
            let settings = settings
                .transpose()
                .map_err(|cause| format!("the settings have no TOML form: {cause}"))?;
            for (key, mut item) in [
                ("path", value(place_of(name))),
                ("sha256", value(sha256.to_string())),
            ]
            .into_iter()
            .chain(mode)
            .chain(settings)
            {
                let old = entry.entry(key).or_insert(item.clone());
                if let (Some(old), Some(new)) = (old.as_value(), item.as_value_mut()) {
                    *new.decor_mut() = old.decor().clone();
                }
                *old = item;
            }
            Ok(())
        })?;
        let copied = std::fs::create_dir_all(file.with_file_name("policies"))
            .and_then(|()| write_atomically(&copy, &std::fs::read(source)?));
        copied.map_err(|cause| Error::storage(&copy, cause))
    })?;
    Ok(copy)
}

pub fn remove(file: &Path, name: &str) -> Result<()> {
    let entry = entry(file, name)?;
    if Settings::is_built_in(name) {
        return Code::InvalidArgument.refuse(
            format!("{name} is built in."),
            format!("Switch it off with policies.{name}.mode = \"off\"."),
        );
    }
    if entry.is_null() {
        return Code::NotFound.refuse(
            format!("{} has no policy {name:?}.", file.display()),
            "`hcx policy list` shows them; --user reaches your own.",
        );
    }
    Edits::apply(false, |edits| {
        change_policies(file, edits, |policies| {
            policies.remove(name);
            Ok(())
        })
    })?;
    // A component that lies anywhere else is not hcx's copy.
    if entry["path"] == place_of(name) && !name.contains('/') {
        _ = std::fs::remove_file(file.with_file_name(place_of(name)));
    }
    Ok(())
}
