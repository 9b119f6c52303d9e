//! The lines of a transcript that bear on usage, and the requests that have none: compactions, titles and the like.
//!
//! At its exit Claude Code writes the session's totals. Whatever they hold beyond the listed responses is what those requests used.

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::domain::{Cursor, Response, Tier, Timestamp, Tokens};
use crate::hosts::lines::{open, scan};

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Assistant,
    User,
    Compaction,
    Totals,
    /** A hook has ended the turn. */
    Stopped,
}

const TOTALS_MARK: &str = r#""type":"cost-state""#;

/// Most of a transcript is other lines, which are passed over unparsed.
pub fn parse(line: &[u8]) -> Option<(Kind, Value)> {
    let marks = [
        r#""type":"assistant""#,
        r#""type":"user""#,
        "compact_boundary",
        "hook_stopped_continuation",
        TOTALS_MARK,
    ];
    marks
        .iter()
        .find(|mark| memchr::memmem::find(line, mark.as_bytes()).is_some())?;
    let record: Value = serde_json::from_slice(line).ok()?;
    let kind = match record["type"].as_str()? {
        "assistant" => Kind::Assistant,
        "user" => Kind::User,
        "cost-state" => Kind::Totals,
        "system" if record["subtype"] == "compact_boundary" => Kind::Compaction,
        "attachment" if record["attachment"]["type"] == "hook_stopped_continuation" => {
            Kind::Stopped
        }
        _ => return None,
    };
    Some((kind, record))
}

pub fn time_of(record: &Value) -> Option<Timestamp> {
    Timestamp::parse(record["timestamp"].as_str()?)
}

/// A forked session opens with its parent's responses, and a forked child with the one that spawned it.
pub fn is_copy(record: &Value) -> bool {
    record["requestSessionId"]
        .as_str()
        .is_some_and(|id| record["sessionId"] != id)
        || record["parentUuid"].is_null() && record["isSidechain"] == true
}

fn tokens_of([input, written, written_1h, cached_input, output]: [&Value; 5]) -> Tokens {
    let count = |value: &Value| value.as_u64().unwrap_or(0);
    Tokens {
        input: count(input).saturating_add(count(written)),
        cached_input: count(cached_input),
        output: count(output),
        cache_write: count(written),
        cache_write_1h: count(written_1h),
    }
}

/// The response on this line, with its id.
pub fn response_in(record: &Value) -> Option<(&str, Response)> {
    let (message, usage) = (&record["message"], record["message"].get("usage")?);
    let tokens = tokens_of([
        &usage["input_tokens"],
        &usage["cache_creation_input_tokens"],
        &usage["cache_creation"]["ephemeral_1h_input_tokens"],
        &usage["cache_read_input_tokens"],
        &usage["output_tokens"],
    ]);
    let tier = if usage["speed"] == "fast" {
        Tier::Priority
    } else {
        Tier::Standard
    };
    Some((
        message["id"].as_str()?,
        Response {
            model: message["model"].as_str().map(String::from),
            tier,
            tokens,
            at: time_of(record),
            ..Response::default()
        },
    ))
}

/// A compaction reads the whole context, and so at least what the response before it read from the cache. A limit's count is never
/// lowered, so no more is assumed.
pub fn estimate(record: &Value, cursor: &Cursor) -> Option<Response> {
    let tokens = Tokens {
        cached_input: record["compactMetadata"]["preTokens"]
            .as_u64()?
            .min(cursor.total.cached_input),
        ..Tokens::default()
    };
    Some(Response {
        model: cursor.model.clone(),
        tokens,
        at: time_of(record),
        ..Response::default()
    })
}

/// What is left of `found` once `charged` is taken from it.
pub fn beyond(mut found: Vec<Response>, mut charged: Tokens) -> Vec<Response> {
    for response in &mut found {
        (response.tokens, charged) = (response.tokens.less(charged), charged.less(response.tokens));
    }
    found.retain(|response| !response.tokens.is_zero());
    found
}

pub fn transcripts_under(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let paths = ignore::WalkBuilder::new(folder)
        .standard_filters(false)
        .build()
        .flatten()
        .map(ignore::DirEntry::into_path);
    paths.filter(|path| path.extension().is_some_and(|kind| kind == "jsonl"))
}

