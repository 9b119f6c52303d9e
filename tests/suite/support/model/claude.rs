//! The Messages API, as Claude Code uses it.

use std::path::PathBuf;
use std::time::Duration;

use super::steps::{CLAUDES, message};
use super::{Model, Request, USAGE, event_stream, header};
use crate::support::{Value, eventually, json};

/// Claude Code writes its transcript a tenth of a second late. No real model answers sooner than that.
const RESPONSE_TIME: Duration = Duration::from_millis(250);

impl Model {
    /// No request says whose child it is, so that is looked up in this folder of Claude Code's.
    pub fn find_children_in(&self, projects: PathBuf) {
        self.state.lock().unwrap().claudes_projects = projects;
    }

    /// The path that Codex would give it.
    fn path_of_child(&self, session: &str, child: &str) -> String {
        let projects = self.state.lock().unwrap().claudes_projects.clone();
        let read = |project: std::fs::DirEntry| {
            serde_json::from_slice::<Value>(
                &std::fs::read(
                    project
                        .path()
                        .join(format!("{session}/subagents/agent-{child}.meta.json")),
                )
                .ok()?,
            )
            .ok()
        };
        let find = || projects.read_dir().ok()?.flatten().find_map(read);
        eventually("the child is on disk", || find().is_some());
        let meta = find().unwrap();
        let state = self.state.lock().unwrap();
        format!(
            "{}/{}",
            state.names[meta["parentAgentId"].as_str().unwrap_or(session)],
            meta["description"].as_str().unwrap()
        )
    }

    pub(super) fn answer_claude(&self, mut http: tiny_http::Request) {
        let Ok(body) = serde_json::from_reader::<_, Value>(http.as_reader()) else {
            return;
        };
        let (session, child) = (
            header(&http, "x-claude-code-session-id").unwrap(),
            header(&http, "x-claude-code-agent-id"),
        );
        let thread = child.clone().unwrap_or(session.clone());
        let request = Request {
            thread,
            body,
            tokens: 0,
        };
        let class = header(&http, "x-claude-code-request-class").unwrap_or("main".into());
        let is_turn = ["main", "subagent"].contains(&class.as_str());
        // The terminal UI asks for a title and the like, which are no part of any script.
        if !is_turn && class != "compaction" {
            return drop(http.respond(tiny_http::Response::empty(400)));
        }
        let meta = json!({ "agent_name": child.map(|child| self.path_of_child(&session, &child)) });
        let (path, place, number) = self.admit(&meta, &request);
        let (item, usage) = if is_turn {
            self.next_move(&path, &request)
        } else {
            (Ok(message("<summary>A summary</summary>")), USAGE)
        };
        let mut block = match item {
            Ok(mut item) => item[CLAUDES].take(),
            Err(refusal) => return drop(http.respond(refusal)),
        };
        assert!(block.is_object(), "this step is for Codex alone");
        self.count(&path, place, usage);

        std::thread::sleep(RESPONSE_TIME);
        let (delta, stop_reason) = if block["type"] == "text" {
            (
                json!({ "type": "text_delta", "text": std::mem::replace(&mut block["text"], "".into()) }),
                "end_turn",
            )
        } else {
            block["id"] = format!("toolu_{number}").into();
            (
                json!({ "type": "input_json_delta", "partial_json": std::mem::replace(&mut block["input"], json!({})).to_string() }),
                "tool_use",
            )
        };
        let [input, cached, output] = usage;
        let usage = |output: u64| json!({ "input_tokens": input - cached, "cache_creation_input_tokens": 0, "cache_read_input_tokens": cached, "output_tokens": output });
        let opening = json!({ "id": format!("msg_{number}"), "type": "message", "role": "assistant", "model": request.body["model"], "content": [], "stop_reason": null, "usage": usage(output.min(1)) });
        _ = http.respond(event_stream(&[
            json!({ "type": "message_start", "message": opening }),
            json!({ "type": "content_block_start", "index": 0, "content_block": block }),
            json!({ "type": "content_block_delta", "index": 0, "delta": delta }),
            json!({ "type": "content_block_stop", "index": 0 }),
            json!({ "type": "message_delta", "delta": { "stop_reason": stop_reason }, "usage": usage(output) }),
            json!({ "type": "message_stop" }),
        ]));
    }
}
