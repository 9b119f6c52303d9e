//! The limits that every call into a component runs under.

use std::sync::{Arc, LazyLock, Mutex, PoisonError, mpsc};
use std::time::{Duration, Instant};

use wasmtime::component::Instance;
use wasmtime::{Config, Engine, Store, StoreLimitsBuilder, Trap, UpdateDeadline};

use super::v1::{Facts, Guest, Linked, Sandbox};

const BASE_FUEL: u64 = 1_000_000_000;
const FUEL_PER_INPUT_BYTE: u64 = 4_000;
/// Fuel does not count time spent in the host's getters, so there is a deadline too.
const DEADLINE: Duration = Duration::from_secs(1);
const MEMORY_BYTES: usize = 64 << 20;
const REPLY_BYTES: usize = 1 << 20;
/// The watchdog sleeps at least this long at a time, so that a busy server does not wake it for every call.
const TICK: Duration = Duration::from_millis(100);
/// A memory never shrinks, so an instance is dropped after a large input, and after this many calls.
const MAX_REUSES: u32 = 1_000;
const MAX_BYTES_FOR_REUSE: usize = 16 << 10;

/// The idle instances of a built-in, each with how often it has been asked. Making one takes longer than asking it. The built-ins keep
/// no state, while a team's own component always gets a fresh instance.
#[derive(Default)]
pub struct Spares(Mutex<Vec<(Store<Sandbox>, Instance, u32)>>);

pub fn engine() -> wasmtime::Result<&'static Engine> {
    static ENGINE: LazyLock<wasmtime::Result<Engine>> = LazyLock::new(|| {
        let mut config = Config::new();
        config.consume_fuel(true).epoch_interruption(true);
        // By default each memory reserves 4 GiB of address space, which fails under `ulimit -v`.
        config
            .memory_reservation(MEMORY_BYTES as u64)
            .memory_guard_size(64 << 10)
            .memory_reservation_for_growth(0);
        // A hook loads a component to call it once, so whatever only pays off later is left out.
        config
            .memory_init_cow(false)
            .generate_address_map(false)
            .native_unwind_info(false)
            .wasm_backtrace_max_frames(None);
        Engine::new(&config)
    });
    ENGINE
        .as_ref()
        .map_err(|cause| wasmtime::format_err!("{cause:#}"))
}

/// One thread, which ticks the epoch at each deadline that it is sent, and otherwise sleeps.
pub fn watchdog() -> wasmtime::Result<&'static mpsc::Sender<Instant>> {
    static WATCHDOG: LazyLock<wasmtime::Result<mpsc::Sender<Instant>>> = LazyLock::new(|| {
        let engine = engine()?;
        let (sender, deadlines) = mpsc::channel::<Instant>();
        std::thread::Builder::new().spawn(move || {
            for deadline in deadlines {
                if let Some(left) = deadline.checked_duration_since(Instant::now()) {
                    std::thread::sleep(left.max(TICK));
                }
                engine.increment_epoch();
            }
        })?;
        Ok(sender)
    });
    WATCHDOG
        .as_ref()
        .map_err(|cause| wasmtime::format_err!("{cause:#}"))
}

/// Runs `call` on one of `spares` or else a fresh instance, and also returns the fuel that it used. An error says in plain words what stopped it.
pub fn run<T>(
    component: &Linked,
    spares: Option<&Spares>,
    facts: Arc<Facts>,
    settings: String,
    input_bytes: usize,
    call: impl FnOnce(&mut Guest) -> wasmtime::Result<T>,
) -> (Result<T, String>, u64) {
    let linked = &component.instance;
    let limits = StoreLimitsBuilder::new()
        .memory_size(MEMORY_BYTES)
        .memories(4)
        .instances(100)
        .tables(8)
        .table_elements(100_000)
        .trap_on_grow_failure(true)
        .build();
    let sandbox = Sandbox {
        facts,
        patterns: Default::default(),
        command_line: None,
        asked: vec![],
        settings,
        limits,
    };
    let idle = || spares.map(|spares| spares.0.lock().unwrap_or_else(PoisonError::into_inner));
    let (mut store, mut instance, uses) = match idle().and_then(|mut idle| idle.pop()) {
        Some((mut store, instance, uses)) => {
            *store.data_mut() = sandbox;
            (store, Some(instance), uses)
        }
        None => (Store::new(linked.engine(), sandbox), None, 0),
    };
    store.limiter(|sandbox| &mut sandbox.limits);
    store.set_hostcall_fuel(REPLY_BYTES);
    let started = Instant::now();
    // The epoch is shared, so a tick may be meant for another call.
    store.set_epoch_deadline(1);
    store.epoch_deadline_callback(move |_| {
        Ok(if started.elapsed() < DEADLINE {
            UpdateDeadline::Continue(1)
        } else {
            UpdateDeadline::Interrupt
        })
    });
    let fuel = BASE_FUEL + FUEL_PER_INPUT_BYTE * input_bytes as u64;
    let attempt = || {
        watchdog()?.send(started + DEADLINE)?;
        store.set_fuel(fuel)?;
        let instance =
            *instance.insert(instance.map_or_else(|| linked.instantiate(&mut store), Ok)?);
        call(&mut Guest {
            linked,
            store: &mut store,
            instance,
        })
    };
    let outcome = attempt().map_err(|cause| match cause.downcast_ref::<Trap>() {
        Some(Trap::OutOfFuel) => "it ran out of fuel".into(),
        Some(Trap::Interrupt) => format!("it ran for more than {DEADLINE:?}"),
        Some(Trap::StackOverflow) => "it overflowed its stack".into(),
        Some(Trap::UnreachableCodeReached) => "it panicked".into(),
        _ => cause.root_cause().to_string(),
    });
    let used = fuel - store.get_fuel().unwrap_or(fuel);
    let is_reusable = outcome.is_ok() && uses < MAX_REUSES && input_bytes <= MAX_BYTES_FOR_REUSE;
    if let Some((mut idle, instance)) = idle().zip(instance).filter(|_| is_reusable) {
        idle.push((store, instance, uses + 1));
    }
    (outcome, used)
}
