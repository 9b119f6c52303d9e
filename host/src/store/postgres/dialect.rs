//! Turns the store's statements and values into PostgreSQL's, and its rows back.

use std::borrow::Cow;

use tokio_postgres::types::{ToSql, Type};

use crate::domain::{Error, Result};
use crate::store::sql::{FromValue, Row, Value, damaged};

/// PostgreSQL's text cannot hold a NUL. So a NUL is stored as this character twice, and this character as itself and
/// the next one. JSON holds neither unescaped, so documents are stored as they are.
const ESCAPE: char = '\u{1}';

/// Rewrites a statement's parameters as `$1`, `$2` and so on, and drops its index hints. Also returns which of the given
/// values each of those stands for.
pub fn translate(sql: &str) -> (String, Vec<usize>) {
    let mut pieces = sql.split('?');
    let mut translated = pieces.next().unwrap_or_default().to_owned();
    let mut used = Vec::new();
    for piece in pieces {
        let rest = piece.trim_start_matches(|c: char| c.is_ascii_digit());
        let number: Option<usize> = piece[..piece.len() - rest.len()].parse().ok();
        let index = number.map_or(used.len(), |number| number - 1);
        let place = used
            .iter()
            .position(|&earlier| earlier == index)
            .unwrap_or_else(|| {
                used.push(index);
                used.len() - 1
            });
        translated += &format!("${}{rest}", place + 1);
    }
    if let Some((before, hinted)) = translated.split_once(" INDEXED BY ") {
        translated = format!(
            "{before}{}",
            hinted.trim_start_matches(|c: char| !c.is_whitespace())
        );
    }
    (translated, used)
}

/// Gives a value the type that PostgreSQL has inferred for its parameter.
pub fn encode<'a>(value: &'a Value, wanted: &Type) -> Result<Box<dyn ToSql + 'a>> {
    fn number<T: FromValue + ToSql + 'static>(value: &Value) -> Option<Box<dyn ToSql>> {
        Some(Box::new(Option::<T>::from_value(value)?))
    }
    let encoded: Option<Box<dyn ToSql>> = match (wanted, value) {
        (&Type::INT8, _) => number::<i64>(value),
        (&Type::INT4, _) => number::<i32>(value),
        (&Type::BOOL, _) => number::<bool>(value),
        (&Type::FLOAT4, _) => number::<f32>(value),
        (&Type::TEXT, Value::Text(text)) => Some(Box::new(escape(text))),
        (&Type::TEXT, Value::Null) => Some(Box::new(None::<&str>)),
        (&Type::BYTEA, Value::Bytes(bytes)) => Some(Box::new(bytes.as_ref())),
        _ => None,
    };
    encoded.ok_or_else(|| Error::internal(format!("a parameter is no {wanted}"), "a query"))
}

pub fn decode(row: &tokio_postgres::Row) -> Result<Row<'_>> {
    let values = row.columns().iter().enumerate().map(|(index, column)| {
        let value = match *column.type_() {
            Type::INT8 => row.try_get::<_, Option<i64>>(index)?.map(Value::Integer),
            Type::INT4 => row
                .try_get::<_, Option<i32>>(index)?
                .map(|it| Value::Integer(it.into())),
            Type::BOOL => row
                .try_get::<_, Option<bool>>(index)?
                .map(|it| Value::Integer(it.into())),
            Type::FLOAT4 => row
                .try_get::<_, Option<f32>>(index)?
                .map(|it| Value::Real(it.into())),
            Type::BYTEA => row
                .try_get::<_, Option<&[u8]>>(index)?
                .map(|it| Value::Bytes(it.into())),
            _ => row
                .try_get::<_, Option<&str>>(index)?
                .map(|it| Value::Text(unescape(it))),
        };
        Ok(value.unwrap_or(Value::Null))
    });
    values
        .collect::<Result<_, tokio_postgres::Error>>()
        .map(Row)
        .map_err(damaged)
}

fn escape(text: &str) -> Cow<'_, str> {
    if !text.contains('\0') && !text.contains(ESCAPE) {
        return text.into();
    }
    text.replace(ESCAPE, "\u{1}\u{2}")
        .replace('\0', "\u{1}\u{1}")
        .into()
}

fn unescape(text: &str) -> Cow<'_, str> {
    if !text.contains(ESCAPE) {
        return text.into();
    }
    text.replace("\u{1}\u{1}", "\0")
        .replace("\u{1}\u{2}", "\u{1}")
        .into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parameters_are_numbered_as_they_are_used() {
        for (written, translated, used) in [
            ("a = ? AND b = ?", "a = $1 AND b = $2", &[0, 1][..]),
            (
                "a = ?3 OR ?3 IS NULL LIMIT ?10",
                "a = $1 OR $1 IS NULL LIMIT $2",
                &[2, 9],
            ),
            (
                "FROM t INDEXED BY t_by_a\n WHERE true",
                "FROM t\n WHERE true",
                &[],
            ),
        ] {
            assert_eq!(translate(written), (translated.into(), used.to_vec()));
        }
    }

    proptest::proptest! {
        #[test]
        fn any_text_is_stored_with_no_nul_and_comes_back(text in "[\\x00-\\x02aé]{0,8}") {
            let stored = escape(&text);
            assert!(!stored.contains('\0'));
            assert_eq!(unescape(&stored), text);
        }
    }
}
