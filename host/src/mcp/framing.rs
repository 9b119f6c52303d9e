//! Splits stdin into messages, and refuses those that cannot be read. `rmcp` would leave them unanswered.

use std::io;

use futures_util::StreamExt;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader, DuplexStream};
use tokio::sync::mpsc;
use tokio_util::bytes::{Bytes, BytesMut};
use tokio_util::codec::{AnyDelimiterCodec, AnyDelimiterCodecError, Decoder, FramedRead};

use crate::domain::{Code, Error, json};

/// JSON-RPC's error code.
const INVALID_REQUEST: i32 = -32_600;

/// Writes each readable line to `feed`. A line over `limit` is never held whole, and the connection goes on after it.
pub async fn pass_on_stdin(
    stdin: impl AsyncRead + Unpin,
    mut feed: DuplexStream,
    refusals: mpsc::Sender<String>,
    limit: u64,
) -> io::Result<()> {
    let codec = AnyDelimiterCodec::new_with_max_length(b"\n".into(), vec![], limit as usize - 1);
    let mut lines = FramedRead::new(stdin, Lines(codec));
    while let Some(line) = lines.next().await {
        match line? {
            Line::Whole(line) => match json::parse::<Value>(
                "The message",
                without_mark(&line),
                "Send plain JSON, in whole characters and less deeply nested.",
            )
            .map(drop)
            {
                Ok(()) => {
                    feed.write_all(&line).await?;
                    feed.write_all(b"\n").await?;
                }
                // Nobody waits for an answer to a notification, or to a line that is not a request at all.
                Err(error) => {
                    if let Some(id) = id_of(&line) {
                        _ = refusals.send(refusal(Some(id), &error)).await;
                    }
                }
            },
            Line::TooLong { id } => {
                let error = Code::TooLarge.error(
                    format!("A message is at most {limit} bytes."),
                    "Send less at a time.",
                );
                _ = refusals.send(refusal(id, &error)).await;
            }
        }
    }
    Ok(())
}

/// Writes the server's messages and the refusals, each as a whole line, until the server has ended.
pub async fn pass_on_stdout(
    messages: DuplexStream,
    mut refusals: mpsc::Receiver<String>,
    mut stdout: impl AsyncWrite + Unpin,
) -> io::Result<()> {
    let mut messages = BufReader::new(messages).lines();
    loop {
        let line = tokio::select! {
            biased;
            Some(refusal) = refusals.recv() => Some(refusal),
            message = messages.next_line() => message?,
        };
        let Some(line) = line else { return Ok(()) };
        stdout.write_all((line + "\n").as_bytes()).await?;
        stdout.flush().await?;
    }
}

enum Line {
    Whole(Bytes),
    TooLong { id: Option<Value> },
}

/// Makes an overlong line an item and not an error, since an error would end the stream.
struct Lines(AnyDelimiterCodec);

impl Decoder for Lines {
    type Item = Line;
    type Error = io::Error;

    fn decode(&mut self, buffer: &mut BytesMut) -> io::Result<Option<Line>> {
        as_line(self.0.decode(buffer), buffer)
    }

    fn decode_eof(&mut self, buffer: &mut BytesMut) -> io::Result<Option<Line>> {
        as_line(self.0.decode_eof(buffer), buffer)
    }
}

fn as_line(
    decoded: Result<Option<Bytes>, AnyDelimiterCodecError>,
    buffer: &[u8],
) -> io::Result<Option<Line>> {
    match decoded {
        Ok(line) => Ok(line.map(Line::Whole)),
        // The codec drops the line only on its next call, so its start is still in the buffer.
        Err(AnyDelimiterCodecError::MaxChunkLengthExceeded) => {
            Ok(Some(Line::TooLong { id: id_of(buffer) }))
        }
        Err(AnyDelimiterCodecError::Io(cause)) => Err(cause),
    }
}

fn without_mark(line: &[u8]) -> &[u8] {
    line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line)
}

fn id_of(line: &[u8]) -> Option<Value> {
    let mut input = serde_json::Deserializer::from_slice(without_mark(line));
    json::salvage(&mut input, &["id"], |_, found| !found.is_empty()).remove("id")
}

fn refusal(id: Option<Value>, error: &Error) -> String {
    let error = json!({ "code": INVALID_REQUEST, "message": format!("{}: {error}", error.code) });
    json!({ "jsonrpc": "2.0", "id": id, "error": error }).to_string()
}
