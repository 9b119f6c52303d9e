//! Gives a copy the ignored files that it needs to run.
//!
//! A shared folder is a real folder of links to the original's entries. One link to the whole would run the original's code, through a
//! package's link to itself or Python's editable install, and would leave tools nowhere to write their caches.

use std::path::Path;
use std::{fs, io};

use crate::config::Isolation;
use crate::domain::{Error, ProjectPath, Result};
use crate::os::files::make_link;

/// A larger file is a program, and names no path of the project's.
const MAX_REWRITTEN_BYTES: u64 = 1 << 20;

struct Furnisher<'a> {
    main: &'a Path,
    copy: &'a Path,
    is_denied: &'a dyn Fn(&ProjectPath) -> bool,
}

/// A path that is missing, denied, or reached through a link is passed over, since a project can name only what is its own.
pub fn furnish(
    main: &Path,
    copy: &Path,
    needs: &Isolation,
    is_denied: &dyn Fn(&ProjectPath) -> bool,
) -> Result<()> {
    let furnisher = Furnisher {
        main,
        copy,
        is_denied,
    };
    for (paths, is_shared) in [(&needs.copy, false), (&needs.share, true)] {
        for path in paths
            .iter()
            .filter(|path| !is_denied(path) && !path.contains(&ProjectPath::root()))
        {
            let [from, to] = [main, copy].map(|root| root.join(path.as_str()));
            if from.canonicalize().is_ok_and(|real| real == from)
                && !copy.starts_with(&from)
                && !to
                    .ancestors()
                    .take_while(|it| *it != copy)
                    .any(Path::is_symlink)
            {
                let added = to
                    .parent()
                    .map_or(Ok(()), fs::create_dir_all)
                    .and_then(|()| furnisher.add(&from, &to, is_shared));
                added.map_err(|cause| Error::storage(&to, cause))?;
            }
        }
    }
    Ok(())
}

impl Furnisher<'_> {
    fn add(&self, from: &Path, to: &Path, is_shared: bool) -> io::Result<()> {
        if !from.is_dir() {
            return if to.exists() || !from.is_file() {
                Ok(())
            } else {
                fs::copy(from, to).map(drop)
            };
        }
        fs::create_dir_all(to)?;
        let in_python = from
            .ancestors()
            .take(4)
            .any(|folder| folder.join("pyvenv.cfg").exists());
        for entry in fs::read_dir(from)? {
            let entry = entry?;
            let (from, to, name, kind) = (
                entry.path(),
                to.join(entry.file_name()),
                entry.file_name(),
                entry.file_type()?,
            );
            let name = name.to_string_lossy();
            let is_cache = name.starts_with(".vite") || [".cache", "__pycache__"].contains(&&*name);
            let is_entered = match in_python {
                true => {
                    ["bin", "lib", "lib64", "site-packages"].contains(&&*name)
                        || name.starts_with("python3")
                }
                false => name == ".bin" || name.starts_with('@'),
            };
            if is_cache
                || to.is_symlink()
                || to.is_file()
                || ProjectPath::within(self.main, &from).is_some_and(|path| (self.is_denied)(&path))
            {
                continue;
            } else if kind.is_symlink() {
                let target = fs::read_link(&from)?;
                make_link(
                    target
                        .strip_prefix(self.main)
                        .map_or(target.clone(), |inside| self.copy.join(inside)),
                    &to,
                )?;
            } else if !is_shared || kind.is_dir() && (is_entered || to.exists()) {
                self.add(&from, &to, is_shared)?;
            } else if let Some(text) = self.naming_the_original(&from) {
                fs::write(
                    &to,
                    text.replace(&*self.main.to_string_lossy(), &self.copy.to_string_lossy()),
                )?;
                fs::set_permissions(&to, entry.metadata()?.permissions())?;
            } else {
                make_link(&from, &to)?;
            }
        }
        Ok(())
    }

    /// The text of a script or a `.pth` file that has the original's path in it.
    fn naming_the_original(&self, file: &Path) -> Option<String> {
        file.metadata()
            .ok()
            .filter(|it| it.is_file() && it.len() <= MAX_REWRITTEN_BYTES)?;
        fs::read_to_string(file)
            .ok()
            .filter(|text| text.contains(&*self.main.to_string_lossy()))
    }
}
