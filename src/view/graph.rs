//! What comes before what: sources, `dependsOn` and parents, in columns from left to right.

use std::collections::{HashMap, HashSet};

use super::concern::{Concern, State};
use super::overview::Overview;
use super::owners::Summary;
use crate::manifest::ObjectId;

pub struct Node {
    pub id: ObjectId,
    /// `None` for what is named, and does not exist or may not be read.
    pub concern: Option<Concern>,
    pub column: usize,
    pub row: usize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Link {
    Source,
    DependsOn,
    Parent,
}

/// Between two nodes, by their indexes.
#[derive(Clone, Copy)]
pub struct Edge {
    pub from: usize,
    pub to: usize,
    pub link: Link,
    /// One end waits for the other.
    pub blocks: bool,
}

#[derive(Default)]
pub struct Graph {
    pub nodes: Vec<Node>,
    pub edges: Vec<Edge>,
    /// How many that were asked for have no room.
    pub left_out: usize,
}

impl Graph {
    /// At most `limit` nodes: the owners that are wanted, those that need attention first, each with
    /// what comes before it.
    pub fn of(overview: &Overview, is_wanted: impl Fn(&Summary) -> bool, limit: usize) -> Self {
        let owners: HashMap<_, _> = overview.owners().map(|it| (it.owner().id(), it)).collect();
        let sources: HashMap<_, _> =
            overview.sources.iter().map(|it| (it.reference().address().id(), it)).collect();
        let mut wanted = Vec::from_iter(overview.owners().filter(|it| is_wanted(it)));
        wanted.sort_by_cached_key(|it| it.attention());

        let (mut graph, mut places) = (Self::default(), HashMap::new());
        for start in wanted.iter().map(|it| it.owner().id()) {
            let mut next = vec![start.clone()];
            while let Some(id) = next.pop().filter(|_| places.len() < limit) {
                if places.contains_key(&id) {
                    continue;
                }
                let owner = owners.get(&id);
                next.extend(owner.into_iter().flat_map(|it| before(it)).map(|(id, _)| id));
                let concern = owner
                    .map(|it| it.concern())
                    .or_else(|| Some(sources.get(&id)?.readiness.concern()));
                places.insert(id.clone(), graph.nodes.len());
                graph.nodes.push(Node { id, concern, column: 0, row: 0 });
            }
            graph.left_out += usize::from(!places.contains_key(&start));
        }

        let awaited =
            |id: &ObjectId| Some(owners.get(id)?.root_cause.as_ref()?.owners.first()?.id());
        let source_of = |id: &ObjectId| Some(owners.get(id)?.source.as_ref()?.reference());
        for (to, node) in graph.nodes.iter().enumerate() {
            let all = owners.get(&node.id).map(|it| before(it)).unwrap_or_default();
            // A line from the source to each of a chain would hide the chain.
            let is_implied = all
                .iter()
                .any(|(id, _)| source_of(id).is_some() && source_of(id) == source_of(&node.id));
            for (id, link) in all {
                let Some(&from) = places.get(&id).filter(|from| **from != to) else { continue };
                let blocks = match link {
                    Link::Source => sources
                        .get(&id)
                        .is_some_and(|it| it.readiness.concern().state == State::Failing),
                    _ => {
                        awaited(&node.id).as_ref() == Some(&id)
                            || awaited(&id).as_ref() == Some(&node.id)
                    }
                };
                if link != Link::Source || !is_implied {
                    graph.edges.push(Edge { from, to, link, blocks });
                }
            }
        }
        let pairs = Vec::from_iter(graph.edges.iter().map(|it| (it.from, it.to)));
        let layout = layout(graph.nodes.len(), &pairs);
        graph
            .nodes
            .iter_mut()
            .zip(layout)
            .for_each(|(node, place)| (node.column, node.row) = place);
        graph
    }
}

fn before(owner: &Summary) -> Vec<(ObjectId, Link)> {
    let source = owner.source.iter().map(|it| (it.reference().address().id(), Link::Source));
    let parent = owner
        .applied_by
        .iter()
        .filter(|it| **it != owner.owner())
        .map(|it| (it.id(), Link::Parent));
    source
        .chain(parent)
        .chain(owner.depends_on.iter().map(|it| (it.id(), Link::DependsOn)))
        .collect()
}

/// A column and a row for each node. A node is right of all that come before it, unless they form a
/// cycle, and in the row of the first of them if that is free.
fn layout(count: usize, edges: &[(usize, usize)]) -> Vec<(usize, usize)> {
    fn column(node: usize, edges: &[(usize, usize)], known: &mut HashMap<usize, usize>) -> usize {
        if let Some(column) = known.get(&node) {
            return *column;
        }
        known.insert(node, 0);
        let before = edges.iter().filter(|(_, to)| *to == node);
        let found = before.map(|(from, _)| column(*from, edges, known) + 1).max().unwrap_or(0);
        known.insert(node, found);
        found
    }
    let mut known = HashMap::new();
    let mut places = Vec::from_iter((0..count).map(|node| (column(node, edges, &mut known), 0)));

    // Depth first, so that what hangs on one node stays together.
    let (mut seen, mut row) = (HashSet::new(), 0);
    let mut roots = Vec::from_iter(0..count);
    roots.sort_by_key(|node| places[*node].0);
    for root in roots {
        let mut next = vec![root];
        while let Some(node) = next.pop() {
            if !seen.insert(node) {
                continue;
            }
            places[node].1 = row;
            let follows = |to: &usize| places[*to].0 == places[node].0 + 1 && !seen.contains(to);
            let after =
                edges.iter().filter(|(from, _)| *from == node).map(|(_, to)| *to).filter(follows);
            let waiting = next.len();
            next.extend(after.rev());
            row += usize::from(next.len() == waiting);
        }
    }
    places
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_chain_is_one_row_and_a_branch_takes_the_next() {
        assert_eq!(layout(4, &[(0, 1), (1, 2), (0, 3)]), [(0, 0), (1, 0), (2, 0), (1, 1)]);
    }

    #[test]
    fn no_two_nodes_share_a_place_and_only_a_cycle_points_left() {
        for seed in 0..300 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (count, has_cycles) = (random.usize(1..20), seed % 2 == 0);
            let mut edges = Vec::from_iter(
                (0..random.usize(..40)).map(|_| (random.usize(..count), random.usize(..count))),
            );
            edges.retain(|(from, to)| from != to && (has_cycles || from > to));
            let places = layout(count, &edges);
            assert_eq!(HashSet::<_>::from_iter(&places).len(), count, "seed {seed}");
            assert!(
                has_cycles || edges.iter().all(|(from, to)| places[*from].0 < places[*to].0),
                "seed {seed}"
            );
        }
    }
}
