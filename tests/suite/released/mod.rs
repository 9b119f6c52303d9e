//! What a release stored or built still opens and runs.

mod components;
mod stored_1;
mod stored_2;
mod stored_3;

use crate::support::*;

fn with_released_ledger(store: Store, release: u8) -> World {
    let mut world = store.home();
    world.set("HCX_SCOPE", "demo");
    match &world.database {
        Some(database) => {
            let mut psql = database.psql();
            psql.args([
                "--set",
                "ON_ERROR_STOP=1",
                "--command",
                "SET ROLE hcx",
                "--file",
            ])
            .arg(fixture(&format!("release-{release}/postgres.sql")));
            Ran::of(&mut psql, b"").ok();
        }
        None => {
            _ = world
                .hcx(&[
                    "restore",
                    fixture(&format!("release-{release}/backup"))
                        .to_str()
                        .unwrap(),
                ])
                .ok()
        }
    }
    world
}

/// A later release may add fields.
fn keeps(released: &Value, now: &Value) -> bool {
    match (released, now) {
        (Value::Object(fields), _) => fields.iter().all(|(name, field)| keeps(field, &now[name])),
        (Value::Array(items), Value::Array(items_now)) => {
            items.len() == items_now.len() && items.iter().zip(items_now).all(|(a, b)| keeps(a, b))
        }
        _ => released == now,
    }
}

fn assert_keeps_its_export(world: &World, release: u8) {
    let records =
        |text: String| Vec::from_iter(text.lines().map(|it| it.parse::<Value>().unwrap()));
    let exported = records(world.hcx(&["export", "--all"]).ok());
    for released in records(
        std::fs::read_to_string(fixture(&format!("release-{release}/export.jsonl"))).unwrap(),
    ) {
        assert!(
            exported.iter().any(|now| keeps(&released, now)),
            "{released}"
        );
    }
}
