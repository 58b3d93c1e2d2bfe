use serde_json::{Value, json};

use super::*;

fn one(text: &str) -> Value {
    parse(text.as_bytes()).unwrap().remove(0)
}

#[test]
fn scalars_mean_what_they_mean_to_kustomize() {
    for (written, expected) in [
        ("yes", json!("yes")),
        ("on", json!("on")),
        ("12:30:45", json!("12:30:45")),
        ("=", json!("=")),
        ("1234e567", json!("1234e567")),
        ("0644", json!(420)),
        ("0o644", json!(420)),
        ("0x1F", json!(31)),
        ("1_000", json!(1000)),
        ("1e3", json!(1000)),
        ("089", json!(89)),
        ("-.5", json!(-0.5)),
        ("2024-01-01", json!("2024-01-01T00:00:00Z")),
        ("2024-1-1 1:2:3.50", json!("2024-01-01T01:02:03.5Z")),
        ("7-01-01", json!("7-01-01")),
        ("2024-13-01", json!("2024-13-01")),
        ("!!str 1", json!("1")),
        ("!!int '1'", json!(1)),
        ("~", json!(null)),
        ("", json!(null)),
    ] {
        assert_eq!(one(&format!("a: {written}\n"))["a"], expected, "{written}");
    }
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let clean = "a: |\n  é\n  b\n---\n--- # nothing\nb: 1\n";
    let marked = format!("\u{feff}{}", clean.replace('\n', "\r\n"));
    let little: Vec<u8> = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let big: Vec<u8> = clean.encode_utf16().flat_map(u16::to_be_bytes).collect();
    let joined = clean.replace("b: 1", "\u{feff}b: 1");
    for bytes in [clean.as_bytes(), marked.as_bytes(), &little, &big, joined.as_bytes()] {
        assert_eq!(parse(bytes).unwrap(), [json!({"a": "é\nb\n"}), json!({"b": 1})]);
    }
}

#[test]
fn own_keys_win_over_merged_ones_and_earlier_merges_over_later() {
    let text = "a: &a {x: 1, y: 1}\nb: &b {<<: *a, y: 2, z: 2}\nc: {<<: [*b, {z: 3, w: 3}], x: 4}";
    assert_eq!(one(text)["c"], json!({"x": 4, "y": 2, "z": 2, "w": 3}));
}

#[test]
fn errors_name_the_line_and_no_value() {
    for (text, line) in [
        (&b"a: 1\nb: hunter2\nb: hunter2\n"[..], 3),
        (b"a:\n\tb: hunter2\n", 2),
        (b"a: 1\nb: !!int hunter2\n", 2),
        (b"a: 1\nb: *hunter2\n", 2),
        (b"a: 1\n\nb: .inf\n", 3),
        (b"a: 1\nb: hunter2\xff\n", 2),
        (b"a: &a [*a]\n", 1),
    ] {
        let error = parse(text).unwrap_err();
        assert_eq!(error.line, line, "{error}");
        assert!(!error.to_string().contains("hunter2"), "{error}");
    }
}

#[test]
fn alias_bombs_and_deep_nesting_are_refused() {
    let level = |n: usize| format!("a{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(9));
    let bomb = format!("a0: &a0 x\n{}", (1..12).map(level).collect::<String>());
    assert_eq!(parse(bomb.as_bytes()).unwrap_err().problem, Problem::AliasExpansion);

    let nested = |depth| format!("{}{}", "[".repeat(depth), "]".repeat(depth));
    assert!(parse(nested(MAX_DEPTH).as_bytes()).is_ok());
    assert_eq!(parse(nested(MAX_DEPTH + 1).as_bytes()).unwrap_err().problem, Problem::TooDeep);
}

fn random_text(random: &mut fastrand::Rng) -> String {
    let pieces = [
        " ",
        " ",
        "\n",
        "\t",
        "\r",
        "word",
        "a long stretch of several words",
        ":",
        "#",
        "-",
        "'",
        "\"",
        "\\",
        "on",
        "null",
        "0",
        "1e3",
        "2024-01-01",
        "é",
        "🙂",
        "\u{feff}",
        "\u{85}",
        "\u{2028}",
        "{",
        "*",
        "---",
        "<<",
        "?",
    ];
    let longest = if random.bool() { 3 } else { 30 };
    (0..random.usize(..longest)).map(|_| pieces[random.usize(..pieces.len())]).collect()
}

fn random_value(random: &mut fastrand::Rng, depth: usize) -> Value {
    match random.u8(..if depth == 0 { 6 } else { 9 }) {
        0 => [json!(null), json!(true), json!(random.i64(..))][random.usize(..3)].clone(),
        1 => json!((f64::from(random.i16(..)) + 0.5) / 2f64.powi(random.i32(0..40))),
        2..6 => json!(random_text(random)),
        6 => (0..random.u8(..4)).map(|_| random_value(random, depth - 1)).collect(),
        _ => (0..random.u8(..5))
            .map(|_| (random_text(random), random_value(random, depth - 1)))
            .collect(),
    }
}

#[test]
fn whatever_is_printed_reads_back_the_same() {
    for seed in 0..3000 {
        let random = &mut fastrand::Rng::with_seed(seed);
        let values = [json!({"a": random_value(random, 4)}), json!([random_value(random, 2)])];
        let text = print(&values);
        assert_eq!(parse(text.as_bytes()).as_deref(), Ok(&values[..]), "seed {seed}:\n{text}");
    }
}
