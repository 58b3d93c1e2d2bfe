//! `status.inventory` of an owner. It is parsed once, when its object is decoded.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::changeset;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(from = "Written", into = "Written")]
pub struct Inventory(Result<changeset::Inventory, Box<Unreadable>>);

/// It stays as it was written.
#[derive(Clone, Debug, PartialEq)]
struct Unreadable {
    written: Written,
    why: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
struct Written {
    entries: Vec<Entry>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
struct Entry {
    /// namespace_name_group_Kind
    id: String,
    /// The API version, without its group.
    v: String,
}

impl Inventory {
    pub fn parsed(&self) -> Result<changeset::Inventory, String> {
        self.0.as_ref().cloned().map_err(|it| it.why.clone())
    }

    pub fn len(&self) -> usize {
        self.0.as_ref().map_or_else(|it| it.written.entries.len(), changeset::Inventory::len)
    }
}

impl From<changeset::Inventory> for Inventory {
    fn from(inventory: changeset::Inventory) -> Self {
        Self(Ok(inventory))
    }
}

impl From<Written> for Inventory {
    fn from(written: Written) -> Self {
        let entries = written.entries.iter().map(|entry| (entry.id.as_str(), entry.v.as_str()));
        Self(
            changeset::Inventory::parse(entries)
                .map_err(|why| Box::new(Unreadable { written, why })),
        )
    }
}

impl From<Inventory> for Written {
    fn from(Inventory(parsed): Inventory) -> Self {
        let write = |inventory: changeset::Inventory| Self {
            entries: inventory.entries().map(|(id, v)| Entry { id, v: v.into() }).collect(),
        };
        parsed.map_or_else(|it| it.written, write)
    }
}
