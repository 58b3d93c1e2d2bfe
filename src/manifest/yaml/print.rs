//! Lays values out as kubectl and kustomize do.

use serde_json::{Map, Number, Value};

use super::Style;
use super::write::{Writer, style_for};

const WIDTH: usize = 80;
const LONGEST_SIMPLE_KEY: usize = 128;

/// One document for each value, with `---` between them.
pub fn print<'a>(values: impl IntoIterator<Item = &'a Value>) -> String {
    print_in(values, Keys::Natural)
}

/// The same, with the keys in the order of their bytes.
pub fn print_with_keys_as_bytes(value: &Value) -> String {
    print_in([value], Keys::Bytes)
}

#[derive(Clone, Copy)]
enum Keys {
    Natural,
    Bytes,
}

fn print_in<'a>(values: impl IntoIterator<Item = &'a Value>, keys: Keys) -> String {
    let mut writer = Writer::new(WIDTH);
    for (index, document) in values.into_iter().enumerate() {
        if index > 0 {
            writer.out.push_str("---");
            writer.line(0);
        }
        let nested = document.is_object() || document.is_array();
        value(&mut writer, keys, document, if nested { 0 } else { 2 });
        writer.line(0);
    }
    writer.out
}

/// Whether [`print`] writes this text without quotes.
pub fn prints_plain(text: &str) -> bool {
    style_for(text) == Style::Plain
}

/// Writes from where the line has got to; later lines start at `indent`.
fn value(writer: &mut Writer, keys: Keys, node: &Value, indent: usize) {
    match node {
        Value::Null => writer.out.push_str("null"),
        Value::Bool(flag) => writer.out.push_str(if *flag { "true" } else { "false" }),
        Value::Number(amount) => writer.out.push_str(&number(amount)),
        Value::String(text) => writer.scalar(text, style_for(text), indent),
        Value::Array(items) if items.is_empty() => writer.out.push_str("[]"),
        Value::Object(object) if object.is_empty() => writer.out.push_str("{}"),
        Value::Array(items) => {
            for (index, item) in items.iter().enumerate() {
                if index > 0 {
                    writer.line(indent);
                }
                writer.out.push_str("- ");
                value(writer, keys, item, indent + 2);
            }
        }
        Value::Object(object) => {
            for (index, (key, child)) in sorted(object, keys).into_iter().enumerate() {
                if index > 0 {
                    writer.line(indent);
                }
                entry(writer, keys, key, child, indent);
            }
        }
    }
}

fn entry(writer: &mut Writer, keys: Keys, key: &str, child: &Value, indent: usize) {
    let style = if key == "<<" { Style::Double } else { style_for(key) };
    if key.len() > LONGEST_SIMPLE_KEY || (style != Style::Plain && key.contains('\n')) {
        writer.out.push_str("? ");
        writer.scalar(key, style, indent + 2);
        writer.line(indent);
        writer.out.push_str(": ");
        return value(writer, keys, child, indent + 2);
    }
    writer.key(key, style);
    writer.out.push(':');
    let own_lines = match child {
        Value::Array(items) if !items.is_empty() => Some(indent),
        Value::Object(object) if !object.is_empty() => Some(indent + 2),
        _ => None,
    };
    match own_lines {
        Some(indent) => writer.line(indent),
        None => writer.out.push(' '),
    }
    value(writer, keys, child, own_lines.unwrap_or(indent + 2));
}

/// Go's shortest form, which takes an exponent below 1e-4 and from 1e6 up.
pub fn number(number: &Number) -> String {
    let Some(float) = number.as_f64().filter(|_| number.is_f64()) else {
        return number.to_string();
    };
    let scientific = format!("{float:e}");
    let parts =
        scientific.split_once('e').and_then(|(digits, power)| Some((digits, power.parse().ok()?)));
    match parts {
        Some((digits, power @ (..-4i32 | 6..))) => format!("{digits}e{power:+03}"),
        _ => float.to_string(),
    }
}

fn sorted(object: &Map<String, Value>, keys: Keys) -> Vec<(&String, &Value)> {
    let mut entries: Vec<_> = object.iter().collect();
    match keys {
        Keys::Natural => merge_sort(&mut entries),
        Keys::Bytes => entries.sort_by_key(|(key, _)| *key),
    }
    entries
}

/// The order is not a total one, and `sort_by` may panic on such.
fn merge_sort(entries: &mut [(&String, &Value)]) {
    if entries.is_sorted_by(|a, b| !comes_before(b.0, a.0)) {
        return;
    }
    let (left, right) = entries.split_at_mut(entries.len() / 2);
    merge_sort(left);
    merge_sort(right);
    let (mut merged, mut right) = (Vec::new(), right.iter().copied().peekable());
    for entry in left {
        merged.extend(std::iter::from_fn(|| right.next_if(|other| comes_before(other.0, entry.0))));
        merged.push(*entry);
    }
    merged.extend(right);
    entries.copy_from_slice(&merged);
}

/// Letters sort after other characters, and runs of digits by their value.
fn comes_before(a: &str, b: &str) -> bool {
    let difference = a.char_indices().zip(b.chars()).find(|((_, x), y)| x != y);
    let Some(((at, x), y)) = difference else { return a.len() < b.len() };
    match (x.is_alphabetic(), y.is_alphabetic()) {
        (true, true) => x < y,
        (false, false) => {
            let mut shared_digits = a[..at].bytes().rev().take_while(u8::is_ascii_digit);
            let mid_number = (x == '0' || y == '0') && shared_digits.any(|digit| digit != b'0');
            let run = |text: &str| {
                let digits = text.bytes().skip(at).take_while(u8::is_ascii_digit);
                digits.fold((i64::from(mid_number), 0), |(sum, length), digit| {
                    (sum.wrapping_mul(10).wrapping_add((digit - b'0').into()), length + 1)
                })
            };
            (run(a), x) < (run(b), y)
        }
        (_, second_is_letter) => second_is_letter,
    }
}
