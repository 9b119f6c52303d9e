//! Who is at this shell, and their way to the ledger. Every command starts here.

use std::io::Read;
use std::num::NonZeroU32;
use std::path::Path;
use std::sync::OnceLock;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use serde::de::DeserializeOwned;

use super::output::{YELLOW, remark};
use crate::client::{Client, TypedCall};
use crate::config::{Environment, Secret};
use crate::domain::text::printable;
use crate::domain::{Access, AgentId, Caller, Code, Error, Result};
use crate::features::admin::about::About;
use crate::hosts::caller_of_shell;

#[derive(clap::Args, Default)]
pub struct Identity {
    /// Act as this agent [default: HCX_AGENT]
    #[arg(long = "as", value_name = "NAME")]
    name: Option<String>,
}

impl Identity {
    pub fn declared(&self) -> Result<Option<AgentId>> {
        let name = self.name.clone().or_else(|| {
            std::env::var("HCX_AGENT")
                .ok()
                .filter(|name| !name.is_empty())
        });
        let declare = |name: String| {
            AgentId::declared(&name).map_err(|rule| {
                Code::InvalidArgument.error(
                    format!("{name:?} cannot name an agent: {rule}."),
                    "Choose another.",
                )
            })
        };
        name.map(declare).transpose()
    }

    pub fn require_operator(what: &str) -> Result<()> {
        Self::default().caller()?.require_operator(what)
    }

    /// A host's thread cannot pass for anyone else.
    pub fn caller(&self) -> Result<Caller> {
        caller_of_shell()?.map_or_else(
            || Ok(self.declared()?.unwrap_or(AgentId::Operator).into()),
            Ok,
        )
    }
}

/// A person's commands use the database that `HCX_DATABASE_URL` names. An agent's shell does not, so that it stays on the
/// same ledger as its hooks and tools.
pub fn environment() -> Result<Environment> {
    let environment = Environment::load()?;
    let is_an_agents_shell = !matches!(caller_of_shell(), Ok(None));
    Ok(if is_an_agents_shell {
        environment
    } else {
        environment.with_database(None)
    })
}

pub fn client() -> Result<Client> {
    Client::new(environment()?, ".".as_ref())
}

/// For the commands about limits. Hooks go on enforcing limits while a settings file is broken, so the person must still
/// be able to see and raise them.
pub fn client_despite_broken_settings() -> Result<Client> {
    let (client, fault) = Client::with_last_good_settings(environment()?, ".".as_ref())?;
    if let Some(fault) = fault {
        remark(
            YELLOW,
            "warning",
            &printable(&format!("This goes by the last good settings. {fault}")),
        );
    }
    Ok(client)
}

/// A file that a person names, or stdin for `-`.
pub fn read_text(file: &Path, max_bytes: u64) -> Result<String> {
    let name = if file == "-" {
        "The input".into()
    } else {
        file.display().to_string()
    };
    let unreadable = |cause: &dyn std::fmt::Display| {
        Code::InvalidArgument.error(
            format!("{name} cannot be read: {cause}."),
            "Give text in UTF-8.",
        )
    };
    let mut bytes = Vec::new();
    let read = match file == "-" {
        true => std::io::stdin().take(max_bytes + 1).read_to_end(&mut bytes),
        false => std::fs::File::open(file)
            .and_then(|file| file.take(max_bytes + 1).read_to_end(&mut bytes)),
    };
    if read.map_err(|cause| unreadable(&cause))? as u64 > max_bytes {
        return Code::TooLarge.refuse(
            format!("{name} is over {max_bytes} bytes."),
            "Send it in pieces.",
        );
    }
    Ok(str::from_utf8(&bytes)
        .map_err(|cause| unreadable(&cause))?
        .trim_start_matches('\u{feff}')
        .into())
}

/// Runs one operation as whoever is at this shell.
pub fn ask<O: TypedCall>(operation: &O) -> Result<(O::Reply, serde_json::Value)> {
    as_operator(client()?, |client, caller| client.ask(caller, operation))
}

/// An operator's token that the person has typed. It lasts as long as this command, and is stored nowhere.
static TYPED_TOKEN: OnceLock<Secret> = OnceLock::new();

/// Does something as whoever is at this shell. Where a team's server refuses that for want of an operator's token, a
/// person at a terminal is asked for one.
pub fn as_operator<T>(client: Client, act: impl Fn(&Client, Caller) -> Result<T>) -> Result<T> {
    let caller = Identity::default().caller()?;
    if let Some(token) = TYPED_TOKEN.get() {
        return act(&client.with_token(token.clone())?, caller);
    }
    match act(&client, caller.clone()) {
        Err(refusal)
            if refusal.code == Code::Forbidden && lacks_operators_token(&client, &caller) =>
        {
            let token = prompt_for_token().ok_or(Error {
                hint: "Type an operator's token when this asks for one in a terminal, or use the \
                       dashboard."
                    .into(),
                ..refusal
            })?;
            let client = client.with_token(TYPED_TOKEN.get_or_init(|| token).clone())?;
            client
                .ask(caller.clone(), &About {})
                .map_err(|error| Error {
                    hint: "Run this again, and type the token as `hcx token create` printed it."
                        .into(),
                    ..error
                })?;
            act(&client, caller)
        }
        outcome => outcome,
    }
}

fn lacks_operators_token(client: &Client, caller: &Caller) -> bool {
    let is_a_person_in_a_team = caller.id == AgentId::Operator && client.machine.remote.is_some();
    is_a_person_in_a_team
        && client
            .ask(caller.clone(), &About {})
            .is_ok_and(|(place, _)| {
                place
                    .token
                    .is_some_and(|token| token.access != Access::Operator)
            })
}

/// None if there is no terminal, or nothing is typed.
pub fn prompt_for_token() -> Option<Secret> {
    let terminal = console::Term::stderr();
    if !terminal.is_term() {
        return None;
    }
    terminal
        .write_str("An operator's token (it is not shown or stored): ")
        .ok()?;
    let typed = terminal.read_secure_line().ok()?;
    Some(Secret(typed.trim().into())).filter(|token| !token.0.is_empty())
}

/// A `--limit` that an operation takes only if it is above zero.
pub fn at_least_one(limit: u32) -> Result<NonZeroU32> {
    NonZeroU32::new(limit)
        .ok_or_else(|| Code::InvalidArgument.error("The limit is 0.", "Give 1 or more."))
}

/// Parses a flag's value as an enum, and lists the choices in the help.
pub fn one_of<T>() -> impl TypedValueParser<Value = T>
where
    T: strum::VariantNames + DeserializeOwned + Clone + Send + Sync + 'static,
{
    PossibleValuesParser::new(T::VARIANTS).try_map(|name| serde_json::from_value::<T>(name.into()))
}
