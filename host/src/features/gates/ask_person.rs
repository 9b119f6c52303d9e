//! Settles a request that the policies leave to a person: it passes if they have approved it, and otherwise joins the inbox.

use std::path::Path;

use serde_json::json;

use crate::domain::text::clip;
use crate::domain::{
    Agent, Approval, ApprovalId, ApprovalState, Code, Digest, Error, EventKind, ExactCommand,
    Mission, MissionId, Result, Step, Task, secrets, text,
};
use crate::engine::Context;
use crate::os::random;
use crate::policy::Request;
use crate::policy::v1::{change_gate, spawn_gate, tool_gate};

/// An agent that keeps rewording a request must not bury the inbox.
const MAX_PENDING: usize = 20;

/// Nobody can vouch for more than this by reading it, and the person is never asked about text that they cannot see.
const MAX_TEXT_BYTES: usize = 256 << 10;

const MAX_LISTED_CHANGES: usize = 200;

pub struct Ask {
    /// The record that it becomes if the person has not been asked yet.
    draft: Approval,
    /// The first policy's refusal, which names that policy and its rule.
    refusal: Error,
}

/// What a request comes to, whichever gate it is for.
struct Description {
    action: String,
    text: String,
    identity: serde_json::Value,
    occasion: Option<Digest>,
}

impl Ask {
    /// `asks` are the refusals of the policies that asked. None if there are none.
    pub fn of(
        cx: &Context,
        request: &Request,
        asks: &[Error],
        mission: Option<&Mission>,
        task: Option<&Task>,
    ) -> Result<Option<Self>> {
        let Some(first) = asks.first() else {
            return Ok(None);
        };
        let mission = mission.map(|it| it.id);
        let Description {
            action,
            text,
            identity,
            occasion,
        } = match (request, request.redacted()) {
            (Request::Tool(exact), Request::Tool(shown)) => of_tool_call(exact, shown),
            (Request::Spawn(spawn), _) => of_spawn(spawn, task, request.is_at(Step::Allocate)),
            (Request::Change(change), _) => of_changes(cx, change, mission, task)?,
            (Request::Review(review), _) => of_review(cx, review.approved, task)?,
            _ => return Ok(None),
        };
        // A task that is being allocated has no id yet, so the request is its parent's.
        let task = match task {
            Some(task) if request.is_at(Step::Allocate) => task.parent,
            task => task.map(|it| it.id),
        };
        let reason = asks
            .iter()
            .map(|ask| ask.message.as_str())
            .collect::<Vec<_>>()
            .join(" ");
        let draft = Approval {
            id: ApprovalId(0),
            state: ApprovalState::Pending,
            holder: task.map_or_else(|| cx.caller.id.to_string(), |id| id.to_string()),
            asker: cx.caller.id.clone(),
            mission,
            task,
            is_about_result: task.is_some()
                && matches!(request, Request::Review(_) | Request::Change(_)),
            action,
            text,
            request: Digest::of(
                json!([request.gate().name(), mission, identity, reason]).to_string(),
            ),
            reason: secrets::redacted(&reason),
            occasion,
            is_for_task: false,
            exact: None,
            notes: None,
            asked_at: vec![],
            waited_in: None,
            updated_at: cx.now,
        };
        Ok(Some(Self {
            draft,
            refusal: first.clone(),
        }))
    }

    /// Ties a tool call's request to the folder that it runs in, where the same words may do something else.
    pub fn in_folder(mut self, cx: &Context, folder: Option<&str>) -> Self {
        let root = cx.caller.workplace.as_ref().map(|it| it.root.as_path());
        let folder = folder.map(Path::new).or(root).unwrap_or(Path::new(""));
        if Some(folder) != root && !folder.as_os_str().is_empty() {
            self.draft.action += &format!(" in {}", folder.display());
        }
        self.draft.request =
            Digest::of(json!([self.draft.request, folder.to_string_lossy()]).to_string());
        self
    }

    pub fn rememberable_as(mut self, exact: Option<ExactCommand>) -> Self {
        self.draft.exact = exact.map(|it| it.redacted());
        self
    }

