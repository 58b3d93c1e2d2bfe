//! The body of an apply.

use serde_json::{Map, Value, json};

use super::markers::is_protective;
use super::{Cause, Desired, Live, Owner, OwnerKind, fields, managers};

/// No stored object has this version, so an apply with it creates or else conflicts.
const ONLY_IF_ABSENT: &str = "1";

/// The object from Git, with its owner labels.
pub fn labelled(desired: &Desired, owner: &Owner) -> Value {
    let mut body = desired.value();
    set_owner(&mut body, owner);
    body
}

pub fn set_owner(body: &mut Value, owner: &Owner) {
    for (key, value) in owner.labels() {
        set(body, &["metadata", "labels", key], value.into());
    }
}

/// The merge patch that changes an object's owner and nothing else.
pub fn relabel(live: &Live, owner: &Owner) -> Value {
    let mut patch = json!({});
    set_owner(&mut patch, owner);
    require(&mut patch, Some(live));
    patch
}

/// The same for an object that an owner of the other kind has dropped.
pub fn relabel_across_kinds(live: &Live, owner: &Owner) -> Value {
    let mut patch = relabel(live, owner);
    for key in owner.kind.other().label_keys() {
        set(&mut patch, &["metadata", "labels", key], Value::Null);
    }
    patch
}

/// Makes the apply conflict unless the object is still as it was when we decided. A version alone
/// would silently bring a deleted object back.
pub fn require(body: &mut Value, live: Option<&Live>) {
    let version = live.map_or(ONLY_IF_ABSENT, |live| &live.resource_version);
    set(body, &["metadata", "resourceVersion"], version.into());
    if let Some(live) = live {
        set(body, &["metadata", "uid"], live.uid.as_str().into());
    }
}

/// Leaves a marker that someone else set to them. Git may always add protection, and a new
/// revision may change a marker that protects nothing.
pub fn leave_foreign_markers(body: &mut Value, live: &Live, cause: Cause) {
    for marker in &live.foreign_markers {
        let in_git = marker.path.iter().fold(&*body, |value, step| &value[step]);
        let git_protects = match (marker.path.last(), in_git) {
            (Some(key), Value::String(value)) => is_protective(key, value),
            _ => in_git == true,
        };
        if !git_protects && (marker.protective || cause != Cause::Revision) {
            remove(body, &marker.path);
        }
    }
}

/// Makes the apply leave the field at `path` of the live `object` as it is: a field of ours keeps
/// its live value, since dropping it would remove it, and anyone else's is not sent.
pub fn leave_field(body: &mut Value, object: &Value, us: OwnerKind, path: &[String]) {
    let ours =
        managers::entries(object).find(|entry| entry.is_of(us)).and_then(managers::Entry::fields);
    let live = path.iter().try_fold(object, |value, step| match value {
        Value::Array(items) => items.get(step.parse::<usize>().ok()?),
        _ => value.get(step),
    });
    let Some((last, parents)) = path.split_last() else { return };
    // A list without keys is replaced whole, so what is not sent of it is lost.
    let beside = [parents, &[String::new()]].concat();
    let mut sets = managers::entries(object).filter_map(managers::Entry::fields);
    let is_sent = ours.is_some_and(|ours| fields::holds(ours, object, path))
        || sets.any(|set| fields::holds(set, object, &beside));
    let Some(live) = live.filter(|_| is_sent) else { return remove(body, path) };
    match descend(body, parents) {
        Some(Value::Object(map)) => drop(map.insert(last.clone(), live.clone())),
        Some(list) => step_into(list, last).into_iter().for_each(|item| item.clone_from(live)),
        None => {}
    }
}

/// The steps of a JSON pointer.
pub fn parse_pointer(pointer: &str) -> Option<Vec<String>> {
    let steps = pointer.strip_prefix('/')?.split('/');
    Some(steps.map(|step| step.replace("~1", "/").replace("~0", "~")).collect())
}

/// Sets a field, and makes the maps above it. What stands in the way is left for the server to refuse.
pub fn set(object: &mut Value, path: &[&str], value: Value) {
    let place = path.iter().try_fold(object, |parent, step| {
        if parent.is_null() {
            *parent = Map::new().into();
        }
        Some(parent.as_object_mut()?.entry(*step).or_insert(Value::Null))
    });
    if let Some(place) = place {
        *place = value;
    }
}

/// Removes a key of a map. An item of a list stays, since its neighbours would shift.
pub fn remove(object: &mut Value, path: &[String]) {
    if let Some((last, parents)) = path.split_last()
        && let Some(Value::Object(map)) = descend(object, parents)
    {
        map.remove(last);
    }
}

fn descend<'a>(object: &'a mut Value, path: &[String]) -> Option<&'a mut Value> {
    path.iter().try_fold(object, |value, step| step_into(value, step))
}

fn step_into<'a>(value: &'a mut Value, step: &str) -> Option<&'a mut Value> {
    match value {
        Value::Array(items) => match step.parse::<usize>() {
            Ok(index) => items.get_mut(index),
            Err(_) => items.iter_mut().find(|item| fields::names_item(step, item)),
        },
        _ => value.get_mut(step),
    }
}
