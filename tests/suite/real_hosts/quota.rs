//! A quota belongs to one account, and to the models that draw on it.

use base64::Engine;

use super::*;
use crate::support::rig::Rig;

crate::in_hosts! {
    a_second_account_starts_afresh: codex oldest_codex;
    another_models_quota_halts_only_that_model: codex oldest_codex;
    a_later_reading_wins_though_its_window_is_shorter_and_resets_sooner: codex;
    a_hold_ends_when_the_window_resets_early: codex;
    spent_credits_and_a_spend_cap_pause_a_mission: codex;
}

/// Codex takes a login that nobody has signed, and asks the scripted model's server about it.
fn log_in(rig: &Rig, account: &str) {
    let encode = |part: Value| base64::prelude::BASE64_URL_SAFE_NO_PAD.encode(part.to_string());
    let claims = json!({ "exp": 4_000_000_000u64, "https://api.openai.com/auth": { "chatgpt_account_id": account, "chatgpt_plan_type": "pro", "chatgpt_user_id": account } });
    let token = format!("{}.{}.x", encode(json!({ "alg": "none" })), encode(claims));
    let tokens = json!({ "id_token": token, "access_token": token, "refresh_token": "r", "account_id": account });
    rig.world.write("../.codex/auth.json", json!({ "auth_mode": "chatgpt", "tokens": tokens, "last_refresh": jiff::Timestamp::now().to_string() }).to_string());
}

fn set_up(rig: &Rig, at_limit: &str) {
    let config = rig.world.read(rig.config());
    rig.world.write(
        rig.config(),
        format!(
            "chatgpt_base_url = 'http://127.0.0.1:{}/backend-api/'\n{config}",
            rig.model.port
        ),
    );
    rig.init("");
    rig.world.configure(&format!(
        "[budget]\nat_limit = '{at_limit}'\nquota = {{ 5h = 85 }}"
    ));
}

fn window(quota: &str, used_percent: u32, minutes: u32, seconds_left: u64) -> Vec<String> {
    [
        ("used-percent", used_percent.into()),
        ("window-minutes", minutes.into()),
        ("reset-at", unix_time() + seconds_left),
    ]
    .map(|(name, value): (_, u64)| format!("x-{quota}-primary-{name}: {value}"))
    .into()
}

/// Whether a session of four responses runs to its end.
fn finishes(rig: &Rig, flags: &[&str]) -> bool {
    rig.model.reset();
    rig.model.script("/root", [keep_working(3)]);
    Ran::finish(rig.start(&[flags, &["go"]].concat())).code == Some(0)
}

fn a_second_account_starts_afresh(rig: Rig) {
    set_up(&rig, "auto");
    log_in(&rig, "first");
    rig.model.send_headers(&window("codex", 95, 300, 9_000));
    assert!(!finishes(&rig, &[]));
    log_in(&rig, "second");
    rig.model.send_headers(&window("codex", 5, 300, 9_000));
    assert!(finishes(&rig, &["resume", "--last"]) && finishes(&rig, &[]));
    log_in(&rig, "first");
    rig.model.send_headers(&[]);
    assert!(!finishes(&rig, &[]));
}

fn another_models_quota_halts_only_that_model(rig: Rig) {
    set_up(&rig, "auto");
    let luna = ["-m", "gpt-5.6-luna"];
    rig.model.send_headers(
        &[
            window("codex-other", 95, 300, 9_000),
            vec!["x-codex-other-limit-name: GPT-5.6-Luna".into()],
        ]
        .concat(),
    );
    assert!(finishes(&rig, &[]) && !finishes(&rig, &luna));
    rig.model.send_headers(&window("codex", 5, 300, 9_000));
    assert!(finishes(&rig, &[]) && !finishes(&rig, &luna));
}

fn a_later_reading_wins_though_its_window_is_shorter_and_resets_sooner(rig: Rig) {
    set_up(&rig, "auto");
    rig.model.send_headers(&window("codex", 16, 300, 15_000));
    assert!(finishes(&rig, &[]));
    rig.model.send_headers(&window("codex", 92, 299, 9_000));
    assert!(!finishes(&rig, &[]));
    let shown = rig.world.hcx(&["usage"]).ok();
    crate::assert_has!(
        Vec::from_iter(shown.split_whitespace()).join(" "),
        "5h 92% 85% in 2 h in 1",
        "list price"
    );
}

fn a_hold_ends_when_the_window_resets_early(rig: Rig) {
    set_up(&rig, "hold");
    log_in(&rig, "first");
    let (world, model) = (&rig.world, &rig.model);
    model.report_quota(95, unix_time() + 9_000);
    model.answer_quota(95, unix_time() + 9_000);
    model.script("/root", [keep_working(3)]);
    let codex = rig.start(&["go"]);
    eventually("it is held", || halted(world).len() == 1);
    model.report_quota(1, unix_time() + 18_000);
    model.answer_quota(0, unix_time() + 18_000);
    Ran::finish(codex).ok();
    assert_eq!(model.request_count(), 4);
}

fn spent_credits_and_a_spend_cap_pause_a_mission(rig: Rig) {
    let (world, model) = rig.init("");
    for kind in [
        "workspace_owner_credits_depleted",
        "credit_balance_exhausted",
        "organization_spend_limit_exceeded",
    ] {
        model.script(
            "/root",
            [create(json!({})), Step::new(move |_| Move::TooMany(kind))],
        );
        Ran::finish(rig.start(&["go"]));
        crate::assert_has!(world.hcx(&["status"]).ok(), "usage limit");
        world.hcx(&["mission", "cancel"]).ok();
    }
}
