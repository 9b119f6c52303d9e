//! Stands in for Codex: it sends the hook events and writes the transcripts.

use std::cell::{Cell, RefCell};
use std::io::Write;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::client::Client;
use crate::codex::HookInput;
use crate::config::{Environment, Home};
use crate::domain::{Code, Error, Result, Timestamp};
use crate::os::{clock, files};

/// The script starts this long ago, and each event moves its clock on.
const HEAD_START_MS: i64 = 640_000;
const SECONDS_PER_EVENT: u32 = 9;
const SETTINGS: &str = "\
checks.defines = { run = ['grep', '-rn', 'def ', 'src'], optional = true }
sandbox.exempt = [['grep', '-rn', 'def ', 'src']]
memory.flush_on_capture = true";

pub struct Step {
    pub agent: &'static str,
    pub what: String,
    pub refusal: Option<String>,
}

pub struct Stage {
    folder: PathBuf,
    pub project: PathBuf,
    pub environment: Environment,
    now: Cell<Timestamp>,
    pub steps: RefCell<Vec<Step>>,
}

pub struct Thread<'a> {
    stage: &'a Stage,
    name: &'static str,
    model: String,
    responses: Cell<u64>,
}

impl Stage {
    pub fn new(folder: &Path) -> Result<Self> {
        let project = folder.join("blog");
        files::create_folder(&project.join(".codex"))?;
        // The scratch folder could lie inside a repository, whose files the demo must leave alone.
        let environment = Environment {
            scope: Some(crate::domain::Scope("demo".into())),
            ..Environment::at(Home::at(folder.join("home")))
        };
        for (file, content) in [
            ("HEAD", "ref: refs/heads/main\n"),
            ("objects/.keep", ""),
            ("refs/.keep", ""),
        ] {
            files::store(&project.join(".git").join(file), content)?;
        }
        files::store(&environment.home.settings_file(), SETTINGS)?;
        let now = Timestamp(clock::now().0 - HEAD_START_MS).into();
        Ok(Self {
            folder: folder.into(),
            project,
            environment,
            now,
            steps: RefCell::default(),
        })
    }

    pub fn client(&self) -> Result<Client> {
        Client::new(
            Environment {
                now: Some(self.now.get()),
                ..self.environment.clone()
            },
            &self.project,
        )
    }

    pub fn thread(
        &self,
        name: &'static str,
        model: &str,
        origin: Option<Value>,
    ) -> Result<Thread<'_>> {
        let thread = Thread {
            stage: self,
            name,
            model: model.into(),
            responses: Cell::new(0),
        };
        thread.record(
            "session_meta",
            json!({ "source": { "subagent": { "thread_spawn": origin } } }),
        )?;
        Ok(thread)
    }

    pub fn child(&self, name: &'static str, parent: &Thread, spawn: Value) -> Result<Thread<'_>> {
        let origin = json!({ "parent_thread_id": parent.name, "agent_path": spawn["task_name"] });
        let child = self.thread(
            name,
            spawn["model"].as_str().unwrap_or_default(),
            Some(origin),
        )?;
        let answer = child.hook("SubagentStart", json!({}))?.1;
        let brief = answer["hookSpecificOutput"]["additionalContext"]
            .as_str()
            .unwrap_or_default();
        let record: Value = serde_json::from_str(brief.lines().last().unwrap_or_default())?;
        let told = record["rejections"][0]["notes"]
            .as_str()
            .map(|notes| format!(", and is told why: {notes:?}"))
            .unwrap_or_default();
        child.note(
            &format!(
                "starts on {} with a brief of {} bytes{told}",
                child.model,
                brief.len()
            ),
            None,
        )?;
        Ok(child)
    }
}

