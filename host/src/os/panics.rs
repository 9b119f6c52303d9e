//! Turns a panic into an error that says where it happened, so that a request is answered even after a bug.

use crate::domain::Error;
use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

thread_local! {
    static LAST_PANIC: Cell<Option<Error>> = const { Cell::new(None) };
}

/// Runs `work`. If it panics, any transaction that it had open is rolled back as it unwinds.
pub fn catch_panic<T, E: From<Error>>(work: impl FnOnce() -> Result<T, E>) -> Result<T, E> {
    static HOOK: Once = Once::new();
    // Only a panic hook is told the location.
    HOOK.call_once(|| {
        let print = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            let source = info.location().map(ToString::to_string).unwrap_or_default();
            LAST_PANIC.set(Some(Error::internal(
                info.payload_as_str().unwrap_or("a panic"),
                source,
            )));
            print(info);
        }));
    });
    panic::catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| {
        Err(LAST_PANIC
            .take()
            .unwrap_or_else(|| Error::internal("a panic", "another thread"))
            .into())
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::{Code, Result};

    #[test]
    fn a_bug_names_its_source_and_does_not_blame_the_ledger() {
        let panics = || -> Result<u8> { panic!("out of range") };
        let misreads = || -> Result<u8> { Ok(serde_json::from_str("{}")?) };
        for outcome in [catch_panic(panics), catch_panic(misreads)] {
            let error = outcome.unwrap_err();
            assert_eq!(error.code, Code::InternalError);
            assert!(error.is_fault());
            assert!(error.message.contains(file!()), "{error}");
            assert!(!error.to_string().contains("backup"), "{error}");
        }
    }
}
