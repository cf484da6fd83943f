//! Undo, the journal and `assize clean`.

use std::process::Stdio;

use crate::support::{Project, Server, files_under, is_alive, reply, signal, wait_until};

const LOG: &str = "actions: {log: {params: [word], steps: [{run: [sh, -c, 'echo $0 >> log', '${word}']}]}}\n";

fn logged(project: &Project) -> String {
    project.read("log").split_whitespace().collect::<Vec<_>>().join(" ")
}

/// Runs until the file `ready` appears, and then sends the signal.
fn interrupt(project: &Project, name: &str) -> Option<i32> {
    let mut child = project.command(&["run"]).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    wait_until("the case is ready", || project.exists("ready"));
    signal(child.id(), name);
    child.wait().unwrap().code()
}

#[test]
fn it_runs_in_reverse_with_each_tries_own_values() {
    let cases = r#"
cases:
  failed:
    steps:
      - each: [a, b]
        steps:
          - write: {path: id, text: "${item}"}
            undo: {do: log, with: {word: "${read('id')}"}}
      - first_of:
          - {run: "false", undo: {do: log, with: {word: loser}}}
          - {run: no-such-program, undo: {do: log, with: {word: never_started}}}
          - {run: echo winner, undo: {do: log, with: {word: "${stdout}"}}}
      - run: [sh, -c, 'echo >> n; echo try$(wc -l < n | tr -d " "); false']
        retry: {times: 1, every: 1ms}
        save: {id: stdout}
        undo: [{skip: {because: not needed}}, {do: log, with: {word: "${id}"}}]
"#;
    let project = Project::new(&format!("{LOG}{cases}"));
    project.run().ends_as_named();
    assert_eq!(logged(&project), "try2 try1 winner loser b a");
    assert!(files_under(&project.path("results/journal")).is_empty());
}

#[test]
fn a_value_that_was_not_saved_is_never_borrowed_from_an_earlier_item() {
    let cases = r#"
cases:
  failed:
    steps:
      - each: ['{"id": 1}', '{}']
        steps: [{run: "echo ${item}", save: {id: json.id}, undo: {do: log, with: {word: "${id}"}}}]
"#;
    let project = Project::new(&format!("{LOG}{cases}"));
    project.run().ends_as_named().says("the undo of step 1.1 was dropped: `id` has no value");
    assert_eq!(logged(&project), "1");
}

#[test]
fn a_step_that_timed_out_is_undone_by_the_id_that_it_printed() {
    let cases = "cases: {failed: {steps: [{run: [sh, -c, 'touch r; echo r; sleep 300'], timeout: 2s, save: {id: stdout}, undo: {run: 'rm ${id}'}}]}}";
    let project = Project::new(cases);
    project.run().ends_as_named();
    assert!(!project.exists("r"));
}

#[test]
fn undoes_releases_only_what_was_undone() {
    let cases = r#"
cases:
  passed:
    steps:
      - each: [a, b, c]
        steps: [{name: create, run: "touch ${item}", undo: {run: "rm ${item}"}}]
      - each: [c, b]
        steps: [{run: "rm ${item}", undoes: create}]
      - {run: "false", soft: true, expect: {exit: 0}, undoes: create}
      - {steps: [{if: "false", run: rm a}], undoes: create}
  passed_in_bulk:
    steps:
      - {name: create, each: [x, y], steps: [{run: "mkdir -p all/${item}", undo: {run: "rmdir all/${item}"}}]}
      - {run: rm -r all, undoes: create}
"#;
    let project = Project::new(cases);
    project.run().ends_as_named();
    assert!(!project.exists("a") && !project.exists("all"));
}

