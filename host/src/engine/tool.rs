//! An operation as the catalogue holds it, and the steps that are the same for every call.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use super::abort::Abort;
use super::access::Callers;
use super::arguments::{self, Arguments, Signature};
use super::call::Call;
use super::context::Context;
use super::operation::{Operation, OperationKind};
use super::receipt::Receipt;
use super::reply;
use super::schema::schema;
use crate::config::{Settings, Toolset};
use crate::domain::secrets::REDACTED;
use crate::domain::{Code, Result};
use crate::protocol::{ClientEffect, add_late_failure};

/// Whom an operation is meant for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Audience {
    /// It is offered as an MCP tool, and is a public contract.
    Models,
    /// A bus worker's own process calls it. It is safe to repeat without a `request_id`.
    Workers,
    /// It is behind a command or the dashboard.
    People,
}

/// An operation with its types erased.
pub struct Tool {
    pub name: &'static str,
    pub about: &'static str,
    pub audience: Audience,
    pub is_idempotent: bool,
    pub is_destructive: bool,
    pub(super) kind: OperationKind,
    /// The toolset that switches it on. None if it is always on.
    pub(super) set: Option<Toolset>,
    schemas: [fn() -> Map<String, Value>; 2],
    redact: fn(&mut Value, bool),
    run: fn(&Tool, &Call, &Value) -> Result<Value, Abort>,
}

impl Tool {
    pub const fn of<O: Operation>(audience: Audience, set: Option<Toolset>) -> Self {
        let schemas = [schema::<O>, schema::<O::Reply>];
        Self {
            name: O::NAME,
            about: O::ABOUT,
            audience,
            is_idempotent: O::IDEMPOTENT,
            is_destructive: O::DESTRUCTIVE,
            kind: O::KIND,
            set,
            schemas,
            redact: O::redact,
            run: run::<O>,
        }
    }

    pub fn is_read_only(&self) -> bool {
        self.kind == OperationKind::Read
    }

    pub fn is_on_the_bus(&self) -> bool {
        self.set == Some(Toolset::Bus)
    }

    /// See [`Operation::redact`]. Mail is delivered as it was sent.
    pub fn redact(&self, arguments: &mut Value, is_shared: bool) {
        if !self.is_on_the_bus() {
            (self.redact)(arguments, is_shared);
        }
    }

    pub fn require_on(&self, settings: &Settings) -> Result<()> {
        let Some(set) = self.set.filter(|&set| !settings.has(set)) else {
            return Ok(());
        };
        Code::Forbidden.refuse(
            format!("The {set} toolset is switched off."),
            "The user can switch it on under [toolsets] in hcx's settings.",
        )
    }

    fn signature(&self) -> Signature {
        let writes = !self.is_read_only();
        Signature {
            takes_request_id: writes,
            // Only missions and tasks have versions.
            takes_version: writes && self.set.is_none_or(|set| set == Toolset::Ledger),
        }
    }

    pub fn arguments_schema(&self) -> Map<String, Value> {
        self.signature().complete((self.schemas[0])())
    }

    pub fn reply_schema(&self) -> Map<String, Value> {
        let mut schema = (self.schemas[1])();
        let properties = schema.entry("properties").or_insert(json!({}));
        properties["warnings"] = json!({ "type": "array", "items": { "type": "string" } });
        properties["truncated"] = json!({ "type": "boolean" });
        schema
    }

    pub(super) fn run(&self, call: &Call, arguments: &Value) -> Result<Value, Abort> {
        (self.run)(self, call, arguments)
    }
}

fn run<O: Operation>(tool: &Tool, call: &Call, written: &Value) -> Result<Value, Abort> {
    tool.require_on(&call.service.settings)?;
    // The caller is turned away before its arguments are read. Only they can tell whether this call writes.
    O::CALLERS.admit(call.request, false)?;
    arguments::require_all_within_limits(written, O::BULK)?;
    let mut redacted = written.clone();
    if !tool.is_read_only() {
        tool.redact(
            &mut redacted,
            call.request.token.is_some() || call.service.environment.database.is_some(),
        );
        if !tool.is_on_the_bus() && redacted.to_string().contains(REDACTED) {
            call.pending.warn(format!(
                "What looked like a secret is left out, as {REDACTED}."
            ));
        }
    }
    let Arguments {
        mut operation,
        request_id,
        expected_version,
    } = arguments::parse::<O>(call, tool.signature(), &redacted)?;
    call.pending.expected_version.set(expected_version);
    let kind = operation.kind();
    O::CALLERS.admit(call.request, kind != OperationKind::Read)?;
    operation.prepare(call)?;

    let apply = |cx: &Context| Ok(json!(operation.apply(cx)?));
    if kind == OperationKind::Read {
        return run_read(call, &apply);
    }
    let receipt = request_id.map(|id| Receipt::new(id, O::NAME, written));
    let is_administration = matches!(O::CALLERS, Callers::Administrator { .. });
    let mut reply = run_write(tool, call, kind, is_administration, receipt, &apply)?;
    if let Err(error) = operation.after_commit(call) {
        add_late_failure(&mut reply, &error);
    }
    Ok(reply)
}

/// An operation's own step, with its type erased, so that the transactions are compiled once and not for each operation.
type Apply<'a> = &'a dyn Fn(&Context) -> Result<Value, Abort>;

fn finish(call: &Call, reply: Value) -> Value {
    reply::finish(
        reply,
        call.pending.take_warnings(),
        call.request.is_for_a_model(),
    )
}

fn run_read(call: &Call, apply: Apply) -> Result<Value, Abort> {
    let mut reply = finish(call, call.read_current(apply)?);
    if !call.request.is_for_a_model() {
        add_names(call, &mut reply)?;
    }
    Ok(reply)
}

fn run_write(
    tool: &Tool,
    call: &Call,
    kind: OperationKind,
    is_administration: bool,
    receipt: Option<Receipt>,
    apply: Apply,
) -> Result<Value, Abort> {
    let work = |cx: &Context| {
        if let Some(receipt) = &receipt
            && let Some(reply) = receipt.replay(cx)?
        {
            return Ok(reply);
        }
        (call.housekeeping.before_operation)(cx)?;
        // This comes ahead of the operation's own effects, since one of those may choose another scope.
        // Neither the bus nor a server's administration makes the caller's folder a project.
        if !tool.is_on_the_bus() && !is_administration {
            cx.afterwards(ClientEffect::PinScope {});
        }
        let reply = finish(call, apply(cx)?);
        if let Some(receipt) = &receipt {
            receipt.save(cx, &reply)?;
        }
        Ok(reply)
    };
    match kind {
        OperationKind::GovernedWrite => call.write(work),
        _ => call.record(work),
    }
}

/// Adds `names`, which gives a readable name for the id of each thread in the reply.
fn add_names(call: &Call, reply: &mut Value) -> Result<(), Abort> {
    let mut threads = BTreeMap::new();
    reply::find_threads(reply, &mut threads);
    if threads.is_empty() {
        return Ok(());
    }
    let names = call.read(|cx| {
        let name = |(id, thread)| Ok((id, (call.housekeeping.name_thread)(cx, &thread)?.into()));
        threads
            .into_iter()
            .map(name)
            .collect::<Result<Map<_, _>, Abort>>()
    })?;
    reply["names"] = names.into();
    Ok(())
}
