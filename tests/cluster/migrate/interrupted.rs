//! A migration dies after each of its writes in turn, and Helm is set loose before it resumes.

use std::collections::HashSet;
use std::sync::Arc;

use parking_lot::Mutex;

use super::platform::{APP_PAUSED, CHART_PAUSED, Platform};
use super::*;

/// Lets a process repeat what it has written before, and cuts it off at its first new write.
#[derive(Default)]
struct Fuse {
    written: HashSet<String>,
    blown: bool,
}

impl Fuse {
    /// Only writes that `counts` can blow it.
    fn in_front_of(proxy: &Proxy, counts: fn(&Call) -> bool) -> Arc<Mutex<Self>> {
        let fuse = Arc::new(Mutex::new(Self::default()));
        let shared = fuse.clone();
        proxy.intercept(move |call| {
            let (mut fuse, metadata) = (shared.lock(), call.json()["metadata"].clone());
            let shape: Vec<_> = metadata.as_object().into_iter().flat_map(|it| it.keys()).collect();
            let write = format!("{} {} {} {shape:?}", call.method, call.path, metadata["labels"]);
            let is_change = call.is_write() && !call.path.ends_with("reviews") && counts(call);
            if fuse.blown {
                return Verdict::Drop;
            }
            fuse.blown = is_change && fuse.written.insert(write);
            if fuse.blown { Verdict::DropAnswer } else { Verdict::Pass }
        });
        fuse
    }
}

/// A release whose first revision lacks an object, so that a rollback would delete it.
fn two_revisions<'a>(t: &'a Scenario, helm: &'static str) -> (Release<'a>, [Value; 2]) {
    let objects = [t.config_map("a", "1"), deployment(t, "web", &["A"])];
    let mut release = Release::install(t, helm, &objects[..1]);
    release.upgrade(&objects).ok();
    release.objects.push(t.api.object_of(&objects[1]).pin());
    (release, objects)
}

/// Until the guard stands, the release is Helm's to uninstall.
fn set_helm_loose(release: &Release) {
    let binding = "admissionregistration.k8s.io/v1/ValidatingAdmissionPolicyBinding";
    if release.t.object(binding, release.guard().path.rsplit('/').next().unwrap()).exists() {
        let dry_run = format!("{}?dryRun=All", release.objects[0].path);
        eventually("the guard to bite", || {
            release.t.api.request("DELETE", &dry_run, None).err().ok_or_else(String::new)
        });
        release.assert_safe_from_helm();
    }
}

/// Runs the command until it gets through, and returns how often it died.
fn die_at_each_write(t: &Scenario, arguments: &[&str], mut between: impl FnMut()) -> usize {
    let proxy = Proxy::start(&t.cluster);
    let fuse = Fuse::in_front_of(&proxy, |_| true);
    let kubeconfig = t.kubeconfig_file("holdfast-system", "holdfast", proxy.url());
    for deaths in 0.. {
        let output = migrate(t, arguments).env("KUBECONFIG", &kubeconfig).run();
        let was_last = output.stderr.contains("has no migration");
        if !std::mem::take(&mut fuse.lock().blown) {
            assert!(output.code == Some(0) || was_last, "{output:?}");
            return deaths;
        }
        between();
    }
    unreachable!()
}

fn the_command_resumes_after_any_write(helm: &'static str) {
    let t = Scenario::new();
    let (release, objects) = two_revisions(&t, helm);
    let platform = Platform::over(&release);
    let web = put_into_git(&t, &objects, json!({}));
    web.wait_failed("OwnedElsewhere");

    let deaths = die_at_each_write(&t, &[&platform.name, "--yes"], || {
        set_helm_loose(&release);
        if release.progress().get()["metadata"]["labels"]["status"] == "guarded" {
            // The controller does not take the retired release for one that is gone.
            web.reconcile();
            assert!(release.objects.iter().all(|object| object.owner().is_empty()));
            t.wait_listed("web", "helm", "web", "migrating");
        }
    });
    assert!(deaths >= 18, "{deaths}");
    release.assert_migrated();
    platform.assert_gone();
    web.wait_ready();
}

#[test]
fn the_command_resumes_after_any_write_whatever_helm_3_does() {
    the_command_resumes_after_any_write(HELM_3);
}

#[test]
fn the_command_resumes_after_any_write_whatever_helm_4_does() {
    the_command_resumes_after_any_write(HELM_4);
}

#[test]
fn a_rollback_resumes_after_any_write() {
    let t = Scenario::new();
    let (release, objects) = two_revisions(&t, HELM_4);
    let platform = Platform::over(&release);
    put_into_git(&t, &objects, json!({})).wait_failed("OwnedElsewhere");
    migrate(&t, &[&platform.name, "--yes"]).ok();

    let deaths =
        die_at_each_write(&t, &[&platform.name, "--rollback"], || drop(release.assert_survives()));
    assert!(deaths >= 14, "{deaths}");
    release.assert_untouched();
    platform.assert_in_charge();
    release.upgrade(&[t.config_map("a", "2"), deployment(&t, "web", &["B"])]).ok();
    release.assert_survives();
}

#[test]
fn the_controller_resumes_after_it_is_killed_at_any_write() {
    let t = Scenario::sharded();
    let (release, objects) = two_revisions(&t, HELM_3);
    let platform = Platform::over(&release);
    platform.app.annotate(APP_PAUSED, "true");
    platform.chart.annotate(CHART_PAUSED, "true");
    let web = put_into_git(&t, &objects, json!({}));
    let proxy = Proxy::start(&t.cluster);
    let fuse = Fuse::in_front_of(&proxy, |call| {
        !["toolkit.fluxcd.io", "/events", "holdfast-record"].iter().any(|it| call.path.contains(it))
    });
    let mut holdfast = t.start_behind(&proxy, &[]);
    let mut deaths = 0;
    while eventually("a death, or the end", || match fuse.lock().blown {
        true => Ok(true),
        false if condition(&web.get(), "Ready")["status"] == "True" => Ok(false),
        false => Err(web.get().to_string()),
    }) {
        holdfast.kill();
        deaths += 1;
        set_helm_loose(&release);
        fuse.lock().blown = false;
        holdfast.restart();
    }
    assert!(deaths >= 10, "{deaths}");
    release.assert_migrated();
}
