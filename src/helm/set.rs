//! The syntax of `helm --set`, which a `targetPath` and its value have.

use serde_json::{Map, Value};

/// Helm's limits.
const HIGHEST_INDEX: usize = 65536;
const DEEPEST: usize = 30;

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    Key(String),
    Index(usize),
}

/// It quotes nothing of the value, which may be secret.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Error {
    #[error("it is not a path such as a.b[0].c, of at most {DEEPEST} steps")]
    Path,
    #[error(
        "its value has a comma or an open brace, which --set would read as more: set literal: true"
    )]
    Value,
}

pub type Assignment = (Vec<Step>, Value);

/// As in `--set`, a comma in the value begins another assignment.
pub fn parse(path: &str, value: &str, is_literal: bool) -> Result<Vec<Assignment>, Error> {
    let mut steps = parse_path(path).ok_or(Error::Path)?;
    if is_literal {
        return Ok(vec![(steps, value.into())]);
    }
    let is_quoted = ['\'', '"'].iter().any(|it| value.starts_with(*it) && value.ends_with(*it));
    let mut rest = if is_quoted { value.trim_matches(['\'', '"']) } else { value };
    let scalar =
        |text: &str| if is_quoted { unescaped(text).into() } else { typed(unescaped(text)) };
    let mut all = Vec::new();
    loop {
        let (value, after) = match rest.strip_prefix('{') {
            Some(list) => {
                let (items, after) = split_once(list, '}').ok_or(Error::Value)?;
                (split(items, ',').map(scalar).collect(), after.strip_prefix(',').unwrap_or(after))
            }
            None => {
                let (text, after) = split_once(rest, ',').unwrap_or((rest, ""));
                (scalar(text), after)
            }
        };
        all.push((steps, value));
        if after.is_empty() {
            return Ok(all);
        }
        let (path, value) = split_once(after, '=')
            .filter(|(path, _)| split_once(path, ',').is_none())
            .ok_or(Error::Value)?;
        (steps, rest) = (parse_path(path).ok_or(Error::Value)?, value);
    }
}

fn parse_path(path: &str) -> Option<Vec<Step>> {
    let mut steps = Vec::new();
    for part in split(path, '.') {
        let (key, indexes) =
            split_once(part, '[').map_or((part, None), |(key, rest)| (key, Some(rest)));
        steps.push(Step::Key(Some(unescaped(key)).filter(|key| !key.is_empty())?));
        if let Some(indexes) = indexes {
            for index in indexes.strip_suffix(']')?.split("][") {
                steps.push(Step::Index(index.parse().ok().filter(|it| *it <= HIGHEST_INDEX)?));
            }
        }
    }
    (steps.len() <= DEEPEST).then_some(steps)
}

/// At the first `separator` that no backslash escapes.
fn split_once(text: &str, separator: char) -> Option<(&str, &str)> {
    let mut characters = text.char_indices();
    while let Some((at, character)) = characters.next() {
        if character == separator {
            return Some((&text[..at], &text[at + separator.len_utf8()..]));
        } else if character == '\\' {
            characters.next();
        }
    }
    None
}

fn split(text: &str, separator: char) -> impl Iterator<Item = &str> {
    let mut rest = Some(text);
    std::iter::from_fn(move || {
        let text = rest.take()?;
        Some(split_once(text, separator).map_or(text, |(first, after)| {
            rest = Some(after);
            first
        }))
    })
}

fn unescaped(text: &str) -> String {
    let mut characters = text.chars();
    std::iter::from_fn(|| {
        characters.next().and_then(|it| if it == '\\' { characters.next() } else { Some(it) })
    })
    .collect()
}

/// A number with a leading zero stays text.
fn typed(text: String) -> Value {
    match (text.to_ascii_lowercase().as_str(), text.parse::<i64>()) {
        ("true", _) => true.into(),
        ("false", _) => false.into(),
        ("null", _) => Value::Null,
        (_, Ok(number)) if text == "0" || !text.starts_with('0') => number.into(),
        _ => text.into(),
    }
}

