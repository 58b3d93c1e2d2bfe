//! What the text of an unquoted scalar means.

use std::borrow::Cow;

use chrono::{NaiveDate, NaiveTime};
use serde_json::Number;

use super::Tag;

pub fn tag(text: &str) -> Tag {
    match text.as_bytes().first() {
        None => Tag::Null,
        Some(b'0'..=b'9' | b'+' | b'-' | b'.') => numeric_tag(text),
        Some(_) => match text {
            "~" | "null" | "Null" | "NULL" => Tag::Null,
            "true" | "True" | "TRUE" | "false" | "False" | "FALSE" => Tag::Bool,
            _ => Tag::String,
        },
    }
}

fn numeric_tag(text: &str) -> Tag {
    let infinite =
        matches!(text.strip_prefix(['+', '-']).unwrap_or(text), ".inf" | ".Inf" | ".INF");
    if integer(text).is_some() {
        Tag::Int
    } else if infinite || matches!(text, ".nan" | ".NaN" | ".NAN") || float(text).is_some() {
        Tag::Float
    } else if timestamp(text).is_some() {
        Tag::Timestamp
    } else {
        Tag::String
    }
}

/// The booleans of YAML 1.1, which include those of YAML 1.2.
pub fn boolean(text: &str) -> Option<bool> {
    match text {
        "true" | "True" | "TRUE" | "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" => {
            Some(true)
        }
        "false" | "False" | "FALSE" | "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" => {
            Some(false)
        }
        _ => None,
    }
}

fn without_underscores(text: &str) -> Cow<'_, str> {
    if text.contains('_') && !text.starts_with(['_', '.']) {
        text.replace('_', "").into()
    } else {
        text.into()
    }
}

pub fn integer(text: &str) -> Option<Number> {
    let text = without_underscores(text);
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(&text);
    let (radix, digits) = match unsigned.split_at_checked(2) {
        Some(("0x" | "0X", digits)) => (16, digits),
        Some(("0o" | "0O", digits)) => (8, digits),
        Some(("0b" | "0B", digits)) => (2, digits),
        _ if unsigned.starts_with('0') => (8, unsigned),
        _ => (10, unsigned),
    };
    let size = u64::from_str_radix(digits, radix).ok().filter(|_| !digits.starts_with('+'))?;
    if text.starts_with('-') {
        0i64.checked_sub_unsigned(size).map(Number::from)
    } else {
        Some(size.into())
    }
}

/// A whole number comes back as an integer, as it does from a trip through Go's JSON.
pub fn float(text: &str) -> Option<Number> {
    let text = without_underscores(text);
    if !text.bytes().all(|byte| byte.is_ascii_digit() || b"+-.eE".contains(&byte)) {
        return None;
    }
    let value: f64 = text.parse().ok()?;
    let whole = (value.fract() == 0.0).then(|| integer(&value.to_string())).flatten();
    whole.or_else(|| Number::from_f64(value))
}

/// YAML 1.1 reads `12:30:45` as a number in base 60.
pub fn is_sexagesimal(text: &str) -> bool {
    let text = text.strip_prefix(['+', '-']).unwrap_or(text);
    if !text.starts_with(|first: char| first.is_ascii_digit()) {
        return false;
    }
    let digits = |part: &str| part.bytes().all(|byte| byte.is_ascii_digit() || byte == b'_');
    let place = |part: &str| matches!(part.as_bytes(), [b'0'..=b'9'] | [b'0'..=b'5', b'0'..=b'9']);
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let places = whole.split_once(':');
    digits(fraction)
        && places.is_some_and(|(first, rest)| digits(first) && rest.split(':').all(place))
}

/// A date, or a date and a time, in the form of RFC 3339.
pub fn timestamp(text: &str) -> Option<String> {
    if text.find('-') != Some(4) {
        return None;
    }
    let (date, rest) = text.split_at(text.find(['T', 't', ' ']).unwrap_or(text.len()));
    let [year, month, day] = three_numbers(date, '-', 4)?;
    let date = NaiveDate::from_ymd_opt(year.try_into().ok()?, month, day)?;
    let (clock, zone) = match rest.split_at_checked(1) {
        None => ("0:0:0", "Z"),
        Some((" ", clock)) => (clock.trim_start_matches(' '), "Z"),
        Some((_, rest)) => rest.split_at(rest.find(['Z', '+', '-'])?),
    };
    let (clock, fraction) = clock.split_once(['.', ',']).unwrap_or((clock, "0"));
    let [hour, minute, second] = three_numbers(clock, ':', 2)?;
    let time = NaiveTime::from_hms_opt(hour, minute, second)?;
    let zone = match zone.as_bytes() {
        b"Z" | b"+00:00" | b"-00:00" => "Z",
        [b'+' | b'-', b'0'..=b'2', b'0'..=b'9', b':', b'0'..=b'5', b'0'..=b'9'] => zone,
        _ => return None,
    };
    let fraction = Some(fraction).filter(|digits| is_digits(digits))?;
    let fraction = fraction.get(..9).unwrap_or(fraction).trim_end_matches('0');
    let point = if fraction.is_empty() { "" } else { "." };
    Some(format!("{date}T{time}{point}{fraction}{zone}"))
}

fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

fn three_numbers(text: &str, separator: char, first_width: usize) -> Option<[u32; 3]> {
    let mut parts = text.splitn(3, separator);
    let mut next =
        |width| parts.next().filter(|part| part.len() <= width && is_digits(part))?.parse().ok();
    Some([next(first_width)?, next(2)?, next(2)?])
}
