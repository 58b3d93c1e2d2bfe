//! Seeded random trees of overlays, patches and generators. `BUILD_SEEDS=5000` tries more.

use fastrand::Rng;

use crate::support::{Folder, difference};

/// `{a|b}` is one of its alternatives, `<a>` is there or not, `«a»` up to three times with commas
/// between, and `@NAME` is a rule. `(` and `)` stand for braces.
const RULES: [(&str, &str); 17] = [
    ("WORD", "{a|b|c}"),
    ("VALUE", "{a|b|1|'1'|true|'true'|yes|1.50|0x10|''|null|2024-01-01|'a: b'}"),
    ("PAIRS", "(<a: @WORD,> <b: '1',> <c: @WORD>)"),
    ("LOOSE", "(<a: @VALUE,> <b: @VALUE,> <c: @VALUE>)"),
    ("DIRECTIVE", "{|||||$patch: delete,|$patch: replace,|$patch: merge,}"),
    ("META", "<labels: @PAIRS,> <annotations: @LOOSE,> <finalizers: [«@WORD»]>"),
    ("PORT", "{80|81}, <protocol: {TCP|UDP},> <name: @WORD>"),
    (
        "CONTAINER",
        "name: @WORD, <image: '@WORD<:1>',> <env: [«(name: @WORD, value: @VALUE)»],> <ports: [«(containerPort: @PORT)»],> <args: [«@WORD»],> <envFrom: [({configMapRef|secretRef}: (name: @WORD))]>",
    ),
    (
        "POD",
        "<serviceAccountName: @WORD,> <nodeSelector: @LOOSE,> <volumes: [«(name: @WORD, configMap: (name: @WORD))»],>",
    ),
    (
        "BODY",
        "{apiVersion: apps/v1, kind: {Deployment|StatefulSet}, spec: (<replicas: {1|'2'},> template: (spec: (@POD containers: [«(@CONTAINER)»])))\
        |apiVersion: v1, kind: Service, spec: (ports: [«(port: @PORT)»])\
        |apiVersion: v1, kind: {ConfigMap|Secret|ServiceAccount}, data: @LOOSE\
        |apiVersion: rbac.authorization.k8s.io/v1, kind: <Cluster>Role, rules: [(resourceNames: [«@WORD»])]\
        |apiVersion: rbac.authorization.k8s.io/v1, kind: <Cluster>RoleBinding, roleRef: (apiGroup: rbac.authorization.k8s.io, kind: <Cluster>Role, name: @WORD), subjects: [«(kind: ServiceAccount, name: {@WORD|default}, <namespace: {@WORD|default}>)»]\
        |apiVersion: b.test/v1, kind: Thing, spec: (containers: [«(@CONTAINER)»], values: @LOOSE)}",
    ),
    ("OBJECT", "(@BODY, metadata: (name: @WORD, <namespace: @WORD,> @META))"),
    (
        "TARGET",
        "(<name: '{@WORD|.*a|[ab]}',> {|||namespace: {@WORD|default}|labelSelector: '{a|!a|a=b}'})",
    ),
    (
        "MERGE",
        "{(target: (kind: Deployment<.*¦StatefulSet>), patch: \"(kind: Any, metadata: (name: x, @META), spec: (<replicas: {3|null},> template: (<metadata: (labels: @PAIRS),> spec: (@DIRECTIVE @POD containers: [«(@DIRECTIVE @CONTAINER)»]))))\")\
        |(target: (kind: Service), patch: \"(kind: Any, metadata: (name: x), spec: (ports: [<($patch: replace),> «(@DIRECTIVE port: @PORT)»]))\")\
        |(target: @TARGET, patch: \"({||||||$patch: delete,} kind: Any, metadata: (name: x, @META), <data: @LOOSE>)\")}",
    ),
    (
        "PATCH",
        "{@MERGE|@MERGE|@MERGE|(target: @TARGET, patch: \"- (op: {add|replace}, path: {/metadata/annotations/a|/extra}, value: @VALUE)\")}",
    ),
    (
        "GENERATOR",
        "(name: {@WORD|d|e}, <namespace: @WORD,> {|||||behavior: {merge|replace},} literals: [<a=1,> <b=@WORD>], <options: (<disableNameSuffixHash: true,> labels: @PAIRS)>)",
    ),
    (
        "REPLACEMENT",
        "(sourceValue: '{z|7}', targets: [(select: @TARGET, <reject: [(kind: Service)],> fieldPaths: [{metadata.labels.a|metadata.annotations.c|spec.added}], options: (create: true, <delimiter: '-', index: {-1|0|1}>))])",
    ),
    (
        "FIELDS",
        "<namespace: @WORD,> <namePrefix: @WORD-,> <<nameSuffix: -@WORD,>> <<commonLabels: @PAIRS,>> <<labels: [(pairs: @PAIRS, {|includeSelectors: true|includeTemplates: true})],>> \
        <<commonAnnotations: @PAIRS,>> <patches: [«@PATCH»],> <<images: [(name: @WORD, <newName: z,> {newTag: '2'|digest: 'sha256:0'|tagSuffix: -s})],>> \
        <<configMapGenerator: [@GENERATOR],>> <<secretGenerator: [@GENERATOR],>> <<replacements: [@REPLACEMENT],>>",
    ),
];

