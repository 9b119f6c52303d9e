//! Reads a transcript line by line, while its host may still be writing it.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::ops::ControlFlow;
use std::path::Path;

/// Longer lines are tool output, never usage.
pub const MAX_LINE_BYTES: u64 = 4 << 20;

/// Opens only a plain file, since opening a pipe could wait for ever.
pub fn open(path: &Path) -> io::Result<(BufReader<File>, u64)> {
    let metadata = path.metadata()?;
    if !metadata.is_file() {
        return Err(io::ErrorKind::InvalidInput.into());
    }
    Ok((BufReader::new(File::open(path)?), metadata.len()))
}

/// Visits each line from `start` on, with the offset at which it ends.
pub fn scan(
    reader: &mut BufReader<File>,
    start: u64,
    visit: impl FnMut(&[u8], u64) -> ControlFlow<()>,
) -> io::Result<()> {
    reader.seek(SeekFrom::Start(start))?;
    scan_on(reader, start, visit)
}

/// Like [`scan`], for a reader that already stands at `offset`.
pub fn scan_on(
    reader: &mut impl BufRead,
    mut offset: u64,
    mut visit: impl FnMut(&[u8], u64) -> ControlFlow<()>,
) -> io::Result<()> {
    let mut line = Vec::new();
    loop {
        // A line that lies whole in the buffer is visited there, without a copy.
        let buffer = reader.fill_buf()?;
        if let Some(last) = memchr::memchr(b'\n', buffer) {
            offset += last as u64 + 1;
            if visit(&buffer[..=last], offset).is_break() {
                return Ok(());
            }
            reader.consume(last + 1);
            continue;
        }
        line.clear();
        let read = reader.take(MAX_LINE_BYTES).read_until(b'\n', &mut line)? as u64;
        // An overlong line is visited in pieces, none of which parses.
        let is_being_written = read < MAX_LINE_BYTES && !line.ends_with(b"\n");
        offset += read;
        if is_being_written || visit(&line, offset).is_break() {
            return Ok(());
        }
    }
}
