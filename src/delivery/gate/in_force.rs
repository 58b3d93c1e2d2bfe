//! The build of a Kustomization whose drift is corrected while a newer one waits.

use super::{Gate, Revision};
use crate::api::{ConditionStatus, Conditions};
use crate::changeset::Build;
use crate::delivery::run::Run;
use crate::delivery::{OwnerObject, Problem, Session, Wait, artifact_at, render};

impl Gate {
    pub(in crate::delivery) fn admit(&mut self, offered: Revision) -> Revision {
        self.lost = None;
        self.admitted.insert(offered).clone()
    }

    /// For a wait with no revision in force.
    pub(in crate::delivery) fn explain(&self, wait: Wait) -> Wait {
        Wait { lost: self.lost.clone(), ..wait }
    }

    /// A rollout that began in a window may end after it. One that failed waits for the next.
    pub(super) fn is_in_force(&self, build: &Build, object: Option<&OwnerObject>) -> bool {
        let Some(status) = object.map(|it| it.status()) else { return false };
        let ready = status.conditions.get(Conditions::READY);
        let is_under_way = ready.is_some_and(|ready| ready.status == ConditionStatus::Unknown)
            && self.admitted.as_ref().is_some_and(|(_, last)| last.digest() == build.digest());
        is_under_way || status.is_latest_applied(build.digest())
    }
}

impl Run<'_> {
    /// The one in force while the revision `waiting` waits. After a restart it is fetched again.
    pub(in crate::delivery) async fn in_force(
        self,
        waiting: &str,
        session: &mut Session,
    ) -> Option<Revision> {
        let (Self { env, delivery, .. }, object) = (self, self.store.object());
        // Where only an approval is missing, the latest attempt goes on, whatever has come of it so far.
        let current = session.history.current().filter(|_| !delivery.is_window_closed).cloned();
        let gate = &mut session.gate;
        let stays = |gate: &Gate, build: &Build| match &current {
            Some(current) => current.build == Some(build.digest().to_string()),
            None => gate.is_in_force(build, object.as_ref()),
        };
        let by_status = || {
            object.as_ref()?.status().history.first()?.metadata.as_ref()?.get("revision").cloned()
        };
        let revision = current.as_ref().map(|it| it.revision.clone()).or_else(by_status);
        if let Some(revision) =
            revision.filter(|it| gate.admitted.is_none() && !gate.has_recovered && it != waiting)
        {
            let recovered = async {
                let artifact = artifact_at(env, delivery, Some(&revision)).await?;
                let build = render(env, delivery, &artifact).await;
                gate.has_recovered = !build.as_ref().is_err_and(Problem::is_transient);
                // The spec, a variable or an included source may have changed since.
                let changed =
                    || Problem::failed(format!("{revision} no longer builds to what was applied"));
                Ok::<_, Problem>((
                    artifact,
                    build.ok().filter(|build| stays(gate, build)).ok_or_else(changed)?,
                ))
            };
            let recovered = recovered.await;
            (gate.lost, gate.admitted) =
                (recovered.as_ref().err().map(ToString::to_string), recovered.ok());
        }
        gate.admitted = gate.admitted.clone().filter(|(_, build)| stays(gate, build));
        gate.admitted.clone()
    }
}