impl Thread<'_> {
    fn transcript(&self) -> PathBuf {
        self.stage.folder.join(self.name)
    }

    fn record(&self, kind: &str, payload: Value) -> Result<()> {
        let written = writeln!(
            files::open_to_append(&self.transcript())?,
            "{}",
            json!({ "type": kind, "payload": payload })
        );
        written.map_err(|cause| Error::storage(&self.transcript(), cause))
    }

    /// The script says which steps are to be refused, and the demo fails if hcx disagrees.
    fn note(&self, what: &str, refusal: Option<String>) -> Result<()> {
        if what.starts_with("tries") != refusal.is_some() {
            return Code::InvalidState.refuse(
                format!(
                    "The demo left its script at \"{} {what}\": {refusal:?}",
                    self.name
                ),
                "Report this.",
            );
        }
        self.stage.steps.borrow_mut().push(Step {
            agent: self.name,
            what: what.into(),
            refusal,
        });
        Ok(())
    }

    pub fn hook(&self, event: &str, mut fields: Value) -> Result<(HookInput, Value)> {
        self.stage
            .now
            .set(self.stage.now.get().plus_seconds(SECONDS_PER_EVENT));
        let (machine, responses) = (
            self.stage.client()?.machine,
            self.responses.replace(self.responses.get() + 1),
        );
        let usage = json!({ "input_tokens": 9_000 * responses, "cached_input_tokens": 7_000 * responses, "output_tokens": 400 * responses });
        self.record(
            "event_msg",
            json!({ "type": "token_count", "info": { "total_token_usage": usage } }),
        )?;
        let common = json!({
            "hook_event_name": event, "session_id": "sol", "agent_id": self.name, "cwd": machine.project.root, "model": self.model,
            "transcript_path": self.transcript(), "agent_transcript_path": self.transcript(),
        });
        common
            .as_object()
            .into_iter()
            .flatten()
            .for_each(|(key, value)| fields[key] = value.clone());
        let (input, environment): (HookInput, _) =
            (serde_json::from_value(fields)?, machine.environment.clone());
        Ok((
            input.clone(),
            crate::hook::respond(
                Some(environment.home.clone()),
                Ok(environment),
                &machine.project.root,
                input,
            )
            .unwrap_or_default(),
        ))
    }

    fn use_tool(&self, what: &str, name: &str, input: Value) -> Result<Value> {
        let answer = self
            .hook(
                "PreToolUse",
                json!({ "tool_name": name, "tool_input": input }),
            )?
            .1["hookSpecificOutput"]
            .take();
        self.note(
            what,
            answer["permissionDecisionReason"]
                .as_str()
                .map(first_sentence),
        )?;
        Ok(answer)
    }

    pub fn call(&self, what: &str, tool: &str, arguments: Value) -> Result<()> {
        let (input, _) = self.hook(
            "PreToolUse",
            json!({ "tool_name": format!("mcp__hcx__{tool}"), "tool_input": arguments }),
        )?;
        self.note(
            what,
            self.stage
                .client()?
                .call(input.caller(), tool, arguments)
                .err()
                .map(|refusal| first_sentence(&refusal.message)),
        )
    }

    pub fn spawn(&self, what: &str, arguments: Value) -> Result<Value> {
        Ok(self.use_tool(what, "collaborationspawn_agent", arguments)?["updatedInput"].take())
    }

    pub fn patch(&self, what: &str, path: &str, line: &str) -> Result<()> {
        let patch = json!({ "command": format!("*** Begin Patch\n*** Add File: {path}\n+{line}\n*** End Patch") });
        match self.use_tool(what, "apply_patch", patch)?["permissionDecision"].as_str() {
            Some("deny") => Ok(()),
            _ => files::store(&self.stage.project.join(path), line),
        }
    }

    pub fn stop(&self, what: &str) -> Result<()> {
        let (_, answer) = self.hook(
            if self.name == "sol" {
                "Stop"
            } else {
                "SubagentStop"
            },
            json!({}),
        )?;
        self.note(what, answer["reason"].as_str().map(first_sentence))
    }
}

fn first_sentence(reason: &str) -> String {
    reason
        .trim_start_matches("hcx: ")
        .split_inclusive(". ")
        .next()
        .unwrap_or_default()
        .trim()
        .into()
}
