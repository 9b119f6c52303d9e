//! The command's description of itself: help, completions and the manual page.

use clap::{Command, CommandFactory};

use super::args::Cli;
use super::terminal::output::{BOLD, paint, write};
use crate::domain::Result;

const GROUPS: [(&str, &[&str]); 11] = [
    ("Start", &["demo", "init", "doctor"]),
    ("Limit spending", &["budget", "release", "usage"]),
    (
        "See and undo sessions",
        &["sessions", "status", "show", "diff", "undo", "redo", "ui"],
    ),
    (
        "Check the work, and answer",
        &[
            "check", "report", "inbox", "answer", "approve", "reject", "accept", "revert",
        ],
    ),
    (
        "Set rules and settings",
        &["policy", "config", "install", "install-plugin", "uninstall"],
    ),
    (
        "Run larger jobs",
        &["run", "mission", "log", "audit", "artifact", "scope"],
    ),
    ("Work across sessions", &["memory", "handoff", "bus"]),
    ("Share with a team", &["serve", "token"]),
    (
        "Look after the ledger",
        &["backup", "restore", "migrate", "export", "gc"],
    ),
    ("Extend", &["call", "schema"]),
    ("Plumbing", &["mcp", "hook", "completions", "man"]),
];

const EXAMPLES: &str =
    "  hcx init                                 set up this project, then use your agent as usual
  hcx budget propose                       get limits that fit your use
  hcx diff                                 see what the latest session changed
  hcx undo                                 take its last turn back
  hcx inbox                                see what needs you
  hcx budget m3 --tokens 5M                let a stopped mission carry on
  hcx call task_get '{\"task_id\":\"t17\"}'    run a tool from a script";

pub fn command() -> Command {
    let command = Cli::command();
    let groups = GROUPS.map(|(title, names)| {
        let about = |name| {
            command
                .find_subcommand(name)
                .and_then(Command::get_about)
                .map(ToString::to_string)
                .unwrap_or_default()
        };
        let lines = names
            .iter()
            .map(|name| format!("  {name:<16}{}\n", about(name)));
        format!(
            "{}\n{}\n",
            paint(BOLD, format!("{title}:")),
            lines.collect::<String>()
        )
    });
    let options = paint(BOLD, "Options:");
    let examples = paint(BOLD, "Examples:");
    command.help_template(format!(
        "{{about}}\n\n{{usage-heading}} {{usage}}\n\n{}{options}\n{{options}}\n\n{examples}\n{EXAMPLES}",
        groups.concat()
    ))
}

pub fn completions(shell: clap_complete::Shell) -> Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command(), "hcx", &mut script);
    write(std::io::stdout(), &script)
}

/// One page, with the options of every command.
pub fn manual() -> Result<()> {
    fn describe(command: &Command, page: &mut Vec<u8>) -> std::io::Result<()> {
        for inner in command
            .get_subcommands()
            .filter(|inner| !inner.is_hide_set())
        {
            let manual = clap_mangen::Man::new(inner.clone());
            let mut sections = Vec::new();
            manual.render_synopsis_section(&mut sections)?;
            manual.render_description_section(&mut sections)?;
            manual.render_options_section(&mut sections)?;
            let body = String::from_utf8_lossy(&sections)
                .lines()
                .map(|it| if it.starts_with(".SH") { ".PP" } else { it })
                .collect::<Vec<_>>()
                .join("\n");
            page.extend(
                format!(
                    ".SS \"{}\"\n{body}\n",
                    inner.get_bin_name().unwrap_or_default()
                )
                .bytes(),
            );
            describe(inner, page)?;
        }
        Ok(())
    }
    let mut command = command().disable_help_subcommand(true);
    let mut page = Vec::new();
    command.build();
    let manual = clap_mangen::Man::new(command.clone());
    // Writing to memory cannot fail.
    _ = manual
        .render_title(&mut page)
        .and(manual.render_name_section(&mut page))
        .and(manual.render_synopsis_section(&mut page));
    _ = manual.render_options_section(&mut page);
    page.extend(b".SH COMMANDS\n");
    _ = describe(&command, &mut page);
    write(std::io::stdout(), &page)
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_command_flag_and_argument_is_explained() {
        let mut unexplained = Vec::new();
        let mut unvisited = vec![("hcx".to_owned(), super::command())];
        while let Some((path, command)) = unvisited.pop() {
            if command.get_about().is_none() {
                unexplained.push(path.clone());
            }
            for argument in command.get_arguments().filter(|it| !it.is_hide_set()) {
                let help = argument.get_help().map(ToString::to_string);
                // A default by itself explains nothing.
                if help.is_none_or(|help| help.starts_with('[')) {
                    unexplained.push(format!("{path} {}", argument.get_id()));
                }
            }
            for inner in command.get_subcommands().filter(|it| !it.is_hide_set()) {
                unvisited.push((format!("{path} {}", inner.get_name()), inner.clone()));
            }
        }
        assert!(unexplained.is_empty(), "{}", unexplained.join("; "));
    }

    #[test]
    fn every_command_is_in_a_group() {
        let command = super::command();
        command.clone().debug_assert();
        let mut visible: Vec<_> = command
            .get_subcommands()
            .filter(|it| !it.is_hide_set())
            .map(|it| it.get_name())
            .collect();
        let mut grouped: Vec<_> = super::GROUPS
            .iter()
            .flat_map(|(_, names)| names.iter().copied())
            .collect();
        visible.sort();
        grouped.sort();
        assert_eq!(visible, grouped);
    }
}
