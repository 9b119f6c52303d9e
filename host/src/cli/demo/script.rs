//! What the scripted agents do.

use serde_json::{Value, json};

use super::stage::{Stage, Thread};
use crate::domain::{AgentId, Caller, Result};
use crate::hosts::codex::stand_in::Act;

fn verdict(task: &str, approved: bool, notes: &str) -> Value {
    json!({ "task_id": task, "approved": approved, "notes": notes, "commit": true })
}

/// One mission from start to end. Returns its director.
pub fn play(stage: &Stage) -> Result<Thread<'_>> {
    let task = |name, role, objective| json!({ "tasks": [{ "name": name, "role": role, "objective": objective, "writes": ["src"] }] });
    let result =
        |task, summary| json!({ "task_id": task, "summary": summary, "files": ["src/slug.py"] });
    let sol = stage.thread("sol", "gpt-5.6-sol");
    sol.call(
        "opens a mission",
        "mission_create",
        json!({ "objective": "Add URL slugs to the blog", "budget": { "tokens": 500_000 } }),
    )?;
    sol.call(
        "tries to give work straight to a Luna",
        "task_allocate",
        task("slugs", "luna", "Add slugs"),
    )?;
    sol.call(
        "allocates t1 to a Terra",
        "task_allocate",
        task("slugs", "terra", "Add slugs, with tests"),
    )?;
    sol.spawn(
        "tries to spawn t1 at a cheaper effort",
        json!({ "task_name": "t1", "reasoning_effort": "low" }),
    )?;
    let terra = stage.child(
        "terra",
        &sol,
        sol.spawn("spawns t1", json!({ "task_name": "t1" }))?,
    )?;
    terra.call(
        "allocates t2 to a Luna",
        "task_allocate",
        task("slugify", "luna", "Write slugify(title)"),
    )?;
    let luna = stage.child(
        "luna",
        &terra,
        terra.spawn("spawns t2", json!({ "task_name": "t2" }))?,
    )?;
    luna.patch(
        "tries to edit the CI config, outside its task",
        ".ci/run",
        "exit 0",
    )?;
    luna.patch(
        "writes src/slug.py",
        "src/slug.py",
        "def slugify(title): return title.lower()",
    )?;
    luna.stop("tries to stop with no result")?;
    luna.call(
        "submits t2",
        "result_submit_candidate",
        result("t2", "Lower-cases the title"),
    )?;
    luna.call(
        "tries to approve its own work",
        "result_verify",
        verdict("t2", true, "Looks good to me"),
    )?;
    luna.stop("stops")?;
    terra.call(
        "rejects t2",
        "result_verify",
        verdict("t2", false, "Spaces must become hyphens"),
    )?;
    let second = stage.child(
        "luna-2",
        &terra,
        terra.spawn("spawns t2 again", json!({ "task_name": "t2" }))?,
    )?;
    second.patch(
        "rewrites src/slug.py",
        "src/slug.py",
        "def slugify(title): return '-'.join(title.lower().split())",
    )?;
    second.call(
        "submits t2",
        "result_submit_candidate",
        result("t2", "Joins the words with hyphens"),
    )?;
    second.stop("stops")?;
    terra.call(
        "verifies and commits t2",
        "result_verify",
        verdict("t2", true, "Hyphens are right"),
    )?;
    terra.call(
        "submits t1",
        "result_submit_candidate",
        result("t1", "Slugs work"),
    )?;
    terra.stop("stops")?;
    sol.call(
        "verifies and commits t1",
        "result_verify",
        verdict("t1", true, "Meets the objective"),
    )?;
    sol.call(
        "closes the mission",
        "mission_close",
        json!({ "outcome": "completed" }),
    )?;
    sol.stop("reports to the user").map(|()| sol)
}

