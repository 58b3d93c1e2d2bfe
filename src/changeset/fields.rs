//! The sets of fields in `managedFields`: nested maps whose keys are `f:NAME`, `k:{...}` or `.`.

use serde_json::{Map, Value};

pub type FieldSet = Map<String, Value>;

pub fn union(into: &mut FieldSet, other: FieldSet) {
    for (key, below) in other {
        match (into.get_mut(&key), below) {
            (Some(Value::Object(ours)), Value::Object(theirs)) => union(ours, theirs),
            (_, below) => drop(into.insert(key, below)),
        }
    }
}

/// Takes out of `from` each field that `other` has too, and all of each such item of a list.
pub fn subtract(from: &mut FieldSet, other: &FieldSet) {
    from.retain(|key, below| match (below, other.get(key)) {
        (_, Some(_)) if key.starts_with("k:") => false,
        (Value::Object(below), Some(Value::Object(theirs))) => {
            below.remove(".");
            subtract(below, theirs);
            !below.is_empty()
        }
        _ => true,
    });
}

/// A step of a path is a field's name, or for an item of a list its key, `k:{...}`.
fn key_of(step: &str) -> String {
    if step.starts_with("k:{") { step.into() } else { format!("f:{step}") }
}

/// The set of one field.
pub fn only(path: &[String]) -> FieldSet {
    let above =
        |below: FieldSet, name: &String| FieldSet::from_iter([(key_of(name), below.into())]);
    path.iter().rev().fold(FieldSet::new(), above)
}

/// The names of the fields directly below `path`.
pub fn names_at<'a>(
    fields: &'a FieldSet,
    path: &[&str],
) -> impl Iterator<Item = &'a str> + use<'a> {
    let below =
        path.iter().try_fold(fields, |fields, name| fields.get(&format!("f:{name}"))?.as_object());
    below.into_iter().flat_map(Map::keys).filter_map(|key| key.strip_prefix("f:"))
}

/// Moves the field at `path` out of `from`, with each parent that is left holding nothing else.
pub fn take(from: &mut FieldSet, path: &[String]) -> FieldSet {
    let Some((name, rest)) = path.split_first() else { return std::mem::take(from) };
    let key = key_of(name);
    let Some(Value::Object(below)) = from.get_mut(&key) else { return FieldSet::new() };
    let mut taken = take(below, rest);
    if taken.is_empty() && !rest.is_empty() {
        return taken;
    }
    if below.keys().all(|key| key == ".") {
        taken.append(below);
        from.remove(&key);
    }
    FieldSet::from_iter([(key, taken.into())])
}

/// Whether the set holds the field of `object` at `path`, or a whole list or map around it.
pub fn holds(fields: &FieldSet, object: &Value, path: &[String]) -> bool {
    let Some((step, rest)) = path.split_first() else { return true };
    let (below, child) = match object {
        Value::Array(items) => {
            let item = step.parse().ok().and_then(|index: usize| items.get(index));
            (
                item.and_then(|item| fields.iter().find(|(key, _)| names_item(key, item)))
                    .map(|found| found.1),
                item,
            )
        }
        _ => (fields.get(&format!("f:{step}")), object.get(step)),
    };
    match (below.and_then(Value::as_object), child) {
        (Some(below), Some(child)) => below.is_empty() || holds(below, child, rest),
        _ => false,
    }
}

/// Removes from `object` what `set` holds and `others` do not, as an apply without it would:
/// with all below it, such as the defaults that no one holds.
pub fn strip(object: &mut Value, set: &FieldSet, others: &FieldSet) {
    let none = FieldSet::new();
    let stays = |key: &str, child: &mut Value| {
        let Some(Value::Object(below)) = set.get(key) else { return true };
        let shared = others.get(key).and_then(Value::as_object);
        strip(child, below, shared.unwrap_or(&none));
        shared.is_some()
    };
    match object {
        Value::Object(map) => map.retain(|name, child| stays(&format!("f:{name}"), child)),
        Value::Array(items) => items.retain_mut(|item| {
            let key = set.keys().find(|key| names_item(key, item));
            key.is_none_or(|key| stays(key, item))
        }),
        _ => {}
    }
}

pub fn names_item(key: &str, item: &Value) -> bool {
    match key.split_once(':').map(|(kind, json)| (kind, serde_json::from_str(json))) {
        Some(("k", Ok(Value::Object(keys)))) => {
            keys.iter().all(|(name, value)| item[name] == *value)
        }
        Some(("v", Ok(value))) => *item == value,
        _ => false,
    }
}
