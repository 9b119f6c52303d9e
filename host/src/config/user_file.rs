//! The edits that commands make to the user's own settings.

use serde::Serialize;
use toml_edit::{DocumentMut, Item, Table, TableLike};

use super::edits::{Edits, edit_text};
use super::{Home, Project};
use crate::domain::{Period, Result};
use crate::os::files;

/// Appends to the list `key` of the project's table, unless it is there already.
pub fn add(home: &Home, project: &Project, key: &str, entry: &impl Serialize) -> Result<()> {
    edit_users_file(home, |document| {
        let entry = entry
            .serialize(toml_edit::ser::ValueSerializer::new())
            .map_err(|cause| cause.to_string())?;
        let table = table_in(
            table_in(document.as_table_mut(), "projects")?,
            &project.main_root().to_string_lossy(),
        )?;
        let list = table
            .entry(key)
            .or_insert(toml_edit::value(toml_edit::Array::new()));
        let list = list
            .as_array_mut()
            .ok_or(format!("{key} is not a list in brackets"))?;
        if list
            .iter()
            .all(|known| known.to_string().trim() != entry.to_string())
        {
            list.push(entry);
        }
        Ok(())
    })
}

/// Sets a limit on each period's cost.
pub fn limit_cost(home: &Home, limits: &[(Period, f64)]) -> Result<()> {
    edit_users_file(home, |document| {
        limits.iter().try_for_each(|(period, usd)| {
            table_in(
                table_in(document.as_table_mut(), "budget")?,
                &period.to_string(),
            )?
            .insert("cost_usd", toml_edit::value(*usd));
            Ok(())
        })
    })
}

fn edit_users_file(
    home: &Home,
    change: impl Fn(&mut DocumentMut) -> Result<(), String>,
) -> Result<()> {
    let append = |text: &str| {
        let mut document: DocumentMut = text
            .parse()
            .map_err(|cause: toml_edit::TomlError| cause.to_string())?;
        change(&mut document).map(|()| document.to_string())
    };
    files::create_folder(&home.root)?;
    let file = home.settings_file();
    Edits::apply(false, |edits| {
        let text = edits.read(&file)?.unwrap_or_default();
        edits.write(&file, Some(&edit_text(&file, &text, append)?))
    })
    .map(drop)
}

/// The table of this name, which is made if there is none.
pub fn table_in<'a>(
    parent: &'a mut dyn TableLike,
    key: &str,
) -> Result<&'a mut dyn TableLike, String> {
    if !parent.contains_key(key) {
        let mut table = Table::new();
        table.set_implicit(true);
        parent.insert(key, table.into());
    }
    parent
        .get_mut(key)
        .and_then(Item::as_table_like_mut)
        .ok_or_else(|| format!("{key} is not a table"))
}
