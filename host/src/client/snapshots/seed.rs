//! Sets up the private repository. It starts from a copy of the user's index, so that the files which git already
//! knows need not be read or copied.

use std::fs;
use std::path::{Path, PathBuf};

use super::git::{self, Git};
use super::objects::{self, MAX_KEPT_BYTES};
use crate::domain::{Error, FileMode, ProjectPath, Result};
use crate::os::files;

/// What common tools leave behind. These are left out even where a project's `.gitignore` forgets them, unless git
/// tracks them.
pub const CACHES: [&str; 16] = [
    "__pycache__/",
    "*.pyc",
    ".pytest_cache/",
    ".mypy_cache/",
    ".ruff_cache/",
    ".hypothesis/",
    ".tox/",
    ".venv/",
    "*.egg-info/",
    ".coverage",
    "node_modules/",
    ".nyc_output/",
    ".eslintcache",
    "*.tsbuildinfo",
    ".gradle/",
    ".DS_Store",
];

/// These outrank the project's `.gitattributes`, so that a snapshot holds each file's bytes exactly as they are.
const ATTRIBUTES: &str = "* -text -filter -ident -working-tree-encoding !eol !diff\n";

/// Where the user's repository keeps what is needed here.
struct UsersRepository {
    object_format: String,
    index: PathBuf,
    objects: PathBuf,
    excludes: PathBuf,
}

impl UsersRepository {
    fn find(git: &Git) -> Option<Self> {
        let paths = ["index", "objects", "info/exclude"].map(|name| ["--git-path", name]);
        let found = git::line(
            &git.users(&[&["rev-parse", "--show-object-format"], paths.as_flattened()].concat())
                .ok()?,
        );
        let [object_format, index, objects, excludes] = found.lines().collect::<Vec<_>>()[..]
        else {
            return None;
        };
        Some(Self {
            object_format: object_format.into(),
            index: git.root.join(index),
            objects: git.root.join(objects),
            excludes: git.root.join(excludes),
        })
    }
}

/// Returns the files that git tracks and that must be read after all. `home` is hcx's, which is never part of a snapshot.
pub fn seed(git: &mut Git, home: &Path) -> Result<Vec<Vec<u8>>> {
    let users = UsersRepository::find(git);
    // A first snapshot that was cut off may have left this behind.
    _ = fs::remove_dir_all(&git.dir);
    git.init(users.as_ref().map_or("sha1", |users| &users.object_format))?;
    files::store(&git.dir.join("info/attributes"), ATTRIBUTES)?;
    files::store(
        &git.dir.join("info/exclude"),
        excludes(git, users.as_ref(), home),
    )?;
    let Some(users) = users else {
        return Ok(vec![]);
    };
    git.borrowed = Some(users.objects);
    match copy_index(git, &users.index).and_then(|()| drop_unusable_entries(git)) {
        Ok(dropped) => Ok(dropped),
        // There may be no index yet, or one that is split over several files. Every file is then read.
        Err(_) => {
            _ = fs::remove_file(git.dir.join("index"));
            Ok(git::fields(&git.users(&["ls-files", "-z"])?)
                .map(Vec::from)
                .collect())
        }
    }
}

/// The rules that are not in the worktree. They are copied once, so that a later edit of them hides nothing.
fn excludes(git: &Git, users: Option<&UsersRepository>, home: &Path) -> String {
    let configured = git
        .users(&["config", "--path", "core.excludesFile"])
        .ok()
        .map(|path| git.root.join(git::line(&path)));
    let config_folder = std::env::var_os("XDG_CONFIG_HOME")
        .map(PathBuf::from)
        .or_else(|| Some(std::env::home_dir()?.join(".config")));
    let global = configured.or(config_folder.map(|folder| folder.join("git/ignore")));
    let mut rules = vec![CACHES.join("\n")];
    for file in global.iter().chain(users.map(|users| &users.excludes)) {
        rules.extend(files::read_if_present(file).ok().flatten());
    }
    let home_inside = home
        .canonicalize()
        .ok()
        .and_then(|home| ProjectPath::within(&git.root, &home));
    rules.extend(home_inside.map(|home| format!("/{}/", home.as_str())));
    rules.join("\n") + "\n"
}

/// The copy keeps the index's time, by which git knows which entries are too recent to be trusted.
fn copy_index(git: &Git, index: &Path) -> Result<()> {
    let copy = || {
        let mut from = fs::File::open(index)?;
        let mut to = fs::File::create(git.dir.join("index"))?;
        std::io::copy(&mut from, &mut to)?;
        to.set_modified(from.metadata()?.modified()?)
    };
    copy().map_err(|cause| Error::storage(index, cause))
}

/// Removes the entries that do not stand for the bytes on disk, and returns their names. Those are submodules,
/// conflicts, files that git was told not to look at, and files that a filter or a line-ending rule has converted.
fn drop_unusable_entries(git: &Git) -> Result<Vec<Vec<u8>>> {
    let listed = git.borrowing(&["ls-files", "-z", "--stage", "-v"], b"")?;
    let entries: Vec<_> = git::fields(&listed)
        .filter_map(git::split_name)
        .map(|(about, name)| (plain_object(about), name))
        .collect();
    let sizes = objects::sizes(git, entries.iter().filter_map(|&(object, _)| object))?;
    let mut dropped: Vec<_> =
        git::fields(&git.users(&["ls-files", "-z", "--", ":(exclude,attr:!filter)"])?)
            .map(Vec::from)
            .collect();
    let size_on_disk = |name: &[u8]| {
        git.root
            .join(files::path_of_bytes(name))
            .symlink_metadata()
            .map_or(0, |file| file.len())
    };
    // Reading every large file would take too long, and any digest will do for one whose bytes are not kept.
    dropped.retain(|name| size_on_disk(name) <= MAX_KEPT_BYTES);
    for (object, name) in entries {
        let size = size_on_disk(name);
        let is_usable =
            object.is_some_and(|object| size > MAX_KEPT_BYTES || sizes.get(object) == Some(&size));
        if !is_usable {
            dropped.push(name.into());
        }
    }
    if !dropped.is_empty() {
        git.borrowing(
            &["update-index", "--force-remove", "-z", "--stdin"],
            &git::name_list(&dropped),
        )?;
    }
    Ok(dropped)
}

/// The object of an entry that `ls-files` tags as an ordinary one, and that is a file or a link.
fn plain_object(about: &str) -> Option<&str> {
    match about.split(' ').collect::<Vec<_>>()[..] {
        ["H", mode, object, "0"] if mode.parse::<FileMode>().is_ok() => Some(object),
        _ => None,
    }
}
