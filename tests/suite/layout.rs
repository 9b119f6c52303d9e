//! Holds the source to the layers in `docs/architecture.md`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use syn::visit::{self, Visit};

/// From the top down. A module may import only from its own layer and from those after it.
const LAYERS: [&str; 19] = [
    "cli",
    "server",
    "mcp",
    "hook",
    "worker",
    "policy_dev",
    "maintenance",
    "client",
    "features",
    "engine",
    "protocol",
    "store",
    "policy",
    "embedding",
    "hosts",
    "config",
    "os",
    "conventions",
    "domain",
];
/// These run beside the ledger, where a host's formats must not be known.
const WITHOUT_HOSTS: [&str; 6] = [
    "features",
    "engine",
    "protocol",
    "store",
    "policy",
    "embedding",
];
/// Each of these is named only inside the layer that wraps it.
const WRAPPED: [(&str, &str); 8] = [
    ("rustix", "os"),
    ("nix", "os"),
    ("std::os", "os"),
    ("getrandom", "os"),
    ("rusqlite", "store"),
    ("tokio_postgres", "store"),
    ("wasmtime", "policy"),
    ("rten", "embedding"),
];

/// One file. Its tests are left out.
#[derive(Default)]
struct Module {
    children: BTreeSet<String>,
    /// Every path that it imports or spells out, as written.
    paths: Vec<Vec<String>>,
    /// What it passes on with `pub use`, by name.
    exports: BTreeMap<String, Vec<String>>,
}

fn flatten(tree: &syn::UseTree, mut path: Vec<String>, into: &mut Vec<Vec<String>>) {
    match tree {
        syn::UseTree::Path(it) => {
            path.push(it.ident.to_string());
            flatten(&it.tree, path, into);
        }
        syn::UseTree::Group(group) => {
            for item in &group.items {
                flatten(item, path.clone(), into);
            }
        }
        syn::UseTree::Name(syn::UseName { ident })
        | syn::UseTree::Rename(syn::UseRename { ident, .. })
            if ident != "self" =>
        {
            path.push(ident.to_string());
            into.push(path);
        }
        _ => into.push(path),
    }
}

impl Visit<'_> for Module {
    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        let mut paths = Vec::new();
        flatten(&item.tree, vec![], &mut paths);
        if matches!(item.vis, syn::Visibility::Inherited) {
            self.paths.extend(paths);
        } else {
            self.exports.extend(
                paths
                    .into_iter()
                    .map(|path| (path.last().unwrap().clone(), path)),
            );
        }
    }

    fn visit_item_mod(&mut self, item: &syn::ItemMod) {
        self.children.insert(item.ident.to_string());
        if item.ident != "tests" {
            visit::visit_item_mod(self, item);
        }
    }

    fn visit_visibility(&mut self, _: &syn::Visibility) {}

    fn visit_path(&mut self, path: &syn::Path) {
        if path.segments.len() > 1 {
            self.paths.push(
                path.segments
                    .iter()
                    .map(|it| it.ident.to_string())
                    .collect(),
            );
        }
        visit::visit_path(self, path);
    }
}

/// The modules of a crate, by their paths from its root.
struct Source(BTreeMap<String, Module>);

impl Source {
    /// `files` holds each file's path from the crate's folder, with its text.
    fn parse<'a>(files: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        let modules = files.into_iter().map(|(file, text)| {
            let mut module = Module::default();
            module.visit_file(&syn::parse_file(text).unwrap());
            (
                file.trim_end_matches(".rs")
                    .trim_end_matches("/mod")
                    .replace('/', "::"),
                module,
            )
        });
        Self(modules.collect())
    }

    /// The module that defines what `path` names in `from`. None for another crate's item, or a local one.
    fn resolve(&self, from: &str, path: &[String]) -> Option<String> {
        let mut module = match path[0].as_str() {
            "crate" | "super" => from.to_owned(),
            child if self.0[from].children.contains(child) => from.to_owned(),
            _ => return None,
        };
        for segment in path {
            let inner = format!("{module}::{segment}")
                .trim_start_matches("::")
                .to_owned();
            match segment.as_str() {
                "crate" => module.clear(),
                "super" => module.truncate(module.rfind("::").unwrap_or(0)),
                _ if self.0.contains_key(&inner) => module = inner,
                _ => {
                    let exported = self.0[&module].exports.get(segment);
                    return exported
                        .and_then(|path| self.resolve(&module, path))
                        .or(Some(module));
                }
            }
        }
        Some(module)
    }

    fn imports(&self) -> BTreeSet<(String, String)> {
        let mut imports = BTreeSet::new();
        for (name, module) in &self.0 {
            let targets = module
                .paths
                .iter()
                .filter_map(|path| self.resolve(name, path));
            imports.extend(targets.map(|target| (name.clone(), target)));
        }
        imports
    }

    fn violations(&self) -> Vec<String> {
        let rank = |module: &str| {
            LAYERS
                .iter()
                .position(|layer| *layer == prefix(module, 1))
                .unwrap_or_else(|| panic!("{module} is in no layer"))
        };
        let imports = self.imports();
        let mut found = Vec::new();
        for (from, to) in &imports {
            let reads_a_host =
                prefix(to, 1) == "hosts" && WITHOUT_HOSTS.contains(&prefix(from, 1).as_str());
            // The demo and doctor's trial play Codex's part.
            let may_name_codex = ["hosts", "cli::demo", "maintenance::doctor"]
                .iter()
                .any(|it| from.starts_with(it));
            if rank(to) < rank(from)
                || reads_a_host
                || to.starts_with("hosts::codex") && !may_name_codex
            {
                found.push(format!("{from} imports {to}"));
            }
        }
        for (name, module) in &self.0 {
            for (library, layer) in WRAPPED {
                let names_it = module
                    .paths
                    .iter()
                    .any(|path| path.join("::").starts_with(&format!("{library}::")));
                if names_it && prefix(name, 1) != layer {
                    found.push(format!("{name} uses {library}"));
                }
            }
        }
        let between_features = imports
            .iter()
            .filter(|(from, _)| from.starts_with("features::"))
            .map(|(from, to)| (prefix(from, 2), prefix(to, 2)));
        for graph in [between_features.collect(), imports.clone()] {
            found.extend(
                cycles(&graph)
                    .into_iter()
                    .map(|members| format!("a cycle: {}", Vec::from_iter(members).join(", "))),
            );
        }
        found
    }
}

