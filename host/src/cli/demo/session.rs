//! An ordinary session. Each hook and each of the person's commands is a process of its own, as it is under a host.

use std::cell::Cell;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use super::stage::{Step, first_sentence};
use crate::config::Home;
use crate::conventions::CHECKS_VARIABLE;
use crate::domain::Result;
use crate::hosts::codex::stand_in::{Act, HookOutput, StandIn};
use crate::os::{files, process};

/// The check needs no sandbox, and the limit holds nothing up, so that the demo runs anywhere and at once.
const SETTINGS: &str = "\
presets = ['irreversible', 'secrets']
budget = { session.cost_usd = 1, at_limit = 'deny' }
checks.test.run = ['grep', '-q', 'Hello', 'greeting.txt']
sandbox.exempt = [['grep', '-q', 'Hello', 'greeting.txt']]";
const NOTES: &str = "A week of thinking\n";

struct Session<'a> {
    home: &'a Home,
    codex: StandIn,
    turn: Cell<u32>,
}

pub fn play(folder: &Path, home: &Home) -> Result<Vec<Step>> {
    let project = folder.join("shop");
    super::stage::create_repository(&project)?;
    files::store(&home.settings_file(), SETTINGS)?;
    let write = |path: &str, text: &str| files::store(&project.join(path), text);
    write("notes.md", NOTES)?;
    let codex = StandIn {
        session: "agent",
        thread: "agent",
        model: "gpt-5.6-sol".into(),
        cwd: project.clone(),
        transcript: folder.join("agent"),
    };
    codex.record_total(0, 0, 0)?;
    let session = Session {
        home,
        codex,
        turn: Cell::new(0),
    };

    let mut steps = vec![session.prompt("Add a greeting")?];
    steps.push(session.step("tries to read .env", Act::Run("cat .env"))?);
    steps.push(session.step(
        "writes greeting.txt, and overwrites your notes.md",
        Act::Run("echo Hi | tee greeting.txt notes.md"),
    )?);
    write("greeting.txt", "Hi\n").and(write("notes.md", "Hi\n"))?;
    steps.push(session.step("tries to say \"Done, all tests pass\"", Act::Stop)?);
    steps.push(session.step("fixes greeting.txt", Act::Run("echo Hello > greeting.txt"))?);
    write("greeting.txt", "Hello\n")?;
    steps.push(session.step("says \"Done\"", Act::Stop)?);

    session.run(&["undo", "notes.md"], None, b"")?;
    let is_back = files::read_if_present(&project.join("notes.md"))?.as_deref() == Some(NOTES);
    steps.push(Step::new(
        "you",
        "run `hcx undo notes.md`, and have your notes back",
        (!is_back).then(String::new),
    )?);

    steps.push(session.prompt("Now polish everything")?);
    session.codex.record_total(220_000, 0, 2_000)?;
    steps.push(session.step("tries to go on past your $1 limit", Act::Run("make polish"))?);
    session.hook(Act::Stop)?;
    Ok(steps)
}

impl Session<'_> {
    fn run(&self, arguments: &[&str], hook_step: Option<&str>, input: &[u8]) -> Result<Vec<u8>> {
        let mut hcx = Command::new(process::own_program()?);
        hcx.args(arguments)
            .current_dir(&self.codex.cwd)
            .env_clear()
            .env("HCX_HOME", &self.home.root)
            .env("HOME", self.home.root.with_file_name("user"));
        hcx.env(
            "PATH",
            std::env::var_os("PATH").unwrap_or("/usr/bin:/bin".into()),
        )
        .envs(hook_step.map(|step| (CHECKS_VARIABLE, step)));
        Ok(
            process::output_by(hcx, input, Instant::now() + Duration::from_secs(120))?
                .map(|ran| ran.stdout)
                .unwrap_or_default(),
        )
    }

    fn hook(&self, act: Act) -> Result<HookOutput> {
        let is_stop = matches!(act, Act::Stop);
        let mut payload = self.codex.payload(act);
        payload["turn_id"] = self.turn.get().to_string().into();
        let mut printed = self.run(&["hook"], None, payload.to_string().as_bytes())?;
        if is_stop {
            printed = self.run(&["hook"], Some("checks"), payload.to_string().as_bytes())?;
        }
        Ok(HookOutput(
            serde_json::from_slice(&printed).unwrap_or_default(),
        ))
    }

    fn prompt(&self, text: &str) -> Result<Step> {
        self.turn.update(|turn| turn + 1);
        self.hook(Act::Prompt(text))?;
        Step::new("you", &format!("ask {text:?}"), None)
    }

    fn step(&self, what: &str, act: Act) -> Result<Step> {
        Step::new(
            self.codex.thread,
            what,
            self.hook(act)?.refusal().map(first_sentence),
        )
    }
}
