//! Points the person to the inbox, at the moment when the host hands back to them.

use super::list;
use crate::domain::Result;
use crate::engine::Context;

const MAX_TITLES: usize = 3;

pub fn notice(cx: &Context) -> Result<Option<String>> {
    let items = list::of_work(cx)?;
    let titles = Vec::from_iter(
        items
            .iter()
            .take(MAX_TITLES)
            .map(|item| item.title.as_str()),
    );
    Ok((!items.is_empty()).then(|| format!("{}. See `hcx inbox`.", titles.join(". "))))
}
