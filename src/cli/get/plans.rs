use crate::api::Plan;
use crate::cli::name;
use crate::cli::page::{self, Page, Tone};
use crate::view::plans::{Row, Summary};

/// Show each node upgrade Plan, its nodes' versions and stages, and what it waits for
#[derive(clap::Args)]
#[command(after_help = "Example:\n  holdfast get plans -n system-upgrade")]
pub struct Args {
    /// The Plan to show [default: all]
    #[arg(value_name = "[plan/]NAME")]
    name: Option<String>,
    /// List those of every namespace, which is the default without -n
    #[arg(short = 'A', long)]
    pub all_namespaces: bool,
}

impl Args {
    pub fn name(&self) -> anyhow::Result<Option<String>> {
        self.name.as_deref().map(name::of_kind::<Plan>).transpose()
    }
}

pub fn describe(page: &mut Page, summaries: &[Summary]) {
    if summaries.is_empty() {
        page.say("No Plans.");
    }
    for (index, summary) in summaries.iter().enumerate() {
        if index > 0 {
            page.say("");
        }
        let Summary { name, namespace, reason, message, .. } = summary;
        let state =
            if message.is_empty() { reason.clone() } else { format!("{reason}: {message}") };
        page.field("Plan", &format!("{namespace}/{name}"), Tone::Plain);
        page.field("Version", summary.version.as_deref().unwrap_or("not known yet"), Tone::Plain);
        page.field("State", &state, Tone::Plain);
        match summary.nodes.as_slice() {
            [] if summary.are_nodes_hidden => {}
            [] => page.say("It selects no node."),
            nodes => page.table(
                &["NODE", "VERSION", "STATUS", "STAGE", "NOTES"],
                &nodes.iter().map(row).collect::<Vec<_>>(),
            ),
        }
        super::describe::causes(page, &summary.causes);
    }
}

fn row(node: &Row) -> page::Row {
    let readiness = if node.ready { "Ready" } else { "NotReady" };
    let status = format!("{readiness}{}", if node.cordoned { ",Cordoned" } else { "" });
    let detail = node.detail.clone().unwrap_or_default();
    page::Row {
        cells: vec![node.name.clone(), node.version.clone(), status, node.stage.into(), detail],
        tone: (3, if node.stage == "Failed" { Tone::Bad } else { Tone::Plain }),
        notes: Vec::new(),
    }
}
