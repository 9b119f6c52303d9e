//! What a person types while a command runs. One thread reads it, so that a question which is given up on takes no later answer.

use std::io::IsTerminal;
use std::sync::{LazyLock, Mutex, mpsc};
use std::time::Duration;

pub fn is_attended() -> bool {
    std::io::stdin().is_terminal() && std::io::stderr().is_terminal()
}

/// None if no line is typed in time, or the input has ended.
pub fn line_within(time: Duration) -> Option<String> {
    static LINES: LazyLock<Mutex<mpsc::Receiver<String>>> = LazyLock::new(|| {
        let (sender, lines) = mpsc::channel();
        std::thread::spawn(move || {
            std::io::stdin()
                .lines()
                .map_while(Result::ok)
                .try_for_each(|line| sender.send(line))
        });
        lines.into()
    });
    LINES.lock().ok()?.recv_timeout(time).ok()
}

/// Enter alone agrees. What was typed before the question is no answer to it.
pub fn agrees(question: &str) -> bool {
    while line_within(Duration::from_millis(10)).is_some() {}
    eprint!("{question} [Y/n] ");
    line_within(Duration::MAX)
        .is_some_and(|answer| ["", "y", "yes"].contains(&answer.trim().to_lowercase().as_str()))
}
