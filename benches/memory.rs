//! How the time and memory of `holdfast build` grow with ten times the input, for inputs of many
//! shapes, and how an input past the limit is refused. Every run is capped at the shipped Pod's
//! 1 GiB. It needs GNU time, and fails on growth over twelvefold or on a run that hits the cap.

use std::fs;
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, ensure};

/// The files of a folder, for a number of entries.
type Shape = fn(usize) -> Vec<(String, String)>;

fn lines(count: usize, line: impl Fn(usize) -> String) -> String {
    (0..count).map(|n| line(n) + "\n").collect()
}

fn object(kind: &str, name: usize, rest: &str) -> String {
    let version = if kind == "Widget" { "a.test/v1" } else { "v1" };
    format!("---\napiVersion: {version}\nkind: {kind}\nmetadata: {{name: o{name}}}\n{rest}")
}

fn folder(kustomization: &str, objects: String) -> Vec<(String, String)> {
    let kustomization = format!("namePrefix: p-\nresources: [a.yaml]\n{kustomization}");
    vec![("kustomization.yaml".into(), kustomization), ("a.yaml".into(), objects)]
}

fn keys(count: usize) -> String {
    object("ConfigMap", 0, &format!("data:\n{}", lines(count, |n| format!("  k{n}: v"))))
}

fn list(count: usize) -> Vec<(String, String)> {
    folder("", object("Widget", 0, &format!("spec:\n{}", "- a: 1\n".repeat(count))))
}

fn aliases(files: usize) -> Vec<(String, String)> {
    let level = |n| format!("  l{}: &l{0} [{}]", n + 1, vec![format!("*l{n}"); 10].join(","));
    let spec = format!("spec:\n  l0: &l0 x\n{}", lines(5, level));
    (0..files).map(|n| (format!("{n}.yaml"), object("Widget", n, &spec))).collect()
}

fn patched(objects: String) -> Vec<(String, String)> {
    let mut files = folder("patches: [{path: patch.yaml}]", objects.clone());
    files.push(("patch.yaml".into(), objects));
    files
}

/// Deployments, and an entry of the field for each. `#` stands for its number.
fn entries(count: usize, field: &str, entry: &str) -> Vec<(String, String)> {
    let each = |text: &str| lines(count, |n| text.replace('#', &n.to_string()));
    let deployment = "---\napiVersion: apps/v1\nkind: Deployment\n\
        metadata: {name: o#-a, labels: {app: a#}}\n\
        spec: {template: {spec: {containers: [{name: c, image: 'r.test/i#:1'}]}}}";
    folder(&format!("{field}:\n{}", each(&format!("- {entry}"))), each(deployment))
}

fn patches(count: usize, target: &str) -> Vec<(String, String)> {
    let patch = "[{op: add, path: /spec/paused, value: true}]";
    entries(count, "patches", &format!("{{target: {{{target}}}, patch: '{patch}'}}"))
}

