//! YAML in and out, with the scalar rules and the layout of the Go libraries that Kubernetes
//! tools use: what one of them reads as a number, a date or text, this module does too.

mod encoding;
mod libyaml_compat;
mod load;
mod node;
mod print;
mod resolve;
mod restyle;
mod size;
mod write;

use serde_json::Value;

pub use encoding::decode;
pub use load::{Dialect, MAX_DEPTH, load, load_within};
pub use node::{List, Map, Node, Scalar, Style, Tag};
pub use print::{print, print_with_keys_as_bytes, prints_plain};
pub use restyle::{go_json, print_as_sops_does, print_as_written, rewrite_as_go_does};

pub use size::Size;

/// It comes with text that was copied from a web page, and YAML takes it for a letter.
pub const NO_BREAK_SPACE: char = '\u{a0}';
pub const NO_BREAK_SPACE_HINT: &str =
    "; there is a no-break space (U+00A0): type a plain space instead";

/// A fault in a YAML text. It never quotes a value, which could be a secret.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("line {line}: {problem}")]
pub struct Error {
    pub line: u32,
    pub problem: Problem,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Problem {
    #[error("the text is neither UTF-8 nor UTF-16")]
    Encoding,
    #[error("{0}")]
    Syntax(String),
    #[error("key {0:?} appears twice")]
    DuplicateKey(String),
    #[error("a key must be a scalar")]
    ComplexKey,
    #[error("<< takes a mapping or a list of mappings")]
    BadMerge,
    #[error("an alias refers to a value that contains it")]
    AliasCycle,
    #[error("aliases expand to more than {} MiB", load::MAX_ALIAS_WEIGHT >> 20)]
    AliasExpansion,
    #[error("the values take more than {} MiB of memory", load::MAX_BYTES >> 20)]
    TooLarge,
    #[error("values are nested more than {MAX_DEPTH} deep")]
    TooDeep,
    #[error("the value is not {0}")]
    Mistyped(&'static str),
}

/// The documents of a YAML or JSON text, except the empty ones.
pub fn parse(bytes: &[u8]) -> Result<Vec<Value>, Error> {
    let documents = load(&decode(bytes)?, Dialect::Manifest)?;
    documents.into_iter().map(Node::into_json).collect()
}

#[cfg(test)]
mod tests;
