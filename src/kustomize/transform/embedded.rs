//! Edits a JSON or YAML document that a string holds, such as a file in a ConfigMap.

use crate::kustomize::files::Session;
use crate::kustomize::{Error, Result};
use crate::manifest::yaml::{self, Dialect, Node, go_json};

/// `edit` returns how many values it found, and so does this.
pub fn edit(
    holder: &mut Node,
    session: &Session<'_>,
    edit: impl FnOnce(&mut Node) -> Result<usize>,
) -> Result<usize> {
    let Node::Scalar(scalar) = holder else { return Ok(0) };
    let text = scalar.text.as_str();
    let rewrite = || {
        let documents = session.budget.parse(text.as_bytes(), Dialect::Patch)?;
        let Some(mut document) = documents.into_iter().next() else {
            return Ok((0, String::new()));
        };
        let found = edit(&mut document)?;
        let rewritten = if text.trim_start().starts_with(['{', '[']) {
            let value = document.into_json()?;
            go_json(&if text.contains('\n') && text.contains("  ") {
                format!("{value:#}")
            } else {
                value.to_string()
            })
        } else {
            yaml::print_as_written(&document, text).trim().to_owned()
        };
        Ok((found, rewritten))
    };
    let (found, rewritten) =
        rewrite().map_err(|error: Error| error.in_embedded("the embedded text"))?;
    if found > 0 {
        session.budget.spend(rewritten.len())?;
        scalar.text = rewritten.into();
    }
    Ok(found)
}