fn prefix(module: &str, segments: usize) -> String {
    module
        .split("::")
        .take(segments)
        .collect::<Vec<_>>()
        .join("::")
}

/// Each largest group of modules that all reach each other.
fn cycles(imports: &BTreeSet<(String, String)>) -> BTreeSet<BTreeSet<String>> {
    let mut reach = BTreeMap::<&String, BTreeSet<&String>>::new();
    for (start, _) in imports {
        reach.entry(start).or_insert_with(|| {
            let mut reached = BTreeSet::from([start]);
            let mut unvisited = vec![start];
            while let Some(module) = unvisited.pop() {
                let targets = imports
                    .iter()
                    .filter(|(from, _)| from == module)
                    .map(|(_, to)| to);
                unvisited.extend(targets.filter(|&to| reached.insert(to)));
            }
            reached
        });
    }
    let groups = reach.iter().map(|(start, reached)| {
        let leads_back = |other: &&&String| reach.get(**other).is_some_and(|it| it.contains(start));
        reached
            .iter()
            .filter(leads_back)
            .map(|it| it.to_string())
            .collect::<BTreeSet<_>>()
    });
    groups.filter(|group| group.len() > 1).collect()
}

#[test]
fn imports_run_downwards_and_form_no_cycle() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("host/src");
    let mut files = Vec::new();
    for entry in ignore::Walk::new(&root).map(Result::unwrap) {
        let name = entry.path().strip_prefix(&root).unwrap().to_str().unwrap();
        // These two only start the command.
        if name.ends_with(".rs") && !["lib.rs", "main.rs"].contains(&name) {
            files.push((
                name.to_owned(),
                std::fs::read_to_string(entry.path()).unwrap(),
            ));
        }
    }
    let source = Source::parse(
        files
            .iter()
            .map(|(name, text)| (name.as_str(), text.as_str())),
    );
    assert!(
        source
            .imports()
            .contains(&("engine::call".into(), "engine::context".into()))
    );
    let violations = source.violations();
    assert!(violations.is_empty(), "{violations:#?}");

    for (name, text) in &files {
        assert!(
            name.starts_with("os/") || !text.contains("target_os"),
            "{name} tests the platform"
        );
    }
}

#[test]
fn each_kind_of_violation_is_found() {
    let cases: [(&[(&str, &str)], &str); 6] = [
        (
            &[
                ("engine/a.rs", "use crate::features::b::f;"),
                ("features/b.rs", ""),
            ],
            "engine::a imports features::b",
        ),
        (
            &[
                ("domain/a.rs", "fn f() { crate::os::b::g() }"),
                ("os/b.rs", ""),
            ],
            "domain::a imports os::b",
        ),
        (
            &[
                ("features/a.rs", "use crate::hosts::b::{self, T};"),
                ("hosts/b.rs", ""),
            ],
            "features::a imports hosts::b",
        ),
        (
            &[("config/a.rs", "use std::os::unix::fs::MetadataExt;")],
            "config::a uses std::os",
        ),
        (
            &[
                ("os/mod.rs", "mod a; mod b; pub use a::A;"),
                ("os/a.rs", "use super::b;"),
                ("os/b.rs", "use crate::os::A;"),
            ],
            "a cycle: os::a, os::b",
        ),
        (
            &[
                ("features/x/a.rs", "use crate::features::y::a;"),
                ("features/y/a.rs", ""),
                ("features/y/b.rs", "use crate::features::x::b;"),
                ("features/x/b.rs", ""),
            ],
            "a cycle: features::x, features::y",
        ),
    ];
    for (files, expected) in cases {
        let folders = [
            "engine",
            "features",
            "features/x",
            "features/y",
            "os",
            "hosts",
        ]
        .map(|name| format!("{name}/mod.rs"));
        let all = folders
            .iter()
            .map(|name| (name.as_str(), ""))
            .chain(files.iter().copied());
        assert_eq!(Source::parse(all).violations(), [expected]);
    }
}
