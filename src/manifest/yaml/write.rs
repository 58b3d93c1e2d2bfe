//! Writes text as a YAML scalar: which style can hold it, and where its lines fold.

use std::fmt::Write as _;

use super::{Style, Tag, resolve};

/// The plainest style in which every YAML reader, of version 1.1 too, finds this very text.
pub fn style_for(text: &str) -> Style {
    if memchr::memchr(b'\n', text.as_bytes()).is_some() {
        return fitting(Style::Literal, text);
    }
    let ambiguous = resolve::tag(text) != Tag::String
        || resolve::boolean(text).is_some()
        || resolve::is_sexagesimal(text);
    if ambiguous { Style::Double } else { fitting(Style::Plain, text) }
}

/// `wanted`, or the next style that can hold the text.
pub fn fitting(wanted: Style, text: &str) -> Style {
    // No early exit, so that the compiler can check many bytes at once.
    let unusual = text.bytes().fold(false, |found, byte| found | !(b' '..=b'~').contains(&byte));
    if unusual && (text.contains(" \n") || text.chars().any(|c| c != '\n' && needs_escape(c))) {
        return Style::Double;
    }
    match wanted {
        Style::Literal | Style::Folded if text.is_empty() || text.ends_with(' ') => Style::Double,
        Style::Plain | Style::Single if unusual && text.contains('\n') => Style::Double,
        Style::Plain if !can_be_plain(text) => Style::Single,
        _ => wanted,
    }
}

fn needs_escape(character: char) -> bool {
    let printable = matches!(character, ' '..='~' | '\u{a0}'..='\u{fffd}');
    !printable || matches!(character, '\u{2028}' | '\u{2029}' | '\u{feff}')
}

fn can_be_plain(text: &str) -> bool {
    let bytes = text.as_bytes();
    let bad_start = match bytes {
        [b'-' | b'?']
        | [b'-' | b'?', b' ', ..]
        | [b'-', b'-', b'-', ..]
        | [b'.', b'.', b'.', ..] => true,
        [first, ..] => matches!(
            first,
            b' ' | b'#'
                | b','
                | b'['
                | b']'
                | b'{'
                | b'}'
                | b'&'
                | b'*'
                | b'!'
                | b'|'
                | b'>'
                | b'\''
                | b'"'
                | b'%'
                | b'@'
                | b'`'
        ),
        [] => false,
    };
    let pairs = bytes.iter().zip(bytes.iter().skip(1));
    let indicator = pairs.fold(false, |found, (&a, &b)| {
        found | ((a == b':') & (b == b' ')) | ((a == b' ') & (b == b'#'))
    });
    !bad_start && !indicator && !text.ends_with([' ', ':'])
}

/// Appends scalars to a text.
pub struct Writer {
    pub out: String,
    /// A line folds at the first space past this column.
    width: usize,
    line_start: usize,
}

impl Writer {
    pub fn new(width: usize) -> Self {
        Self { out: String::new(), width, line_start: 0 }
    }

    /// Starts a line, unless one has just started.
    pub fn line(&mut self, indent: usize) {
        const SPACES: &str = "                                                                ";
        if self.out.len() > self.line_start {
            self.newline();
        }
        let mut left = indent;
        while left > 0 {
            let step = left.min(SPACES.len());
            self.out.push_str(&SPACES[..step]);
            left -= step;
        }
    }

    fn newline(&mut self) {
        self.out.push('\n');
        self.line_start = self.out.len();
    }

    /// Writes a scalar that must stay on one line.
    pub fn key(&mut self, text: &str, style: Style) {
        let width = std::mem::replace(&mut self.width, usize::MAX);
        self.scalar(text, style, 0);
        self.width = width;
    }

    /// `indent` is that of the scalar's later lines.
    pub fn scalar(&mut self, text: &str, style: Style, indent: usize) {
        match style {
            Style::Plain => self.folded(text, style, indent),
            Style::Single => self.quoted('\'', &text.replace('\'', "''"), style, indent),
            Style::Double => self.quoted('"', &escape(text), style, indent),
            Style::Literal | Style::Folded => self.literal(text, indent),
        }
    }

    fn quoted(&mut self, quote: char, text: &str, style: Style, indent: usize) {
        self.out.push(quote);
        self.folded(text, style, indent);
        self.out.push(quote);
    }

    fn folded(&mut self, text: &str, style: Style, indent: usize) {
        if self.out.len() - self.line_start + text.len() <= self.width {
            return self.out.push_str(text);
        }
        let mut column = self.out[self.line_start..].chars().count();
        let (bytes, mut written, mut counted) = (text.as_bytes(), 0, 0);
        let ascii = text.is_ascii();
        for space in memchr::memchr_iter(b' ', bytes) {
            column += if ascii { space - counted } else { text[counted..space].chars().count() };
            counted = space;
            if column <= self.width || space == 0 || bytes[space - 1] == b' ' {
                continue;
            }
            let escaped = match bytes.get(space + 1) {
                Some(b' ') if style == Style::Double => "\\",
                Some(b' ') | None => continue,
                Some(_) => "",
            };
            self.out.push_str(&text[written..space]);
            self.line(indent);
            self.out.push_str(escaped);
            (column, written, counted) = (indent + escaped.len(), space + 1, space + 1);
        }
        self.out.push_str(&text[written..]);
    }

    fn literal(&mut self, text: &str, indent: usize) {
        self.out.push('|');
        if text.starts_with([' ', '\n']) {
            self.out.push('2');
        }
        match text.strip_suffix('\n') {
            None => self.out.push('-'),
            Some(rest) if rest.is_empty() || rest.ends_with('\n') => self.out.push('+'),
            Some(_) => {}
        }
        for line in text.split('\n') {
            self.newline();
            if !line.is_empty() {
                self.line(indent);
                self.out.push_str(line);
            }
        }
    }
}

fn escape(text: &str) -> String {
    // Go takes a leading byte order mark for a sign that nothing after it is printable.
    let escapes_all = text.starts_with('\u{feff}');
    let mut out = String::with_capacity(text.len() + 16);
    for character in text.chars() {
        let letter = match character {
            '"' | '\\' => character,
            _ if !needs_escape(character) && !escapes_all => {
                out.push(character);
                continue;
            }
            '\0' => '0',
            '\u{a0}' => '_',
            '\x07' => 'a',
            '\x08' => 'b',
            '\t' => 't',
            '\n' => 'n',
            '\x0b' => 'v',
            '\x0c' => 'f',
            '\r' => 'r',
            '\x1b' => 'e',
            '\u{85}' => 'N',
            '\u{2028}' => 'L',
            '\u{2029}' => 'P',
            _ => {
                let _ = match u32::from(character) {
                    code @ ..=0xff => write!(out, "\\x{code:02X}"),
                    code @ ..=0xffff => write!(out, "\\u{code:04X}"),
                    code => write!(out, "\\U{code:08X}"),
                };
                continue;
            }
        };
        out.extend(['\\', letter]);
    }
    out
}
