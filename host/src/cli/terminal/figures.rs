//! Counts and times as people read them. The exact figures are in `--json`.

use crate::domain::Timestamp;
use crate::os::clock;

/// Such as `950`, `24K` or `1.2M`.
pub fn count(number: u64) -> String {
    let units = [(1e9, "B"), (1e6, "M"), (1e3, "K")];
    let Some((size, unit)) = units
        .into_iter()
        .find(|(size, _)| number as f64 >= size * 0.9995)
    else {
        return number.to_string();
    };
    let scaled = number as f64 / size;
    let digits = format!("{scaled:.*}", usize::from(scaled < 99.95));
    format!("{}{unit}", digits.trim_end_matches(".0"))
}

pub fn duration(seconds: u64) -> String {
    match seconds {
        0..60 => format!("{seconds} s"),
        60..7_200 => format!("{} min", seconds / 60),
        7_200..172_800 => format!("{} h", seconds / 3_600),
        _ => format!("{} days", seconds / 86_400),
    }
}

/// `time` is in RFC 3339.
pub fn ago(time: &str) -> String {
    match clock::now().seconds_since(Timestamp::parse(time).unwrap_or_default()) {
        0..60 => "just now".into(),
        seconds => format!("{} ago", duration(seconds)),
    }
}

/// Such as `in 2 h`. `time` is in RFC 3339.
pub fn from_now(time: &str) -> String {
    match Timestamp::parse(time)
        .unwrap_or_default()
        .seconds_since(clock::now())
    {
        0 => "now".into(),
        seconds => format!("in {}", duration(seconds)),
    }
}

/// Such as `1 file` or `3 files`.
pub fn plural(number: u32, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    #[test]
    fn counts_keep_three_digits() {
        for (number, expected) in [
            (999, "999"),
            (1_000, "1K"),
            (24_049, "24K"),
            (650_400, "650K"),
            (999_600, "1M"),
            (1_240_000, "1.2M"),
        ] {
            assert_eq!(super::count(number), expected);
        }
    }
}
