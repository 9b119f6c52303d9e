//! `hcx demo`: a mission with scripted agents, and everything else real.

use std::cell::{Cell, RefCell};
use std::io::Write;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::inspect::draw_trees;
use super::output::{BOLD, DIM, GREEN, Output, RED, paint, print};
use crate::codex::HookInput;
use crate::config::{Environment, Home};
use crate::domain::{AgentId, Code, Error, Result};
use crate::ops::Client;
use crate::ops::operator::{audit, status};

#[derive(clap::Args)]
pub struct Demo {}

const INTRODUCTION: &str = "The agents and their token counts are scripted: no Codex, model or account is involved.\n\
                            The ledger, hooks and WASM policies are the real ones, in a scratch home.\n";

impl Demo {
    pub fn run(self, output: &Output) -> Result<()> {
        let scratch = tempfile::tempdir().map_err(|cause| Error::storage(&std::env::temp_dir(), cause))?;
        let stage = Stage::new(scratch.path())?;
        play(&stage)?;
        let (trees, status) = stage.client.ask::<status::Status>(AgentId::Operator.into(), json!({}))?;
        let (verified, _) = stage.client.ask::<audit::Verify>(AgentId::Operator.into(), json!({}))?;
        let (steps, events) =
            (stage.steps.take(), verified.chains.iter().map(|chain| chain.events).sum::<i64>());
        if output.json {
            let steps: Vec<_> = steps
                .iter()
                .map(|it| json!({ "agent": it.agent, "does": it.deed, "refused": it.refusal }))
                .collect();
            return output.show(
                &json!({ "scripted": true, "steps": steps, "status": status, "events": events }),
                String::new,
            );
        }
        let lines = steps.iter().map(|step| {
            let outcome = step.refusal.as_ref().map_or(paint(GREEN, "ok"), |reason| {
                format!("\n        {} {reason}", paint(RED, "refused:"))
            });
            format!("{}  {}  {outcome}\n", paint(BOLD, format!("{:<6}", step.agent)), step.deed)
        });
        let chain = format!(
            "The audit chain of {events} events verifies. To use hcx in Codex, run `hcx init` in a project."
        );
        print(format!(
            "{}\n{}\n{}\n{chain}",
            paint(DIM, INTRODUCTION),
            lines.collect::<String>(),
            draw_trees(&trees)
        ))
    }
}

fn play(stage: &Stage) -> Result<()> {
    let task = |name, role, objective| json!({ "tasks": [{ "name": name, "role": role, "objective": objective, "writes": ["src"] }] });
    let verdict = |task, approved, notes| json!({ "task_id": task, "approved": approved, "notes": notes, "commit": true });
    let result = |task, summary| json!({ "task_id": task, "summary": summary, "files": ["src/slug.py"] });
    let sol = stage.thread("sol", "gpt-5.6-sol", None)?;
    sol.call(
        "opens a mission",
        "mission_create",
        json!({ "objective": "Add URL slugs to the blog", "budget": { "tokens": 500_000 } }),
    )?;
    sol.call("tries to give work straight to a Luna", "task_allocate", task("slugs", "luna", "Add slugs"))?;
    sol.call("allocates t1 to a Terra", "task_allocate", task("slugs", "terra", "Add slugs, with tests"))?;
    sol.spawn(
        "tries to spawn t1 at a cheaper effort",
        json!({ "task_name": "t1", "reasoning_effort": "low" }),
    )?;
    let terra = stage.child("terra", &sol, sol.spawn("spawns t1", json!({ "task_name": "t1" }))?)?;
    terra.call("allocates t2 to a Luna", "task_allocate", task("slugify", "luna", "Write slugify(title)"))?;
    let luna = stage.child("luna", &terra, terra.spawn("spawns t2", json!({ "task_name": "t2" }))?)?;
    luna.patch("tries to edit the CI config, outside its task", ".ci/run", "exit 0")?;
    luna.patch("writes src/slug.py", "src/slug.py", "def slugify(title): return title.lower()")?;
    luna.stop("tries to stop with no result")?;
    luna.call("submits t2", "result_submit_candidate", result("t2", "Lower-cases the title"))?;
    luna.call("tries to approve its own work", "result_verify", verdict("t2", true, "Looks good to me"))?;
    luna.stop("stops")?;
    terra.call("rejects t2", "result_verify", verdict("t2", false, "Spaces must become hyphens"))?;
    let second =
        stage.child("luna-2", &terra, terra.spawn("spawns t2 again", json!({ "task_name": "t2" }))?)?;
    second.patch(
        "rewrites src/slug.py",
        "src/slug.py",
        "def slugify(title): return '-'.join(title.lower().split())",
    )?;
    second.call("submits t2", "result_submit_candidate", result("t2", "Joins the words with hyphens"))?;
    second.stop("stops")?;
    terra.call("verifies and commits t2", "result_verify", verdict("t2", true, "Hyphens are right"))?;
    terra.call("submits t1", "result_submit_candidate", result("t1", "Slugs work"))?;
    terra.stop("stops")?;
    sol.call("verifies and commits t1", "result_verify", verdict("t1", true, "Meets the objective"))?;
    sol.call("closes the mission", "mission_close", json!({ "outcome": "completed" }))?;
    sol.stop("reports to the user")
}

