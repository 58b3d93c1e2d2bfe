//! About how much memory a document takes.

use serde_json::Value;

use super::{Node, Scalar};

/// A JSON object allocates room for eleven entries at a time, and fills about six.
const JSON_BLOCK: usize = 640;
const ENTRIES_PER_BLOCK: usize = 6;
const SMALLEST_ALLOCATION: usize = 8;

#[derive(Clone, Copy, Default)]
pub struct Size {
    /// In collections.
    pub depth: usize,
    pub bytes: usize,
    /// Once it has become a [`Value`].
    pub bytes_as_json: usize,
}

impl Size {
    fn add(&mut self, child: Self) {
        self.depth = self.depth.max(child.depth + 1);
        self.bytes += child.bytes;
        self.bytes_as_json += child.bytes_as_json;
    }
}

impl Node {
    pub fn size(&self) -> Size {
        let text = self.text().len();
        let mut size = Size {
            depth: 0,
            bytes: size_of::<Self>() + text,
            bytes_as_json: text.next_multiple_of(SMALLEST_ALLOCATION)
                + self.items().len() * size_of::<Value>()
                + self.entries().len().div_ceil(ENTRIES_PER_BLOCK) * JSON_BLOCK,
        };
        self.items().iter().for_each(|item| size.add(item.size()));
        for (key, value) in self.entries() {
            size.bytes += size_of::<Scalar>() + key.text.len();
            size.bytes_as_json += key.text.len().next_multiple_of(SMALLEST_ALLOCATION);
            size.add(value.size());
        }
        size
    }
}
