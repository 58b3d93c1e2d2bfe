//! Files made by the real `sops`, which `make test` puts on PATH, as are `age-keygen` and `gpg`.

use std::collections::BTreeMap;
use std::process::Command;

use tempfile::TempDir;

use super::*;

/// A home folder with two age keys, `one.agekey` and `two.agekey`.
pub struct Fixture(TempDir);

impl Fixture {
    pub fn new() -> Self {
        let workshop = Self(tempfile::tempdir().unwrap());
        workshop.run("age-keygen -o one.agekey");
        workshop.run("age-keygen -o two.agekey");
        workshop
    }

    fn run(&self, line: &str) -> Vec<u8> {
        let mut words = line.split(' ');
        let mut command = Command::new(words.next().unwrap());
        command.args(words).current_dir(&self.0).env("GNUPGHOME", self.0.path());
        let output = command.env("SOPS_AGE_KEY_FILE", "one.agekey").output().expect(line);
        assert!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
        output.stdout
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::write(self.0.path().join(name), content).unwrap();
    }

    fn recipient(&self, key: &str) -> String {
        String::from_utf8(self.run(&format!("age-keygen -y {key}"))).unwrap().trim().to_owned()
    }

    pub fn keys(&self, names: &[&str]) -> Keys {
        let read =
            |name: &&str| (name.to_string(), std::fs::read(self.0.path().join(name)).unwrap());
        Keys::from_secret(&names.iter().map(read).collect()).unwrap()
    }

    fn encrypt_with(&self, flags: &str, name: &str, content: &[u8]) -> Vec<u8> {
        self.write(name, content);
        self.run(&format!("sops encrypt {flags}-i {name}"));
        std::fs::read(self.0.path().join(name)).unwrap()
    }

    /// For the first key. In a manifest, only the data is encrypted.
    pub fn encrypt(&self, name: &str, content: impl AsRef<[u8]>) -> Vec<u8> {
        let only = if name.starts_with("manifest") {
            "--encrypted-regex ^(data|stringData)$ "
        } else {
            ""
        };
        self.encrypt_with(
            &format!("--age {} {only}", self.recipient("one.agekey")),
            name,
            content.as_ref(),
        )
    }
}

impl Keys {
    fn plain(&self, name: &str, content: &[u8]) -> Result<Option<Vec<u8>>, String> {
        self.file(name, content, &Budget::alone(64))
    }
}

