//! The forms of input that every `-f` takes.

use std::thread;

use serde_json::json;

use super::{BINDING, Folder, UNRELATED, check, piped};
use crate::{exit::BadInput, input::Input};

/// Unoptimized, the parser needs a main thread's stack for its 100 levels. A test's is smaller.
fn parse(bytes: &[u8]) -> Result<Input, BadInput> {
    thread::scope(|scope| {
        let builder = thread::Builder::new().stack_size(8 << 20);
        let parser = builder.spawn_scoped(scope, || Input::piped(bytes));
        parser.unwrap().join().unwrap()
    })
}

fn assert_one_valid_binding(name: &str, bytes: &[u8]) {
    let input = parse(bytes).unwrap_or_else(|error| panic!("{name}: {error}"));
    let report = check(&input, None, true);
    assert_eq!((report.bindings, report.problems), (1, vec![]), "{name}");
}

#[test]
fn input_is_read_as_people_save_it() {
    let json = json!({
        "apiVersion": "azbind.dev/v1alpha1",
        "kind": "WorkloadIdentityBinding",
        "metadata": {"name": "app"},
        "spec": {"roleAssignments": [{"role": "Reader", "scope": "resourceGroups/dns"}]},
    });
    let anchored =
        BINDING.replace("scope: ", "scope: &dns ") + "    - {role: Owner, scope: *dns}\n";
    for (name, text) in [
        (
            "empty documents",
            format!("---\n# nothing\n---\n{BINDING}---\n---\n"),
        ),
        ("unrelated kinds", format!("{UNRELATED}---\n{BINDING}")),
        ("anchors", anchored),
        ("JSON", json.to_string()),
        ("JSON with tabs", format!("{json:#}").replace("  ", "\t")),
        ("JSON stream", format!("{{\"kind\": \"Secret\"}}\n{json}\n")),
        (
            "List",
            json!({"apiVersion": "v1", "kind": "List", "items": [json]}).to_string(),
        ),
        (
            "misspelt List",
            json!({"kind": "list", "items": [json]}).to_string(),
        ),
        ("CRLF", BINDING.replace('\n', "\r\n")),
        ("byte-order mark", format!("\u{feff}{BINDING}")),
        (
            "joined with cat",
            format!("\u{feff}{UNRELATED}\u{feff}---\n{BINDING}"),
        ),
        ("no last newline", BINDING.trim_end().into()),
        (
            "saved with status",
            format!("{BINDING}status: {{clientId: x}}\n"),
        ),
    ] {
        assert_one_valid_binding(name, text.as_bytes());
    }
    for to_bytes in [u16::to_le_bytes, u16::to_be_bytes] {
        let units = [0xfeff].into_iter().chain(BINDING.encode_utf16());
        assert_one_valid_binding("UTF-16", &units.flat_map(to_bytes).collect::<Vec<_>>());
    }
}

#[test]
fn no_unstated_limit_refuses_valid_yaml() {
    let numbered = |n, line: fn(usize) -> String| (0..n).map(line).collect::<String>();
    for (name, other) in [
        (
            "comments in a list",
            format!("a:\n  -\n{}    b: 1\n", "  # c\n".repeat(500)),
        ),
        (
            "comments in brackets",
            format!("a: [\n{}  b]\n", "  # c\n".repeat(500)),
        ),
        ("anchors", numbered(51_000, |n| format!("k{n}: &a{n} x\n"))),
        (
            "aliases",
            format!("a: &a x\nb:\n{}", "- *a\n".repeat(51_000)),
        ),
        (
            "merge keys",
            format!("a: &a {{x: 1}}\nb:\n{}", "- <<: *a\n".repeat(11_000)),
        ),
        ("documents", "a: 1\n---\n".repeat(2_000)),
        (
            "nesting",
            numbered(99, |n| format!("{}a:\n", " ".repeat(n))),
        ),
        (
            "numbers",
            "a: [.inf, .nan, 1e999, 123456789012345678901234567890]\n".into(),
        ),
        ("keys", "null: a\n1: b\ntrue: c\n1.5: d\n".into()),
        (
            "tags",
            "a: !Ref b\nc: !GetAtt [d, e]\nf: !!binary /w==\ng: !vault |\n  h\n".into(),
        ),
        ("operators", "enum:\n- =\n- '!='\n".into()),
    ] {
        assert_one_valid_binding(name, format!("{other}---\n{BINDING}").as_bytes());
    }
}

