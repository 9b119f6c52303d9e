//! The lines on stderr while a run is under way. Each begins with the time and the cost so far, so no text of an agent's can
//! begin a line, where a CI system would take it for a command.

use std::cell::Cell;
use std::io::Write;
use std::time::{Duration, Instant};

use crate::cli::terminal::output::{cost, excerpt};
use crate::domain::secrets;
use crate::features::sessions::views::Figures;

const MAX_LINE_BYTES: usize = 200;
/// Sub-agents print nothing, so their spending is shown this often.
const QUIET_TIME: Duration = Duration::from_secs(30);

pub struct Progress {
    pub began: Instant,
    spent: Cell<Option<Figures>>,
    last_line: Cell<Instant>,
    pub is_muted: Cell<bool>,
}

impl Progress {
    pub fn start() -> Self {
        Self {
            began: Instant::now(),
            spent: Cell::default(),
            is_muted: false.into(),
            last_line: Instant::now().into(),
        }
    }

    pub fn is_quiet(&self) -> bool {
        self.last_line.get().elapsed() >= QUIET_TIME
    }

    pub fn set_spent(&self, spent: Figures) {
        self.spent.set(Some(spent));
    }

    pub fn say(&self, text: &str) {
        if self.is_muted.get() {
            return;
        }
        let seconds = self.began.elapsed().as_secs();
        let spent = self
            .spent
            .get()
            .map_or(cost(0.0, false), |it| cost(it.cost_usd, it.is_estimate));
        _ = writeln!(
            std::io::stderr(),
            "[{}:{:02} {spent}] {}",
            seconds / 60,
            seconds % 60,
            excerpt(&secrets::redacted(text), MAX_LINE_BYTES)
        );
        self.last_line.set(Instant::now());
    }
}
