//! What the README's first command costs, from cold. The crates have already been downloaded.

use std::process::Command;

use crate::report;
use crate::support::Ran;

pub fn from_cold() {
    let scratch = tempfile::tempdir_in("/var/tmp").unwrap();
    let mut install = Command::new("/usr/bin/time");
    install
        .args(["-f", "%U %S", "cargo", "install", "--quiet", "--frozen"])
        .args(["--path", env!("CARGO_MANIFEST_DIR"), "--root"])
        .arg(scratch.path())
        .env("CARGO_TARGET_DIR", scratch.path().join("target"));
    let ran = Ran::of(&mut install, b"");
    assert_eq!(ran.code, Some(0), "{}", ran.stderr);

    let seconds = ran.stderr.lines().last().unwrap().split(' ');
    let minutes = seconds.map(|it| it.parse::<f64>().unwrap()).sum::<f64>() / 60.0;
    let bytes = scratch.path().join("bin/hcx").metadata().unwrap().len();
    report(
        "`cargo install`, from cold",
        format!(
            "{minutes:.1} CPU-minutes, for a program of {} MB",
            bytes / 1_000_000
        ),
        Some(("≤ 14", minutes <= 14.0)),
    );
}
