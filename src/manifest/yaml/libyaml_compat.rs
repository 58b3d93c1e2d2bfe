//! libyaml, and so every Kubernetes tool, accepts a few things that YAML 1.2 forbids. Where the
//! parser stops at one of them, the text is rewritten to say the same properly, line for line.

use granit_parser::{ErrorKind, ScanError};
use regex::Regex;

/// The text with the fault rewritten, if it is one of those.
pub fn rewrite(text: &str, error: &ScanError, in_flow: bool) -> Option<String> {
    let lines_before = text.split_inclusive('\n').take(error.marker().line().checked_sub(1)?);
    let (before, rest) = text.split_at(lines_before.map(str::len).sum());
    let column = rest.char_indices().nth(error.marker().col()).map_or(rest.len(), |(at, _)| at);
    let (start, end) = rest.split_at(column);
    let on_line = |pattern: &str, replacement: &str| {
        let (line, after) = rest.split_at(rest.find('\n').unwrap_or(rest.len()));
        let regex = Regex::new(pattern).ok().filter(|regex| regex.is_match(line))?;
        Some(regex.replace(line, replacement).into_owned() + after)
    };
    let rewritten = match error.kind() {
        ErrorKind::CommentNotSeparated if end.starts_with('#') => format!("{start} {end}"),
        ErrorKind::PlainScalarStartsWithDashFlowIndicator => {
            format!("{start}'-'{}", end.strip_prefix('-')?)
        }
        ErrorKind::UnknownQuotedScalarEscape => {
            let escaped_quote = Regex::new(r#"^("?(?:[^"\\]|\\[^'])*)\\'"#).ok()?;
            escaped_quote
                .is_match(end)
                .then(|| start.to_owned() + &escaped_quote.replace(end, "$1'"))?
        }
        ErrorKind::SimpleKeyExpected | ErrorKind::UnknownAnchor => {
            on_line(r"(^|[\s{,])(\*[\w-]+):(\s|$)", "$1$2 :$3")?
        }
        ErrorKind::TabNotAllowed | ErrorKind::TabInBlockIndentation
            if in_flow || before.trim_end().ends_with(['[', '{']) =>
        {
            let with_tabs = rest
                .split_inclusive('\n')
                .take_while(|line| line.trim_start_matches(' ').starts_with('\t'));
            let (block, after) = rest.split_at(with_tabs.map(str::len).sum());
            let spaced = block
                .split_inclusive('\n')
                .map(|line| format!(" {}", line.trim_start_matches([' ', '\t'])));
            Some(spaced.collect::<String>() + after).filter(|_| !block.is_empty())?
        }
        _ => return None,
    };
    Some(before.to_owned() + &rewritten)
}
