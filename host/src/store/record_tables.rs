//! The tables whose records are kept in memory, and the form in which they are.

use std::any::Any;
use std::collections::HashMap;
use std::sync::Arc;

#[derive(Clone, Copy, strum::IntoStaticStr, strum::VariantArray)]
#[strum(serialize_all = "snake_case")]
pub(super) enum Table {
    Missions,
    Tasks,
    Subtrees,
    Agents,
    Spending,
    SpendingHistory,
    LimitRecords,
    DecisionCounts,
}

pub(super) const TABLES: &[Table] = <Table as strum::VariantArray>::VARIANTS;

/// The values of a row's primary key.
pub(super) type Key = Arc<[u8]>;
/// It holds an `Option` of the record's type. None is a row that does not exist.
pub(super) type Record = Arc<dyn Any + Send + Sync>;
pub type Known = [HashMap<Key, Record>; TABLES.len()];
