use std::borrow::Cow;

use super::{Error, Problem};

const BOM: char = '\u{feff}';

/// The text of a file as editors and shells save it: UTF-8 or UTF-16, with or without a byte
/// order mark, with either line ending.
pub fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, Error> {
    let mut text = match bytes {
        [0xff, 0xfe, ..] | [1..=0x7f, 0, ..] => utf16(bytes, u16::from_le_bytes)?.into(),
        [0xfe, 0xff, ..] | [0, 1..=0x7f, ..] => utf16(bytes, u16::from_be_bytes)?.into(),
        _ => Cow::Borrowed(str::from_utf8(bytes).map_err(|error| {
            invalid_after(bytes.get(..error.valid_up_to()).unwrap_or_default())
        })?),
    };
    if memchr::memchr(b'\r', text.as_bytes()).is_some() {
        text = text.replace("\r\n", "\n").into();
    }
    // Files joined with `cat` have a mark at the start of each part.
    if memchr::memmem::find(text.as_bytes(), "\u{feff}".as_bytes()).is_some() {
        text = text.split_inclusive('\n').map(|line| line.trim_start_matches(BOM)).collect();
    }
    Ok(text)
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<String, Error> {
    let (pairs, rest) = bytes.as_chunks();
    let mut text = String::with_capacity(pairs.len());
    for character in char::decode_utf16(pairs.iter().copied().map(unit)) {
        text.push(character.map_err(|_| invalid_after(text.as_bytes()))?);
    }
    if rest.is_empty() { Ok(text) } else { Err(invalid_after(text.as_bytes())) }
}

fn invalid_after(valid: &[u8]) -> Error {
    let line = memchr::memchr_iter(b'\n', valid).count() + 1;
    Error { line: line.try_into().unwrap_or(u32::MAX), problem: Problem::Encoding }
}