#[test]
fn unusable_input_is_refused_with_its_cause() {
    let level = |n: usize| {
        format!(
            "a{n}: &a{n} [{}]\n",
            vec![format!("*a{}", n - 1); 9].join(", ")
        )
    };
    let aliases = format!("a0: &a0 [x]\n{}", (1..12).map(level).collect::<String>());
    let long_aliases = format!(
        "a: &a {}\nb: [{}]",
        "x".repeat(100_000),
        "*a, ".repeat(1_000)
    );
    let indents: String = (0..500).map(|n| format!("{}a:\n", " ".repeat(n))).collect();
    let table: [(Vec<u8>, _); _] = [
        (vec![b'#'; (64 << 20) + 1], "larger than 64 MiB"),
        ("[".repeat(100_000).into(), "levels deep"),
        (indents.into(), "levels deep"),
        (aliases.into(), "aliases expand"),
        (long_aliases.into(), "aliases expand"),
        (b"kind: \xff\xfe".into(), "save it as UTF-8"),
        (b"k\0i\0n\0d\0".into(), "save it as UTF-8"),
        (
            "kind: A\nkind: B\n".into(),
            ":2: the key \"kind\" is a duplicate; remove one",
        ),
        (
            "{{- if .Values.on }}\nkind: A\n{{- end }}\n".into(),
            "render it first",
        ),
        (
            "kind: A\nname: {{ .Values.name }}\n".into(),
            "render it first",
        ),
        (
            BINDING.replace("kind: ", "kind:\u{a0}").into(),
            "line 2 has a non-breaking space",
        ),
        (
            format!("```yaml\n{BINDING}```\n").into(),
            "line 1 is a Markdown fence",
        ),
        ("// note\n{\n\"kind\": 1}".into(), "line 1 is a // comment"),
        (
            "a: {b: ${C}}".into(),
            "needs quotes until it is substituted",
        ),
        ("---\n".into(), "holds no object"),
        ("{kind: List, items: null}".into(), "holds no object"),
    ];
    for (bytes, cause) in table {
        let error = parse(&bytes).err().expect(cause).to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn a_duplicate_key_costs_only_its_own_document() {
    let report = piped(&[&format!("{UNRELATED}spec: {{}}\n"), BINDING]);
    assert_eq!(
        (report.valid, report.bindings, report.problems.len()),
        (true, 1, 1)
    );

    let report = piped(&[UNRELATED, &format!("{BINDING}spec: {{}}\n")]);
    assert_eq!((report.valid, report.bindings), (false, 0));
}

#[test]
fn folders_within_folders_are_read_on_request_unless_excluded() {
    let folder = Folder::new(&[
        ("one.yaml", BINDING),
        ("below/two.yml", BINDING),
        ("README.md", "{ not a manifest"),
    ]);
    let count = |recursive, excluded| {
        let excluded = folder.files(excluded, false).paths;
        let input = folder.files(&[""], recursive).scan(&excluded).unwrap();
        (input.documents.len(), input.unreadable.len())
    };
    let counts = [count(false, &[]), count(true, &[]), count(true, &["below"])];
    assert_eq!(counts, [(1, 0), (2, 0), (1, 0)]);
}

#[test]
fn a_missing_file_and_an_empty_folder_are_errors() {
    let folder = Folder::new(&[]);
    for (path, cause) in [("absent.yaml", "cannot read"), ("", "holds no .yaml")] {
        let error = folder.files(&[path], false).read().unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}
