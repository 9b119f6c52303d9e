//! New work must fit what is left, and work stops where a limit is reached.

use hcx_policy::budget::{Account, Amounts, Request};
use hcx_policy::{Verdict, deny, facts, warn};

hcx_policy::gate!(budget, decide);

const WARN_PERCENT: u128 = 80;

struct Measure {
    name: &'static str,
    of: fn(&Amounts) -> Option<u64>,
}

const MEASURES: [Measure; 5] = [
    Measure {
        name: "tokens",
        of: |amounts| amounts.tokens,
    },
    Measure {
        name: "cost_usd",
        of: |amounts| amounts.cost_micro_usd,
    },
    Measure {
        name: "wall_seconds",
        of: |amounts| amounts.wall_seconds,
    },
    Measure {
        name: "tool_calls",
        of: |amounts| amounts.tool_calls,
    },
    Measure {
        name: "children",
        of: |amounts| amounts.children,
    },
];

impl Measure {
    /// As people read it, where the last digits do not matter.
    fn rounded(&self, amount: u64) -> String {
        let short = |unit: u64, suffix| match (amount / unit, amount % unit / (unit / 10)) {
            (whole, 0) | (whole @ 100.., _) => format!("{whole}{suffix}"),
            (whole, tenths) => format!("{whole}.{tenths}{suffix}"),
        };
        match (self.name, amount) {
            ("cost_usd", 10_000..) => {
                format!("${}.{:02}", amount / 1_000_000, amount % 1_000_000 / 10_000)
            }
            ("tokens", 1_000_000..) => short(1_000_000, 'M'),
            ("tokens", 10_000..) => short(1_000, 'K'),
            _ => self.show(amount),
        }
    }

    fn show(&self, amount: u64) -> String {
        if self.name != "cost_usd" {
            return amount.to_string();
        }
        let dollars = format!("{}.{:06}", amount / 1_000_000, amount % 1_000_000);
        dollars.trim_end_matches('0').trim_end_matches('.').into()
    }
}

fn decide(request: Request) -> Verdict {
    if request.winds_up {
        return Verdict::Allow;
    }
    // Moving budget around spends nothing, so only the fit matters.
    let spends = request.step != "set-budget";
    if spends && let Some(spent) = reached(&request.accounts, 100) {
        return deny(
            "exhausted",
            format!("{spent}. Submit what you have, or stop and ask for more budget."),
        );
    }
    if let Some(spent) = quota_reached(100) {
        return deny("quota", format!("{spent}."));
    }
    if let Some(message) = MEASURES
        .iter()
        .find_map(|measure| shortfall(&request, measure))
    {
        return deny("remaining", message);
    }
    match reached(&request.accounts, WARN_PERCENT) {
        Some(spent) if spends => warn("nearly_spent", format!("{spent}. Plan to finish soon.")),
        _ => match quota_reached(WARN_PERCENT) {
            Some(spent) => warn("quota", format!("{spent}.")),
            None => Verdict::Allow,
        },
    }
}

/// Names the first window of the subscription that has used `percent` of the share that the user allows.
fn quota_reached(percent: u128) -> Option<String> {
    let windows = facts::quota_windows();
    let window = windows
        .iter()
        .find(|it| u128::from(it.used_percent) * 100 >= u128::from(it.limit_percent) * percent)?;
    Some(format!(
        "The {} quota is {}% used, and its limit is {}%",
        window.name, window.used_percent, window.limit_percent
    ))
}

/// Names the first account that has used `percent` of a limit. Having all its children stops nobody.
fn reached(accounts: &[Account], percent: u128) -> Option<String> {
    accounts.iter().find_map(|account| {
        MEASURES
            .iter()
            .filter(|measure| measure.name != "children")
            .find_map(|measure| {
                let limit = (measure.of)(&account.limit)?;
                let used = (measure.of)(&account.used).unwrap_or(0);
                (u128::from(used) * 100 >= u128::from(limit) * percent).then(|| {
                    let (used, limit) = (measure.rounded(used), measure.rounded(limit));
                    format!(
                        "{} has used {used} of {limit} {}",
                        account.owner, measure.name
                    )
                })
            })
    })
}

/// The nearest account with a limit pays: those above it have already set its share aside.
fn shortfall(request: &Request, measure: &Measure) -> Option<String> {
    let requested = (measure.of)(&request.requested)?;
    let (account, limit) = request
        .accounts
        .iter()
        .find_map(|account| Some((account, (measure.of)(&account.limit)?)))?;
    let taken =
        [&account.used, &account.reserved].map(|amounts| (measure.of)(amounts).unwrap_or(0));
    let left = limit.saturating_sub(taken[0]).saturating_sub(taken[1]);
    (requested > left).then(|| {
        let (requested, left) = (measure.show(requested), measure.show(left));
        format!(
            "This needs {requested} {}, and {} has {left} left. Ask for less.",
            measure.name, account.owner
        )
    })
}
