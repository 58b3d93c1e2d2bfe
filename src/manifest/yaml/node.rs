//! A document as it was written. Unlike a JSON value, a scalar keeps its text and its quotes,
//! which decide what an edit turns it into.

use std::collections::HashMap;

use compact_str::{CompactString, ToCompactString};
use serde_json::Value;

use super::{Error, Problem, resolve};

#[derive(Clone, Debug)]
pub enum Node {
    Scalar(Scalar),
    List(List),
    Map(Map),
}

#[derive(Clone, Debug)]
pub struct Scalar {
    pub text: CompactString,
    pub tag: Tag,
    pub style: Style,
    /// 0 for a scalar that no file holds.
    pub line: u32,
    /// Scalars of one document that have the same number, other than 0, stand for one value.
    pub link: u16,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tag {
    Null,
    Bool,
    Int,
    Float,
    Timestamp,
    String,
    /// Whatever the text reads as.
    Implied,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Style {
    Plain,
    Single,
    Double,
    Literal,
    Folded,
}

#[derive(Clone, Debug, Default)]
pub struct List {
    pub items: Vec<Node>,
    /// Written between brackets.
    pub flow: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Map {
    pub entries: Vec<(Scalar, Node)>,
    /// Written between braces.
    pub flow: bool,
}

impl Scalar {
    pub fn new(text: impl Into<CompactString>, tag: Tag) -> Self {
        Self { text: text.into(), tag, style: Style::Plain, line: 0, link: 0 }
    }

    /// A string, in the style that keeps it one for every reader.
    pub fn text_value(text: impl Into<CompactString>) -> Self {
        let text = text.into();
        Self { style: super::write::style_for(&text), ..Self::new(text, Tag::String) }
    }

    /// Quotes a string that YAML 1.1 would take for a number, a boolean or null.
    pub fn quote_if_ambiguous(&mut self) {
        let is_bare_text =
            self.style == Style::Plain && matches!(self.tag, Tag::String | Tag::Implied);
        let is_other = |text: &str| {
            resolve::boolean(text).is_some()
                || !matches!(resolve::tag(text), Tag::String | Tag::Timestamp)
        };
        if is_bare_text && !self.text.is_empty() && is_other(&self.text) {
            self.style = Style::Double;
        }
    }

    /// The type that a reader finds once the scalar is written out: quotes make text of anything.
    pub fn effective_tag(&self) -> Tag {
        match self.tag {
            _ if self.style != Style::Plain => Tag::String,
            Tag::Implied => resolve::tag(&self.text),
            tag => tag,
        }
    }

    pub fn into_json(self) -> Result<Value, Error> {
        let text = self.text.as_str();
        let number = || resolve::integer(text).or_else(|| resolve::float(text));
        let (value, expected) = match self.effective_tag() {
            Tag::String | Tag::Implied => return Ok(Value::String(self.text.into_string())),
            Tag::Null => ((resolve::tag(text) == Tag::Null).then_some(Value::Null), "null"),
            Tag::Bool => (resolve::boolean(text).map(Value::Bool), "a boolean"),
            Tag::Int => (resolve::integer(text).map(Value::Number), "an integer"),
            Tag::Float => (number().map(Value::Number), "a finite number"),
            Tag::Timestamp => (resolve::timestamp(text).map(Value::String), "a date"),
        };
        value.ok_or(Error { line: self.line, problem: Problem::Mistyped(expected) })
    }
}

/// Finds the keys of a map, in constant time however many there are.
pub struct Index<'a>(&'a Map, HashMap<&'a str, usize>);

impl<'a> Index<'a> {
    pub fn position(&self, key: &str) -> Option<usize> {
        if self.1.is_empty() { self.0.position(key) } else { self.1.get(key).copied() }
    }

    pub fn get(&self, key: &str) -> Option<&'a Node> {
        Some(&self.0.entries.get(self.position(key)?)?.1)
    }
}

impl Map {
    /// Up to this many keys are searched sooner than they are hashed.
    pub const FEW: usize = 24;

    pub fn index(&self) -> Index<'_> {
        let many = if self.entries.len() > Self::FEW { &self.entries[..] } else { &[] };
        let keys = many.iter().enumerate().rev().map(|(at, (key, _))| (key.text.as_str(), at));
        Index(self, keys.collect())
    }

    pub fn position(&self, key: &str) -> Option<usize> {
        self.entries.iter().position(|(name, _)| name.text == key)
    }

    pub fn get(&self, key: &str) -> Option<&Node> {
        self.entries.iter().find(|(name, _)| name.text == key).map(|(_, value)| value)
    }

    pub fn get_mut(&mut self, key: &str) -> Option<&mut Node> {
        self.entries.iter_mut().find(|(name, _)| name.text == key).map(|(_, value)| value)
    }

    pub fn get_or_insert_with(&mut self, key: &str, make: impl FnOnce() -> Node) -> &mut Node {
        let index = self.position(key).unwrap_or_else(|| {
            self.push(key, make());
            self.entries.len() - 1
        });
        &mut self.entries[index].1
    }

    pub fn insert(&mut self, key: &str, value: Node) {
        *self.get_or_insert_with(key, Node::null) = value;
    }

    /// Adds a key that the map does not have.
    pub fn push(&mut self, key: &str, value: Node) {
        self.entries.push((Scalar::new(key, Tag::String), value));
    }

    pub fn remove(&mut self, key: &str) -> Option<Node> {
        self.position(key).map(|index| self.entries.remove(index).1)
    }
}

impl Node {
    pub fn null() -> Self {
        Self::Scalar(Scalar::new("null", Tag::Null))
    }

