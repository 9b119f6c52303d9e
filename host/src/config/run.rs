//! What `hcx run` adds to the settings. It reaches the run's hooks and tools in a variable.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Check;
use crate::domain::BudgetPatch;

pub const RUN_VARIABLE: &str = "HCX_RUN";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct RunSettings {
    pub limits: BudgetPatch,
    pub checks: BTreeMap<String, Check>,
}
