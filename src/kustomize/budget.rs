//! Keeps a build within its memory, and parses files, which is where most of it goes.

use std::sync::atomic::{AtomicUsize, Ordering};

use bytes::Bytes;
use rayon::prelude::*;

use super::Result;
use super::error::Problem;
use crate::manifest::yaml::{self, Dialect, Node};

const MAX_MIB: usize = 1024;
/// Less text than this is parsed before a thread has started.
const PIECE: usize = 48 << 10;

#[derive(Default)]
pub struct Budget {
    spent: AtomicUsize,
}

impl Budget {
    /// Counts bytes of memory that the build has asked for.
    pub fn spend(&self, bytes: usize) -> Result<()> {
        if self.spent.fetch_add(bytes, Ordering::Relaxed).saturating_add(bytes) > MAX_MIB << 20 {
            return Err(Problem::Limit(MAX_MIB, "MiB of data in one build").into());
        }
        Ok(())
    }

    /// Counts a node that goes `level` collections down in its document, and checks its depth.
    pub fn admit(&self, level: usize, node: &Node) -> Result<()> {
        let (depth, weight) = node.depth_and_weight();
        if level + depth > yaml::MAX_DEPTH {
            return Err(Problem::Yaml(yaml::Problem::TooDeep).into());
        }
        self.spend(weight)
    }

    /// Parses files of objects, side by side if there is much to do.
    pub fn parse_all(&self, files: &[Bytes]) -> Vec<Result<Vec<Node>>> {
        let parse = |file: &Bytes| self.parse(file, Dialect::Manifest);
        if files.len() > 1 && files.iter().map(Bytes::len).sum::<usize>() > PIECE {
            files.par_iter().map(parse).collect()
        } else {
            files.iter().map(parse).collect()
        }
    }

    pub fn parse(&self, bytes: &[u8], dialect: Dialect) -> Result<Vec<Node>> {
        let text = yaml::decode(bytes)?;
        let load = |&(lines_before, piece): &(u32, &str)| {
            self.spend(0)?;
            let documents = yaml::load_from(lines_before, piece, dialect)?;
            documents.iter().try_for_each(|document| self.admit(0, document))?;
            Ok(documents)
        };
        match pieces(&text).as_slice() {
            [whole] => load(whole),
            pieces => {
                // All are gathered first, so that the error is always the earliest.
                let loaded: Vec<Result<_>> = pieces.par_iter().map(load).collect();
                Ok(loaded.into_iter().collect::<Result<Vec<_>>>()?.into_iter().flatten().collect())
            }
        }
    }
}

/// Cuts a long text between documents. Each piece comes with the number of lines before it.
fn pieces(text: &str) -> Vec<(u32, &str)> {
    let (mut pieces, mut rest, mut lines) = (Vec::new(), text, 0);
    let next_marker = |rest: &str| memchr::memmem::find(rest.as_bytes().get(PIECE..)?, b"\n---\n");
    while let Some(at) = next_marker(rest) {
        let piece;
        (piece, rest) = rest.split_at(PIECE + at + 1);
        pieces.push((lines, piece));
        lines += memchr::memchr_iter(b'\n', piece.as_bytes()).count() as u32;
    }
    pieces.push((lines, rest));
    pieces
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_far_into_a_long_file_has_its_true_line() {
        let text = "a: 1\n---\n".repeat(20_000) + "a: 1\na: 2\n";
        let error = Budget::default().parse(text.as_bytes(), Dialect::Manifest).err().unwrap();
        assert_eq!(error.in_file("f").to_string(), "f:40002: key \"a\" appears twice");
    }
}
