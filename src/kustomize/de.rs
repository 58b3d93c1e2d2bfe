//! Reads nodes into types as Go reads JSON into structs: keys match in any letter case, and null
//! stands for the default. Errors carry a line and quote no value.

use std::fmt;

use serde::de::value::{MapDeserializer, SeqDeserializer};
use serde::de::{self, DeserializeOwned, Deserializer, IntoDeserializer, Visitor};

use super::error::invalid;
use super::{Error, Result};
use crate::manifest::yaml::{Node, Tag};

#[derive(Clone, Copy, PartialEq)]
pub enum Rigor {
    /// Refuses unknown keys, and a number or a boolean where text must be.
    Strict,
    /// Refuses unknown keys.
    Keys,
    Lax,
}

pub fn read<T: DeserializeOwned>(node: &Node, rigor: Rigor) -> Result<T> {
    T::deserialize(Reader { node, key: "the document", rigor })
}

pub fn strict<T: DeserializeOwned>(node: &Node) -> Result<T> {
    read(node, Rigor::Strict)
}

pub fn lax<T: DeserializeOwned>(node: &Node) -> Result<T> {
    read(node, Rigor::Lax)
}

impl de::Error for Error {
    fn custom<T: fmt::Display>(message: T) -> Self {
        invalid!("{message}")
    }
}

#[derive(Clone, Copy)]
struct Reader<'a> {
    node: &'a Node,
    key: &'a str,
    rigor: Rigor,
}

impl<'a> Reader<'a> {
    fn mismatch(self, expected: &str) -> Error {
        invalid!("{} must be {expected}", self.key).on_line(self.node.line())
    }

    fn json(self) -> Result<serde_json::Value> {
        Ok(self.node.clone().into_json()?)
    }

    fn text(self) -> Result<String> {
        match self.node {
            _ if self.node.is_null() => Ok(String::new()),
            Node::Scalar(scalar) if scalar.tag == Tag::String => Ok(scalar.text.to_string()),
            Node::Scalar(_) if self.rigor != Rigor::Strict => Ok(self.json()?.to_string()),
            Node::Scalar(_) => Err(self.mismatch("a string: put it in quotes")),
            _ => Err(self.mismatch("a string")),
        }
    }

    fn entries(self) -> Result<impl Iterator<Item = (u32, Self)>> {
        if !matches!(self.node, Node::Map(_)) && !self.node.is_null() {
            return Err(self.mismatch("a mapping"));
        }
        Ok(self
            .node
            .entries()
            .iter()
            .map(move |(key, node)| (key.line, Self { node, key: &key.text, ..self })))
    }
}

impl<'de> IntoDeserializer<'de, Error> for Reader<'_> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

impl<'de> Deserializer<'de> for Reader<'_> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        self.json()?.deserialize_any(visitor).map_err(|_| self.mismatch("of another type"))
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_bool(self.json()?.as_bool().ok_or_else(|| self.mismatch("true or false"))?)
    }

    fn deserialize_i64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_i64(self.json()?.as_i64().ok_or_else(|| self.mismatch("an integer"))?)
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_string(self.text()?)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        if self.node.is_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        let Node::List(list) = self.node else { return Err(self.mismatch("a list")) };
        visitor.visit_seq(SeqDeserializer::new(list.items.iter().map(|node| Self { node, ..self })))
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        visitor
            .visit_map(MapDeserializer::new(self.entries()?.map(|(_, value)| (value.key, value))))
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        fields: &'static [&str],
        visitor: V,
    ) -> Result<V::Value> {
        let mut known: Vec<(&str, Self)> = Vec::new();
        for (line, value) in self.entries()? {
            match fields.iter().find(|field| field.eq_ignore_ascii_case(value.key)) {
                None if self.rigor != Rigor::Lax => {
                    return Err(invalid!("unknown field {:?}", value.key).on_line(line));
                }
                Some(field) if !value.node.is_null() => {
                    known.retain(|(earlier, _)| earlier != field);
                    known.push((field, value));
                }
                _ => {}
            }
        }
        visitor.visit_map(MapDeserializer::new(known.into_iter()))
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &str,
        _: &[&str],
        visitor: V,
    ) -> Result<V::Value> {
        let variant = visitor.visit_enum(self.text()?.into_deserializer());
        variant.map_err(|error: Error| error.about(self.key).on_line(self.node.line()))
    }

    serde::forward_to_deserialize_any! {
        i8 i16 i32 i128 u8 u16 u32 u64 u128 f32 f64 char str bytes byte_buf unit unit_struct
        newtype_struct tuple tuple_struct identifier ignored_any
    }
}