pub fn get<'a>(values: &'a Value, path: &[Step]) -> Option<&'a Value> {
    path.iter().try_fold(values, |value, step| match step {
        Step::Key(key) => value.get(key),
        Step::Index(index) => value.get(index),
    })
}

/// Makes the maps and lists on the way, in the place of whatever else is there.
pub fn set(values: &mut Value, path: &[Step], value: Value) {
    let Some((step, rest)) = path.split_first() else { return *values = value };
    match (step, &mut *values) {
        (Step::Key(key), Value::Object(map)) => {
            set(map.entry(key).or_insert(Value::Null), rest, value)
        }
        (Step::Index(index), Value::Array(items)) => {
            items.resize(items.len().max(index + 1), Value::Null);
            set(&mut items[*index], rest, value);
        }
        (step, _) => {
            *values =
                if let Step::Key(_) = step { Map::new().into() } else { Value::Array(Vec::new()) };
            set(values, path, value);
        }
    }
}

/// A path as `--set` takes it.
pub fn print(path: &[Step]) -> String {
    let mut text = String::new();
    for step in path {
        match step {
            Step::Index(index) => text += &format!("[{index}]"),
            Step::Key(key) => {
                text.extend((!text.is_empty()).then_some('.'));
                text.extend(
                    key.chars().flat_map(|it| {
                        r"\.,=[".contains(it).then_some('\\').into_iter().chain([it])
                    }),
                );
            }
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn applied(path: &str, value: &str, is_literal: bool) -> Result<Value, Error> {
        let mut all = Value::Null;
        parse(path, value, is_literal)?
            .into_iter()
            .for_each(|(path, value)| set(&mut all, &path, value));
        Ok(all)
    }

    #[test]
    fn paths_and_values_mean_what_they_do_after_set() {
        for (path, value, expected) in [
            ("a.b", "x", Ok(json!({"a": {"b": "x"}}))),
            (r"a\.b", "TRUE", Ok(json!({"a.b": true}))),
            ("a[1].b", "null", Ok(json!({"a": [null, {"b": null}]}))),
            ("a[0][0]", "-7", Ok(json!({"a": [[-7]]}))),
            ("a", "007", Ok(json!({"a": "007"}))),
            ("a", "1.5", Ok(json!({"a": "1.5"}))),
            ("a", "'12'", Ok(json!({"a": "12"}))),
            ("a", "{x,2}", Ok(json!({"a": ["x", 2]}))),
            ("a", r"x\,y", Ok(json!({"a": "x,y"}))),
            ("a", "x,b=y", Ok(json!({"a": "x", "b": "y"}))),
            ("a", "x,y", Err(Error::Value)),
            ("a", "{x", Err(Error::Value)),
            ("a..b", "x", Err(Error::Path)),
            ("a[-1]", "x", Err(Error::Path)),
            ("a[65537]", "x", Err(Error::Path)),
        ] {
            assert_eq!(applied(path, value, false), expected, "{path}={value}");
        }
        assert_eq!(applied("a", "{x,\\1", true), Ok(json!({"a": "{x,\\1"})));
    }

    #[test]
    fn any_path_that_parses_is_printed_as_it_parses() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut text = |of: &[&str]| {
            String::from_iter((0..random.usize(..6)).map(|_| of[random.usize(..of.len())]))
        };
        for _ in 0..2000 {
            let path = text(&["a", "é", ".", "[0]", "[", "]", "\\", ",", "="]);
            let value = text(&["a", "é", "0", "{", "}", ",", "=", "'", "\\"]);
            for (steps, value) in parse(&path, &value, false).unwrap_or_default() {
                assert_eq!(parse_path(&print(&steps)).as_ref(), Some(&steps), "{path}");
                let mut all = json!({"a": [1], "é": "text"});
                set(&mut all, &steps, value.clone());
                assert_eq!(get(&all, &steps), Some(&value), "{path}");
            }
        }
    }
}