const SHAPES: [(&str, usize, Shape); 17] = [
    ("objects in a file", 5_000, |n| folder("", lines(n, |n| object("ConfigMap", n, "")))),
    ("files", 1_500, |n| {
        (0..n).map(|n| (format!("{n}.yaml"), object("ConfigMap", n, ""))).collect()
    }),
    ("keys of a map", 20_000, |n| folder("", keys(n))),
    ("items of a list", 10_000, list),
    ("lines of a value", 50_000, |n| {
        folder("", object("ConfigMap", 0, &format!("data:\n  a: |\n{}", "    text\n".repeat(n))))
    }),
    ("keys of a patch", 10_000, |n| patched(keys(n))),
    ("items of a patch", 5_000, |n| {
        let volumes = lines(n, |n| format!("  - name: v{n}"));
        patched(object("Pod", 0, &format!("spec:\n  volumes:\n{volumes}")))
    }),
    ("objects of a patch", 2_000, |n| patched(lines(n, |n| object("ConfigMap", n, "")))),
    ("patches by name", 500, |n| patches(n, "kind: Deployment, name: o#-a")),
    ("patches by expression", 500, |n| patches(n, "name: 'o#-(a|b)'")),
    ("patches by label", 500, |n| patches(n, "labelSelector: app=a#")),
    ("patches with no target", 500, |n| {
        entries(
            n,
            "patches",
            "patch: '{apiVersion: apps/v1, kind: Deployment, metadata: {name: o#-a}}'",
        )
    }),
    ("images", 500, |n| entries(n, "images", "{name: r.test/i#, newTag: b}")),
    ("replicas", 500, |n| entries(n, "replicas", "{name: o#-a, count: 2}")),
    ("replacements", 500, |n| {
        let target = "{select: {name: o#-a}, fieldPaths: [metadata.labels.app]}";
        entries(n, "replacements", &format!("{{source: {{name: o#-a}}, targets: [{target}]}}"))
    }),
    ("vars", 500, |n| {
        entries(
            n,
            "vars",
            "{name: V#, objref: {apiVersion: apps/v1, kind: Deployment, name: o#-a}}",
        )
    }),
    ("generated keys", 20_000, |n| {
        let mut files = folder("configMapGenerator: [{name: g, envs: [a.env]}]", String::new());
        files.push(("a.env".into(), lines(n, |n| format!("K{n}=v"))));
        files
    }),
];

const TOO_LARGE: [(&str, usize, Shape); 3] = [
    ("files of nested aliases", 400, aliases),
    ("items of a list, 10 MiB", (10 << 20) / 7, list),
    ("items of a list, 60 MiB", (60 << 20) / 7, list),
];

struct Run {
    seconds: f64,
    mib: f64,
    refusal: Option<String>,
}

/// The quickest of several builds.
fn build(files: Vec<(String, String)>, runs: usize) -> anyhow::Result<Run> {
    let folder = tempfile::tempdir()?;
    files.iter().try_for_each(|(name, text)| fs::write(folder.path().join(name), text))?;
    let mut all = Vec::new();
    for _ in 0..runs {
        let started = Instant::now();
        let output = Command::new("sh")
            .args(["-c", r#"ulimit -d 1048576 && exec env time -qf %M "$0" build "$1""#])
            .arg(env!("CARGO_BIN_EXE_holdfast"))
            .arg(folder.path())
            .stdout(Stdio::null())
            .output()?;
        let seconds = started.elapsed().as_secs_f64();
        let said = String::from_utf8_lossy(&output.stderr);
        let kib: f64 =
            said.lines().last().and_then(|it| it.parse().ok()).context(said.to_string())?;
        let refusal = said.lines().next().filter(|_| !output.status.success()).map(String::from);
        all.push(Run { seconds, mib: kib / 1024.0, refusal });
    }
    all.into_iter().min_by(|a, b| a.seconds.total_cmp(&b.seconds)).context("no run")
}

fn main() -> anyhow::Result<()> {
    let mut missed = Vec::new();
    for (name, count, shape) in SHAPES {
        let (small, large) = (build(shape(count), 15)?, build(shape(10 * count), 15)?);
        ensure!(large.refusal.is_none(), "{name}: {:?}", large.refusal);
        let (time, memory) = (large.seconds / small.seconds, large.mib / small.mib);
        println!(
            "{:>7} {name:<24} {:5.2} s {:4.0} MiB; {time:4.1} and {memory:3.1} times a tenth's",
            10 * count,
            large.seconds,
            large.mib
        );
        missed.extend((time > 12.0 || memory > 12.0).then_some(name));
    }
    for (name, count, shape) in TOO_LARGE {
        let Run { seconds, mib, refusal } = build(shape(count), 1)?;
        let refusal = refusal.unwrap_or_default();
        println!("{count:>7} {name:<24} {seconds:5.2} s {mib:4.0} MiB; {refusal}");
        missed.extend((!refusal.contains("MiB")).then_some(name));
    }
    ensure!(missed.is_empty(), "missed: {}", missed.join(", "));
    Ok(())
}
