//! The host's side of `hcx:policy@1`.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use bindings::exports::hcx::policy::settings_check;
use bindings::hcx::policy::facts;
use serde::{Deserialize, Serialize};
use wasmtime::component::{Component, HasSelf, Instance, InstancePre, Linker};
use wasmtime::{Store, StoreLimits};

use crate::domain::{Digest, Patterns, Step, secrets, shell};

mod bindings {
    wasmtime::component::bindgen!({
        path: "wit",
        world: "policy",
        additional_derives: [serde::Serialize, serde::Deserialize],
    });
}

pub use bindings::exports::hcx::policy::{
    budget_gate, change_gate, effort_gate, review_gate, spawn_gate, tool_gate,
};
pub use bindings::hcx::policy::types::{
    Agent, Finding, Mission, QuotaWindow, Redirection, Repetition, Role, SimpleCommand, Task,
    Verdict, Word,
};

const PACKAGE: &str = "hcx:policy/";
/// wasmtime matches names by semver, so a component built for an earlier minor version links against this one.
const VERSION: &str = "1.2.0";
const SETTINGS_CHECK: &str = "settings-check";

/// What a component can learn through its imports.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Facts {
    pub caller: Agent,
    pub mission: Option<Mission>,
    pub task: Option<Task>,
    pub roles: BTreeMap<String, Role>,
    pub asked_at: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub repetition: Option<Repetition>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub quota_windows: Vec<QuotaWindow>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub write_patterns: Vec<String>,
    /// For a shell call, where it runs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub place: Option<shell::Place>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unsaved_paths: Vec<String>,
    /// Whether the person has approved this exact call for good. No policy is told.
    #[serde(skip)]
    pub is_always_approved: bool,
    /// The request's command line, parsed when a policy first asks. A replay parses the recorded line again.
    #[serde(skip)]
    pub commands: OnceLock<Vec<shell::Command>>,
}

impl Facts {
    pub fn roles_of(settings: &crate::config::Settings) -> BTreeMap<String, Role> {
        let roles = settings.roles.clone().into_iter();
        roles
            .map(|(name, it)| {
                (
                    name,
                    Role {
                        models: it.models,
                        efforts: it.efforts,
                        may_spawn: it.may_spawn,
                    },
                )
            })
            .collect()
    }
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
        Self {
            caller,
            mission: None,
            task: None,
            roles: BTreeMap::new(),
            asked_at: 0,
            repetition: None,
            quota_windows: vec![],
            write_patterns: vec![],
            place: None,
            unsaved_paths: vec![],
            is_always_approved: false,
            commands: OnceLock::new(),
        }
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

            pub fn named(name: &str) -> Option<Self> {
                Self::ALL.iter().copied().find(|gate| gate.name() == name)
            }

