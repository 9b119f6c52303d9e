//! The dashboard as one page, which may run its own script and fetch from its own server, and nothing else.

use std::sync::LazyLock;

use axum::response::{Html, IntoResponse, Response};
use base64::prelude::{BASE64_STANDARD, Engine};

use crate::domain::Digest;

macro_rules! joined {
    ($($file:literal),+ $(,)?) => {
        concat!($(include_str!(concat!("../../assets/dashboard/", $file)), "\n"),+)
    };
}

const STYLE: &str = joined!("vendor/uPlot.min.css", "style.css");
const SCRIPT: &str = joined!(
    "vendor/preact.umd.js",
    "vendor/hooks.umd.js",
    "vendor/uPlot.iife.min.js",
    "token.js",
    "api.js",
    "widgets.js",
    "routes.js",
    "forms.js",
    "artifacts.js",
    "inbox.js",
    "sessions.js",
    "spending.js",
    "limits.js",
    "detail.js",
    "tree.js",
    "history.js",
    "mission.js",
    "pages.js",
    "app.js",
);

pub fn dashboard() -> Response {
    static PAGE: LazyLock<(String, String)> = LazyLock::new(|| {
        let [style, script] =
            [STYLE, SCRIPT].map(|text| BASE64_STANDARD.encode(Digest::of(text).0));
        let policy = format!(
            "default-src 'none'; style-src 'sha256-{style}'; script-src 'sha256-{script}'; connect-src 'self'; \
             img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
        );
        let inline = format!("<style>{STYLE}</style><script>{SCRIPT}</script>");
        (
            policy,
            joined!("index.html").replacen("<!-- inline -->", &inline, 1),
        )
    });
    (
        [("content-security-policy", PAGE.0.as_str())],
        Html(PAGE.1.as_str()),
    )
        .into_response()
}
