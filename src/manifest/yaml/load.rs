//! Builds nodes from the parser's events, resolving aliases and `<<` as it goes.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};

use base64::Engine as _;
use granit_parser::{Event, Parser, ScalarStyle, ScanError, StructureStyle};

use super::libyaml_compat::rewrite;
use super::{
    Error, List, Map, NO_BREAK_SPACE, NO_BREAK_SPACE_HINT, Node, Problem, Scalar, Size, Style, Tag,
    resolve,
};

pub const MAX_DEPTH: usize = 200;
pub const MAX_ALIAS_WEIGHT: usize = 64 << 20;
/// For a text that is no part of a build.
pub const MAX_BYTES: usize = 128 << 20;
/// What the parser and the loader keep for an anchor, beside its value.
const ANCHOR: usize = 256;
/// Memory is asked for in steps of this size.
const STEP: usize = 64 << 10;
/// Each rewritten fault costs another pass over the text.
const MAX_REREAD: usize = 16 << 20;

/// Kubernetes tools read different files with different YAML libraries.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Dialect {
    /// `yes` is text, a date is a timestamp, and a repeated key is an error.
    #[default]
    Manifest,
    /// The same, except that the first of a repeated key counts.
    Patch,
    /// `yes` is a boolean, a date is text, and the last of a repeated key counts.
    Config,
}

/// A collection that has started and not ended. Its children are `Loader::pending[start..]`.
struct Open {
    start: usize,
    anchor: usize,
    flow: bool,
}

#[derive(Default)]
struct Loader {
    /// Of memory, taken by the nodes so far.
    bytes: usize,
    documents: Vec<Node>,
    lines_before: u32,
    dialect: Dialect,
    open: Vec<Open>,
    pending: Vec<Node>,
    anchors: HashMap<usize, Node>,
    alias_weight: usize,
    line: u32,
}

/// The documents of a text, except the empty ones.
pub fn load(text: &str, dialect: Dialect) -> Result<Vec<Node>, Error> {
    let mut taken = 0;
    load_within(0, text, dialect, &mut |bytes| {
        taken += bytes;
        taken <= MAX_BYTES
    })
}

/// The same for a text that may be the later part of a file. `grant` is asked for memory as the
/// nodes grow, and ends the work by refusing.
pub fn load_within(
    lines_before: u32,
    text: &str,
    dialect: Dialect,
    grant: &mut dyn FnMut(usize) -> bool,
) -> Result<Vec<Node>, Error> {
    let (mut text, mut reread) = (Cow::Borrowed(text), 0);
    let mut allowance = Allowance { granted: 0, grant };
    loop {
        let mut loader = Loader { dialect, lines_before, ..Loader::default() };
        let Some(fault) = loader.read(&text, &mut allowance)? else { return Ok(loader.documents) };
        reread += text.len();
        let in_flow = loader.open.last().is_some_and(|open| open.flow);
        let rewritten = rewrite(&text, &fault, in_flow).filter(|_| reread < MAX_REREAD);
        text = rewritten.ok_or_else(|| syntax_error(lines_before, &text, &fault))?.into();
    }
}

/// The parser notices a no-break space up to two lines late.
fn syntax_error(lines_before: u32, text: &str, fault: &ScanError) -> Error {
    let line = fault.marker().line();
    let mut near = text.lines().zip(1..=line).skip(line.saturating_sub(3));
    let odd = near.find(|(text, _)| text.contains(NO_BREAK_SPACE)).map(|(_, line)| line);
    let problem = Problem::Syntax(fault.info() + odd.map_or("", |_| NO_BREAK_SPACE_HINT));
    Error { line: lines_before + odd.unwrap_or(line) as u32, problem }
}

/// What one pass over a text was granted serves the next too.
struct Allowance<'a> {
    granted: usize,
    grant: &'a mut dyn FnMut(usize) -> bool,
}

impl Allowance<'_> {
    /// Lets a debt of less than `step` stand.
    fn cover(&mut self, bytes: usize, step: usize) -> Result<(), Problem> {
        let debt = bytes.saturating_sub(self.granted);
        if debt >= step {
            (self.grant)(debt).then_some(()).ok_or(Problem::TooLarge)?;
            self.granted += debt;
        }
        Ok(())
    }
}