    /// Lets the request through, or refuses it for now. It must run in a write transaction, so that two calls cannot
    /// both use one approval.
    pub fn settle(&self, cx: &Context) -> Result<()> {
        if cx.is_operator() {
            return Ok(());
        }
        let known = cx.tx.approvals_of(&self.draft.holder, cx.now)?;
        let mut approval = match known.iter().find(|it| it.covers(&self.draft)) {
            Some(found) => found.clone(),
            None => self.open(cx, &known)?,
        };
        let id = approval.id;
        let mut me = cx.me()?;
        // This reply says what the notice of the person's answer would.
        me.hook_state
            .notices
            .retain(|notice| !notice.contains(&id.to_string()));
        cx.tx.save_agent(&me)?;

        let (message, hint) = match approval.state {
            ApprovalState::Approved => return use_up(cx, approval),
            ApprovalState::Rejected => (
                format!(
                    "The user rejected this, saying {:?}.",
                    approval.notes.unwrap_or_default()
                ),
                "Do not retry it or work around it.",
            ),
            ApprovalState::Pending | ApprovalState::Used | ApprovalState::Withdrawn => {
                approval.asker = me.id.clone();
                approval.waited_in = None;
                cx.pending.note_request(approval);
                (
                    format!("{} It needs the user's approval ({id}).", self.draft.reason),
                    next_step(&me, self.draft.is_about_result),
                )
            }
        };
        Err(Error {
            policy: self.refusal.policy.clone(),
            rule: self.refusal.rule.clone(),
            approval: Some(id.to_string().into()),
            ..Code::PolicyDenied.error(message, hint)
        })
    }

    fn open(&self, cx: &Context, known: &[Approval]) -> Result<Approval> {
        let refuse = |problem: &str, hint: &str| {
            Err(Error {
                message: format!("{} {problem}", self.draft.reason),
                hint: hint.into(),
                ..self.refusal.clone()
            })
        };
        if known
            .iter()
            .filter(|it| it.state == ApprovalState::Pending)
            .count()
            >= MAX_PENDING
        {
            return refuse(
                "Too many of your requests already wait for the user.",
                "End your turn.",
            );
        }
        if self.draft.text.len() > MAX_TEXT_BYTES {
            return refuse(
                "It needs the user's approval, and is too long for them to read.",
                "Make it in smaller steps.",
            );
        }
        for outdated in known
            .iter()
            .filter(|it| it.state == ApprovalState::Pending && it.request == self.draft.request)
        {
            cx.pending.note_request(Approval {
                state: ApprovalState::Withdrawn,
                ..outdated.clone()
            });
        }
        loop {
            let id = ApprovalId(100_000 + random::number()? % 900_000);
            if cx.tx.approval(id)?.is_none() {
                return Ok(Approval {
                    id,
                    ..self.draft.clone()
                });
            }
        }
    }
}

fn use_up(cx: &Context, mut approval: Approval) -> Result<()> {
    // The steps that an occasion covers have events of their own.
    if approval.occasion.is_some() {
        return Ok(());
    }
    if !approval.is_for_task {
        approval.state = ApprovalState::Used;
    }
    approval.updated_at = cx.now;
    cx.tx.save_approval(&approval)?;
    cx.log(
        approval.subject(),
        EventKind::ApprovalUsed,
        json!({ "approval": approval.id, "text": approval.action }),
    )
}

/// A held thread reads this only once the person has decided, and learns their answer by repeating the call.
fn next_step(me: &Agent, is_about_result: bool) -> &'static str {
    match (me.hook_state.can_be_held, me.task()) {
        (true, _) => "Repeat this exact call now, to get their answer.",
        (false, Some(_)) if !is_about_result => {
            "Your task is blocked until then. End your turn, saying so."
        }
        (false, _) => {
            "Tell the user, and repeat this exact call once they have approved. Do not do it another way."
        }
    }
}

/// A text of several lines is indented, so that none of them can pass for another argument.
fn field_by_field(arguments: &serde_json::Map<String, serde_json::Value>) -> String {
    let field = |(key, value): (&String, &serde_json::Value)| match value.as_str() {
        Some(text) if text.contains('\n') => {
            format!("{key:?}:\n    {}", text.replace('\n', "\n    ").trim_end())
        }
        _ => format!("{key:?}: {value}"),
    };
    Vec::from_iter(arguments.iter().map(field)).join("\n")
}