#[test]
fn a_failed_undo_is_an_error_stops_no_other_and_stays_owed() {
    let cases = r#"
cases:
  error:
    attempts: 2
    steps:
      - {run: touch first, undo: {run: rm first}}
      - {run: touch second, undo: {run: [sh, -c, test -e mended && rm second]}}
"#;
    let project = Project::new(cases).file("cases/other.yaml", "cases: {a: {steps: [{run: 'true'}]}}");
    project.assize(&["run", "t"]).exits(1).ends_as_named().says("the undo of step 2 failed");
    assert!(!project.exists("first"));
    project.assize(&["run", "other"]).exits(0).says("still owe 1 undo (t::error, step 2): run `assize clean`");
    project.assize(&["clean"]).exits(1).says("still owed: t::error, step 2 (cases/t.yaml:7)");
    project.write("mended", "");
    project.assize(&["clean", "--list"]).exits(0).says("rm second");
    project.assize(&["clean"]).exits(0).says("undone: t::error");
    assert!(!project.exists("second"));
    project.assize(&["clean"]).exits(0).says("nothing is owed");
}

#[test]
fn a_signal_undoes_and_records_every_case() {
    let cases = r#"
cases:
  cancelled_a:
    lock: a
    steps: [{run: [sh, -c, 'touch ready; sleep 0.2; touch made; echo made'], save: {id: stdout}, undo: {run: "rm ${id}"}}, {sleep: 5m}]
  cancelled_b: {lock: a, steps: [{run: touch made}]}
"#;
    for (name, code) in [("INT", 130), ("TERM", 143)] {
        let project = Project::new(cases).env("EVAL_JOBS", 1);
        assert_eq!(interrupt(&project, name), Some(code));
        assert!(!project.exists("made") && project.read("results/latest/report.md").contains("incomplete"));
        assert_eq!(project.assize(&["clean"]).says("nothing is owed").ends_as_named().records.len(), 2);
    }
}

#[test]
fn a_second_signal_leaves_at_once() {
    let project = Project::new(
        "cases: {a: {steps: [{run: touch ready, undo: {run: [sh, -c, 'echo $$ > undoing; exec sleep 300']}}, {sleep: 5m}]}}",
    );
    let mut child = project.command(&["run"]).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    for file in ["ready", "undoing"] {
        wait_until(file, || project.exists(file));
        signal(child.id(), "INT");
    }
    assert_eq!(child.wait().unwrap().code(), Some(130));
    wait_until("the undo is killed", || !is_alive(&project.read("undoing")));
    project.assize(&["clean", "--forget"]).exits(0).says("forgotten: t::a");
}

#[test]
fn after_a_kill_the_service_dies_and_clean_starts_it_again_for_the_undo() {
    let cases = r#"
fixtures:
  service:
    scope: run
    steps:
      - serve: [sh, -c, 'echo $$ > $0/pid; cp $0/pid pid; exec sleep 300', "${tmp}"]
        ready: {run: [sh, -c, 'kill -0 $(cat ${tmp}/pid) && cmp ${tmp}/pid pid && ! grep -qs ") Z" /proc/$(cat pid)/stat']}
      - save: {folder: tmp}
cases:
  a:
    needs: [service]
    steps:
      - steps: [{run: [sh, -c, touch made; echo made], save: {id: stdout}}, {run: touch ready}, {sleep: 5m}]
        undo: {run: [sh, -c, 'kill -0 $(cat ${service.folder}/pid) && rm ${id}']}
"#;
    let project = Project::new(cases);
    interrupt(&project, "KILL");
    wait_until("the service is dead", || !is_alive(&project.read("pid")));
    project.write("cases/t.yaml", "the file: [has changed");
    project.assize(&["clean"]).exits(0);
    assert!(!project.exists("made") && !is_alive(&project.read("pid")) && files_under(&project.tmp()).is_empty());
}

#[test]
fn a_live_runs_journal_is_never_touched() {
    let project = Project::new(
        "cases: {a: {steps: [{run: touch made, undo: {run: rm made}}, {run: test -e go, retry: {for: 1m, every: 5ms}}]}}",
    );
    let mut child = project.command(&["run"]).stdout(Stdio::null()).spawn().unwrap();
    wait_until("it is made", || project.exists("made"));
    project.assize(&["clean"]).exits(0).says("nothing is owed");
    assert!(project.exists("made"));
    project.write("go", "");
    assert!(child.wait().unwrap().success());
}

