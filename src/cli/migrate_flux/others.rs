//! Which of Flux's other controllers are still needed after a takeover.

use super::Installation;
use crate::cluster::{Client, Error, Filter, Resource};

/// Each controller, and the kinds that holdfast may leave to it.
const CONTROLLERS: [(&str, &str, &[&str]); 6] = [
    (
        "source-controller",
        "source.toolkit",
        &["OCIRepository", "HelmRepository", "HelmChart", "Bucket"],
    ),
    ("source-watcher", "source.extensions", &["ArtifactGenerator"]),
    ("helm-controller", "helm.toolkit", &["HelmRelease"]),
    ("notification-controller", "notification.toolkit", &["Alert", "Provider", "Receiver"]),
    ("image-reflector-controller", "image.toolkit", &["ImageRepository"]),
    ("image-automation-controller", "image.toolkit", &["ImageUpdateAutomation"]),
];

/// A line for each one that must stay, and one for those that can go. Of the kinds that holdfast
/// serves, only the `unserved` count.
pub async fn that_stay(
    client: &Client,
    unserved: &[Resource],
    installation: &Installation,
) -> Result<Vec<String>, Error> {
    let (catalog, mut lines) = (client.catalog().await?, Vec::new());
    for (controller, group, kinds) in CONTROLLERS {
        let mut needs = Vec::new();
        for kind in kinds {
            let Ok(resource) = catalog.find(&format!("{group}.fluxcd.io"), kind, None) else {
                continue;
            };
            if group != "image.toolkit" && !unserved.iter().any(|it| it.kind == resource.kind) {
                continue;
            }
            match client.list(resource, &Filter::default().metadata()).await {
                Ok(objects) if objects.is_empty() => {}
                Ok(objects) => needs.push(format!("{} {kind}", objects.len())),
                Err(error) if error.is_forbidden() => {
                    needs.push(format!("any {kind}, which you may not list"))
                }
                Err(error) => return Err(error),
            }
        }
        if !needs.is_empty() {
            lines.push(format!("{controller} must stay, for {}.", needs.join(", ")));
        }
    }
    let stays = |controller: &str| lines.iter().any(|line| line.starts_with(controller));
    let all = ["kustomize-controller"].into_iter().chain(CONTROLLERS.map(|(name, ..)| name));
    let spare = Vec::from_iter(all.filter(|it| {
        installation.deployment_of(it).is_some()
            && !stays(it)
            && !(*it == "source-controller" && stays("helm-controller"))
    }));
    if stays("helm-controller") && !stays("source-controller") {
        lines.push("helm-controller downloads its charts: keep source-controller, or give holdfast --artifact-listen.".into());
    }
    if lines.is_empty() {
        lines.push("No other controller of Flux has anything to do.".into());
    }
    if !spare.is_empty() {
        lines.push(format!("Once nothing stands in the way, these can go: {}.", spare.join(", ")));
    }
    Ok(lines)
}
