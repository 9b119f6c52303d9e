//! What a script is made of.

use super::{Request, USAGE};
use crate::support::{Value, json, merged};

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
    json!({ "type": "message", "role": "assistant", "content": [{ "type": "output_text", "text": text }] })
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

pub fn hcx(tool: &str, arguments: Value) -> Step {
    respond(script(format!(
        "text('reply ' + (await tools.mcp__hcx__{tool}({arguments})).content[0].text)"
    )))
}

pub fn shell(command: &str) -> Step {
    respond(script(format!(
        "text((await tools.exec_command({})).output)",
        json!({ "cmd": command })
    )))
}

pub fn patch(path: &str, line: &str) -> Step {
    respond(script(format!(
        "text(await tools.apply_patch({}))",
        json!(format!(
            "*** Begin Patch\n*** Add File: {path}\n+{line}\n*** End Patch"
        ))
    )))
}

pub fn collaborate(tool: &str, arguments: Value) -> Step {
    respond(function("collaboration", tool, arguments))
}

/// The message stands for ciphertext: it says nothing of the task.
pub fn spawn(arguments: Value) -> Step {
    collaborate(
        "spawn_agent",
        merged(json!({ "message": "gAAAAABopaque" }), arguments),
    )
}

/// Spawns with the `spawn` at this place in hcx's last reply.
pub fn spawn_offered(pointer: &'static str) -> Step {
    Step::new(move |request| {
        let reply = request.replies().pop().unwrap();
        let offered = reply
            .pointer(pointer)
            .unwrap_or_else(|| panic!("no {pointer} in {reply}"))
            .clone();
        Move::Respond(function(
            "collaboration",
            "spawn_agent",
            merged(offered, json!({ "message": "gAAAAABopaque" })),
        ))
    })
}

/// Waits until the thread has been shown `text`, such as a child's last words.
pub fn wait_for(text: &str) -> Step {
    let (text, mut waits) = (text.to_owned(), 0);
    Step::new(move |request| {
        waits += 1;
        let wait = function(
            "collaboration",
            "wait_agent",
            json!({ "timeout_ms": 10_000 }),
        );
        if request.shown().contains(&text) || waits > 4 {
            Move::Pass
        } else {
            Move::Repeat(wait)
        }
    })
}

/// Like [`wait_for`], but by sleeping. hcx lengthens a real wait to five minutes, and until that ends the thread makes
/// no request and is told nothing.
pub fn poll_for(text: &str) -> Step {
    let (text, mut polls) = (text.to_owned(), 0);
    Step::new(move |request| {
        polls += 1;
        let sleep = script(format!(
            "await tools.exec_command({{cmd: 'sleep 2 # {polls}'}})"
        ));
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
