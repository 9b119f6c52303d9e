//! Whether a file is one that `reads` or `deletes` names. Unlike `paths`, these reach outside the project.

use crate::Pattern;
use crate::matching::fits;

/// The last pattern that matches the file or a folder above it decides, and one that starts with `!` leaves it out.
pub fn are_covered(path: &str, patterns: &[Pattern]) -> bool {
    let deciding = patterns.iter().rfind(|it| {
        matches(
            path,
            it.0.strip_prefix('!').unwrap_or(&it.0),
            it.0.starts_with('!'),
        )
    });
    deciding.is_some_and(|it| !it.0.starts_with('!'))
}

/// A pattern that starts with `/`, `./`, `~` or `$` holds from there. Any other may begin at any depth.
fn matches(path: &str, pattern: &str, is_exception: bool) -> bool {
    let parts = |text| str::split(text, '/').filter(|part| !["", ".", "**"].contains(part));
    let depths = if pattern.starts_with(['/', '~', '$']) || pattern.starts_with("./") {
        1
    } else {
        parts(path).count().max(1)
    };
    // A wildcard in the command may stand for the file, if it spells the start of its name.
    let may_be = |part: &str, wanted: &str| {
        fits(part, wanted)
            || !is_exception && part.find('*').is_some_and(|at| at >= 2) && fits(wanted, part)
    };
    (0..depths).any(|depth| {
        let mut own = parts(path).skip(depth);
        parts(pattern).all(|wanted| {
            own.next()
                .map_or(wanted == "*" && !is_exception, |part| may_be(part, wanted))
        })
    })
}
