//! The other end of [`super::relay`]: threads in `hcx mcp` that decide for the hooks of the same Codex.
//!
//! Codex starts an MCP server for each of its threads. One of them is the resident, and another takes over when that ends.

use std::fs::{self, File};
use std::io::{self, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread::Builder;
use std::time::Duration;

use super::relay::{self, Address, MAX_BYTES, NO_OPINION, TAKEN, TIME_TO_TAKE};
use crate::client::hooks::invocation::Invocation;
use crate::client::hooks::records::Records;
use crate::client::hooks::{decide, turns};
use crate::config::Environment;
use crate::domain::HookKind;
use crate::hosts::Host;
use crate::os::panics::catch_panic;
use crate::os::socket::{self, UnixListener, UnixStream};
use crate::os::{files, process};

const THREADS: usize = 4;
/// In a user's first session there is no home yet, so this often it is looked for.
const HOME_INTERVAL: Duration = Duration::from_secs(1);

struct Resident {
    host: &'static dyn Host,
    environment: Environment,
    listener: UnixListener,
    lock: File,
    /// This program's path, and which file was there when it started.
    program: (PathBuf, Option<(u64, u64)>),
}

/// Returns at once. A failure only leaves the hooks to decide by themselves.
pub fn start(host: &'static dyn Host, environment: Environment) {
    _ = Builder::new().spawn(move || match Resident::take_over(host, environment) {
        Ok(resident) => {
            let resident = Arc::new(resident);
            for _ in 1..THREADS {
                let resident = resident.clone();
                _ = Builder::new().spawn(move || resident.serve());
            }
            resident.serve();
        }
        Err(cause) => tracing::debug!("hooks are not served: {cause}"),
    });
}

impl Resident {
    /// Waits for as long as another process is the resident.
    fn take_over(host: &'static dyn Host, environment: Environment) -> io::Result<Self> {
        let program = process::own_program().map_err(io::Error::other)?;
        let program = (program.clone(), files::identity(&program));
        let home = &environment.home;
        let address = Address::of_this_process(home);
        // Making the home here would hide from the hooks that it has been lost.
        while !home.root.exists() {
            std::thread::sleep(HOME_INTERVAL);
        }
        files::create_folder(&home.residents()).map_err(io::Error::other)?;
        let lock = loop {
            let lock = File::create(&address.lock)?;
            lock.lock()?;
            // Another process may have swept it away before it was locked.
            if address.lock.exists() {
                break lock;
            }
        };
        _ = fs::remove_file(&address.socket);
        let listener = UnixListener::bind(&address.socket)?;
        sweep(&home.residents());
        Ok(Self {
            host,
            environment,
            listener,
            lock,
            program,
        })
    }

    fn serve(&self) {
        for connection in self.listener.incoming() {
            match connection {
                Ok(stream) => _ = self.answer(stream),
                // The process is out of descriptors or memory, and trying again at once would spin.
                Err(_) => std::thread::sleep(TIME_TO_TAKE),
            }
        }
    }

    /// Hanging up before `TAKEN` leaves the event to the hook.
    fn answer(&self, mut stream: UnixStream) -> io::Result<()> {
        // macOS refuses this if the hook has hung up, and then no read waits.
        _ = stream.set_read_timeout(Some(TIME_TO_TAKE));
        let (path, identity) = &self.program;
        let has_been_upgraded = files::identity(path) != *identity;
        if has_been_upgraded || !socket::receives_writable(&stream, &self.lock)? {
            return Ok(());
        }
        let input = self
            .host
            .decode(&mut BufReader::new(&stream).take(MAX_BYTES as u64))
            .map_err(io::Error::other)?;
        if input.event().is_none() && input.unrecorded_response().is_none() {
            return stream.write_all(&[&[TAKEN], NO_OPINION].concat());
        }
        let Some(hook) = Invocation::of(input, ".".as_ref()).filter(is_for_the_resident) else {
            return Ok(());
        };
        let records = Records::read(&self.environment.home, &hook.event).ok();
        if records
            .as_ref()
            .is_some_and(|it| turns::is_needed(&hook, it))
        {
            return Ok(());
        }
        // This fails if the hook has given up, and is deciding by itself.
        stream.write_all(&[TAKEN])?;
        let outcome: relay::Outcome =
            catch_panic(|| decide::decide(&self.environment, &hook, records));
        match outcome {
            Ok(verdict) if verdict.is_empty() => stream.write_all(NO_OPINION),
            outcome => stream.write_all(&serde_json::to_vec(&outcome)?),
        }
    }
}

/// A session's start may compile, and a prompt may load the embedding model, which would both leave the resident larger. At a
/// session's end, Codex is about to end the resident.
fn is_for_the_resident(hook: &Invocation) -> bool {
    !matches!(
        hook.event.kind,
        HookKind::SessionStart(_) | HookKind::RootPrompt | HookKind::SessionEnd
    )
}

/// Codex kills its MCP servers, so each resident removes the files of those that have ended.
fn sweep(folder: &Path) {
    let paths = folder
        .read_dir()
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path());
    for address in paths
        .filter(|path| path.extension().is_some())
        .map(Address::of_lock)
    {
        if let Ok(lock) = File::open(&address.lock)
            && lock.try_lock().is_ok()
        {
            _ = fs::remove_file(address.socket);
            _ = fs::remove_file(address.lock);
        }
    }
}
