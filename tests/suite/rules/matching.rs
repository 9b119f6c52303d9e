//! What a rule matches, and whom it binds.

use super::*;
use crate::team::team;

#[test]
fn a_command_rule_matches_what_would_run() {
    let world = World::with(
        "[[rules]]\ncommands = ['git push', 'git reset --hard', 'rm -rf', 'terraform destroy', 'find -delete', 'cat *.pem', 'cat .env', 'npm publish', 'git checkout --', 'rmdir dist']",
    );
    let root = Thread::root(&world, "root");
    let denied = [
        "git push",
        "cd x && git push origin main",
        "git -C x push",
        "git --no-pager -c a=b push",
        "/usr/bin/git push",
        "g'it' \"push\"",
        "ls; (git push) | tee log",
        "echo $(git push)",
        "bash -lc 'git push'",
        "env A=1 sudo -u me git push",
        "timeout 5 git push",
        "verb=push; git $verb",
        "eval \"git push\"",
        "git reset HEAD~1 --hard",
        "rm -fr build",
        "rm -r -f build",
        "ls | xargs rm -rf",
        "terraform -chdir=infra destroy",
        "find . -name '*.o' -delete",
        "cat keys/server.pem",
        "cat ./.env",
        "git -C \"$d\" push",
        "npm --registry x publish",
        "git log | head -3 | cat\ngit push 2>&1",
        "[ 2 -lt 3 ]\ngit push >log\n[ 1 ]",
        "git checkout -- a",
        "rm -Rf x",
        "rm --recursive --force x",
        "sudo -Eu me git push",
        "flock l -c 'git push'",
        "direnv exec . git push",
        "uv run --with x git push",
        "$(which git) push",
        "echo 'git push' | sh",
        "git push 'unclosed",
        "rmdir a dist/",
        "rmdir ./dist",
        "cd a && rmdir ../dist",
        "rmdir $PWD/dist",
    ];
    let allowed = [
        "echo git push",
        "echo \"git push\"",
        "git stash list",
        "git stash push",
        "git commit -m 'git push'",
        "git log --grep push",
        "git reset --soft HEAD~1",
        "grep -r 'rm -rf' .",
        "rm -r build",
        "rm -- -rf",
        "cat <<'END'\ngit push\nEND",
        "ls # git push",
        "git $verb",
        "find . -depth",
        "git -C \"$PWD\" commit -m 'fix push retry'",
        "git -C \"$d\" stash push",
        "git -P log push",
        "npm --silent run publish",
        "rm -f *.log && cp -rf a b",
        "~/.cargo/bin/cargo test push && git diff",
        "eval \"$(fnm env)\" && git stash push",
        "python3 - <<'PY' 2>&1 | tail\nprint('git push')\nPY",
        "git checkout main",
        "rmdir distance",
    ];
    for command in denied {
        assert!(is_denied(&run(&root, command)), "{command} passed");
    }
    for command in allowed {
        assert!(!is_denied(&run(&root, command)), "{command} was denied");
    }
}

#[test]
fn rules_name_tools_paths_and_whom_they_bind() {
    let world = World::with(
        "[[rules]]\ntools = ['mcp__github__*']\n[[rules]]\npaths = ['*.lock']\nverdict = 'warn'\nmessage = 'Use cargo.'\n\
         [[rules]]\ncommands = ['git commit']\nwho = 'subagents'",
    );
    let root = Thread::root(&world, "root");
    let child = root.start_child("helper", "gpt-5.6-luna");
    assert_denied!(
        root.tool("mcp__github__merge", json!({})),
        "mcp__github__merge"
    );
    assert!(!is_denied(&root.tool("mcp__docs__search", json!({}))));

    let warned = patch(&root, "app/Cargo.lock", "x");
    assert!(!is_denied(&warned));
    assert_has!(
        warned["additionalContext"].to_string(),
        "app/Cargo.lock",
        "Use cargo."
    );

    assert!(!is_denied(&run(&root, "git commit")));
    assert_denied!(run(&child, "git commit"), "git commit");
}

#[test]
fn a_project_adds_to_the_users_rules_and_cannot_weaken_them() {
    let world =
        World::with("policies.rules.mode = 'monitor'\n[[rules]]\ncommands = ['make deploy']");
    world.configure(NO_PUSH);
    let root = Thread::root(&world, "root");
    assert_denied!(run(&root, "git push"), "Leave pushing to a person.");
    assert!(!is_denied(&run(&root, "make deploy")));
    assert_has!(
        world.hcx(&["policy", "log"]).ok(),
        "rules (monitor)",
        "make deploy"
    );
}

#[test]
fn a_rule_that_could_never_match_is_refused_with_its_number() {
    for (rule, expected) in [
        ("message = 'No.'", "names nothing"),
        ("commands = ['git push && ls']", "not one simple command"),
        ("commands = ['ls']\nverdict = 'block'", "line 6"),
        ("command = ['ls']", "commands"),
    ] {
        let world = World::with(&format!("{NO_PUSH}[[rules]]\n{rule}"));
        assert_has!(
            world.refused(&["policy", "list"], "invalid_argument"),
            expected
        );
    }
}

#[test]
fn a_component_named_rules_stays_in_force_beside_the_built_in() {
    let world = World::with(NO_PUSH);
    world
        .hcx(&[
            "policy",
            "add",
            "--name",
            "rules",
            fixture("guard.wasm").to_str().unwrap(),
        ])
        .ok();
    let listed = world.json(&["policy", "list"])["policies"].take();
    let gates_of = |name: &str| {
        listed
            .as_array()
            .unwrap()
            .iter()
            .find(|it| it["name"] == name)
            .unwrap()["gates"]
            .clone()
    };
    assert_eq!(gates_of("rules"), json!(["review"]));
    assert_eq!(gates_of("hcx-rules"), json!(["tool", "change"]));
    assert_denied!(run(&Thread::root(&world, "root"), "git push"), "git push");
}

