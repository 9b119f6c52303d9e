//! The values that pass between the queries and a database, whichever it is.

use std::borrow::Cow;

use crate::domain::{
    AgentId, ApprovalId, BusName, Code, ContractId, Digest, Error, EventKind, HandoffId, MemoryId,
    MessageId, MissionId, PolicyVerdict, Result, SessionId, TaskId, Timestamp, TurnKey,
};

/// One parameter, or one column of a row. A boolean is the integer 0 or 1.
#[derive(Clone, Debug, PartialEq)]
pub enum Value<'a> {
    Null,
    Integer(i64),
    Real(f64),
    Text(Cow<'a, str>),
    Bytes(Cow<'a, [u8]>),
}

pub struct Row<'a>(pub Vec<Value<'a>>);

impl Row<'_> {
    pub fn get<T: FromValue>(&self, column: usize) -> Result<T> {
        let value = self.0.get(column).and_then(T::from_value);
        value.ok_or_else(|| {
            damaged(format!(
                "column {column} holds no {}",
                std::any::type_name::<T>()
            ))
        })
    }

    /// Decodes a column that holds JSON.
    pub fn document<T: serde::de::DeserializeOwned>(&self, column: usize) -> Result<T> {
        match self.0.get(column) {
            Some(Value::Text(json)) => serde_json::from_str(json).map_err(damaged),
            _ => Err(damaged(format!("column {column} holds no text"))),
        }
    }

    pub fn bytes(&self) -> usize {
        self.0.iter().map(Value::bytes).sum()
    }
}

impl Value<'_> {
    /// Roughly how much room it takes.
    pub fn bytes(&self) -> usize {
        match self {
            Self::Text(text) => text.len(),
            Self::Bytes(bytes) => bytes.len(),
            _ => size_of::<i64>(),
        }
    }

    pub fn to_owned(&self) -> Value<'static> {
        match self {
            Self::Null => Value::Null,
            Self::Integer(number) => Value::Integer(*number),
            Self::Real(number) => Value::Real(*number),
            Self::Text(text) => Value::Text(text.to_string().into()),
            Self::Bytes(bytes) => Value::Bytes(bytes.to_vec().into()),
        }
    }
}

/// The error for a stored record that cannot be decoded.
pub fn damaged(cause: impl std::fmt::Display) -> Error {
    Code::StorageError.error(
        format!("A stored record is not valid: {cause}."),
        "Run `hcx audit verify`, and restore the ledger from a backup if it is damaged.",
    )
}

pub trait ToValue {
    fn to_value(&self) -> Value<'_>;
}

pub trait FromValue: Sized {
    /// None if the value is of another type, or out of range.
    fn from_value(value: &Value) -> Option<Self>;
}

/// A query's parameters: a tuple, or an array of one type.
pub trait Params {
    fn values(&self) -> Vec<Value<'_>>;
}

impl<T: ToValue, const N: usize> Params for [T; N] {
    fn values(&self) -> Vec<Value<'_>> {
        self.iter().map(T::to_value).collect()
    }
}

/// Implements [`Params`] for the tuple of these names, and for each shorter one.
macro_rules! tuples_are_params {
    () => {
        impl Params for () {
            fn values(&self) -> Vec<Value<'_>> {
                vec![]
            }
        }
    };
    ($first:ident $($rest:ident)*) => {
        impl<$first: ToValue, $($rest: ToValue),*> Params for ($first, $($rest),*) {
            #[expect(non_snake_case, reason = "each field is named after its type")]
            fn values(&self) -> Vec<Value<'_>> {
                let ($first, $($rest),*) = self;
                vec![$first.to_value(), $($rest.to_value()),*]
            }
        }

        tuples_are_params!($($rest)*);
    };
}
tuples_are_params!(A B C D E F G H I J K L M N O);

impl<T: ToValue + ?Sized> ToValue for &T {
    fn to_value(&self) -> Value<'_> {
        T::to_value(self)
    }
}

impl<T: ToValue> ToValue for Option<T> {
    fn to_value(&self) -> Value<'_> {
        self.as_ref().map_or(Value::Null, T::to_value)
    }
}

impl<T: FromValue> FromValue for Option<T> {
    fn from_value(value: &Value) -> Option<Self> {
        match value {
            Value::Null => Some(None),
            present => T::from_value(present).map(Some),
        }
    }
}

impl ToValue for str {
    fn to_value(&self) -> Value<'_> {
        Value::Text(self.into())
    }
}

impl ToValue for String {
    fn to_value(&self) -> Value<'_> {
        Value::Text(self.into())
    }
}

impl ToValue for Vec<u8> {
    fn to_value(&self) -> Value<'_> {
        Value::Bytes(self.into())
    }
}

impl FromValue for Vec<u8> {
    fn from_value(value: &Value) -> Option<Self> {
        match value {
            Value::Bytes(bytes) => Some(bytes.to_vec()),
            _ => None,
        }
    }
}

impl ToValue for f32 {
    fn to_value(&self) -> Value<'_> {
        Value::Real((*self).into())
    }
}

impl FromValue for f32 {
    fn from_value(value: &Value) -> Option<Self> {
        match value {
            Value::Real(number) => Some(*number as f32),
            _ => None,
        }
    }
}

impl FromValue for bool {
    fn from_value(value: &Value) -> Option<Self> {
        i64::from_value(value).map(|number| number != 0)
    }
}

macro_rules! to_integer {
    ($($name:ident),+) => {$(
        impl ToValue for $name {
            fn to_value(&self) -> Value<'_> {
                Value::Integer((*self).into())
            }
        }
    )+};
}
to_integer!(bool, i32, u32, i64);

macro_rules! from_integer {
    ($($name:ident),+) => {$(
        impl FromValue for $name {
            fn from_value(value: &Value) -> Option<Self> {
                match value {
                    Value::Integer(number) => Self::try_from(*number).ok(),
                    _ => None,
                }
            }
        }
    )+};
}
from_integer!(i32, u32, i64, u64);

macro_rules! stored_as_number {
    ($($name:ident),+) => {$(
        impl ToValue for $name {
            fn to_value(&self) -> Value<'_> {
                self.0.to_value()
            }
        }

        impl FromValue for $name {
            fn from_value(value: &Value) -> Option<Self> {
                FromValue::from_value(value).map(Self)
            }
        }
    )+};
}
stored_as_number!(
    MissionId, TaskId, MessageId, MemoryId, HandoffId, ContractId, ApprovalId, SessionId, TurnKey,
    Timestamp
);

impl FromValue for String {
    fn from_value(value: &Value) -> Option<Self> {
        parse(value)
    }
}

fn parse<T: std::str::FromStr>(value: &Value) -> Option<T> {
    match value {
        Value::Text(text) => text.parse().ok(),
        _ => None,
    }
}

macro_rules! stored_as_text {
    ($($name:ident),+) => {$(
        impl ToValue for $name {
            fn to_value(&self) -> Value<'_> {
                Value::Text(self.to_string().into())
            }
        }

        impl FromValue for $name {
            fn from_value(value: &Value) -> Option<Self> {
                parse(value)
            }
        }
    )+};
}
stored_as_text!(AgentId, BusName, Digest, EventKind, PolicyVerdict);