struct Step {
    agent: &'static str,
    deed: String,
    refusal: Option<String>,
}

/// Stands in for Codex: it sends the hook events and writes the transcripts.
struct Stage {
    folder: PathBuf,
    client: Client,
    steps: RefCell<Vec<Step>>,
}

struct Thread<'a> {
    stage: &'a Stage,
    name: &'static str,
    model: String,
    responses: Cell<u64>,
}

impl Stage {
    fn new(folder: &Path) -> Result<Self> {
        let project = folder.join("blog");
        Home::create_folder(&project.join(".codex"))?;
        // The scratch folder could lie inside a repository, whose files the demo must leave alone.
        let environment = Environment {
            scope: Some(crate::domain::Scope("demo".into())),
            ..Environment::at(Home::at(folder.join("home")))
        };
        for (file, content) in [("HEAD", "ref: refs/heads/main\n"), ("objects/.keep", ""), ("refs/.keep", "")]
        {
            Home::store(&project.join(".git").join(file), content)?;
        }
        Ok(Self {
            folder: folder.into(),
            client: Client::new(environment, &project)?,
            steps: RefCell::default(),
        })
    }

    fn thread(&self, name: &'static str, model: &str, origin: Option<Value>) -> Result<Thread<'_>> {
        let thread = Thread { stage: self, name, model: model.into(), responses: Cell::new(0) };
        thread.record("session_meta", json!({ "source": { "subagent": { "thread_spawn": origin } } }))?;
        Ok(thread)
    }

    fn child(&self, name: &'static str, parent: &Thread, spawn: Value) -> Result<Thread<'_>> {
        let origin = json!({ "parent_thread_id": parent.name, "agent_path": spawn["task_name"] });
        let child = self.thread(name, spawn["model"].as_str().unwrap_or_default(), Some(origin))?;
        let answer = child.hook("SubagentStart", json!({}))?.1;
        let brief = answer["hookSpecificOutput"]["additionalContext"].as_str().unwrap_or_default();
        let record: Value = serde_json::from_str(brief.lines().last().unwrap_or_default())?;
        let told = record["rejections"][0]["notes"]
            .as_str()
            .map(|notes| format!(", and is told why: {notes:?}"))
            .unwrap_or_default();
        child
            .note(&format!("starts on {} with a brief of {} bytes{told}", child.model, brief.len()), None)?;
        Ok(child)
    }
}

impl Thread<'_> {
    fn transcript(&self) -> PathBuf {
        self.stage.folder.join(self.name)
    }

    fn record(&self, kind: &str, payload: Value) -> Result<()> {
        let file = std::fs::File::options().create(true).append(true).open(self.transcript());
        let written =
            file.and_then(|mut file| writeln!(file, "{}", json!({ "type": kind, "payload": payload })));
        written.map_err(|cause| Error::storage(&self.transcript(), cause))
    }

    /// The script says which steps are to be refused, and the demo fails if hcx disagrees.
    fn note(&self, deed: &str, refusal: Option<String>) -> Result<()> {
        if deed.starts_with("tries") != refusal.is_some() {
            return Code::InvalidState.refuse(
                format!("The demo left its script at \"{} {deed}\": {refusal:?}", self.name),
                "Report this.",
            );
        }
        self.stage.steps.borrow_mut().push(Step { agent: self.name, deed: deed.into(), refusal });
        Ok(())
    }

    fn hook(&self, event: &str, mut fields: Value) -> Result<(HookInput, Value)> {
        let (machine, responses) =
            (&self.stage.client.machine, self.responses.replace(self.responses.get() + 1));
        let usage = json!({ "input_tokens": 9_000 * responses, "cached_input_tokens": 7_000 * responses, "output_tokens": 400 * responses });
        self.record("event_msg", json!({ "type": "token_count", "info": { "total_token_usage": usage } }))?;
        let common = json!({
            "hook_event_name": event, "session_id": "sol", "agent_id": self.name, "cwd": machine.project.root, "model": self.model,
            "transcript_path": self.transcript(), "agent_transcript_path": self.transcript(),
        });
        common.as_object().into_iter().flatten().for_each(|(key, value)| fields[key] = value.clone());
        let (input, environment): (HookInput, _) =
            (serde_json::from_value(fields)?, machine.environment.clone());
        Ok((
            input.clone(),
            crate::hook::respond(Some(environment.home.clone()), Ok(environment), input).unwrap_or_default(),
        ))
    }

    fn use_tool(&self, deed: &str, name: &str, input: Value) -> Result<Value> {
        let answer = self.hook("PreToolUse", json!({ "tool_name": name, "tool_input": input }))?.1["hookSpecificOutput"].take();
        self.note(deed, answer["permissionDecisionReason"].as_str().map(first_sentence))?;
        Ok(answer)
    }

    fn call(&self, deed: &str, tool: &str, arguments: Value) -> Result<()> {
        let (input, _) = self.hook(
            "PreToolUse",
            json!({ "tool_name": format!("mcp__hcx__{tool}"), "tool_input": arguments }),
        )?;
        self.note(
            deed,
            self.stage
                .client
                .call(input.caller(), tool, arguments)
                .err()
                .map(|refusal| first_sentence(&refusal.message)),
        )
    }

    fn spawn(&self, deed: &str, arguments: Value) -> Result<Value> {
        Ok(self.use_tool(deed, "collaborationspawn_agent", arguments)?["updatedInput"].take())
    }

    fn patch(&self, deed: &str, path: &str, line: &str) -> Result<()> {
        let patch =
            json!({ "command": format!("*** Begin Patch\n*** Add File: {path}\n+{line}\n*** End Patch") });
        match self.use_tool(deed, "apply_patch", patch)?["permissionDecision"].as_str() {
            Some("deny") => Ok(()),
            _ => Home::store(&self.stage.client.machine.project.root.join(path), line),
        }
    }

    fn stop(&self, deed: &str) -> Result<()> {
        let (_, answer) = self.hook(if self.name == "sol" { "Stop" } else { "SubagentStop" }, json!({}))?;
        self.note(deed, answer["reason"].as_str().map(first_sentence))
    }
}

fn first_sentence(reason: &str) -> String {
    reason.trim_start_matches("hcx: ").split_inclusive(". ").next().unwrap_or_default().trim().into()
}
