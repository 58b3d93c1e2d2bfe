use std::net::SocketAddr;
use std::process::{Command, ExitCode, Stdio};

use anyhow::{Context, ensure};

use super::{KubeFlags, block_on, terminal};
use crate::cluster::Server;
use crate::net::lockdown;
use crate::net::server::{parse_address, serve};
use crate::render::Allowed;
use crate::ui::{Login, Settings, Ui};

/// Open a web page that shows what needs attention and why, and lets you act on it
///
/// It uses your kubeconfig and stores nothing. It shows every namespace that you may read, or that of -n.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  holdfast ui
  holdfast ui --forward-token --listen :8080 --host holdfast.example.com")]
pub struct Args {
    /// Where to listen. Without --forward-token it must be on loopback
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:0", value_parser = parse_address)]
    listen: SocketAddr,
    /// Only print the address, and open no browser
    #[arg(long)]
    no_open: bool,
    /// Serve a team: use each request's bearer token, and no credentials of its own
    #[arg(long)]
    forward_token: bool,
    /// A host name that browsers use for the page, besides those of loopback. May be repeated
    #[arg(long = "host", value_name = "NAME")]
    hosts: Vec<String>,
    /// With --forward-token: refuse remote bases in the build that previews a rollback
    #[arg(long, requires = "forward_token")]
    no_remote_bases: bool,
    /// With --forward-token: render helmCharts in the build that previews a rollback
    #[arg(long, requires = "forward_token")]
    enable_helm: bool,
    /// With --forward-token: refuse remote bases, and loopback and link-local addresses in sources and kubeconfigs
    #[arg(long, requires = "forward_token", conflicts_with = "enable_helm")]
    multi_tenant: bool,
}

pub fn run(args: Args, kube: &KubeFlags) -> anyhow::Result<ExitCode> {
    ensure!(
        args.forward_token || args.listen.ip().is_loopback(),
        "{} is not on loopback, where your kubeconfig's rights would cross the network in plain text: \
         use an SSH tunnel, or --forward-token behind a proxy",
        args.listen
    );
    if args.multi_tenant {
        lockdown::turn_on();
    }
    block_on(async {
        let login = match args.forward_token {
            true => Login::Forwarded(Box::new(
                Server::find(kube.kubeconfig.as_deref(), kube.context.as_deref()).await?,
            )),
            false => Login::own(kube.connect().await?)?,
        };
        let allowed = Allowed {
            remote_bases: !args.no_remote_bases && !args.multi_tenant,
            helm: args.enable_helm || !args.forward_token,
            ..Allowed::ALL
        };
        let ui =
            Ui::new(login, args.hosts, Settings { namespace: kube.namespace.clone(), allowed });
        let (address, _serving) = serve(args.listen, ui.router())
            .await
            .with_context(|| format!("--listen {} cannot be used", args.listen))?;
        let Some(mut tokens) = ui.tokens() else {
            terminal::say(&format!("Serving on http://{address}, with each request's own token"))?;
            return std::future::pending().await;
        };
        let link = |token: &str| format!("http://{address}/?token={token}");
        let first = link(&tokens.borrow_and_update());
        terminal::say(&format!("Open {first}\nThe link works once. Ctrl-C stops the page."))?;
        if !args.no_open {
            open(first);
        }
        while tokens.changed().await.is_ok() {
            terminal::say(&format!("For another browser: {}", link(&tokens.borrow_and_update())))?;
        }
        Ok(ExitCode::SUCCESS)
    })
}

/// The opener may last as long as the browser.
fn open(link: String) {
    let program = if cfg!(target_os = "macos") { "open" } else { "xdg-open" };
    std::thread::spawn(move || {
        let ended = Command::new(program)
            .arg(link)
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .status();
        if !ended.is_ok_and(|status| status.success()) {
            terminal::warning(&format!("{program} has opened no browser: open the link yourself"));
        }
    });
}