#[test]
fn the_journal_holds_secrets_only_as_references() {
    let cases = r#"
fixtures:
  login: {steps: [{run: cat session, save: {token: stdout}}]}
cases:
  a:
    needs: [login]
    steps:
      - run: "true"
        env: {API_TOKEN: written-in-the-file}
        undo: {run: [sh, -c, 'echo "$@" $API_TOKEN >> log', sh, "${env.DB_PASS}", "${env.DB_URL}", "${login.token}"]}
      - {run: cat handle, save: {handle: stdout}, undo: {run: "touch ${handle}"}}
      - save: {later: handle | secret}
      - run: touch ready
      - sleep: 5m
"#;
    let project = Project::new(cases).file("session", "first-session").file("handle", "only-this-run");
    let project = project.env("DB_PASS", "p\"ss w0rd").env("DB_URL", "pg://me:in-the-url@db");
    interrupt(&project, "KILL");
    let stored = project.everything_in("results");
    assert!(
        !["w0rd", "in-the-url", "first-session", "written-in", "only-this"]
            .iter()
            .any(|secret| stored.contains(secret)),
        "{stored}"
    );

    project.write("session", "second-session");
    project.assize_with(&["clean"], &[("DB_PASS", "")]).exits(1).says("it needs DB_PASS, which is unset");
    project.assize(&["clean"]).exits(1).says("a secret that only its run knew");
    assert_eq!(project.read("log"), "p\"ss w0rd pg://me:in-the-url@db second-session written-in-the-file\n");
    assert!(!project.exists("[masked]") && !project.exists("only-this-run"));
}

#[test]
fn a_repeated_try_may_have_released_an_earlier_undo() {
    let cases = r#"
cases:
  failed:
    steps:
      - {name: make, run: "true", undo: {do: log, with: {word: released}}}
      - retry: {times: 1, every: 1ms}
        steps: [{run: "true", undoes: make}, {run: "false", undo: {do: log, with: {word: owed}}}]
"#;
    let project = Project::new(&format!("{LOG}{cases}"));
    project.run().ends_as_named();
    assert_eq!(logged(&project), "owed owed");
}

#[test]
fn what_a_probe_leaves_behind_fails_the_run() {
    let cases =
        r#"cases: {a: {markers: [{wait_for_cli: {run: "true", undo: {run: "false"}}}], steps: [{run: "true"}]}}"#;
    Project::new(cases).run().exits(1).says("in the probe at cases/t.yaml:1").says("the undo of step 1 failed");
}

#[test]
fn an_undo_that_an_earlier_attempt_dropped_is_still_mentioned() {
    let cases = r#"
cases:
  passed:
    attempts: 2
    steps:
      - run: [sh, -c, 'if [ -e seen ]; then echo "{\"id\": 1}"; else touch seen; echo "{}"; fi']
        save: {id: json.id}
        undo: {run: "true ${id}"}
"#;
    Project::new(cases).run().ends_as_named().says("in attempt 1, the undo of step 1 was dropped");
}

#[test]
fn a_fixtures_folder_stays_for_an_undo_that_is_still_owed() {
    for scope in ["case", "run"] {
        let cases = r#"
fixtures:
  store: {scope: SCOPE, steps: [{write: {path: "${tmp}/item", text: x}}, {save: {item: "tmp ~ '/item'"}}]}
cases:
  error:
    needs: store
    steps: [{run: "true", undo: {run: [sh, -c, 'test -e mended && rm "$0"', "${store.item}"]}}]
"#;
        let project = Project::new(&cases.replace("SCOPE", scope));
        project.run().ends_as_named();
        project.write("mended", "");
        project.assize(&["clean"]).exits(0);
        assert!(files_under(&project.tmp()).is_empty());
    }
}