impl Loader {
    /// Returns the fault of syntax at which it stopped, if any.
    fn read(
        &mut self,
        text: &str,
        allowance: &mut Allowance<'_>,
    ) -> Result<Option<ScanError>, Error> {
        let options = granit_parser::options! {
            block_scalar_eof_without_line_feed: true,
            block_scalar_indent_at_least_one: true,
            bom_inside_document_as_content: true,
        };
        for event in Parser::new_from_str_with_options(text, options) {
            let (event, span) = match event {
                Ok(event) => event,
                Err(fault) => return Ok(Some(fault)),
            };
            self.line = self.lines_before + span.start.line() as u32;
            let accepted = self.accept(event).and_then(|()| {
                // A long collection is in memory twice more while it is being gathered.
                let gathering = 2 * self.pending.len() * size_of::<Node>();
                allowance.cover(self.bytes + gathering, STEP)
            });
            accepted.map_err(|problem| Error { line: self.line, problem })?;
        }
        allowance.cover(self.bytes, 1).map_err(|problem| Error { line: self.line, problem })?;
        Ok(None)
    }

    fn accept(&mut self, event: Event<'_>) -> Result<(), Problem> {
        match event {
            Event::Scalar { value, style, anchor_id, tag, .. } => {
                // The parser reports a missing value as `~`, and a merge tells the two apart.
                let missing = matches!(style, ScalarStyle::Plain { implicit: true, .. });
                let text = if missing { "".into() } else { value.into() };
                let mut scalar = self.scalar(text, style);
                if let Some(tag) = tag {
                    apply_tag(&mut scalar, tag.core_suffix().unwrap_or(tag.suffix()))?;
                }
                self.bytes += scalar.text.len();
                self.finish(Node::Scalar(scalar), anchor_id)
            }
            Event::SequenceStart { style, anchor_id, .. }
            | Event::MappingStart { style, anchor_id, .. } => {
                let flow = style == StructureStyle::Flow;
                self.open.push(Open { start: self.pending.len(), anchor: anchor_id, flow });
                if self.open.len() > MAX_DEPTH { Err(Problem::TooDeep) } else { Ok(()) }
            }
            Event::SequenceEnd { .. } => {
                let Some(Open { start, anchor, flow }) = self.open.pop() else { return Ok(()) };
                let items = self.pending.drain(start..).collect();
                self.finish(Node::List(List { items, flow }), anchor)
            }
            Event::MappingEnd { .. } => {
                let Some(Open { start, anchor, flow }) = self.open.pop() else { return Ok(()) };
                let entries = self.entries(start)?;
                self.finish(Node::Map(Map { entries, flow }), anchor)
            }
            Event::Alias { anchor_id, .. } => {
                let node = self.anchors.get(&anchor_id).ok_or(Problem::AliasCycle)?.clone();
                self.charge(&node)?;
                self.finish(node, 0)
            }
            Event::DocumentEnd { .. } => {
                let root = self.pending.pop().filter(|root| !root.is_null());
                self.documents.extend(root);
                Ok(())
            }
            _ => Ok(()),
        }
    }

    fn scalar(&self, text: compact_str::CompactString, style: ScalarStyle) -> Scalar {
        let style = match style {
            ScalarStyle::SingleQuoted { .. } => Style::Single,
            ScalarStyle::DoubleQuoted { .. } => Style::Double,
            ScalarStyle::Literal { .. } => Style::Literal,
            ScalarStyle::Folded { .. } => Style::Folded,
            _ => Style::Plain,
        };
        let tag = match (style, self.dialect) {
            (Style::Plain, Dialect::Config) if resolve::boolean(&text).is_some() => Tag::Bool,
            (Style::Plain, dialect) => match resolve::tag(&text) {
                Tag::Timestamp if dialect == Dialect::Config => Tag::String,
                tag => tag,
            },
            _ => Tag::String,
        };
        Scalar { text, tag, style, line: self.line, link: 0 }
    }

