//! A session turn by turn: for `hcx show`, and for `hcx usage`.

use std::collections::BTreeSet;

use serde_json::json;

use super::list::{cost, draw_spent, draw_summary};
use super::local::Local;
use crate::cli::terminal::figures::{ago, count, duration};
use crate::cli::terminal::output::{
    BOLD, DIM, GREEN, Output, RED, YELLOW, excerpt, indented, paint, table,
};
use crate::client::history::Turn;
use crate::domain::text::{printable, some_of};
use crate::domain::{Attribution, ChangeSet, Result, SessionId, Verdict};
use crate::features::sessions::views::{Figures, TurnRow};

const MAX_FILES_SHOWN: usize = 20;

pub fn show(id: SessionId, turn: Option<u32>, output: &Output) -> Result<()> {
    let local = Local::of(id)?;
    let rows = turn.map_or(Ok(local.story.turns.iter().collect()), |number| {
        local.row(number).map(|row| vec![row])
    })?;
    let (mut reply, mut text) = (local.reply.clone(), draw_summary(&local.story.session));
    let mut listed = Vec::new();
    for row in rows {
        let changes = local
            .changes(Some(row.turn))
            .map(|(_, changes)| changes)
            .unwrap_or_default();
        let standing = local
            .turn(row)
            .into_iter()
            .flat_map(|turn| local.undone.standing(turn));
        let standing: Vec<_> = standing
            .map(|(_, set)| set.filtered(|_, it| it.attribution != Attribution::Shared))
            .collect();
        let is_undone = |path| standing.iter().all(|set| set.get(path).is_none());
        let mut item = json!(row);
        item["changes"] = changes.iter().map(|(path, it)| json!({ "path": path, "kind": it.kind(), "uncertain": it.is_uncertain(), "undone": is_undone(path) })).collect();
        listed.push(item);

        text += &format!("\n{}", draw_heading(row));
        let files = changes.iter().take(MAX_FILES_SHOWN).map(|(path, change)| {
            let note = match (is_undone(path), change.is_uncertain()) {
                (true, _) => paint(DIM, "undone"),
                (false, true) => paint(YELLOW, "uncertain"),
                (false, false) => String::new(),
            };
            format!("  {}\t{}\t{note}", change.kind(), printable(path.as_str()))
        });
        text += &table("", files);
        if row.files as usize > changes.iter().take(MAX_FILES_SHOWN).count() {
            text += &format!(
                "  {} files in all (hcx diff {id} --turn {} --stat)\n",
                row.files, row.turn
            );
        }
        text.extend(
            local
                .turn(row)
                .and_then(|turn| draw_destroyed(id, row, turn, &changes)),
        );
        text.extend(row.verdict.as_ref().map(draw_checks));
    }
    reply["turns"] = listed.into();
    output.show(&reply, || text)
}

fn draw_heading(row: &TurnRow) -> String {
    let took = row
        .seconds
        .map(|seconds| format!(", took {}", duration(seconds)))
        .unwrap_or_default();
    let mission = row
        .mission_id
        .map(|id| format!(", in {id}"))
        .unwrap_or_default();
    let prompt = row
        .prompt
        .as_ref()
        .map(|text| format!("  > {}\n", excerpt(text, 300)))
        .unwrap_or_default();
    format!(
        "{}  {}{took}, {}{mission}\n{prompt}",
        paint(BOLD, format!("Turn {}", row.turn)),
        ago(&row.started_at),
        draw_spent(row.spent)
    )
}

fn draw_destroyed(id: SessionId, row: &TurnRow, turn: &Turn, net: &ChangeSet) -> Option<String> {
    let edits = turn.edits.values().flat_map(ChangeSet::iter);
    let gone = edits
        .filter(|(path, change)| change.attribution == Attribution::Own && net.get(path).is_none());
    let gone = some_of(gone.map(|(path, _)| path).collect::<BTreeSet<_>>());
    (!gone.is_empty()).then(|| {
        format!(
            "  Written and then discarded: {} (hcx revert {id} --turn {} PATH)\n",
            printable(&gone),
            row.turn
        )
    })
}

fn draw_checks(verdict: &Verdict) -> String {
    let mut text = String::new();
    for check in &verdict.checks {
        let outcome = if check.passed {
            paint(GREEN, "passed")
        } else {
            paint(RED, "failed")
        };
        let before = check
            .tests_before
            .map(|before| format!(", down from {before}"))
            .unwrap_or_default();
        let tests = check
            .tests
            .map(|tests| format!(" ({tests} tests{before})"))
            .unwrap_or_default();
        text += &format!("  Check {} {outcome}{tests}\n", printable(&check.name));
        text.extend(
            check
                .tail
                .as_deref()
                .map(|tail| indented(&indented(&console::strip_ansi_codes(tail)))),
        );
    }
    text.extend(verdict.objection.as_deref().map(indented));
    text
}

pub fn usage(id: SessionId, turn: Option<u32>, output: &Output) -> Result<()> {
    let local = Local::of(id)?;
    let only = turn.map(|number| local.row(number)).transpose()?;
    let rows = only.map_or(local.story.turns.iter().collect(), |row| vec![row]);
    let total = only.map_or(local.story.session.spent, |row| row.spent);
    let line = |name: String, it: Figures, prompt: &str| {
        format!(
            "{name}\t{}\t{}\t{}\t{}",
            count(it.tokens),
            count(it.cached_tokens),
            cost(it),
            excerpt(prompt, 60)
        )
    };
    let lines = rows.iter().map(|row| {
        line(
            row.turn.to_string(),
            row.spent,
            row.prompt.as_deref().unwrap_or_default(),
        )
    });
    let by_turn = rows.iter().map(|row| json!({ "turn": row.turn, "tokens": row.spent.tokens, "cached_tokens": row.spent.cached_tokens, "cost_usd": row.spent.cost_usd }));
    let reply = json!({ "session_id": id, "cost_usd": total.cost_usd, "total": total, "by_turn": by_turn.collect::<Vec<_>>() });
    output.show(&reply, || {
        table(
            "TURN\tTOKENS\tCACHED\tCOST\tPROMPT",
            lines.chain([line(id.to_string(), total, "")]),
        )
    })
}
