//! Installs and removes the embedding model.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Duration;

use ureq::tls::TlsConfig;

use crate::client::connections::{proxy_for, root_certificates};
use crate::config::{Environment, Home};
use crate::domain::{Code, Digest, Error, Result};
use crate::embedding::Installed;
use crate::os::files::read_if_present;
use crate::store::Ledger;

pub const DEFAULT_MODEL: &str = "Xenova/all-MiniLM-L6-v2";
/// The commit whose files have the digests below.
const REVISION: &str = "751bff37182d3f1213fa05d7196b954e230abad9";
const DEFAULT_ENDPOINT: &str = "https://huggingface.co";

struct Pinned {
    path: &'static str,
    bytes: u64,
    sha256: &'static str,
}

const NETWORK: Pinned = Pinned {
    path: "onnx/model_quantized.onnx",
    bytes: 22_972_370,
    sha256: "afdb6f1a0e45b715d0bb9b11772f032c399babd23bfc31fed1c170afc848bdb1",
};
const TOKENIZER: Pinned = Pinned {
    path: "tokenizer.json",
    bytes: 711_661,
    sha256: "da0e79933b9ed51798a3ae27893d3c5fa4a201126cef75586296df9b4d2c62a0",
};

/// Where a folder may have the network, most compact first.
const NETWORK_FILES: [&str; 4] = [
    NETWORK.path,
    "model_quantized.onnx",
    "onnx/model.onnx",
    "model.onnx",
];
/// A prompt's hook loads the whole model, and has one second.
const MAX_FILE_BYTES: u64 = 256 << 20;

/// Wraps a download, whose name and length it is given, in order to show its progress.
pub type Watch<'a> = &'a dyn Fn(&str, u64, Box<dyn Read>) -> Box<dyn Read>;

pub fn download(home: &Home, watch: Watch) -> Result<Installed> {
    let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
    let endpoint = variable("HF_ENDPOINT").unwrap_or(DEFAULT_ENDPOINT.into());
    let mut tls = TlsConfig::builder();
    if let Some(file) = variable("SSL_CERT_FILE") {
        tls = tls.root_certs(root_certificates(
            &read_if_present(file.as_ref())?.unwrap_or_default(),
        ));
    }
    let config = ureq::Agent::config_builder()
        .tls_config(tls.build())
        .proxy(proxy_for(&endpoint)?)
        .timeout_connect(Some(Duration::from_secs(30)))
        .timeout_global(Some(Duration::from_secs(1_800)));
    let agent = config.build().new_agent();

    let fetch = |file: &Pinned| {
        let url = format!(
            "{}/{DEFAULT_MODEL}/resolve/{REVISION}/{}",
            endpoint.trim_end_matches('/'),
            file.path
        );
        let failed = |cause: &dyn std::fmt::Display| {
            Code::StorageError.error(
                format!("{} of {DEFAULT_MODEL} could not be downloaded: {cause}.", file.path),
                "Nothing was changed. Try again, set HF_ENDPOINT to a mirror, or give a folder that holds the model.",
            )
        };
        // ureq does not pass this header on to the host that a redirect names.
        let request = variable("HF_TOKEN")
            .into_iter()
            .fold(agent.get(&url), |request, token| {
                request.header("authorization", format!("Bearer {}", token.trim()))
            });
        let response = request.call().map_err(|cause| failed(&cause))?;
        let body = response.into_body().into_reader().take(file.bytes + 1);
        let mut bytes = Vec::new();
        let read = watch(file.path, file.bytes, Box::new(body)).read_to_end(&mut bytes);
        read.map_err(|cause| failed(&cause))?;
        if Digest::of(&bytes).to_string() != file.sha256 {
            return Err(failed(&"its SHA-256 is not the one that hcx has pinned"));
        }
        Ok(bytes)
    };
    let tokenizer = fetch(&TOKENIZER)?;
    Installed::install(home, DEFAULT_MODEL, &fetch(&NETWORK)?, &tokenizer)
}

pub fn install_from(home: &Home, folder: &Path) -> Result<Installed> {
    let find = |names: &[&str]| {
        let found = names
            .iter()
            .map(|name| folder.join(name))
            .find(|it| it.is_file());
        found.ok_or_else(|| {
            Code::NotFound.error(
                format!("{} has no {}.", folder.display(), names.join(" or ")),
                "Give a folder with a model in ONNX and its tokenizer.json, or none to download one.",
            )
        })
    };
    let network = read_within_limit(find(&NETWORK_FILES)?)?;
    let tokenizer = read_within_limit(find(&[TOKENIZER.path])?)?;
    let folder = folder.canonicalize().unwrap_or(folder.into());
    let name = folder.file_name().unwrap_or_default().to_string_lossy();
    Installed::install(home, &name, &network, &tokenizer)
}

fn read_within_limit(file: PathBuf) -> Result<Vec<u8>> {
    let failed = |cause| Error::storage(&file, cause);
    if file.metadata().map_err(failed)?.len() > MAX_FILE_BYTES {
        return Code::TooLarge.refuse(
            format!("{} is over {MAX_FILE_BYTES} bytes.", file.display()),
            "Use a smaller model.",
        );
    }
    std::fs::read(&file).map_err(failed)
}

/// Removes the model and its vectors, and returns whether there was one.
pub fn remove(environment: &Environment) -> Result<bool> {
    let was_installed = Installed::remove(&environment.home)?;
    if environment.database.is_some() || environment.home.ledger.exists() {
        let ledger = Ledger::open(environment, Duration::from_secs(20))?;
        ledger.write_across(|tx| tx.drop_vectors())?;
    }
    Ok(was_installed)
}
