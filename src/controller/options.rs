use std::net::SocketAddr;
use std::num::NonZeroU16;
use std::path::PathBuf;
use std::str::FromStr;

use clap::ArgAction;

use crate::cluster::Verification;
use crate::kustomize::DEFAULT_MEMORY_MIB;
use crate::manifest::LabelSelector;
use crate::net::server::parse_address;

/// The flags of `holdfast run`.
#[derive(clap::Args, Clone)]
pub struct Options {
    /// Where to serve health and metrics; port 0 picks a free port
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8080", value_parser = parse_address)]
    pub listen: SocketAddr,
    /// Where to keep fetched repositories; it may be lost at any time [default: a temporary folder]
    #[arg(long, value_name = "DIR")]
    pub cache_dir: Option<PathBuf>,
    /// How many Kustomizations, and how many HelmReleases, to start work on at once
    #[arg(long, value_name = "N", default_value = "8")]
    pub concurrency: NonZeroU16,
    /// Write only while holding a Lease, so that several replicas can run
    #[arg(long, value_name = "BOOL", default_value_t = true, action = ArgAction::Set, num_args = 0..=1, default_missing_value = "true")]
    pub leader_elect: bool,
    /// Reconcile only the sources, Kustomizations and HelmReleases with these labels
    #[arg(long, value_name = "SELECTOR")]
    pub watch_label_selector: Option<Shard>,
    /// Turn on the whole lockdown for tenants who do not trust each other
    ///
    /// It means --no-cross-namespace-refs, --no-remote-bases and, unless you name another,
    /// --default-service-account=default. It also refuses loopback and link-local addresses in
    /// sources, Providers and kubeconfigs.
    #[arg(long, conflicts_with_all = ["enable_helm", "insecure_kubeconfig_tls"])]
    pub multi_tenant: bool,
    /// Refuse references to sources, and those of Alerts and Receivers, that lead to another namespace
    #[arg(long, value_name = "BOOL", default_value_t = false, action = ArgAction::Set, num_args = 0..=1, default_missing_value = "true")]
    pub no_cross_namespace_refs: bool,
    /// Refuse bases and files from outside the source
    #[arg(long, value_name = "BOOL", default_value_t = false, action = ArgAction::Set, num_args = 0..=1, default_missing_value = "true")]
    pub no_remote_bases: bool,
    /// Obey insecure-skip-tls-verify in the kubeconfig of a Kustomization or HelmRelease
    #[arg(long, value_name = "BOOL", default_value_t = false, action = ArgAction::Set, num_args = 0..=1, default_missing_value = "true")]
    pub insecure_kubeconfig_tls: bool,
    /// The ServiceAccount of a Kustomization or HelmRelease that names none
    #[arg(long, value_name = "NAME")]
    pub default_service_account: Option<String>,
    /// Fail on a variable that is not set and has no default
    #[arg(long, value_name = "BOOL", default_value_t = true, action = ArgAction::Set, num_args = 0..=1, default_missing_value = "true")]
    pub strict_substitutions: bool,
    /// Also post events to Flux's notification-controller at this address
    #[arg(long, value_name = "URL")]
    pub events_addr: Option<url::Url>,
    /// Where to take the webhooks of Receivers, and pushes for annotated GitRepositories
    #[arg(long, value_name = "ADDR", value_parser = parse_address)]
    pub webhook_listen: Option<SocketAddr>,
    /// Where to serve each source's tarball, for other controllers
    #[arg(long, value_name = "ADDR", value_parser = parse_address)]
    pub artifact_listen: Option<SocketAddr>,
    /// Where other pods reach --artifact-listen [default: its own address]
    #[arg(long, value_name = "URL", requires = "artifact_listen")]
    pub artifact_url: Option<url::Url>,
    /// Render helmCharts with the helm program
    #[arg(long)]
    pub enable_helm: bool,
    /// The memory for all builds and their cached results together. On top of that, each of the two helm processes may take two fifths of it
    #[arg(long, value_name = "MIB", default_value_t = DEFAULT_MEMORY_MIB, value_parser = clap::value_parser!(u32).range(16..))]
    pub build_memory: u32,
    #[command(flatten)]
    pub plans: super::plan::Options,
}

#[derive(Clone)]
pub struct Shard {
    pub selector: LabelSelector,
    /// As it was written, which is what Flux names its Lease after.
    pub text: String,
}

impl FromStr for Shard {
    type Err = <LabelSelector as FromStr>::Err;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Ok(Self { selector: text.parse()?, text: text.into() })
    }
}

impl Options {
    /// With the flags that `--multi-tenant` stands for.
    pub(super) fn in_full(mut self) -> Self {
        if self.multi_tenant {
            (self.no_cross_namespace_refs, self.no_remote_bases) = (true, true);
            let named = self.default_service_account.filter(|name| !name.is_empty());
            self.default_service_account = named.or(Some("default".into()));
        }
        self
    }

    /// `None` if every object is this process's.
    pub(super) fn shard(&self) -> Option<&Shard> {
        self.watch_label_selector.as_ref().filter(|shard| !shard.selector.is_empty())
    }

    pub(super) fn kubeconfig_verification(&self) -> Verification {
        match self.insecure_kubeconfig_tls {
            true => Verification::UnlessKubeconfigSkips,
            false => Verification::Always,
        }
    }

    /// Each address to listen on, with its flag.
    pub(super) fn addresses(&self) -> Vec<(&'static str, SocketAddr)> {
        let all = [
            ("--listen", Some(self.listen)),
            ("--webhook-listen", self.webhook_listen),
            ("--artifact-listen", self.artifact_listen),
        ];
        all.into_iter().filter_map(|(flag, address)| Some((flag, address?))).collect()
    }

    pub fn check_addresses(&self) -> Result<(), String> {
        let covers = |a: &SocketAddr, b: &SocketAddr| {
            a.ip() == b.ip() || (a.ip().is_unspecified() && (a.is_ipv6() || b.is_ipv4()))
        };
        let clash = |a: &SocketAddr, b: &SocketAddr| {
            a.port() == b.port() && a.port() != 0 && (covers(a, b) || covers(b, a))
        };
        let addresses = self.addresses();
        for (index, (flag, address)) in addresses.iter().enumerate() {
            if let Some((other, _)) = addresses[..index].iter().find(|(_, it)| clash(it, address)) {
                return Err(format!("{flag} {address}: {other} has that port already"));
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use clap::{Args, Command, FromArgMatches};

    use super::*;

    fn parse(flags: &str) -> Result<Options, clap::Error> {
        let command = Options::augment_args(Command::new("run").no_binary_name(true));
        Options::from_arg_matches(&command.try_get_matches_from(flags.split(' '))?)
            .map(Options::in_full)
    }

    #[test]
    fn no_other_flag_weakens_the_lockdown() {
        for (flags, account) in [
            ("--multi-tenant", "default"),
            ("--multi-tenant --default-service-account=tenant", "tenant"),
            ("--multi-tenant --default-service-account=", "default"),
            ("--multi-tenant --no-remote-bases=false --no-cross-namespace-refs=false", "default"),
        ] {
            let options = parse(flags).unwrap();
            assert!(options.no_remote_bases && options.no_cross_namespace_refs, "{flags}");
            assert_eq!(options.default_service_account.as_deref(), Some(account), "{flags}");
        }
        for flag in ["--enable-helm", "--insecure-kubeconfig-tls"] {
            assert!(parse(flag).is_ok() && parse(&format!("--multi-tenant {flag}")).is_err());
        }
    }
}
