//! The host's side of `hcx:policy@1`.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use wasmtime::Store;
use wasmtime::component::{Component, HasSelf, Instance, InstancePre, Linker};

use super::sandbox::Sandbox;

mod bindings {
    wasmtime::component::bindgen!({
        path: "wit",
        world: "policy",
        additional_derives: [serde::Serialize, serde::Deserialize],
    });
}

use bindings::exports::hcx::policy::settings_check;
pub use bindings::exports::hcx::policy::{budget_gate, effort_gate, review_gate, spawn_gate, tool_gate};
use bindings::hcx::policy::facts;
pub use bindings::hcx::policy::types::{Agent, Finding, Mission, Role, Task, Verdict};

const PACKAGE: &str = "hcx:policy/";
const VERSION: &str = "1.0.0";
const SETTINGS_CHECK: &str = "settings-check";

/// What a component can learn through its imports.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Facts {
    pub caller: Agent,
    pub mission: Option<Mission>,
    pub task: Option<Task>,
    pub roles: BTreeMap<String, Role>,
    pub asked_at: u64,
}

impl Default for Facts {
    /// For a call that is about nobody, such as the check of a policy's settings.
    fn default() -> Self {
        let caller = Agent {
            id: "operator".into(),
            kind: "operator".into(),
            role: None,
            spawned_by: vec![],
            lineage_known: true,
        };
        Self { caller, mission: None, task: None, roles: BTreeMap::new(), asked_at: 0 }
    }
}

macro_rules! gates {
    ($($gate:ident $name:literal $interface:ident),+) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Gate { $($gate),+ }

        impl Gate {
            pub const ALL: &[Self] = &[$(Self::$gate),+];

            pub fn name(self) -> &'static str {
                match self { $(Self::$gate => $name),+ }
            }
        }

        #[derive(Clone, Debug, Serialize)]
        #[serde(untagged)]
        pub enum Request { $($gate($interface::Request)),+ }

        impl Request {
            pub fn gate(&self) -> Gate {
                match self { $(Self::$gate(_) => Gate::$gate),+ }
            }

            pub(super) fn ask(&self, guest: &mut Guest) -> wasmtime::Result<Verdict> {
                match self {$(
                    Self::$gate(request) => $interface::GuestIndices::new(guest.linked)?
                        .load(&mut guest.store, &guest.instance)?
                        .call_evaluate(&mut guest.store, request)
                ),+}
            }
        }
    };
}
gates!(
    Spawn "spawn" spawn_gate,
    Effort "effort" effort_gate,
    Budget "budget" budget_gate,
    Review "review" review_gate,
    Tool "tool" tool_gate
);

/// A component, instantiated for one call.
pub(super) struct Guest<'a> {
    pub linked: &'a InstancePre<Sandbox>,
    pub store: Store<Sandbox>,
    pub instance: Instance,
}

impl Guest<'_> {
    pub fn validate(&mut self, settings: &str) -> wasmtime::Result<Result<(), String>> {
        let check = settings_check::GuestIndices::new(self.linked)?.load(&mut self.store, &self.instance)?;
        check.call_validate(&mut self.store, settings)
    }
}

/// A component that hcx can ask.
#[derive(Clone)]
pub(super) struct Linked {
    pub instance: InstancePre<Sandbox>,
    pub gates: Vec<Gate>,
    pub checks_settings: bool,
}

/// Gives the component the facts and nothing else: any other import, WASI included, fails here.
pub(super) fn link(component: &Component) -> wasmtime::Result<Linked> {
    let exports =
        |name: &str| component.get_export_index(None, format!("{PACKAGE}{name}@{VERSION}")).is_some();
    let gates: Vec<_> =
        Gate::ALL.iter().copied().filter(|gate| exports(&format!("{}-gate", gate.name()))).collect();
    let checks_settings = exports(SETTINGS_CHECK);
    let kind = component.component_type();
    let found: Vec<_> = kind.exports(component.engine()).map(|(name, _)| name).collect();
    // An export that is not recognised would look like a rule and check nothing.
    let ours = found.iter().filter(|name| name.starts_with(PACKAGE)).count();
    if gates.is_empty() || ours != gates.len() + usize::from(checks_settings) {
        let supported: Vec<_> = Gate::ALL.iter().map(|gate| gate.name()).collect();
        wasmtime::bail!(
            "it exports {found:?}, and hcx supports {PACKAGE}{{{}}}-gate@{VERSION}",
            supported.join(",")
        );
    }
    let mut linker = Linker::new(component.engine());
    facts::add_to_linker::<_, HasSelf<_>>(&mut linker, |sandbox| sandbox)?;
    Ok(Linked { instance: linker.instantiate_pre(component)?, gates, checks_settings })
}

impl facts::Host for Sandbox {
    fn settings(&mut self) -> String {
        self.settings.clone()
    }

    fn caller(&mut self) -> Agent {
        self.facts.caller.clone()
    }

    fn current_mission(&mut self) -> Option<Mission> {
        self.facts.mission.clone()
    }

    fn current_task(&mut self) -> Option<Task> {
        self.facts.task.clone()
    }

    fn find_role(&mut self, name: String) -> Option<Role> {
        self.facts.roles.get(&name).cloned()
    }

    fn asked_at(&mut self) -> u64 {
        self.facts.asked_at
    }
}
