//! What a release stored or built still opens and runs.

mod stored_1;
mod stored_2;
