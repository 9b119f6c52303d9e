//! Writes the pages in `docs/reference` from the program itself.

mod commands;
mod settings;
mod tools;

/// UPDATE_DOCS=1 rewrites the page.
fn assert_current(name: &str, page: &str) {
    let path = format!("{}/docs/reference/{name}.md", env!("CARGO_MANIFEST_DIR"));
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(&path, page).unwrap();
    }
    assert!(
        std::fs::read_to_string(&path).unwrap() == page,
        "{path} is out of date: run with UPDATE_DOCS=1"
    );
}
