//! The background process of one turn. It takes the first snapshot while the model thinks, more as the turn goes on, and the
//! last if the turn is interrupted, for which no hook runs.

use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::journal::{History, Opening, Refreshed};
use super::tell_ledger::tell_ledger;
use super::turn::{Member, Turn};
use crate::client::thread_record::ThreadRecord;
use crate::client::{Client, relaunch};
use crate::config::{Home, Project};
use crate::domain::Result;
use crate::os::files::{Stamp, read_json};
use crate::os::process;

const SNAPSHOT_TIME: Duration = Duration::from_secs(600);
const POLL: Duration = Duration::from_millis(100);
/// The host's process is looked for at every so many polls.
const POLLS_PER_LOOK: u32 = 10;
const SHORTEST_PAUSE: Duration = Duration::from_secs(2);
const LONGEST_PAUSE: Duration = Duration::from_secs(180);

#[derive(Serialize, Deserialize)]
pub struct Watch {
    pub opening: Opening,
    /// The root thread, unless the turn is open already.
    pub root: Option<Member>,
}

impl Watch {
    pub fn start(&self, home: &Home, project: &Project) -> Result<()> {
        let mut command = relaunch::hcx(home)?;
        command
            .arg("watch-turn")
            .arg(serde_json::to_string(self)?)
            .current_dir(&project.root);
        // Codex ends the process group of a hook that it is done with.
        process::detach(process::in_own_group(&mut command)).map(drop)
    }

    pub fn run(self, client: &Client) -> Result<()> {
        let (home, key) = (&client.machine.environment.home, self.opening.key);
        let history = History {
            is_watcher: true,
            ..History::of(home, &client.machine.project.root)
        };
        // A ledger that cannot be reached must not end the watch.
        let tell = |it: Option<Refreshed>| {
            _ = it.map(|it| tell_ledger(client, &history, it.taken.reverts(), &it.turns))
        };
        let began = Instant::now();
        let is_current = ThreadRecord::read(home, &self.opening.session)?
            .turn
            .is_some_and(|it| it.key == key && !it.is_over);
        if let Some(root) = self.root.filter(|_| is_current) {
            tell(history.join(self.opening, root, SNAPSHOT_TIME)?);
        }

        let (mut cost, mut taken_at, mut seen) = (Duration::ZERO, Instant::now(), vec![]);
        let mut turn: Option<Turn> = None;
        for poll in 0.. {
            let stamps = stamps(&history, key, turn.as_ref());
            let has_news = stamps != std::mem::replace(&mut seen, stamps.clone());
            if has_news {
                turn = read_json(&history.open_file(key))?;
            }
            let Some(turn) = turn.as_ref().filter(|turn| turn.process.is_some()) else {
                break;
            };
            let is_over = has_news && turn.is_over(home)
                || poll % POLLS_PER_LOOK == 0 && turn.is_host_alive() != Some(true);
            // Snapshots take a hundredth of the time at most, and grow rarer as the turn grows older.
            let pause = (cost * 100)
                .max(began.elapsed() / 10)
                .clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
            if is_over || taken_at.elapsed() >= pause {
                let started = Instant::now();
                tell(history.refresh_if_open(key, SNAPSHOT_TIME)?);
                (cost, taken_at) = (started.elapsed(), Instant::now());
            }
            std::thread::sleep(POLL);
        }
        Ok(())
    }
}

/// One of these changes whenever the turn may have ended.
fn stamps(
    history: &History,
    key: crate::domain::TurnKey,
    turn: Option<&Turn>,
) -> Vec<Option<Stamp>> {
    let members = turn.iter().flat_map(|turn| &turn.members);
    let files = members.flat_map(|it| {
        it.transcript
            .clone()
            .into_iter()
            .chain([history.home.thread_record(&it.thread)])
    });
    files
        .chain([history.open_file(key)])
        .map(|file| Stamp::at(&file))
        .collect()
}
