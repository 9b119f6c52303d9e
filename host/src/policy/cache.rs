//! Compiles each component once per machine, and links it once per process.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use wasmtime::Engine;
use wasmtime::component::Component;

use super::{sandbox, v1};
use crate::config::{BUILT_IN, Home, LOOP_BREAKER, PolicySource, RULES};
use crate::domain::Digest;
use crate::os::files;

fn linked() -> MutexGuard<'static, HashMap<Digest, v1::Linked>> {
    static LINKED: LazyLock<Mutex<HashMap<Digest, v1::Linked>>> = LazyLock::new(Mutex::default);
    LINKED.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A cache file is the CRC-32 of the native code, then the code.
fn path(folder: &Path, engine: &Engine, digest: Digest) -> PathBuf {
    let mut compatibility = DefaultHasher::new();
    engine
        .precompile_compatibility_hash()
        .hash(&mut compatibility);
    folder.join(format!("{digest}-{:016x}", compatibility.finish()))
}

/// The component with this digest, if it has been compiled and its cache file is whole.
pub fn find(folder: &Path, digest: Digest) -> Option<v1::Linked> {
    // Held throughout, so that a second thread waits for this load and does not repeat it.
    let mut linked = linked();
    if let Some(known) = linked.get(&digest) {
        return Some(known.clone());
    }
    let engine = sandbox::engine().ok()?;
    let path = path(folder, engine, digest);
    let cached = std::fs::read(&path).ok()?;
    let Some((_, code)) = cached
        .split_first_chunk()
        .filter(|(checksum, code)| crc32fast::hash(code).to_le_bytes() == **checksum)
    else {
        // With the file gone, the next hook knows to have it compiled again.
        _ = std::fs::remove_file(&path);
        return None;
    };
    // SAFETY: wasmtime runs these bytes unchecked, so they must be its own output. They are in the home,
    // which agents cannot write, and the checksum shows that they are still as `compile` wrote them.
    #[expect(unsafe_code)]
    let component = unsafe { Component::deserialize(engine, code) }.ok()?;
    Some(
        linked
            .entry(digest)
            .insert_entry(v1::link(&component).ok()?)
            .get()
            .clone(),
    )
}

/// `digest` is that of `wasm`.
pub fn compile(folder: &Path, wasm: &[u8], digest: Digest) -> wasmtime::Result<v1::Linked> {
    let engine = sandbox::engine()?;
    // The first eight bytes are the same in every core module.
    wasmtime::ensure!(
        !wasm.starts_with(b"\0asm\x01\0\0\0"),
        "it is a core WebAssembly module, not a component"
    );
    let component = Component::from_binary(engine, wasm)?;
    let ready = v1::link(&component)?;
    let code = component.serialize()?;
    let names: Vec<_> = ready.gates.iter().map(|gate| gate.name()).collect();
    let stored = files::store(
        &gates_path(folder, digest),
        serde_json::json!(names).to_string(),
    )
    .and_then(|()| {
        files::store(
            &path(folder, engine, digest),
            [&crc32fast::hash(&code).to_le_bytes()[..], &code].concat(),
        )
    });
    if let Err(error) = stored {
        tracing::debug!("a compiled policy was not cached: {error}");
    }
    linked().insert(digest, ready.clone());
    Ok(ready)
}

/// Compiles the built-ins that have these digests. A failure is reported by whoever next asks the component.
pub fn compile_built_ins(home: &Home, digests: &[Digest]) {
    for (_, source) in BUILT_IN.iter().chain([&RULES]) {
        if let PolicySource::BuiltIn { wasm, .. } = source
            && digests.contains(&source.digest())
        {
            _ = compile(&home.policy_cache(), wasm, source.digest());
        }
    }
}

pub fn is_compiled(home: &Home, digest: Digest) -> bool {
    sandbox::engine().is_ok_and(|engine| path(&home.policy_cache(), engine, digest).exists())
}

fn gates_path(folder: &Path, digest: Digest) -> PathBuf {
    folder.join(format!("{digest}.gates"))
}

/// The gates of a compiled component. They are noted when it is compiled, so that a call on another
/// gate need not read it.
pub fn gates(folder: &Path, digest: Digest) -> Option<Vec<v1::Gate>> {
    let names: Vec<String> =
        serde_json::from_slice(&std::fs::read(gates_path(folder, digest)).ok()?).ok()?;
    names.iter().map(|name| v1::Gate::named(name)).collect()
}

/// Links these built-ins ahead of their use, if they are compiled, and compiles nothing.
pub fn preload(home: &Home, gates: &[v1::Gate]) {
    for (name, source) in &BUILT_IN {
        if let PolicySource::BuiltIn {
            gates: exported,
            sha256,
            ..
        } = source
            && gates.iter().any(|it| exported.contains(&it.name()))
            && !LOOP_BREAKER.contains(name)
        {
            find(&home.policy_cache(), *sha256);
            _ = sandbox::watchdog();
        }
    }
}
