//! What a script is made of.

use super::{Request, USAGE};
use crate::support::{Value, json, merged};

/// A response is an item as Codex takes it. Under this key it has the block that does the same in Claude Code.
pub(super) const CLAUDES: &str = "claude";

pub enum Move {
    Respond(Value),
    /// Responds, and is asked again next time.
    Repeat(Value),
    /// Goes on to the next step without responding.
    Pass,
    Fail,
    /// Refuses the request, because the subscription is used up until this Unix time.
    UsageLimit(u64),
    /// Refuses the request with a 429 of this type.
    TooMany(&'static str),
}

pub struct Step {
    pub(super) play: Box<dyn FnMut(&Request) -> Move + Send>,
    pub(super) usage: [u64; 3],
}

impl Step {
    pub fn new(play: impl FnMut(&Request) -> Move + Send + 'static) -> Self {
        Self {
            play: Box::new(play),
            usage: USAGE,
        }
    }

    /// With this much input, of which cached, and output.
    pub fn using(self, usage: [u64; 3]) -> Self {
        Self { usage, ..self }
    }

    /// With this much uncached input and nothing else.
    pub fn costing(self, tokens: u64) -> Self {
        Self {
            usage: [tokens, 0, 0],
            ..self
        }
    }
}

pub(super) fn message(text: &str) -> Value {
    json!({ "type": "message", "role": "assistant", "content": [{ "type": "output_text", "text": text }], CLAUDES: { "type": "text", "text": text } })
}

fn or_in_claude(item: Value, tool: &str, input: Value) -> Value {
    merged(
        item,
        json!({ CLAUDES: { "type": "tool_use", "name": tool, "input": input } }),
    )
}

/// Calls one of Claude Code's own tools.
pub fn claudes(tool: &str, input: Value) -> Step {
    respond(or_in_claude(json!({}), tool, input))
}

pub fn function(namespace: &str, name: &str, arguments: Value) -> Value {
    json!({ "type": "function_call", "namespace": namespace, "name": name, "arguments": arguments.to_string() })
}

pub fn script(code: String) -> Value {
    json!({ "type": "custom_tool_call", "name": "exec", "input": code })
}

fn respond(item: Value) -> Step {
    Step::new(move |_| Move::Respond(item.clone()))
}

pub fn say(text: &str) -> Step {
    respond(message(text))
}

pub fn hcx_call(tool: &str, arguments: Value) -> Value {
    let code =
        format!("text('reply ' + (await tools.mcp__hcx__{tool}({arguments})).content[0].text)");
    or_in_claude(script(code), &format!("mcp__hcx__{tool}"), arguments)
}

pub fn hcx(tool: &str, arguments: Value) -> Step {
    respond(hcx_call(tool, arguments))
}

pub fn shell_call(command: &str) -> Value {
    let code = format!(
        "text((await tools.exec_command({})).output)",
        json!({ "cmd": command })
    );
    or_in_claude(script(code), "Bash", json!({ "command": command }))
}

pub fn shell(command: &str) -> Step {
    respond(shell_call(command))
}

pub fn patch(path: &str, line: &str) -> Step {
    let patch = json!(format!(
        "*** Begin Patch\n*** Add File: {path}\n+{line}\n*** End Patch"
    ));
    let item = script(format!("text(await tools.apply_patch({patch}))"));
    respond(or_in_claude(
        item,
        "Write",
        json!({ "file_path": path, "content": format!("{line}\n") }),
    ))
}

pub fn collaborate(tool: &str, arguments: Value) -> Step {
    respond(function("collaboration", tool, arguments))
}

/// Tells a child that has ended its turn to go on. Codex knows it by its name, and Claude Code by its thread.
pub fn wake(model: &super::Model, path: &'static str) -> Step {
    let model = model.clone();
    Step::new(move |_| {
        let item = function(
            "collaboration",
            "followup_task",
            json!({ "target": path.rsplit('/').next(), "message": "gAAAAABopaque" }),
        );
        Move::Respond(or_in_claude(
            item,
            "SendMessage",
            json!({ "to": model.last(path).thread, "message": "Go on.", "summary": "Go on" }),
        ))
    })
}

/// Codex's message stands for ciphertext: it says nothing of the task.
fn spawn_call(arguments: Value) -> Value {
    let mut input = merged(
        json!({ "description": arguments["task_name"], "prompt": "Go." }),
        arguments.clone(),
    );
    input
        .as_object_mut()
        .unwrap()
        .retain(|key, _| key != "task_name" && key != "fork_turns");
    let arguments = merged(json!({ "message": "gAAAAABopaque" }), arguments);
    or_in_claude(
        function("collaboration", "spawn_agent", arguments),
        "Agent",
        input,
    )
}

pub fn spawn(arguments: Value) -> Step {
    respond(spawn_call(arguments))
}

/// Spawns with the `spawn` at this place in hcx's last reply.
pub fn spawn_offered(pointer: &'static str) -> Step {
    Step::new(move |request| {
        let reply = request.replies().pop().unwrap();
        let offered = reply
            .pointer(pointer)
            .unwrap_or_else(|| panic!("no {pointer} in {reply}"))
            .clone();
        Move::Respond(spawn_call(offered))
    })
}

/// Waits for a child. In Claude Code a parent does that by ending its turn.
pub fn wait_call(milliseconds: u32) -> Value {
    let wait = function(
        "collaboration",
        "wait_agent",
        json!({ "timeout_ms": milliseconds }),
    );
    merged(wait, json!({ CLAUDES: message("Waiting.")[CLAUDES] }))
}

/// Waits until the thread has been shown `text`, such as a child's last words.
pub fn wait_for(text: &str) -> Step {
    let (text, mut waits) = (text.to_owned(), 0);
    Step::new(move |request| {
        waits += 1;

        if request.shown().contains(&text) || waits > 4 {
            Move::Pass
        } else {
            Move::Repeat(wait_call(10_000))
        }
    })
}

/// Like [`wait_for`], but by sleeping. hcx lengthens a real wait to five minutes, and until that ends the thread makes
/// no request and is told nothing.
pub fn poll_for(text: &str) -> Step {
    let (text, mut polls) = (text.to_owned(), 0);
    Step::new(move |request| {
        polls += 1;
        let sleep = shell_call(&format!("sleep 1.9 # {polls}"));
        if request.shown().contains(&text) || polls > 60 {
            Move::Pass
        } else {
            Move::Repeat(sleep)
        }
    })
}

/// Does something in the test, between two of the thread's steps.
pub fn meanwhile(mut action: impl FnMut() + Send + 'static) -> Step {
    Step::new(move |_| {
        action();
        Move::Pass
    })
}

/// Says that the thread has got this far, and then never responds.
pub fn hang(reached: std::sync::mpsc::Sender<()>) -> Step {
    meanwhile(move || {
        reached.send(()).unwrap();
        std::thread::sleep(std::time::Duration::from_secs(600));
    })
}
