//! `get --watch`.

use std::io::IsTerminal;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Notify;

use super::Args;
use crate::api::{HelmRelease, Kustomization, KustomizationSet, SourceKind};
use crate::cli::terminal;
use crate::cluster::{Filter, Resource, watch};
use crate::view::View;

/// So that a burst of changes is read once.
const SHORTEST_GAP: Duration = Duration::from_millis(500);
/// Pods and records are not watched, and ages move on.
const GAP_FOR_ONE: Duration = Duration::from_secs(3);
const GAP_FOR_ALL: Duration = Duration::from_secs(30);
const CLEAR_SCREEN: &[u8] = b"\x1b[H\x1b[2J";

/// A terminal shows the latest state, and a pipe gets each that differs. Only the first look may fail.
pub(super) async fn run(args: &Args, view: &View<'_>, namespace: &str) -> anyhow::Result<()> {
    let changed = Arc::new(Notify::new());
    let owners = [
        Resource::of::<Kustomization>(),
        Resource::of::<HelmRelease>(),
        Resource::of::<KustomizationSet>(),
    ];
    let kinds = owners.into_iter().chain(SourceKind::ALL.map(Resource::from));
    let watches = kinds.map(|kind| {
        let changed = changed.clone();
        watch(view.client, &kind, Filter::default().within(namespace).metadata(), move |_| {
            changed.notify_one()
        })
    });
    let _watches = Vec::from_iter(watches);
    let redraws = std::io::stdout().is_terminal() && args.output.is_none();
    let gap = if args.name.is_some() || args.other.is_some() { GAP_FOR_ONE } else { GAP_FOR_ALL };
    let mut last = None;
    loop {
        match args.show(view, namespace).await {
            Ok(shown) if redraws || last.as_ref() != Some(&shown.content) => {
                let apart: &[u8] = if redraws {
                    CLEAR_SCREEN
                } else if last.is_some() {
                    b"\n"
                } else {
                    b""
                };
                if !terminal::write_while_read(&[apart, shown.page.text().as_bytes()].concat())? {
                    return Ok(());
                }
                last = Some(shown.content);
            }
            Ok(_) => {}
            Err(error) if last.is_none() => return Err(error),
            Err(error) => terminal::warning(&format!("this is out of date: {error:#}")),
        }
        tokio::time::sleep(SHORTEST_GAP).await;
        tokio::time::timeout(gap, changed.notified()).await.ok();
    }
}
