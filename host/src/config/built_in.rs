//! The policy components that are embedded in hcx.

use serde_json::{Map, Value};

use super::settings::{Extent, Mode, PolicySource, PolicySpec};
use crate::domain::Digest;

macro_rules! built_in {
    ($name:literal, $($gate:literal),+) => {
        (
            $name,
            PolicySource::BuiltIn {
                gates: &[$($gate),+],
                wasm: include_bytes!(concat!("../../assets/policies/", $name, ".wasm")),
                sha256: Digest(*include_bytes!(concat!(env!("OUT_DIR"), "/", $name, ".sha256"))),
            },
        )
    };
}

/// In the order that they are asked.
pub const BUILT_IN: [(&str, PolicySource); 6] = [
    built_in!("spawn", "spawn"),
    built_in!("effort", "effort"),
    built_in!("budget", "budget"),
    built_in!("reviewer", "review"),
    built_in!("writes", "tool", "change"),
    built_in!("progress", "tool"),
];

/// The built-in loop breaker's name, and the one that it takes where the settings have a component of that name.
pub const LOOP_BREAKER: [&str; 2] = ["progress", "hcx-progress"];

/// It is in force only where a file has `[[rules]]`, and is asked once for each such file.
pub const RULES: (&str, PolicySource) = built_in!("rules", "tool", "change");

/// Its name, and the one that it takes where the settings have a component of that name.
pub const RULES_NAMES: [&str; 2] = ["rules", "hcx-rules"];

impl PolicySpec {
    /// The built-in `rules`, enforcing these.
    pub fn of_rules(name: &str, rules: Value) -> Self {
        Self {
            name: name.into(),
            source: RULES.1,
            mode: Mode::Enforce,
            mode_for_operators_limits: None,
            settings: Map::from_iter([("rules".into(), rules)]).into(),
            compiling: false,
            extent: Extent::Missions,
            is_personal: true,
            is_administrators: false,
            rules_file: None,
        }
    }
}
