//! The settings in force, each with the file that it comes from.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Serialize;
use serde_json::{Value, json};

use super::file::File;
use super::settings::{PolicySource, Settings, Toolset};
use super::{Home, Project, layers, merge};
use crate::domain::{Limits, Measure, Result};

#[derive(Serialize)]
pub struct Setting {
    /// As a settings file spells it.
    pub key: String,
    pub value: Value,
    /// `default`, `administrator`, `user`, `project` or `environment`.
    pub origin: String,
    pub pack: Option<String>,
    pub file: Option<PathBuf>,
}

/// The files are merged one more at a time, and a setting's origin is the last file that changed it. So the answer
/// comes from the real merge, and a value that another file has overruled is never shown as in force.
pub fn explain(home: &Home, project: &Project) -> Result<Vec<Setting>> {
    let files = layers::stack(
        home,
        File::read(home.settings_file())?.within(project),
        File::read(project.settings_file())?,
    )?;
    let mut settings = BTreeMap::<String, Setting>::new();
    for count in 0..=files.len() {
        let merged = &files[..count];
        let values = match merge::merge(merged) {
            Ok(so_far) => flattened(&so_far, merged),
            // A file may rely on a later one, such as a pack, for a role or a component.
            Err(_) if count < files.len() => continue,
            Err(error) => return Err(error),
        };
        settings.retain(|key, known| values.get(key) == Some(&known.value));
        let last = merged.last();
        for (key, value) in values {
            settings.entry(key.clone()).or_insert_with(|| Setting {
                key,
                value,
                origin: last.map_or("default".into(), |file| file.owner.to_string()),
                pack: last.and_then(|file| file.pack.clone()),
                file: last.map(|file| file.path.clone()),
            });
        }
    }
    Ok(settings.into_values().collect())
}

/// The JSON Schema of a settings file.
pub fn schema() -> Value {
    let generator = schemars::generate::SchemaSettings::draft07().into_generator();
    let mut schema = generator.into_root_schema_for::<File>().to_value();
    schema["title"] = "hcx settings".into();
    schema
}

fn flattened(settings: &Settings, files: &[File]) -> BTreeMap<String, Value> {
    let mut values = BTreeMap::new();
    let mut put = |key: String, value: Value| _ = values.insert(key, value);
    let mut put_table = |table: &str, fields: Value| {
        for (key, value) in fields
            .as_object()
            .into_iter()
            .flatten()
            .filter(|(_, value)| !value.is_null())
        {
            put(format!("{table}.{key}"), value.clone());
        }
    };
    let limits = &settings.session_limits;
    put_table("budget.ceiling", as_written(settings.ceiling));
    for (period, limits) in &limits.periods {
        put_table(&format!("budget.{period}"), as_written(*limits));
    }
    put_table("budget.quota", json!(limits.quota));
    let loop_breaker = if settings
        .policies
        .iter()
        .any(|spec| spec.extent != super::Extent::Missions)
    {
        "everywhere"
    } else {
        "missions"
    };
    put_table(
        "budget",
        json!({ "at_limit": settings.stopping.at_limit, "grace_responses": settings.stopping.grace_responses, "loop_breaker": loop_breaker }),
    );
    put_table(
        "tasks",
        json!({ "max_attempts": settings.max_attempts, "check_wait_seconds": settings.check_wait_seconds }),
    );
    put_table("history", json!(settings.history));
    put_table(
        "isolate",
        json!(settings.isolate.clone().unwrap_or_default()),
    );
    put_table("bus", json!(settings.bus));
    put_table("memory", json!(settings.memory));
    put_table("sandbox", json!({ "exempt": settings.unsandboxed }));
    put_table(
        "toolsets",
        Toolset::ALL
            .iter()
            .map(|&set| (set.to_string(), settings.has(set)))
            .collect(),
    );
    for (name, role) in &settings.roles {
        put_table(&format!("roles.{name}"), json!(role));
    }
    for (model, price) in &settings.prices.0 {
        put_table(&format!("prices.{model}"), json!(price));
    }
    for (name, check) in &settings.checks {
        put_table(&format!("checks.{name}"), json!(check));
        put_table(
            &format!("checks.{name}"),
            json!({ "protects": check.protects, "optional": check.optional }),
        );
    }
    for file in files {
        for (name, pin) in &file.packs {
            put_table(&format!("packs.{name}"), json!(pin));
        }
        put_table(
            "scopes",
            file.scopes
                .iter()
                .map(|(scope, path)| (scope, path.to_string_lossy()))
                .collect(),
        );
        if let Some(server) = &file.server {
            let guests = Some(&server.mission_guests).filter(|guests| !guests.is_empty());
            put_table(
                "server",
                json!({ "on_outage": server.on_outage, "confine_missions": server.confine_missions, "mission_guests": guests }),
            );
        }
    }

    // Where two files disagree about a policy, both versions are asked.
    let mut versions = BTreeMap::<_, u32>::new();
    for spec in settings.policies.iter().filter(|spec| !spec.is_rules()) {
        let version = *versions
            .entry(&spec.name)
            .and_modify(|count| *count += 1)
            .or_insert(1);
        let table = if version == 1 {
            format!("policies.{}", spec.name)
        } else {
            format!("policies.{}[{version}]", spec.name)
        };
        put_table(&table, json!({ "mode": spec.mode }));
        put_table(&format!("{table}.settings"), json!(spec.settings));
        match &spec.source {
            PolicySource::BuiltIn { .. } => {}
            PolicySource::File { path, sha256 } => put_table(
                &table,
                json!({ "path": path.to_string_lossy(), "sha256": sha256 }),
            ),
            PolicySource::MissingPack => {
                put_table(&table, json!({ "missing": "run `hcx policy fetch`" }))
            }
        }
    }
    let of_each_file = settings.policies.iter().filter(|spec| spec.is_rules());
    let rules = of_each_file.flat_map(|spec| {
        spec.settings["rules"]
            .as_array()
            .into_iter()
            .flatten()
            .map(|rule| (rule.clone(), spec.mode))
    });
    for ((mut rule, mode), number) in rules.zip(1..) {
        rule["mode"] = json!(mode);
        put(format!("rules[{number}]"), rule);
    }
    put("notify".into(), json!(settings.notify));
    values
}

fn as_written(limits: Limits) -> Value {
    let amount = |measure| match limits[measure] {
        Some(micros) if measure == Measure::CostUsd => json!(micros as f64 / 1e6),
        other => json!(other),
    };
    Measure::ALL
        .iter()
        .map(|&measure| (measure.to_string(), amount(measure)))
        .collect()
}
