//! Makes the vectors of memories and tasks. The model never runs while the ledger is locked.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::meaning::{has_model, says_enough};
use crate::config::Toolset;
use crate::domain::{Digest, Error, MemoryState, Result, Scope, Vector};
use crate::embedding::Installed;
use crate::engine::{Abort, Call, Callers, Context, Operation, OperationKind, Service};

const MEMORIES_PER_WRITE: u32 = 32;

/// Gives each active memory of a scope its vector, newest first. `progress` is told how many each write has added.
pub fn fill(service: &Service, scope: &Scope, progress: &dyn Fn(usize)) -> Result<()> {
    let mut before = None;
    // The model is asked for each time, since the user may change or remove it meanwhile.
    while let Some(model) = service.embedder.model(&service.environment.home)? {
        let memories = service.ledger.read(scope, |tx| {
            tx.memories_without_vector(model.id, before, MEMORIES_PER_WRITE)
        })?;
        // A last look from the top finds any that were added on the way.
        if memories.is_empty() && before.is_none() {
            break;
        }
        before = memories.last().map(|memory| memory.id);
        let vectors = memories.iter().map(|memory| model.embed(&memory.text));
        let vectors = vectors.collect::<Result<Vec<_>>>()?;
        service.ledger.write(scope, |tx| {
            for (memory, vector) in memories.iter().zip(&vectors) {
                // It may have been revised or forgotten since it was read.
                if tx.memory(memory.id)?.revision == memory.revision {
                    tx.save_memory_vector(memory.id, model.id, vector)?;
                }
            }
            Ok::<_, Error>(())
        })?;
        progress(memories.len());
    }
    Ok(())
}

/// The vectors of a batch's objectives, by one model.
#[derive(Default)]
pub struct OfTasks {
    pub model: Digest,
    /// Empty if there is no model, no memory to find, or a fault. The tasks' briefs then go by words.
    pub vectors: Vec<Vector>,
}

pub fn of_tasks(call: &Call, objectives: &[&str]) -> Result<OfTasks, Abort> {
    let service = call.service;
    let home = &service.environment.home;
    let is_installed = matches!(Installed::find(home), Ok(Some(_)));
    if !is_installed
        || !service.settings.has(Toolset::Memory)
        || call.read(|cx| Ok(cx.tx.count_memories()?))? == 0
    {
        return Ok(OfTasks::default());
    }
    let embedded = service.embedder.model(home).and_then(|model| {
        let Some(model) = model else {
            return Ok(OfTasks::default());
        };
        let embed = |objective: &&str| match says_enough(objective) {
            true => model.embed(objective),
            false => Ok(Vector::default()),
        };
        Ok(OfTasks {
            model: model.id,
            vectors: objectives.iter().map(embed).collect::<Result<_>>()?,
        })
    });
    Ok(embedded
        .inspect_err(|fault| tracing::warn!("the tasks got no vectors: {fault}"))
        .unwrap_or_default())
}

/// Has the memory that was just written embedded in the background.
pub fn note_new(cx: &Context) {
    if has_model(cx) {
        cx.service.lacks_vectors.set(true);
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Status {}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Coverage {
    /// Absent if none is installed where the ledger is.
    pub model: Option<String>,
    pub memories: u32,
    pub embedded: u32,
}

impl Operation for Status {
    const NAME: &str = "memory_model";
    const ABOUT: &str =
        "The embedding model, and how many of this project's memories have its vectors.";
    const KIND: OperationKind = OperationKind::Read;
    const CALLERS: Callers = Callers::Anyone;
    type Reply = Coverage;

    fn apply(&self, cx: &Context) -> Result<Coverage, Abort> {
        let installed = Installed::find(&cx.environment.home)?;
        let memories = cx.tx.count_memories_in(MemoryState::Active)?;
        let mut embedded = 0;
        if let Some(installed) = &installed {
            // This shows a model that is installed and damaged.
            cx.service.embedder.model(&cx.environment.home)?;
            embedded = cx.tx.count_memory_vectors(installed.id)?;
            cx.service.lacks_vectors.set(embedded < memories);
        }
        Ok(Coverage {
            model: installed.map(|it| it.name),
            memories,
            embedded,
        })
    }
}
