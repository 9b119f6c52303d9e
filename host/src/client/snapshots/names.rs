//! The names by which snapshots know files.

/// A path from the top of the worktree, in the bytes that the disk has.
pub type Name = Vec<u8>;

/// The name of an entry of `folder`. The top of the worktree has the empty name.
pub fn join(folder: &[u8], entry: &[u8]) -> Name {
    if folder.is_empty() {
        entry.into()
    } else {
        [folder, b"/", entry].concat()
    }
}

/// The folders that hold `name`, nearest first, without the top of the worktree.
pub fn folders_above(name: &[u8]) -> impl Iterator<Item = &[u8]> {
    memchr::memrchr_iter(b'/', name).map(|slash| &name[..slash])
}
