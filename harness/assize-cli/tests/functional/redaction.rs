//! `snapshot: {redact: [...]}`, and the snapshots that no case uses.

use crate::support::{Project, files_under};

#[test]
fn redacted_parts_may_change_and_the_rest_may_not() {
    let project = Project::new(
        r#"cases:
  a:
    steps:
      - run: cat reply.json
        expect:
          json: {snapshot: {redact: [$.id, "$..['a/b']", $.absent, '\d+ ms']}}
          stdout: {snapshot: {redact: [$.id, '$.items[*]', 'took (?<redacted>\d+)']}}
"#,
    );
    let reply =
        |id, big| format!(r#"{{"id": {id}, "big": {big}, "items": [{{"a/b": [{id}]}}], "note": "took {id} ms"}}"#);
    project.write("reply.json", reply(1, "12345678901234567890123"));
    project.assize(&["run", "--update-snapshots"]).exits(0);
    let stored = project.everything_in("cases/snapshots");
    for part in [r#""id": "[redacted]""#, r#""a/b": "[redacted]""#, "took [redacted]\"", "took [redacted] ms"] {
        assert!(stored.contains(part), "{part}: {stored}");
    }
    project.write("reply.json", reply(22, "12345678901234567890123"));
    project.run().exits(0);
    project.write("reply.json", reply(22, "12345678901234567890124"));
    project.run().exits(1).says("+  \"big\": 12345678901234567890124");
}

#[test]
fn a_redaction_that_cannot_work_is_refused() {
    let with = |redact: &str| {
        Project::new(&format!(
            "cases: {{a: {{steps: [{{run: echo hi, expect: {{stdout: {{snapshot: {redact}}}}}}}]}}}}"
        ))
    };
    with("{redact: ['$[']}").run().exits(2).says("invalid JSONPath `$[`");
    with("{redact: ['(']}").run().exits(2).says("invalid regex `(`");
    with("{redact: [$]}").run().exits(2).says("would check nothing");
    with("{redcat: [a]}").run().exits(2).says("did you mean `redact`");
    with("{redact: [$.id]}").assize(&["run", "--update-snapshots"]).exits(1).says("the value isn't JSON");
}

#[test]
fn check_names_exactly_the_snapshots_that_no_case_uses() {
    let cases = "actions:
  greet: {steps: [{run: 'true'}, {run: echo hi}]}
fixtures:
  ready: {steps: [{run: echo up, expect: &snap {stdout: {snapshot: true}}}]}
cases:
  a:
    needs: [ready]
    examples: {One: {n: 1}, two: {n: 2}}
    steps:
      - {do: greet, expect: *snap}
      - each: [1, 2]
        steps: [{each: [1, 2], as: inner, steps: [{run: echo x, expect: {stdout | upper: {snapshot: true}}}]}]
      - {name: old, run: echo x, expect: *snap, undo: {run: echo y, expect: *snap}}
";
    let project = Project::new(cases);
    project.assize(&["run", "--update-snapshots"]).exits(0);
    assert_eq!(files_under(&project.path("cases/snapshots")).len(), 15);
    project.assize(&["check", "--deny-warnings"]).exits(0).never_says("no case uses");

    project.write("cases/t.yaml", cases.replace("name: old", "name: new"));
    project.write("cases/gone/snapshots/gone.t.a--1--stdout.snap", "");
    let outcome = project.assize(&["check"]);
    outcome.exits(0).says("warning: no case uses the snapshot cases/snapshots/t.a.two--old--stdout.snap");
    assert_eq!(outcome.text.matches("no case uses").count(), 5);
    project.assize(&["check", "--deny-warnings"]).exits(1);
}

#[test]
fn json_with_a_repeated_key_is_not_stored_unredacted() {
    let cases = "cases: {a: {steps: [{run: cat a.json, expect: {stdout: {snapshot: {redact: [$.id]}}}}]}}";
    let project = Project::new(cases).file("a.json", r#"{"id": 1, "role": "admin", "role": "guest"}"#);
    project.assize(&["run", "--update-snapshots"]).exits(1).says("repeats the key `role`");
    assert!(!project.exists("cases/snapshots"));
}
