//! The settings file that a command changes.

use std::path::PathBuf;

use crate::cli::terminal::output::{YELLOW, remark};
use crate::config::{Environment, Project, Settings};
use crate::domain::{Error, Result};
use crate::os::files;

#[derive(clap::Args)]
pub struct Owner {
    /// In your own settings, for every project [default: this project's]
    #[arg(long)]
    user: bool,
    /// In this settings file, such as the administrator's or one that a server's [scopes] names
    #[arg(long = "in", value_name = "FILE", conflicts_with = "user")]
    within: Option<PathBuf>,
}

impl Owner {
    pub fn file(&self) -> Result<PathBuf> {
        if let Some(file) = &self.within {
            return std::path::absolute(file).map_err(|cause| Error::storage(file, cause));
        }
        let home = Environment::home()?;
        files::create_folder(&home.root)?;
        if let Ok(Some(server)) =
            Environment::load().and_then(|environment| Settings::server(&environment))
        {
            remark(
                YELLOW,
                "warning",
                &format!(
                    "The policies of {} decide, and only rules apply from here. Run this there to change them.",
                    server.url
                ),
            );
        }
        Ok(if self.user {
            home.settings_file()
        } else {
            Project::find(".".as_ref())?.settings_file()
        })
    }
}
