//! The names by which a model knows Codex's tools. Briefs and hints take them from here.

pub const SPAWN: &str = "spawn_agent";
pub const WAIT: &str = "wait_agent";
/// Starts another turn in a child that has ended its last.
pub const WAKE: &str = "followup_task";
/// Codex puts this in front of the name of each of hcx's own tools.
pub const OWN_PREFIX: &str = "mcp__hcx__";
