//! Pinning, fetching and updating policy packs.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::history;
use super::owner::Owner;
use crate::cli::terminal::output::{Output, paragraph, with_progress};
use crate::config::packs::{PACK_FILE, Pin};
use crate::config::{ADMINISTRATORS_FILE, Environment, Home, Mode, Project, Settings};
use crate::domain::text::{join, printable};
use crate::domain::{Code, Result};
use crate::policy_dev::packs::repository::{Address, Repository};
use crate::policy_dev::panel::Panel;
use crate::policy_dev::{packs, registry};

fn clone(url: &str) -> Result<Repository> {
    with_progress("Fetching", || Repository::clone_from(url))
}

fn install(home: &Home, repository: &Repository, pin: &Pin, file: &Path) -> Result<Panel> {
    with_progress("Compiling", || packs::install(home, repository, pin, file)).map(Panel)
}

pub fn add(
    output: &Output,
    address: Address,
    name: Option<String>,
    mode: Option<Mode>,
    file: &Path,
) -> Result<()> {
    if address.has_credentials() {
        return Code::InvalidArgument.refuse(
            "That URL has credentials in it, and would be written into the settings.",
            "Take them out, and let git's credential helper supply them.",
        );
    }
    let name = name.unwrap_or(address.name().into());
    let present = Pin::all_in(file)?.remove(&name);
    if present.as_ref().is_some_and(|pin| pin.url != address.url) {
        return Code::Conflict.refuse(
            format!("{} has another pack named {name}.", file.display()),
            "Pass --name, or remove that one first.",
        );
    }
    let home = Environment::home()?;
    let repository = clone(&address.url)?;
    let mode = mode
        .or(present.as_ref().map(|it| it.mode))
        .unwrap_or_default();
    let pin = match present {
        // Changing a pack's mode must not move it to a commit that nobody has looked at.
        Some(present) if address.rev.is_none() || address.rev == present.rev => Pin {
            commit: repository.resolve(Some(&present.commit.to_string()))?,
            mode,
            ..present
        },
        _ => Pin {
            commit: repository.resolve(address.rev.as_deref())?,
            url: address.url,
            rev: address.rev,
            mode,
        },
    };
    let panel = install(&home, &repository, &pin, file)?;
    registry::pin(&home, file, &name, &pin)?;

    let policies: Vec<_> = panel.0.iter().map(|policy| &policy.spec.name).collect();
    let reply = json!({ "name": name, "url": pin.url, "commit": pin.commit, "mode": pin.mode, "policies": policies });
    output.show(&reply, || {
        let contents = if policies.is_empty() {
            String::new()
        } else {
            format!(", with policies: {}", join(&policies))
        };
        printable(&format!(
            "Pinned the pack {name} at {:.12} in {}, in mode {}{contents}.",
            pin.commit.to_string(),
            file.display(),
            pin.mode
        ))
    })
}

/// Every settings file that may name a pack here, including those that a server keeps for its projects.
fn settings_files(home: &Home) -> Result<Vec<PathBuf>> {
    let own = [
        ADMINISTRATORS_FILE.into(),
        home.settings_file(),
        Project::find(".".as_ref())?.settings_file(),
    ];
    Ok(own
        .into_iter()
        .chain(
            Settings::scope_files(home)?
                .into_values()
                .map(|path| home.root.join(path)),
        )
        .collect())
}

/// One pack that cannot be had does not keep the others from being fetched.
pub fn fetch(output: &Output) -> Result<()> {
    let home = Environment::home()?;
    let mut fetched = Vec::new();
    let mut outcome = Ok(());
    for file in settings_files(&home)? {
        for (name, pin) in Pin::all_in(&file)? {
            if pin.mode == Mode::Off || packs::policies_in(&home, &pin.folder(&home, &file)).is_ok()
            {
                continue;
            }
            let installed = clone(&pin.url).and_then(|repository| {
                repository.resolve(Some(&pin.commit.to_string()))?;
                install(&home, &repository, &pin, &file)
            });
            match installed {
                Ok(_) => fetched.push(name),
                Err(error) => {
                    outcome = Err(error.code.error(
                        format!("The pack {name} was not fetched. {}", error.message),
                        error.hint,
                    ))
                }
            }
        }
    }
    outcome?;
    output.show(&json!({ "fetched": fetched }), || {
        if fetched.is_empty() {
            "No pack is missing.".into()
        } else {
            printable(&format!("Fetched {}.", join(&fetched)))
        }
    })
}

