//! Shortens the program's start on Linux, which is a large part of a hook's time.

/// Most hooks end here, before the start-up code of Rust and of the TLS library. The number puts this just after the function that
/// gives `std` the arguments.
// SAFETY: The C library is ready by then, and the function needs nothing else. It starts no thread.
#[used]
#[unsafe(link_section = ".init_array.00100")]
static BEFORE_MAIN: extern "C" fn() = before_main;

extern "C" fn before_main() {
    hcx::exit_if_silent();
}

/// An optimised build calls only these of the system's maths library. With them linked in, it need not be loaded.
macro_rules! link_in {
    ($($name:ident($($argument:ident),+): $float:ty;)+) => {$(
        // SAFETY: Each has the signature and the meaning of the C function that it replaces.
        #[unsafe(no_mangle)]
        extern "C" fn $name($($argument: $float),+) -> $float {
            libm::$name($($argument),+)
        }
    )+};
}

link_in! {
    exp2(x): f64;
    log(x): f64;
    log10(x): f64;
    logf(x): f32;
    pow(x, y): f64;
    powf(x, y): f32;
}
