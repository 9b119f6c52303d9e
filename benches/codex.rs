//! The time that hooks add to a model's response and its tool call, as real Codex runs them.

use std::sync::mpsc;
use std::time::Instant;

use crate::latency::GOVERNED;
use crate::support::model::{Move, Step, hcx, script};
use crate::support::rig::{LATEST, Rig};
use crate::support::*;
use crate::{quantile, report};

const ROUNDS: usize = 5;
const RESPONSES: usize = 40;

/// The time from each model request to the next, in a mission. Every hook runs `command`.
fn laps(version: &str, command: Option<&str>) -> Vec<f64> {
    let rig = Rig::with_codex(World::new(), crate::support::model::Model::serve(), version);
    let (world, model) = rig.init(GOVERNED);
    let hooks = command.map_or("{}".into(), |command| {
        world.read(".codex/hooks.json").replace("hcx hook", command)
    });
    world.write(".codex/hooks.json", hooks);
    let (sender, requests) = mpsc::channel();
    let mut lap = 0;
    let work = Step::new(move |_| {
        sender.send(Instant::now()).unwrap();
        lap += 1;
        match lap {
            ..=RESPONSES => Move::Repeat(script(format!(
                "await tools.exec_command({{cmd: 'true {lap}', login: false}})"
            ))),
            _ => Move::Pass,
        }
    });
    model.script(
        "/root",
        [hcx("mission_create", json!({ "objective": "x" })), work],
    );
    rig.exec(&["--dangerously-bypass-hook-trust", "go"]);
    let counted = world.json(&["usage"])["total"]["tool_calls"]
        .as_u64()
        .unwrap_or(0);
    assert_eq!(counted >= RESPONSES as u64, command == Some("hcx hook"));

    let times = Vec::from_iter(requests.try_iter());
    times
        .windows(2)
        .map(|pair| (pair[1] - pair[0]).as_secs_f64() * 1e3)
        .collect()
}

pub fn added_time() {
    for version in [LATEST, "0.148.0"] {
        let mut samples = [const { Vec::new() }; 3];
        for _ in 0..ROUNDS {
            for (samples, command) in
                samples
                    .iter_mut()
                    .zip([None, Some("/bin/true"), Some("hcx hook")])
            {
                samples.extend(laps(version, command));
            }
        }
        let [without, with_true, with_hcx] = samples.map(|it| quantile(it, 0.5));
        report(
            &format!("Codex {version}: a response and its tool call"),
            format!(
                "{with_hcx:.1} ms: {:+.1} against no hooks, {:+.1} against `true` as the hook",
                with_hcx - without,
                with_hcx - with_true
            ),
            None,
        );
    }
}