/// The text up to the first of `ends` that is not nested, and the rest from there.
fn split_at_end<'a>(text: &'a str, ends: &str) -> (&'a str, &'a str) {
    let mut depth = 0;
    let is_end = |character| {
        let found = depth == 0 && ends.contains(character);
        depth += i32::from("{<«".contains(character)) - i32::from("}>»".contains(character));
        found
    };
    text.split_at(text.find(is_end).unwrap_or(text.len()))
}

fn expand(mut template: &str, random: &mut Rng) -> String {
    let mut out = String::new();
    while let Some(first) = template.chars().next() {
        template = &template[first.len_utf8()..];
        match first {
            '(' => out.push('{'),
            ')' => out.push('}'),
            '¦' => out.push('|'),
            '@' => {
                let (name, rule) =
                    RULES.iter().find(|(name, _)| template.starts_with(name)).unwrap();
                out += &expand(rule, random);
                template = &template[name.len()..];
            }
            '{' | '<' | '«' => {
                let (inner, rest) = split_at_end(template, "}>»");
                out += &expand_group(first, inner, random);
                template = &rest[rest.chars().next().unwrap().len_utf8()..];
            }
            other => out.push(other),
        }
    }
    out
}

fn expand_group(opening: char, mut inner: &str, random: &mut Rng) -> String {
    if opening != '{' {
        let count = random.usize(..if opening == '<' { 2 } else { 4 });
        return (0..count).map(|_| expand(inner, random)).collect::<Vec<_>>().join(", ");
    }
    let mut alternatives = Vec::new();
    loop {
        let (alternative, rest) = split_at_end(inner, "|");
        alternatives.push(alternative);
        let Some(rest) = rest.strip_prefix('|') else { break };
        inner = rest;
    }
    expand(random.choice(alternatives).unwrap(), random)
}

const TREE: &str = "-- one/objects.yaml\n@OBJECT\n---\n@OBJECT\n---\n@OBJECT\n---\n@OBJECT
-- one/kustomization.yaml\n(@FIELDS resources: [objects.yaml])
-- two/kustomization.yaml\n(@FIELDS nameSuffix: -two, resources: [../one])
-- part/kustomization.yaml\n(@FIELDS kind: Component, resources: [])
-- object.yaml\n@OBJECT
-- kustomization.yaml\n(@FIELDS resources: [one, <two,> <object.yaml>], <components: [part],> <<buildMetadata: [originAnnotations, transformerAnnotations]>>)";

/// Trees that reach rare corners: a directive met twice, and annotations under `buildMetadata`.
const RARE_SEEDS: [u64; 9] = [157, 241, 446, 452, 657, 685, 771, 830, 844];

#[test]
fn random_trees_build_as_in_kustomize_or_fail_in_both() {
    let seeds = std::env::var("BUILD_SEEDS").map_or(120, |count| count.parse().unwrap());
    let (mut built, mut failures) = (0, String::new());
    for seed in (0..seeds).chain(RARE_SEEDS) {
        let files = expand(TREE, &mut Rng::with_seed(seed));
        let folder = Folder::new(&files);
        let (ours, theirs) = (folder.holdfast("."), folder.kustomize("."));
        if ours.as_ref().ok() != theirs.as_ref().ok() {
            failures += &format!("seed {seed}:\n{files}\n{}\n", difference(&theirs, &ours));
        }
        built += u64::from(ours.is_ok());
    }
    assert!(failures.is_empty(), "{failures}");
    assert!(built > seeds / 3, "only {built} trees were valid");
}
