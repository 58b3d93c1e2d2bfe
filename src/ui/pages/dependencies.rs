//! The graph from sources through `dependsOn` and parents.

use maud::{Markup, html};

use crate::ui::layout::Page;
use crate::ui::parts::{Tone, label};
use crate::ui::route::{Route, Subject};
use crate::view::graph::{Edge, Graph, Link, Node};
use crate::view::overview::Overview;
use crate::view::owners::Summary;

const MOST_NODES: usize = 150;
const WIDTH: usize = 188;
const HEIGHT: usize = 68;
const COLUMN: usize = WIDTH + 46;
const ROW: usize = HEIGHT + 14;
const MARGIN: usize = 4;

pub fn page(overview: &Overview, route: &Route, scope: &str) -> Page {
    let field = |name| route.query.get(name).unwrap_or_default();
    let is_wanted = |it: &Summary| {
        ["", &it.readiness.namespace].contains(&field("ns"))
            && it.readiness.key().to_string().contains(&field("q").to_lowercase())
    };
    let graph = Graph::of(overview, is_wanted, MOST_NODES);
    let size =
        |of: fn(&Node) -> usize| graph.nodes.iter().map(of).max().unwrap_or_default() + 2 * MARGIN;
    let (width, height) = (size(|it| it.column * COLUMN + WIDTH), size(|it| it.row * ROW + HEIGHT));
    // The blocking path is drawn last, over the rest.
    let mut edges = graph.edges.clone();
    edges.sort_by_key(|it| it.blocks);
    let body = html! {
        header.heading { div { p.muted { "What comes before what, from left to right" } h1 { "Dependencies" } } }
        form #filters .filters role="search" data-filters {
            input #search type="search" name="q" value=(field("q")) aria-label="Search" placeholder="Show what leads to a name" autocomplete="off";
            input #namespace name="ns" value=(field("ns")) aria-label="Namespace" placeholder="Namespace" autocomplete="off";
        }
        ul.legend {
            @for (class, text) in [("blocks", "Blocks"), ("depends", "dependsOn"), ("parent", "Applies"), ("source", "Is the source of")] {
                li { svg width="28" height="8" aria-hidden="true" { path.edge.(class) d="M0 4H28" {} } (text) }
            }
        }
        @if graph.nodes.is_empty() { p.panel.muted { "No Kustomization or HelmRelease to show." } } @else {
            div #graph .panel.graph tabindex="0" role="group" aria-label="The graph" {
                svg width=(width) height=(height) {
                    @for one in &edges { (edge(&graph, one)) }
                    @for index in 0..graph.nodes.len() { (node(&graph, index, scope)) }
                }
            }
        }
        @if graph.left_out > 0 { p.muted { (graph.left_out) " more have no room. Those that need attention come first, and a search finds the others." } }
    };
    Page::new("Dependencies", body)
}

fn corner(node: &Node) -> (usize, usize) {
    (node.column * COLUMN + MARGIN, node.row * ROW + MARGIN)
}

fn edge(graph: &Graph, edge: &Edge) -> Markup {
    let ((x1, y1), (x2, y2)) = (corner(&graph.nodes[edge.from]), corner(&graph.nodes[edge.to]));
    let (x1, y1, y2) = (x1 + WIDTH, y1 + HEIGHT / 2, y2 + HEIGHT / 2);
    let class = match edge.link {
        _ if edge.blocks => "blocks",
        Link::Source => "source",
        Link::DependsOn => "depends",
        Link::Parent => "parent",
    };
    html! { path.edge.(class) d=(format!("M{x1} {y1}C{} {y1} {} {y2} {x2} {y2}", x1 + 28, x2.saturating_sub(28))) {} }
}

fn node(graph: &Graph, index: usize, scope: &str) -> Markup {
    let node @ Node { id, concern, .. } = &graph.nodes[index];
    let ((x, y), state) = (corner(node), concern.as_ref().map(|it| it.state));
    let (tone, state) = match state {
        Some(state) => (state.into(), label(state)),
        None if ["", &id.namespace].contains(&scope) => (Tone::Bad, "Not found"),
        None => (Tone::Still, "Elsewhere"),
    };
    let before = graph
        .edges
        .iter()
        .filter(|it| it.to == index)
        .map(|it| graph.nodes[it.from].id.to_string());
    let before = Some(Vec::from_iter(before).join(", ")).filter(|it| !it.is_empty());
    html! {
        a.box.(tone.class()) href=[Subject::of(id).map(|it| it.href())] data-key=(id) {
            title {
                (id) ": " (state) ". " (concern.as_ref().map_or("", |it| &it.reason))
                @if let Some(before) = before { "\nIt comes after " (before) }
            }
            rect x=(x) y=(y) width=(WIDTH) height=(HEIGHT) rx="8" {}
            text.second x=(x + 12) y=(y + 19) { (shortened(&id.namespace, 22)) }
            text.first x=(x + 12) y=(y + 38) { (shortened(&id.name, 19)) }
            text.second x=(x + 12) y=(y + 57) { tspan { (state) } @if tone != Tone::Ask && tone != Tone::Busy { " · " (id.kind) } }
        }
    }
}

/// Names that are alike mostly differ at their ends.
fn shortened(name: &str, longest: usize) -> String {
    match name.chars().count().checked_sub(longest).filter(|over| *over > 0) {
        Some(over) => String::from_iter(['…'].into_iter().chain(name.chars().skip(over + 1))),
        None => name.into(),
    }
}
