//! Files: private folders, atomic writes, and the metadata that only Unix has.

use std::fs::{self, DirBuilder, Metadata};
use std::io::{self, ErrorKind, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use rustix::fs::OFlags;

use crate::domain::{Code, Error, Result, Timestamp};

/// Reads a text file, or returns None if there is none. The file may be anything, since a project
/// can link it to a device or a pipe.
pub fn read_if_present(path: &Path) -> Result<Option<String>> {
    const MAX_BYTES: u64 = 16 << 20;
    // Opening a pipe would otherwise wait for a writer.
    let opened = fs::File::options()
        .read(true)
        .custom_flags(OFlags::NONBLOCK.bits().cast_signed())
        .open(path);
    match opened.and_then(|file| io::read_to_string(io::Read::take(file, MAX_BYTES + 1))) {
        Ok(text) if text.len() as u64 > MAX_BYTES => Code::TooLarge.refuse(
            format!("{} is over {MAX_BYTES} bytes.", path.display()),
            "Check that it is the right file.",
        ),
        Ok(text) => Ok(Some(text)),
        Err(cause) if matches!(cause.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            Ok(None)
        }
        Err(cause) if cause.kind() == ErrorKind::InvalidData => Err(Error {
            hint: "Save it as UTF-8.".into(),
            ..Error::storage(path, cause)
        }),
        Err(cause) => Err(Error::storage(path, cause)),
    }
}

/// Reads one of hcx's own files. None if there is none.
pub fn read_json<T: serde::de::DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    match fs::read(path) {
        Ok(bytes) => serde_json::from_slice(&bytes)
            .map(Some)
            .map_err(|cause| Error::storage(path, cause)),
        Err(cause) if matches!(cause.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            Ok(None)
        }
        Err(cause) => Err(Error::storage(path, cause)),
    }
}

/// Reads each `.json` file in a folder, in no order.
pub fn read_all_json<T: serde::de::DeserializeOwned>(folder: &Path) -> Result<Vec<(PathBuf, T)>> {
    let files = entries(folder).filter(|file| file.extension().is_some_and(|kind| kind == "json"));
    files
        .filter_map(|file| Some(read_json(&file).transpose()?.map(|value| (file, value))))
        .collect()
}

/// A folder that is missing, or cannot be read, has none.
pub fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder)
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path())
}

/// Replaces a file so that a reader sees all of the old content or all of the new. The old file's
/// permissions are kept.
pub fn write_atomically(path: &Path, content: &[u8]) -> io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    let mut file = tempfile::Builder::new()
        .permissions(fs::Permissions::from_mode(0o666))
        .tempfile_in(folder)?;
    if let Ok(old) = fs::metadata(path) {
        file.as_file().set_permissions(old.permissions())?;
    }
    file.write_all(content)?;
    file.as_file().sync_data()?;
    file.persist(path)?;
    Ok(())
}

pub fn create_folder(folder: &Path) -> Result<()> {
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(folder)
        .map_err(|cause| Error::storage(folder, cause))
}

/// Opens one of hcx's own files to read it and add to it.
pub fn open_to_append(path: &Path) -> Result<fs::File> {
    create_folder(path.parent().unwrap_or(path))?;
    fs::File::options()
        .read(true)
        .append(true)
        .create(true)
        .open(path)
        .map_err(|cause| Error::storage(path, cause))
}

/// Opens one of hcx's own files to read it and then [`rewrite`] it.
pub fn open_to_rewrite(path: &Path) -> Result<fs::File> {
    create_folder(path.parent().unwrap_or(path))?;
    fs::File::options()
        .read(true)
        .write(true)
        .create(true)
        .truncate(false)
        .open(path)
        .map_err(|cause| Error::storage(path, cause))
}

pub fn rewrite(file: &fs::File, content: &[u8]) -> io::Result<()> {
    std::os::unix::fs::FileExt::write_all_at(file, content, 0)?;
    file.set_len(content.len() as u64)
}

/// Writes one of hcx's own files, in a folder that only the user can enter.
pub fn store(path: &Path, content: impl AsRef<[u8]>) -> Result<()> {
    create_folder(path.parent().unwrap_or(path))?;
    write_atomically(path, content.as_ref()).map_err(|cause| Error::storage(path, cause))
}

pub fn make_executable(path: &Path) -> Result<()> {
    fs::set_permissions(path, fs::Permissions::from_mode(0o700))
        .map_err(|cause| Error::storage(path, cause))
}

/// Whether anyone may add files to the folder and only remove their own, as in `/tmp`.
pub fn is_shared_folder(folder: &Metadata) -> bool {
    const STICKY: u32 = 0o1000;
    folder.mode() & STICKY != 0
}

/// The parts of a file's mode that git tracks: its type, and whether its owner may run it.
pub fn tracked_mode(file: &Metadata) -> u32 {
    file.mode() & 0o170_100
}