            fn check_export(self, guest: &mut Guest) -> wasmtime::Result<()> {
                match self {$(
                    Self::$gate => $interface::GuestIndices::new(guest.linked)?.load(&mut *guest.store, &guest.instance).map(drop)
                ),+}
            }
        }

        #[derive(Clone, Debug, Serialize)]
        #[serde(untagged)]
        pub enum Request { $($gate($interface::Request)),+ }

        impl Request {
            pub fn gate(&self) -> Gate {
                match self { $(Self::$gate(_) => Gate::$gate),+ }
            }

            pub fn parse(gate: Gate, written: serde_json::Value) -> Result<Self, serde_path_to_error::Error<serde_json::Error>> {
                match gate { $(Gate::$gate => serde_path_to_error::deserialize(written).map(Self::$gate)),+ }
            }

            fn ask(&self, guest: &mut Guest) -> wasmtime::Result<Verdict> {
                match self {$(
                    Self::$gate(request) => $interface::GuestIndices::new(guest.linked)?
                        .load(&mut *guest.store, &guest.instance)?
                        .call_evaluate(&mut *guest.store, request)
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
    Tool "tool" tool_gate,
    Change "change" change_gate
);

impl Request {
    /// Whether the request is made at this step.
    pub fn is_at(&self, step: Step) -> bool {
        let own = match self {
            Self::Spawn(request) => &request.step,
            Self::Effort(request) => &request.step,
            Self::Budget(request) => &request.step,
            Self::Review(request) => &request.step,
            Self::Change(request) => &request.step,
            Self::Tool(_) => return step == Step::ToolCall,
        };
        *own == step.to_string()
    }

    /// The request as it may be stored, without what looks like a secret in a tool call's arguments.
    pub fn redacted(&self) -> Self {
        let Self::Tool(request) = self else {
            return self.clone();
        };
        Self::Tool(tool_gate::Request {
            tool: request.tool.clone(),
            input: secrets::redacted_tool_input(&request.input),
            command: request.command.as_deref().map(secrets::redacted_command),
            paths: request.paths.clone(),
        })
    }

    /// The size of the request's text, which earns the call more fuel. Only a tool call is ever
    /// large.
    pub(super) fn size(&self) -> usize {
        if let Self::Tool(request) = self {
            request.input.len() + request.command.as_ref().map_or(0, String::len)
        } else {
            0
        }
    }
}

/// A component, instantiated for one call.
pub(super) struct Guest<'a> {
    pub linked: &'a InstancePre<Sandbox>,
    pub store: &'a mut Store<Sandbox>,
    pub instance: Instance,
}

impl Guest<'_> {
    /// An export of the wrong type shows only once the component is instantiated.
    pub fn check_exports(&mut self, component: &Linked) -> wasmtime::Result<()> {
        component
            .gates
            .iter()
            .try_for_each(|gate| gate.check_export(self))
    }

    /// Returns the verdict, and whether it is one that leaves the request to a person.
    pub fn evaluate(&mut self, request: &Request) -> wasmtime::Result<(Verdict, bool)> {
        if let Request::Tool(request) = request {
            self.store.data_mut().command_line = request.command.clone();
        }
        let verdict = request.ask(self)?;
        let is_asked = matches!(&verdict, Verdict::Deny(finding) if self.store.data().asked.contains(&digest_of(finding)));
        Ok((
            verdict,
            is_asked && !matches!(request.gate(), Gate::Effort | Gate::Budget),
        ))
    }

    pub fn validate(&mut self, settings: &str) -> wasmtime::Result<Result<(), String>> {
        let check = settings_check::GuestIndices::new(self.linked)?
            .load(&mut *self.store, &self.instance)?;
        check.call_validate(&mut *self.store, settings)
    }
}

/// A component that hcx can ask.
#[derive(Clone)]
pub(super) struct Linked {
    pub instance: InstancePre<Sandbox>,
    pub gates: Vec<Gate>,
    pub shape: Shape,
}

#[derive(Clone)]
pub struct Shape {
    /// Of the WIT that it was built against.
    pub version: String,
    pub imports: Vec<String>,
    pub checks_settings: bool,
}

/// Gives the component the facts and nothing else.
pub(super) fn link(component: &Component) -> wasmtime::Result<Linked> {
    let kind = component.component_type();
    let engine = component.engine();
    let imports: Vec<_> = kind
        .imports(engine)
        .map(|(name, _)| name.to_owned())
        .collect();
    let found: Vec<_> = kind.exports(engine).map(|(name, _)| name).collect();
    let ours: Vec<_> = found
        .iter()
        .filter(|name| name.starts_with(PACKAGE))
        .collect();
    let version = ours
        .first()
        .and_then(|name| name.split_once('@'))
        .map_or(VERSION, |(_, version)| version);
    wasmtime::ensure!(
        version.starts_with("1."),
        "it was built for hcx:policy@{version}, and this hcx supports @{VERSION}"
    );
    if let Some(foreign) = imports.iter().find(|name| !name.starts_with(PACKAGE)) {
        wasmtime::bail!(
            "it imports {foreign}, and a policy gets no WASI or other imports, only {PACKAGE}facts"
        );
    }
    let exports = |name: &str| {
        component
            .get_export_index(None, format!("{PACKAGE}{name}@{VERSION}"))
            .is_some()
    };
    let gates: Vec<_> = Gate::ALL
        .iter()
        .copied()
        .filter(|gate| exports(&format!("{}-gate", gate.name())))
        .collect();
    let checks_settings = exports(SETTINGS_CHECK);
    // An export that is not recognised would look like a rule and check nothing.
    if gates.is_empty() || ours.len() != gates.len() + usize::from(checks_settings) {
        let supported = Gate::ALL
            .iter()
            .map(|gate| gate.name())
            .collect::<Vec<_>>()
            .join(",");
        let problem = if gates.is_empty() {
            "no known gate"
        } else {
            "an unknown gate"
        };
        wasmtime::bail!(
            "it has {problem}: it exports {found:?}, and hcx supports {PACKAGE}{{{supported}}}-gate@{VERSION}"
        );
    }
    let mut linker = Linker::new(engine);
    facts::add_to_linker::<_, HasSelf<_>>(&mut linker, |sandbox| sandbox)?;
    let shape = Shape {
        version: version.into(),
        imports,
        checks_settings,
    };
    Ok(Linked {
        instance: linker.instantiate_pre(component)?,
        gates,
        shape,
    })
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

    fn current_repetition(&mut self) -> Option<Repetition> {
        self.facts.repetition
    }

    fn quota_windows(&mut self) -> Vec<QuotaWindow> {
        self.facts.quota_windows.clone()
    }

    fn write_patterns(&mut self) -> Vec<String> {
        self.facts.write_patterns.clone()
    }

    fn matches_write_patterns(&mut self, path: String) -> bool {
        let lines = &self.facts.write_patterns;
        if lines.is_empty() {
            return false;
        }
        let patterns = self.patterns.get_or_init(|| Patterns::new(lines).ok());
        patterns
            .as_ref()
            .is_some_and(|patterns| patterns.matches(&path))
    }

    fn matching_paths(
        &mut self,
        patterns: Vec<String>,
        mut paths: Vec<String>,
    ) -> Result<Vec<String>, String> {
        let patterns = Patterns::new(&patterns).map_err(|error| error.message)?;
        paths.retain(|path| patterns.matches(path));
        Ok(paths)
    }

    fn commands(&mut self) -> Vec<SimpleCommand> {
        self.parsed()
            .iter()
            .cloned()
            .map(SimpleCommand::from)
            .collect()
    }

    fn locate(&mut self, command: u32, path: Word) -> Option<String> {
        let word = if path.known {
            shell::Word::known(&path.text)
        } else {
            shell::Word::unknown(&path.text)
        };
        let place = self.facts.place.clone().unwrap_or_default();
        Some(place.spell(&place.resolve(
            self.parsed().get(command as usize)?.folder.as_deref(),
            &word,
        )?))
    }

    fn command_input(&mut self, command: u32) -> Option<String> {
        Some(self.parsed().get(command as usize)?.input.clone()?.text)
    }

    fn unsaved_paths(&mut self) -> Vec<String> {
        self.facts.unsaved_paths.clone()
    }

    /// The released `verdict` has no case for this, so it is a denial that the host remembers having handed out.
    fn ask_person(&mut self, finding: Finding) -> Verdict {
        self.asked.push(digest_of(&finding));
        Verdict::Deny(finding)
    }
}

impl From<shell::Command> for SimpleCommand {
    fn from(command: shell::Command) -> Self {
        let word = |it: shell::Word| Word {
            text: it.text,
            known: it.is_known,
        };
        let redirections = command
            .redirections
            .into_iter()
            .map(|(operator, target)| Redirection {
                operator,
                target: word(target),
            });
        Self {
            words: command.words.into_iter().map(word).collect(),
            redirections: redirections.collect(),
        }
    }
}

/// All that an instance holds of the host.
pub struct Sandbox {
    pub facts: Arc<Facts>,
    pub settings: String,
    pub limits: StoreLimits,
    /// The task's write patterns, compiled when they are first asked about.
    pub patterns: OnceCell<Option<Patterns>>,
    pub command_line: Option<String>,
    /// The digest of each finding that `ask-person` has been given.
    pub asked: Vec<Digest>,
}

impl Sandbox {
    fn parsed(&self) -> &[shell::Command] {
        self.command_line.as_ref().map_or(&[], |line| {
            self.facts.commands.get_or_init(|| shell::parse(line))
        })
    }
}

fn digest_of(finding: &Finding) -> Digest {
    Digest::of(format!("{}\n{}", finding.rule, finding.message))
}