#[test]
fn a_forbidden_file_that_the_shell_changed_is_caught_at_review() {
    let world = World::with("[[rules]]\npaths = ['vendor/']");
    let root = Thread::director(&world, json!({}), &[("api", json!({}))]);
    let worker = root.spawn("t1");
    assert_denied!(patch(&worker, "vendor/a.c", "x"), "vendor/a.c");
    world.write("vendor/a.c", "x");
    assert_has!(
        worker
            .ok("result_submit_candidate", result("t1", &[]))
            .to_string(),
        "forbids vendor/a.c"
    );
    assert_has!(
        root.call("result_verify", approval("t1"))["error"]["message"].to_string(),
        "forbids vendor/a.c"
    );
    // The director can send it back, so the person is not needed.
    assert_eq!(world.inbox(), [] as [Value; 0]);
}

#[test]
fn in_a_team_the_servers_rules_and_the_users_both_apply() {
    let (_home, _server, first, _) = team(NO_PUSH);
    first.write(".codex/hcx.toml", "[[rules]]\ncommands = ['make deploy']");
    let root = Thread::root(&first, "root");
    assert_denied!(run(&root, "cd x && git push"), "Leave pushing");
    assert_denied!(run(&root, "make deploy"), "make deploy");
    assert!(!is_denied(&run(&root, "make test")));
}

#[test]
fn eval_and_replay_try_the_rules_that_are_in_force() {
    let world = World::with("[[rules]]\ncommands = ['make deploy']\nverdict = 'warn'");
    world.configure(NO_PUSH);
    let verdict = |command: &str| {
        world.json(&[
            "policy",
            "eval",
            "rules",
            &json!({ "command": command }).to_string(),
        ])["verdict"]
            .take()
    };
    assert_eq!(
        ["make deploy", "make deploy; git push", "ls"].map(verdict),
        ["warn", "deny", "allow"]
    );

    let root = Thread::root(&world, "root");
    run(&root, "make deploy");
    run(&root, "git push");
    world.write(
        ".codex/hcx.toml",
        "[[rules]]\ncommands = ['make deploy']\nverdict = 'ask'",
    );
    let replay = world.json(&["policy", "replay", "rules"]);
    assert_eq!(
        (
            &replay["replayed"],
            replay["changed"].as_array().unwrap().len()
        ),
        (&json!(2), 1)
    );
    assert_eq!(
        (
            &replay["changed"][0]["was"],
            &replay["changed"][0]["now"]["verdict"]
        ),
        (&json!("warn"), &json!("ask"))
    );
}

#[test]
fn rules_that_cannot_be_read_let_nothing_through() {
    let utf16: Vec<u8> = format!("\u{feff}{NO_PUSH}")
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    for (settings, expected) in [
        (b"[rules]\ncommands = ['git push']".to_vec(), "[[rules]]"),
        (b"[[rule]]\ncommands = ['git push']".to_vec(), "rules"),
        (utf16, "UTF-8"),
    ] {
        let world = World::new();
        world.write(".codex/hcx.toml", settings);
        assert_denied!(run(&Thread::root(&world, "root"), "git push"), expected);
    }
}

#[test]
fn an_exception_excuses_one_command_and_never_the_rest_of_the_line() {
    let world = World::with(
        "[[rules]]\ncommands = ['git push', 'rm -rf']\nunless = ['git push --dry-run', 'git push origin topic/*', 'rm -rf dist']",
    );
    let root = Thread::root(&world, "root");
    let absolute = format!("rm -rf {}/dist", world.project.display());
    for (command, is_excused) in [
        ("git push --dry-run", true),
        ("sudo git push origin main -n", true),
        ("git push origin topic/a", true),
        ("rm -rf dist/ ./dist/a", true),
        (&absolute, true),
        ("cd a && rm -fr ../dist", true),
        ("git push --dry-run && git push", false),
        ("git push origin topic/a main", false),
        ("git push $flags", false),
        ("rm -rf dist src", false),
        ("cd / && rm -rf dist", false),
        ("rm -rf dist/../src", false),
        ("rm -rf dist $more", false),
        ("rm -rf dist; git push", false),
    ] {
        assert_eq!(!is_denied(&run(&root, command)), is_excused, "{command}");
    }
}

#[test]
fn reads_covers_what_would_show_the_file() {
    let world = World::with("[[rules]]\nreads = ['.env']");
    let root = Thread::root(&world, "root");
    for (command, shows) in [
        ("cat .env", true),
        ("head -n 3 web/.env", true),
        ("grep KEY ./.env", true),
        ("tr a b < .env", true),
        ("cat .en*", true),
        ("git show HEAD:.env", true),
        ("f=.env; sed -n 1p $f", true),
        ("while read l; do echo $l; done < .env", true),
        ("cat .env.example", false),
        ("echo .env >> .gitignore", false),
        ("grep .env .gitignore", false),
        ("cp .env.example .env", false),
        ("cat a >> .env", false),
        ("grep -q KEY .env", false),
        (". ./.env", false),
        ("cat *", false),
        ("rg KEY -g '!.env'", false),
    ] {
        assert_eq!(is_denied(&run(&root, command)), shows, "{command}");
    }
}