/// Where the last line of totals after `start` ends.
pub fn last_totals(path: &Path, start: u64) -> io::Result<Option<u64>> {
    let mut last = None;
    scan(&mut open(path)?.0, start, |line, end| {
        if memchr::memmem::find(&line[..line.len().min(200)], TOTALS_MARK.as_bytes()).is_some() {
            last = Some(end);
        }
        ControlFlow::Continue(())
    })?;
    Ok(last)
}

fn visit_lines(
    path: &Path,
    mut visit: impl FnMut(Kind, &Value, u64) -> ControlFlow<()>,
) -> Option<()> {
    scan(&mut open(path).ok()?.0, 0, |line, end| {
        parse(line).map_or(ControlFlow::Continue(()), |(kind, record)| {
            visit(kind, &record, end)
        })
    })
    .ok()
}

fn totals_in(record: &Value) -> BTreeMap<String, Tokens> {
    let of = |usage: &Value| {
        tokens_of(
            [
                "inputTokens",
                "cacheCreationInputTokens",
                "cacheCreationEphemeral1hInputTokens",
                "cacheReadInputTokens",
                "outputTokens",
            ]
            .map(|key| &usage[key]),
        )
    };
    let mut totals = BTreeMap::<_, Tokens>::new();
    for (model, usage) in record["modelUsage"].as_object().into_iter().flatten() {
        // A name may end in a variant, as in `[1m]`, which no response repeats.
        let sum = totals
            .entry(model.split('[').next().unwrap_or_default().to_owned())
            .or_default();
        *sum = sum.plus(of(usage));
    }
    totals
}

/// For each model, what the session's unlisted requests had used by the totals that end at `totals_end`. None if that cannot be told.
pub fn find(root: &Path, totals_end: u64) -> Option<Vec<Response>> {
    let (mut totals, mut listed) = (BTreeMap::new(), HashMap::new());
    let (mut parent, mut began_at, mut last_at, mut resumed_at) = (None, None, None, None);
    let mut list = |record: &Value| {
        listed.extend(
            response_in(record)
                .filter(|_| !is_copy(record))
                .map(|(id, response)| (id.to_owned(), response)),
        )
    };
    visit_lines(root, |kind, record, end| {
        if end > totals_end {
            resumed_at = time_of(record);
            return resumed_at.map_or(ControlFlow::Continue(()), |_| ControlFlow::Break(()));
        }
        if kind == Kind::Totals {
            totals = totals_in(record);
        }
        if kind == Kind::Assistant && is_copy(record) {
            parent = record["requestSessionId"].as_str().map(String::from);
        } else if kind == Kind::Assistant {
            began_at = began_at.or(time_of(record));
        }
        last_at = time_of(record).or(last_at);
        list(record);
        ControlFlow::Continue(())
    })?;
    for child in transcripts_under(&root.with_extension("")) {
        visit_lines(&child, |_, record, _| {
            if resumed_at.is_none_or(|at| time_of(record) < Some(at)) {
                list(record);
            }
            ControlFlow::Continue(())
        })?;
    }
    // A fork's totals begin with those that its parent had at the time.
    let mut inherited = BTreeMap::new();
    if let Some(parent) = parent {
        visit_lines(
            &root.with_file_name(format!(
                "{}.jsonl",
                parent.parse::<crate::domain::ThreadId>().ok()?
            )),
            |kind, record, _| {
                if kind == Kind::Totals {
                    inherited = totals_in(record);
                }
                if began_at.is_some() && time_of(record) > began_at {
                    ControlFlow::Break(())
                } else {
                    ControlFlow::Continue(())
                }
            },
        )?;
    }
    let known = listed
        .into_values()
        .filter_map(|response| Some((response.model?, response.tokens)));
    for (model, tokens) in known.chain(inherited) {
        totals
            .entry(model)
            .and_modify(|left: &mut Tokens| *left = left.less(tokens));
    }
    let left = totals.into_iter().filter(|(_, tokens)| !tokens.is_zero());
    Some(
        left.map(|(model, tokens)| Response {
            model: Some(model),
            tokens,
            at: last_at,
            ..Response::default()
        })
        .collect(),
    )
}
