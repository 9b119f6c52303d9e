//! Does ahead of time what a program that starts before every tool call would otherwise repeat.

use std::path::Path;
use std::{env, fs, io};

use sha2::{Digest, Sha256};

const POLICIES: &str = "host/assets/policies";
const LAYOUT: &str = "host/src/quick_start.ld";

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=build.rs");
    link_for_a_quick_start();
    hash_built_in_policies()
}

fn link_for_a_quick_start() {
    let is = |variable: &str, value: &str| env::var(variable).is_ok_and(|it| it == value);
    // At a fixed address, the loader need not patch a megabyte of pointers at each start.
    if is("CARGO_CFG_TARGET_OS", "linux") && is("CARGO_CFG_TARGET_ENV", "gnu") {
        println!("cargo::rustc-link-arg-bins=-no-pie");
        // With the unwinder linked in, the loader has one library less to map.
        println!("cargo::rustc-link-lib=static:-bundle,+whole-archive=gcc_eh");
        // Other builds may use a linker that reads no scripts.
        if is_for_a_package() {
            let root = env::var("CARGO_MANIFEST_DIR").unwrap_or_default();
            println!("cargo::rerun-if-changed={LAYOUT}");
            println!("cargo::rustc-link-arg-bins=-T{root}/{LAYOUT}");
        }
    }
}

/// Cargo names the profile only in the path, which ends in `dist/build/hcx-HASH/out`.
fn is_for_a_package() -> bool {
    let out = env::var("OUT_DIR").unwrap_or_default();
    let profile = Path::new(&out).ancestors().nth(3);
    profile.is_some_and(|folder| folder.ends_with("dist"))
}

/// Writes `NAME.sha256` for each `NAME.wasm`. A component's compiled code is found by its digest.
fn hash_built_in_policies() -> io::Result<()> {
    println!("cargo::rerun-if-changed={POLICIES}");
    let out = env::var("OUT_DIR").map_err(io::Error::other)?;
    fs::read_dir(POLICIES)?.try_for_each(|entry| {
        let entry = entry?;
        let target = Path::new(&out).join(entry.file_name());
        fs::write(
            target.with_extension("sha256"),
            Sha256::digest(fs::read(entry.path())?),
        )
    })
}
