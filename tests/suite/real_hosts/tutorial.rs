//! Follows `docs/tutorial.md` in real Codex, and compares what each command prints with what the page shows.

use super::*;
use crate::support::rig::Rig;

crate::in_hosts! {
    the_tutorial_shows_what_its_commands_print: codex;
}

/// The commands of the page's `console` blocks, each with the lines that are shown for it. A `toml` block, which the reader
/// is told to add to the settings, becomes a command that does so.
fn commands(page: &str) -> Vec<(String, Vec<&str>)> {
    let mut commands: Vec<(String, Vec<&str>)> = Vec::new();
    for block in page.split("```").skip(1).step_by(2) {
        match block.split_once('\n').unwrap() {
            ("toml", text) => {
                commands.push((format!("cat >> .codex/hcx.toml <<'END'\n{text}END"), vec![]))
            }
            ("console", text) => {
                for line in text.lines() {
                    match line.strip_prefix("$ ") {
                        Some(command) => commands.push((command.into(), vec![])),
                        None => commands.last_mut().unwrap().1.push(line),
                    }
                }
            }
            _ => {}
        }
    }
    commands
}

/// `…` in the page stands for any text, and the width of a table's columns does not matter.
fn shows(printed: &str, shown: &[&str]) -> bool {
    let words = |text: &str| Vec::from_iter(text.split_whitespace()).join(" ");
    let pieces = shown.join(" ");
    let pieces = pieces.split('…').map(|piece| regex::escape(&words(piece)));
    let pattern = format!("^{}$", Vec::from_iter(pieces).join(".*"));
    regex::Regex::new(&pattern)
        .unwrap()
        .is_match(&words(printed))
}

fn script_the_model(model: &Model) {
    model.script_on("Tidy up", [shell("rm notes.md")]);
    model.script_on(
        "one command at a time",
        ["date", "ls", "pwd"].map(|it| shell(it).costing(6_000)),
    );

    let task = json!({ "objective": "Write greeting.txt", "writes": ["greeting.txt"] });
    let workers = ["/root/t1_greeting", "/root/t1_greeting_2"];
    model.script_on(
        "Have a worker",
        [
            create(json!({ "objective": "Add a greeting" })),
            allocate(&[spec("greeting", "luna", task)]),
            spawn_offered("/tasks/0/spawn"),
            wait_for(&format!("done {}.", workers[0])),
            approve("t1"),
            hcx(
                "result_verify",
                rejection("t1", "make test wants the word Hello"),
            ),
            spawn_offered("/spawn"),
            wait_for(&format!("done {}.", workers[1])),
            approve("t1"),
            close(),
        ],
    );
    for (worker, text) in workers.into_iter().zip(["Hi", "Hello"]) {
        let result = json!({ "task_id": "t1", "summary": format!("The greeting says {text}") });
        model.script(
            worker,
            [
                patch("greeting.txt", text),
                hcx("result_submit_candidate", result),
            ],
        );
    }
}

fn the_tutorial_shows_what_its_commands_print(rig: Rig) {
    let world = &rig.world;
    let trusting = world
        .read(rig.config())
        .replace("model = 'gpt-5.6-sol'\n", "");
    world.write(rig.config(), trusting.split("[projects.").next().unwrap());
    script_the_model(&rig.model);
    world.write(
        "../.gitconfig",
        "[user]\nname = you\nemail = you@example.com",
    );

    let page = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/tutorial.md");
    let mut differences = String::new();
    for (command, shown) in commands(&world.read(page)) {
        // The reader starts the terminal UI only to accept the project and its hooks.
        if command == "codex" {
            world.write(rig.config(), &trusting);
            world.hcx(&["init", "--trust-hooks"]).ok();
            continue;
        }
        let mut shell = world.command("sh");
        shell.args(["-c", &format!("exec 2>&1\n{command}")]);
        let printed = Ran::of(&mut shell, b"").stdout;
        let printed = printed.replace(world.user.to_str().unwrap(), "/home/you");
        if !shows(&printed, &shown) {
            differences += &format!("$ {command}\n{printed}\n");
        }
    }
    assert!(
        differences.is_empty(),
        "These print otherwise:\n{differences}"
    );
}

#[test]
fn the_readme_shows_what_the_demo_prints() {
    let readme = include_str!("../../../README.md");
    let (command, shown) = commands(readme).remove(0);
    let printed = World::new().sh(&command.replace("cargo run --quiet --locked --", "hcx"));
    assert!(shows(&printed, &shown), "{printed}");
}
