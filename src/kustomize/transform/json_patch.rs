//! JSON patches as kustomize applies them, which is laxer than RFC 6902: `replace` can create a
//! key, an index can count from the end, and a key that is missing reads as null.

use serde::Deserialize;
use serde_json::Value;

use crate::kustomize::error::invalid;
use crate::kustomize::files::Session;
use crate::kustomize::{Error, Result};
use crate::manifest::yaml::Node;

#[derive(Deserialize)]
pub struct Operation {
    op: Verb,
    path: String,
    from: Option<String>,
    #[serde(default)]
    value: Value,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Verb {
    Add,
    Remove,
    Replace,
    Move,
    Copy,
    Test,
}

impl Operation {
    pub fn apply(&self, object: &mut Value, session: &Session<'_>) -> Result<()> {
        let subject = || format!("{} {}", format!("{:?}", self.op).to_lowercase(), self.path);
        self.run(object, session).map_err(|error| error.about(subject()))
    }

    fn run(&self, object: &mut Value, session: &Session<'_>) -> Result<()> {
        let from = || self.from.as_deref().ok_or_else(|| invalid!("from is required"));
        let value = match self.op {
            Verb::Remove => return remove(object, &self.path).map(drop),
            Verb::Test if get(object, &self.path)? == self.value => return Ok(()),
            Verb::Test => return Err(invalid!("the value is not the one expected")),
            Verb::Add | Verb::Replace => self.value.clone(),
            Verb::Move => remove(object, from()?)?,
            Verb::Copy => get(object, from()?)?,
        };
        let added = Node::from(value.clone());
        session.budget.admit(self.path.matches('/').count(), &added)?;
        if matches!(self.op, Verb::Copy) {
            // Copies can double the object, which is JSON until the patch ends.
            session.budget.spend(3 * added.size().bytes_as_json)?;
        }
        if self.path.is_empty() && matches!(self.op, Verb::Replace) {
            *object = value;
            return Ok(());
        }
        match (parent(object, &self.path)?, self.op) {
            ((Value::Object(map), key), _) => drop(map.insert(key, value)),
            ((Value::Array(items), key), Verb::Replace) => {
                let at = index(&key, items.len())?;
                items[at] = value;
            }
            ((Value::Array(items), key), _) if key == "-" => items.push(value),
            ((Value::Array(items), key), _) => items.insert(index(&key, items.len() + 1)?, value),
            _ => return Err(missing()),
        }
        Ok(())
    }
}

fn missing() -> Error {
    invalid!("the object has no such path")
}

fn index(key: &str, length: usize) -> Result<usize> {
    let index: isize = key.parse().map_err(|_| invalid!("{key:?} is not an index of a list"))?;
    let from_start =
        if index < 0 { length.checked_add_signed(index) } else { Some(index.unsigned_abs()) };
    from_start
        .filter(|index| *index < length)
        .ok_or_else(|| invalid!("the list has no index {index}"))
}

/// The collection that holds the path's last key, and that key.
fn parent<'v>(object: &'v mut Value, path: &str) -> Result<(&'v mut Value, String)> {
    let mut keys = path.split('/').skip(1).map(|key| key.replace("~1", "/").replace("~0", "~"));
    let (mut node, mut key) = (object, keys.next().ok_or_else(missing)?);
    for next in keys {
        node = match node {
            Value::Array(items) => index(&key, items.len()).map(|at| &mut items[at])?,
            other => other.get_mut(&key).ok_or_else(missing)?,
        };
        key = next;
    }
    Ok((node, key))
}

fn get(object: &mut Value, path: &str) -> Result<Value> {
    if path.is_empty() {
        return Ok(object.clone());
    }
    match parent(object, path)? {
        (Value::Object(map), key) => Ok(map.get(&key).cloned().unwrap_or_default()),
        (Value::Array(items), key) => Ok(items[index(&key, items.len())?].clone()),
        _ => Err(missing()),
    }
}

fn remove(object: &mut Value, path: &str) -> Result<Value> {
    match parent(object, path)? {
        (Value::Object(map), key) => map.remove(&key).ok_or_else(missing),
        (Value::Array(items), key) => Ok(items.remove(index(&key, items.len())?)),
        _ => Err(missing()),
    }
}
