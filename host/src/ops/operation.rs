//! What defines an operation, and the steps that are the same for all of them.

use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use super::context::Context;
use super::service::Call;
use super::{arguments, reply};
use crate::config::{Settings, Toolset};
use crate::domain::{Code, Digest, Result};
use crate::protocol::{ClientEffect, add_late_failure};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OperationKind {
    Read,
    /// Writes, and asks no policy.
    Write,
    /// Writes, and may ask the policies.
    GovernedWrite,
}

/// The type holds the arguments.
pub trait Operation: DeserializeOwned + JsonSchema {
    const NAME: &'static str;
    /// Shown to models, and paid for.
    const ABOUT: &'static str;
    const KIND: OperationKind;
    /// Whether a second call with the same arguments, and no `request_id`, changes nothing more.
    const IDEMPOTENT: bool = true;
    /// Whether it can end something that the ledger's history cannot bring back.
    const DESTRUCTIVE: bool = false;
    /// The arguments whose size it bounds itself.
    const BULK: &[&str] = &[];
    type Reply: Serialize + JsonSchema;

    /// Where some arguments make it do less than `KIND`.
    fn kind(&self) -> OperationKind {
        Self::KIND
    }

    /// Slow work beside the ledger, done before the write lock is taken.
    fn prepare(&mut self, _: &Call) -> Result<()> {
        Ok(())
    }

    fn apply(&self, cx: &Context) -> Result<Self::Reply>;

    /// Work beside the ledger that no transaction can hold, done once the write stands.
    fn conclude(&self, _: &Call) -> Result<()> {
        Ok(())
    }
}

/// An operation with its types erased.
pub struct Tool {
    pub name: &'static str,
    pub about: &'static str,
    pub is_idempotent: bool,
    pub is_destructive: bool,
    pub(super) kind: OperationKind,
    /// None for what no setting switches off.
    pub(super) set: Option<Toolset>,
    schemas: [fn() -> Map<String, Value>; 2],
    run: fn(&Tool, &Call, &Value) -> Result<Value>,
}

impl Tool {
    pub(super) const fn of<O: Operation>(set: Option<Toolset>) -> Self {
        let schemas = [schema::<O>, schema::<O::Reply>];
        Self {
            name: O::NAME,
            about: O::ABOUT,
            is_idempotent: O::IDEMPOTENT,
            is_destructive: O::DESTRUCTIVE,
            kind: O::KIND,
            set,
            schemas,
            run: run::<O>,
        }
    }

    pub fn is_read_only(&self) -> bool {
        self.kind == OperationKind::Read
    }

    pub fn is_on_the_bus(&self) -> bool {
        self.set == Some(Toolset::Bus)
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

    /// Only missions and tasks have versions.
    pub(super) fn takes_version(&self) -> bool {
        !self.is_read_only() && self.set.is_none_or(|set| set == Toolset::Ledger)
    }

    pub fn arguments_schema(&self) -> Map<String, Value> {
        let mut schema = (self.schemas[0])();
        let properties = schema.entry("properties").or_insert(json!({}));
        if !self.is_read_only() {
            properties["request_id"] = json!({ "type": "string" });
        }
        if self.takes_version() {
            properties["expected_version"] = json!({ "type": "integer" });
        }
        schema
    }

    pub fn reply_schema(&self) -> Map<String, Value> {
        let mut schema = (self.schemas[1])();
        let properties = schema.entry("properties").or_insert(json!({}));
        properties["warnings"] = json!({ "type": "array", "items": { "type": "string" } });
        properties["truncated"] = json!({ "type": "boolean" });
        schema
    }

    pub(super) fn run(&self, call: &Call, arguments: &Value) -> Result<Value> {
        (self.run)(self, call, arguments)
    }
}

fn run<O: Operation>(tool: &Tool, call: &Call, written: &Value) -> Result<Value> {
    tool.require_on(&call.service.settings)?;
    if tool.is_on_the_bus() {
        call.require_every_scope("The bus")?;
    }
    let is_bounded = call.request.is_for_a_model();
    let (mut operation, request_id) = arguments::parse::<O>(tool, written)?;
    let finish =
        |reply: O::Reply| reply::finish(json!(reply), call.notes.warnings.take(), is_bounded);
    if operation.kind() != OperationKind::Read {
        call.require_writer()?;
    }
    operation.prepare(call)?;
    if operation.kind() == OperationKind::Read {
        return call.read_current(|cx| operation.apply(cx)).map(finish);
    }
    let receipt = request_id.map(|id| (id, Digest::of_json(json!([O::NAME, written]))));
    let apply = |cx: &Context| {
        if let Some((id, request)) = &receipt
            && let Some((first, answer)) = cx.tx.receipt(&cx.caller.id, id)?
        {
            if first != *request {
                return Code::IdempotencyConflict.refuse(
                    format!("request_id {id:?} was used for another request."),
                    "Use a new one.",
                );
            }
            // If the reply was lost, so were its effects.
            let (reply, effects) = serde_json::from_value(answer)?;
            call.notes.effects.replace(effects);
            return Ok(reply);
        }
        cx.notice_caller()?;
        // Ahead of its own effects, one of which may choose another scope.
        if !tool.is_on_the_bus() {
            cx.afterwards(ClientEffect::PinScope {});
        }
        let reply = finish(operation.apply(cx)?);
        if let Some((id, request)) = &receipt {
            cx.tx.save_receipt(
                &cx.caller.id,
                id,
                *request,
                &json!([reply, *call.notes.effects.borrow()]),
                cx.now,
            )?;
        }
        Ok(reply)
    };
    let mut reply = if operation.kind() == OperationKind::GovernedWrite {
        call.write(apply)
    } else {
        call.record(apply)
    }?;
    if let Err(error) = operation.conclude(call) {
        add_late_failure(&mut reply, &error);
    }
    Ok(reply)
}

fn schema<T: JsonSchema>() -> Map<String, Value> {
    let settings = SchemaSettings::draft2020_12().with(|settings| {
        (settings.inline_subschemas, settings.meta_schema) = (true, None);
    });
    let settings = settings.with_transform(schemars::transform::RecursiveTransform(shorten));
    let mut schema = settings.into_generator().into_root_schema_for::<T>();
    std::mem::take(schema.ensure_object())
}

/// Drops what Codex would drop, the type's own comments, and the `null` that only repeats "not required".
fn shorten(schema: &mut Schema) {
    let Some(object) = schema.as_object_mut() else {
        return;
    };
    object.retain(|key, _| {
        ![
            "title",
            "description",
            "format",
            "minimum",
            "maximum",
            "default",
        ]
        .contains(&key.as_str())
    });
    if let Some(Value::Array(options)) = object.get("anyOf")
        && let [Value::Object(only), null] = &options[..]
        && null["type"] == "null"
    {
        *object = only.clone();
        return shorten(schema);
    }
    if let Some(Value::Array(options)) = object.get_mut("enum") {
        options.retain(|option| !option.is_null());
    }
    // A budget writes its own schema, with `null` first, since there it means something.
    if let Some(Value::Array(kinds)) = object.get("type")
        && let [kind, null] = &kinds[..]
        && null == "null"
    {
        object.insert("type".into(), kind.clone());
    }
}
