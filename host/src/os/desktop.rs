//! The programs that open a window for the person.

use std::path::PathBuf;

/// Opens the file named in its argument with the person's usual program.
pub const OPENER: &str = if cfg!(target_os = "macos") {
    "open"
} else {
    "xdg-open"
};

/// A terminal, and the arguments that make it run the program named next. None if there is no desktop.
pub fn terminal() -> Option<(PathBuf, &'static [&'static str])> {
    let has_display = ["DISPLAY", "WAYLAND_DISPLAY"]
        .iter()
        .any(|name| std::env::var_os(name).is_some());
    let (program, arguments): (_, &[&str]) = match std::env::var("TERMINAL") {
        Ok(named) => (named, &["-e"]),
        Err(_) if cfg!(target_os = "macos") => ("open".into(), &["-a", "Terminal"]),
        Err(_) if has_display => ("x-terminal-emulator".into(), &["-e"]),
        Err(_) => return None,
    };
    Some((which::which(program).ok()?, arguments))
}