/// When the file's content, name or mode last changed. Unlike the modification time, no program can set this.
pub fn changed_at(file: &Metadata) -> Timestamp {
    Timestamp(file.ctime() * 1000 + file.ctime_nsec() / 1_000_000)
}

/// When the file's content was last written, in seconds and nanoseconds since the Unix epoch.
pub fn modified_at(file: &Metadata) -> (i64, i64) {
    (file.mtime(), file.mtime_nsec())
}

/// The path whose name is these bytes, as git prints them.
pub fn path_of_bytes(name: &[u8]) -> &Path {
    Path::new(std::ffi::OsStr::from_bytes(name))
}

/// What the file system says of a file. While this stays the same, so do the file's bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Stamp {
    pub inode: u64,
    pub mode: u32,
    pub size: u64,
    /// The times are in nanoseconds since the Unix epoch. This one is 0 where the disk does not record it.
    pub born: i64,
    pub modified: i64,
    pub changed: i64,
}

impl Stamp {
    pub fn of(file: &Metadata) -> Self {
        let nanoseconds =
            |seconds: i64, rest| seconds.saturating_mul(1_000_000_000).saturating_add(rest);
        let born = file
            .created()
            .ok()
            .and_then(|it| it.duration_since(std::time::UNIX_EPOCH).ok());
        Self {
            inode: file.ino(),
            mode: file.mode(),
            size: file.len(),
            born: born.map_or(0, |it| it.as_nanos() as i64),
            modified: nanoseconds(file.mtime(), file.mtime_nsec()),
            changed: nanoseconds(file.ctime(), file.ctime_nsec()),
        }
    }

    /// None if there is nothing at the path. A link is not followed.
    pub fn at(path: &Path) -> Option<Self> {
        path.symlink_metadata().ok().map(|file| Self::of(&file))
    }

    pub fn is_folder(&self) -> bool {
        self.mode & 0o170_000 == 0o040_000
    }

    /// What stays the same when the file is moved. An inode's number alone is soon given to another file.
    pub fn identity(&self) -> (u64, i64) {
        let lacks_birth = self.born == 0 && !self.is_folder();
        (
            self.inode,
            if lacks_birth {
                self.modified
            } else {
                self.born
            },
        )
    }

    /// Whether this is the same file with the same bytes, though it may have been renamed.
    pub fn is_unedited(&self, earlier: &Self) -> bool {
        Self {
            changed: earlier.changed,
            ..*self
        } == *earlier
    }
}

/// Makes a file that nobody else can read until it is whole, and flushes it. It gets the owner of `like`, if it can.
pub fn create_with_mode(
    path: &Path,
    content: &[u8],
    permissions: u32,
    like: &Path,
) -> io::Result<()> {
    let mut file = fs::File::options()
        .write(true)
        .create_new(true)
        .mode(0o600)
        .open(path)?;
    file.write_all(content)?;
    if let Ok(like) = like.symlink_metadata() {
        _ = std::os::unix::fs::fchown(&file, Some(like.uid()), Some(like.gid()));
    }
    // A disk that has no permissions, such as a FAT one, refuses this.
    _ = file.set_permissions(fs::Permissions::from_mode(permissions));
    file.sync_data()
}

pub fn create_link(path: &Path, target: &[u8]) -> io::Result<()> {
    std::os::unix::fs::symlink(path_of_bytes(target), path)
}

pub fn set_permissions(path: &Path, permissions: u32) -> io::Result<()> {
    fs::set_permissions(path, fs::Permissions::from_mode(permissions))
}

/// Renames a file, and fails if the new name is taken.
pub fn rename_to_free_name(from: &Path, to: &Path) -> io::Result<()> {
    use rustix::fs::{CWD, RenameFlags};
    use rustix::io::Errno;
    match rustix::fs::renameat_with(CWD, from, CWD, to, RenameFlags::NOREPLACE) {
        // Some network and FUSE disks cannot do both in one step.
        Err(Errno::INVAL | Errno::NOTSUP) if Stamp::at(to).is_none() => fs::rename(from, to),
        outcome => Ok(outcome?),
    }
}

/// What tells a file from any other, whatever its name. None if there is no such file.
pub fn identity(path: &Path) -> Option<(u64, u64)> {
    path.metadata().ok().map(|file| (file.dev(), file.ino()))
}

pub fn make_link(target: impl AsRef<Path>, at: &Path) -> std::io::Result<()> {
    std::os::unix::fs::symlink(target, at)
}

/// Fails if the file is a link.
pub fn open_in_place(path: &Path) -> std::io::Result<std::fs::File> {
    use rustix::fs::{Mode, OFlags};
    Ok(rustix::fs::open(
        path,
        OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::CLOEXEC,
        Mode::empty(),
    )?
    .into())
}