/// A larger mission, left under way, and something for each of the dashboard's other pages.
pub fn play_on(stage: &Stage, sol: &Thread) -> Result<()> {
    let task = |name: &str, role, objective, tokens, after: &[&str]| {
        let writes = match name {
            "index" => vec!["tokenise", "rank", "refresh"],
            "results-page" => vec!["snippets", "paging"],
            _ => vec![name],
        };
        let writes: Vec<_> = writes.iter().map(|file| format!("src/{file}.py")).collect();
        json!({
            "name": name, "role": role, "objective": objective, "budget": { "tokens": tokens }, "depends_on": after,
            "writes": writes, "checks": ["defines"], "done_criteria": ["Each function has a test"],
        })
    };
    let allocate = |parent: &Thread, tasks: &[Value]| {
        parent.call("allocates", "task_allocate", json!({ "tasks": tasks }))
    };
    let start = |name, parent: &Thread, task| {
        stage.child(
            name,
            parent,
            parent.spawn("spawns", json!({ "task_name": task }))?,
        )
    };
    let write = |luna: &Thread, name: &str| {
        luna.patch(
            "writes",
            &format!("src/{name}.py"),
            &format!("def {name}(text): ..."),
        )
    };
    let submit = |luna: &Thread, task, name: &str| {
        let result = json!({ "task_id": task, "summary": format!("Added {name}"), "files": [format!("src/{name}.py")] });
        luna.call("submits", "result_submit_candidate", result)
            .and_then(|()| luna.stop("stops"))
    };

    let budget = json!({ "tokens": 400_000, "tool_calls": 200 });
    sol.call(
        "opens",
        "mission_create",
        json!({ "objective": "Add full-text search to the blog", "budget": budget }),
    )?;
    allocate(
        sol,
        &[
            task(
                "index",
                "terra",
                "Build and refresh the search index",
                140_000,
                &[],
            ),
            task(
                "results-page",
                "terra",
                "Show ranked results, with snippets",
                100_000,
                &[],
            ),
            task(
                "rollout",
                "terra",
                "Put search behind a flag, and document it",
                60_000,
                &["index", "results-page"],
            ),
        ],
    )?;
    let index = start("terra-index", sol, "t3")?;
    let page = start("terra-page", sol, "t4")?;
    allocate(
        &index,
        &[
            task("tokenise", "luna", "Split a post into terms", 40_000, &[]),
            task("rank", "luna", "Score posts with BM25", 30_000, &[]),
            task(
                "refresh",
                "luna",
                "Index a post when it is saved",
                30_000,
                &["tokenise", "rank"],
            ),
        ],
    )?;
    allocate(
        &page,
        &[
            task(
                "snippets",
                "luna",
                "Cut a snippet around each match",
                22_000,
                &[],
            ),
            task("paging", "luna", "Page the results", 30_000, &[]),
        ],
    )?;
    let tokenise = start("luna-tokenise", &index, "t6")?;
    let rank = start("luna-rank", &index, "t7")?;
    let snippets = start("luna-snippets", &page, "t9")?;
    for (luna, name) in [
        (&tokenise, "tokenise"),
        (&snippets, "snippets"),
        (&rank, "rank"),
    ]
    .repeat(2)
    {
        write(luna, name)?;
    }
    submit(&tokenise, "t6", "tokenise")?;
    index.call(
        "rejects",
        "result_verify",
        verdict("t6", false, "Accented letters are dropped"),
    )?;
    let again = start("luna-tokenise-2", &index, "t6")?;
    let paging = start("luna-paging", &page, "t10")?;
    paging.patch(
        "tries to edit outside its task",
        "deploy/nginx.conf",
        "gzip on;",
    )?;
    for (luna, name) in [
        (&again, "tokenise"),
        (&snippets, "snippets"),
        (&paging, "paging"),
    ]
    .repeat(2)
    {
        write(luna, name)?;
    }
    submit(&again, "t6", "tokenise")?;
    index.call(
        "commits",
        "result_verify",
        verdict("t6", true, "Accents are folded now"),
    )?;
    paging.call(
        "blocks",
        "task_block",
        json!({ "task_id": "t10", "reason": "Needs a decision: pages or a cursor?" }),
    )?;
    submit(&rank, "t7", "rank")?;
    index.call("checks", "result_check", json!({ "task_id": "t7" }))?;
    write(&snippets, "snippets")?;

    let notes = json!({
        "source_id": "search", "objective": "Add full-text search", "state": "The tokeniser is committed",
        "next_steps": ["Review the ranking", "Decide how results are paged"],
    });
    for (name, tool, arguments) in [
        (
            "cli-a",
            "remember_memory",
            json!({ "text": "Slugs are lower case and joined with hyphens.", "kind": "rule" }),
        ),
        (
            "cli-a",
            "remember_memory",
            json!({ "text": "The search index is rebuilt with scripts/reindex." }),
        ),
        ("cli-a", "handoff_current_work", notes),
        ("cli-a", "commit_handoff", json!({ "handoff_id": "h1" })),
        (
            "cli-b",
            "agent_register",
            json!({ "label": "Runs the slow tests" }),
        ),
        (
            "cli-a",
            "message_send",
            json!({ "to": "cli-b", "type": "task", "text": "Run the browser tests on main" }),
        ),
        ("cli-b", "message_poll", json!({})),
        (
            "cli-b",
            "message_reply",
            json!({ "message_id": "b1", "text": "They pass, in about four minutes" }),
        ),
    ] {
        stage.client()?.call(
            Caller::from(AgentId::Declared(name.into())),
            tool,
            arguments,
        )?;
    }
    sol.hook(Act::Prompt("Never index draft posts. Carry on."))
        .map(drop)
}
