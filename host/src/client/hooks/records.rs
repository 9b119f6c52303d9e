//! The records of a hook's thread and of its session, as that hook reads and changes them.

use crate::client::thread_record::{OwnCall, ThreadRecord};
use crate::config::Home;
use crate::domain::{HookEvent, HookKind, Result, Scope, StartReason, ToolAction, TurnKey};

/// A record that cannot be written changes no verdict now, so such failures are only logged.
pub struct Records<'a> {
    home: &'a Home,
    event: &'a HookEvent,
    pub own: ThreadRecord,
    /// The scope of the session's mission, if it has one.
    pub mission: Option<Scope>,
    /// The session's latest turn.
    pub turn: Option<TurnKey>,
    pub lacks_history: bool,
}

impl<'a> Records<'a> {
    pub fn read(home: &'a Home, event: &'a HookEvent) -> Result<Self> {
        let session = ThreadRecord::read(home, &event.session)?;
        let mission = session.mission.clone();
        let (turn, lacks_history) = (
            session.turn.as_ref().map(|it| it.key),
            session.lacks_history,
        );
        let own = if event.is_root() {
            session
        } else {
            ThreadRecord::read(home, &event.thread)?
        };
        Ok(Self {
            home,
            event,
            own,
            mission,
            turn,
            lacks_history,
        })
    }

    /// For when they cannot be read. The session may then be in a mission.
    pub fn unknown(home: &'a Home, event: &'a HookEvent) -> Self {
        Self {
            home,
            event,
            own: ThreadRecord::default(),
            mission: Some(Scope::NONE),
            turn: None,
            lacks_history: true,
        }
    }

    /// Applies `change` to the thread's record, and touches the file only if that makes a difference.
    pub fn change<T>(&mut self, change: impl Fn(&mut ThreadRecord) -> T) -> T {
        let before = self.own.clone();
        let mut outcome = change(&mut self.own);
        if self.own != before {
            match ThreadRecord::update(self.home, &self.event.thread, change) {
                Ok(stored) => (self.own, outcome) = stored,
                Err(error) => tracing::debug!("a thread's record was not saved: {error}"),
            }
        }
        outcome
    }

    pub fn set_mission(&mut self, scope: Option<&Scope>) {
        if self.mission.as_ref() != scope {
            self.mission = scope.cloned();
            if let Err(error) = ThreadRecord::update(self.home, &self.event.session, |record| {
                record.mission = scope.cloned()
            }) {
                tracing::debug!("a session's mission was not saved: {error}");
            }
        }
    }

    /// Notes what the event says by itself. It may have been given a stand-in transcript since the records were read.
    pub fn note_event(&mut self, event: &HookEvent) {
        if matches!(event.kind, HookKind::Stop { .. } | HookKind::SessionEnd) {
            self.change(ThreadRecord::end_turn);
        }
        if !event.is_root() {
            return;
        }
        self.change(|record| match &event.kind {
            HookKind::BeforeTool(tool) if matches!(tool.action, ToolAction::Own { .. }) => {
                record.own_call = Some(OwnCall {
                    turn: event.turn.clone(),
                    transcript: event.transcript.clone(),
                });
            }
            HookKind::SessionEnd => record.own_call = None,
            // It may have lost from its context the memories that it was shown.
            HookKind::Compacted
            | HookKind::SessionStart(StartReason::New | StartReason::Compaction) => {
                record.shown.clear()
            }
            _ => {}
        });
    }
}
