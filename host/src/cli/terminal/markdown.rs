//! Markdown in which an agent's text stays text.

use crate::domain::ProjectPath;
use crate::domain::text::printable;

/// Each with its title. One that is empty says so.
pub fn sections(sections: impl IntoIterator<Item = (&'static str, String)>) -> String {
    let section = |(title, body): (&str, String)| {
        let body = if body.is_empty() {
            "None."
        } else {
            body.trim_end()
        };
        format!("## {title}\n\n{}\n\n", body.replace("\n\n\n", "\n\n"))
    };
    sections.into_iter().map(section).collect()
}

pub fn bullets(lines: impl IntoIterator<Item = String>) -> String {
    lines
        .into_iter()
        .map(|line| format!("- {line}\n"))
        .collect()
}

/// Empty if there are no rows.
pub fn table<const N: usize>(
    header: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> String {
    let rows: String = rows
        .into_iter()
        .map(|row| format!("| {} |\n", row.join(" | ")))
        .collect();
    if rows.is_empty() {
        rows
    } else {
        format!("| {} |\n{}|\n{rows}", header.join(" | "), "|---".repeat(N))
    }
}

/// An agent's text on one line, with nothing left that Markdown or HTML would act on.
pub fn plain(text: &str) -> String {
    let line = printable(&text.split_whitespace().collect::<Vec<_>>().join(" "));
    let escape = |c: char| {
        if "\\`*_[]<>|#~&$".contains(c) {
            format!("\\{c}")
        } else {
            c.into()
        }
    };
    line.chars().map(escape).collect()
}

pub fn code(path: &ProjectPath) -> String {
    if path.as_str().contains(['`', '|']) {
        plain(path.as_str())
    } else {
        format!("`{}`", printable(path.as_str()))
    }
}
