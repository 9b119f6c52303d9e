//! `hcx demo`: a session and a mission with scripted agents, and everything else real.

mod script;
mod session;
mod stage;

use serde_json::json;
use stage::Stage;

use super::missions::inspect::draw_trees;
use super::team::serve::Ui;
use super::terminal::names::Names;
use super::terminal::output::{BOLD, DIM, GREEN, Output, RED, paint, print, with_progress};
use crate::config::Home;
use crate::domain::{AgentId, Error, Result};
use crate::features::admin::audit;
use crate::features::missions::status;

#[derive(clap::Args)]
pub struct Demo {
    /// Play a second mission too, and open the dashboard on them
    #[arg(long)]
    ui: bool,
    #[command(flatten, next_help_heading = "With --ui")]
    dashboard: Ui,
}

const INTRODUCTION: &str = "The agents and their token counts are scripted: no Codex, model or account is involved.\n\
                            The ledger, hooks and WASM policies are the real ones, in a scratch home.\n";

impl Demo {
    pub fn run(self, output: &Output) -> Result<()> {
        let scratch =
            tempfile::tempdir().map_err(|cause| Error::storage(&std::env::temp_dir(), cause))?;
        let home = Home::at(scratch.path().join("home"));
        let session = if self.ui {
            vec![]
        } else {
            with_progress("Playing", || session::play(scratch.path(), &home))?
        };
        let stage = Stage::new(scratch.path())?;
        let sol = with_progress("Playing", || script::play(&stage))?;
        if self.ui {
            with_progress("Playing", || script::play_on(&stage, &sol))?;
            return self
                .dashboard
                .show(stage.environment.clone(), stage.project.clone(), output);
        }
        let (trees, status) = stage.client()?.ask(
            AgentId::Operator.into(),
            &status::Status { mission_id: None },
        )?;
        let (verified, _) = stage
            .client()?
            .ask(AgentId::Operator.into(), &audit::Verify { heads: None })?;
        let steps = stage.steps.take();
        let events = verified
            .chains
            .iter()
            .map(|chain| chain.events)
            .sum::<i64>();
        if output.json {
            let [session, steps] =
                [session, steps].map(|steps| {
                    Vec::from_iter(steps.iter().map(
                        |it| json!({ "agent": it.agent, "does": it.what, "refused": it.refusal }),
                    ))
                });
            return output.show(
                &json!({ "scripted": true, "session": session, "steps": steps, "status": status, "events": events }),
                String::new,
            );
        }
        let line = |step: &stage::Step| {
            let outcome = step.refusal.as_ref().map_or(paint(GREEN, "ok"), |reason| {
                format!("\n        {} {reason}", paint(RED, "refused:"))
            });
            format!(
                "{}  {}  {outcome}\n",
                paint(BOLD, format!("{:<6}", step.agent)),
                step.what
            )
        };
        let chain = format!(
            "The audit chain of {events} events verifies. To use hcx, run `hcx init` in a project."
        );
        print(format!(
            "{}\n{}\n{}\n{}\n{}\n{}\n{chain}",
            paint(DIM, INTRODUCTION),
            paint(BOLD, "An ordinary session"),
            String::from_iter(session.iter().map(line)),
            paint(BOLD, "A larger job, as a mission with sub-agents"),
            String::from_iter(steps.iter().map(line)),
            draw_trees(&trees, Names::in_reply(&status))
        ))
    }
}
