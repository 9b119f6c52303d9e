//! Writes the pages in `docs/reference` from the program itself.

mod tools;
