//! Fixtures and services.

use crate::support::{Project, is_alive};

#[test]
fn a_fixture_is_built_when_needed_and_ends_after_what_needs_it() {
    let cases = r#"
actions:
  mark: {params: [who], steps: [{run: [sh, -c, 'echo +${who} >> log'], undo: {run: [sh, -c, 'echo -${who} >> log']}}]}
fixtures:
  shared: {scope: run, steps: [{do: mark, with: {who: shared}}, {save: {folder: tmp}}]}
  own: {needs: [shared], steps: [{do: mark, with: {who: own}}, {save: {folder: tmp}}]}
  unused: {steps: [{do: mark, with: {who: unused}}]}
cases:
  a: &case
    needs: [own]
    steps:
      - {do: mark, with: {who: case}}
      - expect: {"[tmp, own.folder, shared.folder] | unique | length": 3}
  b: *case
"#;
    let project = Project::new(cases);
    project.assize(&["run", "-j1"]).exits(0);
    assert_eq!(project.read("log").replace('\n', " "), "+shared +own +case -case -own +own +case -case -own -shared ");
}

#[test]
fn a_run_scoped_fixture_is_built_once_however_many_ask() {
    let rows: String = (0..20).map(|row| format!("{{\"n\": {row}}}\n")).collect();
    let cases = r#"
fixtures: {slow: {scope: run, steps: [{run: [sh, -c, echo >> built; sleep 0.1]}]}}
cases: {a: {needs: [slow], examples: rows.jsonl, steps: [{run: test -e built}]}}
"#;
    let project = Project::new(cases).file("rows.jsonl", rows);
    project.assize(&["run", "-j20"]).exits(0);
    assert_eq!(project.read("built"), "\n");
}

#[test]
fn a_fixtures_trouble_is_never_a_pass() {
    let cases = r#"
fixtures:
  broken: {scope: run, steps: [{run: touch half, undo: {run: rm half}}, {run: echo why, expect: {stdout: up}}]}
  absent: {steps: [{skip: {because: no GPU}}]}
  sticky: {scope: run, steps: [{run: "true", undo: {run: "false"}}]}
cases:
  error_broken: {needs: [broken], markers: [known_bug: x], steps: [{run: touch ran}]}
  error_broken_too: {needs: [broken], steps: [{run: touch ran}]}
  skipped_absent: {needs: [absent], steps: [{run: touch ran}]}
  error_left_behind: {needs: [sticky], steps: [{run: "true"}]}
"#;
    let project = Project::new(cases);
    project
        .run()
        .exits(1)
        .ends_as_named()
        .says("in the fixture `broken`")
        .says("no GPU")
        .says("of fixture sticky failed");
    assert!(!project.exists("ran") && !project.exists("half"));
}

#[test]
fn a_service_is_awaited_watched_and_stopped() {
    let cases = r#"
cases:
  passed:
    steps:
      - serve: [sh, -c, 'trap "touch stopped; exit" TERM; sleep 0.05; echo $$ > pid; while :; do sleep 0.01; done']
        ready: {run: test -s pid}
        save: {service: pid}
      - run: [sh, -c, 'kill -0 ${service}']
        undo: {run: [sh, -c, 'kill -0 ${service}']}
  error_dies_early:
    steps: [{serve: [sh, -c, echo port is taken >&2; exit 3], ready: {run: "false"}}]
  error_dies_unseen: {steps: [{serve: "false"}, {sleep: 500ms}]}
  error_has_no_probe: {steps: [{serve: sleep 300, ready: {run: no-such-program}}]}
  failed_never_ready:
    steps: [{serve: sleep 300, ready: {run: "false"}, timeout: 300ms}]
"#;
    let project = Project::new(cases);
    project
        .run()
        .ends_as_named()
        .says("exit status 3 before it was ready")
        .says("    port is taken")
        .says("wasn't ready");
    assert!(project.exists("stopped") && !is_alive(&project.read("pid")));
}

#[test]
fn the_last_user_of_a_shared_fixture_is_warned_once() {
    let cases = r#"
fixtures: {shared: {scope: run, steps: [{run: "true"}]}}
cases: {a: {needs: shared, steps: [{run: "true", soft: true, expect: {stdout: x}}]}}
"#;
    assert_eq!(Project::new(cases).run().exits(0).record("t::a")["warnings"].as_array().unwrap().len(), 1);
}
