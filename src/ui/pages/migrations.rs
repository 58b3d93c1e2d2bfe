//! Helm releases and Apps on their way to Git.

use maud::{Markup, html};

use crate::changeset::Owner;
use crate::migrate::{Progress, Step};
use crate::ui::layout::Page;
use crate::ui::parts::{Tone, badge, empty, link, paged};
use crate::ui::route::Route;

const PER_PAGE: usize = 50;
const STEPS: [(Step, &str); 5] = [
    (Step::Started, "Backed up"),
    (Step::Guarded, "Guarded"),
    (Step::Retired, "Release retired"),
    (Step::Adopted, "Adopted"),
    (Step::Finished, "Finished"),
];

pub fn page(all: &[Progress], route: &Route) -> Page {
    let mut all = Vec::from_iter(all);
    all.sort_by_key(|it| it.step == Step::Finished);
    let (shown, pages) = paged(&all, PER_PAGE, route);
    let body = html! {
        @if all.is_empty() {
            (empty(
                "No migration to show",
                "A migration hands the objects of a Helm release or an App to a Kustomization, and deletes none. This shows its plan first:",
                "holdfast migrate helm/RELEASE -n NAMESPACE --to NAMESPACE/KUSTOMIZATION",
            ))
        } @else {
            header.heading { div { p.muted { "From Helm releases and Apps to Git" } h1 { "Migrations" } } }
            ul.panel.entries { @for progress in shown { (entry(progress)) } }
            (pages)
        }
    };
    Page::new("Migrations", body)
}

fn entry(progress: &Progress) -> Markup {
    let (tone, state) = match progress.step {
        Step::Finished => (Tone::Good, "Finished"),
        Step::Purging => (Tone::Busy, "Being purged"),
        Step::RollingBack => (Tone::Ask, "Being rolled back"),
        _ => (Tone::Ask, "Unfinished"),
    };
    html! {
        li {
            h2 { (progress.subject.release) span.muted { " to " } (link(&Owner::kustomization(progress.to.clone()).into())) " " (badge(tone, state)) }
            @if progress.step <= Step::Finished {
                ol.steps {
                    @for (step, name) in STEPS {
                        li { @if step <= progress.step { (badge(Tone::Good, name)) } @else { span.muted { (name) } } }
                    }
                }
            }
            p.message { b { "Next: " } (progress.advice()) }
        }
    }
}
