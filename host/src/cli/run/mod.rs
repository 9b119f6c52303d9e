//! `hcx run`: one job for a host that nobody watches.

mod account;
mod flags;
mod isolation;
mod orders;
mod progress;
mod turns;
mod verdict;

use std::process::ExitCode;

use account::{Account, Outcome};
pub use flags::{EXIT_STATUSES, Run};
use orders::Orders;
use turns::Runner;

use super::terminal::output::Output;
use super::terminal::shell::{Identity, client};
use crate::client::Client;
use crate::config::Project;
use crate::domain::{Code, Result};

impl Run {
    pub fn run(self, output: &Output) -> Result<ExitCode> {
        // The work may move to another folder.
        let report = self
            .report
            .as_ref()
            .and_then(|file| std::path::absolute(file).ok());
        let mut account = Account::default();
        if let Err(error) = self.work(&mut account) {
            account.end(
                if account.outcome == Outcome::BadArguments {
                    Outcome::BadArguments
                } else {
                    Outcome::Error
                },
                error,
            );
        }
        account.deliver(report.as_deref(), output)
    }

    fn work(&self, account: &mut Account) -> Result<()> {
        Identity::require_operator("start a run")?;
        let client = client()?;
        client.machine.require_no_database("A run")?;
        let orders = Orders::of(self, &client).inspect_err(|error| {
            if !error.is_fault() {
                account.outcome = Outcome::BadArguments;
            }
        })?;
        if self.undo_on_failure && !client.machine.settings.history.enabled {
            return Code::InvalidState.refuse(
                "--undo-on-failure needs history, which is off.",
                "Remove `enabled = false` from [history] in your settings.",
            );
        }

        if self.isolate || orders.copy.is_some() {
            let mut runner = Runner::new(&client, orders)?;
            isolation::enter(&client.machine, runner.orders.copy.as_deref())?;
            // The settings stay the original's, which the copy may lack.
            let machine = &client.machine;
            let inside = Client::of(
                machine.environment.clone(),
                Project::find(".".as_ref())?,
                machine.settings.clone(),
                machine.scope.clone(),
            )?;
            runner.move_to(&inside)?;
            if let Err(error) = runner.take_turns(self.wait, account) {
                account.end(Outcome::Error, error);
            }
            return isolation::conclude(
                &runner,
                &machine.project.root,
                self.undo_on_failure,
                account,
            );
        }
        let mut runner = Runner::new(&client, orders)?;
        let concluded = runner
            .take_turns(self.wait, account)
            .and_then(|()| verdict::conclude(&runner, account));
        if self.undo_on_failure && (concluded.is_err() || account.outcome != Outcome::Done) {
            verdict::undo(&runner, account)?;
        }
        concluded
    }
}
