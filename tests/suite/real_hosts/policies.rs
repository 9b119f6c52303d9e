use super::*;
use crate::assert_has;
use crate::support::rig::Rig;

crate::in_hosts! {
    an_added_policy_denies_with_its_own_message: codex;
}

fn an_added_policy_denies_with_its_own_message(rig: Rig) {
    let (world, model) = rig.init("");
    let probe = fixture("probe.wasm");
    world
        .hcx(&[
            "policy",
            "add",
            probe.to_str().unwrap(),
            "--settings",
            r#"{"gate":"tool","act":"deny"}"#,
        ])
        .ok();
    model.script("/root", [shell("touch ran")]);
    rig.exec(&["go"]);

    assert_has!(model.last("/root").outputs()[0], "probe saw Bash");
    assert!(!world.project.join("ran").exists());
    assert_has!(
        world.hcx(&["policy", "log"]).ok(),
        "tool touch ran",
        "deny (probe)"
    );
}
