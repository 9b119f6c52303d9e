//! Stands in for Codex: it sends the hook events and writes the transcripts.

use std::cell::{Cell, RefCell};
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::client::Client;
use crate::config::{Environment, Home};
use crate::domain::{Caller, Code, Result, Timestamp};
use crate::features::tasks::briefs::CORRECTIONS_LABEL;
use crate::hook;
use crate::hosts::codex::stand_in::{Act, HookOutput, StandIn};
use crate::os::{clock, files};

/// The script starts this long ago, and each event moves its clock on.
const HEAD_START_MS: i64 = 640_000;
const SECONDS_PER_EVENT: u32 = 9;
const SETTINGS: &str = "\
checks.defines = { run = ['grep', '-rn', 'def ', 'src'], optional = true }
sandbox.exempt = [['grep', '-rn', 'def ', 'src']]";

pub struct Step {
    pub agent: &'static str,
    pub what: String,
    pub refusal: Option<String>,
}

impl Step {
    /// The script says which steps are to be refused, and the demo fails if hcx disagrees.
    pub fn new(agent: &'static str, what: &str, refusal: Option<String>) -> Result<Self> {
        if what.starts_with("tries") != refusal.is_some() {
            return Code::InvalidState.refuse(
                format!("The demo left its script at \"{agent} {what}\": {refusal:?}"),
                "It needs git and grep. If you have both, report this.",
            );
        }
        Ok(Self {
            agent,
            what: what.into(),
            refusal,
        })
    }
}

/// The scratch folder could lie inside a repository, whose files the demo must leave alone.
pub fn create_repository(project: &Path) -> Result<()> {
    files::create_folder(&project.join(".codex"))?;
    [
        ("HEAD", "ref: refs/heads/main\n"),
        ("objects/.keep", ""),
        ("refs/.keep", ""),
    ]
    .into_iter()
    .try_for_each(|(file, content)| files::store(&project.join(".git").join(file), content))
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
    codex: StandIn,
    responses: Cell<u64>,
}

impl Stage {
    pub fn new(folder: &Path) -> Result<Self> {
        let project = folder.join("blog");
        create_repository(&project)?;
        let environment = Environment {
            scope: Some(crate::domain::Scope("demo".into())),
            ..Environment::at(Home::at(folder.join("home")))
        };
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

    pub fn thread(&self, name: &'static str, model: &str) -> Thread<'_> {
        let codex = StandIn {
            session: "sol",
            thread: name,
            model: model.into(),
            cwd: self.project.clone(),
            transcript: self.folder.join(name),
        };
        Thread {
            stage: self,
            codex,
            responses: Cell::new(0),
        }
    }

    pub fn child(&self, name: &'static str, parent: &Thread, spawn: Value) -> Result<Thread<'_>> {
        let text = |key: &str| spawn[key].as_str().unwrap_or_default();
        let child = self.thread(name, text("model"));
        child
            .codex
            .record_origin(parent.codex.thread, text("task_name"))?;
        let (_, output) = child.hook(Act::StartAsChild)?;
        let brief = output.context();
        let correction = brief
            .lines()
            .find_map(|line| line.strip_prefix(CORRECTIONS_LABEL)?.strip_prefix(": "));
        let told = correction
            .map(|notes| format!(", and is told why: {notes:?}"))
            .unwrap_or_default();
        child.note(
            &format!(
                "starts on {} with a brief of {} bytes{told}",
                child.codex.model,
                brief.len()
            ),
            None,
        )?;
        Ok(child)
    }
}

impl Thread<'_> {
    fn note(&self, what: &str, refusal: Option<String>) -> Result<()> {
        self.stage
            .steps
            .borrow_mut()
            .push(Step::new(self.codex.thread, what, refusal)?);
        Ok(())
    }

    /// Has the thread pay for one more response, and then sends the hook for what that response does.
    pub fn hook(&self, act: Act) -> Result<(Caller, HookOutput)> {
        let stage = self.stage;
        stage
            .now
            .set(stage.now.get().plus_seconds(SECONDS_PER_EVENT));
        let responses = self.responses.replace(self.responses.get() + 1);
        self.codex
            .record_total(9_000 * responses, 7_000 * responses, 400 * responses)?;

        let input = StandIn::decoded(&self.codex.payload(act))?;
        let caller = input.caller();
        let environment = stage.client()?.machine.environment.clone();
        let output = hook::respond(environment, &stage.project, input);
        Ok((caller, HookOutput(output.unwrap_or_default())))
    }

    /// Like [`Self::hook`], for an act that is a step of the story.
    fn step(&self, what: &str, act: Act) -> Result<HookOutput> {
        let (_, output) = self.hook(act)?;
        self.note(what, output.refusal().map(first_sentence))?;
        Ok(output)
    }

    pub fn call(&self, what: &str, tool: &str, arguments: Value) -> Result<()> {
        let (caller, _) = self.hook(Act::CallOwnTool {
            tool,
            arguments: &arguments,
        })?;
        let refusal = self.stage.client()?.call(caller, tool, arguments).err();
        self.note(
            what,
            refusal.map(|refusal| first_sentence(&refusal.message)),
        )
    }

    pub fn spawn(&self, what: &str, arguments: Value) -> Result<Value> {
        Ok(self
            .step(what, Act::Spawn(arguments))?
            .rewritten_arguments())
    }

    pub fn patch(&self, what: &str, path: &str, line: &str) -> Result<()> {
        match self.step(what, Act::AddFile { path, line })?.refusal() {
            Some(_) => Ok(()),
            None => files::store(&self.stage.project.join(path), line),
        }
    }

    pub fn stop(&self, what: &str) -> Result<()> {
        self.step(what, Act::Stop).map(drop)
    }
}

pub fn first_sentence(reason: &str) -> String {
    reason
        .lines()
        .next()
        .unwrap_or_default()
        .trim_start_matches("hcx: ")
        .split_inclusive(". ")
        .next()
        .unwrap_or_default()
        .trim()
        .into()
}
