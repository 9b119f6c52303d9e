//! Write an hcx policy in Rust: one function per gate, exported with [`gate!`].
//!
//! ```ignore
//! use hcx_policy::{Verdict, deny, facts, tool::Request};
//!
//! hcx_policy::gate!(tool, decide);
//!
//! fn decide(_: Request) -> Verdict {
//!     if facts::commands().iter().any(|it| it.words.first().is_some_and(|program| program.text == "sudo")) {
//!         return deny("no_sudo", "Work without sudo.");
//!     }
//!     Verdict::Allow
//! }
//! ```

mod base {
    wit_bindgen::generate!({ path: "../../wit", world: "base" });
}

pub use base::hcx::policy::facts;
pub use base::hcx::policy::types::{
    Agent, Finding, Mission, QuotaWindow, Redirection, Repetition, Role, SimpleCommand, Task,
    Verdict, Word,
};

/// Each gate is bound on its own, so that a component exports only the gates that it implements.
macro_rules! bind_gate {
    ($gate:ident, $interface:ident, $world:tt, $export:ident, $export_name:tt) => {
        pub mod $gate {
            wit_bindgen::generate!({
                path: "../../wit",
                world: $world,
                pub_export_macro: true,
                export_macro_name: $export_name,
                with: {
                    "hcx:policy/types@1.2.0": crate::base::hcx::policy::types,
                    "hcx:policy/facts@1.2.0": crate::base::hcx::policy::facts,
                },
            });
            pub use self::{exports::hcx::policy::$interface::*, $export as export};
        }
    };
}

bind_gate!(
    spawn,
    spawn_gate,
    "spawn-policy",
    export_spawn,
    "export_spawn"
);
bind_gate!(
    effort,
    effort_gate,
    "effort-policy",
    export_effort,
    "export_effort"
);
bind_gate!(
    budget,
    budget_gate,
    "budget-policy",
    export_budget,
    "export_budget"
);
bind_gate!(
    review,
    review_gate,
    "review-policy",
    export_review,
    "export_review"
);
bind_gate!(tool, tool_gate, "tool-policy", export_tool, "export_tool");
bind_gate!(
    change,
    change_gate,
    "change-policy",
    export_change,
    "export_change"
);

#[doc(hidden)]
pub mod settings_check {
    wit_bindgen::generate!({ path: "../../wit", world: "checked-settings", pub_export_macro: true });
    pub use exports::hcx::policy::settings_check::Guest;

    pub fn parse<T: serde::de::DeserializeOwned>(json: &str) -> Result<T, String> {
        // Through a value, so that the error names no position in JSON that the user never wrote.
        serde_json::from_str(json)
            .and_then(serde_json::from_value)
            .map_err(|error| error.to_string())
    }
}

/// Exports `$decide`, a `fn(Request) -> Verdict`, as one of `spawn`, `effort`, `budget`, `review`, `tool` or `change`.
#[macro_export]
macro_rules! gate {
    ($gate:ident, $decide:path) => {
        const _: () = {
            use $crate::$gate as bindings;
            struct Gate;
            impl bindings::Guest for Gate {
                fn evaluate(request: bindings::Request) -> $crate::Verdict {
                    $decide(request)
                }
            }
    bindings::export!(Gate with_types_in bindings);
        };
    };
}

/// Makes hcx refuse, at load, settings that do not deserialize as `$settings`.
#[macro_export]
macro_rules! validate_settings {
    ($settings:ty) => {
        const _: () = {
            use $crate::settings_check as bindings;
            struct Check;
            impl bindings::Guest for Check {
                fn validate(settings: String) -> Result<(), String> {
                    bindings::parse::<$settings>(&settings).map(drop)
                }
            }
    bindings::export!(Check with_types_in bindings);
        };
    };
}

/// This policy's settings. Traps if they are not a `T`, which [`validate_settings!`] rules out.
pub fn settings<T: serde::de::DeserializeOwned>() -> T {
    settings_check::parse(&facts::settings()).expect("settings do not match their type")
}

pub fn deny(rule: &str, message: impl Into<String>) -> Verdict {
    Verdict::Deny(Finding {
        rule: rule.into(),
        message: message.into(),
    })
}

pub fn warn(rule: &str, message: impl Into<String>) -> Verdict {
    Verdict::Warn(Finding {
        rule: rule.into(),
        message: message.into(),
    })
}

/// Leaves the request to a person. It is refused until they approve it.
pub fn ask(rule: &str, message: impl Into<String>) -> Verdict {
    facts::ask_person(&Finding {
        rule: rule.into(),
        message: message.into(),
    })
}
