//! The comments of a YAML file. They are part of a Secret's content, and so of its name's hash.

use std::collections::BTreeMap;

use super::{Cipher, VALUE_PREFIX};
use crate::manifest::yaml::Node;

/// Gives each comment a line of its own. SOPS writes one as an item in a list, and may write one
/// after a value.
pub fn uncover(text: &str) -> String {
    let line = |line: &str| match line.trim_start().strip_prefix("- ") {
        Some(item) if item.starts_with(VALUE_PREFIX) && item.ends_with("type:comment]") => {
            format!("#{item}\n")
        }
        _ => match line.split_once(&format!(" #{VALUE_PREFIX}")) {
            Some((value, rest)) if !value.trim().is_empty() => {
                format!("#{VALUE_PREFIX}{rest}\n{value}\n")
            }
            _ => format!("{line}\n"),
        },
    };
    text.lines().map(line).collect()
}

/// A text that has the plain comments of one document of `text`, each on its own line number.
pub fn decrypt(cipher: &Cipher, text: &str, document: &Node) -> String {
    let mut paths = BTreeMap::new();
    collect_paths(document, "", &mut paths);
    let lines: Vec<_> = text.lines().zip(1..).collect();
    let is_own =
        |lines: &&[(&str, u32)]| lines.iter().any(|(_, number)| *number == document.line());
    let own = lines.split(|(line, _)| *line == "---").find(is_own).unwrap_or_default();
    let mut comments = "\n".repeat(own.first().map_or(0, |(_, number)| *number as usize - 1));
    for &(line, number) in own {
        if let Some(comment) =
            line.trim_start().strip_prefix('#').filter(|it| it.starts_with(VALUE_PREFIX))
        {
            // It is sealed with the path of the collection that holds it, which a neighbour shares.
            let neighbours = paths.range(number..).take(1).chain(paths.range(..number).next_back());
            let mut holders = neighbours
                .flat_map(|(_, path)| path.match_indices(':').map(|(at, _)| &path[..=at]))
                .chain([":"]);
            comments.extend(
                holders
                    .find_map(|path| cipher.decrypt_text(comment, path).ok())
                    .map(|plain| format!("#{plain}")),
            );
        }
        comments.push('\n');
    }
    comments
}

/// The path of each key, by its line.
fn collect_paths(node: &Node, path: &str, paths: &mut BTreeMap<u32, String>) {
    node.items().iter().for_each(|item| collect_paths(item, path, paths));
    for (key, value) in node.entries() {
        let path = format!("{path}{}:", key.text);
        collect_paths(value, &path, paths);
        paths.entry(key.line).or_insert(path);
    }
}