#[derive(clap::Args)]
pub struct Update {
    /// The pack to update [default: every pack in the file]
    name: Option<String>,
    /// Move to this branch, tag or commit, and follow that from now on
    #[arg(long, value_name = "REV")]
    to: Option<String>,
    /// Show what would change, and leave the pin where it is
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    owner: Owner,
}

impl Update {
    pub fn run(self, output: &Output) -> Result<()> {
        let file = self.owner.file()?;
        let mut pins = Pin::all_in(&file)?;
        pins.retain(|name, _| self.name.as_ref().is_none_or(|wanted| wanted == name));
        if pins.is_empty() {
            return Code::NotFound.refuse(
                format!("{} names no such pack.", file.display()),
                "`hcx config` shows the packs; --user reaches your own.",
            );
        }
        if pins.len() > 1 && self.to.is_some() {
            return Code::InvalidArgument.refuse(
                "--to is for one pack.",
                format!("Name one of: {}.", join(pins.keys())),
            );
        }
        let updates = pins
            .iter()
            .map(|(name, pin)| self.update(&file, name, pin))
            .collect::<Result<Vec<_>>>()?;
        let (replies, texts): (Vec<_>, Vec<_>) = updates.into_iter().unzip();
        output.show(
            &json!({ "dry_run": self.dry_run, "packs": replies }),
            || texts.join("\n"),
        )
    }

    fn update(&self, file: &Path, name: &str, old: &Pin) -> Result<(Value, String)> {
        let home = Environment::home()?;
        let repository = clone(&old.url)?;
        let rev = self.to.clone().or(old.rev.clone());
        let new = Pin {
            commit: repository.resolve(rev.as_deref())?,
            rev,
            ..old.clone()
        };
        let [from, to] = [old, &new].map(|pin| format!("{:.12}", pin.commit.to_string()));

        // A tag names one release for good, so one that has moved is followed only when the person says so.
        let tag = old
            .rev
            .as_ref()
            .filter(|rev| self.to.is_none() && repository.is_tag(rev));
        if tag.is_some() || (&new.commit, &new.rev) == (&old.commit, &old.rev) {
            let text = match tag {
                Some(tag) if new.commit != old.commit => format!(
                    "{name} stays at {from}. Its tag {tag} has been moved to {to}; `--to {tag}` would follow it."
                ),
                Some(tag) => {
                    format!("{name} stays at its tag {tag}. `--to REV` moves it to another.")
                }
                None => format!("{name} is up to date, at {from}."),
            };
            // A machine that lacks the pinned commit gets it.
            repository.resolve(Some(&old.commit.to_string())).ok();
            install(&home, &repository, old, file)?;
            return Ok((
                json!({ "name": name, "from": old.commit, "to": old.commit }),
                printable(&text),
            ));
        }

        let after = install(&home, &repository, &new, file)?;
        let has_old_commit = repository.resolve(Some(&old.commit.to_string())).is_ok();
        let (commits, diff) = if has_old_commit {
            (
                repository.commits_between(&old.commit, &new.commit)?,
                repository.diff(&old.commit, &new.commit, PACK_FILE)?,
            )
        } else {
            (
                vec![],
                format!("The repository no longer has {from}, so there is no diff.\n"),
            )
        };
        // With no copy of the old commit to be had, everything that the new one says counts as a change.
        let before = install(&home, &repository, old, file).unwrap_or_default();
        let replay = history::compare(&before, &after)?;
        if !self.dry_run {
            registry::pin(&home, file, name, &new)?;
        }
        let verb = if self.dry_run {
            "would move"
        } else {
            "has moved"
        };
        let changes = paragraph(&format!("{}\n\n{diff}", commits.join("\n")));
        let text = format!(
            "{changes}\n{}{}",
            replay.text,
            printable(&format!("{name} {verb} from {from} to {to}."))
        );
        Ok((
            json!({ "name": name, "from": old.commit, "to": new.commit, "commits": commits, "diff": diff, "replay": replay.reply }),
            text,
        ))
    }
}
