//! The third step: from a revision to a build.

use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use futures::{FutureExt, TryFutureExt};

use super::{Actor, Delivery, Environment, Options, Problem, connect};
use crate::changeset::Build;
use crate::cluster::Client;
use crate::render::{Context, Error, Freshness, Reader, Rendering, Target, Variables};
use crate::rollout::revision::is_same;
use crate::source::Artifact;

/// A command's build may fetch and render for this long, however short its timeout.
const COMMAND_BUILD_TIMEOUT: Duration = Duration::from_secs(300);

/// The build of a delivery at a revision, for whoever needs it ahead of a run.
pub async fn render(
    env: &dyn Environment,
    delivery: &Delivery,
    artifact: &Artifact,
) -> Result<Arc<Build>, Problem> {
    Ok(rendering(env, delivery, artifact).await?.built.result.clone()?)
}

pub async fn rendering(
    env: &dyn Environment,
    delivery: &Delivery,
    artifact: &Artifact,
) -> Result<Rendering, Problem> {
    let freshness = match env.options().actor {
        Actor::Command => Freshness::Any,
        Actor::Controller if delivery.requested.is_some() => Freshness::Within(Duration::ZERO),
        // Half, so that a run which comes a moment early does not put the check off by an interval.
        Actor::Controller => Freshness::Within(delivery.interval / 2),
    };
    let reader = env.reader(&delivery.owner, None);
    let target = TargetOf(env, delivery);
    let context = Context { freshness, ..target.context(artifact, &*reader) };
    Ok(delivery.renderer.render(artifact, context).await?)
}

/// The cluster of a delivery, which is reached only if its renderer asks.
pub struct TargetOf<'a>(pub &'a dyn Environment, pub &'a Delivery);

impl TargetOf<'_> {
    pub fn context<'a>(&'a self, artifact: &Artifact, reader: &'a dyn Reader) -> Context<'a> {
        let Self(env, delivery) = *self;
        let Options { actor, strict_substitutions, .. } = env.options();
        Context {
            cache: env.builds(),
            reader,
            logins: env,
            target: self,
            variables: if *strict_substitutions { Variables::Strict } else { Variables::Lenient },
            freshness: Freshness::Any,
            variant: match (&delivery.pin, &delivery.stage) {
                (Some(pin), _) if is_same(&pin.revision, &artifact.revision) => &pin.revision,
                (_, Some(stage)) if is_same(&stage.revision, &artifact.revision) => &stage.name,
                _ => "",
            },
            timeout: match actor {
                Actor::Controller => delivery.timeout,
                Actor::Command => delivery.timeout.max(COMMAND_BUILD_TIMEOUT),
            },
        }
    }
}

impl Target for TargetOf<'_> {
    fn client(&self) -> BoxFuture<'_, Result<Client, Error>> {
        let Self(env, Delivery { owner, cluster, .. }) = *self;
        let connected =
            connect(env, owner, cluster).map_err(|problem| Error::Unusable(problem.message));
        connected.map_ok(|connection| connection.client).boxed()
    }
}