    pub fn string(text: impl Into<CompactString>) -> Self {
        Self::Scalar(Scalar::new(text, Tag::String))
    }

    pub fn text_value(text: impl Into<CompactString>) -> Self {
        Self::Scalar(Scalar::text_value(text))
    }

    pub fn implied(text: impl Into<CompactString>) -> Self {
        Self::Scalar(Scalar::new(text, Tag::Implied))
    }

    pub fn map() -> Self {
        Self::Map(Map::default())
    }

    pub fn list(items: Vec<Node>) -> Self {
        Self::List(List { items, flow: false })
    }

    pub fn is_null(&self) -> bool {
        matches!(self, Self::Scalar(Scalar { tag: Tag::Null, .. }))
    }

    /// Null, `{}` or `[]`.
    pub fn is_empty(&self) -> bool {
        match self {
            Self::Scalar(_) => self.is_null(),
            Self::List(list) => list.items.is_empty(),
            Self::Map(map) => map.entries.is_empty(),
        }
    }

    /// A scalar's text, and `""` for a collection.
    pub fn text(&self) -> &str {
        if let Self::Scalar(scalar) = self { &scalar.text } else { "" }
    }

    /// The text of the value under a key, and `""` where there is none.
    pub fn text_of(&self, key: &str) -> &str {
        self.get(key).filter(|value| !value.is_null()).map_or("", Self::text)
    }

    pub fn get(&self, key: &str) -> Option<&Node> {
        if let Self::Map(map) = self { map.get(key) } else { None }
    }

    pub fn get_mut(&mut self, key: &str) -> Option<&mut Node> {
        self.as_map_mut()?.get_mut(key)
    }

    pub fn as_map_mut(&mut self) -> Option<&mut Map> {
        if let Self::Map(map) = self { Some(map) } else { None }
    }

    pub fn items(&self) -> &[Node] {
        if let Self::List(list) = self { &list.items } else { &[] }
    }

    pub fn items_mut(&mut self) -> &mut [Node] {
        if let Self::List(list) = self { &mut list.items } else { &mut [] }
    }

    pub fn entries(&self) -> &[(Scalar, Node)] {
        if let Self::Map(map) = self { &map.entries } else { &[] }
    }

    pub fn children_mut(&mut self) -> impl Iterator<Item = &mut Node> {
        let (items, entries): (&mut [Node], &mut [(Scalar, Node)]) = match self {
            Self::Scalar(_) => (&mut [], &mut []),
            Self::List(list) => (&mut list.items, &mut []),
            Self::Map(map) => (&mut [], &mut map.entries),
        };
        items.iter_mut().chain(entries.iter_mut().map(|(_, value)| value))
    }

    /// The line on which the node starts, or 0.
    pub fn line(&self) -> u32 {
        match self {
            Self::Scalar(scalar) => scalar.line,
            Self::List(list) => list.items.first().map_or(0, Self::line),
            Self::Map(map) => map.entries.first().map_or(0, |(key, _)| key.line),
        }
    }

    pub fn into_json(self) -> Result<Value, Error> {
        match self {
            Self::Scalar(scalar) => scalar.into_json(),
            Self::List(list) => list.items.into_iter().map(Self::into_json).collect(),
            Self::Map(map) => {
                let mut object = serde_json::Map::new();
                for (key, value) in map.entries {
                    // Where `no` is a boolean, Go's programs read it as a key too, and call it `false`.
                    let is_old = key.tag == Tag::Bool && resolve::tag(&key.text) != Tag::Bool;
                    let flag =
                        resolve::boolean(&key.text).filter(|_| is_old).map(|it| it.to_string());
                    object
                        .insert(flag.unwrap_or_else(|| key.text.into_string()), value.into_json()?);
                }
                Ok(Value::Object(object))
            }
        }
    }
}

/// The node that reading the value's YAML would give.
impl From<Value> for Node {
    fn from(value: Value) -> Self {
        match value {
            Value::Null => Self::null(),
            Value::Bool(flag) => Self::Scalar(Scalar::new(flag.to_compact_string(), Tag::Bool)),
            Value::Number(number) => {
                let tag = if number.is_f64() { Tag::Float } else { Tag::Int };
                Self::Scalar(Scalar::new(super::print::number(&number), tag))
            }
            Value::String(text) => Self::text_value(text),
            Value::Array(items) => Self::list(items.into_iter().map(Self::from).collect()),
            Value::Object(object) => {
                object.into_iter().map(|(key, value)| (key, value.into())).collect()
            }
        }
    }
}

impl<K: Into<CompactString>> FromIterator<(K, Node)> for Node {
    fn from_iter<I: IntoIterator<Item = (K, Node)>>(entries: I) -> Self {
        let entries =
            entries.into_iter().map(|(key, value)| (Scalar::new(key, Tag::String), value));
        Self::Map(Map { entries: entries.collect(), flow: false })
    }
}
