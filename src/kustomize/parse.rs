//! Parses files within a build's budget, side by side if there is much to do.

use bytes::Bytes;
use rayon::prelude::*;

use super::{Budget, Error, Result};
use crate::manifest::yaml::{self, Dialect, Node};

/// Less text than this is parsed before a thread has started.
const PIECE: usize = 48 << 10;

impl Budget {
    pub(super) fn parse_all(&self, files: &[Bytes]) -> Vec<Result<Vec<Node>>> {
        let parse = |file: &Bytes| self.parse(file, Dialect::Manifest);
        if files.len() > 1 && files.iter().map(Bytes::len).sum::<usize>() > PIECE {
            files.par_iter().map(parse).collect()
        } else {
            files.iter().map(parse).collect()
        }
    }

    pub fn parse(&self, bytes: &[u8], dialect: Dialect) -> Result<Vec<Node>> {
        self.check()?;
        let text = yaml::decode(bytes)?;
        let load = |&(lines_before, piece): &(u32, &str)| {
            self.check()?;
            let mut grant = |bytes| self.spend(bytes).is_ok();
            // Where memory ran out depends on the other threads, so no line is named.
            let documents = yaml::load_within(lines_before, piece, dialect, &mut grant)
                .map_err(|error| self.check().err().unwrap_or(Error::from(error)))?;
            documents.iter().try_for_each(|document| self.make_room_for(document).map(drop))?;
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
        let error = Budget::alone(64).parse(text.as_bytes(), Dialect::Manifest).err().unwrap();
        assert_eq!(error.in_file("f").to_string(), "f:40002: key \"a\" appears twice");
    }
}