#[test]
fn a_step_that_passed_and_cannot_be_undone_is_an_error() {
    let cases = r#"
cases:
  error: {steps: [{run: [echo, '{"uid": 1}'], undo: {run: "rm ${json.id}"}}]}
  error_despite_a_known_bug:
    markers: [known_bug: later]
    steps: [{run: echo no json, undo: {run: "rm ${json.id}"}}, {run: "false"}]
  error_with_null: {steps: [{run: [echo, '{"id": null}'], save: {id: json.id}, undo: {run: "rm -f ${id}"}}]}
  error_with_nothing: {steps: [{run: "true", undo: {run: "rm -f x${stdout}"}}]}
  skipped: {steps: [{run: "echo {}", skip: {because: unsupported}, undo: {run: "rm ${json.id}"}}]}
  passed_if_guarded: {steps: [{run: "echo {}", undo: {if: json.id is defined, run: "rm ${json.id}"}}]}
  passed_if_nothing_ran:
    steps: [{run: "true"}, {steps: [{if: "false", run: echo 1, save: {id: stdout}}], undo: {run: "rm ${id}"}}]
"#;
    let project = Project::new(cases);
    let outcome = project.run();
    let reason = outcome.exits(1).ends_as_named().record("t::error")["reason"].as_str().unwrap();
    assert!(reason.contains("`json.id` is missing") && reason.contains("is left behind"), "{reason}");
    project.assize(&["clean"]).exits(1).says("still owed: t::error, step 1");
}

#[test]
fn a_damaged_journal_is_reported_and_can_be_forgotten() {
    let cases = "cases: {a: {steps: [{run: touch a, undo: {run: rm a}}, {run: touch b, undo: {run: rm b}}, {run: touch ready}, {sleep: 5m}]}}";
    let project = Project::new(cases)
        .file("cases/other.yaml", "cases: {a: {markers: [wait_for_env: GO], steps: [{run: 'true'}]}}");
    interrupt(&project, "KILL");
    let journal = files_under(&project.path("results/journal")).remove(0);
    let text = std::fs::read_to_string(&journal).unwrap();
    std::fs::write(&journal, text.replacen("{\"owed\"", "{\"ow", 1)).unwrap();

    project.assize(&["run", "other"]).says("is damaged, and may hold an undo");
    project.assize(&["clean"]).exits(1).says("undone: t::a, step 2").says("still owed: line 2 of");
    assert!(project.exists("a") && !project.exists("b") && journal.exists());
    project.write("results/journal/torn.jsonl", "{\"form");
    project.write("results/journal/newer.jsonl", "{\"format\": 99}");
    project.assize(&["clean"]).exits(1).says("torn.jsonl").says("newer.jsonl");
    project.assize(&["clean", "--forget"]).exits(0).says("forgotten: line 2 of");
    assert!(files_under(&project.path("results/journal")).is_empty());
}

#[test]
fn a_journal_folder_that_cant_be_listed_may_hold_undos() {
    let project = Project::new("cases: {a: {steps: [{run: 'true'}]}}").file("results/.keep", "");
    // A link to itself can't be listed even by root, which ignores permissions.
    std::os::unix::fs::symlink("journal", project.path("results/journal")).unwrap();
    project.assize(&["clean"]).exits(1).says("can't read").never_says("nothing is owed");
}

#[test]
fn an_undo_gets_the_headers_of_a_response_that_broke_but_not_its_body() {
    let server = Server::start(|request| match &*request.method {
        "POST" => b"HTTP/1.1 201 Created\r\nLocation: /notes/12\r\nContent-Length: 2\r\n\r\n1".to_vec(),
        _ => reply(204, &[], ""),
    });
    let cases = r#"
defaults: {base_url: "${env.URL}"}
cases:
  failed_header: {steps: [{http: POST /notes, undo: {http: "DELETE ${headers.location}"}}]}
  failed_saved: {steps: [{http: POST /notes, save: {place: headers.location}, undo: {http: "DELETE ${place}"}}]}
  failed_body: {steps: [{http: POST /notes, undo: {http: "DELETE /notes/${body}"}}]}
  failed_json: {steps: [{http: POST /notes, save: {id: json}, undo: {http: "DELETE /notes/${id}"}}]}
"#;
    Project::new(cases).env("URL", &server.url).run().ends_as_named();
    let deleted = server.requests().into_iter().filter(|request| request.method == "DELETE");
    assert_eq!(deleted.map(|request| request.path).collect::<Vec<_>>(), ["/notes/12", "/notes/12"]);
}
