//! A server's standing connection. It hears of the mail that any server has taken, and shows the others its settings.

use std::time::Duration;

use super::address::Database;
use super::failure::Failure;
use super::schema::number;
use super::session::Session;
use crate::domain::{BusName, Digest, Result};

pub(super) const MAIL_CHANNEL: &str = "hcx_mail";
const TIMEOUT: Duration = Duration::from_secs(5);

pub struct Listener(Session);

/// Unlike a request's errors, these go only to the server's log, so they keep their cause.
fn cause_of(failure: Failure) -> String {
    match failure {
        Failure::Refused(error) => error.message,
        Failure::Lost(cause) => cause,
    }
}

impl Listener {
    pub fn connect(database: &Database) -> Result<Self, String> {
        let session = Session::connect(database, TIMEOUT).map_err(cause_of)?;
        session
            .run_script(&format!("LISTEN {MAIL_CHANNEL}"))
            .map_err(cause_of)?;
        Ok(Self(session))
    }

    /// The name that mail has been sent to, or None if there is none within `time`.
    pub fn next_mail(&mut self, time: Duration) -> Result<Option<BusName>, String> {
        let payload = self.0.next_notification(time).map_err(cause_of)?;
        Ok(payload.and_then(|name| name.parse().ok()))
    }

    /// Shows the digest of this server's settings, and returns how many of the others show a different one. It stands
    /// in the connection's name, so it is gone as soon as its server is.
    pub fn compare_settings(&mut self, settings: Digest) -> Result<u32, String> {
        let name = format!("hcx serve {:.16}", settings.to_string());
        self.0
            .run_script(&format!("SET application_name = '{name}'"))
            .map_err(cause_of)?;
        let sql = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database()
                   AND application_name LIKE 'hcx serve %' AND application_name != current_setting('application_name')";
        number(&mut self.0, sql).map_err(cause_of)
    }
}
