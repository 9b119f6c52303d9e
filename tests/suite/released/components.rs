//! The components of the second and third releases, for `hcx:policy@1.1.0` and `1.2.0`.

use sha2::Digest;

use crate::assert_denied;
use crate::support::*;

/// Settings in which the released component takes the place of the built-in one.
fn in_place_of_built_in(release: u8, name: &str, settings: &str) -> String {
    let path = fixture(&format!("release-{release}/{name}.wasm"));
    let sha256 = hex::encode(sha2::Sha256::digest(std::fs::read(&path).unwrap()));
    let off = if name == "rules" {
        String::new()
    } else {
        format!("policies.{name}.mode = 'off'\n")
    };
    format!(
        "{off}policies.old-{name} = {{ path = '{}', sha256 = '{sha256}', settings = {{ {settings} }} }}\n",
        path.display()
    )
}

#[test]
fn released_components_decide_with_their_facts_and_gates() {
    [2, 3].into_iter().for_each(decide_as_built_by);
}

fn decide_as_built_by(release: u8) {
    let rules = "rules = [{ commands = ['git push'] }, { paths = ['a/secret'], verdict = 'ask' }]";
    let mut settings = in_place_of_built_in(release, "rules", rules);
    for name in [
        "spawn", "effort", "budget", "reviewer", "writes", "progress",
    ] {
        settings += &in_place_of_built_in(release, name, "");
    }
    let world = World::with(&settings);
    world.write("b/theirs", "");
    world.commit();
    let root = Thread::director(&world, json!({}), &[("a", json!({ "writes": ["a"] }))]);
    let worker = root.spawn("t1");

    let push = json!({ "command": "cd a && git push" });
    assert_denied!(worker.tool("Bash", push), "git push");
    let patch = json!({ "command": "*** Begin Patch\n*** Add File: a/secret\n+x\n*** End Patch" });
    assert_denied!(worker.tool("apply_patch", patch), "user's approval");

    world.write("b/theirs", "edited through the shell");
    worker.ok("result_submit_candidate", result("t1", &[]));
    let error = &root.call("result_verify", approval("t1"))["error"];
    assert_eq!(
        (&error["policy"], &error["rule"]),
        (&json!("old-writes"), &json!("outside_writes"))
    );
}
