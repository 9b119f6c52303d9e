//! How an error is answered over HTTP.

use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use futures_util::TryStreamExt;

use crate::domain::{Code, Error};

fn status_of(error: &Error) -> StatusCode {
    match error.code {
        Code::InvalidArgument => StatusCode::BAD_REQUEST,
        Code::NotFound => StatusCode::NOT_FOUND,
        Code::Forbidden | Code::PolicyDenied => StatusCode::FORBIDDEN,
        Code::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
        Code::Busy | Code::StorageError => StatusCode::SERVICE_UNAVAILABLE,
        Code::InternalError => StatusCode::INTERNAL_SERVER_ERROR,
        _ => StatusCode::CONFLICT,
    }
}

impl IntoResponse for Error {
    /// The error also rides in the response's extensions, for the layer that logs and counts it.
    fn into_response(self) -> Response {
        let retry = (self.code == Code::Busy).then_some([("retry-after", "1")]);
        (
            status_of(&self),
            retry,
            Extension(self.clone()),
            Json(self.to_json()),
        )
            .into_response()
    }
}

/// Reads and drops what is left of a request's body, and then gives the refusal.
///
/// A client that is cut off while it is sending never sees the answer, and takes the server for one that is down.
pub async fn refuse(body: Body, refusal: impl IntoResponse) -> Response {
    const MAX_BYTES: u64 = 128 << 20;
    const TIMEOUT: Duration = Duration::from_secs(3);
    if body.size_hint().lower() <= MAX_BYTES {
        let rest = body.into_data_stream().try_for_each(|_| async { Ok(()) });
        _ = tokio::time::timeout(TIMEOUT, rest).await;
    }
    refusal.into_response()
}
