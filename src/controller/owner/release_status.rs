//! From the outcome of a HelmRelease's run to what its status has beyond that of any owner.

use chrono::Utc;

use crate::api::ConditionStatus::{False, True};
use crate::api::helm_release::{RELEASED, REMEDIATED, Status, TEST_SUCCESS};
use crate::api::{Conditions, Interval};
use crate::delivery::{Outcome, ReleaseState, Told};
use crate::helm::step::Wanted;

pub fn conclude(status: &mut Status, generation: i64, outcome: &Outcome) {
    let Some(release) = &outcome.release else { return };
    let ReleaseState { wanted, failures, history, .. } = release;
    let Wanted { chart_version, chart_digest, config_digest, .. } = wanted;
    let number =
        |status: &Status| status.history.as_ref()?.first().map(|it| (it.version, it.last_deployed));
    let before = number(status);

    status.storage_namespace = Some(release.storage.namespace.to_string());
    status.history = Some(history.clone()).filter(|it| !it.is_empty());
    status.last_attempted_generation = Some(generation);
    status.last_attempted_revision = Some(chart_version.clone());
    status.last_attempted_revision_digest.clone_from(chart_digest);
    status.last_attempted_config_digest = Some(config_digest.to_string());
    status.last_attempted_release_action = Some(failures.last_action);
    if let Some(latest) =
        history.first().filter(|_| release.kept.is_none() && number(status) != before)
    {
        let took = (Utc::now() - latest.last_deployed).to_std().unwrap_or_default();
        status.last_attempted_release_action_duration = Some(Interval::from(took).0);
    }
    let count = |count: i64| Some(count).filter(|it| *it > 0);
    status.failures = count(failures.sum());
    (status.install_failures, status.upgrade_failures) =
        (count(failures.install), count(failures.upgrade));
    status.last_handled_force_at =
        release.handled_force.clone().or(status.last_handled_force_at.take());
    status.last_handled_reset_at =
        release.handled_reset.clone().or(status.last_handled_reset_at.take());
    if release.is_in_step {
        status.observed_post_renderers_digest.clone_from(&wanted.post_renderers_digest);
        status.observed_common_metadata_digest.clone_from(&wanted.common_metadata_digest);
    }

    let mut set = |kind, told: Option<&Told>| match told {
        Some(Told { is_true, reason, message }) => {
            status.conditions.set(
                kind,
                if *is_true { True } else { False },
                reason,
                message,
                generation,
            );
        }
        // The records that told of a failure are gone with the release.
        None if failures.sum() > 0 && release.released.is_none() && kind != REMEDIATED => {}
        None => status.conditions.remove(kind),
    };
    set(RELEASED, release.released.as_ref());
    set(TEST_SUCCESS, release.tested.as_ref());
    set(REMEDIATED, release.remediated.as_ref());
    if release.problem.is_none() {
        set(Conditions::READY, release.success());
    }
}
