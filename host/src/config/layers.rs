//! The files that apply together, from the most trusted to the least.

use super::file::{ADMINISTRATORS_FILE, File, Owner};
use super::{Home, packs};
use crate::domain::Result;

pub(super) fn stack(home: &Home, user: File, project: File) -> Result<Vec<File>> {
    let files = [
        (
            Owner::Administrator,
            File::read(ADMINISTRATORS_FILE.into())?,
        ),
        (Owner::User, user),
        (Owner::Project, project),
    ];
    let mut layers = Vec::new();
    for (owner, file) in files {
        let file = File { owner, ..file };
        let packs = packs::layers_of(home, &file)?;
        layers.push(file);
        layers.extend(packs);
    }
    Ok(layers)
}
