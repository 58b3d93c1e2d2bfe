//! Paths such as `spec.containers.[name=app].image`, which replacements and vars use.

use std::borrow::Cow;

use super::error::{Problem, invalid};
use super::field_spec::{self, Edit};
use super::pattern::Pattern;
use super::{Budget, Result};
use crate::manifest::yaml::{self, Node};

/// Splits at each delimiter that has no backslash before it.
pub fn split(path: &str, delimiter: char) -> Result<Vec<Cow<'_, str>>> {
    let mut steps: Vec<Cow<'_, str>> = Vec::with_capacity(12);
    for piece in path.strip_prefix(delimiter).unwrap_or(path).split(delimiter) {
        match steps.last_mut().filter(|last| last.ends_with('\\')).map(Cow::to_mut) {
            Some(last) => {
                last.pop();
                last.push(delimiter);
                last.push_str(piece);
            }
            None => steps.push(piece.into()),
        }
    }
    if steps.len() > yaml::MAX_DEPTH {
        return Err(Problem::Limit(yaml::MAX_DEPTH, "steps in a field path").into());
    }
    Ok(steps)
}

/// Splits at dots, except those between brackets: `[a.b]` is the key `a.b`.
pub fn parse(path: &str) -> Result<Vec<String>> {
    let mut steps = Vec::new();
    let mut pieces = split(path, '.')?.into_iter();
    while let Some(piece) = pieces.next() {
        let mut step = piece.into_owned();
        if step.starts_with('[') && !step.ends_with(']') {
            while !step.ends_with(']')
                && let Some(piece) = pieces.next()
            {
                step = format!("{step}.{piece}");
            }
            if !step.contains('=') {
                step = step.trim_matches(['[', ']']).to_owned();
            }
        }
        steps.push(step);
    }
    Ok(steps)
}

enum Step<'a> {
    Key(&'a str),
    Index(usize),
    Every,
    /// The items whose field has a value. An empty field means the item itself.
    Where {
        field: &'a str,
        value: &'a str,
    },
}

impl<'a> Step<'a> {
    fn read(text: &'a str) -> Result<Self> {
        Ok(match text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
            Some(test) => {
                let (field, value) = test
                    .split_once('=')
                    .ok_or_else(|| invalid!("{text} must have the form [field=value]"))?;
                Self::Where { field, value }
            }
            None if text == "*" => Self::Every,
            None => text.parse().map_or(Self::Key(text), Self::Index),
        })
    }
}

fn tested<'n>(item: &'n Node, field: &str) -> Option<&'n Node> {
    if field.is_empty() { Some(item) } else { item.get(field) }
}

/// The one value at a path, if there is one. `[field=value]` compares exactly.
pub fn get<'n>(root: &'n Node, path: &[String]) -> Option<&'n Node> {
    let mut steps = path.iter().map(|step| step.trim()).filter(|step| !step.is_empty());
    steps.try_fold(root, |node, step| match Step::read(step).ok()? {
        Step::Key("-") => node.items().last(),
        Step::Key(key) => node.get(key),
        Step::Index(index) => node.items().get(index),
        Step::Every => None,
        Step::Where { field, value } => node
            .items()
            .iter()
            .find(|item| tested(item, field).is_some_and(|it| it.text() == value)),
    })
}

/// Edits every value at a path. `[field=value]` looks for a regular expression.
pub struct Editor<'a> {
    pub budget: &'a Budget,
    /// What a missing value starts as, if it is to be created.
    pub blank: Option<&'a Node>,
    pub edit: Edit<'a>,
    /// Called for a scalar that the path leads into, with the rest of the path.
    pub enter: &'a mut dyn FnMut(&mut Node, &[String]) -> Result<usize>,
}

impl Editor<'_> {
    /// Returns how many values it found.
    pub fn visit(&mut self, node: &mut Node, path: &[String]) -> Result<usize> {
        let Some((step, rest)) = path.split_first() else { return (self.edit)(node).map(|()| 1) };
        match (Step::read(step)?, node) {
            (_, node @ Node::Scalar(_)) => (self.enter)(node, path),
            (Step::Key(key), Node::Map(map)) => match self.new_value(rest) {
                Some(new) => self.visit(field_spec::entry(map, key, new, self.budget)?, rest),
                None => map.get_mut(key).map_or(Ok(0), |child| self.visit(child, rest)),
            },
            (Step::Index(index), Node::List(list)) => {
                if index == list.items.len() {
                    self.budget.spend(4 * size_of::<Node>())?;
                    list.items.extend(self.new_value(rest));
                }
                list.items
                    .get_mut(index)
                    .map_or(Err(invalid!("the list has no item {index}")), |item| {
                        self.visit(item, rest)
                    })
            }
            (Step::Every, Node::List(list)) => {
                list.items.iter_mut().map(|item| self.visit(item, rest)).sum()
            }
            (Step::Where { field, value }, Node::List(list)) => {
                self.visit_where(&mut list.items, field, value, rest)
            }
            (Step::Key(_), _) => Err(invalid!("{step} names a key, but this is a list")),
            _ => Err(invalid!("{step} picks from a list, but this is a mapping")),
        }
    }

    fn visit_where(
        &mut self,
        items: &mut Vec<Node>,
        field: &str,
        value: &str,
        rest: &[String],
    ) -> Result<usize> {
        let pattern = Pattern::part(value)?;
        let rest = if field.is_empty() { &[] } else { rest };
        let picked = |item: &&mut Node| {
            tested(item, field)
                .is_some_and(|it| pattern.matches(yaml::print_as_written(it, "").trim()))
        };
        let found = items
            .iter_mut()
            .filter(picked)
            .map(|item| self.visit(item, rest))
            .sum::<Result<usize>>()?;
        if found > 0 || self.blank.is_none() {
            return Ok(found);
        }
        let mut item = Node::implied(value);
        if !field.is_empty() {
            item = Node::from_iter([(field, item)]);
        }
        self.budget.admit(0, &item)?;
        let found = self.visit(&mut item, rest);
        items.push(item);
        found
    }

    fn new_value(&self, rest: &[String]) -> Option<Node> {
        let blank = self.blank?;
        Some(match rest.first().map(|next| Step::read(next)) {
            None => blank.clone(),
            Some(Ok(Step::Index(_) | Step::Where { .. })) => Node::list(Vec::new()),
            Some(_) => Node::map(),
        })
    }
}
