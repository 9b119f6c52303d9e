//! `docs/reference/commands.md`, from the help.

use crate::support::*;

const INTRODUCTION: &str = "\
# Command reference

This page is generated from `--help`. Every command also takes `--json`.
";

/// Each is a name and its meaning.
type Rows<'a> = Vec<(&'a str, &'a str)>;

/// A help's arguments and options, and then its commands.
fn rows(help: &str) -> (Rows<'_>, Rows<'_>) {
    let lists = help.split("\n\n").filter(|part| {
        !["Usage:", "Example", "Exit status:"]
            .iter()
            .any(|title| part.starts_with(title))
    });
    let rows = lists
        .flat_map(|part| part.lines().skip(1))
        .filter_map(|line| line.trim().split_once("  "));
    rows.filter(|(name, _)| !["--json", "-h, --help", "help"].contains(name))
        .partition(|(name, _)| name.starts_with(['-', '[', '<']))
}

fn describe(world: &World, path: &[&str], page: &mut String) {
    let help = world.hcx(&[path, &["-h"]].concat()).ok();
    let (about, rest) = help.split_once("\n\nUsage: ").unwrap();
    let usage = rest.lines().next().unwrap().replace(" [OPTIONS]", "");
    let (options, commands) = rows(&help);
    if !path.is_empty() {
        let level = "#".repeat(path.len() + 1);
        *page += &format!("\n{level} `{usage}`\n\n{about}.\n");
        let rows = options
            .iter()
            .map(|(name, meaning)| (name, format!("- `{name}` {}\n", meaning.trim())));
        let (repeated, new): (Vec<_>, Vec<_>) = rows.partition(|(_, row)| page.contains(row));
        let mut list = String::from_iter(new.into_iter().map(|(_, row)| row));
        let repeated = Vec::from_iter(
            repeated
                .iter()
                .filter_map(|(name, _)| name.split(' ').find(|word| word.starts_with("--"))),
        );
        list.extend(
            (!repeated.is_empty()).then(|| format!("- `{}` As above\n", repeated.join("`, `"))),
        );
        page.extend((!list.is_empty()).then(|| format!("\n{list}")));
    }
    for (name, _) in commands {
        describe(world, &[path, &[name]].concat(), page);
    }
}

#[test]
fn the_command_reference_is_current() {
    let mut page = String::from(INTRODUCTION);
    describe(&World::new(), &[], &mut page);
    super::assert_current("commands", &page);
}
