//! Serves clients of the first release, by translating their requests into today's and the outcomes back.
//!
//! The two versions differ in their hooks: the first sends Codex's payload as it is, and expects whole arguments back.

use serde::Deserialize;
use serde_json::{Value, json};

use crate::codex::HookInput;
use crate::domain::{Caller, Code, Error, HookKind, Result, Rewrite, Scope, ToolAction};

use crate::protocol::queries::Answers;
use crate::protocol::{Body, HookAnswer, HookCall, Outcome, Prompt, Request, WireVersion};

#[derive(Deserialize)]
pub struct RequestV1 {
    scope: Scope,
    caller: Caller,
    body: BodyV1,
    #[serde(rename = "findings")]
    answers: Answers,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum BodyV1 {
    Tool {
        name: String,
        arguments: Value,
        unabridged: bool,
    },
    Hook(Box<HookV1>),
}

#[derive(Deserialize)]
struct HookV1 {
    input: HookInput,
    edited: Vec<String>,
    marked: bool,
    on_bus: bool,
    prompt: Option<Prompt>,
}

impl RequestV1 {
    pub async fn serve(
        self,
        handle: impl AsyncFnOnce(Request) -> Result<Outcome>,
    ) -> Result<Outcome> {
        // These clients would take an error code that they do not know for an outage, and let the call through.
        self.translate(handle)
            .await
            .map_err(|error| match error.code {
                Code::InternalError => Error {
                    code: Code::StorageError,
                    ..error
                },
                _ => error,
            })
    }

    async fn translate(
        self,
        handle: impl AsyncFnOnce(Request) -> Result<Outcome>,
    ) -> Result<Outcome> {
        let Self {
            scope,
            caller,
            body,
            answers,
        } = self;
        let request = |body| Request {
            answers,
            wire: WireVersion::V1,
            ..Request::new(scope, caller, body)
        };
        let HookV1 {
            input,
            edited,
            marked,
            on_bus,
            prompt,
        } = match body {
            BodyV1::Tool {
                name,
                arguments,
                unabridged,
            } => {
                return handle(request(Body::Tool {
                    name,
                    arguments,
                    unabridged,
                }))
                .await;
            }
            BodyV1::Hook(hook) => *hook,
        };
        let Some(mut event) = input.event() else {
            return Ok(Outcome::Done {
                reply: answer_v1(&input, HookAnswer::default()),
                effects: vec![],
            });
        };
        if let HookKind::BeforeTool(tool) = &mut event.kind {
            tool.input = Some(input.tool_input());
            if let ToolAction::Work { edits } = &mut tool.action {
                *edits = edited;
            }
        }
        let hook = HookCall {
            event,
            marked,
            on_bus,
            prompt,
            brief_received: None,
            uncounted: vec![],
            sees_requests: false,
            can_hold: false,
            halting: None,
            read_ahead: vec![],
        };
        Ok(match handle(request(Body::Hook(hook.into()))).await? {
            Outcome::Done { reply, effects } => Outcome::Done {
                reply: answer_v1(&input, serde_json::from_value(reply)?),
                effects,
            },
            needs => needs,
        })
    }
}

fn answer_v1(input: &HookInput, answer: HookAnswer) -> Value {
    json!({
        "refusal": answer.verdict.refusal,
        "updated_input": answer.verdict.rewrite.map(rewrite_v1).and_then(|rewrite| input.rewritten(&rewrite)),
        "context": answer.verdict.context,
        "in_mission": answer.in_mission,
        "faults": answer.faults,
    })
}

/// A wait is kept short so that a parent hears of a held child. These clients hold none, so theirs lasts half an hour.
fn rewrite_v1(rewrite: Rewrite) -> Rewrite {
    match rewrite {
        Rewrite::Wait { min_ms, .. } => Rewrite::Wait {
            min_ms: if min_ms > 0 { 1_800_000 } else { 0 },
            max_ms: u64::MAX,
        },
        other => other,
    }
}
