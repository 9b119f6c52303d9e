//! `hcx release`.

use super::output::Output;
use super::shell::ask;
use crate::domain::Result;
use crate::features::limits::holds;

#[derive(clap::Args)]
pub struct Release {
    /// For how long, such as 90s, 30m or 2h; 0 ends a release
    #[arg(long = "for", value_name = "TIME", default_value = "15m", value_parser = seconds)]
    seconds: u32,
}

/// Reads a length of time such as `30m` or `7d`, in seconds. A bare number is in seconds.
pub fn seconds(written: &str) -> Result<u32, &'static str> {
    let written = written.trim().to_lowercase();
    let units = [
        ('s', 1),
        ('m', 60),
        ('h', 3_600),
        ('d', 86_400),
        ('w', 604_800),
    ];
    let (number, unit) = units
        .iter()
        .find_map(|&(suffix, unit)| Some((written.strip_suffix(suffix)?, unit)))
        .unwrap_or((&written, 1));
    number
        .parse::<u32>()
        .ok()
        .and_then(|number| number.checked_mul(unit))
        .ok_or("expected a time such as 90s, 30m, 2h or 7d")
}

impl Release {
    pub fn run(self, output: &Output) -> Result<()> {
        let (it, reply) = ask(&holds::Release {
            seconds: self.seconds,
        })?;
        output.show(&reply, || {
            format!(
                "Released {} threads. None is held or interrupted until {}.",
                it.released, it.until
            )
        })
    }
}
