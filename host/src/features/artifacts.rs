//! Content too large to pass around, stored once and read in pieces.

use base64::prelude::{BASE64_STANDARD, Engine};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::domain::{Code, Digest, Result, Stored};
use crate::engine::reply::{PAGE_BYTES, page_of};
use crate::engine::{Abort, Callers, Context, Operation, OperationKind};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Get {
    sha256: Digest,
    offset: Option<u64>,
    max_bytes: Option<std::num::NonZeroUsize>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Piece {
    pub text: Option<String>,
    pub base64: Option<String>,
    pub size: u64,
    pub media_type: Option<String>,
    /// Absent in the last piece.
    pub next_offset: Option<u64>,
}

impl Operation for Get {
    const NAME: &str = "artifact_get";
    const ABOUT: &str = "Read a piece of an artifact. Pass next_offset for more.";
    const KIND: OperationKind = OperationKind::Read;
    const CALLERS: Callers = Callers::Anyone;
    type Reply = Piece;

    fn apply(&self, cx: &Context) -> Result<Piece, Abort> {
        let wanted = self
            .max_bytes
            .map_or(PAGE_BYTES, usize::from)
            .min(PAGE_BYTES);
        Ok(read_piece(
            cx,
            self.sha256,
            self.offset.unwrap_or(0),
            wanted,
            |bytes| {
                // A piece may end inside a character, which then opens the next one.
                let text = match str::from_utf8(bytes) {
                    Err(cut) if cut.error_len().is_none() && cut.valid_up_to() > 0 => {
                        str::from_utf8(&bytes[..cut.valid_up_to()])
                    }
                    whole => whole,
                };
                text.map(page_of)
                    .map_err(|_| &bytes[..bytes.len().min(PAGE_BYTES / 4 * 3)])
            },
        )?)
    }
}

/// Reads part of an artifact. `shape` is given the bytes, and returns the start of them that is to
/// be sent: as text with `Ok`, or for base64 with `Err`.
pub fn read_piece(
    cx: &Context,
    sha256: Digest,
    offset: u64,
    max_bytes: usize,
    shape: impl Fn(&[u8]) -> Result<&str, &[u8]>,
) -> Result<Piece> {
    let (_, media_type) = cx.tx.artifact(sha256)?;
    let (bytes, size) = read_bytes(cx, sha256, offset, max_bytes)?;
    let (text, base64, sent) = match shape(&bytes) {
        Ok(text) => (Some(text.into()), None, text.len()),
        Err(bytes) => (None, Some(BASE64_STANDARD.encode(bytes)), bytes.len()),
    };
    Ok(Piece {
        text,
        base64,
        size,
        media_type,
        next_offset: Some(offset + sent as u64).filter(|&next| next < size),
    })
}

/// Returns part of an artifact, and the size of the whole.
pub fn read_bytes(
    cx: &Context,
    sha256: Digest,
    offset: u64,
    max_bytes: usize,
) -> Result<(Vec<u8>, u64)> {
    let (size, _) = cx.tx.artifact(sha256)?;

    if offset > size {
        return Code::InvalidArgument.refuse(
            format!("offset is past the artifact's {size} bytes."),
            "Follow next_offset.",
        );
    }
    let bytes = cx
        .tx
        .read_content(Stored { sha256, size }, offset, max_bytes as u64)?;
    Ok((bytes, size))
}

/// Records an artifact that the client has stored in answer to a query, so that this scope can read
/// it.
pub fn adopt(cx: &Context, stored: Stored, media_type: Option<&str>) -> Result<()> {
    require_stored(cx, stored)?;
    cx.tx.save_artifact(stored, media_type)
}

/// Refuses an artifact that is not really there. A team's client must have uploaded it to this
/// scope, and not just named its digest.
pub fn require_stored(cx: &Context, stored: Stored) -> Result<()> {
    if cx.request.token.is_some() {
        cx.tx.artifact(stored.sha256)?;
    }
    // `hcx gc` may have removed the file since the client stored it.
    if !cx.tx.holds_content(stored.sha256)? {
        return Code::Busy.refuse(
            "A file was cleared away before it was recorded.",
            "Try again.",
        );
    }
    Ok(())
}
