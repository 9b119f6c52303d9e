//! `hcx scope`.

use serde_json::json;

use crate::cli::terminal::output::{Output, table};
use crate::cli::terminal::shell;
use crate::cli::terminal::shell::ask;
use crate::config::{Project, ScopeSource, Settings};
use crate::domain::text::printable;
use crate::domain::{Digest, Result};
use crate::features::handoffs::workstreams::SetBinding;
use crate::store::Database;

#[derive(clap::Args)]
pub struct Scope {
    #[command(subcommand)]
    change: Option<Change>,
}

#[derive(clap::Subcommand)]
pub enum Change {
    /// Use this workstream's rows in this repository and all its worktrees
    Bind {
        /// The workstream's name
        name: String,
    },
    /// Go back to the scope that the remote or the path gives; no rows are deleted
    Unbind,
}

impl Scope {
    pub fn run(self, output: &Output) -> Result<()> {
        match self.change {
            Some(Change::Bind { name }) => ask(&SetBinding { scope: Some(name) }).map(drop),
            Some(Change::Unbind) => ask(&SetBinding { scope: None }).map(drop),
            None => Ok(()),
        }?;
        show(output)
    }
}

fn show(output: &Output) -> Result<()> {
    let environment = shell::environment()?;
    let project = Project::find(".".as_ref())?;
    let (scope, source) = project.scope(&environment)?;
    let why = match source {
        ScopeSource::Environment => "HCX_SCOPE is set",
        ScopeSource::Binding => "the project is bound to it",
        ScopeSource::Origin => "it is the git remote `origin`",
        ScopeSource::Path => "it is the project's path, and there is no remote `origin`",
    };
    // Settings that do not load are for the other commands to report.
    let server = Settings::server(&environment).unwrap_or_default();
    // Enough to tell two tokens apart.
    let token = server
        .as_ref()
        .map(|server| format!("{:.8}", Digest::of(&server.token.0).to_string()));
    let ledger = match (server, &environment.database) {
        (Some(server), _) => server.url,
        (None, Some(url)) => Database::at(url)?.to_string(),
        (None, None) => environment.home.ledger.to_string_lossy().into(),
    };
    let root = project.root.to_string_lossy();
    let reply = json!({ "scope": scope, "source": source, "project": root, "home": environment.home.root.to_string_lossy(), "ledger": ledger, "token": token });
    let rows = [
        ("scope", scope.0.as_str()),
        ("because", why),
        ("project", &root),
        ("ledger", &ledger),
    ];
    output.show(&reply, || {
        table(
            "",
            rows.map(|(label, value)| format!("{label}\t{}", printable(value))),
        )
    })
}
