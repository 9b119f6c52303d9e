//! Content-addressed files: where content is staged, and where a SQLite ledger keeps it.

use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, SystemTime};

use cap_std::ambient_authority;
use cap_std::fs::Dir;
use sha2::{Digest as _, Sha256};
use tempfile::{NamedTempFile, TempPath};

use crate::config::Home;
use crate::domain::{Code, Digest, Error, Result, Stored};
use crate::os::files;

pub struct Artifacts {
    folder: PathBuf,
}

/// Content that is on disk but not in the store. Dropping it leaves nothing behind.
pub struct Staged {
    draft: TempPath,
    pub content: Stored,
}

impl Staged {
    pub fn read(&self) -> Result<Vec<u8>> {
        std::fs::read(&self.draft).map_err(|cause| Error::storage(&self.draft, cause))
    }
}

impl Artifacts {
    pub fn of(home: &Home) -> Self {
        Self {
            folder: home.artifacts.clone(),
        }
    }

    /// Copies in `content`, which `name` describes in errors.
    pub fn stage(&self, name: &str, content: impl Read, max_bytes: u64) -> Result<Staged> {
        files::create_folder(&self.folder)?;
        let failed = |cause| Error::storage(&self.folder, cause);
        let mut draft = NamedTempFile::new_in(&self.folder).map_err(failed)?;
        let (sha256, size) =
            copy_hashing(content.take(max_bytes + 1), &mut draft).map_err(failed)?;
        Self::require_size(name, size, max_bytes)?;
        draft.as_file().sync_data().map_err(failed)?;
        Ok(Staged {
            draft: draft.into_temp_path(),
            content: Stored { sha256, size },
        })
    }

    pub fn require_size(name: &str, size: u64, max_bytes: u64) -> Result<()> {
        if size <= max_bytes {
            return Ok(());
        }
        let message = format!("{name} is over the artifact limit of {max_bytes} bytes.");
        Code::TooLarge.refuse(
            message,
            "Leave it out or split it. The user can raise HCX_MAX_ARTIFACT_BYTES.",
        )
    }

    /// Moves staged content into the store, ahead of the row that makes it visible.
    pub fn keep(&self, staged: Staged) -> Result<Stored> {
        let place = place_of(staged.content.sha256);
        let moved = Dir::open_ambient_dir(&self.folder, ambient_authority()).and_then(|store| {
            store.create_dir_all(place.parent().unwrap_or(&place))?;
            store.rename(staged.draft.file_name().unwrap_or_default(), &store, &place)
        });
        moved.map_err(|cause| Error::storage(&self.folder.join(&place), cause))?;
        Ok(staged.content)
    }

    pub fn path_of(&self, sha256: Digest) -> PathBuf {
        self.folder.join(place_of(sha256))
    }

    /// Reads from `offset` on. The whole content is checked against its digest first.
    pub fn open(&self, sha256: Digest, size: u64, offset: u64) -> Result<impl Read + use<>> {
        let place = place_of(sha256);
        let opened = Dir::open_ambient_dir(&self.folder, ambient_authority()).and_then(|store| {
            let mut file = store.open(&place)?;
            if file.metadata()?.len() != size || !is_whole(&mut file, sha256, offset > 0)? {
                return Err(io::Error::other(
                    "its content no longer matches its SHA-256",
                ));
            }
            file.seek(SeekFrom::Start(offset))?;
            Ok(file)
        });
        let hint = "Storing the same content again with artifact_put repairs it.".into();
        opened.map_err(|cause| Error {
            hint,
            ..Error::storage(&self.folder.join(&place), cause)
        })
    }
}

/// An artifact is read in many small pieces, so for `is_later_piece` an earlier check by this process still counts if
/// the file has not been written since.
fn is_whole(
    file: &mut cap_std::fs::File,
    sha256: Digest,
    is_later_piece: bool,
) -> io::Result<bool> {
    /// Two writes this close together may leave the same time on the file.
    const CLOCK_GRAIN: Duration = Duration::from_millis(100);
    const MAX_REMEMBERED: usize = 64;
    static CHECKED: Mutex<Vec<(Digest, SystemTime)>> = Mutex::new(Vec::new());
    let checked = || CHECKED.lock().unwrap_or_else(PoisonError::into_inner);

    let written = file.metadata()?.modified()?.into_std();
    if is_later_piece && checked().contains(&(sha256, written)) {
        return Ok(true);
    }
    let is_settled = written.elapsed().is_ok_and(|age| age > CLOCK_GRAIN);
    let is_whole = copy_hashing(file, io::sink())?.0 == sha256;
    let mut checked = checked();
    checked.retain(|(digest, _)| *digest != sha256);
    if is_whole && is_settled {
        checked.insert(0, (sha256, written));
        checked.truncate(MAX_REMEMBERED);
    }
    Ok(is_whole)
}

fn place_of(sha256: Digest) -> PathBuf {
    Path::new(&hex::encode(&sha256.0[..1])).join(sha256.to_string())
}

pub fn copy_hashing(mut from: impl Read, mut to: impl Write) -> io::Result<(Digest, u64)> {
    let mut hasher = Sha256::new();
    let mut size = 0;
    let mut buffer = vec![0; 64 << 10];
    loop {
        let read = from.read(&mut buffer)?;
        if read == 0 {
            return Ok((Digest(hasher.finalize().into()), size));
        }
        hasher.update(&buffer[..read]);
        to.write_all(&buffer[..read])?;
        size += read as u64;
    }
}
