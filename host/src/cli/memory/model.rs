//! `hcx memory model`.

use std::io::Read;
use std::path::PathBuf;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde_json::json;

use crate::cli::terminal::output::{DIM, Output, remark};
use crate::cli::terminal::shell;
use crate::cli::terminal::shell::{Identity, ask};
use crate::client::{Client, embedding};
use crate::domain::text::printable;
use crate::domain::{Code, Result};
use crate::features::memory::vectors::Status;
use crate::maintenance::model;

#[derive(clap::Subcommand)]
pub enum MemoryModel {
    /// Download a model of 23 MB, so that search and recall also go by meaning
    Install {
        /// Take the model from this folder, which holds an ONNX file and tokenizer.json
        folder: Option<PathBuf>,
    },
    /// Show the model, and how many of this project's memories it has read
    Status,
    /// Read now the memories that are still waiting to be read in the background
    Fill,
    /// Delete the model and its vectors, and go by words alone again
    Remove,
}

impl MemoryModel {
    pub fn run(self, output: &Output) -> Result<()> {
        match self {
            Self::Install { folder } => install(folder, output),
            Self::Status => status(output),
            Self::Fill => {
                let client = beside_the_ledger("run the model")?;
                let count = ProgressBar::new_spinner()
                    .with_style(style("{spinner} {human_pos} memories read"))
                    .with_finish(ProgressFinish::AndClear);
                embedding::fill(client.machine.environment.clone(), &|more| {
                    count.inc(more as u64)
                })?;
                drop(count);
                status(output)
            }
            Self::Remove => {
                let client = beside_the_ledger("remove the model")?;
                let removed = model::remove(&client.machine.environment)?;
                let text = if removed {
                    "Removed the model and its vectors. Search and recall go by words alone."
                } else {
                    "No model was installed."
                };
                output.show(&json!({ "removed": removed }), || text.into())
            }
        }
    }
}

/// The model runs where the ledger is, so in team mode it is the server's.
fn beside_the_ledger(what: &str) -> Result<Client> {
    Identity::require_operator(what)?;
    let client = shell::client()?;
    if client.machine.remote.is_some() {
        return Code::InvalidState.refuse(
            "In team mode the server runs the model.",
            "Run this on each server's machine, in the home and with the variables of `hcx serve`.",
        );
    }
    Ok(client)
}

fn style(template: &str) -> ProgressStyle {
    ProgressStyle::with_template(template).unwrap_or(ProgressStyle::default_bar())
}

fn with_bar(name: &str, bytes: u64, body: Box<dyn Read>) -> Box<dyn Read> {
    remark(
        DIM,
        "downloading",
        &format!("{}/{name}", model::DEFAULT_MODEL),
    );
    let bar = ProgressBar::new(bytes)
        .with_style(style("{wide_bar} {bytes}/{total_bytes}"))
        .with_finish(ProgressFinish::AndClear);
    Box::new(bar.wrap_read(body))
}

fn install(folder: Option<PathBuf>, output: &Output) -> Result<()> {
    let machine = beside_the_ledger("install a model")?.machine;
    let home = &machine.environment.home;
    let installed = match folder {
        Some(folder) => model::install_from(home, &folder)?,
        None => model::download(home, &with_bar)?,
    };
    embedding::start(&machine);
    output.show(
        &json!({ "model": installed.name, "id": installed.id }),
        || {
            format!(
                "Installed {}. It reads your memories in the background: see `hcx memory model \
                 status`.",
                printable(&installed.name)
            )
        },
    )
}

fn status(output: &Output) -> Result<()> {
    let (coverage, reply) = ask(&Status {})?;
    output.show(&reply, || match &coverage.model {
        Some(model) => format!(
            "{} has read {} of this project's {} memories.",
            printable(model),
            coverage.embedded,
            coverage.memories
        ),
        None => "No model is installed, so search and recall go by words alone. `hcx memory model \
                 install` gets one."
            .into(),
    })
}
