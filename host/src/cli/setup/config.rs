//! `hcx config`: the settings in force, and where each comes from.

use serde_json::json;

use crate::cli::terminal::output::{Output, YELLOW, print_json, remark, table};
use crate::config::origins::Setting;
use crate::config::{Environment, Project, Settings, origins};
use crate::domain::Result;
use crate::domain::text::printable;

#[derive(clap::Args)]
pub struct Config {
    /// Print the JSON Schema of a settings file, for an editor
    #[arg(long)]
    schema: bool,
}

impl Config {
    pub fn run(self, output: &Output) -> Result<()> {
        if self.schema {
            return print_json(&origins::schema());
        }
        let environment = Environment::load()?;
        let home = &environment.home;
        let mut settings = origins::explain(home, &Project::find(".".as_ref())?)?;
        if let Some(server) = Settings::server(&environment)? {
            let is_from_environment = environment.server.url.is_some();
            settings.push(Setting {
                key: "server.url".into(),
                value: json!(server.url),
                origin: if is_from_environment {
                    "environment"
                } else {
                    "user"
                }
                .into(),
                pack: None,
                file: (!is_from_environment).then(|| home.settings_file()),
            });
            remark(
                YELLOW,
                "note",
                "Missions go by the server's settings. Of this machine's, the session limits, the rules and the administrator's components apply.",
            );
        }
        let rows = settings.iter().map(|it| {
            let origin = it.pack.as_ref().map_or(it.origin.clone(), |pack| {
                format!("{}'s pack {pack}", it.origin)
            });
            format!(
                "{}\t{}\t{}",
                printable(&it.key),
                printable(&origin),
                printable(&it.value.to_string())
            )
        });
        let mut files: Vec<_> = settings
            .iter()
            .filter(|it| it.pack.is_none())
            .filter_map(|it| Some(format!("{}: {}", it.origin, it.file.as_ref()?.display())))
            .collect();
        files.sort();
        files.dedup();
        let legend: String = files
            .iter()
            .map(|line| format!("\n{}", printable(line)))
            .collect();
        output.show(&json!({ "settings": settings }), || {
            table("SETTING\tFROM\tVALUE", rows) + &legend
        })
    }
}
