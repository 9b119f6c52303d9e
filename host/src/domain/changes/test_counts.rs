//! How many tests a check ran, from the summaries that the usual test runners print.

use std::sync::LazyLock;

use regex::Regex;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TestCounts {
    /// Those that passed or failed.
    pub ran: u32,
    pub failed: u32,
    pub skipped: u32,
}

/// Each matches a line that holds counts, and its groups say what they count. A `total` includes the failed and the skipped.
const SUMMARIES: [&str; 19] = [
    // cargo test, and nextest
    r"^test result: \w+\. (?<passed>\d+) passed; (?<failed>\d+) failed; (?<skipped>\d+) ignored",
    r"^Summary \[.*\] \S+ tests? run: (?<list>.*)",
    // pytest
    r"^=* ?(?<list>\d+ [a-z]+(, \d+ [a-z ]+)*|no tests ran) in [\d.]+ ?s",
    // PHPUnit
    r"^OK \((?<passed>\d+) tests?, ",
    r"^Tests: (?<total>\d+), Assertions: \d+(, Errors: (?<errors>\d+))?(, Failures: (?<failed>\d+))?(.*Skipped: (?<skipped>\d+))?",
    // unittest
    r"^Ran (?<total>\d+) tests? in [\d.]+s",
    r"^(OK|FAILED) \((failures=(?<failed>\d+))?(, )?(errors=(?<errors>\d+))?(, )?(skipped=(?<skipped>\d+))?",
    // Jest and Vitest
    r"^Tests:? +(?<list>\d+ (passed|failed|skipped|todo).*)",
    // Mocha, Bun, AVA and Playwright, which have a line for each count
    r"^(?<list>\d+ (tests? )?(passing|failing|pending|pass|fail|skip|passed|failed|skipped))( \(.*\))?$",
    // node --test, and TAP
    r"^[#ℹ] (pass +(?<passed>\d+)|fail +(?<failed>\d+)|(skip|skipped|todo) +(?<skipped>\d+))$",
    // go test, which counts packages unless it is verbose
    r"^(ok\s+\S+\s+([\d.]+s|\(cached\))(\s+coverage.*)?$|--- PASS: )(?<one_passed>)",
    r"^--- FAIL: (?<one_failed>)",
    // RSpec, ExUnit and Jasmine
    r"^(\d+ doctests?, )?(?<total>\d+) (example|test|spec)s?, (?<failed>\d+) failures?(, (?<skipped>\d+) (pending|skipped|excluded))?",
    // Minitest
    r"^(?<total>\d+) runs, \d+ assertions, (?<failed>\d+) failures, (?<errors>\d+) errors, (?<skipped>\d+) skips",
    // Maven. Its line for each class goes on with a time.
    r"^(\[\w+\] )?Tests run: (?<total>\d+), Failures: (?<failed>\d+), Errors: (?<errors>\d+), Skipped: (?<skipped>\d+)$",
    // .NET
    r"^(Passed|Failed|Skipped)! +- Failed: +(?<failed>\d+), Passed: +(?<passed>\d+), Skipped: +(?<skipped>\d+)",
    // Deno
    r"^(ok|FAILED) \| (?<list>\d+ passed.*)",
    // CTest
    r"^\d+% tests passed, (?<failed>\d+) tests failed out of (?<total>\d+)",
    // Swift
    r"^. Test run with (?<total>\d+) tests?",
];

impl TestCounts {
    /// The sum of all summaries in a check's output. None if it has none.
    pub fn in_output(output: &str) -> Option<Self> {
        static COLOURS: LazyLock<Option<Regex>> =
            LazyLock::new(|| Regex::new(r"\x1b\[[0-9;]*[A-Za-z]").ok());
        let summaries: Vec<_> = SUMMARIES
            .iter()
            .filter_map(|pattern| Regex::new(pattern).ok())
            .collect();
        let output = COLOURS.as_ref()?.replace_all(output, "");
        let mut counts = Vec::new();
        for line in output.lines().map(str::trim) {
            let Some((summary, found)) = summaries
                .iter()
                .find_map(|it| Some((it, it.captures(line)?)))
            else {
                continue;
            };
            for name in summary.capture_names().flatten() {
                match (name, found.name(name).map(|it| it.as_str())) {
                    (_, None) => {}
                    ("list", Some(list)) => counts.extend(listed(list)),
                    (name, Some(number)) => {
                        counts.push((name.trim_start_matches("one_"), number.parse().unwrap_or(1)))
                    }
                }
            }
        }
        let sum = |words: &[&str]| {
            let of_kind = counts.iter().filter(|(word, _)| words.contains(word));
            of_kind.fold(0u32, |sum, (_, count)| sum.saturating_add(*count))
        };
        let failed = sum(&["failed", "failing", "fail", "error", "errors"]);
        let skipped = sum(&[
            "skipped",
            "skip",
            "pending",
            "todo",
            "ignored",
            "deselected",
            "xfailed",
        ]);
        let passed = sum(&["passed", "passing", "pass", "xpassed"]);
        // A runner that gives a total counts the failed and the skipped within it.
        let ran = match sum(&["total"]) {
            0 => passed.saturating_add(failed),
            total => passed.saturating_add(total).saturating_sub(skipped),
        };
        (!counts.is_empty()).then_some(Self {
            ran,
            failed,
            skipped,
        })
    }
}

