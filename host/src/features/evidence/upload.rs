//! Storing content that an agent or a team's client hands over.

use base64::prelude::{BASE64_STANDARD, Engine};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::domain::{Code, Digest, EventKind, Result, Stored, Subject, TaskId, secrets};
use crate::engine::{Abort, Call, Callers, Context, Operation, OperationKind};
use crate::features::artifacts::require_stored;
use crate::features::tasks::authority;
use crate::protocol::queries::StoreFiles;
use crate::store::{Artifacts, Staged};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Put {
    task_id: Option<TaskId>,
    text: Option<String>,
    base64: Option<String>,
    path: Option<String>,
    media_type: Option<String>,
    #[serde(skip)]
    staged: std::cell::Cell<Option<Staged>>,
}

impl Operation for Put {
    const NAME: &str = "artifact_put";
    const ABOUT: &str = "Store content, from exactly one of text, base64 or a path in the project.";
    const KIND: OperationKind = OperationKind::GovernedWrite;
    const CALLERS: Callers = Callers::Anyone;
    const BULK: &[&str] = &["text", "base64"];
    type Reply = Stored;

    fn redact(arguments: &mut Value, _: bool) {
        // The field's name may be in any letter case.
        for (key, field) in arguments.as_object_mut().into_iter().flatten() {
            let encoded = field
                .as_str()
                .filter(|_| key.eq_ignore_ascii_case("base64"));
            match encoded.map(decode) {
                Some(Ok(content)) => {
                    *field = BASE64_STANDARD
                        .encode(secrets::redacted_content(&content))
                        .into()
                }
                Some(Err(_)) => {}
                None => secrets::redact_texts(field),
            }
        }
    }

    fn prepare(&mut self, call: &Call) -> Result<(), Abort> {
        let content = match (self.text.take(), self.base64.take(), &self.path) {
            (None, None, Some(_)) => return Ok(()),
            (Some(text), None, None) => text.into_bytes(),
            (None, Some(encoded), None) => decode(&encoded)?,
            _ => {
                return Code::InvalidArgument.refuse(
                    "artifact_put takes one source.",
                    "Give exactly one of text, base64 or path.",
                );
            }
        };
        let environment = &call.service.environment;
        Artifacts::require_size(
            "The content",
            content.len() as u64,
            environment.max_artifact_bytes,
        )?;
        self.staged.set(Some(Artifacts::of(&environment.home).stage(
            "The content",
            &content[..],
            environment.max_artifact_bytes,
        )?));
        Ok(())
    }

    fn apply(&self, cx: &Context) -> Result<Stored, Abort> {
        let mut subject = Subject {
            mission: cx.me()?.mission,
            task: None,
        };
        if let Some(id) = self.task_id {
            let (task, mission) = authority::task_and_mission(cx, id)?;
            if !authority::supervises(cx, &mission, &task)? {
                task.require_holder(&cx.caller.id)?;
            }
            cx.require_version(id, task.version)?;
            subject = (&task).into();
        }
        let stored = match self.staged.take() {
            Some(staged) => cx.tx.keep_content(staged)?,
            None => {
                let found = cx
                    .need(StoreFiles {
                        paths: self.path.iter().cloned().collect(),
                        changed: None,
                        workspace: None,
                    })?
                    .files
                    .pop();
                let (_, stored) = found.ok_or_else(|| {
                    Code::NotFound.error("The file was not stored.", "Try again.")
                })?;
                require_stored(cx, stored)?;
                stored
            }
        };
        if cx.tx.artifact(stored.sha256).is_err() {
            cx.log(subject, EventKind::ArtifactStored, json!(stored))?;
        }
        cx.tx.save_artifact(stored, self.media_type.as_deref())?;
        Ok(stored)
    }
}

/// Tools that write base64 often wrap it into lines.
fn decode(encoded: &str) -> Result<Vec<u8>> {
    let joined: Vec<_> = encoded
        .bytes()
        .filter(|byte| !byte.is_ascii_whitespace())
        .collect();
    BASE64_STANDARD.decode(joined).map_err(|cause| {
        Code::InvalidArgument.error(
            format!("base64 is not valid: {cause}"),
            "Use standard, padded base64.",
        )
    })
}

/// How a team's client hands over the files and check output that its queries store.
#[derive(Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct Upload(Put);

impl Operation for Upload {
    const NAME: &str = "artifact_upload";
    const ABOUT: &str = "Store content, ahead of the call that names it.";
    const KIND: OperationKind = OperationKind::Write;
    const CALLERS: Callers = Callers::Anyone;
    const BULK: &[&str] = Put::BULK;
    type Reply = Stored;

    /// The client has done so already, and knows the content by its digest.
    fn redact(_: &mut Value, _: bool) {}

    fn prepare(&mut self, call: &Call) -> Result<(), Abort> {
        self.0.prepare(call)
    }

    fn apply(&self, cx: &Context) -> Result<Stored, Abort> {
        let staged = self
            .0
            .staged
            .take()
            .ok_or_else(|| Code::InvalidArgument.error("Nothing was sent.", "Give base64."))?;
        let stored = cx.tx.keep_content(staged)?;
        Ok(cx.tx.save_artifact(stored, None).map(|()| stored)?)
    }
}

/// Lets a team's client skip the upload of what this scope has already.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FindLacking {
    pub digests: Vec<Digest>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Lacking {
    pub digests: Vec<Digest>,
}

impl Operation for FindLacking {
    const NAME: &str = "artifact_lacking";
    const ABOUT: &str = "Those of these artifacts that are not here, or not whole.";
    const KIND: OperationKind = OperationKind::Read;
    const CALLERS: Callers = Callers::Anyone;
    type Reply = Lacking;

    fn apply(&self, cx: &Context) -> Result<Lacking, Abort> {
        // A damaged one is asked for too, since storing it again is what repairs it.
        let read = |sha256| {
            let (size, _) = cx.tx.artifact(sha256)?;
            cx.tx.read_content(Stored { sha256, size }, 0, 0)
        };
        let lacking = self
            .digests
            .iter()
            .copied()
            .filter(|&sha256| read(sha256).is_err());
        Ok(Lacking {
            digests: lacking.collect(),
        })
    }
}