#[test]
fn every_format_decrypts_to_what_sops_itself_gives() {
    let workshop = Fixture::new();
    let keys = workshop.keys(&["two.agekey", "one.agekey"]);
    let yaml = "z: text\nn: 1\nf: 1.5\nb: true\nempty: ''\nnone: null\nword: 'on'\nkept_unencrypted: a\n\
                list:\n- a\n- {b: {c: [d]}}\nlines: |\n  a\n  b\n---\nsecond: 'a: b'\n";
    let commented = "# top\na: |\n  b\n  c\n# next\nd:\n  # in\n  e: f # beside\n  g: # key\n  \
                     - h # item\n  # again\n  - i: j\n# end\n---\n# second\nk: l\n";
    for (name, content) in [
        ("a.yaml", yaml.as_bytes()),
        ("b.yaml", commented.as_bytes()),
        ("a.json", br#"{"z": "<a>\n", "list": [1, true, {"a": null}], "none": {}, "data": ""}"#),
        ("a.env", b"# a comment\nZ=a=b\nEMPTY=\nLINES=a\\nb\n"),
        ("a.ini", b"top = 1\n; about a\n[a]\n; about b\nb = c\nlonger = `d#e`\n[f]\ng = h\n"),
        ("a.bin", b"\x00\xff\nraw"),
    ] {
        let encrypted = workshop.encrypt(name, content);
        let (ours, theirs) = (
            keys.plain(name, &encrypted).unwrap().unwrap(),
            workshop.run(&format!("sops decrypt {name}")),
        );
        assert_eq!(ours.escape_ascii().to_string(), theirs.escape_ascii().to_string(), "{name}");
        assert_eq!(keys.plain(name, content), Ok(None), "{name}");
    }
}

#[test]
fn a_post_quantum_age_key_decrypts() {
    let workshop = Fixture::new();
    workshop.run("age-keygen -pq -o pq.agekey");
    let flags = format!("--age {} ", workshop.recipient("pq.agekey"));
    let encrypted = workshop.encrypt_with(&flags, "a.env", b"A=b\n");
    let keys = workshop.keys(&["one.agekey", "pq.agekey"]);
    assert_eq!(keys.plain("a.env", &encrypted), Ok(Some(b"A=b\n".into())));
}

#[test]
fn json_whose_only_key_is_data_is_not_taken_for_a_wrapped_file() {
    let workshop = Fixture::new();
    let encrypted = workshop.encrypt("a.json", r#"{"data": {"user": "me"}}"#);
    let plain = workshop.keys(&["one.agekey"]).plain("config.enc", &encrypted).unwrap();
    assert_eq!(plain, Some(workshop.run("sops decrypt a.json")));
}

#[test]
fn the_name_of_the_key_chooses_between_yaml_and_json() {
    let workshop = Fixture::new();
    let keys = workshop.keys(&["one.agekey"]);
    for (file, wanted) in [("a.json", "yaml"), ("a.yaml", "json")] {
        let encrypted =
            workshop.encrypt(file, r#"{"user": "me", "ports": [1, "2"], "on": {"a": "yes"}}"#);
        let ours = keys.plain(&format!("config.{wanted}"), &encrypted).unwrap().unwrap();
        let theirs = workshop.run(&format!("sops decrypt --output-type {wanted} {file}"));
        assert_eq!(String::from_utf8(ours), String::from_utf8(theirs));
    }
}

#[test]
fn an_unusable_key_is_named_only_if_no_other_fits() {
    let workshop = Fixture::new();
    let encrypted = workshop.encrypt("a.env", "A=b\n");
    workshop.write("public.asc", "hunter2");
    let keys = workshop.keys(&["public.asc", "one.agekey"]);
    assert_eq!(keys.plain("a.env", &encrypted), Ok(Some(b"A=b\n".into())));
    let refusal =
        workshop.keys(&["public.asc", "two.agekey"]).plain("a.env", &encrypted).unwrap_err();
    assert!(refusal.starts_with("public.asc holds no valid"), "{refusal}");
}

#[test]
fn openpgp_keys_decrypt() {
    let workshop = Fixture::new();
    for algorithm in ["future-default", "default"] {
        let user = format!("{algorithm}@example.test");
        workshop.run(&format!(
            "gpg --batch --passphrase= --quick-generate-key <{user}> {algorithm} default never"
        ));
        workshop
            .write("key.asc", workshop.run(&format!("gpg --armor --export-secret-keys <{user}>")));
        let listing =
            String::from_utf8(workshop.run(&format!("gpg --with-colons --list-keys <{user}>")))
                .unwrap();
        let fingerprint =
            listing.lines().find_map(|line| line.strip_prefix("fpr")).unwrap().trim_matches(':');
        let encrypted = workshop.encrypt_with(&format!("--pgp {fingerprint} "), "a.env", b"A=b\n");
        workshop.run("gpgconf --kill all");
        assert_eq!(
            workshop.keys(&["key.asc"]).plain("a.env", &encrypted),
            Ok(Some(b"A=b\n".into()))
        );
    }
}

#[test]
fn a_key_split_among_groups_needs_enough_of_them() {
    let workshop = Fixture::new();
    let [one, two] = ["one.agekey", "two.agekey"].map(|key| workshop.recipient(key));
    workshop.write(
        ".sops.yaml",
        format!("creation_rules: [{{key_groups: [{{age: [{one}]}}, {{age: [{two}]}}]}}]"),
    );
    let encrypted = workshop.encrypt_with("", "a.env", b"A=b\n");
    assert_eq!(
        workshop.keys(&["one.agekey", "two.agekey"]).plain("a.env", &encrypted),
        Ok(Some(b"A=b\n".into()))
    );
    assert!(workshop.keys(&["one.agekey"]).plain("a.env", &encrypted).unwrap_err().contains(&two));
}

#[test]
fn what_cannot_be_decrypted_says_why() {
    let workshop = Fixture::new();
    let encrypted = String::from_utf8(workshop.encrypt("a.yaml", "password: hunter2\n")).unwrap();
    let refusal =
        |key, text: &str| workshop.keys(&[key]).plain("a.yaml", text.as_bytes()).unwrap_err();
    assert!(
        refusal("two.agekey", &encrypted)
            .ends_with(&format!("encrypted for {}", workshop.recipient("one.agekey")))
    );
    assert!(
        refusal("one.agekey", &encrypted.replace("password:", "other:"))
            .starts_with("the value at other cannot")
    );
    assert!(
        refusal("one.agekey", &encrypted.replace(" age:", " kms:"))
            .contains("AWS KMS, which is not supported")
    );

    for name in ["a.agekey", "a.asc"] {
        let error = Keys::from_secret(&BTreeMap::from([(name.to_owned(), b"hunter2".into())]))
            .err()
            .unwrap()
            .to_string();
        assert!(error.starts_with(name) && !error.contains("hunter2"), "{error}");
    }
}