fn of_tool_call(exact: &tool_gate::Request, shown: tool_gate::Request) -> Description {
    let input: serde_json::Value = serde_json::from_str(&shown.input).unwrap_or_default();
    // A shell call and a patch have only this argument, which reads better bare than as JSON.
    let text = match input["command"].as_str() {
        Some(command) if input.as_object().is_some_and(|fields| fields.len() == 1) => {
            command.into()
        }
        _ => input
            .as_object()
            .map_or_else(|| shown.input.clone(), field_by_field),
    };
    let action = match (&shown.command, shown.paths.as_slice()) {
        (Some(command), paths) => {
            let lines = Vec::from_iter(
                command
                    .lines()
                    .map(str::trim)
                    .filter(|line| !line.is_empty()),
            );
            let count = if lines.len() > 1 {
                format!("{} lines: ", lines.len())
            } else {
                String::new()
            };
            let edits = if paths.is_empty() {
                String::new()
            } else {
                format!("edit {} and ", text::some_of(paths))
            };
            format!("{edits}run {count}`{}`", clip(&lines.join(" ⏎ "), 80))
        }
        (None, [_, ..]) => format!("edit {}", text::some_of(&shown.paths)),
        (None, _) => format!("call {}", shown.tool),
    };

    Description {
        action,
        text,
        identity: json!(exact),
        occasion: None,
    }
}

fn of_spawn(
    request: &spawn_gate::Request,
    task: Option<&Task>,
    is_allocation: bool,
) -> Description {
    let role = request.role.as_deref().unwrap_or("default");
    let Some(task) = task else {
        let text = format!("A {role} agent, at depth {}.", request.depth);
        return Description {
            action: "spawn an agent".into(),
            text,
            identity: json!(request),
            occasion: None,
        };
    };
    let writes = text::join(&task.writes);
    let text = format!(
        "{}\nRole {role}, model {}, effort {}. Writes: {}",
        task.objective,
        task.model,
        task.effort,
        if writes.is_empty() {
            "not limited"
        } else {
            &writes
        }
    );
    Description {
        action: if is_allocation {
            format!("allocate the task {}", task.name)
        } else {
            format!("start an agent on {} {}", task.id, task.name)
        },
        identity: json!([is_allocation, task.name, text]),
        text,
        occasion: (!is_allocation).then(|| Digest::of(task.attempt().to_string())),
    }
}

fn of_review(cx: &Context, is_pass: bool, task: Option<&Task>) -> Result<Description> {
    let summary = task
        .and_then(|task| task.progress.candidate.as_ref())
        .map(|it| it.summary.clone());
    let subject = task
        .map(|task| format!("{} {}", task.id, task.name))
        .unwrap_or_default();
    Ok(Description {
        action: format!(
            "{} the result of {subject}",
            if is_pass { "pass" } else { "reject" }
        ),
        text: summary.unwrap_or_default(),
        identity: json!(is_pass),
        occasion: task.map(|task| version_of_result(cx, task)).transpose()?,
    })
}

fn of_changes(
    cx: &Context,
    request: &change_gate::Request,
    mission: Option<MissionId>,
    task: Option<&Task>,
) -> Result<Description> {
    let (subject, occasion) = match (task, mission) {
        (Some(task), _) => (task.id.to_string(), version_of_result(cx, task)?),
        (None, Some(mission)) => {
            let versions: Vec<_> = cx
                .tx
                .trees(mission)?
                .iter()
                .map(|tree| tree.net().digest())
                .collect();
            (mission.to_string(), Digest::of(json!(versions).to_string()))
        }
        (None, None) => (String::new(), Digest::of("")),
    };
    let listed = request.changes.iter().take(MAX_LISTED_CHANGES);
    let lines: String = listed
        .map(|change| format!("{} {}\n", change.kind, change.path))
        .collect();
    Ok(Description {
        action: format!("keep the changes of {subject}"),
        text: format!("{lines}`hcx diff {subject}` shows all of them."),
        identity: json!(null),
        occasion: Some(occasion),
    })
}

/// It differs for each result of a task, and after any edit to that result.
fn version_of_result(cx: &Context, task: &Task) -> Result<Digest> {
    let changes = cx.tx.task_changes(task.id)?;
    let summary = task.progress.candidate.as_ref().map(|it| &it.summary);
    Ok(Digest::of(
        json!([
            task.attempt(),
            summary,
            changes.net.digest(),
            changes.in_main_tree.digest()
        ])
        .to_string(),
    ))
}
