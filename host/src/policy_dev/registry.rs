//! Adds a component or a pack to a settings file, or takes one out, keeping the rest of the file as it was written.

use std::path::{Path, PathBuf};

use serde_json::{Map, Value};
use toml_edit::{DocumentMut, Item, Table, TableLike, value};

use crate::config::edits::{Edits, edit_text};
use crate::config::packs::Pin;
use crate::config::{Home, Mode, PolicySource, PolicySpec, Settings, parse_toml};
use crate::domain::{Code, Error, Result};
use crate::os::files::{read_if_present, write_atomically};
use crate::policy::Policy;

fn place_of(name: &str) -> String {
    format!("policies/{name}.wasm")
}

fn change_table(
    key: &str,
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
                .entry(key)
                .or_insert(implicit.into())
                .as_table_like_mut()
                .ok_or(format!("{key} is not a table"))?,
        )?;
        Ok(document.to_string())
    })?;
    edits.write(file, Some(&text))
}

fn entry_in<'a>(table: &'a mut dyn TableLike, name: &str) -> Result<&'a mut dyn TableLike, String> {
    if !table.contains_key(name) {
        table.insert(name, Table::new().into());
    }
    table
        .get_mut(name)
        .and_then(Item::as_table_like_mut)
        .ok_or(format!("{name} is not a table"))
}

/// Keeps the comment beside the old value.
fn set(entry: &mut dyn TableLike, key: &str, mut item: Item) {
    let old = entry.entry(key).or_insert(item.clone());
    if let (Some(old), Some(new)) = (old.as_value(), item.as_value_mut()) {
        *new.decor_mut() = old.decor().clone();
    }
    *old = item;
}

fn is_plain(name: &str) -> bool {
    name.starts_with(char::is_alphanumeric)
        && name.len() <= 64
        && name
            .chars()
            .all(|c| c.is_alphanumeric() || "-_".contains(c))
}

/// Writes the pin, and takes it back if the pack does not fit the other settings.
pub fn pin(home: &Home, file: &Path, name: &str, pin: &Pin) -> Result<()> {
    if !is_plain(name) {
        return Code::InvalidArgument.refuse(
            format!("{name:?} cannot name a pack."),
            "Pass --name with letters, digits, `-` and `_`.",
        );
    }
    let written = Edits::apply(false, |edits| {
        change_table("packs", file, edits, |packs| {
            let entry = entry_in(packs, name)?;
            set(entry, "url", value(&pin.url));
            set(entry, "commit", value(pin.commit.to_string()));
            match &pin.rev {
                Some(rev) => set(entry, "rev", value(rev)),
                None => _ = entry.remove("rev"),
            }
            set(entry, "mode", value(pin.mode.to_string()));
            Ok(())
        })?;
        Settings::check_file(home, file)
    });
    written.map(drop)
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
    if !is_plain(name) || Settings::is_built_in(name) {
        return Code::InvalidArgument.refuse(
            format!("{name:?} cannot name your policy."),
            "Pass --name with letters, digits, `-` and `_`, unlike a built-in's.",
        );
    }
    let copy = file.with_file_name(place_of(name));
    Edits::apply(false, |edits| {
        change_table("policies", file, edits, |policies| {
            let entry = entry_in(policies, name)?;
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
            for (key, item) in [
                ("path", value(place_of(name))),
                ("sha256", value(sha256.to_string())),
            ]
            .into_iter()
            .chain(mode)
            .chain(settings)
            {
                set(entry, key, item);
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
    let text = read_if_present(file)?.unwrap_or_default();
    if entry["path"].is_null() && !parse_toml::<Value>(file, &text)?["packs"][name].is_null() {
        let unpin = |packs: &mut dyn TableLike| {
            packs.remove(name);
            Ok(())
        };
        return Edits::apply(false, |edits| change_table("packs", file, edits, unpin)).map(drop);
    }
    if Settings::is_built_in(name) {
        return Code::InvalidArgument.refuse(
            format!("{name} is built in."),
            format!("Switch it off with policies.{name}.mode = \"off\"."),
        );
    }
    if entry.is_null() {
        return Code::NotFound.refuse(
            format!("{} has no policy {name:?}.", file.display()),
            "`hcx config` shows the components and the packs; --user reaches your own.",
        );
    }
    Edits::apply(false, |edits| {
        change_table("policies", file, edits, |policies| {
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