    fn finish(&mut self, node: Node, anchor: usize) -> Result<(), Problem> {
        if anchor != 0 {
            self.charge(&node)?;
            self.bytes += ANCHOR;
            self.anchors.insert(anchor, node.clone());
        }
        self.bytes += size_of::<Node>();
        self.pending.push(node);
        Ok(())
    }

    fn charge(&mut self, copy: &Node) -> Result<(), Problem> {
        let Size { depth, bytes, .. } = copy.size();
        self.alias_weight += bytes;
        self.bytes += bytes;
        if self.alias_weight > MAX_ALIAS_WEIGHT {
            Err(Problem::AliasExpansion)
        } else if self.open.len() + depth > MAX_DEPTH {
            Err(Problem::TooDeep)
        } else {
            Ok(())
        }
    }

    fn entries(&mut self, start: usize) -> Result<Vec<(Scalar, Node)>, Problem> {
        let mut entries = Vec::with_capacity((self.pending.len() - start) / 2);
        let mut inherited = Vec::new();
        let mut children = self.pending.drain(start..);
        while let (Some(key), Some(value)) = (children.next(), children.next()) {
            let Node::Scalar(key) = key else { return Err(Problem::ComplexKey) };
            match value {
                _ if key.text != "<<" || key.style != Style::Plain => entries.push((key, value)),
                Node::List(list) => inherited.extend(list.items),
                value => inherited.push(value),
            }
        }
        drop(children);
        if let Some(key) = repeated_key(&entries) {
            if self.dialect == Dialect::Manifest && !self.in_annotations() {
                self.line = key.line;
                return Err(Problem::DuplicateKey(key.text.to_string()));
            }
            if self.dialect != Dialect::Patch {
                entries.reverse();
            }
            keep_first(&mut entries);
        }
        if !inherited.is_empty() {
            for parent in inherited {
                let Node::Map(parent) = parent else { return Err(Problem::BadMerge) };
                entries.extend(parent.entries);
            }
            keep_first(&mut entries);
        }
        Ok(entries)
    }

    /// Whether the map that just ended is an object's annotations, where kustomize lets a key repeat.
    fn in_annotations(&self) -> bool {
        let [_, metadata] = self.open.as_slice() else { return false };
        let key_before = |end: usize| self.pending.get(end.wrapping_sub(1)).map(Node::text);
        key_before(metadata.start) == Some("metadata")
            && key_before(self.pending.len()) == Some("annotations")
    }
}

fn apply_tag(scalar: &mut Scalar, name: &str) -> Result<(), Problem> {
    scalar.tag = match name {
        "" | "!" => return Ok(()),
        "null" => Tag::Null,
        "bool" => Tag::Bool,
        "int" => Tag::Int,
        "float" => Tag::Float,
        "timestamp" => Tag::Timestamp,
        "binary" => {
            let packed: String = scalar.text.split_whitespace().collect();
            let bytes = base64::prelude::BASE64_STANDARD.decode(packed);
            scalar.text =
                String::from_utf8_lossy(&bytes.or(Err(Problem::Mistyped("base64")))?).into();
            Tag::String
        }
        _ => Tag::String,
    };
    if scalar.tag != Tag::String {
        scalar.style = Style::Plain;
    }
    Ok(())
}

fn repeated_key(entries: &[(Scalar, Node)]) -> Option<&Scalar> {
    let mut keys = entries.iter().map(|(key, _)| key);
    if entries.len() > Map::FEW {
        let mut seen = HashSet::with_capacity(entries.len());
        return keys.find(|key| !seen.insert(key.text.as_str()));
    }
    let seen_before = |(index, key): &(usize, &Scalar)| {
        entries.iter().take(*index).any(|(earlier, _)| earlier.text == key.text)
    };
    keys.enumerate().find(seen_before).map(|(_, key)| key)
}

fn keep_first(entries: &mut Vec<(Scalar, Node)>) {
    let mut seen = HashSet::new();
    entries.retain(|(key, _)| seen.insert(key.text.clone()));
}
