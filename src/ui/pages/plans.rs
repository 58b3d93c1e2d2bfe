//! Node upgrade Plans.

use maud::{Markup, html};

use crate::ui::layout::Page;
use crate::ui::parts::{Tone, badge, causes, empty, sentence};
use crate::view::plans::Summary;

const MOST_NODES: usize = 200;

pub fn page(plans: &[Summary]) -> Page {
    let body = html! {
        @if plans.is_empty() {
            (empty("There are no Plans", "A Plan upgrades nodes, a few at a time.", "kubectl explain plan.spec"))
        } @else {
            header.heading { div { p.muted { "Upgrades of nodes" } h1 { "Plans" } } }
            @for one in plans { (plan(one)) }
        }
    };
    Page::new("Plans", body)
}

fn plan(plan: &Summary) -> Markup {
    let has_failed = plan.nodes.iter().any(|it| it.has_failed);
    let tone = match (plan.complete, has_failed) {
        (true, _) => Tone::Good,
        (_, true) => Tone::Bad,
        _ => Tone::Busy,
    };
    let done = plan.nodes.iter().filter(|it| it.is_done).count();
    let mut nodes = Vec::from_iter(&plan.nodes);
    nodes.sort_by_key(|it| (!it.has_failed, it.is_done));
    html! {
        section id={ "plan/" (plan.namespace) "/" (plan.name) } {
            h2 { span.muted { (plan.namespace) "/" } (plan.name) " " (badge(tone, &plan.reason)) }
            div.panel {
                @if !nodes.is_empty() {
                    p { label { progress max=(nodes.len()) value=(done) {} " Upgraded to " code { (plan.version.as_deref().unwrap_or("its version")) } } }
                }
                p.message { (sentence(&plan.message)) }
                (causes(&plan.causes))
            }
            @if !nodes.is_empty() {
                table.rows {
                    thead { tr { th.narrow { "Stage" } th { "Node" } th.wide { "Detail" } th.narrow { "Kubelet" } } }
                    tbody {
                        @for node in nodes.iter().take(MOST_NODES) {
                            tr {
                                td { (badge(if node.has_failed { Tone::Bad } else if node.is_done { Tone::Good } else { Tone::Busy }, node.stage)) }
                                td { (node.name) @if !node.ready { " " span.kind { "not ready" } } @if node.cordoned { " " span.kind { "cordoned" } } }
                                td.message { (node.detail.as_deref().unwrap_or_default()) }
                                td { code { (node.version) } }
                            }
                        }
                    }
                }
                @if nodes.len() > MOST_NODES { p.muted { (nodes.len() - MOST_NODES) " more, which holdfast get plans lists" } }
            }
        }
    }
}
