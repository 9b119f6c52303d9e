//! Files: private folders, atomic writes, and the metadata that only Unix has.

use std::fs::{self, DirBuilder, Metadata};
use std::io::{self, ErrorKind, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;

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

/// Gives a file that has been written anew the permissions that it had before, except for whether it can be run.
pub fn restore_permissions(path: &Path, old: &Metadata, is_executable: bool) -> io::Result<()> {
    let plain = old.mode() & 0o666;
    let runnable_by_its_readers = (plain & 0o444) >> 2;
    let mode = if is_executable {
        plain | runnable_by_its_readers
    } else {
        plain
    };
    fs::set_permissions(path, fs::Permissions::from_mode(mode))
}

/// What tells a file from any other, whatever its name. None if there is no such file.
pub fn identity(path: &Path) -> Option<(u64, u64)> {
    path.metadata().ok().map(|file| (file.dev(), file.ino()))
}
