use crate::cli::terminal;
use crate::view::View;
use crate::view::plans::{Row, Summary};

/// Show each node upgrade Plan, its nodes' versions and stages, and what it waits for
#[derive(clap::Args)]
#[command(after_help = "Example:\n  holdfast get plans -n system-upgrade")]
pub struct Args {
    /// The Plan to show [default: all]
    name: Option<String>,
    /// List those of every namespace, which is the default without -n
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// Print for a program instead of a person
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<terminal::Format>,
}

/// `output` is that of `holdfast get` itself.
pub async fn show(
    view: &View<'_>,
    namespace: Option<&str>,
    args: &Args,
    output: Option<terminal::Format>,
) -> anyhow::Result<String> {
    let namespace = namespace.filter(|_| !args.all_namespaces).unwrap_or_default();
    let summaries = view.plans(namespace, args.name.as_deref()).await?;
    Ok(match args.output.or(output) {
        Some(terminal::Format::Json) => terminal::json(&summaries)?,
        None if summaries.is_empty() => "No Plans.".into(),
        None => summaries.iter().map(describe).collect::<Vec<_>>().join("\n\n"),
    })
}

fn describe(summary: &Summary) -> String {
    let Summary { name, namespace, reason, message, .. } = summary;
    let state = if message.is_empty() { reason.clone() } else { format!("{reason}: {message}") };
    let row = |row: &Row| {
        let readiness = if row.ready { "Ready" } else { "NotReady" };
        let status = format!("{readiness}{}", if row.cordoned { ",Cordoned" } else { "" });
        [
            row.name.clone(),
            row.version.clone(),
            status,
            row.stage.into(),
            row.detail.clone().unwrap_or_default(),
        ]
    };
    let header = ["NODE", "VERSION", "STATUS", "STAGE", "NOTES"].map(String::from);
    let table = match summary.nodes.as_slice() {
        [] => "It selects no node.".into(),
        nodes => {
            terminal::table(&[header].into_iter().chain(nodes.iter().map(row)).collect::<Vec<_>>())
        }
    };
    let version = summary.version.as_deref().unwrap_or("not known yet");
    format!("Plan:      {namespace}/{name}\nVersion:   {version}\nState:     {state}\n{table}")
}
