//! Forgetting a memory for good.

use std::collections::HashSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::edit;
use super::edit::Written;
use crate::domain::memory::words;
use crate::domain::{EventKind, Memory, MemoryId, MemoryState, Result, Subject};
use crate::engine::{Abort, Call, Callers, Context, Operation, OperationKind};

/// A model rewords what it is told, so a prompt with this much of a memory's words counts as having said it.
const SAME_FACT: f32 = 0.6;

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Forget {
    pub memory_id: MemoryId,
    #[serde(skip)]
    sources: Vec<i64>,
}

impl Forget {
    pub fn of(memory_id: MemoryId) -> Self {
        Self {
            memory_id,
            sources: vec![],
        }
    }
}

fn sources_of(cx: &Context, id: MemoryId) -> Result<Vec<i64>> {
    let revisions = cx.tx.revisions(id)?;
    let facts: Vec<_> = revisions
        .iter()
        .map(|it| words::of_query(&it.text))
        .collect();
    let (mut found, mut after): (Vec<_>, _) =
        (revisions.iter().filter_map(|it| it.source).collect(), 0);
    while let batch = cx.tx.sources_after(after)?
        && let Some(last) = batch.last()
    {
        after = last.id;
        for source in &batch {
            let said: HashSet<_> = words::of_text(&source.text)
                .into_iter()
                .flat_map(|word| word.terms)
                .collect();
            let says = |fact: &Vec<words::Word>| {
                let shared = fact
                    .iter()
                    .filter(|word| word.terms.iter().any(|term| said.contains(term)));
                let [shared, all] = [
                    shared.map(|it| it.weight).sum::<f32>(),
                    fact.iter().map(|it| it.weight).sum(),
                ];
                all >= 1.0 && shared >= SAME_FACT * all
            };
            found.extend(facts.iter().any(says).then_some(source.id));
        }
    }
    Ok(found)
}

impl Operation for Forget {
    const NAME: &str = "memory_forget";
    const ABOUT: &str = "Erase a memory, its revisions and the prompts that said it.";
    const KIND: OperationKind = OperationKind::Write;
    const CALLERS: Callers = Callers::OperatorWrites("erase a memory");
    type Reply = Written;

    fn prepare(&mut self, call: &Call) -> Result<(), Abort> {
        self.sources = call.read(|cx| Ok(sources_of(cx, self.memory_id)?))?;
        Ok(())
    }

    fn apply(&self, cx: &Context) -> Result<Written, Abort> {
        let mut memory = cx.tx.memory(self.memory_id)?;
        if memory.state != MemoryState::Forgotten {
            memory = edit::next_revision(
                cx,
                Memory {
                    text: String::new(),
                    kind: None,
                    source: None,
                    ..memory
                },
                MemoryState::Forgotten,
            );
            cx.tx.erase_memory(&memory, &self.sources)?;
            cx.log(
                Subject::default(),
                EventKind::MemoryForgotten,
                json!({ "text": memory.id }),
            )?;
        }
        for trace in cx.service.ledger.traces() {
            cx.warn(trace);
        }
        Ok((&memory).into())
    }

    fn after_commit(&self, call: &Call) -> Result<()> {
        call.service.finish_erasing(&call.request.scope)
    }
}
