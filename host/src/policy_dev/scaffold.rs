//! Writes a working policy that depends on nothing of hcx's but the files beside it.

use std::path::Path;

use crate::config::packs::PACK_FILE;
use crate::domain::{Code, Error, Result};
use crate::os::files::write_atomically;
use crate::policy::Gate;

macro_rules! template {
    ($path:literal) => {
        include_str!(concat!("../../assets/templates/", $path))
    };
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Language {
    Rust,
    Js,
    Python,
}

impl Language {
    pub fn source(self) -> &'static str {
        ["src/lib.rs", "policy.js", "policy.py"][self as usize]
    }

    pub fn setup(self) -> &'static str {
        [
            "rustup target add wasm32-unknown-unknown",
            "npm install",
            "python3 -m venv .venv && .venv/bin/pip install componentize-py mypy",
        ][self as usize]
    }

    fn type_check(self) -> &'static str {
        let python = ".venv/bin/componentize-py -d wit -w component bindings bindings && MYPYPATH=bindings .venv/bin/mypy --strict --follow-imports=silent policy.py";
        [
            "cargo clippy --target wasm32-unknown-unknown",
            "npm run check",
            python,
        ][self as usize]
    }
}

/// A first rule for a gate.
struct Sample {
    rule: &'static str,
    message: &'static str,
    /// The rule's condition in Rust, JavaScript and Python.
    conditions: [&'static str; 3],
    denied: &'static str,
    allowed: &'static str,
}

fn sample(gate: Gate) -> Sample {
    match gate {
        Gate::Spawn => Sample {
            rule: "shallow",
            message: "Agents nest two deep here. Do the work yourself.",
            conditions: ["request.depth > 2"; 3],
            denied: "{ depth = 3 }",
            allowed: "{ depth = 2 }",
        },
        Gate::Effort => Sample {
            rule: "no_max",
            message: "Effort max is not used here. Choose a lower one.",
            conditions: [
                r#"request.effort.as_deref() == Some("max")"#,
                r#"request.effort === "max""#,
                r#"request.effort == "max""#,
            ],
            denied: r#"{ effort = "max" }"#,
            allowed: r#"{ effort = "high" }"#,
        },
        Gate::Budget => Sample {
            rule: "small_budgets",
            message: "Ask for at most 5000000 tokens at a time.",
            conditions: [
                "request.requested.tokens > Some(5_000_000)",
                "(request.requested.tokens ?? 0) > 5_000_000",
                "(request.requested.tokens or 0) > 5_000_000",
            ],
            denied: "{ requested = { tokens = 5_000_001 } }",
            allowed: "{ requested = { tokens = 5_000_000 } }",
        },
        Gate::Review => Sample {
            rule: "always_a_reviewer",
            message: "Call result_check, then spawn the reviewer that it offers.",
            conditions: [
                r#"request.step == "verify" && request.approved && request.relation == "parent""#,
                r#"request.step === "verify" && request.approved && request.relation === "parent""#,
                r#"request.step == "verify" and request.approved and request.relation == "parent""#,
            ],
            denied: r#"{ step = "verify", relation = "parent" }"#,
            allowed: r#"{ step = "verify", relation = "reviewer" }"#,
        },
        Gate::Change => Sample {
            rule: "keep_files",
            message: "Leave deleting files to a person.",
            conditions: [
                r#"request.changes.iter().any(|change| change.kind == "deleted")"#,
                r#"request.changes.some((change) => change.kind === "deleted")"#,
                r#"any(change.kind == "deleted" for change in request.changes)"#,
            ],
            denied: r#"{ changes = [{ path = "a.txt", kind = "deleted" }] }"#,
            allowed: r#"{ changes = [{ path = "a.txt", kind = "added" }] }"#,
        },
        Gate::Tool => Sample {
            rule: "no_push",
            message: "Leave pushing to a person.",
            conditions: [
                r#"request.tool == "Bash" && hcx_policy::facts::commands().iter().any(|command| {
        let words: Vec<_> = command.words.iter().map(|word| word.text.as_str()).collect();
        words.first() == Some(&"git") && words.contains(&"push")
    })"#,
                r#"request.tool === "Bash" && facts.commands().some(({ words }) => words[0]?.text === "git" && words.some((word) => word.text === "push"))"#,
                r#"any(it.words and it.words[0].text == "git" and "push" in (word.text for word in it.words) for it in facts.commands())"#,
            ],
            denied: r#"{ tool = "Bash", command = "cd app && git push origin main" }"#,
            allowed: r#"{ tool = "Bash", command = "echo git push" }"#,
        },
    }
}

