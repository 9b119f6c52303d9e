//! Everything that the command prints. Stored text passes through `printable` on its way to a terminal.

use std::fmt::Display;
use std::io::{ErrorKind, Write};

use anstyle::{AnsiColor, Style};
use serde_json::Value;

pub use crate::domain::text::paragraph;
use crate::domain::text::printable;
use crate::domain::{BudgetPatch, Code, Error, Measure, Result};

pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const GREEN: Style = AnsiColor::Green.on_default();
pub const RED: Style = AnsiColor::Red.on_default();
pub const YELLOW: Style = AnsiColor::Yellow.on_default();

pub struct Output {
    pub json: bool,
}

impl Output {
    /// Prints the reply as JSON, or else as `text` has it.
    pub fn show(&self, reply: &Value, text: impl FnOnce() -> String) -> Result<()> {
        if self.json {
            return print_json(reply);
        }
        self.warn(reply);
        print(text())
    }

    /// Prints a reply's warnings to stderr.
    pub fn warn(&self, reply: &Value) {
        let warnings = reply["warnings"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(Value::as_str);
        warnings.for_each(|warning| remark(YELLOW, "warning", warning));
    }

    pub fn refuse(&self, error: &Error) {
        if !self.json || print_json(&error.to_json()).is_err() {
            remark(RED, "error", &error.message);
            remark(DIM, "hint", &error.hint);
        }
    }
}

pub fn remark(style: Style, label: &str, text: &str) {
    _ = writeln!(
        anstream::stderr(),
        "{} {}",
        paint(style, format!("{label}:")),
        paragraph(text)
    );
}

/// Colour is dropped unless stdout is a terminal that wants it.
pub fn print(text: impl Display) -> Result<()> {
    write(
        anstream::stdout(),
        format!("{}\n", text.to_string().trim_end()).as_bytes(),
    )
}

pub fn print_json(value: &Value) -> Result<()> {
    // JSON lets some terminal controls through unescaped.
    let escape = |c: char| {
        if crate::domain::text::steers_terminal(c) {
            format!("\\u{:04x}", c as u32)
        } else {
            c.into()
        }
    };
    let text = value.to_string();
    let text = if text.contains(crate::domain::text::steers_terminal) {
        text.chars().map(escape).collect()
    } else {
        text
    };
    write(std::io::stdout(), format!("{text}\n").as_bytes())
}

/// Ends a command whose reader has all that it wants. That is no failure, and nothing is said of it.
pub fn closed_output() -> Error {
    Code::StorageError.error("The output is closed.", "Check where it goes.")
}

pub fn write(mut stream: impl Write, bytes: &[u8]) -> Result<()> {
    match stream.write_all(bytes).and_then(|()| stream.flush()) {
        Err(cause) if cause.kind() == ErrorKind::BrokenPipe => Err(closed_output()),
        outcome => outcome.map_err(|cause| {
            Code::StorageError.error(
                format!("Cannot write the output: {cause}."),
                "Check where it goes.",
            )
        }),
    }
}

pub fn paint(style: Style, text: impl Display) -> String {
    format!("{style}{text}{style:#}")
}

/// Stored text, on one line and cut short.
pub fn excerpt(text: &str, max_bytes: usize) -> String {
    printable(&crate::domain::text::clip(
        &text.split_whitespace().collect::<Vec<_>>().join(" "),
        max_bytes,
    ))
}

pub fn indented(text: &str) -> String {
    paragraph(text)
        .lines()
        .map(|line| format!("  {line}\n"))
        .collect()
}

/// Aligns rows whose cells are separated by tabs.
pub fn table(header: &str, rows: impl IntoIterator<Item = String>) -> String {
    let mut aligned = tabwriter::TabWriter::new(Vec::new()).ansi(true);
    for row in (!header.is_empty())
        .then(|| paint(DIM, header))
        .into_iter()
        .chain(rows)
    {
        _ = writeln!(aligned, "{row}");
    }
    let text = String::from_utf8_lossy(&aligned.into_inner().unwrap_or_default()).into_owned();
    text.lines()
        .map(|line| format!("{}\n", line.trim_end()))
        .collect()
}

/// Such as `24K/2M tokens, $0.03`: tokens, a cost where it is known, and whatever else has a limit.
pub fn spending(used: &BudgetPatch, limit: &BudgetPatch) -> String {
    let used = used.limits();
    let limit = limit.limits();
    let shown = |&measure: &Measure| {
        limit[measure].is_some()
            || measure == Measure::Tokens
            || measure == Measure::CostUsd && used[measure] > Some(0)
    };
    let parts = Measure::ALL.into_iter().filter(shown).map(|measure| {
        let amount = |amount: u64| match measure {
            Measure::CostUsd => dollars(amount as f64 / 1e6),
            Measure::Tokens => super::figures::count(amount),
            _ => amount.to_string(),
        };
        let limit = limit[measure]
            .map(|limit| format!("/{}", amount(limit)))
            .unwrap_or_default();
        let unit = if measure == Measure::CostUsd {
            String::new()
        } else {
            format!(" {measure}")
        };
        format!(
            "{}{limit}{unit}",
            used[measure].map_or("unknown".into(), amount)
        )
    });
    crate::domain::text::join(parts)
}

/// An estimate is marked with `~`.
pub fn cost(usd: f64, is_estimate: bool) -> String {
    // Tokens that an agent reports by itself have no model to price them by.
    if is_estimate && usd == 0.0 {
        return "unknown".into();
    }
    format!("{}{}", if is_estimate { "~" } else { "" }, dollars(usd))
}

pub fn dollars(usd: f64) -> String {
    if usd > 0.0 && usd < 0.01 {
        format!("${usd:.4}")
    } else {
        format!("${usd:.2}")
    }
}

/// Shows that `work` is under way, on a terminal only.
pub fn with_progress<T>(
    label: impl Into<std::borrow::Cow<'static, str>>,
    work: impl FnOnce() -> T,
) -> T {
    let spinner = indicatif::ProgressBar::new_spinner()
        .with_message(label)
        .with_finish(indicatif::ProgressFinish::AndClear);
    spinner.enable_steady_tick(std::time::Duration::from_millis(100));
    work()
}

/// Shows how far `work` has got with each thing that it copies: with a bar on a terminal, and a line when it is done.
pub fn counting<T>(work: impl FnOnce(crate::store::Progress) -> T) -> T {
    let style =
        indicatif::ProgressStyle::with_template("{msg:18} {wide_bar} {human_pos}/{human_len}");
    let bar = indicatif::ProgressBar::no_length()
        .with_style(style.unwrap_or(indicatif::ProgressStyle::default_bar()))
        .with_finish(indicatif::ProgressFinish::AndClear);
    work(&|what, done, total| {
        if done == 1 {
            bar.set_message(what.to_owned());
            bar.set_length(total);
        }
        bar.set_position(done);
        if done == total {
            bar.suspend(|| remark(DIM, "copied", &format!("{what} ({total})")));
        }
    })
}
