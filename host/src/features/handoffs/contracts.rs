//! What was agreed before a piece of work, and how it ended.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::domain::{
    Code, Contract, ContractId, ContractOutcome, EventKind, Result, Subject, Text,
};
use crate::engine::{Abort, Callers, Context, Operation, OperationKind};

/// A repeated request is recognised if it matches one of this many latest contracts.
const RECENT: u32 = 20;

#[derive(Serialize, JsonSchema)]
pub struct Recorded {
    contract_id: ContractId,
    outcome: Option<ContractOutcome>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Create {
    objective: Text,
    acceptance_criteria: Option<Vec<String>>,
    constraints: Option<Vec<String>>,
}

impl Operation for Create {
    const NAME: &str = "create_work_contract";
    const ABOUT: &str = "Record what you and the user agreed to do. Handoffs carry it along.";
    const KIND: OperationKind = OperationKind::Write;
    const CALLERS: Callers = Callers::Anyone;
    type Reply = Recorded;

    fn apply(&self, cx: &Context) -> Result<Recorded, Abort> {
        let recent = cx.tx.contracts(RECENT)?;
        let agreed = Contract {
            contract_id: ContractId(0),
            objective: self.objective.0.clone(),
            acceptance_criteria: self.acceptance_criteria.clone(),
            constraints: self.constraints.clone(),
            outcome: None,
            summary: None,
            evidence: None,
        };

        let numbered = |contract_id| Contract {
            contract_id,
            ..agreed.clone()
        };
        if let Some(same) = recent.iter().find(|&it| *it == numbered(it.contract_id)) {
            return Ok(Recorded {
                contract_id: same.contract_id,
                outcome: None,
            });
        }
        let contract_id = ContractId(recent.first().map_or(0, |last| last.contract_id.0) + 1);
        cx.tx.save_contract(&numbered(contract_id))?;
        cx.log(
            Subject::default(),
            EventKind::ContractCreated,
            json!({ "text": contract_id }),
        )?;
        Ok(Recorded {
            contract_id,
            outcome: None,
        })
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Conclude {
    contract_id: ContractId,
    outcome: ContractOutcome,
    summary: Text,
    evidence: Option<Vec<String>>,
}

impl Operation for Conclude {
    const NAME: &str = "record_task_outcome";
    const ABOUT: &str = "Record how a contract's work ended. evidence: what you ran and saw.";
    const KIND: OperationKind = OperationKind::Write;
    const CALLERS: Callers = Callers::Anyone;
    type Reply = Recorded;

    fn apply(&self, cx: &Context) -> Result<Recorded, Abort> {
        let contract_id = self.contract_id;
        let outcome = Some(self.outcome);
        let before = cx.tx.contract(self.contract_id)?;
        let after = Contract {
            outcome,
            summary: Some(self.summary.0.clone()),
            evidence: self.evidence.clone(),
            ..before.clone()
        };

        if after != before {
            if before
                .outcome
                .is_some_and(|it| it != ContractOutcome::Partial)
            {
                return Code::InvalidState.refuse(
                    format!("{contract_id} has already ended."),
                    "Create a new contract for further work.",
                );
            }
            cx.tx.save_contract(&after)?;
            cx.log(
                Subject::default(),
                EventKind::OutcomeRecorded,
                json!({ "text": contract_id, "outcome": outcome }),
            )?;
        }
        Ok(Recorded {
            contract_id,
            outcome,
        })
    }
}
