//! Copies a ledger with its artifacts, within one store or between the two, and verifies what arrives.

use std::path::PathBuf;

use serde::Serialize;

use super::TIMEOUT;
use crate::config::Home;
use crate::domain::{Code, Error, Result, Scope};
use crate::os::files;
use crate::store::{Artifacts, ChainHead, Ledger, Progress};

#[derive(Default, Serialize)]
pub struct Copied {
    pub chains: Vec<ChainHead>,
    pub artifacts: usize,
    /// The ledger that a restore replaced.
    pub kept: Option<PathBuf>,
    /// A sentence for each token and record that the copy had, and that has been revoked or erased since.
    #[serde(rename = "notes")]
    pub withdrawn: Vec<String>,
    /// A warning for each artifact that was damaged or missing, and so was left out.
    pub warnings: Vec<String>,
}

/// A place for a ledger that is not ready yet. It shares the artifacts of `home`, and goes when its folder is dropped.
pub fn draft_in(home: &Home) -> Result<(tempfile::TempDir, Home)> {
    files::create_folder(&home.root)?;
    let folder =
        tempfile::tempdir_in(&home.root).map_err(|cause| Error::storage(&home.root, cause))?;
    let draft = Home {
        artifacts: home.artifacts.clone(),
        ..Home::at(folder.path().into())
    };
    Ok((folder, draft))
}

/// Replaces all of `target` with one snapshot of `source`, in one transaction. That is committed only if every chain in
/// the copy is whole, and ends where the source's does.
///
/// `may_replace` says whether the target may already be in use.
pub fn between_stores(
    source: &Ledger,
    target: &Ledger,
    staging: &Home,
    may_replace: bool,
    progress: Progress,
) -> Result<Copied> {
    source.read(&Scope::NONE, |source| {
        let chains = source.verify_chains(None, &[])?;
        target.write_across(|target| {
            if !may_replace && target.is_in_use()? {
                return Code::Conflict.refuse(
                    "The database holds a ledger already.",
                    "Pass --force to replace it. It is first backed up into hcx's home.",
                );
            }
            let transferred = target.replace_with(source, &Artifacts::of(staging), progress)?;
            if target.verify_chains(None, &[])? != chains {
                return Err(Error::internal(
                    "the copy's audit log differs from the original",
                    "a copy between stores",
                ));
            }
            Ok(Copied {
                chains,
                artifacts: transferred.artifacts,
                kept: None,
                withdrawn: vec![],
                warnings: transferred.warnings,
            })
        })
    })
}

/// Verifies the chains of a SQLite ledger, and copies the artifact files that it names.
pub fn verify_and_copy_files(ledger: &Home, from: &Home, to: &Home) -> Result<Copied> {
    let (chains, artifacts) = Ledger::in_home(ledger, TIMEOUT)?.read(&Scope::NONE, |tx| {
        Ok((tx.verify_chains(None, &[])?, tx.all_artifacts()?))
    })?;
    let mut copied = Copied {
        chains,
        ..Copied::default()
    };
    let source = Artifacts::of(from);
    let target = Artifacts::of(to);
    for it in artifacts {
        match source.open(it.sha256, it.size, 0) {
            Ok(content) => {
                target.keep(target.stage("An artifact", content, it.size)?)?;
                copied.artifacts += 1;
            }
            Err(error) => copied.warnings.push(error.message),
        }
    }
    Ok(copied)
}