fn create_empty(folder: &Path) -> Result<()> {
    if folder.read_dir().is_ok_and(|mut entries| {
        entries.any(|entry| entry.is_ok_and(|it| it.file_name() != ".git"))
    }) {
        return Code::Conflict.refuse(
            format!("{} is not empty.", folder.display()),
            "Name a new folder.",
        );
    }
    std::fs::create_dir_all(folder).map_err(|cause| Error::storage(folder, cause))
}

pub fn create_pack(folder: &Path) -> Result<()> {
    create_empty(folder)?;
    add_file(&folder.join(PACK_FILE), template!("pack/hcx.toml.tmpl"))?;
    add_file(
        &folder.join("cases.toml"),
        template!("pack/cases.toml.tmpl"),
    )?;
    add_file(
        &folder.join("README.md"),
        &template!("pack/README.md.tmpl").replace("{{name}}", &super::name_of(folder)?),
    )
}

pub fn create(folder: &Path, language: Language, gate: Gate) -> Result<()> {
    create_empty(folder)?;
    let sample = sample(gate);
    let name = super::name_of(folder)?;
    let values = [
        ("gate", gate.name()),
        ("Gate", &format!("{gate:?}")),
        ("rule", sample.rule),
        ("message", sample.message),
        ("condition", sample.conditions[language as usize]),
        ("denied", sample.denied),
        ("allowed", sample.allowed),
        ("source", language.source()),
        ("setup", language.setup()),
        ("check", language.type_check()),
        ("name", &name),
        // Python's linters refuse an import that is not used, and only this gate's sample reads a fact.
        (
            "import_facts",
            if gate == Gate::Tool {
                "from wit_world.imports import facts\n"
            } else {
                ""
            },
        ),
    ];
    let world = ("wit/component.wit", template!("component.wit.tmpl"));
    let own: &[(&str, &str)] = match language {
        Language::Rust => &[
            ("src/lib.rs", template!("rust/lib.rs.tmpl")),
            ("Cargo.toml", template!("rust/Cargo.toml.tmpl")),
        ],
        Language::Js => &[
            ("policy.js", template!("js/policy.js.tmpl")),
            ("package.json", template!("js/package.json.tmpl")),
            world,
        ],
        Language::Python => &[("policy.py", template!("python/policy.py.tmpl")), world],
    };
    let ignored = (
        ".gitignore",
        "/*.wasm\n/target\n/node_modules\n/bindings\n/.venv\n__pycache__\n",
    );
    for (path, text) in [
        ("cases.toml", template!("cases.toml.tmpl")),
        ("README.md", template!("README.md.tmpl")),
        ignored,
    ]
    .iter()
    .chain(own)
    {
        let filled = values.iter().fold(text.to_string(), |text, (key, value)| {
            text.replace(&format!("{{{{{key}}}}}"), value)
        });
        add_file(&folder.join(path), &filled)?;
    }
    supply(folder, language)
}

/// Adds the WIT, and for Rust the SDK, where the folder lacks them.
pub fn supply(folder: &Path, language: Language) -> Result<()> {
    add_file(
        &folder.join("wit/policy.wit"),
        include_str!("../../../wit/policy.wit"),
    )?;
    if language == Language::Rust {
        add_file(
            &folder.join("sdk/Cargo.toml"),
            template!("rust/sdk.toml.tmpl"),
        )?;
        add_file(
            &folder.join("sdk/src/lib.rs"),
            &template!("rust/sdk.rs").replace("../../wit", "../wit"),
        )?;
    }
    Ok(())
}

fn add_file(path: &Path, text: &str) -> Result<()> {
    if path.exists() {
        return Ok(());
    }
    let written = std::fs::create_dir_all(path.parent().unwrap_or(path))
        .and_then(|()| write_atomically(path, text.as_bytes()));
    written.map_err(|cause| Error::storage(path, cause))
}