/// Reads `3 failed, 10 passed` or `10 passed | 2 skipped (12)`.
fn listed(list: &str) -> Vec<(&str, u32)> {
    let words: Vec<_> = list
        .split([' ', ',', '|'])
        .filter(|word| !["", "test", "tests"].contains(word))
        .collect();
    let counts = words
        .windows(2)
        .filter_map(|pair| Some((pair[1], pair[0].parse().ok()?)));
    counts
        .filter(|(word, _)| *word != "total")
        .chain([("passed", 0)])
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn summaries_are_added_up() {
        for (output, expected) in [
            (
                "test result: ok. 3 passed; 0 failed; 1 ignored; 0 measured\ntest result: FAILED. 2 passed; 1 failed; 0 ignored;",
                Some((6, 1, 1)),
            ),
            (
                "     Summary [   0.1s] 5 tests run: 4 passed, 1 failed, 2 skipped",
                Some((5, 1, 2)),
            ),
            (
                "===== 1 failed, 48 passed, 2 skipped, 3 warnings in 0.52s =====",
                Some((49, 1, 2)),
            ),
            (
                "\x1b[33m\x1b[1m4 skipped\x1b[0m\x1b[33m in 0.01s\x1b[0m",
                Some((0, 0, 4)),
            ),
            ("no tests ran in 0.01s", Some((0, 0, 0))),
            (
                "Ran 5 tests in 0.001s\r\n\r\nOK (skipped=5)\r\n",
                Some((0, 0, 5)),
            ),
            (
                "Ran 5 tests in 0.001s\n\nFAILED (failures=1, errors=1)",
                Some((5, 2, 0)),
            ),
            (
                "Test Suites: 1 passed, 1 total\nTests:       1 skipped, 7 passed, 8 total",
                Some((7, 0, 1)),
            ),
            (
                " Test Files  2 passed (2)\n      Tests  1 failed | 9 passed (10)",
                Some((10, 1, 0)),
            ),
            (
                "  12 passing (31ms)\n  2 pending\n  1 failing",
                Some((13, 1, 2)),
            ),
            ("  9 tests passed\n  1 test skipped", Some((9, 0, 1))),
            (
                "ℹ tests 4\nℹ pass 3\nℹ fail 0\nℹ skipped 1",
                Some((3, 0, 1)),
            ),
            (
                "ok  \tx/a\t0.01s\nok  \tx/b\t(cached)\nok  \tx/c\t0.01s [no tests to run]",
                Some((2, 0, 0)),
            ),
            ("10 examples, 1 failure, 2 pending", Some((8, 1, 2))),
            (
                "7 runs, 9 assertions, 0 failures, 0 errors, 1 skips",
                Some((6, 0, 1)),
            ),
            (
                "[INFO] Tests run: 2, Failures: 0, Errors: 0, Skipped: 0, Time elapsed: 1 s\n[INFO] Tests run: 2, Failures: 0, Errors: 0, Skipped: 0",
                Some((2, 0, 0)),
            ),
            (
                "Passed!  - Failed:     0, Passed:    12, Skipped:     1, Total:    13",
                Some((12, 0, 1)),
            ),
            ("OK (3 tests, 5 assertions)", Some((3, 0, 0))),
            (
                "ok | 4 passed | 0 failed | 1 ignored (9ms)",
                Some((4, 0, 1)),
            ),
            (
                "100% tests passed, 0 tests failed out of 6",
                Some((6, 0, 0)),
            ),
            ("Compiled 3 files\n3 files passed to the linker", None),
        ] {
            let counts = TestCounts::in_output(output).map(|it| (it.ran, it.failed, it.skipped));
            assert_eq!(counts, expected, "{output}");
        }
        assert!(SUMMARIES.iter().all(|pattern| Regex::new(pattern).is_ok()));
    }
}
